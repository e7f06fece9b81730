"""TLS, SASL and ACLs on real processes, with exact requests."""

import shutil
import socket
import ssl
import time

import pytest

from clients import run
from harness import secure
from harness.cluster import COMBINED
from harness.messages import API_VERSIONS, CREATE_TOPICS, FETCH, METADATA, Api, Error
from harness.node import kill, stop
from harness.records import build, values_of
from harness.secure import MECHANISMS, Authority, RefusedError, SecureCluster, log_in
from harness.wire import HOST, Connection, frame, only_partition

pytestmark = pytest.mark.klamm_only

TOPIC_DENIED, CLUSTER_DENIED, NO_SUCH_MECHANISM, BAD_STATE, BAD_PASSWORD = 29, 31, 33, 34, 58
BROKER = 4
SESSION_MS = 1000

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

DESCRIBE_CONFIGS = Api(
    "DescribeConfigs",
    key=32,
    versions=(1, 1),
    flexible_from=4,
    layout="""
    resources []struct
      type int8
      name string
      keys []string
    with_synonyms bool

    throttle_time_ms int32
    results []struct
      error int16
      message string
      type int8
      name string
      configs []struct
        name string
        value string
        is_read_only bool
        source int8
        is_sensitive bool
        synonyms []struct
          name string
          value string
          source int8
    """,
)


@pytest.fixture(scope="module")
def shared(session_clusters):
    """Two voters and a broker, for all the tests here that leave them running."""
    cluster = session_clusters.new([COMBINED, COMBINED, "broker"])
    session_clusters.in_use.remove(cluster)
    settings = {
        "listener.name.sasl_ssl.scram-sha-256.connections.max.reauth.ms": SESSION_MS,
        "listener.name.controller.connections.max.reauth.ms": 2000,
        "listener.name.sasl_ssl.connection.failed.authentication.delay.ms": 300,
        "sasl.server.max.receive.size": 2000,
    }
    try:
        yield SecureCluster(cluster, settings).start()
    finally:
        session_clusters.release([cluster], keep_shared=False)


def wait_for_log(cluster, node, text):
    cluster.wait_for(f"{text!r} in the log of {node}", lambda: text in node.log())


def is_served(connection):
    try:
        return bool(connection.call(METADATA, topics=[]).brokers)
    except OSError:
        return False


# Every protocol


@pytest.mark.parametrize("protocol", secure.PROTOCOLS)
def test_large_records_are_written_replicated_and_read(shared, protocol):
    """Larger than what TLS sends at once, and than a request may be before SASL."""
    cluster = shared.cluster
    topic = cluster.create_topic(leader=cluster.node(1))
    values = [bytes([number]) * 50_000 for number in range(3)]
    with shared.connect("admin", protocol) as connection:
        assert connection.produce(topic, build(values), acks=-1).error == Error.NONE
        assert values_of(connection.fetch(topic).records) == values
        ports = {each.port for each in connection.call(METADATA, topics=[]).brokers}
    assert ports == {shared.ports[node.id, protocol] for node in cluster.nodes}
    assert len({node.stored(topic.name) for node in cluster.nodes}) == 1


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [("SSL", ""), ("SASL_PLAINTEXT", "SCRAM-SHA-256"), ("SASL_SSL", "SCRAM-SHA-512")],
)
def test_debians_kcat_writes_and_reads(shared, protocol, mechanism):
    """Its librdkafka repeats its nonce in SCRAM."""
    topic, identity = shared.cluster.create_topic(), shared.identities["admin"]
    settings = {"security.protocol": protocol}
    if protocol.endswith("SSL"):
        settings["ssl.ca.location"] = shared.authority.certificate
        settings["ssl.key.location"] = settings["ssl.certificate.location"] = identity
    if mechanism:
        settings |= {"sasl.mechanism": mechanism, "sasl.username": "admin"}
        settings["sasl.password"] = secure.password_of("admin")
    kcat = ["kcat", "-b", shared.bootstrap(protocol), "-t", topic.name]
    kcat += [f"-X{key}={value}" for key, value in settings.items()]
    run([*kcat, "-P"], stdin="hello\n")
    assert run([*kcat, "-C", "-c", 1]).stdout == "hello\n"


# SASL


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_only_the_right_password_opens(shared, mechanism, version):
    with shared.dial("SASL_PLAINTEXT") as connection:
        assert connection.call(API_VERSIONS, 0).error == Error.NONE
        log_in(connection, "alice", mechanism, version=version)
        assert is_served(connection)
    for user, password in [("alice", secure.password_of("bob")), ("stranger", "a-wrong-secret")]:
        with shared.dial("SASL_PLAINTEXT") as connection:
            with pytest.raises(RefusedError if version else ConnectionError) as refusal:
                log_in(connection, user, mechanism, password, version)
            assert version == 0 or refusal.value.args == (BAD_PASSWORD,)
            assert connection.is_closed_by_broker()


def test_a_wrong_password_is_answered_late(shared):
    with shared.dial("SASL_SSL") as connection:
        began = time.monotonic()
        with pytest.raises(RefusedError):
            log_in(connection, "alice", password="a-wrong-secret")
    assert time.monotonic() - began > 0.25


def test_brokers_replicate_over_sasl(clusters):
    own = f'username=node password="{secure.password_of("node")}"'
    settings = {
        "inter.broker.listener.name": "",
        "security.inter.broker.protocol": "SASL_SSL",
        "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": f"{secure.SCRAM_MODULE} {own};",
        "ssl.truststore.location": "../trust.p12",
        "ssl.truststore.password": "t",
        "super.users": "User:ANONYMOUS;User:node",
        "ssl.principal.mapping.rules": "DEFAULT",  # So a node's certificate gives it no rights.
    }
    cluster = clusters.new([COMBINED, "broker"])
    secured = SecureCluster(cluster, settings)
    trust = [
        "-in",
        secured.authority.certificate,
        "-out",
        secured.authority.directory / "trust.p12",
    ]
    secure.openssl("pkcs12", "-export", "-nokeys", *trust, "-passout", "pass:t")
    secured.start()
    topic = cluster.create_topic(leader=cluster.node(1))
    with cluster.node(1).connect() as connection:
        assert connection.produce(topic, build([b"a"]), acks=-1).error == Error.NONE
    assert values_of(cluster.node(2).stored(topic.name)) == [b"a"]


def test_nothing_is_served_before_sasl(shared):
    with shared.dial("SASL_PLAINTEXT") as connection:
        assert not is_served(connection)
    with shared.dial("SASL_PLAINTEXT") as connection:
        connection.call(secure.SASL_HANDSHAKE, mechanism="SCRAM-SHA-256")
        connection.call(secure.SASL_AUTHENTICATE, token=b"n,,n=admin,r=half-way")
        assert not is_served(connection)
    with shared.dial("SASL_PLAINTEXT") as connection:
        reply = connection.call(secure.SASL_HANDSHAKE, mechanism="GSSAPI")
        assert (reply.error, reply.mechanisms) == (NO_SUCH_MECHANISM, list(MECHANISMS))
        assert connection.is_closed_by_broker()
    with shared.dial("SASL_PLAINTEXT") as connection:
        connection.socket.sendall(frame(bytes(2001))[:4])
        assert connection.is_closed_by_broker()
    wait_for_log(shared.cluster, shared.cluster.node(1), "sasl.server.max.receive.size is 2000")


def test_a_session_ends_unless_it_is_renewed(shared):
    with shared.dial("SASL_SSL") as renewed, shared.dial("SASL_SSL") as lapsed:
        for connection in (renewed, lapsed):
            assert log_in(connection, "alice", "SCRAM-SHA-256") == SESSION_MS
        shared.cluster.wait_for("the session to end", lambda: not is_served(lapsed))
        log_in(renewed, "alice", "SCRAM-SHA-256")
        assert renewed.call(secure.SASL_HANDSHAKE, mechanism="PLAIN").error == BAD_STATE
    with shared.connect("alice", "SASL_SSL") as connection:
        assert log_in(connection, "alice") == 0
        assert is_served(connection)
        with pytest.raises(RefusedError):
            log_in(connection, "admin")


# TLS


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_needs_a_certificate_from_the_authority(shared, version, tmp_path):
    forged = Authority(tmp_path).issue("admin", "/O=Tests/CN=admin")
    for identity, expected in [(shared.identities["bob"], True), (None, False), (forged, False)]:
        tls = shared.tls(identity)
        tls.minimum_version = tls.maximum_version = version
        try:
            with shared.dial("SSL", tls=tls) as connection:
                assert is_served(connection) == expected
        except OSError:
            assert not expected
    with Connection(shared.ports[1, "SSL"]) as connection:
        connection.send(METADATA, topics=[])
        while not connection.is_closed_by_broker():
            pass  # An alert comes first.


def test_a_subject_is_printed_as_java_prints_it(shared):
    identity = shared.authority.issue("odd", "/C=SE/O=A, B=C/emailAddress=a@b/CN=Odd")
    principal = r"CN=Odd,1.2.840.113549.1.9.1=#1603614062,O=A\, B\=C,C=SE"
    topic = shared.cluster.create_topic()
    with shared.dial("SSL", tls=shared.tls(identity)) as connection:
        assert connection.describe(topic.name).error == TOPIC_DENIED
        shared.grant(principal, secure.DESCRIBE, secure.TOPIC, topic.name)
        assert connection.describe(topic.name).error == Error.NONE


def shown_name(shared, node):
    with shared.dial("SASL_SSL", node.id) as connection:
        return dict(each[0] for each in connection.socket.getpeercert()["subject"])["commonName"]


def test_certificates_are_replaced_while_connections_last(shared):
    cluster, node = shared.cluster, shared.cluster.node(3)
    with shared.connect("alice", "SASL_SSL", node.id) as old:
        shared.keystore(node).write_text("half of a file")
        wait_for_log(cluster, node, "keeps its old keys and certificates")
        assert shown_name(shared, node) == "Node"
        shutil.copy(shared.authority.issue("renewed", "/O=Tests/CN=NODE"), shared.keystore(node))
        cluster.wait_for("the new certificate", lambda: shown_name(shared, node) == "NODE")
        assert is_served(old)


def test_settings_replace_certificates_and_show_no_secret(shared):
    cluster, node = shared.cluster, shared.cluster.node(1)
    archive = secure.pkcs12(shared.authority.issue("moved", "/CN=Moved"))
    resource = {"type": BROKER, "name": str(node.id)}

    def alter(password):
        settings = {"location": str(archive), "password": password}
        prefix = "listener.name.sasl_ssl.ssl.keystore."
        configs = [{"name": prefix + key, "value": value} for key, value in settings.items()]
        return connection.call(ALTER_CONFIGS, resources=[resource | {"configs": configs}]).results[
            0
        ]

    with node.connect() as connection:
        refused = alter("wrong-secret")
        assert refused.error == Error.INVALID_REQUEST
        assert "Check its password" in refused.message
        assert alter(secure.STORE_PASSWORD).error == Error.NONE
        cluster.wait_for("the new certificate", lambda: shown_name(shared, node) == "Moved")
        described = connection.call(DESCRIBE_CONFIGS, resources=[resource], with_synonyms=True)
    hidden = {each.name for each in described.results[0].configs if each.is_sensitive}
    assert {"ssl.keystore.password", "listener.name.sasl_ssl.ssl.keystore.password"} <= hidden
    assert "-secret" not in repr(described) + "".join(each.log() for each in cluster.nodes)


@pytest.mark.parametrize("algorithm", ["https", ""])
def test_a_node_checks_the_name_of_the_host_that_it_calls(clusters, algorithm):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    secured = SecureCluster(cluster, {"ssl.endpoint.identification.algorithm": algorithm})
    secured.authority.issue("node1", "/O=Tests/CN=Node", host="DNS:elsewhere.invalid")
    if algorithm:
        node.start()
        cluster.wait_for("a refusal", lambda: "TLS to" in node.log() or "TLS from" in node.log())
        assert "IP address mismatch" in node.log()
        assert "Registered as broker" not in node.log()
    else:
        secured.start()


def test_versions_and_suites_can_be_narrowed(clusters):
    suite = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"
    settings = {
        "listener.name.ssl.ssl.enabled.protocols": "TLSv1.3",
        "listener.name.sasl_ssl.ssl.cipher.suites": suite,
    }
    secured = SecureCluster(clusters.new([COMBINED]), settings).start()
    with secured.dial("SASL_SSL") as connection:
        assert connection.socket.cipher()[:2] == ("ECDHE-ECDSA-CHACHA20-POLY1305", "TLSv1.2")
    older = secured.tls(secured.identities["admin"])
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        secured.dial("SSL", tls=older)


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_a_node_can_keep_its_own_calls_to_the_older_version(clusters, version):
    """The test stands in for the broker's controller."""
    cluster = clusters.new([COMBINED, "broker"])
    secured = SecureCluster(cluster, {"ssl.protocol": version})
    cluster.format()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(secured.keystore(cluster.node(1)))
    with socket.create_server((HOST, cluster.node(1).controller_port)) as listener:
        listener.settimeout(30)
        cluster.node(2).start()
        with tls.wrap_socket(listener.accept()[0], server_side=True) as accepted:
            assert accepted.version() == version


def test_keys_can_be_given_as_text(clusters):
    secured = SecureCluster(clusters.new([COMBINED]))
    (node,), directory = secured.cluster.nodes, secured.authority.directory
    locked = directory / "locked.key"
    secure.openssl(
        "pkey", "-in", directory / "node1.key", "-aes256", "-passout", "pass:k", "-out", locked
    )
    texts = {
        "ssl.keystore.key": locked,
        "ssl.keystore.certificate.chain": directory / "node1.crt",
        "ssl.truststore.certificates": secured.authority.certificate,
    }
    with node.config.open("a") as file:
        file.write("ssl.keystore.location=\nssl.keystore.password=\nssl.truststore.location=\n")
        file.write("ssl.key.password=k\n")
        for key, path in texts.items():
            file.write(f"{key}=" + " \\\n".join(path.read_text().splitlines()) + "\n")
    with secured.start().connect("alice", "SSL") as connection:
        assert is_served(connection)


# ACLs


def test_rights_follow_the_acls_even_within_a_fetch_session(shared):
    cluster = shared.cluster
    topic = cluster.create_topic(leader=cluster.node(1))
    with shared.connect("alice") as alice, shared.connect("bob", "SSL") as bob:
        assert alice.produce(topic, build([b"a"]), acks=-1).error == TOPIC_DENIED
        shared.grant("alice", secure.WRITE, secure.TOPIC, topic.name)
        shared.grant("*", secure.READ, secure.TOPIC, topic.name, host=HOST)
        assert alice.produce(topic, build([b"b"]), acks=-1).error == Error.NONE
        assert bob.produce(topic, build([b"c"]), acks=-1).error == TOPIC_DENIED

        opened = bob.call(FETCH, topics=[topic.entry({"offset": 0})], session_epoch=0)
        assert values_of(only_partition(opened).records) == [b"b"]
        shared.grant("bob", secure.ALL, secure.TOPIC, topic.name, permission=secure.DENY)
        later = only_partition(bob.call(FETCH, session_id=opened.session_id, session_epoch=1))
        assert (later.error, later.records) == (TOPIC_DENIED, b"")

        as_follower = alice.call(FETCH, 12, replica_id=2, topics=[topic.entry({"offset": 0})])
        assert only_partition(as_follower).error == TOPIC_DENIED


def test_the_controller_judges_a_forwarded_request_as_its_clients(shared):
    shared.grant("alice", secure.CREATE, secure.TOPIC, "alice-", pattern=secure.PREFIXED)
    wishes = [
        {"name": name, "partition_count": 1, "replication_factor": 1}
        for name in ("alice-1", "bob-1")
    ]
    with shared.connect("alice", node_id=3) as alice:
        created = alice.call(CREATE_TOPICS, topics=wishes).topics
        acl = {
            "type": secure.TOPIC,
            "name": "*",
            "principal": "User:alice",
            "operation": secure.ALL,
        }
        (result,) = alice.call(secure.CREATE_ACLS, acls=[acl]).results
        assert alice.describe("bob-2", allow_auto_topic_creation=True).error == TOPIC_DENIED
    assert {each.name: each.error for each in created} == {"alice-1": 0, "bob-1": TOPIC_DENIED}
    assert result.error == CLUSTER_DENIED
    assert not any("Creating topic bob" in node.log() for node in shared.cluster.nodes)


def test_a_controller_is_not_open_while_its_metadata_is_loading(clusters):
    """Without the ACL that it has yet to load, everyone would be allowed."""
    cluster = clusters.new([COMBINED] * 2)
    users = 'username=node password=p user_node=p user_alice="alice-secret"'
    settings = {
        "allow.everyone.if.no.acl.found": "true",
        "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.controller.plain.sasl.jaas.config": f"{secure.PLAIN_MODULE} {users};",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "controlled.shutdown.enable": "false",
    }
    secured = SecureCluster(cluster, settings).start()
    first, second = cluster.nodes

    def ask():
        with Connection(first.controller_port) as connection:
            connection.socket = secured.tls().wrap_socket(connection.socket, server_hostname=HOST)
            log_in(connection, "alice")
            return connection.describe_quorum()

    assert cluster.wait_for("an answer", ask).error == Error.NONE
    secured.grant("bob", secure.DESCRIBE, secure.CLUSTER, "kafka-cluster")
    kill(first, second)
    first.start()

    def is_turned_away():
        with pytest.raises(ConnectionError):
            ask()
        return "until this node has loaded the ACLs" in first.log()

    cluster.wait_for("a refusal", is_turned_away)
    cluster.start(second)
    assert cluster.wait_for("an answer", ask).error == CLUSTER_DENIED
    stop(first, second)


# Settings that cannot be honoured

JAAS = "listener.name.sasl_ssl.plain.sasl.jaas.config"
REFUSALS = [
    ("ssl.keystore.location", "", "needs a key and a certificate"),
    ("ssl.keystore.location", "missing.pem", "cannot read ssl.keystore.location"),
    ("ssl.keystore.location", "old.jks", "keytool -importkeystore -srckeystore old.jks"),
    ("ssl.keystore.location", "../node1.crt", "has no private key"),
    ("ssl.keystore.location", "mismatched.pem", "cannot use the key"),
    ("ssl.truststore.location", "", "ssl.client.auth needs ssl.truststore.location"),
    ("ssl.truststore.location", "../node1.p12", "Check its password"),
    ("ssl.cipher.suites", "TLS_RSA_WITH_NULL_SHA", "protects nothing"),
    ("ssl.enabled.protocols", "TLSv1.1", "drawn from TLSv1.2, TLSv1.3"),
    ("ssl.principal.mapping.rules", "RULE:(/x/", "not a regular expression"),
    ("ssl.endpoint.identification.algorithm", "ldap", "https or empty"),
    ("listener.name.sls.ssl.client.auth", "required", "would protect nothing"),
    ("sasl.enabled.mechanisms", "PLAIN,GSSAPI", "must be a list drawn from"),
    ("sasl.mechanism.controller.protocol", "PLAIN", "among its sasl.enabled.mechanisms"),
    (JAAS, f'{secure.PLAIN_MODULE} user_a="a-secret"', "must end with a semicolon"),
    (JAAS, 'my.Module required user_a="a-secret";', "must name org.apache.kafka"),
    ("listener.name.sasl_ssl.plain.sasl.server.callback.handler.class", "my.Handler", "must not"),
    ("authorizer.class.name", "", "everyone may do everything"),
    ("principal.builder.class", "my.Builder", "must be one of"),
]


def test_what_cannot_be_honoured_stops_the_start(clusters):
    secured = SecureCluster(clusters.new([COMBINED]))
    (node,), directory = secured.cluster.nodes, secured.authority.directory
    (node.directory / "old.jks").write_bytes(bytes.fromhex("feedfeed00000002"))
    halves = [(directory / name).read_text() for name in ("alice.key", "node1.crt")]
    (node.directory / "mismatched.pem").write_text("".join(halves))
    for key, value, expected in REFUSALS:
        logged = len(node.log())
        node.start([*node.implementation.serve(node.config), "--override", f"{key}={value}"])
        assert node.wait() == 1, key
        assert expected in node.log()[logged:], key
    assert "-secret" not in node.log()
    assert not node.data.exists()
