"""What a case talks to: one cluster, with a record of every reply."""

import base64
import itertools
import json
import random
import subprocess
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from codec import ZERO_ID, Struct, version_range
from harness import secure, wire
from harness.programs import DEFAULT_KLAMM
from normal import Normaliser

CLOSED = Struct(connection="closed")
REPLY_TIMEOUT_S = 30
PATIENCE_S = 30
POLL_INTERVAL_S = 0.01
RESERVED_ID_START = "A" * 20  # As in "not assigned yet".


class Topic(NamedTuple):
    name: str
    id: str = ZERO_ID


@dataclass
class Exchange:
    label: str
    api: str
    version: int
    request: dict[str, Any]
    reply: dict[str, Any]  # Normalised.


class Link:
    """A connection, opened again whenever the broker has closed it.

    With a user it goes to the SASL listener, and authenticates unless the name is empty.
    """

    def __init__(self, codec, node, user=None):
        self.codec, self.node, self.user = codec, node, user
        self.connection = None
        self.numbers = itertools.count(1)

    def close(self):
        if self.connection is not None:
            self.connection.socket.close()
        self.connection = None

    def open(self):
        if self.user is None:
            return self.node.connect(REPLY_TIMEOUT_S)
        connection = wire.Connection(self.node.sasl_port, REPLY_TIMEOUT_S)
        if self.user:
            secure.log_in(connection, self.user)
        return connection

    def send(self, api, version, fields, claimed_version=None):
        self.connection = self.connection or self.open()
        number = next(self.numbers)
        request = bytearray(self.codec.encode(api, version, number, fields))
        if claimed_version is not None:
            request[2:4] = claimed_version.to_bytes(2, "big")
        self.connection.socket.sendall(wire.frame(request))
        return number

    def receive(self, api, version, number):
        try:
            return self.codec.decode(api, version, number, self.connection.receive_frame())
        except ConnectionError:
            self.close()
            return CLOSED

    def call(self, api, version, fields):
        number = self.send(api, version, fields)
        if fields.get("acks") != 0:
            return self.receive(api, version, number)
        # Nothing answers it, so the fate of the next request shows whether it was refused.
        try:
            is_open = self.call("ApiVersions", 0, {}) is not CLOSED
        except ConnectionError:
            self.close()
            is_open = False
        return Struct(connection="open") if is_open else CLOSED


def common_versions(codec, cluster):
    """Those that the cluster advertises and the codec's release of Kafka serves."""
    link = Link(codec, cluster.node(1))
    reply = link.call("ApiVersions", 0, {})
    link.close()
    advertised = {api.apiKey: range(api.minVersion, api.maxVersion + 1) for api in reply.apiKeys}
    return {
        name: [
            each
            for each in advertised[request["apiKey"]]
            if each in version_range(request["validVersions"])
        ]
        for name, request in codec.definitions.items()
        if request["apiKey"] in advertised
    }


class Peer:
    """A case must send both of its peers the same sequence, whatever ids they hand out.

    A request goes to node 1 unless `at` names another. Its version is `version` if given, else
    the one under test if its API is, else the newest. It is a super user's, unless `by` gives
    another user's name or a newcomer.
    """

    def __init__(self, codec, cluster, versions, prefix, seed, past_ms):
        self.codec, self.cluster, self.versions = codec, cluster, versions
        self.prefix = prefix  # Of every name, so that cases can share a cluster.
        self.random = random.Random(seed)
        self.past_ms = past_ms  # A time for records, which is the same for both clusters.
        self.subject, self.version = None, None
        self.normaliser = Normaliser(cluster)
        self.links = {node.id: Link(codec, node) for node in cluster.nodes}
        self.transcript = []

    def close(self):
        for link in self.links.values():
            link.close()

    def newcomer(self):
        """For `by`: a connection to the SASL listener that has sent nothing yet."""
        key = object()
        self.links[key] = Link(self.codec, self.cluster.node(1), "")
        return key

    def link(self, at, by):
        if by is not None and by not in self.links:
            self.links[by] = Link(self.codec, self.cluster.node(1), by)
        return self.links[at if by is None else by]

    def name(self, suffix):
        return f"{self.prefix}-{suffix}"

    def made_up_id(self):
        return base64.urlsafe_b64encode(self.random.randbytes(16)).decode().rstrip("=")

    def version_of(self, api, version=None):
        if version is not None:
            return version
        return self.version if api == self.subject else self.versions[api][-1]

    def note(self, label, api, version, request, reply):
        normal = self.normaliser.value("", reply)
        self.transcript.append(Exchange(label, api, version, request, normal))

    def call(self, api, /, at=1, version=None, until=None, by=None, **fields):
        """Off the record. Repeats the request until its reply satisfies `until`."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            reply = self.link(at, by).call(api, self.version_of(api, version), fields)
            if until is None or until(reply):
                return reply
            if time.monotonic() > deadline:
                name = self.cluster.implementation.name
                raise TimeoutError(f"{name} still answers {api} {fields} with {reply}")
            time.sleep(POLL_INTERVAL_S)

    def ask(self, label, api, /, at=1, version=None, until=None, view=None, by=None, **fields):
        """Like `call`, and the reply is compared: all of it, or what `view` makes of it."""
        reply = self.call(api, at, version, until, by, **fields)
        shown = view(reply) if view and reply is not CLOSED else reply
        self.note(label, api, self.version_of(api, version), fields, shown)
        return reply

    def begin(self, label, api, /, at=1, version=None, **fields):
        """Sends a request that will wait. Returns the function that takes its reply."""
        version = self.version_of(api, version)
        link = self.links[object()] = Link(self.codec, self.cluster.node(at))
        number = link.send(api, version, fields)

        def finish():
            reply = link.receive(api, version, number)
            self.note(label, api, version, fields, reply)
            return reply

        return finish

    def own(self, field, key):
        """A view without the entries that other cases left in the cluster."""
        return lambda reply: (
            reply | {field: [each for each in reply[field] if each[key].startswith(self.name(""))]}
        )

    def catch_up(self):
        """Waits until every running broker has applied what the controller has committed."""
        topics = [{"topicName": "__cluster_metadata", "partitions": [{}]}]
        quorum = self.call("DescribeQuorum", version=0, topics=topics)
        last = quorum.topics[0].partitions[0].highWatermark - 1
        for node in self.cluster.live_brokers():
            self.call(
                "ApiVersions",
                at=node.id,
                version=3,
                until=lambda reply: reply.finalizedFeaturesEpoch >= last,
                clientSoftwareName="a",
                clientSoftwareVersion="1",
            )

    def await_replica(self, topic, index, at, end_offset=0):
        """Waits until that broker's replica is open, and has committed up to `end_offset`."""

        def is_ready(reply):
            partition = reply.responses[0].partitions[0]
            return partition.errorCode == 0 and partition.highWatermark >= end_offset

        partitions = [{"partition": index, "fetchOffset": end_offset}]
        topics = [{"topic": topic.name, "partitions": partitions}]
        self.call("Fetch", at=at, version=12, until=is_ready, topics=topics)

    def await_directories(self, *topics):
        """Waits until the controller knows where the replicas of these one-partition topics lie.

        Kafka clears a partition's ELR when it learns that, and only its log tells when it has.
        """
        command = [
            DEFAULT_KLAMM,
            "dump",
            "--json",
            self.cluster.node(1).data / "__cluster_metadata-0",
        ]

        def are_assigned():
            lines = subprocess.run(command, capture_output=True, check=False).stdout.splitlines()
            records = [json.loads(line)["value"] for line in lines if b'"directories":["' in line]
            latest = {record["topic_id"]: record["directories"] for record in records}
            ids = [each for topic in topics for each in latest[topic.id]]
            return not any(each.startswith(RESERVED_ID_START) for each in ids)

        self.cluster.wait_for("the assignment of directories", are_assigned)
        self.catch_up()

    def create(self, name, *replicas, configs=None):
        """Each list of `replicas` makes a partition. With none there is one, on node 1."""
        replicas = replicas or ([1],)
        request = {
            "name": name,
            "numPartitions": -1,
            "replicationFactor": -1,
            "assignments": [
                {"partitionIndex": index, "brokerIds": ids} for index, ids in enumerate(replicas)
            ],
            "configs": [{"name": key, "value": str(each)} for key, each in (configs or {}).items()],
        }
        (created,) = self.call("CreateTopics", version=7, topics=[request]).topics
        assert created.errorCode == 0, created
        topic = Topic(name, created.topicId)
        self.normaliser.alias("topic", topic.id)
        self.catch_up()
        for index, ids in enumerate(replicas):
            for node_id in ids:
                self.await_replica(topic, index, node_id)
        return topic

    def topic(self, suffix, *replicas, configs=None):
        return self.create(self.name(suffix), *replicas, configs=configs)

    def unknown_topic(self):
        return Topic(self.name("unknown"), self.made_up_id())
