#!/usr/bin/python3
"""Runs the same loads against klamm and Apache Kafka in turn, and prints the ratios.

docs/benchmark.md describes the method.
"""

import argparse
import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.cluster import COMBINED, Cluster, ClusterError
from harness.programs import DEFAULT_KLAMM, ROOT, Implementation, Kafka, Klamm

MIB = 1 << 20

# What Kafka's start script passes, with its heap touched in advance.
SERVER_JVM = (
    "-server",
    "-Xms1g",
    "-Xmx1g",
    "-XX:+AlwaysPreTouch",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)

# -1 lets the kernel size socket buffers. Kafka's default of 100 KiB would throttle bulk loads.
SETTINGS = {"socket.send.buffer.bytes": -1, "socket.receive.buffer.bytes": -1}


@dataclass(frozen=True)
class Load:
    name: str
    timed: str  # "produce", or "fetch" of what an untimed produce wrote.
    partitions: int
    connections: int
    in_flight: int
    batch_records: int
    value_bytes: int
    warm_up_s: float  # The JIT compiler counts calls, and competes with the load for the cores.

    @property
    def unit(self) -> str:
        return "requests/s" if self.batch_records == 1 else "MiB/s"

    def rate(self, records_per_second: float) -> float:
        return records_per_second * (1 if self.batch_records == 1 else self.value_bytes / MIB)


BULK = {"partitions": 4, "connections": 4, "in_flight": 5, "batch_records": 250}
SMALL = {"partitions": 8, "connections": 64, "in_flight": 1, "batch_records": 1}
LOADS = (
    Load("bulk-produce", "produce", **BULK, value_bytes=1024, warm_up_s=12),
    Load("bulk-fetch", "fetch", **BULK, value_bytes=1024, warm_up_s=12),
    Load("small-requests", "produce", **SMALL, value_bytes=100, warm_up_s=60),
)


@dataclass(frozen=True)
class Run:
    """What klamm-load prints."""

    records: int
    seconds: float
    broker_cpu_seconds: float
    generator_cpu_seconds: float


@dataclass(frozen=True)
class Summary:
    median: float
    lowest: float
    highest: float
    broker_cpu_us_per_record: float
    broker_cores: float
    generator_cores: float
    runs: Sequence[Run]


def summarise(load: Load, runs: Sequence[Run]) -> Summary:
    median = statistics.median
    rates = [load.rate(run.records / run.seconds) for run in runs]
    return Summary(
        median=median(rates),
        lowest=min(rates),
        highest=max(rates),
        broker_cpu_us_per_record=median(1e6 * run.broker_cpu_seconds / run.records for run in runs),
        broker_cores=median(run.broker_cpu_seconds / run.seconds for run in runs),
        generator_cores=median(run.generator_cpu_seconds / run.seconds for run in runs),
        runs=runs,
    )


@contextlib.contextmanager
def running(implementation: Implementation, parent: Path) -> Iterator[Cluster]:
    """One node in a fresh directory. After a failure its log stays, but never its data."""
    directory = Path(tempfile.mkdtemp(prefix=f"{implementation.name}-", dir=parent))
    cluster = Cluster(implementation, directory, [COMBINED], SETTINGS)
    try:
        cluster.format()
        cluster.start()
        yield cluster
    finally:
        cluster.close()
        shutil.rmtree(cluster.nodes[0].data, ignore_errors=True)
    if problems := cluster.problems():
        raise ClusterError("\n".join(problems))
    shutil.rmtree(directory)


def run_once(cluster: Cluster, load: Load, options: argparse.Namespace) -> Run:
    (node,) = cluster.nodes
    assert node.process is not None
    topic = cluster.create_topic(load.partitions)
    arguments = {
        "--port": node.port,
        "--broker-pid": node.process.pid,
        "--partitions": load.partitions,
        "--connections": load.connections,
        "--in-flight": load.in_flight,
        "--batch-records": load.batch_records,
        "--value-bytes": load.value_bytes,
        # A fetch goes round and round its topic, and gains nothing from a larger one.
        "--max-bytes": options.max_mib * MIB // (4 if load.timed == "fetch" else 1),
        "--duration-ms": max(1, round(options.seconds * 1000)),
    }
    words = [str(word) for pair in arguments.items() for word in pair]
    command = [str(options.generator), load.timed, topic.name, *words]
    generator = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if generator.returncode != 0:
        raise ClusterError(f"{load.name} failed against {cluster.implementation.name}")
    cluster.delete_topic(topic)
    return Run(**json.loads(generator.stdout))


def compare(
    klamm: Cluster, kafka: Cluster, load: Load, options: argparse.Namespace
) -> dict[str, Summary]:
    print(f"{load.name}: warming up", file=sys.stderr)
    warmed_seconds = 0.0
    while warmed_seconds < load.warm_up_s * options.warm_up:
        warmed_seconds += run_once(kafka, load, options).seconds
    run_once(klamm, load, options)

    print(f"{load.name}: measuring", file=sys.stderr)
    runs: dict[Cluster, list[Run]] = {klamm: [], kafka: []}
    for round_number in range(options.rounds):
        for cluster in (klamm, kafka) if round_number % 2 == 0 else (kafka, klamm):
            runs[cluster].append(run_once(cluster, load, options))
    return {"klamm": summarise(load, runs[klamm]), "kafka": summarise(load, runs[kafka])}


def report(load: Load, summaries: dict[str, Summary], as_json: bool) -> str:
    klamm, kafka = summaries["klamm"], summaries["kafka"]
    ratio = klamm.median / kafka.median
    cpu_ratio = klamm.broker_cpu_us_per_record / kafka.broker_cpu_us_per_record
    if as_json:
        head = {"load": load.name, "unit": load.unit, "ratio": ratio, "cpu_ratio": cpu_ratio}
        return json.dumps(head | {name: asdict(each) for name, each in summaries.items()})

    row = "{:<16}{:>12}{:>22}{:>18}{:>14}{:>17}".format
    columns = ("lowest-highest", "broker us/record", "broker cores", "generator cores")
    lines = [row(load.name, load.unit, *columns)]
    lines += [
        row(
            f"  {name}",
            f"{each.median:,.0f}",
            f"{each.lowest:,.0f}-{each.highest:,.0f}",
            f"{each.broker_cpu_us_per_record:.3f}",
            f"{each.broker_cores:.2f}",
            f"{each.generator_cores:.2f}",
        )
        for name, each in summaries.items()
    ]
    spread = f"{klamm.lowest / kafka.highest:.2f}-{klamm.highest / kafka.lowest:.2f}"
    lines.append(
        row("  klamm / kafka", f"{ratio:.2f}", spread, f"{cpu_ratio:.2f}", "", "").rstrip()
    )
    return "\n".join(lines) + "\n"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    option = parser.add_argument
    option("name", nargs="?", choices=[load.name for load in LOADS], help="run only this load")
    option("--json", action="store_true", help="print one object per load, with every run")
    option("--rounds", type=int, default=5, help="measured runs of each broker")
    option("--seconds", type=float, default=3, help="the longest that a run is timed")
    option("--warm-up", type=float, default=1, help="multiplies the length of Kafka's warm-up")
    option("--max-mib", type=int, default=2048, help="the most that a run writes")
    option("--directory", type=Path, default=ROOT / "build/bench", help="where the data goes")
    option("--klamm", type=Path, default=DEFAULT_KLAMM, help="the broker")
    option("--generator", type=Path, default=ROOT / "build/bin/klamm-load", help="the generator")
    options = parser.parse_args()
    if min(options.rounds, options.seconds, options.max_mib) <= 0:
        parser.error("--rounds, --seconds and --max-mib must be above 0")
    options.klamm, options.generator = options.klamm.resolve(), options.generator.resolve()
    for program in (options.klamm, options.generator):
        if not program.is_file():
            parser.error(f"{program} does not exist; ./build.sh bench builds it")
    return options


def main() -> None:
    options = parse_options()
    directory = options.directory.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(directory).free < 2 * options.max_mib * MIB:
        sys.exit(f"{directory} needs {2 * options.max_mib} MiB free; or lower --max-mib")
    try:
        with (
            running(Klamm(options.klamm), directory) as klamm,
            running(Kafka(SERVER_JVM), directory) as kafka,
        ):
            for load in LOADS:
                if options.name in (None, load.name):
                    summaries = compare(klamm, kafka, load, options)
                    print(report(load, summaries, options.json), flush=True)
    except ClusterError as error:
        sys.exit(f"{error}\nThe brokers' logs are in {directory}.")


if __name__ == "__main__":
    main()
