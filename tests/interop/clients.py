"""Real clients as child processes, and a steady load that checks what they wrote."""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

from harness import records
from harness.cluster import Cluster
from harness.node import Node
from harness.programs import INTEROP, java
from harness.wire import Topic

TIMEOUT_S = 90
LINES_PER_BURST = 20
BURST_INTERVAL_S = 0.01
PROGRESS_RECORDS = 300

Command = list[str]


def run(command: Sequence[object], stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs a program that must succeed."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, input=stdin, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
    )
    assert result.returncode == 0, f"{words} failed:\n{result.stdout[-2000:]}{result.stderr}"
    return result


class Kcat:
    """A client gives the commands that write lines of stdin, and that print topics."""

    def writers(self, bootstrap: str, topics: Mapping[str, Topic]) -> list[Command]:
        settings = ["-X", "enable.idempotence=true", "-X", "reconnect.backoff.max.ms=500"]
        kcat = ["kcat", "-P", "-E", "-b", bootstrap, "-p", "0", *settings]
        return [[*kcat, "-t", topic.name, "-z", codec] for codec, topic in topics.items()]

    def readers(self, bootstrap: str, topics: Iterable[Topic]) -> list[Command]:
        settings = ["-X", "check.crcs=true", "-X", "fetch.wait.max.ms=20"]
        kcat = ["kcat", "-C", "-e", "-b", bootstrap, "-p", "0", "-o", "0", *settings]
        return [[*kcat, "-t", topic.name, "-f", "%t %o %s\n"] for topic in topics]


class Confluent:
    def program(self) -> Command:
        return [sys.executable, str(INTEROP / "confluent_client.py")]

    def writers(self, bootstrap: str, topics: Mapping[str, Topic]) -> list[Command]:
        targets = [f"{topic.name}={codec}" for codec, topic in topics.items()]
        return [[*self.program(), "write", bootstrap, *targets]]

    def readers(self, bootstrap: str, topics: Iterable[Topic]) -> list[Command]:
        return [[*self.program(), "read", bootstrap, *(topic.name for topic in topics)]]


class Java(Confluent):
    def program(self) -> Command:
        return java(str(INTEROP / "Client.java"))


Client = Kcat | Confluent | Java


def value_at(offset: int) -> str:
    """Repetitive, because librdkafka sends a batch as it is when compression gains nothing."""
    return f"record-{offset:07d}." * 12


def read(client: Client, cluster: Cluster, topics: Iterable[Topic]) -> dict[str, list[str]]:
    """The values of each topic, whose offsets must count up from 0."""
    values: dict[str, list[str]] = {}
    for command in client.readers(cluster.bootstrap, topics):
        for line in run(command).stdout.splitlines():
            topic, offset, value = line.split(" ", 2)
            assert int(offset) == len(values.setdefault(topic, [])), line
            values[topic].append(value)
    return values


class Load:
    """One client writing the same numbered lines to one topic per codec."""

    def __init__(self, client: Client, cluster: Cluster, leader: Node | None = None) -> None:
        self.client = client
        self.cluster = cluster
        self.topics = {codec: cluster.create_topic(leader=leader) for codec in records.CODECS}
        self.line_count = 0
        self.finished = threading.Event()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Writes before, during and after the block. Every line must be acknowledged."""
        commands = self.client.writers(self.cluster.bootstrap, self.topics)
        writers = [subprocess.Popen(each, stdin=subprocess.PIPE, bufsize=0) for each in commands]
        feeder = threading.Thread(target=self.feed, args=(writers,))
        feeder.start()
        try:
            self.wait_for_progress()
            yield
            self.wait_for_progress()
            self.finished.set()
            assert [writer.wait(TIMEOUT_S) for writer in writers] == [0] * len(writers)
        finally:
            self.finished.set()
            for writer in writers:
                writer.kill()
                writer.wait()
            feeder.join()

    def feed(self, writers: Sequence[subprocess.Popen[bytes]]) -> None:
        # A writer that dies breaks its pipe, and is reported through its exit status.
        with contextlib.suppress(BrokenPipeError), contextlib.ExitStack() as stack:
            pipes = [stack.enter_context(writer.stdin) for writer in writers if writer.stdin]
            while not self.finished.wait(BURST_INTERVAL_S):
                offsets = range(self.line_count, self.line_count + LINES_PER_BURST)
                burst = "".join(f"{value_at(offset)}\n" for offset in offsets).encode()
                for pipe in pipes:
                    pipe.write(burst)
                self.line_count += LINES_PER_BURST

    def end_offset(self, topic: Topic) -> int:
        with self.cluster.leader(topic).connect() as connection:
            return int(connection.list_offset(topic).offset)

    def wait_until_in_sync(self) -> None:
        for topic in self.topics.values():
            self.cluster.settle(topic)

    def wait_for_progress(self) -> None:
        """Returns once each topic has settled, and has committed more records since."""
        goals = {topic: self.end_offset(topic) + PROGRESS_RECORDS for topic in self.topics.values()}
        self.cluster.wait_for(
            "the load to make progress",
            lambda: all(self.end_offset(topic) >= goal for topic, goal in goals.items()),
        )

    def check(self) -> None:
        """Every line is read back, in order and once, and the running replicas are identical."""
        values = read(self.client, self.cluster, self.topics.values())
        for codec, topic in self.topics.items():
            for offset, value in enumerate(values[topic.name]):
                assert value == value_at(offset), f"offset {offset} of the {codec} topic"
            assert len(values[topic.name]) == self.line_count, f"the {codec} topic is short"
            logs = {node.stored(topic.name) for node in self.cluster.live_brokers()}
            assert len(logs) == 1, f"replicas of the {codec} topic differ"
            assert {batch.codec for batch in records.split(logs.pop())} == {codec}
