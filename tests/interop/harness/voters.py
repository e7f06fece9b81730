"""Setting up a dynamic quorum (KIP-853), and watching its voters."""

import base64
import os
import re
from collections.abc import Sequence

from .cluster import PROBE_TIMEOUT_S, Cluster, ClusterError
from .node import Node
from .schema import Message
from .wire import HOST, only_partition


def use_bootstrap_servers(cluster: Cluster) -> None:
    """Takes the static voters out of every node's settings."""
    servers = ",".join(f"{HOST}:{node.controller_port}" for node in cluster.controllers)
    for node in cluster.nodes:
        node.amend({"controller.quorum.voters": "", "controller.quorum.bootstrap.servers": servers})


def initial_controllers(cluster: Cluster) -> str:
    """The value of --initial-controllers for all of them."""
    disks = (base64.urlsafe_b64encode(b"\x90" + os.urandom(15)) for _ in cluster.nodes)
    return ",".join(
        f"{node.id}@{HOST}:{node.controller_port}:{disk.decode().rstrip('=')}"
        for node, disk in zip(cluster.controllers, disks, strict=False)
    )


def format_node(cluster: Cluster, node: Node, *options: str) -> None:
    if node.spawn([*node.implementation.format(node.config, cluster.id), *options]).wait() != 0:
        raise ClusterError(f"could not format {node}:\n{node.log()}")


def directory_id(node: Node) -> bytes:
    text = (node.data / "meta.properties").read_text()
    (found,) = re.findall(r"^directory\.id=(.*)$", text, re.MULTILINE)
    return base64.urlsafe_b64decode(found + "==")


def describe(cluster: Cluster) -> Message | None:
    with cluster.live_brokers()[0].connect(PROBE_TIMEOUT_S) as connection:
        response = connection.describe_quorum()
    return None if response.error or only_partition(response).error else response


def quorum_of(cluster: Cluster) -> Message | None:
    """The leader, the voters and the observers, unless nobody leads."""
    response = describe(cluster)
    return only_partition(response) if response else None


def wait_for_voters(cluster: Cluster, nodes: Sequence[Node]) -> None:
    """Until just these vote, with their present disks and ports, and all have caught up."""

    def are_listed() -> bool:
        if (response := describe(cluster)) is None:
            return False
        quorum = only_partition(response)
        ports = {each.node_id: each.listeners[0].port for each in response.nodes}
        listed = {(v.replica_id, v.directory_id, ports.get(v.replica_id)) for v in quorum.voters}
        return (
            listed == {(node.id, directory_id(node), node.controller_port) for node in nodes}
            and quorum.leader_id in ports
            and all(voter.log_end_offset >= quorum.high_watermark > 0 for voter in quorum.voters)
        )

    cluster.wait_for(f"the voters to be {list(nodes)}", are_listed)
