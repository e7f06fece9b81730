"""Steps, expectations and a server.properties, each of which must also be able to fail."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LONE = "duration 3s\nnodes 1 combined\ntopic t\nproducer t\n"
CLUSTER = """duration 20s
buggify 0%
nodes 3 broker
nodes 1 controller
set broker.session.timeout.ms=1000
set broker.heartbeat.interval.ms=200
topic t replicas=2 min.insync.replicas=2
producer t
wait committed t/0 >= 5
"""


@pytest.mark.parametrize(
    "lines",
    [
        "do reassign t/0 3,1\nwait 3s\ndo elect t/0 preferred\nwait leader t/0 = 3\n"
        "do reassign t/0 1,3\nwait 1s\ndo elect t/0 preferred\nwait leader t/0 = 1",
        "do crash leader:t/0 for=1m\nwait probe broker-session-expired\nwait isr t/0 = 1\n"
        "wait 4s\ndo heal all\nwait ready\nwait isr t/0 = 2\nexpect error NOT_ENOUGH_REPLICAS",
        "do restart leader:t/0\nwait new-leader t/0\nexpect unavailability <= 15s",
        "do configure t segment.bytes=400\ndo configure t retention.bytes=1000\n"
        "set log.retention.check.interval.ms=500\nexpect error NOT_ENOUGH_REPLICAS = 0",
        "do configure brokers no.such.key=1\ndo configure t min.insync.replicas=0\n"
        "expect violation lost-write|unexpected-error",
    ],
)
def test_steps_are_carried_out(sim, lines):
    Path("steps").write_text(CLUSTER + lines)
    sim("run", "steps", "--seeds", "1..2")


@pytest.mark.parametrize(
    ("lines", "detail"),
    [
        ("wait isr t/0 >= 2", 'the duration was up during "wait isr t/0 >= 2"'),
        ("expect violation lost-write", "the run did not end in lost-write"),
        ("expect error NOT_ENOUGH_REPLICAS", "no client was given NOT_ENOUGH_REPLICAS"),
        ("expect probe raft-truncated", "no node reached the probe raft-truncated"),
        ("at 2s restart 1 for=900ms\nexpect unavailability <= 800ms", "at most 800"),
    ],
)
def test_expectations_can_fail(sim, lines, detail):
    Path("wrong").write_text(LONE + lines)
    (run,) = sim.json("run", "wrong", code=1)
    assert run["violation"] == "expectation"
    assert detail in run["detail"]


def test_a_regression_that_has_gone_stale_fails(sim):
    Path("stale").write_text(LONE + "seeds 2..4\nexpect sometimes probe raft-truncated")
    assert "3 passed, 0 failed" in (output := sim("run", "stale", code=1).stdout)
    assert "line 6 expects held under none" in output
    sim("run", "stale", "--seed", 3)


def test_every_regression_names_its_seeds_and_a_probe():
    for path in (ROOT / "scenarios/regressions").iterdir():
        assert re.search(r"(?m)^seeds? \d", path.read_text()), path
        assert re.search(r"(?m)^expect (sometimes )?probe ", path.read_text()), path


def test_only_an_unlimited_budget_counts_an_unclean_election(sim):
    (run,) = sim.json("run", "outage-unclean-election")
    assert run["expected_violation"] == "missing-committed"
    text = (ROOT / "scenarios/outage-unclean-election").read_text()
    Path("excused").write_text(re.sub("(?m)^(budget|expect) .*", "", text))
    assert not sim.json("run", "excused")[0]["within_budget"]


def test_the_seed_leaves_a_properties_file_alone(sim):
    Path("own").mkdir()
    Path("own/server.properties").write_bytes(
        b"\xef\xbb\xbf# Ours\r\nnode.id = 7\r\nssl.key.password: hunter2\r\nnum.partitions 4 \r\n"
        b"log.cleanup.policy = compact, \\\r\n  delete\r\nlog.segment.bytes=1048576\r\nmade.up=1"
    )
    lines = "set num.partitions=1..3\nset log.segment.bytes=9000\nexpect elections = 99\n"
    topic = LONE.replace("topic t", "topic t cleanup.policy=delete")
    Path("own/scenario").write_text(f"properties server.properties\n{topic}{lines}")
    done = sim("run", "own/scenario", "--seeds", "1..3", code=1)
    assert "not simulated: node.id ssl.key.password made.up" in done.stderr
    for seed in (1, 2, 3):
        repro = Path(f"klamm-repros/scenario-{seed}").read_text()
        assert sorted(re.findall("(?m)^set (.*)", repro)) == [
            "log.cleanup.policy=compact,delete",
            "log.segment.bytes=9000",
            "num.partitions=4",
        ]
        assert "properties" not in repro
    sim("run", ROOT / "examples/settings/failover")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read server.properties"),
        ("\n\nnum.partitions=many", "server.properties:3: num.partitions"),
        ("num.partitions=1..3", "server.properties:1: a scenario cannot hold this value"),
        ("num.partitions=1\\nat 1s crash 1", "server.properties:1: a scenario cannot hold"),
        ("a=\\u12", "server.properties:1: "),
    ],
)
def test_a_bad_properties_file_is_named(sim, content, complaint):
    if content is not None:
        Path("server.properties").write_text(content)
    Path("scenario").write_text(LONE + "properties server.properties")
    assert complaint in sim("run", "scenario", code=2).stderr
