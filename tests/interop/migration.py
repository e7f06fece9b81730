"""An Apache Kafka cluster whose nodes become klamm one by one, and then Kafka again, under load.

test_migration.py runs one case. The others take minutes, so pytest collects this file only when it
is named.
"""

import re
import subprocess
import time
from dataclasses import dataclass

import pytest

from harness import records, secure, voters
from harness.cluster import COMBINED, METADATA_VERSION
from harness.node import free_port, kill, stop
from harness.programs import KAFKA_NEWEST, KAFKA_OLDEST, KAFKA_REFERENCE, SMALL_JVM, Kafka
from harness.wire import HOST, Connection, Topic
from test_adopt import MARK
from traffic import PARTITIONS, Traffic, values

pytestmark = [pytest.mark.java, pytest.mark.klamm_only]

TIMEOUT_S = 120
QUICK_JVM = (*SMALL_JVM, "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
INTERNAL_TOPICS = (Topic("__consumer_offsets"), Topic("__transaction_state"))
TOPIC_AUTHORIZATION_FAILED = 29
TRANSACTIONAL_ID = 5

# As a Kafka node in service has them. Most mean nothing to klamm, and none may stop it.
TUNING = {
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "num.replica.fetchers": 1,
    "num.recovery.threads.per.data.dir": 1,
    "group.coordinator.threads": 1,
    "socket.send.buffer.bytes": 102400,
    "socket.receive.buffer.bytes": 102400,
    "queued.max.requests": 500,
    "log.cleaner.threads": 1,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.retention.hours": 168,
    "log.initial.task.delay.ms": 100,
    "log.index.size.max.bytes": 1 << 16,
    "metric.reporters": "",
    "share.coordinator.state.topic.replication.factor": 3,
}
SETTINGS = TUNING | {
    "min.insync.replicas": 2,
    "offsets.topic.num.partitions": PARTITIONS,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.num.partitions": PARTITIONS,
    "transaction.state.log.replication.factor": 3,
    "group.initial.rebalance.delay.ms": 0,
    "replica.fetch.wait.max.ms": 2000,
    "log.cleaner.backoff.ms": 5000,
    "log.roll.ms": 30000,  # So that the coordinators' logs are compacted too.
    "metadata.log.max.record.bytes.between.snapshots": 8192,
    "metadata.max.idle.interval.ms": 3000,
    "leader.imbalance.check.interval.seconds": 2,  # A node that returns takes its leaders back.
    # Short for a quick run. A cold JVM on a busy machine may miss them, which only costs time.
    "broker.session.timeout.ms": 6000,
    "broker.heartbeat.interval.ms": 1000,
    "controller.quorum.fetch.timeout.ms": 5000,
    "controller.quorum.election.timeout.ms": 2500,
    "controller.quorum.request.timeout.ms": 5000,
    "group.consumer.session.timeout.ms": 600000,
    "group.consumer.max.session.timeout.ms": 600000,
}
# What either program logs when it does not take the other's files as they are.
COMPLAINTS = re.compile(
    r"damaged or missing|by one bit|cannot load the batch|Failed to load metadata from"
    r"|Error loading transactions|Found a corrupted|Encountered \w+ ?\w* fault|stray"
)


@dataclass(frozen=True)
class Case:
    version: str = KAFKA_REFERENCE
    roles: tuple[str, ...] = ("broker", "broker", "broker", "controller")
    swaps: tuple[int, ...] = (1, 2, 3)  # The nodes that become klamm, and then Kafka, in turn.
    kills: bool = False
    is_secure: bool = False
    is_dynamic: bool = False


class PatientKafka(Kafka):
    start_timeout_s = 400  # Up to seven JVMs share the machine.


class Security:
    """SASL_SSL everywhere, apart from the harness's own listener, and ACLs for alice."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.authority = secure.Authority(cluster.nodes[0].directory.parent)
        self.ports = {node.id: free_port() for node in cluster.brokers}
        for node in cluster.nodes:
            node.amend(self.settings_of(node))

    def settings_of(self, node):
        identity = self.cluster.identity_of(node)
        password = secure.password_of("node")
        own = f'username="node" password="{password}"'
        settings = {
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,REPLICATION:SASL_SSL,CONTROLLER:SASL_SSL,SASL_SSL:SASL_SSL"
            ),
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": secure.pkcs12(self.authority.issue(f"{node.id}", "/CN=node")),
            "ssl.keystore.password": secure.STORE_PASSWORD,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
            "ssl.secure.random.implementation": "SHA1PRNG",
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
            "sasl.mechanism.controller.protocol": "PLAIN",
            "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.controller.plain.sasl.jaas.config": (
                f'{secure.PLAIN_MODULE} {own} user_node="{password}";'
            ),
            "listener.name.replication.scram-sha-256.sasl.jaas.config": (
                f"{secure.SCRAM_MODULE} {own};"
            ),
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": f"{secure.SCRAM_MODULE};",
            "authorizer.class.name": secure.AUTHORIZER,
            "super.users": "User:ANONYMOUS;User:node",
        }
        for key in ("listeners", "advertised.listeners") if node.id in self.ports else ():
            settings[key] = f"{identity[key]},SASL_SSL://{HOST}:{self.ports[node.id]}"
        return settings

    @staticmethod
    def format_options():
        return [
            f"--add-scram=SCRAM-SHA-256=[name={user},password={secure.password_of(user)}]"
            for user in ("node", "alice", "bob")
        ]

    def admit_alice(self):
        """Gives her client's settings."""
        rights = ((secure.TOPIC, "topic-"), (secure.GROUP, "app-"), (TRANSACTIONAL_ID, "app-"))
        for kind, prefix in rights:
            secure.grant(self.cluster, "alice", secure.ALL, kind, prefix, pattern=secure.PREFIXED)
        return {
            "bootstrap.servers": ",".join(f"{HOST}:{port}" for port in self.ports.values()),
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.jaas.config": (
                f'{secure.SCRAM_MODULE} username="alice" password="{secure.password_of("alice")}";'
            ),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
        }

    def check_bob_is_denied(self, node, topic):
        with Connection(self.ports[node.id]) as connection:
            tls = self.authority.context()
            connection.socket = tls.wrap_socket(connection.socket, server_hostname=HOST)
            secure.log_in(connection, "bob", "SCRAM-SHA-256")
            error = connection.describe(topic.name, METADATA_VERSION).error
        assert error == TOPIC_AUTHORIZATION_FAILED


class Migration:
    def __init__(self, clusters, case):
        self.case = case
        self.klamm = clusters.implementation
        self.kafka = PatientKafka(QUICK_JVM, case.version, overrides=())
        self.cluster = clusters.new(case.roles, SETTINGS, self.kafka)
        self.security = Security(self.cluster) if case.is_secure else None
        self.committed = []

    def format(self):
        options = self.security.format_options() if self.security else []
        if self.case.version != KAFKA_OLDEST:
            options += ["--feature", "share.version=0", "--feature", "streams.version=0"]
        if not self.case.is_dynamic:
            self.cluster.format(*options)
            return
        voters.use_bootstrap_servers(self.cluster)
        first = ["--initial-controllers", voters.initial_controllers(self.cluster)]
        for node in self.cluster.nodes:
            quorum = first if node in self.cluster.controllers else []
            voters.format_node(self.cluster, node, *options, *quorum)

    def run_klamm(self, *words):
        command = [self.klamm.path, *words]
        run = subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
        )
        assert run.returncode == 0, run.stdout + run.stderr

    def settle(self, topics):
        """Until every replica is in sync, and every partition has its preferred leader."""
        for topic in topics:
            for index in range(PARTITIONS):

                def is_home(topic=topic, index=index):
                    state = self.cluster.settled_state(topic, index)
                    return state is not None and state.leader_id == state.replicas[0]

                self.cluster.wait_for(f"{topic.name}-{index} to be led from home", is_home)

    def await_voter(self, node):
        """Until it has caught up with the quorum's leader, so that another voter may stop."""
        since_ms = records.now_ms()

        def has_caught_up():
            quorum = voters.quorum_of(self.cluster)
            return quorum is not None and any(
                voter.replica_id == node.id and voter.last_caught_up_timestamp > since_ms
                for voter in quorum.voters
            )

        self.cluster.wait_for(f"{node} to catch up with the quorum", has_caught_up)

    def swap(self, traffic, turn, node, successor):
        """With a transaction open all the while, whose fate shows in a group's offset too."""
        print(f"{time.strftime('%X')} {node} becomes {successor.name}", flush=True)
        traffic.order("begin", turn)
        if successor is self.klamm:
            self.run_klamm("check", "--adopt", node.config)
        (kill if self.case.kills else stop)(node)
        if successor is self.kafka:
            self.run_klamm("check", node.data)
        node.become(successor)
        self.cluster.start(node)
        if node in self.cluster.controllers:
            self.await_voter(node)
        self.settle((*traffic.topics, *INTERNAL_TOPICS))
        # Or the next klamm would skip its checks, and trust its outdated checksums.
        assert (node.data / MARK).exists() == (successor is self.klamm)
        if self.security and node in self.cluster.brokers:
            self.security.check_bob_is_denied(node, traffic.events)

        if turn % 3 == 2:
            traffic.order("abort")
        else:
            traffic.order("commit")
            self.committed.append(str(turn))
        assert str(traffic.parked_offset()) == self.committed[-1]
        traffic.await_progress()

    def check_replicas(self, traffic):
        for topic in (traffic.events, traffic.copies, traffic.held):
            for index in range(PARTITIONS):
                self.cluster.wait_for(
                    f"the replicas of {topic.name}-{index} to be identical",
                    lambda t=topic.name, i=index: (
                        len({node.stored(t, i) for node in self.cluster.brokers}) == 1
                    ),
                )

    def run(self):
        cluster = self.cluster
        self.format()
        cluster.start()
        plain = {"bootstrap.servers": cluster.bootstrap}
        traffic = Traffic(cluster, self.security.admit_alice() if self.security else plain)
        try:
            traffic.await_progress()
            steps = [(i, kind) for kind in (self.klamm, self.kafka) for i in self.case.swaps]
            for turn, (node_id, successor) in enumerate(steps, start=1):
                self.swap(traffic, turn, cluster.node(node_id), successor)
            count = traffic.finish()
            assert [values(each) for each in traffic.stored(traffic.held)] == [
                self.committed
            ] * PARTITIONS
            self.check_replicas(traffic)
        finally:
            traffic.close()
        lines = [line for node in cluster.nodes for line in node.log().splitlines()]
        assert not [line for line in lines if COMPLAINTS.search(line)]
        print(f"\n{count} events through {len(steps)} swaps")


THREE_COMBINED = (COMBINED,) * 3
CASES = {
    "oldest-combined-killed": Case(KAFKA_OLDEST, THREE_COMBINED, kills=True),
    "newest-combined-secure-dynamic": Case(
        KAFKA_NEWEST, THREE_COMBINED, is_secure=True, is_dynamic=True
    ),
    "newest-brokers-killed-dynamic": Case(KAFKA_NEWEST, kills=True, is_dynamic=True),
    # Kafka's brokers under klamm's controllers, and the reverse on the way back.
    "controllers-first-secure": Case(
        roles=("broker",) * 3 + ("controller",) * 3, swaps=(4, 5, 6, 1), is_secure=True
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_matrix(clusters, case):
    Migration(clusters, case).run()
