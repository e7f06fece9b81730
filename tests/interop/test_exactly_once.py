"""Kafka Streams, librdkafka, Connect and MirrorMaker, on transactions."""

import contextlib
import json
import sys
import urllib.request

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from applications import (
    PARTITIONS,
    PATIENCE_S,
    Application,
    begin_with,
    client_settings,
    flowing,
    read_all,
    transactional_producer,
)
from clients import TIMEOUT_S
from conftest import REPLICATED
from harness.cluster import COMBINED
from harness.node import free_port, kill
from harness.programs import INTEROP, java
from harness.wire import HOST, Topic

pytestmark = pytest.mark.java

BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"


def start_cluster(clusters, size):
    settings = {
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "offsets.topic.num.partitions": size,
        "offsets.topic.replication.factor": size,
        "transaction.state.log.num.partitions": size,
        "transaction.state.log.replication.factor": size,
        "transaction.state.log.min.isr": min(size, 2),
    }
    cluster = clusters.new([COMBINED] * size, settings | (REPLICATED if size > 1 else {}))
    cluster.format()
    cluster.start()
    return cluster


def settle_everything(cluster):
    """So that the next kill leaves every partition two replicas in sync."""
    admin = AdminClient(client_settings(cluster))

    def is_in_sync():
        topics = admin.list_topics(timeout=TIMEOUT_S).topics.values()
        states = [state for topic in topics for state in topic.partitions.values()]
        return all(len(state.isrs) == len(state.replicas) for state in states)

    cluster.wait_for("every replica to be in sync", is_in_sync, PATIENCE_S)


def kill_in_turn(cluster, nodes, flow, application):
    for node in nodes:
        flow.advance(application)
        kill(node)
        flow.advance(application)
        cluster.start(node)
        settle_everything(cluster)
    flow.advance(application)


def write_settings(path, settings):
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


def test_streams_counts_exactly_while_brokers_are_killed(clusters, tmp_path):
    cluster = start_cluster(clusters, 3)
    source, target = (cluster.create_topic(PARTITIONS).name for _ in range(2))
    command = [*java(str(INTEROP / "Counts.java")), cluster.bootstrap, source, target, tmp_path]
    with Application(command, tmp_path) as streams, flowing(cluster, source, target) as flow:
        kill_in_turn(cluster, cluster.nodes, flow, streams)
        flow.check(streams)


def test_librdkafka_copies_exactly_once_while_brokers_are_killed(clusters, tmp_path):
    cluster = start_cluster(clusters, 3)
    source, target = (cluster.create_topic(PARTITIONS).name for _ in range(2))
    command = [sys.executable, INTEROP / "confluent_pipeline.py", cluster.bootstrap, source, target]
    with Application(command, tmp_path) as pipeline, flowing(cluster, source, target) as flow:
        kill_in_turn(cluster, cluster.nodes, flow, pipeline)
        pipeline.kill()
        pipeline.start()
        flow.advance(pipeline)
        flow.check(pipeline)
        written = read_all(cluster, target, "read_uncommitted")
        assert sum(map(len, written.values())) > len(flow.fed), "nothing was aborted"


def once_coordinated(cluster, action):
    """librdkafka passes on the errors of a coordinator that is not ready."""

    def attempt():
        with contextlib.suppress(KafkaException):
            return action()
        return None

    return cluster.wait_for("the group's coordinator", attempt, PATIENCE_S)


def put_connector(url, settings):
    request = urllib.request.Request(
        f"{url}/connectors/copy/config",
        json.dumps(settings).encode(),
        {"Content-Type": "application/json"},
        method="PUT",
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60):
        return True


def test_connect_runs_an_exactly_once_source(clusters, tmp_path):
    cluster = start_cluster(clusters, 3)
    source = cluster.create_topic(PARTITIONS).name
    target = f"in.{source}"
    admin = AdminClient(client_settings(cluster))
    admin.create_topics([NewTopic(target, PARTITIONS, 3)])[target].result(TIMEOUT_S)
    cluster.settle(Topic(target))

    url = f"http://{HOST}:{free_port()}"
    worker_settings = {
        "bootstrap.servers": cluster.bootstrap,
        "listeners": url,
        "group.id": "connect",
        "exactly.once.source.support": "enabled",
        "plugin.discovery": "service_load",
        "key.converter": BYTES,
        "value.converter": BYTES,
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 500,
        "scheduled.rebalance.max.delay.ms": 0,
        **{f"{kind}.storage.topic": f"connect-{kind}" for kind in ("config", "offset", "status")},
        **{f"{kind}.storage.partitions": 2 for kind in ("offset", "status")},
    }
    connector_settings = {
        "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
        "exactly.once.support": "required",
        "topics": source,
        "source.cluster.alias": "in",
        "target.cluster.alias": "out",
        "source.cluster.bootstrap.servers": cluster.bootstrap,
        "target.cluster.bootstrap.servers": cluster.bootstrap,
        "source.consumer.isolation.level": "read_committed",
        "sync.topic.acls.enabled": "false",
    }
    path = write_settings(tmp_path / "worker.properties", worker_settings)
    command = [*java("org.apache.kafka.connect.cli.ConnectDistributed"), path]
    with Application(command, tmp_path) as worker, flowing(cluster, source, target) as flow:
        cluster.wait_for("the worker", lambda: put_connector(url, connector_settings), PATIENCE_S)
        kill_in_turn(cluster, cluster.nodes[:1], flow, worker)
        worker.kill()
        worker.start()
        flow.advance(worker)
        flow.check(worker)


def test_mirror_maker_copies_records_settings_and_offsets(clusters, tmp_path):
    near, far = start_cluster(clusters, 1), start_cluster(clusters, 1)
    topic = near.create_topic(configs={"retention.ms": 123456789}).name
    producer = transactional_producer(near, "writer")
    begin_with(producer, topic, -1, -2)
    producer.abort_transaction(TIMEOUT_S)
    begin_with(producer, topic, 1, 2, 3)  # At offsets 3 to 5.
    producer.commit_transaction(TIMEOUT_S)
    readers = [Consumer(client_settings(each) | {"group.id": "readers"}) for each in (near, far)]
    position = [TopicPartition(topic, 0, 4)]
    once_coordinated(near, lambda: readers[0].commit(offsets=position, asynchronous=False))

    internal_topics = ("checkpoints.topic", "heartbeats.topic", "offset-syncs.topic")
    stores = ("config.storage", "offset.storage", "status.storage")
    settings = {
        "clusters": "near,far",
        "near.bootstrap.servers": near.bootstrap,
        "far.bootstrap.servers": far.bootstrap,
        "near->far.enabled": "true",
        "far->near.emit.heartbeats.enabled": "false",
        "near.consumer.isolation.level": "read_committed",
        "plugin.discovery": "service_load",
        "far.plugin.discovery": "service_load",
        "sync.topic.acls.enabled": "false",
        "sync.group.offsets.enabled": "true",
        "offset.lag.max": 0,
        "replication.factor": 1,
        **{f"{name}.replication.factor": 1 for name in (*internal_topics, *stores)},
        **{f"{name}.interval.seconds": 1 for name in ("emit.checkpoints", "sync.group.offsets")},
    }
    path = write_settings(tmp_path / "mirror.properties", settings)
    copy = f"near.{topic}"
    with Application([*java("org.apache.kafka.connect.mirror.MirrorMaker"), path], tmp_path) as mm:

        def has_translated_the_offset():
            mm.check_is_running()
            asked = [TopicPartition(copy, 0)]
            (found,) = once_coordinated(far, lambda: readers[1].committed(asked, TIMEOUT_S))
            return found.offset == 1

        far.wait_for("the group's offset", has_translated_the_offset, PATIENCE_S)
        far.wait_for(
            "the records", lambda: read_all(far, copy, "read_uncommitted") == {"k": [1, 2, 3]}
        )
    admin = AdminClient(client_settings(far))
    (described,) = admin.describe_configs([ConfigResource("topic", copy)]).values()
    assert described.result(TIMEOUT_S)["retention.ms"].value == "123456789"
    for reader in readers:
        reader.close()
