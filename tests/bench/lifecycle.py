"""How soon a broker serves after its launch or a crash, and what it takes up when it is idle."""

import contextlib
import dataclasses
import time

import processes
from brokers import Brokers, poll, sessions
from disk import settle_disk
from generator import generating
from harness import messages, records
from harness.cluster import ClusterError
from harness.node import kill
from harness.wire import Topic
from loads import BULK
from options import Options
from results import Result, Run, at_most

ROUNDS_MAX = 3
IDLE_HEAP_MIB = 128  # An idle Kafka has no throughput to keep.
FIRST_TOPIC = Topic("first")
FIRST_VALUE = b"the first record"
NAMING_VERSION = 12  # The last of Produce and Fetch that needs no topic id.


def launch(options: Options, name: str) -> Run:
    """A lone klamm formats its directory itself. Kafka's tool for that counts as its launch."""
    with Brokers(options, name).in_use() as brokers:
        (node,) = brokers.nodes
        batch = records.build([FIRST_VALUE])
        topic = {"name": FIRST_TOPIC.name, "partition_count": 1, "replication_factor": 1}

        def write() -> bool:
            with node.connect() as connection:
                connection.call(messages.CREATE_TOPICS, topics=[topic])
                return not connection.produce(FIRST_TOPIC, batch, version=NAMING_VERSION).error

        brokers.cluster.implementation.serve(node.config)  # Fetches Kafka's jars if need be.
        settle_disk(options)
        began = time.monotonic()
        if name == "kafka":
            brokers.cluster.format()
        formatted = time.monotonic()
        node.start()
        poll("the first write", write)
        written = time.monotonic()

        with node.connect() as connection:
            fetched = connection.fetch(FIRST_TOPIC, version=NAMING_VERSION)
        if records.values_of(fetched.records) != [FIRST_VALUE]:
            raise ClusterError(f"the first write came back as {fetched}")
        time.sleep(2 * options.seconds)
        return {
            "seconds": written - began,
            "server_seconds": written - formatted,
            "resident_mib": processes.resident_mib(brokers.pids),
        }


def compare_launch(options: Options, result: Result) -> None:
    rounds = min(options.rounds, ROUNDS_MAX)
    small = dataclasses.replace(options, kafka_heap_mib=options.kafka_heap_mib or IDLE_HEAP_MIB)
    runs = result.in_turn(options.brokers, rounds, lambda name: launch(small, name))
    result.add_from(
        runs, "to the first write, s", "seconds", at_most(1 / 50, "kafka", "1/50 of Kafka")
    )
    result.add_from(runs, "without Kafka's format tool, s", "server_seconds")
    result.add_from(
        runs, "idle resident MiB", "resident_mib", at_most(1 / 30, "kafka", "1/30 of Kafka")
    )
    if "kafka" in runs:
        result.notes.append(f"Kafka had a heap of {small.kafka_heap_mib} MiB.")
    result.details["runs"] = runs


def recover(options: Options, brokers: Brokers) -> Run:
    """No segment fills up, so neither broker has synced any, and both must check every byte."""
    (node,) = brokers.nodes
    topic = brokers.create_topic(BULK["partitions"])
    flags = BULK | {"duration_ms": 600_000, "hold": 1}
    with generating(options, "produce", topic.name, [node.port], [], flags) as generator:
        generator.await_hold()
        kill(node)
        settle_disk(options)
        began = time.monotonic()
        node.start()
        brokers.await_leaders(topic)
        run = {
            "seconds": time.monotonic() - began,
            "cpu_seconds": processes.cpu_seconds(brokers.pids),
        }
        run["verified_bytes"] = generator.finish()["verified_bytes"]
    brokers.delete_topic(topic)
    return run


def compare_recovery(options: Options, result: Result) -> None:
    with contextlib.ExitStack() as stack:
        started = {}
        for name in options.brokers:
            with result.surviving(name):
                brokers = Brokers(options, name, settings=sessions(options))
                started[name] = stack.enter_context(brokers.in_use()).start()
        rounds = min(options.rounds, ROUNDS_MAX)
        runs = result.in_turn(list(started), rounds, lambda name: recover(options, started[name]))
        name = f"{options.max_mib:,} MiB after SIGKILL, s"
        result.add_from(runs, name, "seconds", at_most(1 / 3, "kafka", "1/3 of Kafka"))
        result.add_from(runs, "broker CPU s", "cpu_seconds")
        result.details["runs"] = runs
