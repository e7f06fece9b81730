"""Certificates, SASL and ACLs for tests, and a cluster that uses them all."""

import base64
import hashlib
import hmac
import ssl
import subprocess
from pathlib import Path

from .cluster import Cluster
from .messages import Api
from .node import Node, Settings, free_port
from .schema import Message
from .wire import HOST, Connection, frame

AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule required"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
PROTOCOLS = ("SSL", "SASL_PLAINTEXT", "SASL_SSL")
STORE_PASSWORD = "store-secret"
USERS = ("admin", "alice", "bob")

TOPIC, GROUP, CLUSTER = 2, 3, 4
LITERAL, PREFIXED = 3, 4
ALL, READ, WRITE, CREATE, DESCRIBE = 2, 3, 4, 5, 8
DENY, ALLOW = 2, 3

SASL_HANDSHAKE = Api(
    "SaslHandshake",
    key=17,
    versions=(0, 1),
    flexible_from=99,
    layout="""
    mechanism string

    error int16
    mechanisms []string
    """,
)

SASL_AUTHENTICATE = Api(
    "SaslAuthenticate",
    key=36,
    versions=(0, 2),
    flexible_from=2,
    layout="""
    token bytes

    error int16
    message string
    token bytes
    lifetime_ms int64 1+
    """,
)

CREATE_ACLS = Api(
    "CreateAcls",
    key=30,
    versions=(1, 1),
    flexible_from=2,
    layout="""
    acls []struct
      type int8
      name string
      pattern int8 default=3
      principal string
      host string
      operation int8
      permission int8 default=3

    throttle_time_ms int32
    results []struct
      error int16
      message string
    """,
)

DESCRIBE_ACLS = Api(
    "DescribeAcls",
    key=29,
    versions=(1, 1),
    flexible_from=2,
    layout="""
    type int8
    name string
    pattern int8 default=3
    principal string
    host string
    operation int8
    permission int8 default=3

    throttle_time_ms int32
    error int16
    message string
    resources []struct
      type int8
      name string
      pattern int8
      acls []struct
        principal string
        host string
        operation int8
        permission int8
    """,
)


def password_of(user: str) -> str:
    return f"{user}-secret"


def openssl(*words: object) -> None:
    subprocess.run(["openssl", *map(str, words)], check=True, capture_output=True)


class Authority:
    """Signs certificates. Each is a PEM file that holds its key too."""

    def __init__(self, directory: Path, name: str = "authority") -> None:
        self.directory = directory
        self.certificate, self.key = directory / f"{name}.crt", directory / f"{name}.key"
        self.request(f"/CN={name}", self.key, self.certificate)

    @staticmethod
    def request(subject: str, key: Path, certificate: Path, *more: object) -> None:
        curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", key]
        openssl("req", "-x509", "-days", 2, "-subj", subject, *curve, "-out", certificate, *more)

    def context(self) -> ssl.SSLContext:
        """For a client that trusts it."""
        return ssl.create_default_context(cafile=self.certificate)

    def issue(self, name: str, subject: str, host: str = f"IP:{HOST}") -> Path:
        key, certificate = self.directory / f"{name}.key", self.directory / f"{name}.crt"
        signer = ["-CA", self.certificate, "-CAkey", self.key]
        extensions = ["-addext", f"subjectAltName={host}", "-addext", "basicConstraints=CA:false"]
        self.request(subject, key, certificate, *signer, *extensions)
        both = self.directory / f"{name}.pem"
        both.write_text(key.read_text() + certificate.read_text())
        return both


def pkcs12(pem: Path) -> Path:
    archive = pem.with_suffix(".p12")
    openssl("pkcs12", "-export", "-in", pem, "-out", archive, "-passout", f"pass:{STORE_PASSWORD}")
    return archive


class RefusedError(Exception):
    pass


def log_in(
    connection: Connection,
    user: str,
    mechanism: str = "PLAIN",
    password: str = "",
    version: int = 1,
) -> int:
    """Authenticates, and returns the session's lifetime. Version 0 sends bare tokens."""
    password = password or password_of(user)
    lifetime_ms = 0

    def exchange(token: str) -> str:
        nonlocal lifetime_ms
        if version == 0:
            connection.socket.sendall(frame(token.encode()))
            return connection.receive_frame().decode()
        reply = connection.call(SASL_AUTHENTICATE, token=token.encode())
        if reply.error:
            raise RefusedError(reply.error)
        lifetime_ms = reply.lifetime_ms
        return bytes(reply.token).decode()

    if error := connection.call(SASL_HANDSHAKE, version, mechanism=mechanism).error:
        raise RefusedError(error)
    if mechanism == "PLAIN":
        exchange(f"\0{user}\0{password}")
        return lifetime_ms

    digest = mechanism.removeprefix("SCRAM-").replace("-", "").lower()
    first = f"n={user},r=our-nonce"
    challenge = exchange(f"n,,{first}")
    given = dict(each.split("=", 1) for each in challenge.split(","))
    salt = base64.b64decode(given["s"])
    salted = hashlib.pbkdf2_hmac(digest, password.encode(), salt, int(given["i"]))
    client_key, server_key = (
        hmac.digest(salted, k, digest) for k in (b"Client Key", b"Server Key")
    )
    last = f"c=biws,r={given['r']}"
    signed = f"{first},{challenge},{last}".encode()
    mask = hmac.digest(hashlib.new(digest, client_key).digest(), signed, digest)
    proof = base64.b64encode(bytes(a ^ b for a, b in zip(client_key, mask, strict=True))).decode()
    signature = base64.b64encode(hmac.digest(server_key, signed, digest)).decode()
    if (answer := exchange(f"{last},p={proof}")) != f"v={signature}":
        raise ValueError(f"the server signed with {answer}")
    return lifetime_ms


def grant(
    cluster: Cluster, user: str, operation: int, kind: int, name: str, **more: object
) -> None:
    """Adds an ACL, and waits until every broker has it."""
    acl = {"type": kind, "name": name, "principal": f"User:{user}", "host": "*"}
    acl |= {"operation": operation, **more}
    with cluster.live_brokers()[0].connect() as connection:
        (result,) = connection.call(CREATE_ACLS, acls=[acl]).results
    if result.error:
        raise ValueError(f"could not create {acl}: {result}")

    def find(connection: Connection) -> Message:
        return connection.call(DESCRIBE_ACLS, None, **acl)

    cluster.wait_for(
        f"the ACL {acl}", lambda: all(each.resources for each in cluster.ask_each(find))
    )


class SecureCluster:
    """Gives a cluster a listener for each protocol, and an authorizer.

    Brokers know each other by certificate, and controllers by SCRAM over TLS. The harness keeps its
    PLAINTEXT listener, on which it is a super user.
    """

    def __init__(self, cluster: Cluster, settings: Settings | None = None) -> None:
        self.cluster = cluster
        self.authority = Authority(cluster.nodes[0].directory.parent)
        self.ports = {(node.id, name): free_port() for node in cluster.nodes for name in PROTOCOLS}
        self.identities = {
            user: self.authority.issue(user, f"/O=Tests/CN={user}") for user in USERS
        }
        for node in cluster.nodes:
            ours = {**self.settings_of(node), **(settings or {})}
            with node.config.open("a") as file:
                file.writelines(f"{key}={value}\n" for key, value in ours.items())

    def keystore(self, node: Node) -> Path:
        """One node has PKCS#12, and the rest PEM."""
        return self.authority.directory / f"node{node.id}.{'p12' if node.id == 2 else 'pem'}"

    def settings_of(self, node: Node) -> Settings:
        pkcs12(self.authority.issue(f"node{node.id}", "/O=Tests/CN=Node"))
        users = " ".join(f'user_{user}="{password_of(user)}"' for user in USERS)
        own = f'username="node" password="{password_of("node")}"'
        identity = self.cluster.identity_of(node)
        ours = "".join(f",{name}://{HOST}:{self.ports[node.id, name]}" for name in PROTOCOLS)
        return {
            "listeners": f"{identity['listeners']}{ours}",
            "advertised.listeners": f"{identity['advertised.listeners']}{ours}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,REPLICATION:SSL,CONTROLLER:SASL_SSL,"
                + ",".join(f"{name}:{name}" for name in PROTOCOLS)
            ),
            "ssl.keystore.location": self.keystore(node),
            "ssl.keystore.password": STORE_PASSWORD,
            "ssl.truststore.location": self.authority.certificate,
            "ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^CN=([^,]*),O=Tests$/$1/L,DEFAULT",
            "klamm.ssl.reload.interval.ms": 100,
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": f"{PLAIN_MODULE} {users};",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{PLAIN_MODULE} {users};",
            "listener.name.controller.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.controller.scram-sha-512.sasl.jaas.config": f"{SCRAM_MODULE} {own};",
            "sasl.mechanism.controller.protocol": "SCRAM-SHA-512",
            "connection.failed.authentication.delay.ms": 10,
            "authorizer.class.name": AUTHORIZER,
            "super.users": "User:ANONYMOUS;User:node;User:admin",
        }

    def start(self) -> "SecureCluster":
        options = [
            f"--add-scram={mechanism}=[name={user},password={password_of(user)}]"
            for user in ("node", *USERS)
            for mechanism in MECHANISMS[1:]
        ]
        self.cluster.format(*options)
        self.cluster.start()
        return self

    def bootstrap(self, protocol: str) -> str:
        return ",".join(f"{HOST}:{self.ports[each.id, protocol]}" for each in self.cluster.brokers)

    def tls(self, identity: Path | None = None) -> ssl.SSLContext:
        context = self.authority.context()
        if identity is not None:
            context.load_cert_chain(identity)
        return context

    def dial(
        self, protocol: str, node_id: int = 1, tls: ssl.SSLContext | None = None
    ) -> Connection:
        """A connection that has not used SASL yet."""
        connection = Connection(self.ports[node_id, protocol])
        if protocol.endswith("SSL"):
            context = tls or self.tls()
            connection.socket = context.wrap_socket(connection.socket, server_hostname=HOST)
        return connection

    def connect(self, user: str, protocol: str = "SASL_PLAINTEXT", node_id: int = 1) -> Connection:
        connection = self.dial(protocol, node_id, self.tls(self.identities[user]))
        if protocol != "SSL":
            log_in(connection, user)
        return connection

    def grant(self, user: str, operation: int, kind: int, name: str, **more: object) -> None:
        grant(self.cluster, user, operation, kind, name, **more)
