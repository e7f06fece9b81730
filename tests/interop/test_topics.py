"""Creating and deleting topics, by request and on first mention."""

from collections import Counter

import pytest

from harness.messages import CREATE_TOPICS, DELETE_TOPICS, Error
from harness.records import build
from harness.wire import Topic


def create(connection, version=None, validate_only=False, **topic):
    response = connection.call(CREATE_TOPICS, version, topics=[topic], validate_only=validate_only)
    (result,) = response.topics
    return result


def setting(name, value):
    return {"configs": [{"name": name, "value": value}]}


def placed(*replicas):
    return {"assignments": [{"index": i, "replicas": each} for i, each in enumerate(replicas)]}


@pytest.mark.parametrize("version", CREATE_TOPICS.versions)
def test_every_version_creates(single, connection, version):
    name = single.new_topic_name()
    result = create(connection, version, name=name, partition_count=2, replication_factor=1)
    assert (result.name, result.error) == (name, Error.NONE)
    if version >= 5:
        assert (result.partition_count, result.replication_factor) == (2, 1)
    single.settle(Topic(name))
    assert sorted(each.index for each in connection.describe(name).partitions) == [0, 1]
    again = create(connection, version, name=name, partition_count=2, replication_factor=1)
    assert again.error == Error.TOPIC_ALREADY_EXISTS


def test_creation_reports_the_topics_settings(single, connection):
    result = create(connection, name=single.new_topic_name(), **setting("segment.ms", "12345"))
    topic_source, default_source = 1, 5
    configs = {each.name: (each.value, each.source) for each in result.configs}
    assert configs["segment.ms"] == ("12345", topic_source)
    assert configs["max.message.bytes"] == ("1048588", default_source)


BAD_TOPICS = {
    "empty name": ({"name": ""}, Error.INVALID_TOPIC_EXCEPTION),
    "dot dot": ({"name": ".."}, Error.INVALID_TOPIC_EXCEPTION),
    "slash": ({"name": "a/b"}, Error.INVALID_TOPIC_EXCEPTION),
    "not ASCII": ({"name": "klämm"}, Error.INVALID_TOPIC_EXCEPTION),
    "long name": ({"name": "x" * 250}, Error.INVALID_TOPIC_EXCEPTION),
    "the metadata log": ({"name": "__cluster_metadata"}, Error.INVALID_REQUEST),
    "no partitions": ({"partition_count": 0}, Error.INVALID_PARTITIONS),
    "no replicas": ({"replication_factor": 0}, Error.INVALID_REPLICATION_FACTOR),
    "more replicas than brokers": ({"replication_factor": 2}, Error.INVALID_REPLICATION_FACTOR),
    "unknown broker": (placed([9]), Error.INVALID_REPLICA_ASSIGNMENT),
    "one broker twice": (placed([1, 1]), Error.INVALID_REPLICA_ASSIGNMENT),
    "both count and placement": (placed([1]) | {"partition_count": 1}, Error.INVALID_REQUEST),
    "unknown setting": (setting("no.such.setting", "1"), Error.INVALID_CONFIG),
    "not a number": (setting("segment.ms", "soon"), Error.INVALID_CONFIG),
    "unknown codec": (setting("compression.type", "brotli"), Error.INVALID_CONFIG),
}


@pytest.mark.parametrize("name", BAD_TOPICS)
def test_bad_topic_is_refused_with_a_reason(single, connection, name):
    fields, error = BAD_TOPICS[name]
    result = create(connection, **{"name": single.new_topic_name()} | fields)
    assert result.error == error
    assert result.message


def test_longest_name_can_be_written_and_deleted(single, connection):
    """The directory's name, with the suffix that deletion adds, must still fit in 255 bytes."""
    result = create(connection, name="n" * 249)
    topic = Topic(result.name, result.topic_id)
    single.settle(topic)
    assert connection.produce(topic, build([b"x"])).error == Error.NONE
    single.delete_topic(topic)


def test_dot_and_underscore_collide(single, connection):
    name = single.new_topic_name()
    assert create(connection, name=f"{name}.x").error == Error.NONE
    assert create(connection, name=f"{name}_x").error == Error.INVALID_TOPIC_EXCEPTION


def test_validate_only_creates_nothing(single, connection):
    name = single.new_topic_name()
    assert create(connection, name=name, validate_only=True).error == Error.NONE
    assert create(connection, name=name).error == Error.NONE


@pytest.mark.parametrize("version", DELETE_TOPICS.versions)
def test_every_version_deletes(single, connection, topic, version):
    request = {"topics": [{"name": topic.name}], "names": [topic.name]}
    for error in (Error.NONE, Error.UNKNOWN_TOPIC_OR_PARTITION):
        (result,) = connection.call(DELETE_TOPICS, version, **request).topics
        assert (result.name, result.error) == (topic.name, error)
    single.wait_for_removal(topic)


def test_delete_by_id(connection, topic):
    for error in (Error.NONE, Error.UNKNOWN_TOPIC_ID):
        (result,) = connection.call(DELETE_TOPICS, topics=[{"topic_id": topic.id}]).topics
        assert (result.topic_id, result.error) == (topic.id, error)


def test_topic_created_again_is_empty_and_has_a_new_id(trio):
    old = trio.create_topic()
    with trio.leader(old).connect() as connection:
        assert connection.produce(old, build([b"old"])).error == Error.NONE
        trio.delete_topic(old)
        new = Topic(old.name, create(connection, name=old.name).topic_id)
    with trio.leader(new).connect() as connection:
        assert connection.produce(old, build([b"stale"])).error == Error.UNKNOWN_TOPIC_ID
        assert connection.fetch(old).error == Error.UNKNOWN_TOPIC_ID
        assert connection.produce(new, build([b"new"])).base_offset == 0


def test_every_broker_forwards_creation_and_leaders_are_spread(trio):
    for node in trio.nodes:
        with node.connect() as connection:
            result = create(connection, name=trio.new_topic_name(), partition_count=6)
            assert (result.error, result.replication_factor) == (Error.NONE, 3)
            trio.settle(Topic(result.name))
            partitions = connection.describe(result.name).partitions
        assert all(sorted(each.replicas) == [1, 2, 3] for each in partitions)
        assert Counter(each.replicas[0] for each in partitions) == {1: 2, 2: 2, 3: 2}


@pytest.mark.parametrize(("version", "allow"), [(3, False), (4, True), (13, True)])
def test_metadata_creates_a_missing_topic(trio, version, allow):
    name = trio.new_topic_name()
    with trio.nodes[0].connect() as connection:
        first = connection.describe(name, version, allow_auto_topic_creation=allow)
    if trio.implementation.name == "klamm" and first.error == Error.NONE:
        assert len(first.partitions) == 1  # It waits up to a second for the topic.
    else:
        assert first.error in {Error.UNKNOWN_TOPIC_OR_PARTITION, Error.LEADER_NOT_AVAILABLE}
    assert sorted(trio.settle(Topic(name)).replicas) == [1, 2, 3]


def test_metadata_creates_nothing_unasked_or_invalid(single, connection):
    name = single.new_topic_name()
    assert connection.describe(name).error == Error.UNKNOWN_TOPIC_OR_PARTITION
    invalid = connection.describe("a b", allow_auto_topic_creation=True)
    assert invalid.error == Error.INVALID_TOPIC_EXCEPTION
    assert create(connection, name=name).error == Error.NONE
