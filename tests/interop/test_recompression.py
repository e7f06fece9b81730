"""A topic's compression.type decides the codec in which its batches are stored."""

import pytest

from clients import Confluent, Java, Kcat, read, value_at
from harness import records
from harness.messages import Error

EVERY_CLIENT = [
    pytest.param(Kcat(), id="kcat"),
    pytest.param(Confluent(), id="confluent"),
    pytest.param(Java(), id="java", marks=pytest.mark.java),
]
LZ4_FLAGS_POSITION, LZ4_INDEPENDENT_BLOCKS = 4, 0x20


@pytest.mark.parametrize("client", EVERY_CLIENT)
def test_client_reads_what_the_broker_recompressed(single, connection, client):
    values = [value_at(offset) for offset in range(1000)]  # Several blocks of lz4 and snappy.
    batch = records.build([value.encode() for value in values], framing="gzip")
    settings = {codec: codec.replace("none", "uncompressed") for codec in records.CODECS}
    topics = []
    for codec, setting in settings.items():
        topics.append(single.create_topic(configs={"compression.type": setting}))
        assert connection.produce(topics[-1], batch).error == Error.NONE
        (stored,) = records.split(connection.fetch(topics[-1]).records)
        assert stored.codec == codec
        if codec == "lz4":
            assert stored.payload[LZ4_FLAGS_POSITION] & LZ4_INDEPENDENT_BLOCKS
    assert read(client, single, topics) == {topic.name: values for topic in topics}


@pytest.mark.parametrize(
    ("codec", "low", "high"), [("gzip", 1, 9), ("lz4", 9, 17), ("zstd", -50, 12)]
)
def test_a_higher_level_stores_less(single, connection, codec, low, high):
    batch = records.build([b"%d apples, %d pears" % (i * i % 977, i % 89) for i in range(2000)])
    sizes = []
    for level in (low, high):
        configs = {"compression.type": codec, f"compression.{codec}.level": level}
        topic = single.create_topic(configs=configs)
        assert connection.produce(topic, batch).error == Error.NONE
        sizes.append(len(connection.fetch(topic).records))
    assert sizes[1] < sizes[0] < len(batch)


def test_size_limit_applies_to_the_recompressed_batch(single, connection):
    configs = {"compression.type": "uncompressed", "max.message.bytes": 1000}
    topic = single.create_topic(configs=configs)
    batch = records.build([bytes(2000)], framing="gzip")
    assert connection.produce(topic, batch).error == Error.MESSAGE_TOO_LARGE
    assert connection.list_offset(topic).offset == 0


def test_recompressed_batch_keeps_its_producer_and_gets_log_append_time(single, connection):
    configs = {"compression.type": "gzip", "message.timestamp.type": "LogAppendTime"}
    topic = single.create_topic(configs=configs)
    producer = {"producer_id": 7, "producer_epoch": 1, "base_sequence": 0}
    batch = records.build([b"a", b"b"], [5, 6], framing="lz4", **producer)
    before = records.now_ms()
    assert [connection.produce(topic, batch).base_offset for _ in range(2)] == [0, 0]
    (stored,) = records.split(connection.fetch(topic).records)
    assert (stored.codec, stored.values(), stored.producer_id) == ("gzip", [b"a", b"b"], 7)
    assert stored.attributes & records.LOG_APPEND_TIME
    assert before <= stored.max_timestamp <= records.now_ms()
