"""Retention, DeleteRecords and compaction."""

import signal
import time

import pytest

from clients import Confluent, Java, run
from harness import messages, records
from harness.messages import Error
from harness.node import kill, stop
from harness.records import build, now_ms
from harness.wire import EARLIEST, MAX_TIMESTAMP, Topic
from table import FILLER, Table

HOUR_MS = 3600 * 1000
SEVERAL_CHECKS_S = 0.5
PRODUCER = {"producer_id": 9, "producer_epoch": 0}


def wait_for_start(cluster, topic, offset):
    with cluster.leader(topic).connect() as connection:
        cluster.wait_for(
            f"a start at {offset}", lambda: connection.list_offset(topic, EARLIEST).offset == offset
        )


def segments(node, topic):
    return sorted(int(path.stem) for path in node.data.glob(f"{topic.name}-0/*.log"))


def test_retention_by_time_takes_whole_old_segments(tidy):
    leader = tidy.nodes[0]
    topic = tidy.create_topic(leader=leader, configs={"retention.ms": HOUR_MS, "segment.ms": 1000})
    with leader.connect() as connection:
        for age_hours in (3, 2, 0):
            batch = build([b"a", b"b"], [now_ms() - age_hours * HOUR_MS] * 2)
            assert connection.produce(topic, batch).error == Error.NONE
        wait_for_start(tidy, topic, 4)
        assert connection.fetch(topic, 3).error == Error.OFFSET_OUT_OF_RANGE
        assert records.values_of(connection.fetch(topic, 4).records) == [b"a", b"b"]
    tidy.wait_for("the files to go", lambda: all(segments(n, topic) == [4] for n in tidy.nodes))


def test_retention_by_size_leaves_at_least_that_much(tidy):
    batches = [build([bytes(100)], [now_ms() - age]) for age in range(50_000, 0, -10_000)]
    configs = {"retention.bytes": 2 * len(batches[0]) + 1, "segment.ms": 1000}
    topic = tidy.create_topic(leader=tidy.nodes[0], configs=configs)
    with tidy.nodes[0].connect() as connection:
        for batch in batches:
            assert connection.produce(topic, batch).error == Error.NONE
    wait_for_start(tidy, topic, 2)
    time.sleep(SEVERAL_CHECKS_S)
    wait_for_start(tidy, topic, 2)


def test_producer_outlives_its_records(tidy):
    topic = tidy.create_topic(leader=tidy.nodes[0], configs={"retention.ms": 1})
    first = build([b"a", b"b"], **PRODUCER, base_sequence=0)
    with tidy.nodes[0].connect() as connection:
        assert connection.produce(topic, first).base_offset == 0
        wait_for_start(tidy, topic, 2)
        assert connection.produce(topic, first).base_offset == 0
        skipping = build([b"d"], **PRODUCER, base_sequence=3)
        assert connection.produce(topic, skipping).error == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
        assert connection.list_offset(topic).offset == 2


@pytest.mark.parametrize("version", messages.DELETE_RECORDS.versions)
def test_delete_records_answers(tidy, version):
    leader, follower = tidy.nodes
    topic = tidy.create_topic(leader=leader)
    compacted = tidy.create_topic(leader=leader, configs={"cleanup.policy": "compact"})
    rows = [
        (topic, 2, Error.NONE, 2),
        (topic, 1, Error.NONE, 2),
        (topic, 6, Error.OFFSET_OUT_OF_RANGE, -1),
        (topic, -2, Error.OFFSET_OUT_OF_RANGE, -1),
        (topic, -1, Error.NONE, 5),
        (compacted, 0, Error.POLICY_VIOLATION, -1),
        (Topic("missing"), 0, Error.UNKNOWN_TOPIC_OR_PARTITION, -1),
    ]
    with leader.connect() as connection:
        assert connection.produce(topic, build([b"x"] * 5)).error == Error.NONE
        for target, offset, error, low_watermark in rows:
            answer = connection.delete_records(target, offset, version)
            assert (answer.error, answer.low_watermark) == (error, low_watermark), offset
    with follower.connect() as connection:
        assert connection.delete_records(topic, 0, version).error == Error.NOT_LEADER_OR_FOLLOWER


def test_delete_records_waits_for_a_live_follower(tidy):
    leader, follower = tidy.nodes
    topic = tidy.create_topic(leader=leader)
    with leader.connect() as connection:
        assert connection.produce(topic, build([b"x"] * 5)).error == Error.NONE
        follower.process.send_signal(signal.SIGSTOP)
        try:
            answer = connection.delete_records(topic, 3, timeout_ms=200)
        finally:
            follower.process.send_signal(signal.SIGCONT)
        assert (answer.error, answer.low_watermark) == (Error.REQUEST_TIMED_OUT, 0)
        assert connection.list_offset(topic, EARLIEST).offset == 3
        assert connection.delete_records(topic, 3).low_watermark == 3


def test_follower_that_was_away_starts_inside_a_batch_and_copies_gaps(tidy):
    leader, follower = tidy.nodes
    topic = tidy.create_topic(leader=leader)
    table = Table(tidy)
    stop(follower)
    for round_number in range(4):
        table.write({"a": str(round_number), "b": str(round_number)})
    table.compact()
    with leader.connect() as connection:
        for _ in range(2):
            assert connection.produce(topic, build([b"x"] * 5)).error == Error.NONE
        assert connection.delete_records(topic, 7).low_watermark == 7

    tidy.start(follower)
    tidy.settle(topic)
    tidy.settle(table.topic)
    assert follower.stored(topic.name) == leader.stored(topic.name)[-len(build([b"x"] * 5)) :]
    copied = records.split(follower.stored(table.topic.name))
    assert sum(batch.record_count for batch in copied) == 3
    with follower.connect() as connection:
        assert connection.fetch(topic, 6).error == Error.OFFSET_OUT_OF_RANGE


def test_compacted_topic_refuses_a_record_without_a_key(single, connection):
    topic = single.create_topic(configs={"cleanup.policy": "compact,delete"})
    answer = connection.produce(topic, build([b"a", b"b", b"c"], keys=[None, b"k", None]))
    assert answer.error == Error.INVALID_RECORD
    assert [each.batch_index for each in answer.record_errors] == [0, 2]


@pytest.mark.parametrize("client", [Confluent(), pytest.param(Java(), marks=pytest.mark.java)])
def test_compaction_keeps_the_last_value_in_every_codec(tidy, client):
    table = Table(tidy)
    for framing in records.FRAMINGS:
        table.write({"shared": framing, framing: "own", "last": framing}, framing)
    table.write({"shared": "old"})
    table.write({"shared": "new"})
    table.compact()
    (command,) = client.readers(tidy.bootstrap, [table.topic])
    lines = [line.split()[1:] for line in run(command).stdout.splitlines()]
    assert lines[:-1] == [[str(offset), value] for offset, _, value in table.latest()]


def test_tombstone_gets_a_horizon_and_goes_after_it(tidy):
    retention_ms = 1500
    table = Table(tidy, {"delete.retention.ms": retention_ms})
    table.write({"a": "1", "b": "1"})
    table.write({"a": None})
    before = now_ms()
    table.compact()
    with table.leader.connect() as connection:
        (batch, *_) = records.split(connection.fetch(table.topic, 2).records)
    assert batch.attributes & records.DELETE_HORIZON
    assert before <= batch.base_timestamp - retention_ms <= now_ms()

    def is_gone():
        if tidy.implementation.name == "kafka":  # It cleans only a log that has been written to.
            table.write({FILLER: "x"})
        return table.read() == [(1, "b", "1")]

    tidy.wait_for("the tombstone to go", is_gone)
    assert now_ms() >= batch.base_timestamp


def test_last_batch_of_a_producer_stays_when_empty(tidy):
    table = Table(tidy)
    table.write({"a": "0"})
    table.write({"a": "1", "b": "1"}, "gzip", **PRODUCER, base_sequence=0)
    table.write({"a": "2", "b": "2"})
    table.compact()
    with table.leader.connect() as connection:
        (batch, *_) = records.split(connection.fetch(table.topic, 1).records)
        assert (batch.base_offset, batch.last_offset_delta, batch.record_count) == (1, 1, 0)
        assert (batch.producer_id, batch.base_sequence, batch.codec) == (9, 0, "none")
        assert connection.list_offset(table.topic, MAX_TIMESTAMP).offset == 5


def test_lags_and_ratio_decide_when_to_compact(tidy):
    waiting = [
        Table(tidy, {"min.compaction.lag.ms": HOUR_MS}),
        Table(tidy, {"min.cleanable.dirty.ratio": 1}),
    ]
    overdue = Table(tidy, {"min.cleanable.dirty.ratio": 1, "max.compaction.lag.ms": 60_000})
    for table in [*waiting, overdue]:
        for value in "123":
            table.write({"a": value})
    overdue.compact()
    time.sleep(SEVERAL_CHECKS_S)
    assert [table.read() for table in waiting] == [table.written for table in waiting]


@pytest.mark.klamm_only  # Kafka saves its start offsets once a minute, so the records return.
def test_compacted_log_and_start_offset_survive_a_kill(tidy):
    table = Table(tidy, {"cleanup.policy": "compact,delete"})
    for number in range(8):
        table.write({"a": str(number), f"own-{number}": "1", "b": str(number)})
    table.compact()
    with table.leader.connect() as connection:
        assert connection.delete_records(table.topic, 5).error == Error.NONE
    kill(*tidy.nodes)
    tidy.start()
    tidy.settle(table.topic)
    assert table.read() == [row for row in table.latest() if row[0] >= 5]
