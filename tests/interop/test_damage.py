"""Bytes rot in a node's files. What it serves afterwards, and what becomes of the files."""

import subprocess

import pytest

from harness.cluster import COMBINED
from harness.messages import Error
from harness.node import kill, stop
from harness.records import build, values_of

pytestmark = pytest.mark.klamm_only

VALUES = [b"record %03d " % number + b"." * 200 for number in range(100)]


def write_values(cluster, topic):
    with cluster.leader(topic).connect() as connection:
        for value in VALUES:
            assert connection.produce(topic, build([value])).error == Error.NONE


def spoil_record(segment, number):
    """Flips bytes inside the value, where only the batch's checksum can tell."""
    with segment.open("r+b") as file:
        data = file.read()
        at = data.index(VALUES[number]) + 50
        file.seek(at)
        file.write(bytes(byte ^ 0x10 for byte in data[at : at + 8]))


def consume(cluster, topic):
    """With librdkafka's defaults, under which it verifies no checksum."""
    command = ["kcat", "-b", cluster.bootstrap, "-t", topic.name, "-C", "-e", "-q"]
    return subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.splitlines()


def test_leader_with_flipped_bytes_serves_every_record_and_is_whole_again(trio):
    damaged = trio.nodes[0]
    topic = trio.create_topic(leader=damaged)
    write_values(trio, topic)
    (segment,) = damaged.segments(topic.name)
    stop(damaged)
    sound = segment.read_bytes()
    spoil_record(segment, 50)
    trio.start(damaged)

    # It is first among the replicas, so it leads again when its successor leaves.
    successor = trio.leader(topic)
    if successor is not damaged:
        stop(successor)
        trio.start(successor)
    assert trio.leader(topic) is damaged
    assert consume(trio, topic) == VALUES
    assert segment.read_bytes() == sound


def test_every_node_is_damaged_in_its_data_and_its_metadata(trio):
    topic = trio.create_topic()
    write_values(trio, topic)
    stop(*trio.nodes)
    sound = {}
    for node in trio.nodes:
        (segment,) = node.segments(topic.name)
        metadata = node.segments("__cluster_metadata")[0]
        sound |= {segment: segment.read_bytes(), metadata: metadata.read_bytes()[:2000]}
        spoil_record(segment, 25 * node.id)
        with metadata.open("r+b") as file:
            file.seek(600 * node.id - 500)
            file.write(b"rot")
    trio.start()
    for node in trio.nodes:
        with node.connect() as connection:
            trio.wait_for(
                f"{node} to serve all",
                lambda: values_of(connection.fetch(topic).records or b"") == VALUES,
            )
    for path, contents in sound.items():
        assert path.read_bytes().startswith(contents), path


@pytest.mark.parametrize("crashes", [False, True])
def test_every_replica_becomes_whole_with_nobody_reading(clusters, crashes):
    """The scrubber finds the damage under running nodes, and recovery does after a crash."""
    settings = {
        "log.flush.interval.messages": 1,
        "replica.high.watermark.checkpoint.interval.ms": 100,
        "klamm.scrub.interval.ms": 0 if crashes else 100,
    }
    cluster = clusters.new([COMBINED] * 3, settings)
    cluster.format()
    cluster.start()
    topic = cluster.create_topic()
    write_values(cluster, topic)
    points = [node.data / "recovery-point-offset-checkpoint" for node in cluster.nodes]
    line = f"{topic.name} 0 {len(VALUES)}\n"
    cluster.wait_for("the checkpoints", lambda: all(line in each.read_text() for each in points))
    if crashes:
        kill(*cluster.nodes)
    segments = [node.segments(topic.name)[0] for node in cluster.nodes]
    sound = segments[0].read_bytes()
    for node, segment in zip(cluster.nodes, segments, strict=True):
        spoil_record(segment, 33 * node.id)
    if crashes:
        cluster.start()
    cluster.wait_for("the repairs", lambda: all(each.read_bytes() == sound for each in segments))
    cluster.settle(topic)
    assert consume(cluster, topic) == VALUES


def test_only_copy_is_left_alone_until_the_operator_decides(clusters):
    single = clusters.new(["broker,controller"])
    single.format()
    single.start()
    (node,) = single.nodes
    topic, other = single.create_topic(), single.create_topic()
    write_values(single, topic)
    stop(node)
    (segment,) = node.segments(topic.name)
    spoil_record(segment, 50)
    spoilt = segment.read_bytes()
    single.start()

    with single.leader(other).connect() as connection:
        assert values_of(connection.fetch(topic).records) == VALUES[:50]
        assert connection.fetch(topic, 50).error == Error.KAFKA_STORAGE_ERROR
        assert values_of(connection.fetch(topic, 51).records) == VALUES[51:]
        single.wait_for("advice", lambda: "delete recovery-point-offset-checkpoint" in node.log())
        assert connection.produce(topic, build([b"x"])).error == Error.KAFKA_STORAGE_ERROR
        assert connection.produce(other, build([b"x"])).error == Error.NONE
    stop(node)
    assert segment.read_bytes() == spoilt

    (node.data / "recovery-point-offset-checkpoint").unlink()
    single.start()
    with single.leader(topic).connect() as connection:
        assert connection.produce(topic, build([b"x"])).base_offset == 50
