#!/usr/bin/python3
"""Runs the same loads against klamm, Apache Kafka and a floor in turn, and judges the targets.

docs/performance.md describes the method.
"""

import json
import os
import platform
import re
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import growth
import lifecycle
import neighbours
import real_clients
import report
from comparison import compare
from core_thread import measure_core_thread
from disk import remove_leftovers
from heap import tune_heap
from loads import LOADS
from options import Options, file_system_of, parse_options
from results import Result
from stage import Stage

PEERS = ("klamm", "kafka", "floor")


@dataclass(frozen=True)
class Job:
    name: str
    family: str  # A name that stands for several jobs.
    sides: Sequence[str]
    run: Callable[[Stage, Result], None]


def alone(run: Callable[[Options, Result], None]) -> Callable[[Stage, Result], None]:
    """For a job that starts brokers of its own, and wants no others beside them."""

    def job(stage: Stage, result: Result) -> None:
        stage.clear()
        run(stage.options, result)

    return job


def comparisons(size: int) -> list[Job]:
    loads = (load for load in LOADS if load.brokers == size)
    return [Job(load.name, "comparison", PEERS, partial(compare, load)) for load in loads]


JOBS = (
    Job("tune", "tune", ("kafka",), alone(tune_heap)),
    *comparisons(1),
    Job("java-tools", "comparison", PEERS, real_clients.compare_java_tools),
    Job("librdkafka", "comparison", PEERS, real_clients.compare_librdkafka),
    *comparisons(3),
    Job("launch", "comparison", PEERS, alone(lifecycle.compare_launch)),
    Job("recovery", "comparison", PEERS, alone(lifecycle.compare_recovery)),
    *(
        Job(name, "growth", neighbours.SIDES, alone(partial(neighbours.measure_beside, work)))
        for name, work in neighbours.WORK.items()
    ),
    Job("core-thread", "growth", ("klamm",), alone(measure_core_thread)),
    *(
        Job(name, "growth", growth.SIDES, alone(partial(growth.measure_growth, population)))
        for name, population in growth.POPULATIONS.items()
    ),
)
DEFAULT_FAMILIES = ("comparison", "growth")


def describe_setup(options: Options) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    linux = ".".join(platform.release().split(".")[:2])
    text = (
        f"Measured on {len(os.sched_getaffinity(0))} cores of {(models or [platform.machine()])[0]}"
        f" with {memory_gib:.0f} GiB, Linux {linux} and {file_system_of(options.directory)}"
    )
    if "kafka" in options.against:
        java = subprocess.run(["java", "--version"], capture_output=True, text=True, check=True)
        text += f", against Kafka {options.kafka_version} on {' '.join(java.stdout.split()[:2])}"
    flags = f"--rounds {options.rounds} --seconds {options.seconds:g} --max-mib {options.max_mib}"
    flags += f" --warm-up {options.warm_up:g}"
    flags += "".join(f" --override {each}" for each in options.overrides)
    return f"{text}, with `{flags}{' --smoke' if options.smoke else ''}`."


def run_job(job: Job, stage: Stage) -> Result:
    print(f"{job.name}: running", file=sys.stderr, flush=True)
    result, began = Result(job.name, job.sides), time.monotonic()
    with result.surviving(job.name):
        job.run(stage, result)
    if result.errors:
        with result.surviving("cleaning up"):
            stage.after_failure()
    result.details["elapsed_seconds"] = time.monotonic() - began
    return result


def main() -> None:
    known = [*(job.name for job in JOBS), *DEFAULT_FAMILIES]
    options = parse_options(__doc__, known, sys.argv[1:])
    wanted = set(options.names or DEFAULT_FAMILIES)
    setup = describe_setup(options)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the brokers are stopped.

    stage, results = Stage(options), []
    try:
        for job in (job for job in JOBS if wanted & {job.name, job.family}):
            results.append(run_job(job, stage).as_json() | {"setup": setup})
            line = json.dumps(results[-1])
            with options.output.open("a") as output:
                print(line, file=output)
            print(line if options.json else report.as_text(results[-1]), flush=True)
    except KeyboardInterrupt:
        sys.exit(f"Interrupted. The results so far are in {options.output}.")
    finally:
        stage.clear()
    print(report.tally(results), file=sys.stderr if options.json else sys.stdout, flush=True)
    remove_leftovers(options)
    if any(result["errors"] for result in results):
        sys.exit(f"The logs of the brokers that were involved are in {options.directory}.")


if __name__ == "__main__":
    main()
