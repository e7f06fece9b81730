"""The latency of a light client, alone and while its node has something heavy to do."""

import contextlib
import time
from collections.abc import Callable, Iterator

from brokers import TOPIC_RESOURCE, Brokers, poll, sessions
from disk import evict, settle_disk
from generator import generate, generating
from growth import await_absence, take_out
from harness.cluster import COMBINED, ClusterError
from loads import BULK
from options import MIB, Options
from results import Result, Run, below

SIDES = ("beside", "alone")
PROBE = {"rate": 1000, "in_flight": 5, "duration_ms": 600_000}
STALL_MS = 100

Action = Callable[[], object]
# Sets the scene, and yields what is to happen while the light client runs.
Work = Callable[[Options, Brokers], contextlib.AbstractContextManager[Action]]


def filling(options: Options) -> dict[str, int]:
    return BULK | {"max_bytes": options.max_bytes // 2, "duration_ms": 600_000}


@contextlib.contextmanager
def cold_reader(options: Options, brokers: Brokers) -> Iterator[Action]:
    """The reader is the generator's verification, once the files have left the page cache."""
    node = brokers.nodes[0]
    topic = brokers.create_topic(BULK["partitions"], hosts=[node])
    flags = filling(options) | {"hold": 1}
    with generating(options, "produce", topic.name, [node.port], [], flags) as generator:
        generator.await_hold()
        evict(node.data.glob(f"{topic.name}-*/*"))
        yield generator.finish


@contextlib.contextmanager
def cleaner_pass(options: Options, brokers: Brokers) -> Iterator[Action]:
    node = brokers.nodes[0]
    segment_bytes = max(MIB, options.max_bytes // 32)
    topic = brokers.create_topic(1, {"segment.bytes": segment_bytes}, hosts=[node])
    flags = filling(options) | {"partitions": 1, "keys": 1}
    full_bytes = generate(options, "produce", topic.name, [node.port], [], flags)["verified_bytes"]

    def compact() -> None:
        brokers.alter(TOPIC_RESOURCE, topic.name, {"cleanup.policy": "compact"})
        left_bytes = min(2 * segment_bytes, full_bytes / 2)  # The active segment, and little more.
        poll("the cleaner", lambda: brokers.stored_bytes(topic)[0] < left_bytes)

    yield compact


@contextlib.contextmanager
def recovering_follower(options: Options, brokers: Brokers) -> Iterator[Action]:
    """The second node checks its log after a crash, and copies as much again from the first."""
    leader, follower = brokers.nodes
    topic = brokers.create_topic(1)
    flags = filling(options) | {"partitions": 1, "max_bytes": options.max_bytes // 4}
    generate(options, "produce", topic.name, [leader.port], [], flags)
    take_out(options, follower)
    await_absence(brokers, follower)
    flags["first_offset"] = brokers.await_leaders(topic)[0]
    generate(options, "produce", topic.name, [leader.port], [], flags)

    def rejoin() -> None:
        follower.start()
        brokers.cluster.settle(topic)

    yield rejoin
    if len(set(stored := brokers.stored_bytes(topic))) != 1:
        raise ClusterError(f"the replicas have {stored} bytes")


WORK: dict[str, Work] = {
    "cold-reader": cold_reader,
    "cleaner-pass": cleaner_pass,
    "recovering-follower": recovering_follower,
}


def probe(options: Options, brokers: Brokers, action: Action) -> Run:
    node = brokers.nodes[0]
    topic = brokers.create_topic(1, hosts=[node])
    settle_disk(options)
    with generating(options, "latency", topic.name, [node.port], [], PROBE) as generator:
        poll("the light client", lambda: brokers.await_leaders(topic)[0] > 1)
        action()
        generator.interrupt()
        return generator.finish()


def measure_beside(work: Work, options: Options, result: Result) -> None:
    settings = {**sessions(options), "min.insync.replicas": 1, "log.cleaner.backoff.ms": 50}
    with Brokers(options, "klamm", 2, settings, [COMBINED, "broker"]).in_use() as brokers:
        brokers.start()
        runs = {"alone": [probe(options, brokers, lambda: time.sleep(options.seconds))]}
        turns = {"alone": [brokers.longest_turn_ms(brokers.nodes[0])]}
        with work(options, brokers) as action:
            runs["beside"] = [probe(options, brokers, action)]
        turns["beside"] = [brokers.longest_turn_ms(brokers.nodes[0])]
    result.add_from(runs, "measured for, s", "seconds")
    result.add_from(runs, "p50, ms", "p50_ms")
    result.add_from(runs, "p99, ms", "p99_ms")
    result.add_from(runs, "longest, ms", "max_ms", below(STALL_MS, "beside"))
    result.add("longest turn so far, ms", turns)
