"""Real clients as members of a group, and what the brokers say of that group."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from clients import Command
from harness.cluster import PROBE_TIMEOUT_S, Cluster
from harness.messages import Api
from harness.node import Node
from harness.programs import INTEROP, ROOT, java
from harness.wire import Topic

SOURCES = INTEROP / "members"
INSTALLED = ROOT / "build/members"

FIND_COORDINATOR = Api(
    "FindCoordinator",
    key=10,
    versions=(0, 0),
    flexible_from=3,
    layout="""
    group string

    error int16
    node_id int32
    host string
    port int32
    """,
)

OFFSET_FETCH = Api(
    "OffsetFetch",
    key=9,
    versions=(2, 2),
    flexible_from=6,
    layout="""
    group string
    topics []struct
      name string
      indexes []int32

    topics []struct
      name string
      partitions []struct
        index int32
        offset int64
        metadata string
        error int16
    error int16
    """,
)


def coordinator(cluster: Cluster, group: str) -> Node:
    def attempt() -> Node | None:
        with cluster.live_brokers()[0].connect(PROBE_TIMEOUT_S) as connection:
            found = connection.call(FIND_COORDINATOR, group=group)
        return {node.id: node for node in cluster.live_brokers()}.get(found.node_id)

    return cluster.wait_for(f"a coordinator of {group}", attempt)


def committed(cluster: Cluster, group: str, topic: Topic, partition_count: int) -> list[int]:
    def attempt() -> list[int]:
        topics = [{"name": topic.name, "indexes": list(range(partition_count))}]
        with coordinator(cluster, group).connect(PROBE_TIMEOUT_S) as connection:
            response = connection.call(OFFSET_FETCH, group=group, topics=topics)
        if response.error:
            return []
        offsets = {each.index: each.offset for each in response.topics[0].partitions}
        return [offsets[index] for index in range(partition_count)]

    return cluster.wait_for(f"the offsets of {group}", attempt)


def drivers() -> dict[str, Command]:
    """Installs the clients if need be, and gives the start of each driver's command line."""
    subprocess.run([SOURCES / "install.sh"], check=True)
    *jvm, class_path, main = java("Member")
    python = str(INSTALLED / "venv/bin/python")
    confluent = str(SOURCES / "confluent_member.py")
    go = str(INSTALLED / "go-member")
    return {
        "java": [*jvm, f"{class_path}:{INSTALLED}", main, "classic"],
        "java-848": [*jvm, f"{class_path}:{INSTALLED}", main, "consumer"],
        "librdkafka-debian": [sys.executable, confluent, "eager"],
        "librdkafka": [python, confluent, "cooperative"],
        "librdkafka-848": [python, confluent, "consumer"],
        "kafka-python": [python, str(SOURCES / "kafka_python_member.py")],
        "sarama": [go, "sarama"],
        "franz-go": [go, "franz"],
        "franz-go-848": [go, "franz-consumer"],
        "kafkajs": [
            "env",
            f"NODE_PATH={INSTALLED / 'node_modules'}",
            "node",
            str(SOURCES / "kafkajs_member.js"),
        ],
    }


class Member:
    """A running driver, and all that it has said."""

    def __init__(self, command: Sequence[str], log_path: Path) -> None:
        self.log_path = log_path
        self.owned: frozenset[int] = frozenset()
        self.reads: list[tuple[int, int, str]] = []
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.listener = threading.Thread(target=self.listen)
        self.listener.start()

    def listen(self) -> None:
        with self.process.stdout as lines, self.log_path.open("a", buffering=1) as log:
            for line in lines:
                log.write(line)
                match line.split():
                    case ["assigned", partition]:
                        self.owned |= {int(partition)}
                    case ["revoked", partition]:
                        self.owned -= {int(partition)}
                    case ["read", partition, offset, value]:
                        self.reads.append((int(partition), int(offset), value))

    def send(self, partition: int, value: str) -> None:
        print(partition, value, file=self.process.stdin, flush=True)

    def leave(self) -> None:
        self.process.stdin.close()

    def has_left(self) -> bool:
        return self.process.poll() == 0 and not self.listener.is_alive()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.listener.join()
