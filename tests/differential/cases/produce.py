"""Produce and InitProducerId."""

from harness import records
from peer import Topic

from .registry import case
from .requests import ILLEGAL_NAMES, MIB, batch, fetch, new_producer, produce, read

DAY_MS = 86_400_000
TRANSACTIONAL = 0x10
BATCH_VERSION = 3


def write(peer, label, topic, data, index=0, at=1, **fields):
    return peer.ask(label, "Produce", at=at, **produce((topic, index, data), **fields))


def read_back(peer, topic):
    peer.ask("read back", "Fetch", **fetch(read(topic)))


@case("Produce")
def produce_valid(peer):
    topic = peer.topic("t")
    for acks in (0, 1, -1):
        write(peer, f"acks={acks}", topic, batch(peer, 2), acks=acks)
    for framing in records.FRAMINGS:
        is_disputed = framing == "zstd" and peer.version < BATCH_VERSION
        target = peer.topic("zstd") if is_disputed else topic
        write(peer, framing, target, batch(peer, 3, framing=framing))
    write(peer, "no timestamp", topic, batch(peer, timestamps=[-1]))
    write(peer, "wrong max timestamp", topic, batch(peer, 2, max_timestamp=5))
    write(peer, "leader epoch set", topic, batch(peer, leader_epoch=7))
    write(peer, "trailing fragment", topic, batch(peer) + batch(peer)[:30])
    write(peer, "negative timeout", topic, batch(peer), timeoutMs=-1)
    peer.ask("no topics", "Produce", **produce())
    read_back(peer, topic)

    stamped = peer.topic("stamped", configs={"message.timestamp.type": "LogAppendTime"})
    write(peer, "log-append time", stamped, batch(peer, 2))
    write(peer, "log-append time, gzip", stamped, batch(peer, 2, framing="gzip"))
    write(peer, "log-append time claimed", stamped, batch(peer, attributes=records.LOG_APPEND_TIME))
    read_back(peer, stamped)


@case("Produce")
def produce_misdirected(peer):
    topic = peer.topic("t", [1, 2], [2, 1], [2, 3])
    unknown = peer.unknown_topic()
    for acks in (2, -2):
        write(peer, f"acks={acks}", topic, batch(peer), acks=acks)
    write(peer, "bad acks, unknown topic", unknown, batch(peer), acks=5)
    write(peer, "follower", topic, batch(peer), index=1)
    write(peer, "no replica", topic, batch(peer), index=2)
    write(peer, "follower, acks=0", topic, batch(peer), index=1, acks=0)
    write(peer, "unknown partition", topic, batch(peer), index=3)
    write(peer, "negative partition", topic, batch(peer), index=-1)
    write(peer, "unknown topic", unknown, batch(peer))
    write(peer, "unknown topic, acks=0", unknown, batch(peer), acks=0)
    for name in ILLEGAL_NAMES:
        write(peer, "illegal name", Topic(name), batch(peer))
    writes = [(topic, index, batch(peer)) for index in range(4)] + [(unknown, 0, batch(peer))]
    peer.ask("good and bad", "Produce", **produce(*writes))
    read_back(peer, topic)


def damaged_batches(peer):
    good = batch(peer, 2)
    yield "bad checksum", batch(peer, crc=1)
    yield "empty", b""
    yield "cut short", good[:-1]
    yield "ten bytes", good[:10]
    yield "two batches", good + good
    yield "tiny length", batch(peer, length=5)
    yield "negative length", batch(peer, length=-1)
    yield "length inside the header", batch(peer, length=30)[:42]
    yield "magic 1", batch(peer, magic=1)
    yield "magic 3", batch(peer, magic=3)
    yield "base offset", batch(peer, base_offset=5)
    yield "control", batch(peer, attributes=records.CONTROL)
    yield "unknown codec", batch(peer, attributes=7)
    yield "count too high", batch(peer, 2, record_count=3)
    yield "count zero", batch(peer, record_count=0, last_offset_delta=-1, payload=b"")
    yield "record missing", batch(peer, 2, record_count=3, last_offset_delta=2)
    yield "record left over", batch(peer, 2, record_count=1, last_offset_delta=0)
    yield "garbled record", batch(peer, payload=b"\x7f" * 12)
    yield "no sequence", batch(peer, producer_id=5, producer_epoch=0)
    yield "too large", batch(peer, size=2100)
    yield "far future", batch(peer, delay_ms=DAY_MS)
    yield "far past", batch(peer, delay_ms=-2 * DAY_MS)
    yield "far future, gzip", batch(peer, delay_ms=DAY_MS, framing="gzip")
    yield "far future, three records", batch(peer, 3, delay_ms=DAY_MS)
    yield "far future, many records", batch(peer, 17, delay_ms=DAY_MS)
    for framing in ("gzip", "snappy", "lz4", "zstd"):
        yield f"does not decompress, {framing}", batch(peer, framing=framing, payload=b"junk" * 9)


@case("Produce")
def produce_damaged(peer):
    limits = {"max.message.bytes": 2000, "message.timestamp.before.max.ms": DAY_MS}
    topic = peer.topic("t", [1], [1], configs=limits)
    for label, data in damaged_batches(peer):
        write(peer, label, topic, data)
    write(peer, "bad checksum, acks=0", topic, batch(peer, crc=1), acks=0)
    good = (topic, 1, batch(peer))
    peer.ask("good beside corrupt", "Produce", **produce(good, (topic, 0, batch(peer, crc=1))))
    peer.ask("good beside empty", "Produce", **produce(good, (topic, 0, b"")))
    peer.ask("read back", "Fetch", **fetch(read(topic), read(topic, 1)))


@case()
def produce_oddities(peer):
    topic = peer.topic("deltas")
    skipping = records.record(b"a", 0) + records.record(b"b", 5)
    write(peer, "offset deltas skip", topic, batch(peer, 2, payload=skipping))

    topic = peer.topic("twice")
    peer.ask("partition twice", "Produce", **produce(*[(topic, 0, batch(peer))] * 2))

    topic = peer.topic("small", configs={"segment.bytes": MIB, "max.message.bytes": 2 * MIB})
    write(peer, "larger than a segment", topic, batch(peer, size=MIB))

    producer = {"producer_id": 1 << 40, "producer_epoch": 0, "base_sequence": 0}
    write(
        peer, "first, not from 0", peer.topic("new"), batch(peer, **producer | {"base_sequence": 3})
    )
    write(peer, "transactional, no id", topic, batch(peer, attributes=TRANSACTIONAL, **producer))
    write(peer, "producer id, no epoch", topic, batch(peer, **producer | {"producer_epoch": -1}))


@case("Produce")
def produce_idempotent(peer):
    topic = peer.topic("t")
    producer = new_producer(peer)

    def send(label, sequence, epoch=1, count=1):
        numbers = {"producer_id": producer, "producer_epoch": epoch, "base_sequence": sequence}
        write(peer, label, topic, batch(peer, count, **numbers))

    for sequence in range(7):
        send("in order", sequence)
    send("retry of the last", 6)
    send("retry of the fifth last", 2)
    send("retry of the sixth last", 1)
    send("overlap", 6, count=2)
    send("gap", 9)
    send("older epoch", 7, epoch=0)
    send("newer epoch, not from 0", 7, epoch=2)
    send("newer epoch", 0, epoch=2)
    send("retry from the older epoch", 6)
    producer = new_producer(peer)
    send("unknown producer, not from 0", 2**31 - 1)
    send("sequence wraps", 0)
    read_back(peer, topic)


@case("InitProducerId")
def init_producer_id(peer):
    def init(label, **fields):
        return peer.ask(label, "InitProducerId", **{"transactionalId": None} | fields)

    new_producer(peer)
    first = init("new").producerId
    init("another", transactionTimeoutMs=-5)
    init("again", producerId=first, producerEpoch=0)
    init("id alone", producerId=first)
    init("epoch alone", producerEpoch=0)
    init("empty transactional id", transactionalId="", transactionTimeoutMs=1000)
    init("transactional", transactionalId=peer.name("x"), transactionTimeoutMs=1000)
