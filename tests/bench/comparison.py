"""One load of loads.py against klamm, Kafka and the floor, in turn."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import profiler
from brokers import heap_mib
from generator import Flags
from heap import PAUSED_PERCENT_MAX
from loads import Load
from results import Result, Run, Spread, at_most
from runs import run_floor, run_on_brokers
from stage import Stage
from tuning import settle_compiler, tune_threads, warm_up

PEAK_RUNS = 3
COMPILER_PERCENT_MAX = 10
SMALLER = at_most(1 / 10, "kafka", "1/10 of Kafka")
PERCENTILES = (
    ("p50, ms", "p50_ms", None),
    ("p99, ms", "p99_ms", at_most(1 / 3, "kafka", "1/3 of Kafka")),
    ("p99.9, ms", "p999_ms", at_most(1 / 5, "kafka", "1/5 of Kafka")),
    ("longest, ms", "max_ms", None),
)


def prepare(stage: Stage, load: Load, result: Result) -> list[str]:
    """Starts and warms the brokers, and returns the sides that are ready."""
    options, ready = stage.options, []
    for name in options.brokers:
        with result.surviving(name):
            brokers = stage.brokers(name, load.brokers)
            if name == "kafka":
                warm_up(options, brokers, load)
                if options.warm_up > 0:
                    with result.surviving("tuning kafka"):
                        tune_threads(options, brokers, load)
                    settle_compiler(options, brokers, load)
            elif load.warm_up_s > 0 and options.warm_up > 0:
                run_on_brokers(options, brokers, load, {"duration_ms": 300})
            ready.append(name)
    return ready + (["floor"] if load.floor_mode and "floor" in options.against else [])


def fixed_rate(stage: Stage, load: Load, sides: Sequence[str], result: Result) -> int:
    """Half of what Kafka reaches with the same writers and consumers, when they never pause."""
    options = stage.options
    if options.latency_rate is not None:
        result.notes.append(f"The rate is {options.latency_rate:,} batches a second, as given.")
        return options.latency_rate
    name = "kafka" if "kafka" in sides else "klamm"
    brokers, flags = stage.brokers(name, load.brokers), {"duration_ms": options.duration_ms}
    runs = [
        run_on_brokers(options, brokers, load, flags) for _ in range(PEAK_RUNS)[: options.rounds]
    ]
    peak = statistics.median(run["records"] / run["seconds"] for run in runs)
    rate = max(1, round(peak / load.flags["batch_records"] / 2))
    result.notes.append(f"The rate is {rate:,} batches a second, half of the peak of {name}.")
    return rate


def add_measures(load: Load, runs: Mapping[str, Sequence[Run]], result: Result) -> None:
    result.add_from(runs, load.unit, "rate", load.rate_target)
    for name, key, target in PERCENTILES:
        result.add_from(runs, name, key, target)
    if load.unit == "MiB/s":
        result.add_from(runs, "broker CPU s/GiB", "broker_cpu_seconds_per_gib", load.cpu_target)
    else:
        result.add_from(runs, "broker CPU us each", "broker_cpu_us_per_record", load.cpu_target)
    result.add_from(runs, "broker cores", "broker_cores")
    result.add_from(runs, "generator cores", "generator_cores")
    result.add_from(runs, "peak resident MiB", "peak_resident_mib", SMALLER)


def add_summaries(load: Load, runs: Mapping[str, Sequence[Run]], result: Result) -> None:
    """The JSON fields that hold every run, with one object for each side."""

    def median(side: str, key: str) -> float:
        return statistics.median(run[key] for run in runs[side])

    cost = "broker_cpu_us_per_record"
    result.details["unit"] = load.unit
    if "klamm" in runs and "kafka" in runs:
        result.details["ratio"] = median("klamm", "rate") / median("kafka", "rate")
        result.details["cpu_ratio"] = median("klamm", cost) / median("kafka", cost)
    for side, each in runs.items():
        medians = {key: median(side, key) for key in (cost, "broker_cores", "generator_cores")}
        spread = Spread.of([run["rate"] for run in each])
        result.details[side] = asdict(spread) | medians | {"runs": each}


def add_notes(load: Load, runs: Mapping[str, Sequence[Run]], result: Result) -> None:
    if "codec" in load.flags and "klamm" in runs:
        run = runs["klamm"][0]
        ratio = run["verified_records"] * load.flags["value_bytes"] / run["verified_bytes"]
        result.notes.append(f"The values compress {ratio:.1f}-fold.")
    if "kafka" not in runs:
        return
    heap, network, io, fetchers = result.details["kafka_tuning"].values()
    paused = statistics.median(run["collection_pause_percent"] for run in runs["kafka"])
    compiling = statistics.median(run["compiler_percent"] for run in runs["kafka"])
    result.notes.append(
        f"Kafka had {network} network, {io} I/O and {fetchers} fetcher threads, and a heap of"
        f" {heap} MiB, whose collection paused it for {paused:.1f}% of the time."
        f" Its JIT compiler took {compiling:.0f}% of its CPU time."
    )
    if paused > PAUSED_PERCENT_MAX:
        result.notes.append("A larger heap might make Kafka faster by that share of pauses.")
    if compiling > COMPILER_PERCENT_MAX:
        result.notes.append("Kafka was still warming up, so its rate and latency understate it.")
    rates = {side: result.details[side]["median"] for side in runs}
    if load.rate_target and rates.get("floor", rates["kafka"]) < rates["kafka"]:
        result.notes.append("Kafka was faster than the floor, so the floor bounds nothing here.")


def add_profile(load: Load, stage: Stage, more: Flags, result: Result) -> None:
    """In a run of its own, since sampling slows it."""
    klamm = stage.brokers("klamm", load.brokers)
    shares = result.details["profile"] = dict[str, float]()
    run_on_brokers(stage.options, klamm, load, more, profiler.sampling(klamm.pids, shares))
    result.notes.append(profiler.describe(shares))


def compare(load: Load, stage: Stage, result: Result) -> None:
    options = stage.options
    sides = prepare(stage, load, result)
    more: Flags = {"rate": fixed_rate(stage, load, sides, result)} if load.mode == "latency" else {}

    def run(side: str) -> Run:
        if side == "floor":
            return run_floor(options, load, more)
        return run_on_brokers(options, stage.brokers(side, load.brokers), load, more)

    rounds = options.rounds * (1 if options.smoke else load.rounds_factor)
    runs = result.in_turn(sides, min(rounds, load.max_rounds), run)
    if "kafka" in sides:
        threads = stage.brokers("kafka", load.brokers).threads
        result.details["kafka_tuning"] = {"heap_mib": heap_mib(options, load.brokers), **threads}
    add_measures(load, runs, result)
    add_summaries(load, runs, result)
    add_notes(load, runs, result)
    if options.profile:
        add_profile(load, stage, more, result)
