"""Real clients write with every codec while nodes die, and read everything back."""

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from clients import Confluent, Java, Kcat, Load, run
from harness import records
from harness.node import kill, stop
from harness.wire import Topic

EVERY_CLIENT = [
    pytest.param(Kcat(), id="kcat"),
    pytest.param(Confluent(), id="confluent"),
    pytest.param(Java(), id="java", marks=pytest.mark.java),
]


@pytest.mark.parametrize("client", EVERY_CLIENT)
def test_leader_is_killed_under_load(trio, client):
    """The victim also leads the quorum, so a new controller must be elected first."""
    victim = trio.active_controller()
    load = Load(client, trio, leader=victim)
    with load.running():
        kill(victim)
    load.check()
    trio.start(victim)
    load.wait_until_in_sync()
    load.check()


@pytest.mark.parametrize("client", EVERY_CLIENT)
def test_all_nodes_are_killed_under_load(trio, client):
    load = Load(client, trio)
    with load.running():
        kill(*trio.nodes)
        trio.start()
    load.check()


def test_rolling_restart_under_load(trio):
    load = Load(Confluent(), trio)
    with load.running():
        for node in trio.nodes:
            stop(node)
            trio.start(node)
            load.wait_until_in_sync()
    load.check()


def test_brokers_apart_from_their_controller(clusters):
    cluster = clusters.new(["controller", "broker", "broker"])
    controller, leader, _ = cluster.nodes
    cluster.format()
    cluster.start()
    load = Load(Kcat(), cluster, leader)
    with load.running():
        kill(controller)
        load.wait_for_progress()
        cluster.start(controller)
        kill(leader)
    load.check()
    cluster.delete_topic(load.topics["none"])


def test_kcat_keeps_keys_headers_and_nulls_in_a_topic_it_creates(single):
    kcat = ["kcat", "-b", single.bootstrap, "-t", single.new_topic_name(), "-Z"]
    run([*kcat, "-P", "-K", ":", "-H", "colour=red", "-z", "zstd"], "key:value\ngone:\n:keyless\n")
    lines = run([*kcat, "-C", "-e", "-X", "fetch.wait.max.ms=20", "-f", "%k %s %h\n"]).stdout
    assert lines == "key value colour=red\ngone NULL colour=red\nNULL keyless colour=red\n"


def test_librdkafka_looks_up_offsets(single, connection, topic):
    connection.produce(topic, records.build([b"a", b"b", b"c"], [1000, 3000, 2000]))
    query = run(["kcat", "-Q", "-b", single.bootstrap, "-t", f"{topic.name}:0:2000"])
    assert query.stdout == f"{topic.name} [0] offset 1\n"

    consumer = Consumer({"bootstrap.servers": single.bootstrap, "group.id": "never-joined"})
    try:
        (found,) = consumer.offsets_for_times([TopicPartition(topic.name, 0, 2000)], timeout=30)
        assert found.offset == 1
        assert consumer.get_watermark_offsets(found, timeout=30) == (0, 3)
    finally:
        consumer.close()


def test_confluent_creates_lists_and_deletes_a_topic(trio):
    name = trio.new_topic_name()
    admin = AdminClient({"bootstrap.servers": trio.bootstrap})
    admin.create_topics([NewTopic(name, 4, 3)], operation_timeout=30)[name].result()
    trio.settle(Topic(name))
    listing = admin.list_topics(timeout=30)
    assert (listing.cluster_id, sorted(listing.brokers)) == (trio.id, [1, 2, 3])
    assert sorted(listing.topics[name].partitions) == [0, 1, 2, 3]
    admin.delete_topics([name], operation_timeout=30)[name].result()
    trio.wait_for_removal(Topic(name))
