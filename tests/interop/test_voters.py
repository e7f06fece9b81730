"""Dynamic quorums on real processes: the steps of docs/runbooks.md, while a client writes."""

import re
import shutil
import subprocess

import pytest

from clients import Confluent, Load, run
from harness.cluster import COMBINED
from harness.messages import ADD_RAFT_VOTER, REMOVE_RAFT_VOTER, Error
from harness.node import free_port, kill, stop
from harness.programs import Kafka, Klamm
from harness.voters import (
    directory_id,
    format_node,
    initial_controllers,
    quorum_of,
    use_bootstrap_servers,
    wait_for_voters,
)
from harness.wire import HOST
from tools import Tools

# Each needs several controllers, which is slow in Java. One of them mixes the two kinds instead.
pytestmark = pytest.mark.klamm_only

REPLICATED = {"default.replication.factor": 3, "min.insync.replicas": 2}


@pytest.fixture(scope="module")
def tools():
    tools = Tools()
    yield tools
    tools.close()


def start_dynamic(clusters, roles, settings=None):
    cluster = clusters.new(roles, settings)
    use_bootstrap_servers(cluster)
    options = ["--initial-controllers", initial_controllers(cluster)]
    for node in cluster.nodes:
        format_node(cluster, node, *(options if node in cluster.controllers else []))
    cluster.start()
    return cluster


def replace_disk(cluster, node):
    shutil.rmtree(node.data)
    format_node(cluster, node, "--no-initial-controllers")


def add(cluster, node, **fields):
    listeners = [{"name": "CONTROLLER", "host": HOST, "port": node.controller_port}]
    request = {"voter_id": node.id, "directory_id": directory_id(node), "listeners": listeners}
    with cluster.live_brokers()[0].connect() as connection:
        request |= {"cluster_id": cluster.id, "timeout_ms": 20000, "ack_when_committed": True}
        return connection.call(ADD_RAFT_VOTER, **request | fields).error


def remove(cluster, node_id, disk):
    with cluster.live_brokers()[0].connect() as connection:
        request = {"cluster_id": cluster.id, "voter_id": node_id, "directory_id": disk}
        return connection.call(REMOVE_RAFT_VOTER, **request).error


def test_the_leader_loses_its_disk_and_is_replaced_under_load(clusters):
    cluster = start_dynamic(clusters, [COMBINED] * 3, REPLICATED)
    victim = cluster.active_controller()
    lost = directory_id(victim)
    load = Load(Confluent(), cluster)
    with load.running():
        kill(victim)
        replace_disk(cluster, victim)
        cluster.start(victim)
        quorum = cluster.wait_for("the quorum", lambda: quorum_of(cluster))
        assert (victim.id, lost) in {(each.replica_id, each.directory_id) for each in quorum.voters}
        assert add(cluster, victim) == Error.DUPLICATE_VOTER

        gone = {Error.NONE, Error.VOTER_NOT_FOUND}
        cluster.wait_for("the removal", lambda: remove(cluster, victim.id, lost) in gone)
        there = {Error.NONE, Error.DUPLICATE_VOTER}
        cluster.wait_for("the addition", lambda: add(cluster, victim) in there)
        wait_for_voters(cluster, cluster.nodes)
        load.wait_until_in_sync()

        # From here on there is no majority without its vote.
        other = next(node for node in cluster.nodes if node is not victim)
        stop(other)
        assert cluster.active_controller() is not other
    load.check()


def test_a_wiped_voter_cannot_elect_one_that_is_behind(clusters):
    cluster = start_dynamic(clusters, ["controller"] * 3 + ["broker"])
    behind, wiped, whole, broker = cluster.nodes
    stop(behind)
    topic = cluster.create_topic()
    kill(broker, wiped, whole)
    replace_disk(cluster, wiped)

    behind.amend({"klamm.log.level": "debug"})  # It then logs every round of asking.
    earlier = len(behind.log())
    wiped.start()
    behind.start()
    cluster.wait_for("elections", lambda: behind.log()[earlier:].count("quorum: prospective") >= 4)
    assert not re.search("quorum: (candidate|leader)", behind.log()[earlier:])

    cluster.start(whole, broker)
    assert cluster.leader(topic) is broker
    # That would leave one voter that runs and one that is gone.
    assert remove(cluster, whole.id, directory_id(whole)) == Error.INVALID_REQUEST


def test_voters_move_to_new_addresses_one_by_one(clusters):
    """The broker is told nothing, and in the end none of its bootstrap servers is left."""
    cluster = start_dynamic(clusters, ["controller"] * 3 + ["broker"])
    for node in cluster.controllers:
        stop(node)
        node.controller_port = free_port()
        node.amend({"listeners": f"CONTROLLER://{HOST}:{node.controller_port}"})
        node.start()
        wait_for_voters(cluster, cluster.controllers)
    cluster.create_topic()


def test_controllers_join_by_themselves(clusters):
    cluster = clusters.new([COMBINED] * 3, {"controller.quorum.auto.join.enable": "true"})
    use_bootstrap_servers(cluster)
    first, second, third = cluster.nodes
    format_node(cluster, first, "--standalone")
    for node in second, third:
        format_node(cluster, node, "--no-initial-controllers")
    cluster.start()
    wait_for_voters(cluster, cluster.nodes)

    kill(first)
    replace_disk(cluster, first)
    cluster.start(first)
    wait_for_voters(cluster, cluster.nodes)


@pytest.mark.java
def test_kafkas_tools_upgrade_a_static_quorum_and_change_its_voters(clusters, tools):
    cluster = clusters.new([COMBINED] * 3)
    cluster.format()
    cluster.start()
    on_brokers = f"--bootstrap-server {cluster.bootstrap}"
    leader = cluster.active_controller()
    assert remove(cluster, leader.id, directory_id(leader)) == Error.UNSUPPORTED_VERSION

    def upgrade():
        return "upgraded" in tools.run(
            "features", on_brokers, "upgrade --feature kraft.version=1", fails=None
        )

    cluster.wait_for("the upgrade", upgrade)
    wait_for_voters(cluster, cluster.nodes)
    levels = re.compile(r"kraft.version.*FinalizedVersionLevel: 1")
    cluster.wait_for("it", lambda: levels.search(tools.run("features", on_brokers, "describe")))
    use_bootstrap_servers(cluster)
    for node in cluster.nodes:
        stop(node)
        cluster.start(node)

    leader = cluster.active_controller()
    status = tools.run("metadata-quorum", on_brokers, "describe --status")
    disk = re.search(rf'"id": {leader.id}, "directoryId": "(.*?)"', status)[1]
    removal = f"remove-controller --controller-id {leader.id} --controller-directory-id {disk}"
    tools.run("metadata-quorum", on_brokers, removal)
    wait_for_voters(cluster, [node for node in cluster.nodes if node is not leader])

    on_controller = f"--bootstrap-controller {HOST}:{cluster.active_controller().controller_port}"
    tools.run("metadata-quorum", on_controller, "--command-config", leader.config, "add-controller")
    wait_for_voters(cluster, cluster.nodes)


@pytest.mark.java
def test_a_quorum_passes_from_kafka_to_klamm_and_back(clusters):
    """Each adds and removes the other as a voter, and starts on files that the other wrote."""
    snapshots = {"metadata.log.max.record.bytes.between.snapshots": 500}
    cluster = clusters.new(["controller", "controller", "broker"], snapshots, Kafka())
    java, ours, broker = cluster.nodes
    klamm = Klamm(clusters.implementation.path)
    use_bootstrap_servers(cluster)
    for node in cluster.nodes:
        node.become(klamm)
        format_node(cluster, node, "--standalone" if node is java else "--no-initial-controllers")
    java.become(Kafka())
    cluster.start()

    there = {Error.NONE, Error.DUPLICATE_VOTER}
    gone = {Error.NONE, Error.VOTER_NOT_FOUND}
    cluster.wait_for("klamm as a voter", lambda: add(cluster, ours) in there)
    cluster.wait_for("Kafka to leave", lambda: remove(cluster, java.id, directory_id(java)) in gone)
    wait_for_voters(cluster, [ours])
    topic = cluster.create_topic()
    cluster.wait_for("Kafka as a voter", lambda: add(cluster, java) in there)
    cluster.wait_for("klamm to leave", lambda: remove(cluster, ours.id, directory_id(ours)) in gone)
    wait_for_voters(cluster, [java])

    stop(java)
    java.become(klamm)
    cluster.start(java)
    wait_for_voters(cluster, [java])
    assert cluster.leader(topic) is broker


DISKS = ["b3VyLWZpcnN0LWRpc2stMQ", "b3VyLW90aGVyLWRpc2stMg"]
DYNAMIC = ["controller.quorum.voters=", "controller.quorum.bootstrap.servers=localhost:1"]


@pytest.mark.parametrize(
    ("settings", "options", "complaint"),
    [
        (DYNAMIC, [], "needs --standalone or --initial-controllers"),
        ([], ["--standalone"], "Replace controller.quorum.voters"),
        (DYNAMIC[:1], ["-N"], "would start a quorum of its own"),
        (DYNAMIC, ["-s", "-N"], "only one of"),
        (DYNAMIC, ["-I", f"2@a:1:{DISKS[0]}"], "this node is not among them"),
        (DYNAMIC, ["-I", "1@a:1"], "each must be ID@HOST:PORT:DIRECTORY_ID"),
        (DYNAMIC, ["-I", f"1@0.0.0.0:1:{DISKS[0]}"], "a host that can be reached"),
        (DYNAMIC, ["-I", f"1@a:1:{DISKS[0]},1@b:1:{DISKS[1]}"], "the same id"),
        (DYNAMIC, ["-I", "1@a:1:AAAAAAAAAAAAAAAAAAAAAQ"], "is reserved"),
    ],
)
def test_format_refuses_what_would_make_a_wrong_quorum(clusters, settings, options, complaint):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    overrides = [word for each in settings for word in ("--override", each)]
    command = [*node.implementation.format(node.config, cluster.id), *overrides, *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode != 0
    assert complaint in result.stdout + result.stderr
    assert not node.data.exists()


def test_format_never_seeds_a_quorum_that_has_begun(clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    cluster.format()
    cluster.start()
    stop(node)
    use_bootstrap_servers(cluster)
    command = [*node.implementation.format(node.config, cluster.id), "--standalone"]
    run([*command, "--ignore-formatted"])
    (node.data / "meta.properties").unlink()
    assert node.spawn(command).wait() == 1
    assert "holds a metadata log" in node.log()
    assert not list(node.data.glob("*/00000000000000000000-*.checkpoint"))
