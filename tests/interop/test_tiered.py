"""A topic that Kafka's controller has made tiered, as klamm's brokers meet it."""

import re
import shutil

import pytest

from harness import records
from harness.node import stop
from harness.voters import format_node
from levels import ALTER_CONFIGS
from test_adopt import TOPIC, append_metadata, check, setting

pytestmark = pytest.mark.klamm_only

EARLIEST = -2
SETTINGS = {
    "log.retention.check.interval.ms": 50,
    "broker.heartbeat.interval.ms": 100,
    "broker.session.timeout.ms": 2000,  # A refused start leaves a session to run out.
}


def complaints(node):
    return re.findall(r"topic (\S+): (It is tiered.*`\.)", node.log())


def test_a_tiered_topic_is_reported_kept_and_refused(clusters, implementation):
    cluster = clusters.new(["controller", "broker", "broker"], SETTINGS)
    controller, steady, restarted = cluster.nodes
    cluster.format()
    cluster.start()
    tiered, plain = (cluster.create_topic(leader=steady) for _ in range(2))

    def produce(topic):
        with cluster.leader(topic).connect() as connection:
            assert not connection.produce(topic, records.build([b"value"])).error

    def start_of(topic):
        with cluster.leader(topic).connect() as connection:
            return connection.list_offset(topic, EARLIEST).offset

    produce(tiered)
    stop(controller)
    append_metadata(
        controller,
        setting(TOPIC, tiered.name, "remote.storage.enable", "TRUE"),
        setting(TOPIC, plain.name, "remote.storage.enable", "false"),
        *(
            setting(TOPIC, topic.name, key, "1")
            for topic in (tiered, plain)
            for key in ("retention.ms", "retention.bytes")
        ),
    )
    cluster.start(controller)
    for end in (1, 2):  # A whole round of retention lies between the two.
        produce(plain)
        cluster.wait_for("retention", lambda end=end: start_of(plain) == end)
    assert start_of(tiered) == 0

    cluster.wait_for("the error", lambda: complaints(restarted))
    stop(restarted)
    advice = check(implementation, restarted)["obstacle"][f"topic {tiered.name}"]
    expected = [(tiered.name, advice.replace(f"127.0.0.1:{restarted.port}", "HOST:PORT"))]
    assert complaints(steady) == complaints(restarted) == expected

    for is_fresh in (False, True):
        if is_fresh:
            shutil.rmtree(restarted.data)
            format_node(cluster, restarted)
        restarted.log_path.write_text("")
        restarted.start()
        assert restarted.wait() == 1
        assert complaints(restarted) == expected
        assert "is ready" not in restarted.log()

    pairs = re.search(r"--add-config (\S+)`", advice)[1].split(",")
    configs = [dict(zip(("name", "value"), pair.split("="), strict=True)) for pair in pairs]
    with steady.connect() as connection:
        resources = [{"type": TOPIC, "name": tiered.name, "configs": configs}]
        assert not connection.call(ALTER_CONFIGS, resources=resources).results[0].error
    restarted.log_path.write_text("")
    cluster.start(restarted)
    cluster.wait_for("retention to resume", lambda: start_of(tiered) == 1)
    assert not complaints(restarted)
