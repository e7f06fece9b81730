"""Running klamm or Apache Kafka as the benchmark wants them, with the same settings."""

import contextlib
import http.client
import re
import shutil
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from disk import remove_data
from harness import messages
from harness.cluster import COMBINED, Cluster, ClusterError
from harness.messages import Api
from harness.node import Node, Settings, free_port, kill
from harness.programs import Implementation, Kafka, Klamm
from harness.secure import Authority
from harness.wire import HOST, Topic, frame, request_header
from options import Options

PATIENCE_S = 120
SAMPLE_PARTITIONS = 6
HEAP_MIB = 512  # What heap.py finds on two cores, for one node and for three.

# What Kafka's start script passes. The log of collections shows what a small heap costs.
SERVER_JVM = (
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
    "-Xlog:gc",
)

SETTINGS = {
    # -1 lets the kernel size socket buffers. Kafka's defaults would throttle bulk loads.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    "replica.socket.receive.buffer.bytes": -1,
    "log.retention.check.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
}

# Each spares Kafka a wait or some memory that klamm does not need in the first place.
KAFKA_SETTINGS = {
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.segment.delete.delay.ms": 100,
    "log.initial.task.delay.ms": 100,
    "add.partitions.to.txn.retry.backoff.ms": 1,
    "replica.fetch.backoff.ms": 100,
}

# Where the search in tuning.py starts.
KAFKA_THREADS = {"num.network.threads": 2, "num.io.threads": 4, "num.replica.fetchers": 1}

TOPIC_RESOURCE, BROKER_RESOURCE = 2, 4

ALTER_CONFIGS = Api(
    "IncrementalAlterConfigs",
    key=44,
    versions=(0, 0),
    flexible_from=1,
    layout="""
    resources []struct
      type int8
      name string
      configs []struct
        name string
        operation int8
        value string
    validate_only bool

    throttle_time_ms int32
    results []struct
      error int16
      message string
      type int8
      name string
    """,
)


def sessions(options: Options) -> Settings:
    """For loads that kill a broker, and are not there to measure the wait for its session's end.

    A smoke run may be on a machine so busy that a short session would end by itself.
    """
    session_ms = 60_000 if options.smoke else 2000
    return {"broker.session.timeout.ms": session_ms, "broker.heartbeat.interval.ms": 100}


def heap_file(options: Options, size: int) -> Path:
    return options.directory / f"kafka-{options.kafka_version}-heap-mib-for-{size}"


def heap_mib(options: Options, size: int) -> int:
    found = heap_file(options, size)
    return options.kafka_heap_mib or (int(found.read_text()) if found.exists() else HEAP_MIB)


def poll(what: str, attempt: Callable[[], object]) -> None:
    """Repeats `attempt` until it is true, and notices that within a hundredth of the time taken."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < PATIENCE_S:
        with contextlib.suppress(OSError):
            if attempt():
                return
        time.sleep(max(0.0003, waited / 100))
    raise ClusterError(f"gave up waiting for {what}")


def end_offsets(node: Node, topic: str, indexes: Sequence[int]) -> dict[int, int]:
    """Of those partitions that the node serves. Packed by hand, as there may be thousands."""
    name = struct.pack(">h", len(topic)) + topic.encode()
    wanted = b"".join(struct.pack(">iq", index, -1) for index in indexes)
    body = struct.pack(">ii", -1, 1) + name + struct.pack(">i", len(indexes)) + wanted
    with node.connect() as connection:
        connection.socket.sendall(frame(request_header(messages.LIST_OFFSETS.key, 1) + body))
        entries = connection.receive_frame()[4 + 4 + len(name) + 4 :]
    return {i: end for i, error, _, end in struct.iter_unpack(">ihqq", entries) if error == 0}


class Brokers:
    """`size` nodes in a fresh directory, configured but not started. The owner calls `close`."""

    def __init__(
        self,
        options: Options,
        name: str,
        size: int = 1,
        settings: Settings | None = None,
        roles: Sequence[str] = (),
    ) -> None:
        self.options = options
        self.name = name
        self.directory = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=options.directory))
        self.threads = dict(KAFKA_THREADS)
        self.topics: dict[Topic, int] = {}  # With their counts of partitions.
        common = SETTINGS | {
            "min.insync.replicas": min(size, 2),
            "offsets.topic.replication.factor": size,
            "transaction.state.log.replication.factor": size,
            "transaction.state.log.min.isr": min(size, 2),
            **(settings or {}),
        }
        implementation: Implementation
        if name == "kafka":
            heap = heap_mib(options, size)
            flags = (*SERVER_JVM, f"-Xms{heap}m", f"-Xmx{heap}m")
            implementation = Kafka(flags, version=options.kafka_version, overrides=())
            common |= KAFKA_SETTINGS | KAFKA_THREADS
        else:
            implementation = Klamm(options.klamm)
            common |= dict(each.split("=", 1) for each in options.overrides)
        self.cluster = Cluster(implementation, self.directory, roles or [COMBINED] * size, common)
        self.nodes = self.cluster.nodes
        self.metrics_ports = {node: free_port() for node in self.nodes if name == "klamm"}
        for node, port in self.metrics_ports.items():
            node.amend({"klamm.metrics.listener": f"{HOST}:{port}"})

    def add_tls_listener(self) -> None:
        authority = Authority(self.directory)
        identity, trusted = authority.issue("node", "/CN=Node"), authority.certificate
        for node in self.nodes:
            given = self.cluster.identity_of(node)
            listener = f",SSL://{HOST}:{node.sasl_port}"
            node.amend(
                {key: f"{given[key]}{listener}" for key in ("listeners", "advertised.listeners")}
            )
            protocols = "listener.security.protocol.map"
            node.amend({protocols: f"{given[protocols]},SSL:SSL"})
            node.amend({"ssl.keystore.type": "PEM", "ssl.keystore.location": identity})
            node.amend({"ssl.truststore.type": "PEM", "ssl.truststore.location": trusted})

    def start(self) -> "Brokers":
        self.cluster.format()
        self.cluster.start()
        return self

    def close(self) -> None:
        """After a failure the logs stay, but never the data."""
        problems = self.cluster.problems()
        kill(*self.running())
        for node in self.nodes:
            remove_data(self.options, node.data)
        # An interrupt reaches the nodes too, and must not be taken for their failure.
        if problems and isinstance(sys.exception(), Exception | None):
            raise ClusterError("\n".join([*problems, f"The logs are in {self.directory}."]))

    @contextlib.contextmanager
    def in_use(self) -> Iterator["Brokers"]:
        with contextlib.closing(self):
            yield self
        shutil.rmtree(self.directory)

    def running(self) -> list[Node]:
        return self.cluster.live_brokers()

    @property
    def pids(self) -> list[int]:
        return [node.process.pid for node in self.nodes if node.process is not None]

    def create_topic(
        self, partitions: int, configs: Settings | None = None, hosts: Sequence[Node] = ()
    ) -> Topic:
        """Of the N hosts, or all nodes, each has every partition, and number p mod N leads p."""
        ids = [node.id for node in hosts or self.nodes]
        orders = [ids[first:] + ids[:first] for first in range(len(ids))]
        request = {
            "name": self.cluster.new_topic_name(),
            "configs": [{"name": key, "value": str(each)} for key, each in (configs or {}).items()],
            "assignments": [
                {"index": i, "replicas": orders[i % len(ids)]} for i in range(partitions)
            ],
        }
        with self.running()[0].connect() as connection:
            (created,) = connection.call(messages.CREATE_TOPICS, topics=[request]).topics
        if created.error:
            raise ClusterError(f"could not create a topic: {created}")
        topic = Topic(created.name, created.topic_id)
        self.topics[topic] = partitions
        self.await_leaders(topic)
        return topic

    def delete_topic(self, topic: Topic) -> None:
        del self.topics[topic]
        self.cluster.delete_topic(topic)

    def await_leaders(self, topic: Topic) -> dict[int, int]:
        """Waits until a running node serves each partition, and returns where they end."""
        ends: dict[int, int] = {}

        def attempt() -> bool:
            if exited := [n for n in self.nodes if n.process and n.process.poll() is not None]:
                raise ClusterError(f"{exited[0]} has exited; its log is {exited[0].log_path}")
            for node in self.running():
                missing = [i for i in range(self.topics[topic]) if i not in ends]
                # Asking about all of them again and again would slow the node that is being timed.
                if missing and end_offsets(node, topic.name, missing[-SAMPLE_PARTITIONS:]):
                    ends.update(end_offsets(node, topic.name, missing))
            return len(ends) == self.topics[topic]

        poll(f"the leaders of {topic.name}", attempt)
        return ends

    def stored_bytes(self, topic: Topic) -> list[int]:
        logs = (node.data.glob(f"{topic.name}-*/*.log") for node in self.nodes)
        return [sum(path.stat().st_size for path in each) for each in logs]

    def alter(self, kind: int, name: str, settings: Settings) -> None:
        configs = [{"name": key, "value": str(value)} for key, value in settings.items()]
        with self.running()[0].connect() as connection:
            resource = {"type": kind, "name": name, "configs": configs}
            (result,) = connection.call(ALTER_CONFIGS, resources=[resource]).results
        if result.error:
            raise ClusterError(f"could not set {settings}: {result}")

    def longest_turn_ms(self, *nodes: Node) -> float:
        """Of the event loop of these klamm nodes, or of all that run, since they started."""
        turns = []
        for node in nodes or self.running():
            client = http.client.HTTPConnection(HOST, self.metrics_ports[node], PATIENCE_S)
            with contextlib.closing(client):
                client.request("GET", "/metrics")
                page = client.getresponse().read().decode()
            turns += re.findall(r"(?m)^klamm_event_loop_longest_turn_seconds (\S+)", page)
        return 1000 * max(map(float, turns))

    def collection_pause_seconds(self) -> float:
        pauses = (re.findall(r"\) Pause .* ([\d.]+)ms\n", node.log()) for node in self.nodes)
        return sum(float(ms) for each in pauses for ms in each) / 1000
