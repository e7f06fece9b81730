"""klamm and other releases of Kafka as each other's controllers. It runs on demand:

./build.sh conformance migrations
"""

import re

import pytest

from harness.cluster import COMBINED
from harness.node import kill, stop
from harness.programs import KAFKA_NEWEST, KAFKA_OLDEST, Kafka
from harness.voters import format_node, initial_controllers, use_bootstrap_servers
from levels import (
    LACKING,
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

pytestmark = [pytest.mark.java, pytest.mark.klamm_only]

LEVELS = {KAFKA_OLDEST: 25, KAFKA_NEWEST: 33}


def assert_no_faults(*nodes):
    """Kafka goes on after some metadata that it cannot apply, and only logs it."""
    for node in nodes:
        assert not re.search(r"Encountered .*fault|UnsupportedVersionException", node.log()), node


@pytest.mark.parametrize("release", [KAFKA_OLDEST, KAFKA_NEWEST])
def test_a_controller_is_taken_over_and_given_back(clusters, implementation, release):
    cluster = clusters.new(["controller", "broker", "broker"], PATIENT, implementation)
    controller, ours, theirs = cluster.nodes
    kafka = Kafka(version=release)
    controller.become(kafka)
    format_node(cluster, controller, *(LACKING if release == KAFKA_NEWEST else ()))
    format_node(cluster, ours)
    format_node(cluster, theirs)
    theirs.become(kafka)
    cluster.start()
    assert levels_of(ours)[METADATA_VERSION] == LEVELS[release]
    ledger = Ledger(cluster)
    inherited = 0
    for end, successor in ((kill, implementation), (stop, kafka)):
        cluster.create_topic(partitions=20)
        ledger.extend()
        await_own_snapshot(cluster, controller, inherited)
        end(controller)
        inherited = newest_snapshot(controller)
        controller.become(successor)
        cluster.start(controller)
        cluster.active_controller()
    ledger.extend()
    assert levels_of(theirs) == levels_of(ours)
    assert_no_faults(controller, theirs)


def test_java_brokers_follow_an_upgrade_under_a_klamm_controller(clusters, implementation):
    cluster = clusters.new([COMBINED, "broker"], PATIENT, implementation)
    theirs = cluster.nodes[1]
    cluster.format("--release-version", "4.0-IV0")
    theirs.become(Kafka(version=KAFKA_OLDEST))
    cluster.start()
    ledger = Ledger(cluster)
    ledger.extend()
    set_level(cluster, METADATA_VERSION, 25)
    with pytest.raises(AssertionError, match="broker 2 does not support"):
        set_level(cluster, METADATA_VERSION, 26)

    stop(theirs)
    theirs.become(Kafka(version=KAFKA_NEWEST))
    cluster.start(theirs)
    for level in (29, 33):
        set_level(cluster, METADATA_VERSION, level)
        ledger.extend()
    assert_no_faults(theirs)


@pytest.mark.parametrize(
    ("release", "is_dynamic"), [(KAFKA_OLDEST, False), (KAFKA_NEWEST, True)], ids=str
)
def test_mixed_voters_elect_either_kind(clusters, implementation, release, is_dynamic):
    cluster = clusters.new(["controller"] * 3 + ["broker"], PATIENT, implementation)
    theirs = cluster.controllers[0]
    options = ["--release-version", release]
    if is_dynamic:
        use_bootstrap_servers(cluster)
        options += ["--initial-controllers", initial_controllers(cluster)]
    for node in cluster.nodes:
        format_node(cluster, node, *options[: None if node in cluster.controllers else 2])
    theirs.become(Kafka(version=release))
    cluster.start()
    # It has registered, since no level can be set before every voter has.
    set_level(cluster, "transaction.version", 2)

    ledger, has_led = Ledger(cluster), []
    for _ in range(20):
        leader = cluster.active_controller()
        ledger.extend()
        has_led.append(leader is theirs)
        if has_led[-2:] == [True, False]:
            break
        stop(leader)
        cluster.wait_for("a successor", lambda old=leader: cluster.active_controller() is not old)
        cluster.start(leader)
    assert has_led[-2:] == [True, False]
    assert_no_faults(theirs)


def test_kafka_keeps_the_rules_that_klamm_is_held_to(clusters):
    cluster = clusters.new([COMBINED], PATIENT | WITH_ACLS, Kafka(version=KAFKA_NEWEST))
    (node,) = cluster.nodes
    node.amend({"log.dirs": f"{node.data},{node.directory / 'second'}"})
    cluster.format("--release-version", "4.0-IV0")
    cluster.start()
    check_rules_of_levels(cluster)
    check_cordons(cluster, node)
