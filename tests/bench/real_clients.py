"""Bulk writes and reads through Kafka's own performance tools, and through librdkafka in kcat.

These clients cost more than either broker, so compare the brokers' CPU time, not the rates.
"""

import random
import re
import resource
import string
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import processes
from brokers import Brokers
from disk import settle_disk
from harness.cluster import ClusterError
from harness.programs import java
from options import MIB, Options
from results import Result, Run
from runs import GIB
from stage import Stage

ROUNDS_MAX = 3
TIMEOUT_S = 300
PARTITIONS = 4
VALUE_BYTES = 1024
DISTINCT_VALUES = 1024
CLIENT_JVM = ("-Xmx512m", "-XX:+UseSerialGC")
PRODUCER = ("acks=all", "linger.ms=5", "batch.size=262144", "enable.idempotence=true")


def make_values() -> list[bytes]:
    """Lines of text that compress about threefold."""
    chance = random.Random(1)
    phrases = ["".join(chance.choices(string.ascii_lowercase, k=16 + i % 16)) for i in range(64)]

    def value() -> bytes:
        noise = ("".join(chance.choices(string.ascii_letters, k=10)) for _ in range(40))
        return "".join(chance.choice(phrases) + each for each in noise).encode()[:VALUE_BYTES]

    return [value() for _ in range(DISTINCT_VALUES)]


def call(command: Sequence[object], keep_output: bool = True) -> bytes:
    done = subprocess.run(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        timeout=TIMEOUT_S,
        check=False,
    )
    if done.returncode != 0:
        raise ClusterError(f"{command[0]} failed: {done.stderr.decode()[-1000:]}")
    return done.stdout


@dataclass(frozen=True)
class Transfer:
    """`count` records, which are the lines of `file`. Each way returns the seconds that it took."""

    options: Options
    bootstrap: str
    topic: str
    file: Path
    count: int

    def kcat(self, mode: str, settings: Sequence[str]) -> list[object]:
        words = [word for each in settings for word in ("-X", each)]
        return ["kcat", mode, "-b", self.bootstrap, "-t", self.topic, *words]

    def kcat_reader(self) -> list[object]:
        # With a full queue, librdkafka would pause for a second, and it exits only between fetches.
        roomy = ("queued.min.messages=10000000", "queued.max.messages.kbytes=2097151")
        prompt = (*roomy, "fetch.wait.max.ms=10")
        return [*self.kcat("-C", prompt), "-o", "beginning", "-c", self.count, "-q"]

    def write_with_kcat(self) -> float:
        began = time.monotonic()
        call([*self.kcat("-P", PRODUCER), "-l", self.file])
        return time.monotonic() - began

    def read_with_kcat(self) -> float:
        began = time.monotonic()
        call(self.kcat_reader(), keep_output=False)
        return time.monotonic() - began

    def tool(self, name: str, *words: object) -> str:
        version = self.options.kafka_version
        command = java(f"org.apache.kafka.tools.{name}", CLIENT_JVM, version=version)
        common = ["--bootstrap-server", self.bootstrap, "--topic", self.topic]
        return call([*command, *common, "--num-records", self.count, *words]).decode()

    def write_with_java(self) -> float:
        settings = ["--command-property", *PRODUCER, "send.buffer.bytes=-1"]
        payload = ["--payload-file", self.file.with_suffix(".distinct")]
        output = self.tool("ProducerPerformance", "--throughput", -1, *payload, *settings)
        return self.count / float(re.findall(r"([\d.]+) records/sec", output)[-1])

    def read_with_java(self) -> float:
        output = self.tool("ConsumerPerformance", "--socket-buffer-size", -1, "--timeout", 60_000)
        names, figures = (line.split(", ") for line in output.splitlines()[-2:])
        columns = dict(zip(names, figures, strict=True))
        if int(columns["data.consumed.in.nMsg"]) != self.count:
            raise ClusterError(f"the consumer did not get {self.count} records: {output}")
        return int(columns["fetch.time.ms"]) / 1000


Way = Callable[[Transfer], float]


def clients_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(brokers: Brokers, transfer: Transfer, direction: str, way: Way) -> Run:
    settle_disk(transfer.options)
    broker_s, client_s = processes.cpu_seconds(brokers.pids), clients_cpu_seconds()
    seconds = way(transfer)
    size = transfer.count * VALUE_BYTES
    broker_s, client_s = (
        processes.cpu_seconds(brokers.pids) - broker_s,
        clients_cpu_seconds() - client_s,
    )
    return {
        f"{direction}, MiB/s": size / MIB / seconds,
        f"{direction}, broker CPU s/GiB": broker_s * GIB / size,
        f"{direction}, client CPU s/GiB": client_s * GIB / size,
    }


def compare(stage: Stage, result: Result, write: Way, read: Way, picks_at_random: bool) -> None:
    options, values = stage.options, make_values()
    copies = max(1, options.max_bytes // 4 // VALUE_BYTES // len(values))

    def run(name: str) -> Run:
        brokers = stage.brokers(name, 1)
        topic = brokers.create_topic(PARTITIONS)
        count = copies * len(values)
        transfer = Transfer(options, brokers.cluster.bootstrap, topic.name, file, count)
        figures = measure(brokers, transfer, "produce", write)
        if (stored := sum(brokers.await_leaders(topic).values())) != count:
            raise ClusterError(f"{count} records were written, but the topic has {stored}")
        figures |= measure(brokers, transfer, "consume", read)
        found = Counter(call(transfer.kcat_reader()).splitlines())
        is_even = picks_at_random or set(found.values()) == {copies}
        if found.total() != count or not found.keys() <= set(values) or not is_even:
            raise ClusterError("the topic holds other records than were written")
        brokers.delete_topic(topic)
        return figures

    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        file, lines = Path(directory, "values"), b"".join(value + b"\n" for value in values)
        file.write_bytes(lines * copies)
        file.with_suffix(".distinct").write_bytes(lines)
        if "kafka" in options.brokers and options.warm_up > 0:
            with result.surviving("kafka"):
                run("kafka")  # These clients take paths that the generator has not warmed.
        runs = result.in_turn(options.brokers, min(options.rounds, ROUNDS_MAX), run)
    for name in dict.fromkeys(name for each in runs.values() for name in each[0]):
        result.add_from(runs, name, name)
    result.details["runs"] = runs


def compare_java_tools(stage: Stage, result: Result) -> None:
    if "kafka" not in stage.options.against:
        result.notes.append("Left out, as it needs Kafka's jars.")
        return
    compare(stage, result, Transfer.write_with_java, Transfer.read_with_java, picks_at_random=True)


def compare_librdkafka(stage: Stage, result: Result) -> None:
    compare(stage, result, Transfer.write_with_kcat, Transfer.read_with_kcat, picks_at_random=False)
