"""The things of which a node can have many: partitions, connections, groups and bytes of log."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from brokers import Brokers, poll
from disk import evict
from generator import generate
from harness import messages
from harness.cluster import COMBINED, ClusterError
from harness.messages import Api
from harness.node import Node
from harness.wire import Connection, Topic
from options import MIB, Options

TOPIC_PARTITIONS_MAX = 1000
OFFSETS_PARTITIONS = 50
PIPELINE = 64


class Population:
    """Fills a cluster, at `scale` times the base size. Its busy topic has one partition."""

    roles: Sequence[str] = (COMBINED,)
    is_stored = True
    sets_its_own_pace = False  # Or else the driver sets the pace of its creation.

    def __init__(self, options: Options, brokers: Brokers, scale: int) -> None:
        self.options = options
        self.brokers = brokers
        self.scale = scale
        self.count = scale * options.growth_base
        self.busy = brokers.create_topic(1, {"segment.bytes": max(MIB, options.max_bytes // 256)})
        self.resources = contextlib.ExitStack()

    def describe(self) -> str:
        return f"{self.count:,} {type(self).__name__.lower()}"

    def prepare(self) -> None:
        """Just before `create`, and not timed."""

    def create(self) -> None:
        raise NotImplementedError

    def await_service(self) -> None:
        for topic in self.brokers.topics:
            self.brokers.await_leaders(topic)

    def verify(self) -> None:
        """Checks what `await_service` has not."""


class Partitions(Population):
    roles = (COMBINED, "broker", "broker")
    sets_its_own_pace = True

    def create(self) -> None:
        for first in range(0, self.count, TOPIC_PARTITIONS_MAX):
            self.brokers.create_topic(min(TOPIC_PARTITIONS_MAX, self.count - first))

        def has_all(node: Node) -> bool:
            with os.scandir(node.data) as entries:
                return sum(each.name.startswith("topic-") for each in entries) > self.count

        poll("the followers' logs", lambda: all(map(has_all, self.brokers.nodes)))


class Connections(Population):
    is_stored = False

    def create(self) -> None:
        (node,) = self.brokers.nodes
        self.connections = [self.resources.enter_context(node.connect()) for _ in range(self.count)]
        self.verify()

    def verify(self) -> None:
        if any(each.call(messages.API_VERSIONS, 0).error for each in self.connections):
            raise ClusterError("a connection is not served")


class Log(Population):
    def describe(self) -> str:
        return f"{self.options.max_mib * self.scale // 10:,} MiB of log"

    def write_piece(self, topic: Topic) -> None:
        """Evicts it, so that each piece meets the same page cache. What the kernel spends on new
        pages varies by more than all the broker's own work."""
        (node,) = self.brokers.nodes
        flags = {"in_flight": 5, "batch_records": 16, "value_bytes": 1024, "duration_ms": 600_000}
        flags["max_bytes"] = self.options.max_bytes // 10
        flags["first_offset"] = self.brokers.await_leaders(topic)[0]
        generate(self.options, "produce", topic.name, [node.port], [], flags)
        evict(node.data.glob(f"{topic.name}-*/*.log"))

    def prepare(self) -> None:
        self.write_piece(scratch := self.brokers.create_topic(1))
        self.brokers.delete_topic(scratch)

    def create(self) -> None:
        for _ in range(self.scale):
            self.write_piece(self.busy)


FIND_COORDINATOR = Api(
    "FindCoordinator",
    key=10,
    versions=(0, 0),
    flexible_from=3,
    layout="""
    group string

    error int16
    node_id int32
    host string
    port int32
    """,
)

OFFSET_COMMIT = Api(
    "OffsetCommit",
    key=8,
    versions=(5, 5),
    flexible_from=8,
    layout="""
    group string
    generation int32 default=-1
    member string
    topics []struct
      name string
      partitions []struct
        index int32
        offset int64
        metadata string

    throttle_time_ms int32
    topics []struct
      name string
      partitions []struct
        index int32
        error int16
    """,
)

OFFSET_FETCH = Api(
    "OffsetFetch",
    key=9,
    versions=(2, 2),
    flexible_from=6,
    layout="""
    group string
    topics []struct
      name string
      indexes []int32

    topics []struct
      name string
      partitions []struct
        index int32
        offset int64
        metadata string
        error int16
    error int16
    """,
)

# Only the start of the reply, which is read by hand.
CONSUMER_GROUP_HEARTBEAT = Api(
    "ConsumerGroupHeartbeat",
    key=68,
    versions=(0, 0),
    flexible_from=0,
    layout="""
    group string
    member string
    epoch int32
    instance string default=null
    rack string default=null
    rebalance_timeout_ms int32 default=60000
    subscriptions []string
    assignor string default=null
    owned []int8

    throttle_time_ms int32
    error int16
    """,
)


def pipelined(
    connection: Connection,
    api: Api,
    requests: Sequence[dict[str, Any]],
    receive: Callable[[Connection], Any] = Connection.receive,
) -> Iterator[Any]:
    for first in range(0, len(requests), PIPELINE):
        window = requests[first : first + PIPELINE]
        connection.socket.sendall(b"".join(connection.prepare(api, **each) for each in window))
        yield from [receive(connection) for _ in window]


def heartbeat_error(connection: Connection) -> int:
    connection.awaited.popleft()
    at = 4 + 1 + 4  # The correlation id, the header's tags and the throttle time.
    return int.from_bytes(connection.receive_frame()[at : at + 2], "big")


def offsets_partition(group: str) -> int:
    """By the magnitude of Java's signed hash of a string."""
    code = functools.reduce(lambda code, byte: (31 * code + byte) % 2**32, group.encode(), 0)
    return min(code, 2**32 - code) % OFFSETS_PARTITIONS


class Groups(Population):
    """Each has one member, and has committed its own number."""

    roles = (COMBINED, "broker", "broker")

    def __init__(self, options: Options, brokers: Brokers, scale: int) -> None:
        super().__init__(options, brokers, scale)
        self.numbers = {f"group-{number}": number for number in range(self.count)}
        self.samples = list({offsets_partition(group): group for group in self.numbers}.values())
        poll("the coordinators", lambda: len(self.offsets(self.samples)) == len(self.samples))

    def by_coordinator(self, groups: Sequence[str]) -> Iterator[tuple[Connection, list[str]]]:
        shares = defaultdict(list)
        with self.brokers.running()[0].connect() as connection:
            answers = pipelined(connection, FIND_COORDINATOR, [{"group": each} for each in groups])
            for group, found in zip(groups, answers, strict=True):
                shares[found.node_id].append(group)
        for node in self.brokers.running():
            with node.connect() as connection:
                yield connection, shares[node.id]

    def offsets(self, groups: Sequence[str]) -> dict[str, int]:
        """Of those groups whose coordinator answers."""
        offsets, topics = {}, [{"name": self.busy.name, "indexes": [0]}]
        for connection, share in self.by_coordinator(groups):
            requests = [{"group": group, "topics": topics} for group in share]
            for group, reply in zip(
                share, pipelined(connection, OFFSET_FETCH, requests), strict=True
            ):
                if not reply.error:
                    offsets[group] = reply.topics[0].partitions[0].offset
        return offsets

    def commit_of(self, group: str) -> dict[str, Any]:
        partitions = [{"offset": self.numbers[group]}]
        return {"group": group, "topics": [{"name": self.busy.name, "partitions": partitions}]}

    def create(self) -> None:
        for connection, share in self.by_coordinator(list(self.numbers)):
            commits = [self.commit_of(group) for group in share]
            joins = [{"group": group, "subscriptions": [self.busy.name]} for group in share]
            replies = pipelined(connection, OFFSET_COMMIT, commits)
            errors = {reply.topics[0].partitions[0].error for reply in replies}
            errors |= set(pipelined(connection, CONSUMER_GROUP_HEARTBEAT, joins, heartbeat_error))
            if errors - {0}:
                raise ClusterError(f"could not create the groups: errors {errors}")

    def await_service(self) -> None:
        poll("the groups", lambda: len(self.offsets(self.samples)) == len(self.samples))

    def verify(self) -> None:
        poll("every group's offset", lambda: self.offsets(list(self.numbers)) == self.numbers)
