"""Feature levels: choosing them, changing them, and what the later ones bring."""

import pytest

from harness.cluster import COMBINED
from harness.node import kill, stop
from harness.programs import KAFKA_NEWEST, Kafka
from harness.voters import format_node
from levels import (
    LACKING,
    MANY_SNAPSHOTS,
    METADATA_VERSION,
    PATIENT,
    WITH_ACLS,
    Ledger,
    await_own_snapshot,
    check_cordons,
    check_rules_of_levels,
    levels_of,
    newest_snapshot,
    set_level,
)

pytestmark = pytest.mark.klamm_only


def test_levels_change_by_kafkas_rules(clusters):
    cluster = clusters.new([COMBINED], WITH_ACLS)
    cluster.format("--release-version", "4.0-IV0")
    cluster.start()
    check_rules_of_levels(cluster)


def test_cordoned_directories_take_no_new_replicas(clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    node.amend({"log.dirs": f"{node.data},{node.directory / 'second'}"})
    cluster.format("--release-version", "4.3")
    cluster.start()
    check_cordons(cluster, node)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--release-version", "3.9"], "klamm has 4.0-IV0 to 4.4-IV2"),
        (["--feature", "share.version=1"], "does not support that level"),
        (["--feature", "metadata.version=34"], "does not support that level"),
        (["--feature", "colour=1"], "must be a feature and a level"),
        (["-r", "4.1", "-f", "metadata.version=25"], "not both"),
        (["-r", "4.0-IV0", "-f", "eligible.leader.replicas.version=1"], "4.0-IV1 or later"),
    ],
)
def test_format_refuses_levels_that_klamm_lacks(clusters, options, complaint):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    assert node.spawn([*node.implementation.format(node.config, cluster.id), *options]).wait() == 1
    assert complaint in node.log()
    assert not (node.data / "meta.properties").exists()


def test_a_cluster_is_upgraded_from_the_oldest_level_to_the_newest(clusters):
    cluster = clusters.new([COMBINED] * 3, MANY_SNAPSHOTS)
    cluster.format("--release-version", "4.0-IV0")
    cluster.start()
    assert levels_of(cluster.nodes[0]) == {METADATA_VERSION: 22, "group.version": 1}
    ledger = Ledger(cluster)
    for level in (25, 30, 33):
        ledger.extend()
        set_level(cluster, METADATA_VERSION, level)
        controller = cluster.active_controller()
        stop(controller)
        cluster.start(controller)
    ledger.extend()


@pytest.mark.java
def test_the_newest_java_controller_is_taken_over_and_given_back(clusters, implementation):
    kafka = Kafka(version=KAFKA_NEWEST)
    cluster = clusters.new(["controller", "broker"], PATIENT, kafka)
    controller, broker = cluster.nodes
    broker.become(implementation)
    format_node(cluster, controller, *LACKING)
    format_node(cluster, broker)
    cluster.start()
    assert levels_of(broker)[METADATA_VERSION] == 33
    ledger = Ledger(cluster)
    inherited = 0
    for successor in (implementation, kafka):
        cluster.create_topic(partitions=20)
        ledger.extend()
        await_own_snapshot(cluster, controller, inherited)
        kill(controller)
        inherited = newest_snapshot(controller)
        controller.become(successor)
        cluster.start(controller)
        cluster.active_controller()
    ledger.extend()
