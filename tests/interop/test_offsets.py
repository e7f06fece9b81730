"""Lookups of an offset by time and by leader epoch."""

import time

import pytest

from harness.messages import LIST_OFFSETS, OFFSET_FOR_LEADER_EPOCH, Error
from harness.node import kill, stop
from harness.records import build, now_ms
from harness.wire import EARLIEST, LATEST, MAX_TIMESTAMP

START = now_ms()


def lookup(connection, topic, timestamp, version=None):
    reply = connection.list_offset(topic, timestamp, version)
    assert reply.error == Error.NONE
    return reply.offset, reply.timestamp


@pytest.mark.parametrize("version", LIST_OFFSETS.versions)
def test_every_version_finds_both_ends_and_a_time(connection, topic, version):
    assert lookup(connection, topic, LATEST, version) == (0, -1)
    assert lookup(connection, topic, START, version) == (-1, -1)
    connection.produce(topic, build([b"a", b"b", b"c"], [START, START + 20, START + 10]))
    assert lookup(connection, topic, EARLIEST, version) == (0, -1)
    assert lookup(connection, topic, LATEST, version) == (3, -1)
    assert lookup(connection, topic, START + 1, version) == (1, START + 20)
    if version >= 7:
        assert lookup(connection, topic, MAX_TIMESTAMP, version) == (1, START + 20)


def check_lookups(connection, topic, timestamps):
    for target in sorted({each + step for each in timestamps for step in (0, 1)}):
        later = [(offset, each) for offset, each in enumerate(timestamps) if each >= target]
        assert lookup(connection, topic, target) == (later[0] if later else (-1, -1)), target
    newest = max(timestamps)
    assert lookup(connection, topic, MAX_TIMESTAMP) == (timestamps.index(newest), newest)


@pytest.mark.parametrize("framing", ["none", "gzip", "snappy", "xerial", "lz4", "zstd"])
def test_time_finds_the_first_record_in_log_order(connection, topic, framing):
    timestamps = [START + each for each in (10, 30, 20, 5, 25, 15, 30, 50, 50, 40, 45, 0)]
    for first in range(0, len(timestamps), 3):
        connection.produce(topic, build([b"x"] * 3, timestamps[first : first + 3], framing))
    check_lookups(connection, topic, timestamps)


def test_time_lookup_spans_segments_and_survives_a_crash(single):
    (node,) = single.nodes
    topic = single.create_topic(configs={"segment.ms": 100, "index.interval.bytes": 200})
    timestamps = [START + 7 * offset + offset * 37 % 50 for offset in range(120)]
    with node.connect() as connection:
        for first in range(0, len(timestamps), 2):
            connection.produce(topic, build([bytes(40)] * 2, timestamps[first : first + 2]))
        assert len(node.segments(topic.name)) > 3
        check_lookups(connection, topic, timestamps)
    kill(node)
    single.start()
    with single.leader(topic).connect() as connection:
        check_lookups(connection, topic, timestamps)


def test_lookup_by_log_append_time(single, connection):
    topic = single.create_topic(configs={"message.timestamp.type": "LogAppendTime"})
    connection.produce(topic, build([b"a", b"b"], [1, 2]))
    time.sleep(0.01)
    appended = connection.produce(topic, build([b"c", b"d"], [3, 4])).log_append_time_ms
    assert lookup(connection, topic, appended) == (2, appended)


def test_lookups_refuse_an_unknown_partition_or_epoch(connection, topic):
    for ask in (connection.list_offset, connection.end_of_epoch):
        assert ask(topic, 0, index=1).error == Error.UNKNOWN_TOPIC_OR_PARTITION
        assert ask(topic, 0, current_leader_epoch=1).error == Error.UNKNOWN_LEADER_EPOCH


def test_epochs_end_where_the_next_leader_began(trio):
    topic = trio.create_topic()
    first = trio.settle(topic)
    with trio.node(first.leader_id).connect() as connection:
        assert connection.produce(topic, build([b"a", b"b"])).error == Error.NONE
    stop(trio.node(first.leader_id))
    second = trio.settle(topic)
    old, new = first.leader_epoch, second.leader_epoch
    assert new > old

    with trio.node(second.leader_id).connect() as connection:
        assert connection.produce(topic, build([b"c"])).base_offset == 2
        for version in OFFSET_FOR_LEADER_EPOCH.versions:
            for asked, expected in ((old, (old, 2)), (new, (new, 3)), (new + 1, (-1, -1))):
                reply = connection.end_of_epoch(topic, asked, version)
                assert (reply.error, (reply.leader_epoch, reply.end_offset)) == (0, expected)
        assert connection.list_offset(topic, EARLIEST).leader_epoch == old
        assert connection.list_offset(topic, LATEST).leader_epoch == new

        for ask in (connection.fetch, connection.list_offset, connection.end_of_epoch):
            assert ask(topic, 0, current_leader_epoch=old).error == Error.FENCED_LEADER_EPOCH
        diverging = connection.fetch(topic, 3, last_fetched_epoch=old).diverging_epoch
        assert (diverging.epoch, diverging.end_offset) == (old, 2)
    trio.start(trio.node(first.leader_id))
