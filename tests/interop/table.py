"""A compacted topic, with a record of what was written to it."""

from collections.abc import Mapping

from clients import run
from harness import records
from harness.cluster import Cluster
from harness.messages import Error
from harness.node import Settings

SEGMENT_MS = 1000
FILLER = "filler"

Row = tuple[int, str, str | None]


class Table:
    """Every batch is stamped so much later than the last that it starts a segment."""

    def __init__(self, cluster: Cluster, configs: Settings | None = None) -> None:
        compacted = {
            "cleanup.policy": "compact",
            "segment.ms": SEGMENT_MS,
            "min.cleanable.dirty.ratio": 0,
        }
        self.cluster = cluster
        self.leader = cluster.nodes[0]
        self.topic = cluster.create_topic(
            leader=self.leader, configs={**compacted, **(configs or {})}
        )
        self.clock_ms = records.now_ms() - 1000 * SEGMENT_MS
        self.written: list[Row] = []

    def write(self, rows: Mapping[str, str | None], framing: str = "none", **header: int) -> None:
        self.clock_ms += 2 * SEGMENT_MS
        values = [None if value is None else value.encode() for value in rows.values()]
        keys = [key.encode() for key in rows]
        batch = records.build(values, [self.clock_ms] * len(rows), framing, None, keys, **header)
        with self.leader.connect() as connection:
            answer = connection.produce(self.topic, batch)
        assert answer.error == Error.NONE
        self.written += [(answer.base_offset + i, *row) for i, row in enumerate(rows.items())]

    def latest(self) -> list[Row]:
        return sorted({row[1]: row for row in self.written if row[1] != FILLER}.values())

    def read(self) -> list[Row]:
        """What a real client finds, from the start to the end."""
        settings = ["-X", "check.crcs=true", "-X", "fetch.wait.max.ms=20"]
        kcat = ["kcat", "-C", "-e", "-Z", "-b", self.cluster.bootstrap, "-p", "0", *settings]
        lines = run([*kcat, "-t", self.topic.name, "-f", "%o %k %s\n"]).stdout.splitlines()
        return [
            (int(offset), key, None if value == "NULL" else value)
            for offset, key, value in map(str.split, lines)
            if key != FILLER
        ]

    def compact(self) -> None:
        """Rolls the last batch out of the active segment, and waits for the leader's cleaner."""
        self.write({FILLER: "x"})
        self.cluster.wait_for("compaction", lambda: self.read() == self.latest())
