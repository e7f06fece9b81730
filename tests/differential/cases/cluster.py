"""ApiVersions, Metadata, DescribeCluster, and the quorum's APIs."""

from .registry import case
from .requests import ILLEGAL_NAMES, metadata

CREATION_OPTIONAL_VERSION = 4
TOPIC_IDS_VERSION = 10
DISK = "b3VyLWZpcnN0LWRpc2stMQ"


@case("ApiVersions")
def api_versions(peer):
    for name in ("good-1.0", "", "-bad", "a b"):
        peer.ask(
            f"software {name!r}", "ApiVersions", clientSoftwareName=name, clientSoftwareVersion="1"
        )


@case()
def unserved_versions(peer):
    """A good request whose header claims another version."""

    def claim(api, version, claimed, **fields):
        link = peer.links[1]
        reply = link.receive(api, 0, link.send(api, version, fields, claimed))
        peer.note(f"claims v{claimed}", api, version, fields, reply)

    claim("ApiVersions", 4, 99)
    for api, versions in peer.versions.items():
        if api != "ApiVersions":
            claim(api, versions[-1], 99)


@case("Metadata")
def metadata_of_topics(peer):
    def ask(label, *names, **fields):
        peer.ask(label, "Metadata", **metadata(*names, **fields))

    topic = peer.topic("t", [1, 2], [2, 3], [3, 1])
    own = peer.own("topics", "name")
    ask("one", topic.name)
    ask("one, from another broker", topic.name, at=2)
    ask("twice", topic.name, topic.name)
    ask("empty list", view=own)
    if peer.version > 0:
        ask("all", topics=None, view=own)
    operations = {
        "includeClusterAuthorizedOperations": True,
        "includeTopicAuthorizedOperations": True,
    }
    ask("operations", topic.name, **operations)
    for allowed in (False, True):
        ask("illegal names", topic.name, *ILLEGAL_NAMES, allowAutoTopicCreation=allowed)
    if peer.version >= CREATION_OPTIONAL_VERSION:
        ask("unknown", topic.name, peer.name("unknown"), **operations)
        ask("unknown and internal", "__transaction_state", "__share_group_state")
        ask("the metadata log", "__cluster_metadata")
    if peer.version >= TOPIC_IDS_VERSION:
        known, unknown = ({"name": None, "topicId": each} for each in (topic.id, peer.made_up_id()))
        ask("by id", topics=[known])
        ask("by id, good and bad", topics=[known, unknown])
        ask("by id and another name", topics=[known | {"name": "other"}])
        ask("some by id, some by name", topics=[known, {"name": peer.name("unknown")}])
        ask("neither id nor name", topics=[{"name": None}], version=13)


def without_placement(reply):
    """Each cluster places the replicas of a new topic at random."""
    topics = [
        topic | {"partitions": [len(each.replicaNodes) for each in topic.partitions]}
        for topic in reply.topics
    ]
    return reply | {"topics": topics}


@case("Metadata")
def metadata_creates_topics(peer):
    request = metadata(peer.name("new"), allowAutoTopicCreation=True)
    peer.ask("at creation", "Metadata", view=without_placement, **request)
    peer.ask(
        "after creation",
        "Metadata",
        until=lambda reply: reply.topics[0].errorCode == 0,
        view=without_placement,
        **request,
    )


@case("DescribeCluster")
def describe_cluster(peer):
    peer.ask("plain", "DescribeCluster")
    peer.ask("operations", "DescribeCluster", at=2, includeClusterAuthorizedOperations=True)
    for kind in (0, 2, 3):
        peer.ask(f"endpoint type {kind}", "DescribeCluster", endpointType=kind)


def without_progress(reply):
    """The quorum's offsets and epochs follow the clock, and directory ids are random."""
    for topic in reply.topics:
        for partition in topic.partitions:
            for name in ("highWatermark", "leaderEpoch"):
                partition[name] = min(partition[name], 1)
            for observer in partition.observers:
                observer.pop("replicaDirectoryId", None)
    return reply


@case("DescribeQuorum")
def describe_quorum(peer):
    def ask(label, *topics, at=1):
        entries = [
            {"topicName": name, "partitions": [{"partitionIndex": each} for each in indexes]}
            for name, indexes in topics
        ]
        peer.ask(label, "DescribeQuorum", at=at, view=without_progress, topics=entries)

    ask("plain", ("__cluster_metadata", [0]))
    ask("from a broker", ("__cluster_metadata", [0]), at=2)
    ask("other partition", ("__cluster_metadata", [1]))
    ask("other topic", ("other", [0]))
    ask("two partitions", ("__cluster_metadata", [0, 1]))
    ask("no partitions", ("__cluster_metadata", []))
    ask("no topics")


@case("AddRaftVoter")
def add_voter_to_a_static_quorum(peer):
    def ask(label, at=1, **fields):
        listeners = [{"name": "CONTROLLER", "host": "127.0.0.1", "port": 1}]
        plain = {"voterId": 7, "voterDirectoryId": DISK, "listeners": listeners, "clusterId": None}
        peer.ask(label, "AddRaftVoter", at=at, timeoutMs=1000, **plain | fields)

    ask("plain")
    ask("through a broker", at=2)
    ask("without rights", by="stranger")
    ask("another cluster", clusterId="other")
    ask("no node id", voterId=-1)
    ask("no directory id", voterDirectoryId="A" * 22)
    ask("no listeners", listeners=[])
    ask("another listener", listeners=[{"name": "OTHER", "host": "127.0.0.1", "port": 1}])


@case("RemoveRaftVoter")
def remove_voter_from_a_static_quorum(peer):
    def ask(label, at=1, **fields):
        plain = {"voterId": 1, "voterDirectoryId": DISK, "clusterId": None}
        peer.ask(label, "RemoveRaftVoter", at=at, **plain | fields)

    ask("plain")
    ask("through a broker", at=2)
    ask("without rights", by="stranger")
    ask("another cluster", clusterId="other")
    ask("no node id", voterId=-1)
    ask("no directory id", voterDirectoryId="A" * 22)
