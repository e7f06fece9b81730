"""Each client library over each security protocol, with rights that Kafka's own tools give it."""

import time

import pytest

from groups import coordinator, drivers
from harness import secure
from harness.cluster import COMBINED
from harness.secure import SecureCluster, log_in, password_of
from test_members import Application, step
from tools import Tools

pytestmark = [pytest.mark.java, pytest.mark.klamm_only]

SESSION_MS = 12_000  # A cold JVM on a busy machine takes seconds over SCRAM.
SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 2,
    "group.initial.rebalance.delay.ms": 0,
    "listener.name.sasl_ssl.scram-sha-256.connections.max.reauth.ms": SESSION_MS,
    "listener.name.sasl_ssl.scram-sha-512.connections.max.reauth.ms": SESSION_MS,
    "broker.session.timeout.ms": 30000,  # A dozen clients start at once.
    "controller.quorum.fetch.timeout.ms": 10000,
}
# For SASL_PLAINTEXT and for SASL_SSL.
MECHANISMS = {
    "java": ("PLAIN", "SCRAM-SHA-512"),
    "librdkafka": ("SCRAM-SHA-512", "SCRAM-SHA-256"),
    "kafka-python": ("SCRAM-SHA-256", "PLAIN"),
    "franz-go": ("PLAIN", "SCRAM-SHA-256"),
}


def java_settings(secured, user, protocol, mechanism):
    module = secure.PLAIN_MODULE if mechanism == "PLAIN" else secure.SCRAM_MODULE
    settings = {
        "security.protocol": protocol,
        "sasl.mechanism": mechanism or "PLAIN",
        "sasl.jaas.config": f'{module} username="{user}" password="{password_of(user)}";',
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": secured.authority.certificate,
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": secure.pkcs12(secured.identities[user]),
        "ssl.keystore.password": secure.STORE_PASSWORD,
    }
    path = secured.authority.directory / f"{user}-{protocol}-{mechanism}.properties"
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


@pytest.fixture(scope="module")
def tools():
    tools = Tools()
    yield tools
    tools.close()


@pytest.fixture
def secured(clusters):
    return SecureCluster(clusters.new([COMBINED, "broker"]), SETTINGS).start()


def tool_of(user, tools, secured):
    settings = java_settings(secured, user, "SASL_SSL", "PLAIN")
    address = ["--bootstrap-server", secured.bootstrap("SASL_SSL"), "--command-config", settings]
    return lambda name, *arguments, **options: tools.run(name, *address, *arguments, **options)


class SecureApplication(Application):
    def __init__(self, library, command, protocol, mechanism, secured, directory):
        variables = {
            "PROTOCOL": protocol,
            "PROPERTIES": java_settings(secured, "alice", protocol, mechanism),
        }
        if protocol.endswith("SSL"):
            variables["AUTHORITY"] = secured.authority.certificate
            variables["IDENTITY"] = secured.identities["alice"]
        if mechanism:
            variables |= {"MECHANISM": mechanism, "USER": "alice", "PASSWORD": password_of("alice")}
        command = ["env", *(f"MEMBER_{key}={each}" for key, each in variables.items()), *command]
        super().__init__(f"app-{library}-{protocol}", [command], secured.cluster, directory)
        self.bootstrap = secured.bootstrap(protocol)


def test_every_library_works_over_every_protocol(secured, tools, tmp_path):
    commands, cluster = drivers(), secured.cluster
    rights = "--producer --consumer --topic topic- --group app- --resource-pattern-type prefixed"
    tool_of("admin", tools, secured)("acls", "--add --allow-principal User:alice", rights)
    secured.grant("bob", secure.READ, secure.GROUP, "every broker has the ones before")
    coordinator(cluster, "any")
    applications = [
        SecureApplication(library, commands[library], protocol, mechanism, secured, tmp_path)
        for library, mechanisms in MECHANISMS.items()
        for protocol, mechanism in zip(secure.PROTOCOLS, ("", *mechanisms), strict=True)
    ]
    try:
        step(applications, Application.join, Application.is_balanced)
        first_sessions_end = time.monotonic() + SESSION_MS / 1000
        step(applications, Application.send, Application.has_committed_all, "first")
        time.sleep(max(first_sessions_end - time.monotonic(), 0))
        step(applications, Application.send, Application.has_committed_all, "later")
        step(applications, Application.leave, Application.is_balanced)
    finally:
        for member in [member for each in applications for member in each.members]:
            member.kill()
    assert not [node for node in cluster.nodes if "Denied " in node.log()]


def test_kafkas_tools_manage_acls_passwords_and_quotas(secured, tools):
    cluster = secured.cluster
    admin, bob = (tool_of(user, tools, secured) for user in ("admin", "bob"))

    def wait_until(text, is_shown, tool, *arguments):
        cluster.wait_for(f"{arguments}", lambda: (text in tool(*arguments)) == is_shown, 90)

    topic = cluster.create_topic().name
    acl = f"--allow-principal User:bob --allow-host 127.0.0.1 --operation Describe --topic {topic}"
    assert topic not in bob("topics", "--list")
    assert "ClusterAuthorizationException" in bob("acls", "--add", acl, fails=True)
    admin("acls", "--add", acl)
    wait_until(
        "principal=User:bob, host=127.0.0.1, operation=DESCRIBE", True, admin, "acls", "--list"
    )
    wait_until(topic, True, bob, "topics", "--list")
    admin("acls", "--remove --force", acl)
    wait_until(topic, False, bob, "topics", "--list")

    def is_let_in():
        with secured.dial("SASL_PLAINTEXT") as connection:
            try:
                return log_in(connection, "carol", "SCRAM-SHA-512") == 0
            except secure.RefusedError:
                return False

    carol = "--entity-type users --entity-name carol"
    password = f"SCRAM-SHA-512=[iterations=5000,password={password_of('carol')}]"
    admin("configs", "--alter --add-config", password, carol)
    cluster.wait_for("carol's password", is_let_in)
    admin("configs", "--alter --add-config producer_byte_rate=1024", carol)
    wait_until("SCRAM-SHA-512=iterations=5000", True, admin, "configs", "--describe", carol)
    wait_until("producer_byte_rate=1024.0", True, admin, "configs", "--describe", carol)
    admin("configs", "--alter --add-config request_percentage=12.5", carol)
    wait_until("request_percentage=12.5", True, admin, "configs", "--describe", carol)
    address = "--entity-type ips --entity-name 192.0.2.1"
    admin("configs", "--alter --add-config connection_creation_rate=7", address)
    wait_until("connection_creation_rate=7.0", True, admin, "configs", "--describe", address)
    cap, everywhere = (
        "listener.name.ssl.max.connections=90",
        "--entity-type brokers --entity-default",
    )
    admin("configs", "--alter --add-config", cap, everywhere)
    wait_until(cap, True, admin, "configs", "--describe", everywhere)
    admin("configs", "--alter --delete-config SCRAM-SHA-512", carol)
    cluster.wait_for("carol's password to go", lambda: not is_let_in())
    assert "-secret" not in admin(
        "configs", "--describe --all --entity-type brokers --entity-name 1"
    )
