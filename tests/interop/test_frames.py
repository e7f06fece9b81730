"""Requests that are malformed, oversized or oddly delivered cost only their own connection."""

import contextlib
import socket
import struct

import pytest

from harness import records
from harness.messages import API_VERSIONS, FETCH, METADATA, PRODUCE, Error
from harness.schema import unsigned_varint
from harness.wire import CLIENT_ID, encode_request, frame, only_partition, request_header

INT32_MAX = 2**31 - 1
CLASSIC = request_header(METADATA.key, 1)
FLEXIBLE = request_header(METADATA.key, 12) + b"\0"

BAD_FRAMES = {
    "negative size": struct.pack(">i", -1),
    "size over socket.request.max.bytes": struct.pack(">i", (4 << 20) + 1),
    "largest size": struct.pack(">i", INT32_MAX),
    "HTTP": b"GET / HTTP/1.1\r\n\r\n",
    "TLS": bytes.fromhex("16030100f4010000f00303"),
    "empty": frame(b""),
    "half a header": frame(CLASSIC[:5]),
    "client id past the end": frame(CLASSIC[:-1]),
    "unknown key": frame(request_header(9999, 0)),
    "negative key": frame(request_header(-1, 0)),
    "a controller's key": frame(request_header(63, 0) + bytes(24)),
    "version too new": frame(encode_request(METADATA, 14)),
    "negative version": frame(request_header(METADATA.key, -1) + bytes(4)),
    "no body": frame(CLASSIC),
    "huge array": frame(CLASSIC + struct.pack(">i", INT32_MAX)),
    "huge compact array": frame(FLEXIBLE + unsigned_varint(INT32_MAX)),
    "endless varint": frame(FLEXIBLE + b"\xff" * 16),
    "string past the end": frame(CLASSIC + struct.pack(">ih", 1, 100) + b"short"),
    "null for a required string": frame(CLASSIC + struct.pack(">ih", 1, -1)),
    "tag past the end": frame(FLEXIBLE + b"\1\0\0" + b"\1\7\x40"),
    "records past the end": frame(
        encode_request(PRODUCE, 7, topics=[{"name": "t", "partitions": [{"records": b"abc"}]}])[:-1]
    ),
}


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_bad_frame_closes_only_its_connection(single, connection, name):
    with single.nodes[0].connect(timeout_s=10) as offender:
        offender.socket.sendall(BAD_FRAMES[name])
        assert offender.is_closed_by_broker()
    assert len(connection.call(METADATA).brokers) == 1


@pytest.mark.klamm_only
def test_unknown_request_is_logged_once_with_key_version_and_client(single, connection):
    connection.socket.sendall(frame(request_header(4321, 8765)))
    assert connection.is_closed_by_broker()

    def mentions():
        lines = single.nodes[0].log().splitlines()
        return [line for line in lines if "4321" in line and "8765" in line]

    (line,) = single.wait_for("the log line", mentions, timeout_s=5)
    assert CLIENT_ID in line


def test_unknown_tagged_fields_are_skipped(connection):
    tags = b"\2" + b"\x20\3abc" + b"\x21\0"
    connection.awaited.append((METADATA, 12, 0))
    connection.socket.sendall(frame(request_header(METADATA.key, 12) + tags + b"\1\0\0" + tags))
    assert len(connection.receive().brokers) == 1


def test_null_client_id_is_accepted(connection):
    connection.awaited.append((API_VERSIONS, 0, 0))
    connection.socket.sendall(frame(struct.pack(">hhih", API_VERSIONS.key, 0, 0, -1)))
    assert connection.receive().error == Error.NONE


def test_request_may_arrive_byte_by_byte(connection, topic):
    topics = [topic.entry({"records": records.build([b"slow"])})]
    for byte in connection.prepare(PRODUCE, topics=topics):
        connection.socket.sendall(bytes([byte]))
    assert only_partition(connection.receive()).error == Error.NONE
    assert records.values_of(connection.fetch(topic).records) == [b"slow"]


def test_half_a_request_is_dropped_with_its_connection(single, connection, topic):
    with single.nodes[0].connect() as leaver:
        request = leaver.prepare(PRODUCE, topics=[topic.entry({"records": records.build([b"x"])})])
        leaver.socket.sendall(request[:-1])
        leaver.socket.shutdown(socket.SHUT_WR)
        assert leaver.is_closed_by_broker()
    assert connection.list_offset(topic).offset == 0


def test_client_may_leave_while_its_fetch_waits(single, connection, topic):
    with single.nodes[0].connect() as leaver:
        leaver.send(FETCH, topics=[topic.entry({})], max_wait_ms=30000)
        connection.call(METADATA)
    assert connection.produce(topic, records.build([b"late"])).error == Error.NONE
    assert records.values_of(connection.fetch(topic).records) == [b"late"]


def test_client_that_never_reads_does_not_hold_up_others(single, connection, topic):
    connection.produce(topic, records.build([bytes(200_000)]))
    with single.nodes[0].connect(timeout_s=1) as hoarder:
        with contextlib.suppress(TimeoutError):
            for _ in range(500):
                hoarder.send(FETCH, topics=[topic.entry({})])
        assert connection.produce(topic, records.build([b"next"])).base_offset == 1
