"""CreateTopics and DeleteTopics."""

from harness.programs import KAFKA_3

from .registry import case
from .requests import ILLEGAL_NAMES, batch, fetch, metadata, produce, read

VALIDATE_ONLY_VERSION, DELETE_BY_ID_VERSION = 1, 6
BAD_CONFIGS = [
    ("no.such.setting", "1"),
    ("segment.ms", "soon"),
    ("segment.ms", "0"),
    ("segment.ms", None),
    ("segment.bytes", "1000"),
    ("segment.bytes", "4294967296"),
    ("min.insync.replicas", "0"),
    ("cleanup.policy", "shred"),
    ("compression.type", "rar"),
    ("compression.gzip.level", "0"),
    ("message.timestamp.type", "createtime"),
    ("min.cleanable.dirty.ratio", "1.5"),
    ("retention.ms", "-2"),
    ("unclean.leader.election.enable", "yes"),
    ("leader.replication.throttled.replicas", "1"),
    ("remote.storage.enable", "true"),
]


def new_topic(name, partitions=1, factor=1, configs=()):
    settings = [{"name": key, "value": value} for key, value in configs]
    return {
        "name": name,
        "numPartitions": partitions,
        "replicationFactor": factor,
        "configs": settings,
    }


def placed_topic(name, *assignments, partitions=-1, factor=-1):
    entries = [{"partitionIndex": index, "brokerIds": ids} for index, ids in assignments]
    return new_topic(name, partitions, factor) | {"assignments": entries}


@case("CreateTopics")
def create_topics(peer):
    def ask(label, *topics, **fields):
        peer.ask(label, "CreateTopics", topics=topics, **fields)

    name = peer.name
    ask("plain", new_topic(name("plain"), 2, 2))
    ask("exists", new_topic(name("plain")), at=2)
    ask("defaults", new_topic(name("defaults"), -1, -1))
    ask("placed", placed_topic(name("placed"), (1, [3, 1]), (0, [2, 3])))
    settings = [("segment.ms", " 5000 "), ("unclean.leader.election.enable", "TRUE")]
    ask("settings", new_topic(name("settings"), configs=settings))
    if peer.version >= VALIDATE_ONLY_VERSION:
        ask("only validated", new_topic(name("validated")), validateOnly=True)
    ask("validated, exists", new_topic(name("plain")), validateOnly=True)
    ask("dots", new_topic(name("a.b")))
    ask("collides", new_topic(name("a_b")))
    ask("longest name", new_topic(name("").ljust(249, "x")), validateOnly=True)
    ask("illegal names", *map(new_topic, ILLEGAL_NAMES))
    ask("the metadata log", new_topic("__cluster_metadata"))
    ask("twice, and a good one", *map(new_topic, (name("twice"), name("good"), name("twice"))))
    ask("no topics")

    bad = name("bad")
    for partitions, factor in ((0, 1), (-2, 1), (1, 0), (1, -2), (1, 4), (0, 0), (2**31 - 1, 1)):
        ask(f"{partitions} partitions of {factor}", new_topic(bad, partitions, factor))
    ask("placed and counted", placed_topic(bad, (0, [1]), partitions=1))
    ask("placed with a factor", placed_topic(bad, (0, [1]), factor=1))
    ask("unknown broker", placed_topic(bad, (0, [1, 9])))
    ask("negative broker", placed_topic(bad, (0, [-1])))
    ask("broker twice", placed_topic(bad, (0, [1, 1])))
    ask("no brokers", placed_topic(bad, (0, [])))
    ask("uneven", placed_topic(bad, (0, [1]), (1, [1, 2])))
    ask("gap", placed_topic(bad, (0, [1]), (2, [1])))
    ask("partition twice", placed_topic(bad, (0, [1]), (0, [2])))
    for key, value in BAD_CONFIGS:
        if (key, value, peer.codec.release) == ("segment.bytes", "1000", KAFKA_3):
            continue  # The minimum of 1 MiB came with Kafka 4.
        ask(f"{key}={value}", new_topic(bad, configs=[(key, value)]), validateOnly=True)
    lags = [("min.compaction.lag.ms", "9"), ("max.compaction.lag.ms", "5")]
    ask("contradictory settings", new_topic(bad, configs=lags), validateOnly=True)
    ask("bad setting and count", new_topic(bad, 0, configs=BAD_CONFIGS[:1]))
    ask("bad setting, exists", new_topic(name("plain"), configs=BAD_CONFIGS[:1]))
    peer.catch_up()
    peer.ask("outcome", "Metadata", **metadata(*map(name, ("placed", "validated", "twice", "bad"))))


@case("DeleteTopics")
def delete_topics(peer):
    def ask(label, *entries, **fields):
        names = [entry.get("name") for entry in entries]
        peer.ask(label, "DeleteTopics", topics=entries, topicNames=names, timeoutMs=20000, **fields)

    first, second, third = (peer.topic(suffix) for suffix in "abc")
    unknown = peer.unknown_topic()
    ask("plain", {"name": first.name}, at=2)
    ask("again", {"name": first.name})
    ask("illegal names", *({"name": name} for name in ILLEGAL_NAMES))
    ask("the metadata log", {"name": "__cluster_metadata"})
    ask("twice", {"name": second.name}, {"name": second.name})
    ask("no topics")
    if peer.version >= DELETE_BY_ID_VERSION:
        ask("unknown id", {"topicId": unknown.id})
        ask("neither id nor name", {})
        ask("both id and name", {"name": second.name, "topicId": second.id})
        ask("id twice", {"topicId": second.id}, {"topicId": second.id})
        ask("once by id, once by name", {"topicId": second.id}, {"name": second.name})
        ask("by id", {"topicId": second.id})
    ask("good and bad", {"name": third.name}, {"name": unknown.name})
    peer.catch_up()
    peer.ask("outcome", "Metadata", **metadata(first.name, second.name, third.name))

    successor = peer.create(first.name)
    for label, topic in (("old id", first), ("new id", successor)):
        peer.ask(label, "Produce", **produce((topic, 0, batch(peer))))
        peer.ask(label, "Fetch", **fetch(read(topic)))
