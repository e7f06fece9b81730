"""Every client library produces and consumes in a group, and so do Kafka's own tools."""

import time

import pytest

from clients import run
from groups import Member, committed, coordinator, drivers
from harness.cluster import COMBINED
from harness.node import kill
from harness.programs import java

pytestmark = pytest.mark.java

PARTITIONS = range(4)
STEP_TIMEOUT_S = 240
LOG_TAIL_SIZE = 2000
SETTINGS = {
    "offsets.topic.num.partitions": 1,  # So that one death takes every group's coordinator.
    "offsets.topic.replication.factor": 3,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "min.insync.replicas": 2,
}


class Application:
    """A topic, and a group of the same name whose members start from `commands` in turn."""

    def __init__(self, name, commands, cluster, directory):
        self.name = name
        self.commands = iter(commands)
        self.cluster = cluster
        self.bootstrap = None  # If not that of the running brokers.
        self.directory = directory
        self.topic = cluster.create_topic(len(PARTITIONS))
        self.members = []  # Those that have left too.
        self.active = []
        self.sent = set()

    def join(self):
        bootstrap = self.bootstrap or self.cluster.bootstrap
        command = [*next(self.commands), bootstrap, self.topic.name, self.name]
        member = Member(command, self.directory / f"{self.name}-{len(self.members)}.log")
        self.members.append(member)
        self.active.append(member)

    def leave(self):
        self.active.pop(0).leave()

    def send(self, label):
        for partition in PARTITIONS:
            for number in range(3):
                self.sent.add((partition, f"{label}-{number}"))
                self.active[-1].send(partition, f"{label}-{number}")

    def reads(self):
        return [read for member in self.members for read in member.reads]

    def is_balanced(self):
        shares = [member.owned for member in self.active]
        owned = sorted(partition for share in shares for partition in share)
        left = all(member.has_left() for member in self.members if member not in self.active)
        return left and all(shares) and owned == (list(PARTITIONS) if shares else [])

    def has_committed_all(self):
        reads = self.reads()
        if {(partition, value) for partition, _, value in reads} != self.sent:
            return False
        ends = [1 + max(at for each, at, _ in reads if each == index) for index in PARTITIONS]
        return committed(self.cluster, self.name, self.topic, len(PARTITIONS)) == ends

    def describe(self):
        return "".join(
            f"\n--- {each.log_path} (exit status {each.process.poll()})\n"
            + each.log_path.read_text()[-LOG_TAIL_SIZE:]
            for each in self.members
        )


def step(applications, action, goal, *arguments):
    for application in applications:
        action(application, *arguments)
    deadline = time.monotonic() + STEP_TIMEOUT_S
    while applications := [each for each in applications if not goal(each)]:
        has_died = any(member.process.poll() for each in applications for member in each.members)
        if has_died or time.monotonic() > deadline:
            names = ", ".join(each.name for each in applications)
            logs = "".join(each.describe() for each in applications)
            pytest.fail(f"after {action.__name__}{arguments}, not {goal.__name__}: {names}{logs}")
        time.sleep(0.1)


@pytest.fixture
def applications(clusters, tmp_path):
    commands = drivers()
    groups = {name: [command] * 3 for name, command in commands.items()}
    # This one goes over to the new protocol with its second member, and back with its third.
    groups["migrating"] = [commands[name] for name in ("java", "librdkafka-848", "franz-go")]

    cluster = clusters.new([COMBINED] * 3, SETTINGS)
    cluster.format()
    cluster.start()
    coordinator(cluster, "any")
    applications = [Application(name, each, cluster, tmp_path) for name, each in groups.items()]
    yield applications
    for application in applications:
        for member in application.members:
            member.kill()


@pytest.mark.klamm_only
def test_groups_rebalance_outlive_their_coordinator_and_resume(clusters, applications):
    """All clients take each step together, so that one cluster and one death serve them all."""
    cluster = applications[0].cluster
    step(applications, Application.join, Application.is_balanced)
    step(applications, Application.send, Application.has_committed_all, "alone")
    step(applications, Application.join, Application.is_balanced)
    step(applications, Application.send, Application.has_committed_all, "shared")

    kill(coordinator(cluster, "any"))
    step(applications, Application.send, Application.has_committed_all, "failover")
    step(applications, Application.leave, Application.is_balanced)
    step(applications, Application.leave, Application.is_balanced)
    step(applications, Application.join, Application.is_balanced)
    step(applications, Application.send, Application.has_committed_all, "resumed")
    step(applications, Application.leave, Application.is_balanced)

    for application in applications:
        # Only a record that was in flight at the death may have been read twice.
        values = [(partition, value) for partition, _, value in application.reads()]
        repeated = {value for value in values if values.count(value) > 1}
        assert all("failover" in value for _, value in repeated), application.describe()
        last = application.members[-1]
        assert all("resumed" in value for _, _, value in last.reads), application.describe()


def tool(name, cluster, *arguments, stdin=""):
    command = [*java(f"org.apache.kafka.tools.{name}"), "--bootstrap-server", cluster.bootstrap]
    return run([*command, *arguments], stdin).stdout


def test_console_tools_follow_offsets_that_the_groups_tool_resets(trio):
    topic = trio.create_topic()
    group = f"readers-of-{topic.name}"

    def consume(count, *options):
        arguments = ["--topic", topic.name, "--group", group, "--max-messages", count, *options]
        return tool("consumer.ConsoleConsumer", trio, *arguments).split()

    def groups(*arguments):
        return tool("consumer.group.ConsumerGroupCommand", trio, *arguments)

    def reset(*how):
        groups("--group", group, "--topic", topic.name, "--reset-offsets", "--execute", *how)
        return committed(trio, group, topic, 1)

    tool("ConsoleProducer", trio, "--topic", topic.name, stdin="a\nb\nc\nd\ne\n")
    assert consume(3, "--from-beginning") == ["a", "b", "c"]
    row = groups("--group", group, "--describe").strip().splitlines()[-1].split()
    assert row[:6] == [group, topic.name, "0", "3", "5", "2"]  # The offset, the end and the lag.

    assert reset("--shift-by", -2) == [1]
    assert consume(2, "--command-property", "group.protocol=consumer") == ["b", "c"]
    assert reset("--to-datetime", "2001-01-01T00:00:00.000") == [0]
    assert reset("--to-latest") == [5]
    assert [group, "Consumer", "Empty"] in map(
        str.split, groups("--list", "--type", "--state").splitlines()
    )
    assert "successful" in groups("--group", group, "--delete")
    assert committed(trio, group, topic, 1) == [-1]


def test_consumer_perf_test_reads_everything(trio):
    topic = trio.create_topic(3)
    run(["kcat", "-P", "-b", trio.bootstrap, "-t", topic.name], "record\n" * 5000)
    arguments = ["--topic", topic.name, "--num-records", 5000, "--timeout", 60000]
    names, figures = tool("ConsumerPerformance", trio, *arguments).splitlines()
    report = dict(zip(names.split(", "), figures.split(", "), strict=True))
    assert report["data.consumed.in.nMsg"] == "5000"
