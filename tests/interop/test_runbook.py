"""Follows docs/migration.md on one Apache Kafka node that has share groups, and back again."""

import json
import re
import subprocess

import pytest

from groups import committed, coordinator
from harness import records
from harness.cluster import COMBINED
from harness.messages import Api
from harness.node import kill, stop
from harness.programs import Kafka
from test_adopt import MARK, TIMEOUT_S, check, refusal
from test_idempotence import Producer
from tools import Tools

pytestmark = [pytest.mark.java, pytest.mark.klamm_only]

OFFSETS = "__consumer_offsets"
GROUP_ID_NOT_FOUND = 69
SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.preallocate": "true",
    "log.segment.bytes": 1 << 20,
    "offsets.topic.segment.bytes": 1 << 20,
    "broker.session.timeout.ms": 6000,
}
EAGER_CLEANER = {
    "log.roll.ms": 1,
    "log.cleaner.backoff.ms": 50,
    "log.cleaner.min.cleanable.ratio": 0,
}

# Of the answers, only the error is read.
SHARE_HEARTBEAT = Api(
    "ShareGroupHeartbeat",
    key=76,
    versions=(1, 1),
    flexible_from=0,
    layout="""
    group string
    member_id string
    epoch int32
    rack string default=null
    topics []string default=null

    error int16
    """,
)
CONSUMER_HEARTBEAT = Api(
    "ConsumerGroupHeartbeat",
    key=68,
    versions=(0, 0),
    flexible_from=0,
    layout="""
    group string
    member_id string
    epoch int32
    instance_id string default=null
    rack string default=null
    rebalance_timeout_ms int32 default=60000
    topics []string default=null
    assignor string default=null
    owned []int32

    error int16
    """,
)
OFFSET_COMMIT = Api(
    "OffsetCommit",
    key=8,
    versions=(2, 2),
    flexible_from=8,
    layout="""
    group string
    generation int32 default=-1
    member_id string
    retention_ms int64 default=-1
    topics []struct
      name string
      partitions []struct
        index int32
        offset int64
        metadata string

    topics []struct
      name string
      partitions []struct
        index int32
        error int16
    """,
)


def heartbeat(cluster, api, group, topic):
    """Joins, and gives the error."""
    with coordinator(cluster, group).connect() as connection:
        connection.send(api, group=group, member_id="m" * 22, topics=[topic.name])
        return int.from_bytes(connection.receive_frame()[9:11], "big")


def commit(cluster, group, topic, offset):
    with coordinator(cluster, group).connect() as connection:
        topics = [{"name": topic.name, "partitions": [{"offset": offset}]}]
        return connection.call(OFFSET_COMMIT, group=group, topics=topics).topics[0].partitions[0]


def undecoded_records(klamm, node, group):
    """The last value of each of the group's keys that klamm has no schema for."""
    command = [klamm.path, "dump", "--json", node.data / f"{OFFSETS}-0"]
    lines = subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_S).stdout
    found = [each for each in map(json.loads, lines.splitlines()) if each["type"] == "record"]
    return {
        each["key"]: (each["offset"], each["value"])
        for each in found
        if "kind" not in each and group in each["key"]
    }


@pytest.fixture
def tools():
    tools = Tools()
    yield tools
    tools.close()


def test_the_remedies_work_and_share_groups_are_kept(clusters, implementation, tools):
    kafka = Kafka(overrides=())
    cluster = clusters.new([COMBINED], SETTINGS, kafka)
    (node,) = cluster.nodes
    cluster.format()
    cluster.start()
    topic = cluster.create_topic()
    with node.connect() as connection:
        assert not connection.produce(topic, records.build([b"before"])).error
    producer = Producer(cluster, cluster.create_topic())
    assert [producer.send(sequence) for sequence in (0, 2)] == [0, 2]
    for group in ("kept", "dropped"):
        cluster.wait_for(group, lambda g=group: not heartbeat(cluster, SHARE_HEARTBEAT, g, topic))

    obstacles = check(implementation, node)["obstacle"]
    assert set(obstacles) == {"share.version", "streams.version"}
    for remedy in obstacles.values():
        tools.run(*re.search(r"`kafka-(\w+)\.sh (.*?)`", remedy).groups())
    cluster.wait_for("the remedies", lambda: not check(implementation, node)["obstacle"])
    assert (
        "is in use"
        in subprocess.run(
            implementation.serve(node.config),
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
            check=False,
        ).stderr
    )

    kill(node)
    node.amend({"create.topic.policy.class.name": "org.example.Policy"})
    assert "cannot load Java classes" in refusal(implementation, node)
    node.configure(cluster.identity_of(node) | SETTINGS | EAGER_CLEANER)
    node.become(implementation)
    cluster.start()
    cluster.settle(topic)
    assert (node.data / MARK).exists()
    kept = undecoded_records(implementation, node, "kept")
    assert kept
    # The batch that Kafka acknowledged last is known again, and not written twice.
    assert [producer.send(sequence) for sequence in (2, 4)] == [2, 4]

    # An id stays the share group's until the operator deletes that.
    cluster.wait_for("a first commit", lambda: not commit(cluster, "idle", topic, 0).error)
    assert heartbeat(cluster, CONSUMER_HEARTBEAT, "dropped", topic) == GROUP_ID_NOT_FOUND
    tools.run(
        "consumer-groups", "--bootstrap-server", cluster.bootstrap, "--delete --group dropped"
    )
    assert heartbeat(cluster, CONSUMER_HEARTBEAT, "dropped", topic) == 0

    def has_been_compacted():
        assert not commit(cluster, "idle", topic, 1).error
        checkpoint = (node.data / "cleaner-offset-checkpoint").read_text()
        clean_end = re.search(rf"{OFFSETS} 0 (\d+)", checkpoint)
        return clean_end and int(clean_end[1]) > end

    # The cleaner may remove a segment between its listing and its reading.
    end = cluster.wait_for("the log", lambda: records.split(node.stored(OFFSETS)))[-1].base_offset
    cluster.wait_for("a compaction", has_been_compacted)
    stop(node)
    assert undecoded_records(implementation, node, "kept") == kept

    node.become(kafka)
    cluster.start()
    assert not (node.data / MARK).exists()
    assert [producer.send(sequence) for sequence in (4, 6)] == [4, 6]  # And the reverse.
    assert committed(cluster, "idle", topic, 1) == [1]
    listing = tools.run("groups", "--bootstrap-server", cluster.bootstrap, "--list")
    assert re.search(r"kept +Share", listing)
    assert re.search(r"dropped +Consumer", listing)
    with node.connect() as connection:
        cluster.settle(topic)
        assert records.values_of(connection.fetch(topic).records) == [b"before"]
