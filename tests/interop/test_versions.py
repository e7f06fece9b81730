"""Version negotiation, and every version of the APIs that describe the cluster."""

import struct

import pytest

from harness.messages import (
    API_VERSIONS,
    APIS,
    DESCRIBE_CLUSTER,
    DESCRIBE_QUORUM,
    METADATA,
    PRODUCE,
    Error,
)
from harness.schema import Decoder
from harness.wire import HOST, Connection, frame, only_partition, request_header

SOFTWARE = {"software_name": "klamm-interop", "software_version": "1.0"}


def advertised(response):
    return {api.key: (api.min_version, api.max_version) for api in response.apis}


@pytest.mark.parametrize("version", API_VERSIONS.versions)
def test_apis_are_advertised_over_kafkas_range(single, connection, version):
    response = connection.call(API_VERSIONS, version, **SOFTWARE)
    assert response.error == Error.NONE
    for api in APIS:
        # librdkafka before 2.11.1 compresses only if Produce v0 is listed (KAFKA-18659).
        oldest = 0 if api is PRODUCE or single.implementation.name == "klamm" else api.versions[0]
        assert advertised(response)[api.key] == (oldest, api.versions[-1]), api


@pytest.mark.parametrize("version", [5, 32767])
def test_too_new_api_versions_is_answered_in_the_oldest_layout(connection, version):
    connection.socket.sendall(frame(request_header(API_VERSIONS.key, version, 77) + b"\0future"))
    reply = Decoder(connection.receive_frame())
    assert reply.take(4) == struct.pack(">i", 77)
    response = reply.structure(API_VERSIONS.response)
    assert reply.remaining() == 0
    assert response.error == Error.UNSUPPORTED_VERSION
    assert advertised(response)[API_VERSIONS.key] == (0, 4)
    assert connection.call(API_VERSIONS, **SOFTWARE).error == Error.NONE


def test_requests_sent_back_to_back_are_all_answered(connection):
    """This is how kafka-python 2.0.2 guesses the broker's release."""
    connection.socket.sendall(connection.prepare(API_VERSIONS, 0) + connection.prepare(METADATA, 0))
    assert connection.receive().error == Error.NONE
    assert len(connection.receive().brokers) == 1


@pytest.mark.parametrize("version", METADATA.versions)
def test_metadata(single, connection, topic, version):
    response = connection.call(METADATA, version, topics=[{"name": topic.name}])
    (broker,) = response.brokers
    assert (broker.node_id, broker.host, broker.port) == (1, HOST, single.nodes[0].port)
    assert response.cluster_id == (single.id if version >= 2 else None)
    assert response.controller_id == (1 if version >= 1 else None)
    (described,) = response.topics
    assert (described.error, described.name) == (Error.NONE, topic.name)
    assert described.topic_id == (topic.id if version >= 10 else None)
    (partition,) = described.partitions
    assert (partition.error, partition.index, partition.leader_id) == (Error.NONE, 0, 1)
    assert partition.replicas == partition.isr == [1]


@pytest.mark.parametrize(
    ("version", "topics", "lists_all"),
    [(0, [], True), (1, [], False), (1, None, True), (13, [], False), (13, None, True)],
)
def test_metadata_without_topic_names(connection, topic, version, topics, lists_all):
    names = [each.name for each in connection.call(METADATA, version, topics=topics).topics]
    assert (topic.name in names) if lists_all else (names == [])
    assert "__cluster_metadata" not in names


def test_metadata_by_topic_id(connection, topic):
    (known,) = connection.call(METADATA, topics=[{"topic_id": topic.id}]).topics
    assert (known.error, known.name) == (Error.NONE, topic.name)
    (unknown,) = connection.call(METADATA, topics=[{"topic_id": b"?" * 16}]).topics
    assert (unknown.error, unknown.topic_id) == (Error.UNKNOWN_TOPIC_ID, b"?" * 16)


@pytest.mark.parametrize("listener", ["port", "replication_port"])
@pytest.mark.parametrize("api", [METADATA, DESCRIBE_CLUSTER], ids=str)
def test_addresses_are_those_of_the_listener_that_was_asked(trio, api, listener):
    with Connection(getattr(trio.nodes[0], listener)) as connection:
        brokers = connection.call(api).brokers
    ports = {broker.node_id: broker.port for broker in brokers}
    assert ports == {node.id: getattr(node, listener) for node in trio.nodes}


@pytest.mark.parametrize("version", DESCRIBE_CLUSTER.versions)
def test_describe_cluster(single, connection, version):
    response = connection.call(DESCRIBE_CLUSTER, version)
    assert (response.error, response.cluster_id, response.controller_id) == (0, single.id, 1)
    assert [(each.node_id, each.host) for each in response.brokers] == [(1, HOST)]


@pytest.mark.parametrize("version", DESCRIBE_QUORUM.versions)
def test_every_broker_describes_the_quorum(trio, version):
    for response in trio.ask_each(lambda connection: connection.describe_quorum(version)):
        quorum = only_partition(response)
        assert (response.error, quorum.error) == (Error.NONE, Error.NONE)
        ends = {voter.replica_id: voter.log_end_offset for voter in quorum.voters}
        assert sorted(ends) == [1, 2, 3]
        assert 0 < quorum.high_watermark <= ends[quorum.leader_id]
        assert quorum.observers == []
        if version >= 2:
            ports = {node.node_id: node.listeners[0].port for node in response.nodes}
            assert ports == {node.id: node.controller_port for node in trio.nodes}
