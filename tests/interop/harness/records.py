"""Builds v2 record batches, well-formed or not, and takes them apart."""

import gzip
import struct
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .schema import Decoder, unsigned_varint

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")  # In the order of their ids.
CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
CONTROL = 0x20
DELETE_HORIZON = 0x40

HEADER = struct.Struct(">qiibIhiqqqhii")
LENGTH_END = 12  # A batch's length counts the bytes after this position,
CRC_END = 21  # and its checksum those after this one.


class Batch(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int
    payload: bytes

    @property
    def codec(self) -> str:
        return CODECS[self.attributes & CODEC_MASK]

    def encode(self) -> bytes:
        return HEADER.pack(*self[:-1]) + self.payload

    def values(self) -> list[bytes]:
        """The values of an uncompressed or gzip batch that `build` made."""
        reader = Decoder(gzip.decompress(self.payload) if self.codec == "gzip" else self.payload)
        values = []
        while reader.remaining():
            record = Decoder(reader.take(reader.unsigned_varint() // 2))
            for _ in ("attributes", "timestamp delta", "offset delta", "null key"):
                record.unsigned_varint()
            values.append(record.take(record.unsigned_varint() // 2))
        return values


def crc_table_entry(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


CRC_TABLE = [crc_table_entry(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def varint(value: int) -> bytes:
    return unsigned_varint(value << 1 ^ value >> 63)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def field(data: bytes | None) -> bytes:
    return varint(-1) if data is None else varint(len(data)) + data


def record(
    value: bytes | None, offset_delta: int = 0, timestamp_delta: int = 0, key: bytes | None = None
) -> bytes:
    no_headers = varint(0)
    body = b"\0" + varint(timestamp_delta) + varint(offset_delta) + field(key)
    body += field(value) + no_headers
    return varint(len(body)) + body


# Python has no snappy, lz4 or zstd, but each format can hold up to 64 KiB verbatim.
def snappy_block(data: bytes) -> bytes:
    return unsigned_varint(len(data)) + struct.pack("<BH", 61 << 2, len(data) - 1) + data


def snappy_xerial(data: bytes) -> bytes:
    blocks = [snappy_block(half) for half in (data[: len(data) // 2], data[len(data) // 2 :])]
    framed = b"".join(struct.pack(">i", len(block)) + block for block in blocks)
    return b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1) + framed


def lz4_frame(data: bytes) -> bytes:
    header = bytes.fromhex("04224d18 60 40 82")
    return header + struct.pack("<I", len(data) | 1 << 31) + data + bytes(4)


def zstd_frame(data: bytes) -> bytes:
    header = bytes.fromhex("28b52ffd 00 30")
    return header + (len(data) << 3 | 1).to_bytes(3, "little") + data


FRAMINGS: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "none": ("none", bytes),
    "gzip": ("gzip", lambda data: gzip.compress(data, mtime=0)),
    "snappy": ("snappy", snappy_block),
    "xerial": ("snappy", snappy_xerial),
    "lz4": ("lz4", lz4_frame),
    "zstd": ("zstd", zstd_frame),
}


def build(
    values: Sequence[bytes | None],
    timestamps: Sequence[int] = (),
    framing: str = "none",
    payload: bytes | None = None,
    keys: Sequence[bytes | None] = (),
    **header: int,
) -> bytes:
    """A valid batch, unless `payload` or the fields in `header` replace parts of it.

    The length and the checksum fit the replacements, unless they are replaced too.
    """
    timestamps = timestamps or [now_ms()] * len(values)
    codec, compress = FRAMINGS[framing]
    if payload is None:
        deltas = (timestamp - timestamps[0] for timestamp in timestamps)
        keys = keys or [None] * len(values)
        payload = compress(b"".join(map(record, values, range(len(values)), deltas, keys)))
    fields = {
        "base_offset": 0,
        "length": HEADER.size - LENGTH_END + len(payload),
        "leader_epoch": -1,
        "magic": 2,
        "crc": 0,
        "attributes": CODECS.index(codec),
        "last_offset_delta": len(values) - 1,
        "base_timestamp": timestamps[0],
        "max_timestamp": max(timestamps),
        "producer_id": -1,
        "producer_epoch": -1,
        "base_sequence": -1,
        "record_count": len(values),
    } | header
    batch = Batch(**fields, payload=payload)
    return batch._replace(crc=header.get("crc", crc32c(batch.encode()[CRC_END:]))).encode()


def split(data: bytes) -> list[Batch]:
    """The whole batches at the start of `data`. A fetch may end with part of another."""
    batches = []
    start = 0
    while start + HEADER.size <= len(data):
        header = HEADER.unpack_from(data, start)
        end = start + LENGTH_END + header[1]
        if not start + HEADER.size <= end <= len(data):
            break
        batches.append(Batch._make((*header, data[start + HEADER.size : end])))
        start = end
    return batches


def values_of(data: bytes) -> list[bytes]:
    return [value for batch in split(data) for value in batch.values()]
