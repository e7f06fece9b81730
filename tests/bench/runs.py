"""One run of a load: a new topic, the generator, a look at the replicas, and the clean-up."""

import contextlib
import shutil
import time

import processes
from brokers import Brokers, poll
from disk import settle_disk
from floor import run_on_floor
from generator import Flags, generating
from harness.cluster import ClusterError
from harness.node import Settings
from loads import Load
from options import MIB, Options
from results import Run

GIB = 1 << 30


def flags_of(options: Options, load: Load, more: Flags | None) -> Flags:
    max_bytes = round(options.max_bytes * load.size)
    needed = 2 * max_bytes * load.brokers
    if shutil.disk_usage(options.directory).free < needed:
        raise ClusterError(
            f"{options.directory} needs {needed // MIB} MiB free; or lower --max-mib"
        )
    duration_ms = options.duration_ms * load.length
    if options.smoke and "retention" in load.flags:
        duration_ms = 60_000  # However slow the machine, there must be enough to delete.
    return {**load.flags, "max_bytes": max_bytes, "duration_ms": duration_ms, **(more or {})}


def with_rates(load: Load, run: Run) -> Run:
    """Bytes are those of the values, before compression.

    Costs leave out the JIT compiler, whose work a Kafka that had run for hours would have done.
    """
    records, seconds, cpu = run["records"], run["seconds"], run["broker_cpu_seconds"]
    cost = cpu * (1 - run.get("compiler_percent", 0) / 100)
    value_bytes = records * load.flags["value_bytes"]
    return run | {
        "rate": (value_bytes / MIB if load.unit == "MiB/s" else records) / seconds,
        "broker_cpu_seconds_per_gib": cost * GIB / value_bytes,
        "broker_cpu_us_per_record": 1e6 * cost / records,
        "broker_cores": cpu / seconds,
        "generator_cores": run["generator_cpu_seconds"] / seconds,
    }


def topic_configs(options: Options, load: Load) -> Settings:
    if "retention" in load.flags:
        segment_bytes = max(MIB, options.max_bytes // 32)
        return {"segment.bytes": segment_bytes, "retention.bytes": options.max_bytes // 16}
    return {"flush.messages": 1} if load.syncs else {}


def jvm_clocks(brokers: Brokers) -> Run:
    """In seconds. klamm has neither a collector nor a compiler."""
    if brokers.name != "kafka":
        return {}
    return {
        "paused": brokers.collection_pause_seconds() / len(brokers.nodes),
        "compiling": processes.threads_cpu_seconds(brokers.pids, "CompilerThre"),
        "cpu": processes.cpu_seconds(brokers.pids),
        "elapsed": time.monotonic(),
    }


def jvm_shares(before: Run, after: Run) -> Run:
    if not before:
        return {}
    spent = {clock: max(0, after[clock] - before[clock]) for clock in before}
    return {
        "collection_pause_percent": 100 * spent["paused"] / spent["elapsed"],
        # The compiler's time is counted in ticks, so in a tiny run it can seem to be more than all.
        "compiler_percent": min(99, 100 * spent["compiling"] / spent["cpu"]),
    }


def run_on_brokers(
    options: Options,
    brokers: Brokers,
    load: Load,
    more: Flags | None = None,
    observer: contextlib.AbstractContextManager[None] | None = None,
) -> Run:
    """`observer` is entered for the timed part."""
    flags = flags_of(options, load, more)
    topic = brokers.create_topic(flags["partitions"], topic_configs(options, load))
    ports = [node.sasl_port if "tls" in flags else node.port for node in brokers.nodes]
    settle_disk(options)
    processes.reset_peak_resident(brokers.pids)
    clocks = jvm_clocks(brokers)
    flags = {**flags, "hold": 1}
    with generating(options, load.mode, topic.name, ports, brokers.pids, flags) as generator:
        generator.await_timing()
        with observer or contextlib.nullcontext():
            generator.await_hold()
        shares = jvm_shares(clocks, jvm_clocks(brokers))
        if "retention" in flags:
            oldest = list(brokers.nodes[0].data.glob(f"{topic.name}-*/{0:020}.log"))
            poll("retention", lambda: sum(each.exists() for each in oldest) < flags["partitions"])
        run = generator.finish() | shares
    run["peak_resident_mib"] = processes.peak_resident_mib(brokers.pids)
    if len(ports) > 1 and set(stored := brokers.stored_bytes(topic)) != {run["verified_bytes"]}:
        raise ClusterError(f"the replicas have {stored} bytes, not {run['verified_bytes']}")
    brokers.delete_topic(topic)
    return with_rates(load, run)


def run_floor(options: Options, load: Load, more: Flags | None = None) -> Run:
    assert load.floor_mode is not None
    settle_disk(options)
    flags = flags_of(options, load, more)
    run = run_on_floor(options, load.brokers, load.syncs, load.floor_mode, flags)
    return with_rates(load, run | {"records": run["records"] / load.round_trips})
