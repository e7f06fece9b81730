"""A served cluster, seen from outside. examples/pytest takes a real client through failovers."""

import json
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

PATIENCE_S = 60
CLUSTER = """nodes 3 broker
nodes 1 controller
set broker.heartbeat.interval.ms=100
set broker.session.timeout.ms=600
set min.insync.replicas=2
buggify 0%
"""


def address(text):
    host, port = text.split(":")
    return host, int(port)


class Served:
    def __init__(self, sim, text, *options):
        Path("cluster").write_text(text)
        self.process = sim.start("serve", "cluster", "--port", 0, "--json", *options)
        self.ready = self.next_line()
        self.control = socket.create_connection(address(self.ready["control"]), PATIENCE_S)
        self.answers = self.control.makefile()
        self.client = {"bootstrap.servers": self.ready["bootstrap"], "log_level": 0}

    def next_line(self):
        return json.loads(self.process.stdout.readline())

    def do(self, command):
        self.control.sendall(command.encode() + b"\n")
        return json.loads(self.answers.readline())

    def wait_until(self, holds):
        deadline = time.monotonic() + PATIENCE_S
        while not holds(self.do("status")):
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def produce(self, topic, values):
        producer = Producer(self.client)
        errors = []
        for value in values:
            producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
            assert producer.flush(PATIENCE_S) == 0
        assert set(errors) == {None}

    def stop(self):
        self.process.terminate()
        lines = self.process.stdout.read().splitlines()
        return self.process.wait(), json.loads(lines[-1])


def test_the_seed_gives_the_faults_and_they_outlast_the_duration(sim):
    text = CLUSTER + "duration 300ms\nfault pause any every=100ms for=10ms..90ms\nat 0s reset 1"

    def first_faults(seed):
        served = Served(sim, text, "--seed", seed)
        lines = (served.next_line() for _ in range(1000))
        faults = (line for line in lines if line["event"] == "fault")
        first = [next(faults) for _ in range(8)]
        assert served.stop()[0] == 0
        assert [fault["kind"] for fault in first].count("reset") == 1
        return first

    first = first_faults(1)
    assert first[-1]["ms"] > 300
    assert first == first_faults(1) != first_faults(2)


def test_the_control_port(sim):
    served = Served(sim, CLUSTER, "--topic", "t:2")
    assert [len(each["isr"]) for each in served.do("status")["partitions"]] == [3, 3]
    for command in ("crash 9", "heal", "heal 1 2", "cut-off", "walk 1", "status now", "\xff\x00"):
        assert not served.do(command)["ok"], command

    assert served.do("crash 2")["nodes"] == [2]
    with socket.create_connection(address(served.ready["brokers"][1]["address"])) as caller:
        assert caller.recv(1) == b""
    served.wait_until(lambda status: status["partitions"][0]["isr"] == [1, 3])
    assert served.do("cut-off 3")["ok"]
    served.wait_until(lambda status: status["partitions"][0]["isr"] == [1])
    assert served.do("heal all")["ok"]
    served.wait_until(lambda status: status["partitions"][0]["isr"] == [1, 2, 3])

    served.control.sendall(b"x" * 512)
    assert "too long" in served.answers.readline()
    code, verdict = served.stop()
    assert (code, verdict["result"], verdict["faults"]["crash"]) == (0, "pass", 1)


def test_a_violation_ends_it_with_the_verdict(sim):
    served = Served(sim, CLUSTER + "budget unlimited", "--topic", "t:1:1")
    (leader,) = served.do("status")["partitions"][0]["replicas"]
    served.produce("t", ["kept on one disk"])
    assert served.do(f"wipe {leader} for=10ms")["ok"]
    code, verdict = served.stop()
    assert (code, verdict["result"]) == (1, "fail")
    assert verdict["violation"] in ("missing-committed", "no-progress")


def test_it_says_when_a_partition_may_lose_records(sim):
    served = Served(sim, CLUSTER, "--topic", "orders")
    served.produce("orders", [b"x"])
    assert served.do("power-loss all for=100ms")["ok"]
    lines = (served.next_line() for _ in range(10))
    assert next(line for line in lines if line["event"] == "over-budget")["partition"] == "orders-0"
    assert served.stop()[0] == 0


def test_the_clients_of_a_scenario_are_left_out(sim):
    topics = "topic __consumer_offsets\ntopic __transaction_state\ntopic a\ntopic b\n"
    served = Served(sim, CLUSTER + topics + "producer a\ngroup a\ntransactor b\npipeline a b")
    code, verdict = served.stop()
    assert (code, verdict["result"]) == (0, "pass")

    assert "SASL" in sim("serve", "security-chaos", "--port", 0, code=2).stderr


def test_clients_may_make_delete_and_remake_topics(sim):
    served = Served(sim, CLUSTER, "--topic", "t")
    served.produce("t", ["old"])
    served.produce("made-on-first-use", ["value"])
    admin = AdminClient(served.client)
    admin.delete_topics(["t"], operation_timeout=PATIENCE_S)["t"].result()
    admin.create_topics([NewTopic("t", 2, 2)], operation_timeout=PATIENCE_S)["t"].result()
    assert served.do("restart 1 for=10ms")["ok"]
    assert served.stop()[0] == 0


@pytest.mark.heavy
@pytest.mark.parametrize(("retain_mib", "code"), [(1, 0), (1000, 2)])
def test_memory_is_bounded(sim, retain_mib, code):
    options = ["--topic", "t", "--retain-mib", retain_mib, "--memory-mib", 200]
    served = Served(sim, "nodes 1 combined\nbuggify 0%", *options)
    producer = Producer(served.client)
    deadline = time.monotonic() + 2 * PATIENCE_S
    for _ in range(200):
        producer.produce("t", b"x" * 900_000)
        while producer.flush(0.05) > 0 and served.process.poll() is None:
            assert time.monotonic() < deadline
    served.process.terminate()
    assert served.process.wait() == code
    assert ("outgrown" in served.process.stderr.read()) == (code == 2)


def test_ports_count_up_and_a_taken_one_is_refused(sim):
    served = Served(sim, CLUSTER)
    _, port = address(served.ready["brokers"][0]["address"])
    assert (
        f":{port}: Address already in use" in sim("serve", "cluster", "--port", port, code=2).stderr
    )
    listing = subprocess.run(
        ["kcat", "-L", "-b", f"127.0.0.1:{port}"], capture_output=True, text=True
    )
    assert sorted(re.findall(r"at (\S+)", listing.stdout)) == sorted(
        served.ready["bootstrap"].split(",")
    )

    for first in range(20000, 30000, 97):  # Below the ports that the kernel hands out.
        line = sim.start("serve", "cluster", "--port", first).stdout.readline()
        if line:
            break
    ready = json.loads(line)
    ports = [address(each)[1] for each in [*ready["bootstrap"].split(","), ready["control"]]]
    assert ports == [first, first + 1, first + 2, first + 3]
