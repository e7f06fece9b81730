"""The benchmark's command line."""

import argparse
import math
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.programs import DEFAULT_KLAMM, KAFKA_NEWEST, ROOT

MIB = 1 << 20
PEERS = ("kafka", "floor")
RESULTS = ROOT / "build/bench/results.jsonl"


@dataclass(frozen=True)
class Options:
    names: Sequence[str]
    json: bool
    output: Path
    against: Sequence[str]
    rounds: int
    seconds: float
    warm_up: float
    max_mib: int
    growth_base: int
    latency_rate: int | None
    kafka_version: str
    kafka_heap_mib: int | None
    overrides: Sequence[str]
    profile: bool
    smoke: bool
    directory: Path
    klamm: Path
    generator: Path
    floor: Path

    @property
    def max_bytes(self) -> int:
        return self.max_mib * MIB

    @property
    def duration_ms(self) -> int:
        return math.ceil(1000 * self.seconds)

    @property
    def brokers(self) -> list[str]:
        return ["klamm", "kafka"] if "kafka" in self.against else ["klamm"]


def file_system_of(directory: Path) -> str:
    command = ["df", "--output=fstype", str(directory)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1]


def peers(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    if not set(names) <= set(PEERS):
        raise argparse.ArgumentTypeError("takes kafka, floor, kafka,floor or none")
    return names


def setting(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError("takes KEY=VALUE")
    return text


def make_parser(description: str, known: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    option = parser.add_argument
    option("names", nargs="*", metavar="name", help="run only these: " + ", ".join(known))
    option("--json", action="store_true", help="print one object per load, with every run")
    option("--output", type=Path, default=RESULTS, help="gets each such object appended")
    option("--against", type=peers, default=",".join(PEERS), help="the peers, or none")
    option("--rounds", type=int, default=5, help="measured runs of each broker")
    option("--seconds", type=float, default=1, help="the longest that a plain run is timed")
    option("--warm-up", type=float, default=1, help="multiplies the length of Kafka's warm-up")
    option("--max-mib", type=int, default=2048, help="the most that a plain run writes")
    option("--growth-base", type=int, default=1000, help="the smaller size in the growth runs")
    option("--latency-rate", type=int, help="batches a second, in place of half of Kafka's peak")
    option("--kafka-version", default=KAFKA_NEWEST, help="the release on Maven Central")
    option("--kafka-heap-mib", type=int, help="in place of what `tune` has found")
    option(
        "--override",
        dest="overrides",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for klamm alone",
    )
    option("--profile", action="store_true", help="add klamm's profile under each load, by perf")
    option("--smoke", action="store_true", help="tiny runs, whose figures mean nothing")
    option("--directory", type=Path, default=RESULTS.parent, help="where the data goes")
    option("--klamm", type=Path, default=DEFAULT_KLAMM, help="the broker")
    option("--generator", type=Path, default=ROOT / "build/bin/klamm-load", help="the generator")
    option("--floor", type=Path, default=ROOT / "build/bin/klamm-floor", help="the floor")
    return parser


def parse_options(description: str, known: Sequence[str], words: Sequence[str]) -> Options:
    parser = make_parser(description, known)
    if parser.parse_intermixed_args(words).smoke:
        parser.set_defaults(rounds=1, seconds=0.05, warm_up=0, max_mib=8, growth_base=3)
        parser.set_defaults(output=RESULTS.with_name("smoke.jsonl"))
    given = parser.parse_intermixed_args(words)
    if unknown := set(given.names) - set(known):
        parser.error(f"{min(unknown)} is not one of: {', '.join(known)}")
    sizes = (given.rounds, given.seconds, given.max_mib, given.growth_base)
    if any(n is not None and n <= 0 for n in (*sizes, given.latency_rate, given.kafka_heap_mib)):
        parser.error("rounds, seconds, sizes and rates must be above 0")
    for name in ("directory", "klamm", "generator", "floor"):
        setattr(given, name, getattr(given, name).resolve())
    for program in (given.klamm, given.generator, given.floor):
        if not program.is_file():
            parser.error(f"{program} does not exist; ./build.sh bench builds it")
    if "kafka" in given.against and shutil.which("java") is None:
        parser.error("Kafka needs java, which ./build.sh bench installs; or use --against floor")
    if given.profile and shutil.which("perf") is None:
        parser.error("--profile needs perf, which ./build.sh bench installs")
    try:
        given.directory.mkdir(parents=True, exist_ok=True)
        given.output.parent.mkdir(parents=True, exist_ok=True)
        given.output.touch()
    except OSError as error:
        parser.error(str(error))
    if file_system_of(given.directory) in ("tmpfs", "ramfs") and not given.smoke:
        parser.error(f"{given.directory} is in memory; name a disk with --directory")
    return Options(**vars(given))
