"""Real processes under random SIGKILL, SIGSTOP and cut connections, held to the simulator's model.

The simulator never runs the real backend; this does. It takes `--soak-seconds`, so pytest collects
the file only when it is named.
"""

import itertools
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path
from statistics import median

import pytest

from clients import TIMEOUT_S, run
from harness.cluster import COMBINED
from harness.node import kill, stop
from harness.programs import DEFAULT_KLAMM
from harness.wire import HOST
from relay import Relays

pytestmark = pytest.mark.klamm_only

HISTORY = DEFAULT_KLAMM.with_name("klamm-history")
PARTITIONS = 3
FAULT_S = (0.05, 3.0)
PAUSE_S = (0.0, 1.0)
SETTINGS = {
    "min.insync.replicas": 2,
    "replica.lag.time.max.ms": 2000,
    "replica.socket.timeout.ms": 2000,
    "replica.fetch.backoff.ms": 100,
    "request.timeout.ms": 2000,
    "log.segment.bytes": 1 << 20,
    "klamm.open.files.max": 4,
}
# From the first third of a run to the last. Worker threads start on demand, and indexes fill.
MEMORY_GROWTH_MAX_KIB = 3072
DESCRIPTOR_GROWTH_MAX = 12


class Soak:
    """The first node is never killed, so that a leak has time to show."""

    def __init__(self, cluster, relays):
        self.cluster = cluster
        self.relays = relays
        self.seed = random.randrange(1 << 32)
        self.random = random.Random(self.seed)
        self.struck = Counter()
        self.usage = []
        self.client_ports = [relays.add(node.port) for node in cluster.nodes]
        voters = (f"{n.id}@{HOST}:{relays.add(n.controller_port)}" for n in cluster.nodes)
        shared = f"controller.quorum.voters={','.join(voters)}\n"
        for node in cluster.nodes:
            replication = f"REPLICATION://{HOST}:{relays.add(node.replication_port)}"
            own = f"advertised.listeners=PLAINTEXT://{HOST}:{node.port},{replication}\n"
            node.config.write_text(node.config.read_text() + shared + own)

    def some(self, population):
        """Mostly one."""
        count = self.random.choice([1, 1, 1, self.random.randint(1, len(population))])
        return self.random.sample(population, count)

    def hold(self):
        time.sleep(self.random.uniform(*FAULT_S))

    def sigkill(self):
        victims = self.some(self.cluster.nodes[1:])
        kill(*victims)
        self.hold()
        for node in victims:
            node.start()

    def sigstop(self):
        victims = self.some(self.cluster.nodes)
        try:
            for node in victims:
                node.send_signal(signal.SIGSTOP)
            self.hold()
        finally:
            for node in victims:
                node.send_signal(signal.SIGCONT)

    def cut(self):
        victims = self.some(self.cluster.nodes)
        ports = [p for n in victims for p in (n.port, n.replication_port, n.controller_port)]
        ports = self.random.choice([ports, self.some(ports)])
        self.relays.cut(ports)
        self.hold()
        self.relays.mend(ports)

    def measure(self):
        process = Path("/proc", str(self.cluster.nodes[0].process.pid))
        status = dict(line.split(":") for line in (process / "status").read_text().splitlines())
        descriptors = len(list((process / "fd").iterdir()))
        self.usage.append((int(status["RssAnon"].split()[0]), descriptors))

    def strike_for(self, seconds, history):
        deadline = time.monotonic() + seconds
        faults = [self.sigkill, self.sigstop, self.cut]
        for fault in itertools.chain.from_iterable(
            self.random.sample(faults, len(faults)) for _ in itertools.count()
        ):
            is_over = time.monotonic() > deadline and len(self.struck) == len(faults)
            if is_over or history.poll() is not None or self.cluster.problems():
                return
            fault()
            self.struck[fault.__name__] += 1
            time.sleep(self.random.uniform(*PAUSE_S))
            self.measure()

    def levels(self):
        """Memory and descriptors, each as its median over the first third and over the last."""
        third = len(self.usage) // 3
        columns = zip(*self.usage, strict=True)
        return [(median(each[:third]), median(each[-third:])) for each in columns]


class History:
    """The clients and their checks: tests/soak/main.c."""

    def __init__(self, cluster, topic, ports):
        self.progress = cluster.nodes[0].directory / "progress"
        command = [HISTORY, topic.name, PARTITIONS, *ports]
        with self.progress.open("w") as output:
            self.process = subprocess.Popen(
                map(str, command), stdout=output, stderr=subprocess.PIPE, text=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stderr.close()

    def acknowledged(self):
        return int(["0", *self.progress.read_text().split()][-1])

    def verdict(self):
        self.process.terminate()
        violation = self.process.communicate(timeout=TIMEOUT_S)[1]
        return self.process.returncode, violation


@pytest.fixture
def relays():
    relays = Relays()
    yield relays
    relays.close()


def test_nothing_is_lost_and_nothing_leaks(relays, clusters, pytestconfig):
    cluster = clusters.new([COMBINED] * 3, SETTINGS)
    soak = Soak(cluster, relays)
    cluster.format()
    cluster.start()
    topic = cluster.create_topic(PARTITIONS)
    with History(cluster, topic, soak.client_ports) as history:
        before = cluster.wait_for("the first write", history.acknowledged)
        soak.strike_for(pytestconfig.getoption("soak_seconds"), history.process)
        during = history.acknowledged() - before
        for index in range(PARTITIONS):
            cluster.settle(topic, index)
        assert history.verdict() == (0, ""), f"the faults followed from seed {soak.seed}"

    memory, descriptors = soak.levels()
    print(f"\n{dict(soak.struck)}, {during} batches acknowledged meanwhile")
    print(f"first and last third: {memory} KiB, {descriptors} descriptors")
    assert during > 0
    assert memory[1] - memory[0] <= MEMORY_GROWTH_MAX_KIB
    assert descriptors[1] - descriptors[0] <= DESCRIPTOR_GROWTH_MAX

    for index in range(PARTITIONS):
        cluster.wait_for(
            f"the replicas of partition {index} to be identical",
            lambda i=index: len({node.stored(topic.name, i) for node in cluster.nodes}) == 1,
        )
    stop(*cluster.nodes)
    run([cluster.implementation.path, "check", *(node.data for node in cluster.nodes)])


def test_a_loss_is_noticed(clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    cluster.start()
    topic = cluster.create_topic(PARTITIONS)
    with History(cluster, topic, [node.port]) as history:
        cluster.wait_for("some writes", lambda: history.acknowledged() > 50)
        stop(node)
        shutil.rmtree(node.data / f"{topic.name}-0")
        for checkpoint in node.data.glob("*-checkpoint"):
            checkpoint.unlink()
        cluster.start()
        status, violation = history.verdict()
    assert status == 1
    assert f"{topic.name}-0" in violation
