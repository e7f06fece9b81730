"""The command lines of klamm and of Apache Kafka."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

INTEROP = Path(__file__).resolve().parents[1]
ROOT = INTEROP.parents[1]
DEFAULT_KLAMM = ROOT / "build/bin/klamm"

# For tests: quick to start and light on the machine, at the price of peak speed.
SMALL_JVM = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


@cache
def kafka_class_path() -> str:
    subprocess.run([INTEROP / "fetch-kafka.sh"], check=True)
    return str(ROOT / "build/kafka/libs/*")


def java(main: str, flags: Sequence[str] = SMALL_JVM, log_level: str = "warn") -> list[str]:
    """Runs a class from Kafka's jars, or a source file that uses them. Logs go to stderr."""
    logging = [
        f"-Dlog4j2.configurationFile={INTEROP / 'log4j2.properties'}",
        f"-Dlog.level={log_level}",
    ]
    return ["java", *flags, *logging, "-cp", kafka_class_path(), main]


@dataclass
class Klamm:
    path: Path = DEFAULT_KLAMM

    name: ClassVar[str] = "klamm"
    start_timeout_s: ClassVar[float] = 30
    stopped_status: ClassVar[int] = 0

    def format(self, config: Path, cluster_id: str) -> list[str]:
        return [str(self.path), "format", "--cluster-id", cluster_id, "--config", str(config)]

    def serve(self, config: Path) -> list[str]:
        return [str(self.path), "serve", str(config)]


@dataclass
class Kafka:
    jvm_flags: Sequence[str] = SMALL_JVM

    name: ClassVar[str] = "kafka"
    start_timeout_s: ClassVar[float] = 180
    stopped_status: ClassVar[int] = 143  # A JVM reports the SIGTERM that it handled.

    # Housekeeping that no test or load measures, made cheap or prompt.
    overrides: ClassVar[Sequence[str]] = (
        "offsets.topic.num.partitions=1",
        "log.cleaner.dedupe.buffer.size=2097152",
        "log.segment.delete.delay.ms=100",
        "log.initial.task.delay.ms=100",
    )

    def format(self, config: Path, cluster_id: str) -> list[str]:
        tool = java("kafka.tools.StorageTool")
        return [*tool, "format", "--cluster-id", cluster_id, "--config", str(config)]

    def serve(self, config: Path) -> list[str]:
        overrides = [word for each in self.overrides for word in ("--override", each)]
        return [*java("kafka.Kafka", self.jvm_flags, "info"), str(config), *overrides]


Implementation = Klamm | Kafka
