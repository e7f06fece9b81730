"""The two clusters, and the summary of what the cases reached."""

import re
import shutil
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from codec import Codec
from harness.cluster import COMBINED, Cluster
from harness.programs import DEFAULT_KLAMM, KAFKA_3, KAFKA_REFERENCE, ROOT, Kafka, Klamm
from harness.secure import AUTHORIZER, PLAIN_MODULE, SCRAM_MODULE, password_of
from harness.wire import HOST

# With one voter, the same node leads the quorum in both clusters, whichever broker stops.
ROLES = [COMBINED, "broker", "broker"]
SETTINGS = dict(each.split("=") for each in Kafka.overrides) | {
    "auto.leader.rebalance.enable": "false",
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 30000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 100,
    "replica.fetch.backoff.ms": 50,
    "replica.fetch.wait.max.ms": 100,
    "transaction.state.log.num.partitions": 1,
}
AS_IN_KAFKA_4 = {
    "group.coordinator.new.enable": "true",
    "group.coordinator.rebalance.protocols": "classic,consumer",
    "log.message.timestamp.after.max.ms": 3600000,
}


@dataclass
class Tally:
    """What klamm has answered so far."""

    cases: set = field(default_factory=set)
    requests: int = 0
    successes: set = field(default_factory=set)  # Of (API, version).
    errors: dict = field(default_factory=lambda: defaultdict(set))  # The APIs of each code.
    excuses: Counter = field(default_factory=Counter)


TALLY = pytest.StashKey[Tally]()


def pytest_addoption(parser):
    parser.addoption("--klamm", type=Path, default=DEFAULT_KLAMM, help="the klamm program")
    parser.addoption("--seed", type=int, default=1, help="of the random sequences")
    parser.addoption("--old", action="store_true", help="the versions that only Kafka 3 serves")


def pytest_configure(config):
    config.stash[TALLY] = Tally()


def pytest_terminal_summary(terminalreporter, config):
    tally = config.stash[TALLY]
    header = (ROOT / "core/protocol/errors.h").read_text()
    names = {int(code): name for name, code in re.findall(r"KAFKA_(\w+) = (-?\d+)", header)}
    terminalreporter.section(f"{tally.requests} requests reached {len(tally.errors)} error codes")
    for code, apis in sorted(tally.errors.items()):
        terminalreporter.line(f"{code:4} {names[code]}: {', '.join(sorted(apis))}")


def with_sasl(settings, node):
    """Cases ask as a super user, unless they go through this listener."""
    listener = f",SASL://{HOST}:{node.sasl_port}"
    users = " ".join(f'user_{user}="{password_of(user)}"' for user in ("stranger", "tenant"))
    return settings | {
        "listeners": settings["listeners"] + listener,
        "advertised.listeners": settings["advertised.listeners"] + listener,
        "listener.security.protocol.map": (
            settings["listener.security.protocol.map"] + ",SASL:SASL_PLAINTEXT"
        ),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "listener.name.sasl.plain.sasl.jaas.config": f"{PLAIN_MODULE} {users};",
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": f"{SCRAM_MODULE};",
        "connection.failed.authentication.delay.ms": 0,
        "authorizer.class.name": AUTHORIZER,
        "super.users": "User:ANONYMOUS",
    }


def start_cluster(implementation, directory, started):
    cluster = Cluster(implementation, directory, ROLES, {})
    started.append(cluster)
    for node in cluster.nodes:
        own = {"broker.rack": f"rack-{node.id}"}
        if node.id == 3:
            own["log.dirs"] = f"{node.data},{node.data}2"
        node.configure({**with_sasl(cluster.identity_of(node), node), **SETTINGS, **own})
    if isinstance(implementation, Kafka) and implementation.version == KAFKA_3:
        for node in cluster.nodes:
            node.amend(AS_IN_KAFKA_4)
    cluster.format()
    cluster.start()
    return cluster


@pytest.fixture(scope="session")
def tally(pytestconfig):
    return pytestconfig.stash[TALLY]


@pytest.fixture(scope="session")
def release(pytestconfig):
    return KAFKA_3 if pytestconfig.getoption("old") else KAFKA_REFERENCE


@pytest.fixture(scope="session")
def codec(release):
    codec = Codec(release)
    yield codec
    codec.close()


@pytest.fixture(scope="session")
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="session")
def clusters(request, release, tmp_path_factory):
    """Kafka's and klamm's. Their directories are kept if anything fails."""
    directory = tmp_path_factory.mktemp("clusters")
    started = []
    klamm = Klamm(request.config.getoption("klamm").resolve())
    try:
        yield [
            start_cluster(implementation, directory / implementation.name, started)
            for implementation in (Kafka(version=release), klamm)
        ]
    finally:
        for cluster in started:
            cluster.close()
    problems = [problem for cluster in started for problem in cluster.problems()]
    if problems:
        pytest.fail("\n".join([str(directory), *problems]), pytrace=False)
    if not request.session.testsfailed:
        shutil.rmtree(directory)
