"""Message sets and the other things that only Kafka 3 can be asked about."""

import base64

from kafka import codec as codecs

from harness import message_sets, records
from harness.message_sets import OldMessage, wrap
from harness.records import CODEC_MASK
from normal import batches_of

from .commits import commit_request, fetch_request
from .groups import await_coordinator
from .produce import DAY_MS, write
from .registry import case
from .requests import batch, fetch, fill, list_offsets, position, produce, read
from .transactions_in_logs import mixed_log

FRAMINGS = ("none", "gzip", "snappy", "xerial", "lz4")
UNPACK = {"gzip": codecs.gzip_decode, "snappy": codecs.snappy_decode, "lz4": codecs.lz4_decode}


def messages(peer, magic, count=3, size=10, delay_ms=0, **fields):
    """Their timestamps are out of order."""
    return [
        OldMessage(
            peer.random.randbytes(size), magic, peer.past_ms + delay_ms + i * 7 % 10
        )._replace(**fields)
        for i in range(count)
    ]


def read_back(peer, topic):
    """As batches. Two compressors may make different bytes, so the records come as messages."""

    def view(reply):
        return {
            str(place): each | ({"payload": None} if each["attributes"] & CODEC_MASK else {})
            for place, each in enumerate(batches_of(reply.responses[0].partitions[0].records))
        }

    peer.ask("read back", "Fetch", version=12, view=view, **fetch(read(topic)))
    read_all(peer, "read back", topic, version=3)


def unpacked(entry):
    """The messages of a wrapper, with absolute offsets, or the plain message."""
    if entry.codec == "none":
        return [entry]
    is_broken = entry.codec == "lz4" and entry.magic == 0
    inner = message_sets.split(
        (codecs.lz4_decode_old_kafka if is_broken else UNPACK[entry.codec])(entry.value)
    )
    shift = entry.offset - inner[-1].offset if entry.magic > 0 else 0
    return [each._replace(offset=each.offset + shift) for each in inner]


def read_all(peer, label, topic, offset=0, version=None, **limit):
    """Notes what a consumer gets from `offset` on, however the replies divide it."""
    seen, origin = {}, offset
    while True:
        reply = peer.call("Fetch", version=version, **fetch(read(topic, 0, offset, **limit)))
        partition = reply.responses[0].partitions[0]
        start = offset
        for entry in message_sets.split(base64.b64decode(partition.records or "")):
            wrapper = entry._replace(value=entry.value[:7] if entry.codec == "lz4" else None)
            for each in unpacked(entry):
                if each.offset >= offset:
                    seen[str(each.offset)] = {
                        "message": str(each._replace(timestamp=0)),
                        "timestamp": each.timestamp,
                        "wrapper": str(wrapper._replace(timestamp=0)),
                        # Kafka also sends, and counts, a wrapper's records below the offset.
                        "maxTimestamp": wrapper.timestamp if origin == 0 else 0,
                    }
                    offset = each.offset + 1
        if offset == start:
            outcome = {"messages": seen, "lastError": partition.errorCode}
            peer.note(label, "Fetch", peer.version_of("Fetch", version), {}, outcome)
            return


@case("Produce", old=True)
def produce_message_sets(peer):
    for magic in (0, 1):
        topic = peer.topic(f"t{magic}")
        for framing in FRAMINGS + (("broken lz4",) if magic == 0 else ()):
            write(peer, framing, topic, message_sets.build(messages(peer, magic), framing))
        odd = [OldMessage(None, magic, key=b"k"), OldMessage(b"", magic, key=b"")]
        write(peer, "null and empty", topic, message_sets.build(odd))
        same_offset = b"".join(each.encode() for each in messages(peer, magic))
        write(peer, "same offsets", topic, same_offset)
        write(peer, "same offsets, wrapped", topic, wrap(same_offset, magic, "gzip").encode())
        write(peer, "trailing fragment", topic, same_offset[:-1])
        write(peer, "fragment inside", topic, wrap(same_offset[:-1], magic, "gzip").encode())
        write(peer, "acks=0", topic, same_offset, acks=0)
        read_back(peer, topic)

        for name, configs in {
            "stamped": {"message.timestamp.type": "LogAppendTime"},
            "snappy": {"compression.type": "snappy"},
            "plain": {"compression.type": "uncompressed"},
            "compacted": {"cleanup.policy": "compact"},
        }.items():
            topic = peer.topic(f"{name}{magic}", configs=configs)
            for framing in ("none", "gzip"):
                for key in (None, b"key"):
                    data = message_sets.build(messages(peer, magic, key=key), framing)
                    write(peer, f"{name}, {framing}, key {key}", topic, data)
            read_back(peer, topic)


def damaged_sets(peer, magic):
    def build(framing="none", **options):
        return message_sets.build(messages(peer, magic, **options), framing)

    plain, wrapped = build(), build("gzip")
    flipped = plain[:-1] + bytes([plain[-1] ^ 1])
    other = message_sets.build(messages(peer, 1 - magic))
    yield "bad checksum", flipped
    yield "bad checksum inside", wrap(flipped, magic, "gzip").encode()
    yield "cut short", plain[:20]
    yield "mixed magic", plain + other
    yield "other magic inside", wrap(other, magic, "gzip").encode()
    yield "then a batch", plain + batch(peer)
    yield "two wrappers", wrapped + wrapped
    yield "plain, then a wrapper", plain + wrapped
    yield "wrapper, then plain", wrapped + plain
    yield "wrapper inside", wrap(wrapped, magic, "gzip").encode()
    yield "empty wrapper", wrap(b"", magic, "gzip").encode()
    yield "null wrapper", OldMessage(None, magic, attributes=1).encode()
    yield "does not decompress, gzip", OldMessage(b"junk" * 9, magic, attributes=1).encode()
    yield "zstd wrapper", build("zstd")
    yield "too large", build(count=1, size=2100)
    yield "too large together", build(size=900)
    if magic == 1:
        yield "does not decompress, lz4", build("broken lz4")
        yield "far future", build(delay_ms=DAY_MS)
        yield "far future, gzip", build("gzip", delay_ms=DAY_MS)


@case("Produce", old=True)
def produce_damaged_sets(peer):
    limits = {"max.message.bytes": 2000, "message.timestamp.after.max.ms": DAY_MS // 2}
    for magic in (0, 1):
        topic = peer.topic(f"t{magic}", configs=limits)
        for label, data in damaged_sets(peer, magic):
            write(peer, label, topic, data)
        read_back(peer, topic)


@case("Fetch", old=True)
def fetch_message_sets(peer):
    topic = peer.topic("t")
    header = records.varint(1) + records.field(b"name") + records.field(b"text")
    body = records.record(b"with a header")[1:-1] + header
    batches = [batch(peer, 3, framing=framing, keys=[b"k", None, b""]) for framing in FRAMINGS]
    batches.append(batch(peer, payload=records.varint(len(body)) + body))
    batches.append(records.build([None], [peer.past_ms], keys=[b"gone"]))
    for data in batches:
        peer.call("Produce", **produce((topic, 0, data)))
    for offset in (0, 1, 4, 14, 17):
        read_all(peer, f"from {offset}", topic, offset)
    read_all(peer, "small limit", topic, partitionMaxBytes=200)
    read_all(peer, "limit below a batch", topic, partitionMaxBytes=20)

    stamped = peer.topic("stamped", configs={"message.timestamp.type": "LogAppendTime"})
    for framing in ("none", "gzip"):
        peer.call("Produce", **produce((stamped, 0, batch(peer, 2, framing=framing))))
    read_all(peer, "log-append time", stamped)

    mixed = peer.topic("mixed")
    for framing in ("none", "zstd", "none"):
        peer.call("Produce", **produce((mixed, 0, batch(peer, 2, framing=framing))))
    for offset in (0, 2, 4):
        read_all(peer, f"zstd at 2, from {offset}", mixed, offset)
    read_all(peer, "zstd topic", peer.topic("zstd", configs={"compression.type": "zstd"}))


@case("Fetch", old=True)
def fetch_past_markers(peer):
    topic, producer = mixed_log(peer)
    producer.end("abort", False)
    for offset in (0, 4, 10):
        read_all(peer, f"from {offset}", topic, offset)
    read_all(peer, "a limit that only markers fill", topic, 4, partitionMaxBytes=100)


@case("ListOffsets", old=True)
def list_offsets_by_segment(peer):
    topic = peer.topic("t", [1], [1], configs={"segment.ms": 500})
    fill(peer, topic)  # Its batches are a second apart, so each starts a segment.
    for label, timestamp in (("latest", -1), ("earliest", -2), ("future", 1 << 60), ("past", 5)):
        for count in (0, 1, 2, 9):
            asked = [position(topic, index, timestamp, maxNumOffsets=count) for index in (0, 1)]
            peer.ask(f"{count} before {label}", "ListOffsets", **list_offsets(*asked))


@case("OffsetCommit", old=True)
def offset_commit_with_a_time(peer):
    await_coordinator(peer)
    topic, group = peer.topic("t"), peer.name("g")
    request = commit_request(group, (topic, 0, 5))
    request["topics"][0]["partitions"][0]["commitTimestamp"] = peer.past_ms
    peer.ask("dated", "OffsetCommit", **request)
    peer.ask("outcome", "OffsetFetch", **fetch_request(group))
