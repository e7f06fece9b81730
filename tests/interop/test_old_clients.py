"""Clients and files from before Kafka 0.11. Under --broker=kafka the broker is Kafka 3.9."""

import os
import re
import struct
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from clients import run
from harness import message_sets, records
from harness.cluster import COMBINED
from harness.message_sets import OldMessage
from harness.messages import Api, Error
from harness.node import kill, stop
from harness.programs import INTEROP, KAFKA_3, Kafka
from harness.wire import HOST, frame, only_partition, request_header
from relay import Relays

MIB = 1 << 20
PATIENCE_MS = 60000
# Each with the version of Produce and of Fetch that kafka-python then speaks.
LEVELS = [
    (0, 8, 2),  # 0 and 0
    (0, 9),  # 1 and 1
    (0, 10),  # 2 and 2
    (0, 10, 1),  # 2 and 3
]
CODECS = [None, "gzip", "snappy", "lz4"]

PRODUCE_V0 = Api(
    "Produce",
    key=0,
    versions=(0, 0),
    flexible_from=9,
    layout="""
    acks int16 default=-1
    timeout_ms int32 default=30000
    topics []struct
      name string
      partitions []struct
        index int32
        records bytes

    topics []struct
      name string
      partitions []struct
        index int32
        error int16
        base_offset int64
    """,
)
FETCH_V0 = Api(
    "Fetch",
    key=1,
    versions=(0, 0),
    flexible_from=12,
    layout="""
    replica_id int32 default=-1
    max_wait_ms int32
    min_bytes int32 default=1
    topics []struct
      name string
      partitions []struct
        index int32
        offset int64
        max_bytes int32 default=104857600

    topics []struct
      name string
      partitions []struct
        index int32
        error int16
        high_watermark int64
        records bytes
    """,
)


def one_partition(topic, **fields):
    return [{"name": topic.name, "partitions": [fields]}]


@pytest.fixture
def server(clusters):
    implementation = Kafka(version=KAFKA_3) if clusters.implementation.name == "kafka" else None
    settings = {"group.initial.rebalance.delay.ms": 0, "offsets.topic.replication.factor": 1}
    cluster = clusters.new([COMBINED], settings, implementation)
    cluster.format()
    cluster.start()
    return cluster


def write_in_every_codec(cluster, topic, level, value):
    """Returns the offset, key and value of each record."""
    written = []
    for codec in CODECS:
        options = {"api_version": level, "compression_type": codec, "linger_ms": PATIENCE_MS}
        with closing(KafkaProducer(bootstrap_servers=cluster.bootstrap, **options)) as producer:
            pairs = [(None, value), (b"key", None), (b"", f"{codec}".encode() * 500)]
            futures = [producer.send(topic.name, each, key, partition=0) for key, each in pairs]
            producer.flush()
            written += [(f.get().offset, *pair) for f, pair in zip(futures, pairs, strict=True)]
    return written


def test_kafka_python_reads_at_each_level_what_it_wrote_at_any(server):
    topic = server.create_topic()
    place = TopicPartition(topic.name, 0)
    written = []
    for level in [*LEVELS, (2, 5)]:
        written += write_in_every_codec(server, topic, level, str(level).encode())
    assert [offset for offset, _, _ in written] == list(range(len(written)))

    for level in [*LEVELS, (2, 5)]:
        options = {
            "bootstrap_servers": server.bootstrap,
            "api_version": level,
            "group_id": f"group{level}",
            "auto_offset_reset": "earliest",
            "consumer_timeout_ms": PATIENCE_MS,
            "fetch_max_wait_ms": 10,
            "retry_backoff_ms": 10,
        }
        with closing(KafkaConsumer(topic.name, **options)) as consumer:
            read = [next(consumer) for _ in written]
            assert [(each.offset, each.key, each.value) for each in read] == written, level
            assert consumer.end_offsets([place]) == {place: len(written)}
            consumer.commit()
        if level >= (0, 10):
            without_time = 2 * len(written) // (len(LEVELS) + 1)
            assert [each.timestamp > 0 for each in read] == [
                each.offset >= without_time for each in read
            ]
        with closing(KafkaConsumer(**options)) as consumer:
            assert consumer.committed(place) == len(written), level


@pytest.mark.java
def test_debians_sarama_at_its_defaults(server, tmp_path):
    program = tmp_path / "old-sarama"
    variables = ["GO111MODULE=off", "GOPATH=/usr/share/gocode", "CGO_ENABLED=0"]
    source = INTEROP / "old_sarama/main.go"
    run(["env", *variables, "go", "build", "-gcflags=all=-N -l", "-o", program, source])
    topic = server.create_topic()
    with server.nodes[0].connect() as connection:
        for framing in ("none", "gzip"):
            connection.produce(topic, records.build([framing.encode()], framing=framing), version=9)
    own = [f"{codec}-{i}" for codec in ("none", "gzip", "snappy") for i in range(3)]
    expected = [f"{offset} {value}" for offset, value in enumerate(["none", "gzip", *own])]
    output = run([program, server.bootstrap, topic.name]).stdout
    assert output.splitlines() == [*expected, "committed 11"]


@pytest.mark.klamm_only
def test_old_requests_are_forwarded_in_versions_that_kafka_4_has(clusters):
    authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
    settings = {"authorizer.class.name": authorizer, "super.users": "User:ANONYMOUS"}
    cluster = clusters.new(["controller", "broker"], settings)
    controller, broker = cluster.nodes
    topic = text("old") + struct.pack(">ihii", 1, 1, 0, 0)
    acl = b"\2" + text("old") + text("User:a") + text("*") + b"\3\3"
    one, no_wait, timeout = (struct.pack(">i", each) for each in (1, 0, PATIENCE_MS))
    fine, null = (struct.pack(">h", each) for each in (Error.NONE, -1))
    removed = no_wait + one + fine + null + one + fine + null + acl
    # A key, an old version, its body and its answer, and the oldest version of Kafka 4.
    exchanges = [
        (19, 1, one + topic + timeout + b"\1", one + text("old") + fine + null, 2),
        (19, 0, one + topic + timeout, one + text("old") + fine, 2),
        (20, 0, one + text("old") + timeout, one + text("old") + fine, 1),
        (30, 0, one + acl, no_wait + one + fine + null, 1),
        (31, 0, one + acl, removed, 1),
    ]
    heard = bytearray()
    with closing(Relays()) as relays:
        port = relays.add(controller.controller_port, heard)
        steady = {"broker.session.timeout.ms": 30_000, "controller.quorum.fetch.timeout.ms": 30_000}
        controller.amend(steady)
        broker.amend(steady | {"controller.quorum.voters": f"{controller.id}@{HOST}:{port}"})
        cluster.format()
        cluster.start()
        with broker.connect() as connection:
            for key, version, body, answer, forwarded in exchanges:
                heard.clear()
                connection.socket.sendall(frame(request_header(key, version) + body))
                assert connection.receive_frame()[4:] == answer
                assert request_header(key, forwarded) in heard
        stop(broker)


def text(value):
    return struct.pack(">h", len(value)) + value.encode()


def resident_mib(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024


@pytest.mark.klamm_only
def test_consumers_that_never_read_hold_bounded_memory_and_lose_their_connections(server):
    (node,) = server.nodes
    topic = server.create_topic()
    message = OldMessage(os.urandom(MIB // 2), magic=0).encode()
    with node.connect() as connection, ExitStack() as idlers:
        for _ in range(40):
            reply = connection.call(PRODUCE_V0, topics=one_partition(topic, records=message))
            assert only_partition(reply).error == Error.NONE
        messages = only_partition(connection.call(FETCH_V0, topics=one_partition(topic))).records
        assert 7 * MIB < len(messages) < 9 * MIB

        # Their replies would take 640 MiB.
        for _ in range(80):
            idler = idlers.enter_context(node.connect())
            idler.send(FETCH_V0, topics=one_partition(topic))
        assert records.split(connection.fetch(topic).records)[0].base_offset == 0
        server.wait_for("a slow reader's end", lambda: "converted messages" in node.log(), 120)
        if b"Sanitizer" not in node.implementation.path.read_bytes():
            assert resident_mib(node) < 400
    with node.connect() as connection:
        reply = connection.call(FETCH_V0, topics=one_partition(topic, offset=39))
        assert [each.offset for each in message_sets.split(only_partition(reply).records)] == [39]


@pytest.mark.klamm_only
@pytest.mark.parametrize(("magic", "framing"), [(0, "none"), (1, "gzip")])
@pytest.mark.parametrize("state", ["synced", "unsynced", "deleted"])
def test_old_messages_on_disk_stop_the_start_and_stay(server, state, magic, framing):
    """The log is as an upgraded Kafka has it: two messages, a batch, and an epoch for the batch."""
    (node,) = server.nodes
    topic = server.create_topic()
    with node.connect() as connection:
        for values in ([b"a", b"b"], [b"c"]):
            connection.produce(topic, records.build(values))
    if state == "deleted":
        with node.connect() as connection:
            assert connection.delete_records(topic, 2).error == Error.NONE
    (kill if state == "unsynced" else stop)(node)

    (segment,) = node.segments(topic.name)
    old = bytearray(message_sets.build([OldMessage(b"a", magic), OldMessage(b"b", magic)], framing))
    if framing != "none":
        old[:8] = struct.pack(">q", 1)
    segment.write_bytes(old + records.split(segment.read_bytes())[1].encode())
    for path in [*segment.parent.glob("*.sum"), *segment.parent.glob("*index")]:
        path.unlink()
    (segment.parent / "leader-epoch-checkpoint").write_text("0\n1\n0 2\n")
    before = {path.name: path.read_bytes() for path in segment.parent.iterdir()}

    check = [node.implementation.path, "check", node.data]
    assert b"format v0 or v1" in subprocess.run(check, capture_output=True, check=False).stdout
    node.start()
    assert node.wait() == 1
    assert re.search(rf"{segment}: byte 0 .* format v{magic}.* untouched", node.log())
    assert {path.name: path.read_bytes() for path in segment.parent.iterdir()} == before
