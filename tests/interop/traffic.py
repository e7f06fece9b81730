"""Runs Traffic.java, and judges what its clients saw.

It prints `KIND SOURCE PARTITION OFFSET KEY VALUE` for each record that was acked, read by a group,
copied by the pipeline or listed as stored, and `done COMMAND` after each of these:

    begin N         opens a transaction that writes N to `held`, and commits N for an idle group
    commit, abort   end it
    parked          prints `parked N`, that group's committed offset
    list TOPIC      reads all that is committed there
    hush            stops the producer
"""

import subprocess
import threading
from collections import Counter, defaultdict
from typing import NamedTuple

from harness.programs import INTEROP, java

PARTITIONS = 3
PROTOCOLS = ("classic", "consumer")
COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": 8000,
    "min.cleanable.dirty.ratio": 0.01,
}


class Record(NamedTuple):
    offset: int
    key: str
    value: str


def values(records):
    return [each.value for each in records]


def latest(records):
    """What a compacted topic means."""
    return {key: value for key, value in dict(r[1:] for r in records).items() if value != "null"}


class Traffic:
    """The owner must call `close`."""

    def __init__(self, cluster, settings):
        self.cluster = cluster
        self.events = cluster.create_topic(PARTITIONS)
        self.table = cluster.create_topic(PARTITIONS, configs=COMPACTED)
        self.copies = cluster.create_topic(PARTITIONS)
        self.held = cluster.create_topic(PARTITIONS)
        self.topics = (self.events, self.table, self.copies, self.held)
        self.seen = defaultdict(list)  # By kind, source and partition.
        self.done = Counter()
        self.parked = None

        directory = cluster.nodes[0].directory.parent
        path, self.log_path = directory / "client.properties", directory / "clients.log"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = [*java(str(INTEROP / "Traffic.java")), path, *(t.name for t in self.topics)]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.reader = threading.Thread(target=self.listen)
        self.reader.start()

    def close(self):
        self.process.kill()
        self.reader.join()
        self.process.communicate()

    def listen(self):
        for kind, *words in map(str.split, self.process.stdout):
            if kind == "done":
                self.done[words[0]] += 1
            elif kind == "parked":
                self.parked = int(words[0])
            else:
                source, partition, offset, key, value = words
                self.seen[kind, source, int(partition)].append(Record(int(offset), key, value))

    def wait_for(self, what, attempt):
        def checked():
            assert self.process.poll() is None, self.log_path.read_text()[-4000:]
            return attempt()

        return self.cluster.wait_for(what, checked)

    def order(self, command, *arguments):
        before = self.done[command]
        print(command, *arguments, file=self.process.stdin, flush=True)
        self.wait_for(f"the clients to {command}", lambda: self.done[command] > before)

    def parked_offset(self):
        self.order("parked")
        return self.parked

    def followers(self, partition):
        """What each group, and the pipeline, has made of one partition of the events."""
        sources = [*(("read", each) for each in PROTOCOLS), ("copied", "pipeline")]
        return {name: self.seen[kind, name, partition] for kind, name in sources}

    def await_progress(self):
        """Waits until every client has dealt with a record that is yet to be written."""
        counts = [len(self.seen["acked", self.events.name, index]) for index in range(PARTITIONS)]
        for index, written in enumerate(counts):
            for name, records in self.followers(index).items():
                self.wait_for(
                    f"{name} to pass {written} records of partition {index}",
                    lambda records=records, written=written: len(records) > written,
                )

    def stored(self, topic):
        lists = [self.seen["stored", topic.name, index] for index in range(PARTITIONS)]
        for each in lists:
            each.clear()
        self.order("list", topic.name)
        return lists

    def finish(self):
        """Stops the producer, and holds all that was read and stored to what it was promised."""
        self.order("hush")
        events = [self.seen["acked", self.events.name, index] for index in range(PARTITIONS)]
        for index, acked in enumerate(events):
            assert acked == [
                Record(offset, "event", str(offset * PARTITIONS + index))
                for offset in range(len(acked))
            ]
            for name, records in self.followers(index).items():
                self.wait_for(f"{name} to finish", lambda r=records, a=acked: r[-1] == a[-1])
                assert records == acked, f"{name} on partition {index}"
        assert self.stored(self.events) == events

        # The last commit's markers are written after its answer.
        expected = [values(each) for each in events]
        self.wait_for(
            "the last copies",
            lambda: sum(map(len, self.stored(self.copies))) >= sum(map(len, expected)),
        )
        assert [values(each) for each in self.stored(self.copies)] == expected

        for index, stored in enumerate(self.stored(self.table)):
            acked = self.seen["acked", self.table.name, index]
            assert stored == sorted(set(stored) & set(acked))
            assert latest(stored) == latest(acked)
            assert len(stored) < len(acked), "nothing was compacted"
        return sum(map(len, events))
