"""A cluster of klamm, of Apache Kafka or of both, set up from the same server.properties."""

import base64
import itertools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from . import messages
from .messages import Error
from .node import Node, Settings, kill, stop
from .programs import Implementation, Klamm
from .schema import Message
from .wire import HOST, Connection, Topic, only_partition

T = TypeVar("T")

COMBINED = "broker,controller"
PROBE_TIMEOUT_S = 5
# Versions that every release of Kafka in programs.py serves.
METADATA_VERSION, LIST_OFFSETS_VERSION = 12, 8


class ClusterError(Exception):
    pass


class Cluster:
    """Node ids count from 1, in the order of `roles`. The owner must call `close`.

    Every node is of `implementation`, until `Node.become` says otherwise.
    """

    def __init__(
        self,
        implementation: Implementation,
        directory: Path,
        roles: Sequence[str],
        settings: Settings,
    ) -> None:
        self.implementation = implementation
        # Kafka's tools would read an id that starts with a dash as an option.
        self.id = base64.urlsafe_b64encode(b"\x90" + os.urandom(15)).decode().rstrip("=")
        self.roles = dict(enumerate(roles, start=1))
        self.nodes = [Node(implementation, directory / f"node-{i}", i) for i in self.roles]
        self.brokers = [node for node in self.nodes if "broker" in self.roles[node.id]]
        self.controllers = [node for node in self.nodes if "controller" in self.roles[node.id]]
        self.topic_numbers = itertools.count(1)
        for node in self.nodes:
            node.configure({**self.identity_of(node), **settings})

    def identity_of(self, node: Node) -> Settings:
        voters = (f"{each.id}@{HOST}:{each.controller_port}" for each in self.controllers)
        settings: dict[str, object] = {
            "process.roles": self.roles[node.id],
            "node.id": node.id,
            "log.dirs": node.data,
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,REPLICATION:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
        }
        listeners = []
        if node in self.brokers:
            listeners.append(f"PLAINTEXT://{HOST}:{node.port}")
            listeners.append(f"REPLICATION://{HOST}:{node.replication_port}")
            settings["advertised.listeners"] = ",".join(listeners)
            settings["inter.broker.listener.name"] = "REPLICATION"
        if node in self.controllers:
            listeners.append(f"CONTROLLER://{HOST}:{node.controller_port}")
        return settings | {"listeners": ",".join(listeners)}

    @property
    def bootstrap(self) -> str:
        return ",".join(f"{HOST}:{node.port}" for node in self.live_brokers())

    def node(self, node_id: int) -> Node:
        return {node.id: node for node in self.nodes}[node_id]

    def live_brokers(self) -> list[Node]:
        return [node for node in self.brokers if node.process is not None]

    def format(self, *options: str) -> None:
        tools = [
            node.spawn([*node.implementation.format(node.config, self.id), *options])
            for node in self.nodes
        ]
        for node, status in zip(self.nodes, [tool.wait() for tool in tools], strict=True):
            if status != 0:
                raise ClusterError(f"could not format {node}:\n{node.log()}")

    def start(self, *nodes: Node) -> None:
        """Starts these nodes, or all, and waits until the running brokers know each other."""
        for node in nodes or self.nodes:
            node.start()
        self.wait_for_brokers()

    def close(self) -> None:
        """Stops klamm in good order, because only then does LeakSanitizer report."""
        running = [node for node in self.nodes if node.process is not None]
        if all(isinstance(node.implementation, Klamm) for node in running) and not self.problems():
            stop(*(node for node in running if node not in self.controllers))
            stop(*(node for node in running if node in self.controllers))
        else:
            kill(*running)

    def problems(self) -> list[str]:
        return [problem for node in self.nodes for problem in node.problems()]

    def wait_for(self, what: str, attempt: Callable[[], T | None], timeout_s: float = 0) -> T:
        """Repeats `attempt`, through failed connections, until it returns something true."""
        slowest_s = max(node.implementation.start_timeout_s for node in self.nodes)
        deadline = time.monotonic() + (timeout_s or slowest_s)
        outcome: object = None
        while time.monotonic() < deadline:
            if any(node.process and node.process.poll() is not None for node in self.nodes):
                raise ClusterError(f"while waiting for {what}: " + "\n".join(self.problems()))
            try:
                if result := attempt():
                    return result
                outcome = result
            except OSError as error:
                outcome = error
            time.sleep(max(node.implementation.poll_interval_s for node in self.nodes))
        raise ClusterError(f"gave up waiting for {what}; the last attempt gave {outcome!r}")

    def ask_each(self, question: Callable[[Connection], T]) -> list[T]:
        answers = []
        for node in self.live_brokers():
            with node.connect(PROBE_TIMEOUT_S) as connection:
                answers.append(question(connection))
        return answers

    def wait_for_brokers(self) -> None:
        expected = {node.id for node in self.live_brokers()}

        def knows_all(connection: Connection) -> bool:
            brokers = connection.call(messages.METADATA, METADATA_VERSION).brokers
            return {each.node_id for each in brokers} == expected

        self.wait_for(f"brokers {expected}", lambda: all(self.ask_each(knows_all)))

    def active_controller(self) -> Node:
        def attempt() -> Node | None:
            with self.live_brokers()[0].connect(PROBE_TIMEOUT_S) as connection:
                response = connection.describe_quorum()
            if response.error or only_partition(response).error:
                return None
            return self.node(only_partition(response).leader_id)

        return self.wait_for("a leader of the quorum", attempt)

    def settled_state(self, topic: Topic, index: int) -> Message | None:
        states: list[Message] = []
        for described in self.ask_each(lambda each: each.describe(topic.name, METADATA_VERSION)):
            if described.error:
                return None
            states += [each for each in described.partitions if each.index == index]
        live = {node.id for node in self.live_brokers()} & set(states[0].replicas)
        if states[0].leader_id not in live or any(
            set(state.isr) != live or state.leader_epoch != states[0].leader_epoch
            for state in states
        ):
            return None
        with self.node(states[0].leader_id).connect(PROBE_TIMEOUT_S) as connection:
            end = connection.list_offset(topic, version=LIST_OFFSETS_VERSION, index=index)
        return None if end.error else states[0]

    def settle(self, topic: Topic, index: int = 0) -> Message:
        """Waits until the leader serves, and all brokers see every running replica in sync."""
        return self.wait_for(
            f"{topic.name}-{index} to settle", lambda: self.settled_state(topic, index)
        )

    def leader(self, topic: Topic, index: int = 0) -> Node:
        return self.node(self.settle(topic, index).leader_id)

    def new_topic_name(self) -> str:
        return f"topic-{next(self.topic_numbers)}"

    def create_topic(
        self, partitions: int = 1, leader: Node | None = None, configs: Settings | None = None
    ) -> Topic:
        """A settled topic under a fresh name, with a replica on every broker."""
        request: dict[str, Any] = {
            "name": self.new_topic_name(),
            "configs": [{"name": key, "value": str(each)} for key, each in (configs or {}).items()],
        }
        if leader is None:
            request |= {"partition_count": partitions, "replication_factor": len(self.brokers)}
        else:
            replicas = [leader.id, *(node.id for node in self.brokers if node is not leader)]
            request["assignments"] = [{"index": i, "replicas": replicas} for i in range(partitions)]
        with self.live_brokers()[0].connect() as connection:
            (created,) = connection.call(messages.CREATE_TOPICS, topics=[request]).topics
        topic = Topic(created.name, created.topic_id)
        if created.error == Error.TOPIC_ALREADY_EXISTS:  # The broker had to forward it twice.
            self.wait_for(f"{topic.name} to appear", lambda: self.settled_state(topic, 0))
            with self.live_brokers()[0].connect() as connection:
                topic = Topic(
                    topic.name, connection.describe(topic.name, METADATA_VERSION).topic_id
                )
        elif created.error != Error.NONE:
            raise ClusterError(f"could not create a topic: {created}")
        for index in range(partitions):
            self.settle(topic, index)
        return topic

    def delete_topic(self, topic: Topic) -> None:
        """Returns once no broker lists the topic, or has a directory of it."""
        with self.live_brokers()[0].connect() as connection:
            request = {"name": topic.name}
            (deleted,) = connection.call(messages.DELETE_TOPICS, topics=[request]).topics
        if deleted.error != Error.NONE:
            raise ClusterError(f"could not delete a topic: {deleted}")
        self.wait_for_removal(topic)

    def wait_for_removal(self, topic: Topic) -> None:
        def is_gone() -> bool:
            errors = self.ask_each(lambda each: each.describe(topic.name, METADATA_VERSION).error)
            return set(errors) == {Error.UNKNOWN_TOPIC_OR_PARTITION} and not any(
                any(node.data.glob(f"{topic.name}-*")) for node in self.live_brokers()
            )

        self.wait_for(f"the removal of {topic.name}", is_gone)
