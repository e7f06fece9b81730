"""Partitions, their replicas and leaders; brokers and features."""

from .outages import hung, is_whole, stopped
from .registry import case
from .requests import fill, metadata

PREFERRED, UNCLEAN = 0, 1
UPGRADE, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE = 1, 2, 3
ELR = "eligible.leader.replicas.version"


def describe(peer, label, *topics, **options):
    peer.catch_up()
    names = [{"name": topic.name} for topic in topics]
    return peer.ask(label, "DescribeTopicPartitions", topics=names, **options)


@case("CreatePartitions")
def create_partitions(peer):
    def growth(name, count, *replicas):
        assignments = [{"brokerIds": ids} for ids in replicas] or None
        return {"name": name, "count": count, "assignments": assignments}

    def ask(label, *topics, **fields):
        peer.ask(label, "CreatePartitions", topics=topics, timeoutMs=20000, **fields)

    topic = peer.topic("t", [1, 2])
    name = topic.name
    ask("placed", growth(name, 3, [2, 3], [3, 1]), at=2)
    ask("only validated", growth(name, 5), validateOnly=True)
    for count in (3, 2, 0, -1):
        ask(f"to {count}", growth(name, count))
    ask("too few assignments", growth(name, 5, [1, 2]))
    ask("empty assignments", growth(name, 4) | {"assignments": []})
    for replicas in ([1], [1, 1], [1, 9], []):
        ask(f"on {replicas}", growth(name, 4, replicas))
    ask("twice", growth(name, 4), growth(name, 5))
    ask("bad topics", growth(peer.name("unknown"), 2), growth("a b", 2))
    ask("nothing")
    describe(peer, "outcome", topic)
    ask("unplaced", growth(name, 4))


@case("DescribeTopicPartitions")
def describe_topic_partitions(peer):
    def ask(label, *names, **fields):
        peer.ask(label, "DescribeTopicPartitions", topics=[{"name": n} for n in names], **fields)

    def cursor(name, index):
        return {"topicName": name, "partitionIndex": index}

    a, b = (peer.topic(suffix, [1, 2], [2, 3], [3, 1]).name for suffix in "ab")
    ask("two", b, a)
    ask("twice", a, a)
    ask("bad topics", a, peer.name("unknown"), "a b", "")
    for limit in (-1, 0, 1, 3, 4, 6):
        ask(f"limit {limit}", a, b, responsePartitionLimit=limit)
    for index in (-1, 0, 2, 3, 9):
        ask(f"cursor at {index}", a, b, cursor=cursor(a, index), responsePartitionLimit=2)
    ask("cursor in the second", a, b, cursor=cursor(b, 1))
    ask("cursor elsewhere", a, cursor=cursor(b, 0))
    ask("all", cursor=cursor(a, 1), responsePartitionLimit=3)


@case("DescribeLogDirs")
def describe_log_dirs(peer):
    def own(reply):
        return reply | {"results": [peer.own("topics", "name")(each) for each in reply.results]}

    topic = peer.topic("t", [1, 2], [2, 1], [2, 3])
    fill(peer, topic)
    some = [{"topic": topic.name, "partitions": [0, 2, 7]}, {"topic": "a b", "partitions": [0]}]
    for node_id in (1, 2):
        for label, topics in (("all", None), ("some", some), ("none", [])):
            peer.ask(label, "DescribeLogDirs", at=node_id, view=own, topics=topics)


@case("AlterReplicaLogDirs")
def alter_replica_log_dirs(peer):
    """Broker 3 has two directories."""

    def own(reply):
        return reply | {"results": [peer.own("topics", "name")(each) for each in reply.results]}

    def alter(label, path, name, *indexes):
        dirs = [{"path": str(path), "topics": [{"name": name, "partitions": list(indexes)}]}]
        peer.ask(label, "AlterReplicaLogDirs", at=3, dirs=dirs)

    def move_to(path):
        def has_arrived(reply):
            places = [
                (result.logDir, partition.isFutureKey)
                for result in reply.results
                for each in result.topics
                for partition in each.partitions
            ]
            return places == [(str(path), False)]

        alter(f"to {path.name}", path, topic.name, 0)
        asked = [{"topic": topic.name, "partitions": [0]}]
        label = f"in {path.name}"
        peer.ask(label, "DescribeLogDirs", at=3, until=has_arrived, view=own, topics=asked)

    first = peer.cluster.node(3).data
    second = first.with_name("data2")
    topic = peer.topic("t", [3, 1], [1, 2])
    fill(peer, topic, at=3)
    for path in (second, first, first, second):
        move_to(path)
    alter("no such directory", first / "nowhere", topic.name, 0)
    alter("a relative path", "data2", topic.name, 0)
    alter("not a replica", second, topic.name, 1)
    alter("no such partition", second, topic.name, 7, -1)
    alter("no such topic", second, peer.name("unknown"), 0)
    alter("too long a name", second, "x" * 240, 0)
    alter("no partitions", second, topic.name)
    peer.ask("nothing", "AlterReplicaLogDirs", at=3, dirs=[])


def elect(peer, label, kind, *targets, **options):
    entries = [{"topic": topic.name, "partitions": indexes} for topic, indexes in targets]
    peer.ask(label, "ElectLeaders", electionType=kind, topicPartitions=entries, **options)


def reassign(peer, label, topic, *moves, **fields):
    partitions = [{"partitionIndex": index, "replicas": ids} for index, ids in moves]
    topics = [{"name": topic.name, "partitions": partitions}]
    peer.ask(label, "AlterPartitionReassignments", topics=topics, **fields)


def list_reassignments(peer, label, **options):
    view = peer.own("topics", "name")
    return peer.ask(label, "ListPartitionReassignments", view=view, **options)


@case("ElectLeaders")
def elect_leaders(peer):
    topic = peer.topic("t", [1, 2], [1, 2])
    for kind in (PREFERRED, UNCLEAN):
        targets = (topic, [0, 5, -1]), (peer.unknown_topic(), [0])
        elect(peer, "not needed, or unknown", kind, *targets)
    elect(peer, "nonsense: election type", 7, (topic, [0]))
    elect(peer, "no partitions", PREFERRED, (topic, []))
    elect(peer, "nothing", PREFERRED)
    reassign(peer, "prefer the other", topic, (0, [2, 1]), (1, [2, 1]))
    elect(peer, "preferred", PREFERRED, (topic, [0]), at=2)
    own = peer.own("replicaElectionResults", "topic")
    peer.ask("all", "ElectLeaders", view=own, topicPartitions=None)
    describe(peer, "outcome", topic)


@case("AlterPartitionReassignments")
def reassignments(peer):
    topic = peer.topic("t", [1, 2], [1, 2], [1, 2])
    fill(peer, topic)
    for replicas in ([], [1, 1], [1, 9], [-1], None, [1, 2]):
        reassign(peer, f"to {replicas}", topic, (0, replicas))
    reassign(peer, "unknown partitions", topic, (5, [1]), (-1, [1]), (6, None))
    reassign(peer, "unknown topic", peer.unknown_topic(), (0, [1]))
    reassign(peer, "fewer replicas", topic, (2, [2]), allowReplicationFactorChange=False)
    reassign(peer, "no partitions", topic)

    with hung(peer, 3):
        reassign(peer, "start", topic, (0, [3, 2]), (1, [1, 2, 3]), at=2)
        list_reassignments(peer, "under way")
        some = [
            {"name": topic.name, "partitionIndexes": [1, 2, 9]},
            {"name": peer.name("unknown"), "partitionIndexes": [0]},
        ]
        list_reassignments(peer, "some", topics=some)
        list_reassignments(peer, "none", topics=[])
        reassign(peer, "cancel", topic, (1, None))
        list_reassignments(peer, "one left")
    list_reassignments(peer, "done", until=lambda reply: not reply.topics)

    def has_moved(reply):  # The controller has said so, but a Kafka broker may not show it yet.
        return 1 not in reply.topics[0].partitions[0].replicaNodes

    describe(peer, "outcome", topic, until=has_moved)


def unregister(peer, broker):
    peer.ask("unknown", "UnregisterBroker", brokerId=9)
    peer.ask("stopped", "UnregisterBroker", brokerId=broker)
    peer.ask("again", "UnregisterBroker", brokerId=broker)
    peer.catch_up()
    peer.ask("forgotten", "DescribeCluster", includeFencedBrokers=True)


@case()
def elections_in_an_outage(peer):
    moved = peer.topic("moved", [3, 1])
    lost = peer.topic("lost", [3, 2], configs={"min.insync.replicas": 2})
    peer.await_directories(moved, lost)
    with stopped(peer, 2):
        describe(peer, "below the minimum", lost)
        with stopped(peer, 3):
            describe(peer, "offline", moved, lost)
            for kind in (PREFERRED, UNCLEAN):
                elect(peer, "nobody to elect", kind, (moved, [0]), (lost, [0]))
            growth = {"name": moved.name, "count": 2, "assignments": [{"brokerIds": [2, 3]}]}
            peer.ask("on stopped brokers", "CreatePartitions", topics=[growth], timeoutMs=20000)
            reassign(peer, "to a live broker", lost, (0, [1]))
            elect(peer, "unclean", UNCLEAN, (lost, [0]))
            describe(peer, "after the unclean election", lost)
            unregister(peer, 3)
    peer.call("Metadata", until=is_whole, **metadata(moved.name))
    elect(peer, "back to the preferred", PREFERRED, (moved, [0]))
    describe(peer, "healed", moved)


@case("UpdateFeatures")
def update_features(peer):
    def update(name, level, how=UPGRADE):
        fields = {"upgradeType": how, "allowDowngrade": how != UPGRADE}
        return {"feature": name, "maxVersionLevel": level} | fields

    def ask(label, *updates, **fields):
        peer.ask(label, "UpdateFeatures", featureUpdates=updates, **fields)

    ask("as it is", update("metadata.version", 29))
    ask("too high", update("metadata.version", 99))
    ask("too low", update("metadata.version", 1, UNSAFE_DOWNGRADE))
    ask("unknown", update("no.such.feature", 1))
    ask("unknown, disabled", update("no.such.feature", 0, SAFE_DOWNGRADE))
    ask("negative", update(ELR, -1, SAFE_DOWNGRADE))
    ask("down, unasked", update(ELR, 0))
    ask("unknown kind", update(ELR, 2, 9))
    ask("good and bad", update(ELR, 1), update("no.such.feature", 1))
    ask("nothing")
    ask("down", update(ELR, 0, SAFE_DOWNGRADE), validateOnly=True)
    ask("up", update(ELR, 1))
