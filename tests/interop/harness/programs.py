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

# Releases of Apache Kafka. The reference is the one in pom.xml, with Streams and Connect.
KAFKA_REFERENCE = "4.2.1"
KAFKA_3 = "3.9.2"  # The last whose broker and clients speak the old protocols and formats.
KAFKA_OLDEST = "4.0.2"  # From this one to the newest, klamm can take a node's place.
KAFKA_NEWEST = "4.4.0"

# For tests: quick to start and light on the machine, at the price of peak speed.
SMALL_JVM = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


@cache
def kafka_class_path(version: str = KAFKA_REFERENCE) -> str:
    named = [] if version == KAFKA_REFERENCE else [version]
    subprocess.run([INTEROP / "fetch-kafka.sh", *named], check=True)
    return str(ROOT / "build" / "-".join(["kafka", *named]) / "libs/*")


def java(
    main: str,
    flags: Sequence[str] = SMALL_JVM,
    log_level: str = "warn",
    version: str = KAFKA_REFERENCE,
) -> list[str]:
    """Runs a class from Kafka's jars, or a source file that uses them. Logs go to stderr."""
    logging = [
        f"-Dlog4j2.configurationFile={INTEROP / 'log4j2.properties'}",
        f"-Dlog.level={log_level}",
    ]
    return ["java", *flags, *logging, "-cp", kafka_class_path(version), main]


@dataclass
class Klamm:
    path: Path = DEFAULT_KLAMM

    name: ClassVar[str] = "klamm"
    start_timeout_s: ClassVar[float] = 30
    poll_interval_s: ClassVar[float] = 0.03
    stopped_status: ClassVar[int] = 0

    def format(self, config: Path, cluster_id: str) -> list[str]:
        return [str(self.path), "format", "--cluster-id", cluster_id, "--config", str(config)]

    def serve(self, config: Path) -> list[str]:
        return [str(self.path), "serve", str(config)]


@dataclass
class Kafka:
    jvm_flags: Sequence[str] = SMALL_JVM
    version: str = KAFKA_REFERENCE
    # Housekeeping that no test or load measures, made cheap or prompt.
    overrides: Sequence[str] = (
        "offsets.topic.num.partitions=1",
        "log.cleaner.dedupe.buffer.size=2097152",
        "log.segment.delete.delay.ms=100",
        "log.initial.task.delay.ms=100",
    )

    name: ClassVar[str] = "kafka"
    start_timeout_s: ClassVar[float] = 180
    poll_interval_s: ClassVar[float] = 0.25  # Each probe costs a cold JVM milliseconds.
    stopped_status: ClassVar[int] = 143  # A JVM reports the SIGTERM that it handled.

    def format(self, config: Path, cluster_id: str) -> list[str]:
        tool = java("kafka.tools.StorageTool", version=self.version)
        return [*tool, "format", "--cluster-id", cluster_id, "--config", str(config)]

    def serve(self, config: Path) -> list[str]:
        overrides = [word for each in self.overrides for word in ("--override", each)]
        server = java("kafka.Kafka", self.jvm_flags, "info", self.version)
        return [*server, str(config), *overrides]


Implementation = Klamm | Kafka
