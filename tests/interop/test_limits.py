"""A small request cannot buy a great deal of work by repeating itself."""

import pytest

from harness import records
from harness.messages import LIST_OFFSETS, METADATA, OFFSET_FOR_LEADER_EPOCH, PRODUCE, Error
from harness.wire import LATEST, Topic

pytestmark = pytest.mark.klamm_only

PARTITIONS_MAX = 100_000


def test_list_offsets_refuses_a_partition_that_is_named_twice(single, connection):
    topic = single.create_topic(partitions=2)
    zero, one = ({"index": index, "timestamp": LATEST} for index in (0, 1))
    topics = [{"name": topic.name, "partitions": each} for each in ([zero, one], [zero])]
    response = connection.call(LIST_OFFSETS, topics=topics)
    errors = [each.error for answers in response.topics for each in answers.partitions]
    assert errors == [Error.INVALID_REQUEST, Error.NONE, Error.INVALID_REQUEST]
    assert connection.list_offset(topic).error == Error.NONE


@pytest.mark.parametrize("api", [LIST_OFFSETS, OFFSET_FOR_LEADER_EPOCH], ids=["time", "epoch"])
def test_lookup_of_too_many_partitions_closes_the_connection(connection, topic, api):
    partitions = [{"index": index} for index in range(PARTITIONS_MAX + 1)]
    connection.send(api, topics=[{"name": topic.name, "partitions": partitions}])
    assert connection.is_closed_by_broker()


def test_metadata_makes_and_describes_a_repeated_topic_once(single, connection):
    first, second = single.new_topic_name(), single.new_topic_name()
    topics = [{"name": name} for name in (first, first, second, first, second)]
    response = connection.call(METADATA, topics=topics, allow_auto_topic_creation=True)
    assert [each.name for each in response.topics] == [first, second]
    single.settle(Topic(first))
    single.settle(Topic(second))


def test_one_produce_decompresses_only_so_much(connection, topic):
    """Each batch is 60 MiB of zeros, which are no records, in zstd's run-length blocks."""
    block, last = (((128 << 10) << 3 | 2 | end).to_bytes(3, "little") + b"\0" for end in (0, 1))
    payload = bytes.fromhex("28b52ffd 00 38") + block * 479 + last
    batch = records.build([b"x"], framing="zstd", payload=payload)
    (answers,) = connection.call(PRODUCE, topics=[topic.entry(*[{"records": batch}] * 7)]).topics
    errors = [each.error for each in answers.partitions]
    assert errors == [Error.INVALID_RECORD] * 5 + [Error.MESSAGE_TOO_LARGE] * 2
