"""The search for the smallest heap with which Kafka keeps its throughput."""

import dataclasses
import statistics
import sys
from collections.abc import Sequence

from brokers import Brokers, heap_file
from loads import BY_NAME
from options import Options
from results import Result, Run
from runs import run_on_brokers
from tuning import GAIN, warm_up

HEAPS_MIB = (128, 256, 512, 1024)
HEAP_LOADS = {1: ("small-requests", "bulk-produce"), 3: ("replicated",)}
PAUSED_PERCENT_MAX = 5


def runs_with_heap(options: Options, size: int, heap_mib: int, result: Result) -> list[list[Run]]:
    """For each of the loads."""
    found = []
    sized = dataclasses.replace(options, kafka_heap_mib=heap_mib)
    with Brokers(sized, "kafka", size).in_use() as kafka:
        kafka.start()
        for load in (BY_NAME[name] for name in HEAP_LOADS[size]):
            name = f"{load.name} with {heap_mib} MiB"
            print(f"tune: {name}", file=sys.stderr)
            warm_up(options, kafka, load)
            found.append([run_on_brokers(options, kafka, load) for _ in range(options.rounds)])
            result.add_from({"kafka": found[-1]}, f"{name}, {load.unit}", "rate")
            result.add_from({"kafka": found[-1]}, f"{name}, % paused", "collection_pause_percent")
    return found


def keeps_up(runs: Sequence[Run], roomy: Sequence[Run]) -> bool:
    """Rates are noisy, so one good run will do. Pauses are not, and cost their share for sure."""
    paused = statistics.median(run["collection_pause_percent"] for run in runs)
    usual = statistics.median(run["rate"] for run in roomy)
    return paused <= PAUSED_PERCENT_MAX and any(run["rate"] * GAIN >= usual for run in runs)


def smallest_heap_mib(options: Options, size: int, result: Result) -> int:
    """By bisection. A heap with which Kafka fails is too small."""
    roomy = runs_with_heap(options, size, HEAPS_MIB[-1], result)
    low, high = 0, len(HEAPS_MIB) - 1
    while low < high:
        middle, suffices = (low + high) // 2, False
        trial = Result(result.load, result.sides, result.measures, result.notes)
        with trial.surviving(f"with {HEAPS_MIB[middle]} MiB"):
            found = runs_with_heap(options, size, HEAPS_MIB[middle], trial)
            suffices = all(map(keeps_up, found, roomy))
        result.notes += trial.errors
        low, high = (low, middle) if suffices else (middle + 1, high)
    return HEAPS_MIB[high]


def tune_heap(options: Options, result: Result) -> None:
    """Leaves what it finds for later runs."""
    for size in HEAP_LOADS:
        smallest = smallest_heap_mib(options, size, result)
        if not options.smoke:
            heap_file(options, size).write_text(f"{smallest}\n")
        result.notes.append(f"With {size} node(s), Kafka keeps its throughput in {smallest} MiB.")
