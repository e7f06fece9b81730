"""Fetch: its limits, its waiting, and incremental sessions (KIP-227)."""

import select
import time

import pytest

from harness.messages import FETCH, Error
from harness.records import build, split, values_of
from harness.wire import Topic, only_partition

LONG_WAIT_MS = 30_000


def is_silent(connection):
    return not select.select([connection.socket], [], [], 0.2)[0]


def partitions_of(response):
    return {each.index: each for topic in response.topics for each in topic.partitions}


@pytest.mark.parametrize("version", FETCH.versions)
def test_every_version_returns_the_whole_batch_of_an_offset(connection, topic, version):
    for values in ([b"0", b"1"], [b"2", b"3", b"4"], [b"5"]):
        connection.produce(topic, build(values))
    reply = connection.fetch(topic, 3, version)
    assert (reply.error, reply.high_watermark, reply.last_stable_offset) == (Error.NONE, 6, 6)
    assert reply.log_start_offset == (0 if version >= 5 else None)
    assert [batch.base_offset for batch in split(reply.records)] == [2, 5]
    assert values_of(reply.records) == [b"2", b"3", b"4", b"5"]


@pytest.mark.parametrize("version", [11, 18])
@pytest.mark.parametrize(
    ("partition", "error"),
    [
        ({"offset": 1}, Error.NONE),
        ({"offset": 2}, Error.OFFSET_OUT_OF_RANGE),
        ({"offset": -1}, Error.OFFSET_OUT_OF_RANGE),
        ({"index": 1}, Error.UNKNOWN_TOPIC_OR_PARTITION),
        ({"current_leader_epoch": 1}, Error.UNKNOWN_LEADER_EPOCH),
    ],
    ids=str,
)
def test_empty_or_failed_partition_has_empty_records(connection, topic, version, partition, error):
    connection.produce(topic, build([b"x"]))
    reply = connection.fetch(topic, version=version, **partition)
    assert (reply.error, reply.records) == (error, b"")


@pytest.mark.parametrize(
    ("version", "error"), [(12, Error.UNKNOWN_TOPIC_OR_PARTITION), (13, Error.UNKNOWN_TOPIC_ID)]
)
def test_unknown_topic(connection, version, error):
    reply = connection.fetch(Topic("absent", b"?" * 16), version=version)
    assert (reply.error, reply.records) == (error, b"")


BATCH = build([bytes(1000)])


@pytest.mark.parametrize(
    ("request_limit", "partition_limit", "batch_counts"),
    [
        (1, 1 << 20, [0, 1, 0]),
        (1 << 20, 1, [0, 1, 0]),
        (1 << 20, 2 * len(BATCH), [0, 2, 2]),
        (1 << 20, 2 * len(BATCH) - 1, [0, 1, 1]),
        (4 * len(BATCH), 1 << 20, [0, 3, 1]),
    ],
)
def test_only_the_first_batch_may_exceed_the_limits(
    single, connection, request_limit, partition_limit, batch_counts
):
    topic = single.create_topic(partitions=3)
    for index in (1, 2) * 3:
        connection.produce(topic, BATCH, index)
    topics = [topic.entry(*({"index": i, "max_bytes": partition_limit} for i in range(3)))]
    replies = partitions_of(connection.call(FETCH, topics=topics, max_bytes=request_limit))
    assert [len(split(replies[i].records)) for i in range(3)] == batch_counts


def test_fetch_returns_what_there_is_at_its_deadline(connection, topic):
    connection.produce(topic, BATCH)
    start = time.monotonic()
    response = connection.call(FETCH, topics=[topic.entry({})], min_bytes=5000, max_wait_ms=300)
    assert 0.29 <= time.monotonic() - start < 5
    assert len(split(only_partition(response).records)) == 1


def test_fetch_wakes_once_min_bytes_have_arrived(single, connection, topic):
    with single.nodes[0].connect(timeout_s=10) as reader:
        reader.send(FETCH, topics=[topic.entry({})], min_bytes=1500, max_wait_ms=LONG_WAIT_MS)
        connection.produce(topic, BATCH)
        assert is_silent(reader)
        connection.produce(topic, BATCH)
        assert len(split(only_partition(reader.receive()).records)) == 2


def test_fetch_wakes_when_its_topic_is_deleted(single, topic):
    with single.nodes[0].connect(timeout_s=10) as reader:
        reader.send(FETCH, topics=[topic.entry({})], max_wait_ms=LONG_WAIT_MS)
        assert is_silent(reader)
        single.delete_topic(topic)
        reply = only_partition(reader.receive())
    gone = {Error.UNKNOWN_TOPIC_OR_PARTITION, Error.NOT_LEADER_OR_FOLLOWER, Error.UNKNOWN_TOPIC_ID}
    assert reply.error in gone
    assert reply.records == b""


class Session:
    """Opens on partitions 0 and 1 of an empty topic that has three."""

    def __init__(self, connection, topic, version):
        self.connection = connection
        self.topic = topic
        self.version = version
        topics = [topic.entry({"index": 0}, {"index": 1})]
        response = connection.call(FETCH, version, session_epoch=0, topics=topics)
        assert sorted(partitions_of(response)) == [0, 1]
        assert response.session_id != 0
        self.id = response.session_id
        self.epoch = 0

    def send(self, *partitions, **fields):
        self.epoch += 1
        topics = [self.topic.entry(*partitions)] if partitions else []
        fields = {"session_id": self.id, "session_epoch": self.epoch, "topics": topics} | fields
        self.connection.send(FETCH, self.version, **fields)

    def receive(self):
        response = self.connection.receive()
        assert (response.error, response.session_id) == (Error.NONE, self.id)
        return {index: values_of(each.records) for index, each in partitions_of(response).items()}

    def fetch(self, *partitions, **fields):
        self.send(*partitions, **fields)
        return self.receive()

    def error_of(self, **fields):
        self.send(**fields)
        return self.connection.receive().error


@pytest.fixture(params=[7, 12, 18])
def session(single, request):
    with single.nodes[0].connect(timeout_s=10) as connection:
        yield Session(connection, single.create_topic(partitions=3), request.param)


def test_session_reports_only_what_changed(connection, session):
    assert session.fetch() == {}
    connection.produce(session.topic, build([b"x"]), index=1)
    assert session.fetch() == {1: [b"x"]}
    assert session.fetch() == {1: [b"x"]}, "the position moves only when the client moves it"
    assert session.fetch({"index": 1, "offset": 1}) == {}


def test_session_adds_and_forgets_partitions(connection, session):
    assert session.fetch({"index": 2}, forgotten_topics=[session.topic.entry(0)]) == {2: []}
    for index in range(3):
        connection.produce(session.topic, build([b"x"]), index)
    assert session.fetch() == {1: [b"x"], 2: [b"x"]}


def test_fetch_that_lists_nothing_waits_on_its_session(connection, session):
    session.send(max_wait_ms=LONG_WAIT_MS)
    assert is_silent(session.connection)
    connection.produce(session.topic, build([b"x"]))
    assert session.receive() == {0: [b"x"]}


def test_session_takes_turns_between_partitions_under_a_limit(connection, session):
    for index in (0, 1):
        connection.produce(session.topic, build([b"x"]), index)
    served = [index for _ in range(2) for index, got in session.fetch(max_bytes=1).items() if got]
    assert sorted(served) == [0, 1]


def test_session_checks_its_epoch_and_can_be_closed(session):
    assert session.error_of(session_epoch=2) == Error.INVALID_FETCH_SESSION_EPOCH
    assert session.error_of(session_epoch=1) == Error.NONE
    assert session.error_of(session_epoch=-1) == Error.NONE
    assert session.error_of(session_epoch=2) == Error.FETCH_SESSION_ID_NOT_FOUND
