"""Builds message sets in the formats v0 and v1, well-formed or not, and takes them apart."""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from .records import CODEC_MASK, CODECS, FRAMINGS, LENGTH_END
from .schema import Decoder

LZ4_CHECKSUM_AT = 6
# What clients of v0 put there for the header of records.lz4_frame (KAFKA-3160).
BROKEN_LZ4_CHECKSUM = b"\x1a"


class OldMessage(NamedTuple):
    value: bytes | None
    magic: int
    timestamp: int = -1
    key: bytes | None = None
    offset: int = 0
    attributes: int = 0

    @property
    def codec(self) -> str:
        return CODECS[self.attributes & CODEC_MASK]

    def encode(self) -> bytes:
        body = struct.pack(">bb", self.magic, self.attributes)
        if self.magic > 0:
            body += struct.pack(">q", self.timestamp)
        for each in (self.key, self.value):
            body += struct.pack(">i", -1 if each is None else len(each)) + (each or b"")
        return struct.pack(">qiI", self.offset, len(body) + 4, zlib.crc32(body)) + body


def wrap(inner: bytes, magic: int, framing: str, timestamp: int = -1) -> OldMessage:
    """The framing "broken lz4" has the header checksum of v0."""
    codec, compress = FRAMINGS[framing.removeprefix("broken ")]
    value = compress(inner)
    if framing == "broken lz4":
        value = value[:LZ4_CHECKSUM_AT] + BROKEN_LZ4_CHECKSUM + value[LZ4_CHECKSUM_AT + 1 :]
    return OldMessage(value, magic, timestamp, attributes=CODECS.index(codec))


def build(messages: Sequence[OldMessage], framing: str = "none") -> bytes:
    """Numbers the messages from 0, and puts them in a wrapper unless the framing is "none"."""
    plain = b"".join(each._replace(offset=i).encode() for i, each in enumerate(messages))
    if framing == "none":
        return plain
    return wrap(plain, messages[0].magic, framing, max(m.timestamp for m in messages)).encode()


def split(data: bytes) -> list[OldMessage]:
    """The whole messages and wrappers at the start of `data`. Each must fit its checksum."""
    messages = []
    reader = Decoder(data)
    while reader.remaining() >= LENGTH_END:
        offset, length = struct.unpack(">qi", reader.take(LENGTH_END))
        if length > reader.remaining():
            break
        body = Decoder(reader.take(length))
        crc, magic, attributes = struct.unpack(">Ibb", body.take(6))
        if crc != zlib.crc32(body.data[4:]):
            raise ValueError(f"the message at offset {offset} does not match its checksum")
        timestamp = body.value("int64", []) if magic > 0 else -1
        key, value = body.value("bytes", []), body.value("bytes", [])
        messages.append(OldMessage(value, magic, timestamp, key, offset, attributes))
    return messages
