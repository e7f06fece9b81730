"""An application between two topics: its process, what it is fed, and what it has committed."""

import contextlib
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from clients import TIMEOUT_S, run
from confluent_client import raise_on_failure
from harness.cluster import Cluster

PARTITIONS = 3
KEYS = 7
BURST_RECORDS = 10
BACKLOG_RECORDS_MAX = 300
PROGRESS_RECORDS = 200
LOG_TAIL_SIZE = 6000
PATIENCE_S = 180

ByKey = dict[str, list[int]]


def client_settings(cluster: Cluster) -> dict[str, object]:
    return {"bootstrap.servers": cluster.bootstrap, "reconnect.backoff.max.ms": 500, "log_level": 2}


def by_key(records: Iterable[tuple[str, str]]) -> ByKey:
    values: ByKey = {}
    for key, value in records:
        values.setdefault(key, []).append(int(value))
    return values


def read_all(cluster: Cluster, topic: str, isolation: str = "read_committed") -> ByKey:
    settings = ["-X", f"isolation.level={isolation}", "-X", "fetch.wait.max.ms=20"]
    kcat = ["kcat", "-C", "-e", "-b", cluster.bootstrap, "-t", topic, *settings, "-f", "%k %s\n"]
    return by_key(line.split() for line in run(kcat).stdout.splitlines())


def transactional_producer(cluster: Cluster, name: str) -> Producer:
    producer = Producer(client_settings(cluster) | {"transactional.id": name})
    producer.init_transactions(TIMEOUT_S)
    return producer


def begin_with(producer: Producer, topic: str, *values: int) -> None:
    """Leaves a transaction open, with these values under the key "k" in partition 0."""
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, str(value), "k", partition=0, on_delivery=raise_on_failure)
    assert producer.flush(TIMEOUT_S) == 0


class Application:
    """A process that must keep running, from `start` to `kill` or the end of the block."""

    def __init__(self, command: Sequence[object], directory: Path) -> None:
        self.command = [str(word) for word in command]
        self.log_path = directory / "application.log"
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Application":
        self.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.kill()
        if failure:
            print(self.log_path.read_text(errors="replace")[-LOG_TAIL_SIZE:])

    def start(self) -> None:
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.log_path.parent, stdout=log, stderr=log
            )

    def kill(self) -> None:
        assert self.process is not None
        self.process.kill()
        self.process.wait()

    def check_is_running(self) -> None:
        assert self.process is not None
        assert self.process.poll() is None, "the application has given up"


class Flow:
    """Feeds each key the values 1, 2, 3... and expects just those to be committed as output."""

    def __init__(self, cluster: Cluster, source: str, target: str) -> None:
        self.cluster, self.source, self.target = cluster, source, target
        self.fed: list[tuple[str, str]] = []
        self.seen: list[tuple[str, str]] = []
        settings = client_settings(cluster)
        self.producer = Producer(settings | {"enable.idempotence": True})
        self.consumer = Consumer(
            settings | {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        )
        self.consumer.assign(
            [TopicPartition(target, index, OFFSET_BEGINNING) for index in range(PARTITIONS)]
        )

    def feed(self) -> None:
        for number in range(len(self.fed), len(self.fed) + BURST_RECORDS):
            key, value = f"key-{number % KEYS}", str(number // KEYS + 1)
            self.producer.produce(self.source, value, key, on_delivery=raise_on_failure)
            self.fed.append((key, value))

    def wait_for_output(self, application: Application, count: int, feeds: bool) -> None:
        def attempt() -> bool:
            application.check_is_running()
            if feeds and len(self.fed) < len(self.seen) + BACKLOG_RECORDS_MAX:
                self.feed()
            self.producer.poll(0)
            for record in self.consumer.consume(BACKLOG_RECORDS_MAX, 0):
                if record.error() is None:
                    self.seen.append((record.key().decode(), record.value().decode()))
            return len(self.seen) >= count

        self.cluster.wait_for(f"{count} outputs", attempt, PATIENCE_S)

    def advance(self, application: Application) -> None:
        """Returns once records that are fed from now on have come through, with more under way."""
        self.wait_for_output(application, len(self.fed) + PROGRESS_RECORDS, feeds=True)
        self.feed()

    def check(self, application: Application) -> None:
        """Both for the consumer that has watched all along, and for one that starts now."""
        self.wait_for_output(application, len(self.fed), feeds=False)
        assert by_key(self.seen) == by_key(self.fed)
        assert read_all(self.cluster, self.target) == by_key(self.fed)


@contextlib.contextmanager
def flowing(cluster: Cluster, source: str, target: str) -> Iterator[Flow]:
    flow = Flow(cluster, source, target)
    try:
        yield flow
    finally:
        flow.consumer.close()
        flow.producer.purge()
