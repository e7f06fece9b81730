"""The fields of requests that many cases send."""

from harness import records
from normal import error_codes

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
MIB = 1 << 20
OFFSETS_TOPIC = "__consumer_offsets"
ILLEGAL_NAMES = ["", ".", "..", "a b", "a/b", "é", "x" * 250]


def batch(peer, count=1, delay_ms=0, size=10, **options):
    values = [peer.random.randbytes(size) for _ in range(count)]
    timestamps = [peer.past_ms + delay_ms + index for index in range(count)]
    return records.build(values, **{"timestamps": timestamps} | options)


def by_topic(entries):
    """From (topic, partition) pairs to (topic, partitions) pairs."""
    grouped = {}
    for topic, partition in entries:
        grouped.setdefault(topic, []).append(partition)
    return grouped.items()


def produce(*writes, **fields):
    """Each write is (topic, index, records)."""
    entries = ((topic, {"index": index, "records": data}) for topic, index, data in writes)
    topics = [
        {"name": topic.name, "topicId": topic.id, "partitionData": partitions}
        for topic, partitions in by_topic(entries)
    ]
    return {"acks": -1, "timeoutMs": 20000, "topicData": topics} | fields


def read(topic, index=0, offset=0, **fields):
    return topic, {"partition": index, "fetchOffset": offset, "partitionMaxBytes": MIB} | fields


def fetch(*reads, **fields):
    topics = [
        {"topic": topic.name, "topicId": topic.id, "partitions": partitions}
        for topic, partitions in by_topic(reads)
    ]
    return {"topics": topics} | fields


def position(topic, index=0, timestamp=LATEST, **fields):
    return topic, {"partitionIndex": index, "timestamp": timestamp} | fields


def list_offsets(*positions, **fields):
    topics = [{"name": topic.name, "partitions": each} for topic, each in by_topic(positions)]
    return {"replicaId": -1, "timeoutMs": 20000, "topics": topics} | fields


def epoch(topic, index=0, number=0, **fields):
    return topic, {"partition": index, "leaderEpoch": number} | fields


def epoch_ends(*epochs, **fields):
    topics = [{"topic": topic.name, "partitions": each} for topic, each in by_topic(epochs)]
    return {"topics": topics} | fields


def metadata(*names, **fields):
    """Creates no topic, in the versions that have a say."""
    return {"topics": [{"name": name} for name in names], "allowAutoTopicCreation": False} | fields


def fill(peer, topic, index=0, batches=3, at=1):
    """Writes batches of three records, a second apart."""
    for number in range(batches):
        request = produce((topic, index, batch(peer, 3, delay_ms=1000 * number)))
        reply = peer.call("Produce", at=at, **request)
        assert reply.responses[0].partitionResponses[0].errorCode == 0, reply


def new_producer(peer):
    """Kafka has the client retry while the broker fetches a block of ids."""
    reply = peer.call("InitProducerId", until=succeeded, transactionalId=None)
    return reply.producerId


def succeeded(reply):
    return set(error_codes(reply)) == {0}
