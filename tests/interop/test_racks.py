"""Consumers read from the replica in their own rack (KIP-392)."""

import json
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness.cluster import COMBINED
from harness.messages import FETCH, Error
from harness.records import build
from harness.wire import only_partition

SELECTOR = "org.apache.kafka.common.replica.RackAwareReplicaSelector"


def two_racks(clusters, settings, follower_settings=None):
    """A topic that is led from rack 1 and followed from rack 2."""
    cluster = clusters.new([COMBINED, "broker"], {"replica.selector.class": SELECTOR} | settings)
    for node in cluster.nodes:
        node.config.write_text(f"{node.config.read_text()}broker.rack=rack-{node.id}\n")
    cluster.node(2).amend(follower_settings or {})
    cluster.format()
    cluster.start()
    return cluster, cluster.create_topic(leader=cluster.node(1))


def test_a_consumer_reads_from_the_broker_in_its_rack(clusters):
    cluster, topic = two_racks(clusters, {})
    values = [bytes([i]) * 10_000 for i in range(20)]
    with cluster.node(1).connect() as connection:
        assert connection.produce(topic, build(values)).error == Error.NONE

    def broker_that_serves(rack):
        reports = []
        consumer = Consumer(
            {
                "bootstrap.servers": cluster.bootstrap,
                "group.id": "never-joined",
                "enable.auto.commit": False,
                "client.rack": rack,
                "fetch.wait.max.ms": 20,
                "statistics.interval.ms": 50,
                "stats_cb": lambda text: reports.append(json.loads(text)),
            }
        )

        def busy_brokers():
            consumer.poll(0.05)
            brokers = reports[-1]["brokers"].values() if reports else []
            return [each["nodeid"] for each in brokers if each["rxbytes"] > 200_000]

        try:
            consumer.assign([TopicPartition(topic.name, 0, 0)])
            assert [each.value() for each in consumer.consume(len(values), 30)] == values
            (node_id,) = cluster.wait_for("the client's statistics", busy_brokers)
        finally:
            consumer.close()
        return node_id

    assert [broker_that_serves(rack) for rack in ("rack-2", "rack-1", "elsewhere")] == [2, 1, 1]


@pytest.mark.klamm_only
def test_a_follower_learns_the_watermark_without_waiting_out_its_fetch(clusters):
    cluster, topic = two_racks(clusters, {"replica.fetch.wait.max.ms": 20_000})
    with cluster.node(1).connect() as leader, cluster.node(2).connect() as follower:
        for end in range(1, 4):
            assert leader.produce(topic, build([b"a"])).error == Error.NONE
            deadline = time.monotonic() + 5
            while follower.fetch(topic).high_watermark < end:
                assert time.monotonic() < deadline


@pytest.mark.klamm_only
def test_a_consumer_is_not_sent_to_a_follower_that_has_deleted_its_offset(clusters):
    forgetful = {"log.retention.ms": 1, "log.retention.check.interval.ms": 50}
    cluster, topic = two_racks(clusters, {}, forgetful)
    with cluster.node(1).connect() as leader, cluster.node(2).connect() as follower:

        def fetch(offset):
            topics = [topic.entry({"offset": offset})]
            return only_partition(leader.call(FETCH, topics=topics, rack="rack-2"))

        assert leader.produce(topic, build([b"a"])).error == Error.NONE
        cluster.wait_for(
            "the follower's retention",
            lambda: follower.fetch(topic).error == Error.OFFSET_OUT_OF_RANGE,
        )
        cluster.wait_for("the leader to serve offset 0", lambda: fetch(0).records)
        assert fetch(1).preferred_read_replica == 2
