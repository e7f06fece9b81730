"""Getting the best out of Kafka: its warm-up, its threads and fetchers, and its heap."""

import contextlib
import dataclasses
import math
import statistics
import sys
import time

from brokers import BROKER_RESOURCE, Brokers, heap_file, poll
from harness.messages import Api
from harness.node import Node
from loads import BY_NAME, Load
from options import Options
from results import Result
from runs import run_on_brokers

THREADS_MAX = 32
GAIN = 1.05  # Less than this is taken for noise.
WARM_UP_RUN_S = 10
WARM_COMPILER_PERCENT = 3
RETIREMENT_S = 0.3
HEAPS_MIB = (1024, 512, 256, 128)
HEAP_LOADS = {1: ("bulk-produce", "small-requests"), 3: ("replicated",)}

DESCRIBE_CONFIGS = Api(
    "DescribeConfigs",
    key=32,
    versions=(1, 1),
    flexible_from=4,
    layout="""
    resources []struct
      type int8
      name string
      keys []string
    include_synonyms bool

    throttle_time_ms int32
    results []struct
      error int16
      message string
      type int8
      name string
      configs []struct
        name string
        value string
        read_only bool
        source int8
        is_sensitive bool
        synonyms []struct
          name string
          value string
          source int8
    """,
)


def warm_up(options: Options, kafka: Brokers, load: Load) -> None:
    """From half of its time on, it ends when the JIT compiler has little left to do.

    A cluster gets small values, so that its time goes into requests, not into new topics.
    """
    flags = {"value_bytes": 32} if load.brokers > 1 else {}
    longest_s = load.warm_up_s * options.warm_up
    deadline = time.monotonic() + longest_s
    while (left_s := deadline - time.monotonic()) > 0:
        duration_ms = math.ceil(1000 * min(left_s, WARM_UP_RUN_S))
        run = run_on_brokers(options, kafka, load, flags | {"duration_ms": duration_ms})
        is_past_half = deadline - time.monotonic() < longest_s / 2
        if is_past_half and run["compiler_percent"] < WARM_COMPILER_PERCENT:
            return


def set_threads(kafka: Brokers, knob: str, count: int) -> None:
    """A running broker takes at most half or twice what it has."""

    def has_it(node: Node) -> bool:
        resource = {"type": BROKER_RESOURCE, "name": str(node.id), "keys": [knob]}
        with node.connect() as connection:
            (result,) = connection.call(DESCRIBE_CONFIGS, resources=[resource]).results
        return [each.value for each in result.configs] == [str(count)]

    # A network thread that is retired closes its connections, a moment after the setting shows.
    with contextlib.suppress(ConnectionError):
        kafka.alter(BROKER_RESOURCE, "", {knob: count})
    poll(f"{knob}={count}", lambda: all(has_it(node) for node in kafka.nodes))
    if knob == "num.network.threads" and count < kafka.threads[knob]:
        time.sleep(RETIREMENT_S)
    kafka.threads[knob] = count


def tune_threads(options: Options, kafka: Brokers, load: Load) -> None:
    """Doubles each pool for as long as that helps, or else halves it. Needs no restart."""

    def rate() -> float:
        return run_on_brokers(options, kafka, load, {"duration_ms": options.duration_ms})["rate"]

    for knob in load.knobs:
        while kafka.threads[knob] < load.first_threads:
            set_threads(kafka, knob, 2 * kafka.threads[knob])
    current = rate() if load.knobs else 0.0

    def adopts(knob: str, count: int) -> bool:
        """It must beat a run after it too, or a JVM that is still warming up would favour it."""
        nonlocal current
        kept = kafka.threads[knob]
        set_threads(kafka, knob, count)
        candidate = rate()
        set_threads(kafka, knob, kept)
        if candidate < current * GAIN or candidate < (current := rate()) * GAIN:
            return False
        set_threads(kafka, knob, count)
        current = candidate
        return True

    for knob in load.knobs:
        start = kafka.threads[knob]
        for factor in (2, 0.5):
            while 1 <= (count := int(kafka.threads[knob] * factor)) <= THREADS_MAX:
                if not adopts(knob, count):
                    break
            if kafka.threads[knob] != start:
                break


def rates_with_heap(options: Options, size: int, heap_mib: int, result: Result) -> list[float]:
    rates = []
    sized = dataclasses.replace(options, kafka_heap_mib=heap_mib)
    with Brokers(sized, "kafka", size).in_use() as kafka:
        kafka.start()
        for load in (BY_NAME[name] for name in HEAP_LOADS[size]):
            print(f"tune: {load.name} with {heap_mib} MiB", file=sys.stderr)
            warm_up(options, kafka, load)
            tune_threads(options, kafka, load)
            runs = [run_on_brokers(options, kafka, load)["rate"] for _ in range(options.rounds)]
            result.add(f"{load.name} with {heap_mib} MiB, {load.unit}", {"kafka": runs})
            result.notes.append(f"{load.name} with {heap_mib} MiB: {kafka.threads}")
            rates.append(statistics.median(runs))
    return rates


def tune_heap(options: Options, result: Result) -> None:
    """Halves the heap until a load slows down, and leaves the last good size for later runs."""
    for size in HEAP_LOADS:
        smallest = HEAPS_MIB[0]
        roomy = rates_with_heap(options, size, smallest, result)
        for heap_mib in HEAPS_MIB[1:]:
            trial = Result(result.load, result.sides, result.measures, result.notes)
            with trial.surviving(f"with {heap_mib} MiB"):
                rates = rates_with_heap(options, size, heap_mib, trial)
                if all(rate * GAIN >= full for rate, full in zip(rates, roomy, strict=True)):
                    smallest = heap_mib
            result.notes += trial.errors
            if smallest != heap_mib:
                break
        if not options.smoke:
            heap_file(options, size).write_text(f"{smallest}\n")
        result.notes.append(f"With {size} node(s), Kafka keeps its throughput in {smallest} MiB.")
