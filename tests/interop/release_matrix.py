"""klamm and Kafka's oldest and newest release as each other's controllers. Runs on demand."""

import pytest

from harness.node import kill, stop
from harness.programs import KAFKA_NEWEST, KAFKA_OLDEST, KAFKA_REFERENCE, Kafka
from levels import LACKING, MANY_SNAPSHOTS, METADATA_VERSION, Ledger, levels_of

pytestmark = [pytest.mark.java, pytest.mark.klamm_only]

LEVELS = {KAFKA_OLDEST: 25, KAFKA_REFERENCE: 29, KAFKA_NEWEST: 33}


def format_as(cluster, node, *options):
    tool = node.spawn([*node.implementation.format(node.config, cluster.id), *options])
    assert tool.wait() == 0, node.log()


def joinable(release):
    return () if release == KAFKA_OLDEST else LACKING


@pytest.mark.parametrize("release", [KAFKA_OLDEST, KAFKA_NEWEST])
def test_a_controller_is_taken_over_and_given_back(clusters, implementation, release):
    kafka = Kafka(version=release)
    cluster = clusters.new(["controller", "broker", "broker"], MANY_SNAPSHOTS, kafka)
    controller, ours, theirs = cluster.nodes
    ours.become(implementation)
    theirs.become(implementation)
    format_as(cluster, controller, *joinable(release))
    format_as(cluster, ours)
    format_as(cluster, theirs)
    theirs.become(kafka)
    cluster.start()
    assert levels_of(ours)[METADATA_VERSION] == LEVELS[release]
    ledger = Ledger(cluster)
    cluster.create_topic(partitions=40)
    ledger.extend()

    kill(controller)
    assert any(controller.data.glob("__cluster_metadata-0/*[1-9]*.checkpoint"))
    controller.become(implementation)
    cluster.start(controller)
    ledger.extend()
    stop(ours)
    cluster.start(ours)
    cluster.create_topic(partitions=40)

    stop(controller)
    controller.become(kafka)
    cluster.start(controller)
    ledger.extend()
    assert levels_of(theirs) == levels_of(ours)
    assert "fault" not in (controller.log() + theirs.log()).replace("default", "").lower().split()
