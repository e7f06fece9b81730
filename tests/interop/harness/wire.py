"""A client that sends exactly what it is told to, and never retries."""

import socket
import struct
from collections import deque
from dataclasses import dataclass
from typing import Any, cast

from . import messages
from .messages import Api
from .schema import Decoder, Encoder, Message

HOST = "127.0.0.1"
CLIENT_ID = "klamm-interop"

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3


@dataclass(frozen=True)
class Topic:
    name: str
    id: bytes = bytes(16)

    def entry(self, *partitions: Any) -> dict[str, Any]:
        """This topic in a Produce or Fetch request of any version."""
        return {"name": self.name, "topic_id": self.id, "partitions": partitions}


def frame(payload: bytes) -> bytes:
    return struct.pack(">i", len(payload)) + payload


def request_header(key: int, version: int, correlation_id: int = 0) -> bytes:
    """A flexible version follows this with tagged fields."""
    return struct.pack(">hhih", key, version, correlation_id, len(CLIENT_ID)) + CLIENT_ID.encode()


def encode_request(api: Api, version: int, correlation_id: int = 0, **fields: Any) -> bytes:
    flexible = version >= api.flexible_from
    header = request_header(api.key, version, correlation_id) + (b"\0" if flexible else b"")
    return header + Encoder(version, flexible).structure(api.request, fields)


def only_partition(response: Message) -> Message:
    (topic,) = response.topics
    (partition,) = topic.partitions
    return cast(Message, partition)


class Connection:
    """Where a method takes a version, None means the newest."""

    def __init__(self, port: int, timeout_s: float = 40) -> None:
        self.socket = socket.create_connection((HOST, port), timeout_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.correlation_id = 0
        self.awaited: deque[tuple[Api, int, int]] = deque()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def prepare(self, api: Api, version: int | None = None, **fields: Any) -> bytes:
        """Frames a request for the caller to write, and expects its reply."""
        version = api.versions[-1] if version is None else version
        self.correlation_id += 1
        if fields.get("acks") != 0:
            self.awaited.append((api, version, self.correlation_id))
        return frame(encode_request(api, version, self.correlation_id, **fields))

    def send(self, api: Api, version: int | None = None, **fields: Any) -> None:
        self.socket.sendall(self.prepare(api, version, **fields))

    def receive_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (part := self.socket.recv(min(size - len(data), 1 << 20))):
                raise ConnectionError("the broker closed the connection")
            data += part
        return bytes(data)

    def receive_frame(self) -> bytes:
        return self.receive_exactly(int.from_bytes(self.receive_exactly(4), "big"))

    def receive(self) -> Message:
        """The next reply, which must answer the oldest request and fill its frame exactly."""
        api, version, correlation_id = self.awaited.popleft()
        decoder = Decoder(self.receive_frame(), version, version >= api.flexible_from)
        if (answered := decoder.value("int32", [])) != correlation_id:
            raise ValueError(f"got the reply to request {answered}, not to {correlation_id}")
        if decoder.flexible and api.key != messages.API_VERSIONS.key:
            decoder.tags()
        response = decoder.structure(api.response)
        if decoder.remaining():
            raise ValueError(f"{decoder.remaining()} bytes follow the {api} v{version} response")
        return response

    def call(self, api: Api, version: int | None = None, **fields: Any) -> Message:
        self.send(api, version, **fields)
        return self.receive()

    def is_closed_by_broker(self) -> bool:
        """Waits for the broker's next move: True if it hangs up, False if it sends something."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionError:
            return True

    def describe(self, name: str, version: int | None = None, **fields: Any) -> Message:
        (topic,) = self.call(messages.METADATA, version, topics=[{"name": name}], **fields).topics
        return cast(Message, topic)

    def produce(
        self,
        topic: Topic,
        records: bytes | None,
        index: int = 0,
        version: int | None = None,
        **fields: Any,
    ) -> Message:
        topics = [topic.entry({"index": index, "records": records})]
        return only_partition(self.call(messages.PRODUCE, version, topics=topics, **fields))

    def fetch(
        self, topic: Topic, offset: int = 0, version: int | None = None, **partition: Any
    ) -> Message:
        topics = [topic.entry({"offset": offset, **partition})]
        return only_partition(self.call(messages.FETCH, version, topics=topics))

    def list_offset(
        self, topic: Topic, timestamp: int = LATEST, version: int | None = None, **partition: Any
    ) -> Message:
        topics = [{"name": topic.name, "partitions": [{"timestamp": timestamp, **partition}]}]
        return only_partition(self.call(messages.LIST_OFFSETS, version, topics=topics))

    def end_of_epoch(
        self, topic: Topic, leader_epoch: int, version: int | None = None, **partition: Any
    ) -> Message:
        topics = [{"name": topic.name, "partitions": [{"leader_epoch": leader_epoch, **partition}]}]
        return only_partition(self.call(messages.OFFSET_FOR_LEADER_EPOCH, version, topics=topics))

    def delete_records(
        self, topic: Topic, offset: int, version: int | None = None, **fields: Any
    ) -> Message:
        topics = [{"name": topic.name, "partitions": [{"offset": offset}]}]
        return only_partition(self.call(messages.DELETE_RECORDS, version, topics=topics, **fields))

    def describe_quorum(self, version: int | None = None) -> Message:
        topics = [{"name": "__cluster_metadata", "partitions": [{"index": 0}]}]
        return self.call(messages.DESCRIBE_QUORUM, version, topics=topics)
