"""What a broker accepts, refuses and rewrites in a Produce request."""

import gzip

import pytest

from harness import records
from harness.messages import FETCH, INIT_PRODUCER_ID, METADATA, PRODUCE, Error
from harness.records import build, now_ms, record, split, values_of
from harness.wire import Topic, only_partition

HOUR_MS = 3_600_000
PAIR = [b"one", b"two"]
VALID = build(PAIR)


@pytest.mark.parametrize("version", PRODUCE.versions)
def test_every_version_appends(connection, topic, version):
    for base_offset in (0, 2):
        reply = connection.produce(topic, VALID, version=version)
        assert (reply.error, reply.base_offset, reply.log_append_time_ms) == (0, base_offset, -1)
        assert reply.log_start_offset == (0 if version >= 5 else None)
    assert values_of(connection.fetch(topic).records) == PAIR * 2


@pytest.mark.parametrize("framing", records.FRAMINGS)
def test_batch_is_stored_as_it_was_compressed(connection, topic, framing):
    sent = build(PAIR, framing=framing)
    assert connection.produce(topic, sent).error == Error.NONE
    assert split(connection.fetch(topic).records) == [split(sent)[0]._replace(leader_epoch=0)]


def test_zstd_needs_version_7(connection, topic):
    batch = build(PAIR, framing="zstd")
    assert connection.produce(topic, batch, version=6).error == Error.UNSUPPORTED_COMPRESSION_TYPE
    assert connection.produce(topic, batch, version=7).error == Error.NONE


@pytest.mark.parametrize("framing", ["none", "gzip"])
def test_max_timestamp_and_leader_epoch_are_the_brokers(connection, topic, framing):
    """Sarama has sent -1 for the one, and sends its own value for the other."""
    now = now_ms()
    sent = build([b"a", b"b", b"c"], [now, now + 9, now + 4], framing, max_timestamp=-1)
    sent = split(sent)[0]._replace(leader_epoch=41).encode()
    assert connection.produce(topic, sent).error == Error.NONE
    (stored,) = split(connection.fetch(topic).records)
    assert (stored.max_timestamp, stored.leader_epoch) == (now + 9, 0)
    assert stored.crc == records.crc32c(stored.encode()[records.CRC_END :])


def test_log_append_time_replaces_the_producers(single, connection):
    topic = single.create_topic(configs={"message.timestamp.type": "LogAppendTime"})
    before = now_ms()
    reply = connection.produce(topic, build(PAIR, [1, 2]))
    assert before <= reply.log_append_time_ms <= now_ms()
    (stored,) = split(connection.fetch(topic).records)
    assert stored.attributes & records.LOG_APPEND_TIME
    assert stored.max_timestamp == reply.log_append_time_ms
    assert stored.crc == records.crc32c(stored.encode()[records.CRC_END :])


def test_timestamp_may_be_at_most_an_hour_ahead(connection, topic):
    ahead = connection.produce(topic, build([b"x"], [now_ms() + HOUR_MS + 60_000]))
    assert ahead.error == Error.INVALID_TIMESTAMP
    assert connection.produce(topic, build([b"x"], [now_ms() + HOUR_MS - 60_000])).base_offset == 0


CORRUPT, INVALID = {Error.CORRUPT_MESSAGE}, {Error.INVALID_RECORD}
# Kafka's answer to these depends on which exception its parser happens to throw.
UNREADABLE = CORRUPT | INVALID | {Error.UNKNOWN_SERVER_ERROR}

BAD_BATCHES = {
    "wrong checksum": (build(PAIR, crc=1), CORRUPT),
    "flipped bit": (VALID[:-2] + b"n\0", CORRUPT),
    "length below a header": (build(PAIR, length=5), CORRUPT),
    "negative length": (build(PAIR, length=-1), CORRUPT),
    "length past the end": (build(PAIR, length=2**31 - 100), CORRUPT | INVALID),
    "cut short": (VALID[:-1], CORRUPT | INVALID),
    "no bytes": (b"", INVALID),
    "two batches": (VALID + VALID, INVALID),
    "old magic": (build(PAIR, magic=1), CORRUPT | INVALID),
    "future magic": (build(PAIR, magic=3), CORRUPT | INVALID),
    "base offset not zero": (build(PAIR, base_offset=7), INVALID),
    "control batch": (build(PAIR, attributes=records.CONTROL), INVALID),
    "no records": (build(PAIR, payload=b"", record_count=0, last_offset_delta=-1), INVALID),
    "count against offsets": (build(PAIR, last_offset_delta=5), INVALID),
    "count too high": (build(PAIR, record_count=3, last_offset_delta=2), INVALID),
    "count too low": (build(PAIR, record_count=1, last_offset_delta=0), INVALID),
    "huge count": (build(PAIR, record_count=2**31 - 1, last_offset_delta=2**31 - 2), INVALID),
    "record past the end": (build([b"x"], payload=record(b"value")[:-2]), INVALID),
    "negative record size": (build([b"x"], payload=records.varint(-5) + bytes(8)), UNREADABLE),
    "producer without a sequence": (build(PAIR, producer_id=5, producer_epoch=0), INVALID),
    "unknown codec": (build(PAIR, attributes=5), UNREADABLE),
    "gzip of too few records": (
        build(PAIR, framing="gzip", payload=gzip.compress(record(b"one"))),
        UNREADABLE,
    ),
    **{
        f"{codec} of noise": (build(PAIR, framing=codec, payload=b"\x20noise" * 9), UNREADABLE)
        for codec in records.CODECS[1:]
    },
}


@pytest.mark.parametrize("name", BAD_BATCHES)
def test_bad_batch_is_refused_and_leaves_no_trace(connection, topic, name):
    batch, errors = BAD_BATCHES[name]
    reply = connection.produce(topic, batch)
    assert reply.error in errors
    assert reply.base_offset == -1
    assert connection.produce(topic, VALID).base_offset == 0
    assert values_of(connection.fetch(topic).records) == PAIR


@pytest.mark.klamm_only
def test_null_records_are_refused(connection, topic):
    """Kafka 4.2 neither answers this request nor closes the connection."""
    assert connection.produce(topic, None).error in CORRUPT | INVALID


def test_batch_size_limit_is_exact(single, connection):
    batch = build([bytes(1000)])
    topic = single.create_topic(configs={"max.message.bytes": len(batch)})
    assert connection.produce(topic, build([bytes(1001)])).error == Error.MESSAGE_TOO_LARGE
    assert connection.produce(topic, batch).base_offset == 0


def test_default_batch_size_limit(connection, topic):
    assert connection.produce(topic, build([bytes(1 << 20)])).error == Error.MESSAGE_TOO_LARGE
    assert connection.produce(topic, build([bytes(1_048_000)])).base_offset == 0


def test_partitions_of_one_request_fail_separately(single, connection):
    topic = single.create_topic(partitions=2)
    sent = {0: build(PAIR, crc=1), 1: VALID, 2: VALID, -1: VALID}
    topics = [topic.entry(*({"index": index, "records": sent[index]} for index in sent))]
    (reply,) = connection.call(PRODUCE, topics=topics).topics
    assert {each.index: each.error for each in reply.partitions} == {
        0: Error.CORRUPT_MESSAGE,
        1: Error.NONE,
        2: Error.UNKNOWN_TOPIC_OR_PARTITION,
        -1: Error.UNKNOWN_TOPIC_OR_PARTITION,
    }


@pytest.mark.parametrize(
    ("version", "error"), [(12, Error.UNKNOWN_TOPIC_OR_PARTITION), (13, Error.UNKNOWN_TOPIC_ID)]
)
def test_unknown_topic(connection, version, error):
    assert connection.produce(Topic("absent", b"?" * 16), VALID, version=version).error == error


def test_acks_must_be_0_1_or_all(connection, topic):
    assert connection.produce(topic, VALID, acks=2).error == Error.INVALID_REQUIRED_ACKS
    assert connection.produce(topic, VALID, acks=1).base_offset == 0


def test_acks_0_gets_no_reply(connection, topic):
    connection.send(PRODUCE, acks=0, topics=[topic.entry({"records": VALID})])
    assert connection.produce(topic, VALID).base_offset == 2


def test_acks_0_reports_a_failure_by_closing(connection, topic):
    connection.send(PRODUCE, acks=0, topics=[topic.entry({"records": build(PAIR, crc=1)})])
    assert connection.is_closed_by_broker()


def test_replies_keep_request_order_behind_a_waiting_fetch(connection, topic):
    connection.send(FETCH, topics=[topic.entry({})], max_wait_ms=200, min_bytes=1 << 20)
    for _ in range(20):
        connection.send(PRODUCE, topics=[topic.entry({"records": VALID})])
        connection.send(METADATA)
    assert only_partition(connection.receive()).error == Error.NONE
    for position in range(20):
        assert only_partition(connection.receive()).base_offset == 2 * position
        assert len(connection.receive().brokers) == 1


def test_producer_ids_are_unique_across_versions_and_brokers(trio):
    def ask(node, version):
        with node.connect() as connection:
            reply = connection.call(INIT_PRODUCER_ID, version)
        return None if reply.error else reply

    replies = [
        trio.wait_for("a producer id", lambda node=node, version=version: ask(node, version))
        for node in trio.nodes
        for version in INIT_PRODUCER_ID.versions
    ]
    assert len({reply.producer_id for reply in replies}) == len(replies)
    assert all(reply.producer_id >= 0 and reply.producer_epoch == 0 for reply in replies)
