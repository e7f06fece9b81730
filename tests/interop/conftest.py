"""Options, markers, and the clusters that tests run on."""

import shutil
from pathlib import Path

import pytest

from harness.cluster import COMBINED, Cluster
from harness.programs import DEFAULT_KLAMM, Kafka, Klamm

LOG_TAIL_LINES = 40

# Short, so that a dead node is noticed soon. A cold JVM needs longer to keep its session.
SESSION_TIMEOUT_MS = {"klamm": 1500, "kafka": 4000}
REPLICATED = {"default.replication.factor": 3, "min.insync.replicas": 2}
PROMPT_UPKEEP = {"log.retention.check.interval.ms": 100, "log.cleaner.backoff.ms": 100}
SHAPES = {
    "tidy": ([COMBINED, "broker"], PROMPT_UPKEEP),
    "single": ([COMBINED], {"socket.request.max.bytes": 4 << 20}),
    "trio": ([COMBINED] * 3, REPLICATED),
}


def pytest_addoption(parser):
    parser.addoption("--broker", choices=["klamm", "kafka"], default="klamm", help="what to test")
    parser.addoption("--klamm", type=Path, default=DEFAULT_KLAMM, help="the klamm program")
    parser.addoption("--pressure-seconds", type=int, default=1, help="in test_pressure.py")
    parser.addoption("--soak-seconds", type=int, default=60, help="of faults, in soak.py")


def pytest_configure(config):
    config.addinivalue_line("markers", "java: needs a JDK and Apache Kafka's jars")
    config.addinivalue_line("markers", "klamm_only: is left out under --broker kafka")


def pytest_collection_modifyitems(config, items):
    if config.getoption("broker") == "kafka":
        left_out = [item for item in items if item.get_closest_marker("klamm_only")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def quick_failover(implementation):
    session_ms = SESSION_TIMEOUT_MS[implementation.name]
    return {
        "broker.session.timeout.ms": session_ms,
        "broker.heartbeat.interval.ms": session_ms // 15,
        "controller.quorum.fetch.timeout.ms": session_ms // 2,
        "controller.quorum.election.timeout.ms": session_ms // 4,
    }


class Clusters:
    """Hands out clusters. A shared one serves test after test, until one of them fails."""

    def __init__(self, implementation, directories):
        self.implementation = implementation
        self.directories = directories
        self.shared = {}
        self.in_use = []
        self.test_failed = False

    def new(self, roles, settings=None, implementation=None):
        """A cluster for the current test alone: configured, but not formatted or started."""
        implementation = implementation or self.implementation
        directory = self.directories.mktemp("cluster")
        settings = quick_failover(implementation) | (settings or {})
        cluster = Cluster(implementation, directory, roles, settings)
        self.in_use.append(cluster)
        return cluster

    def share(self, shape):
        if shape in self.shared:
            self.in_use.append(self.shared[shape])
        else:
            self.shared[shape] = self.new(*SHAPES[shape])
            self.shared[shape].format()
            self.shared[shape].start()
        return self.shared[shape]

    def release(self, clusters, keep_shared):
        """Closes those that no later test may use, and fails if any of their nodes misbehaved."""
        problems = []
        for cluster in clusters:
            is_whole = all(node.process for node in cluster.nodes) and not cluster.problems()
            if keep_shared and is_whole and cluster in self.shared.values():
                continue
            self.shared = {shape: each for shape, each in self.shared.items() if each != cluster}
            cluster.close()
            directory = cluster.nodes[0].directory.parent
            problems += [f"{directory}: {problem}" for problem in cluster.problems()]
            if not problems and not self.test_failed:
                shutil.rmtree(directory)
        self.in_use = []
        self.test_failed = False
        if problems:
            pytest.fail("\n".join(problems), pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    clusters = getattr(item, "funcargs", {}).get("clusters")
    if report.failed and clusters and report.when != "teardown":
        clusters.test_failed = True
        for cluster in clusters.in_use:
            for node in cluster.nodes:
                tail = node.log().splitlines()[-LOG_TAIL_LINES:]
                report.sections.append((f"end of {node.log_path}", "\n".join(tail)))


@pytest.fixture(scope="session")
def implementation(pytestconfig):
    if pytestconfig.getoption("broker") == "kafka":
        return Kafka()
    path = pytestconfig.getoption("klamm").resolve()
    if not path.is_file():
        pytest.exit(f"{path} does not exist: run ./build.sh, or pass --klamm=PATH", returncode=2)
    return Klamm(path)


@pytest.fixture(scope="session")
def session_clusters(implementation, tmp_path_factory):
    clusters = Clusters(implementation, tmp_path_factory)
    yield clusters
    clusters.release(list(clusters.shared.values()), keep_shared=False)


@pytest.fixture
def clusters(session_clusters):
    yield session_clusters
    session_clusters.release(session_clusters.in_use, keep_shared=not session_clusters.test_failed)


@pytest.fixture
def single(clusters):
    """One running node that is both broker and controller."""
    return clusters.share("single")


@pytest.fixture
def trio(clusters):
    """Three running nodes that are both brokers and controllers."""
    return clusters.share("trio")


@pytest.fixture
def tidy(clusters):
    """Two running brokers that apply retention and compaction at once. The first controls."""
    return clusters.share("tidy")


@pytest.fixture
def connection(single):
    with single.nodes[0].connect() as connection:
        yield connection


@pytest.fixture
def topic(single):
    """An empty topic of one partition on `single`."""
    return single.create_topic()
