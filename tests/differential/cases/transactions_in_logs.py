"""Transactions as a partition sees them: writes, markers, and what consumers may read."""

from .produce import BATCH_VERSION
from .registry import case
from .requests import LATEST, MAX_TIMESTAMP, fetch, fill, list_offsets, position, read
from .transactions import V2_PRODUCE, Producer, veteran

READ_COMMITTED = 1


def read_committed(peer, label, topic, offset=0, at=1):
    request = fetch(read(topic, 0, offset), isolationLevel=READ_COMMITTED)
    peer.ask(label, "Fetch", at=at, **request)


def describe_producers(peer, label, topic, *indexes, at=1):
    topics = [{"name": topic.name, "partitionIndexes": indexes}]
    peer.ask(label, "DescribeProducers", at=at, topics=topics)


def mixed_log(peer):
    """Offsets 0 and 2 commit, 1 and 3 abort, and 4 and 5 are their markers. 6 is open, and plain
    records follow it. Returns the topic, and the producer whose transaction is open."""
    topic = peer.topic("t")
    committer, aborter = veteran(peer, "x"), Producer(peer, "y", is_v2=True).init()
    for producer in (committer, aborter) * 2:
        producer.write(topic)
    aborter.end("abort", False)
    committer.end("commit")
    committer.write(topic)
    fill(peer, topic, batches=1)
    return topic, committer


@case("Produce")
def transactional_produce(peer):
    if peer.version < BATCH_VERSION:
        return
    producer = veteran(peer, is_v2=peer.version >= V2_PRODUCE)
    topic = peer.topic("t", [2], [1])
    for label, fields in producer.impostors():
        header = {
            "producer_id": fields.get("producerId", producer.id),
            "producer_epoch": fields.get("producerEpoch", producer.epoch),
        }
        name = fields.get("transactionalId", producer.name)
        producer.send(label, topic, at=2, header=header, transactionalId=name)
    producer.send("without AddPartitionsToTxn", topic, 1)
    producer.write(topic, at=2)
    producer.send("second", topic, at=2)
    producer.send("second again", topic, at=2, header={"base_sequence": 1})
    producer.send("gap", topic, at=2, header={"base_sequence": 9})
    producer.send("not transactional", topic, at=2, header={"attributes": 0})
    producer.send("wrong broker", topic)
    late = {"producer_epoch": producer.epoch, "base_sequence": 2}
    producer.end("abort", False)
    producer.send("after the end", topic, at=2, header=late)
    producer.write(topic, at=2)
    Producer(peer).init("heir")
    producer.send("fenced", topic, at=2)
    read_committed(peer, "outcome", topic, at=2)


@case("Fetch")
def fetch_transactions(peer):
    topic, producer = mixed_log(peer)
    peer.ask("uncommitted", "Fetch", **fetch(read(topic)))
    for offset in (0, 2, 4, 5, 6, 7, 10, 11):
        read_committed(peer, f"from {offset}", topic, offset)
    one_batch = fetch(read(topic, partitionMaxBytes=1), isolationLevel=READ_COMMITTED)
    peer.ask("one batch", "Fetch", **one_batch)
    producer.end("abort", False)
    for offset in (0, 5, 10, 11):
        read_committed(peer, f"after the abort, from {offset}", topic, offset)


@case("ListOffsets")
def list_stable_offsets(peer):
    def ask(label):
        for timestamp in (LATEST, MAX_TIMESTAMP, peer.past_ms, peer.past_ms + 1):
            for level in (0, READ_COMMITTED):
                request = list_offsets(position(topic, 0, timestamp), isolationLevel=level)
                shown = min(timestamp, timestamp - peer.past_ms, key=abs)
                peer.ask(f"{label}, {shown}, level {level}", "ListOffsets", **request)

    producer, topic = veteran(peer), peer.topic("t")
    producer.write(topic)
    fill(peer, topic, batches=1)
    ask("open")
    producer.end("commit")
    ask("committed")


@case("DescribeProducers")
def producers_of_a_partition(peer):
    topic, producer = mixed_log(peer)
    describe_producers(peer, "plain", topic, 0)
    describe_producers(peer, "good and bad", topic, 0, 1, -1)
    describe_producers(peer, "unknown topic", peer.unknown_topic(), 0)
    describe_producers(peer, "wrong broker", topic, 0, at=2)
    peer.ask("nothing", "DescribeProducers")
    producer.end("commit")
    describe_producers(peer, "ended", topic, 0)

    copied = peer.topic("copied", [1, 2])
    producer.write(copied)
    peer.await_replica(copied, 0, 2, end_offset=1)
    describe_producers(peer, "follower", copied, 0, at=2)
    producer.end("commit")


@case("WriteTxnMarkers")
def write_markers(peer):
    def mark(label, *indexes, name=None, at=1, **fields):
        marker = {
            "producerId": producer.id,
            "producerEpoch": producer.epoch,
            "topics": [{"name": name or topic.name, "partitionIndexes": indexes or [0]}],
            "coordinatorEpoch": 0,
        }
        peer.ask(label, "WriteTxnMarkers", at=at, markers=[marker | fields])

    producer, topic = veteran(peer), peer.topic("t", [1], [1])
    producer.write(topic)
    mark("old epoch", producerEpoch=producer.epoch - 1)
    mark("wrong broker", at=2)
    mark("unknown topic", name=peer.name("unknown"))
    read_committed(peer, "still open", topic)
    mark("same epoch, as in the new flow", transactionVersion=2)
    mark("abort")
    mark("good and bad", 1, 2, coordinatorEpoch=5, transactionResult=True)
    mark("deposed coordinator", 1, coordinatorEpoch=4)
    mark("unknown producer", producerId=producer.id + 1000000)
    mark("higher epoch", producerEpoch=producer.epoch + 1, transactionVersion=2)
    mark("higher epoch again", producerEpoch=producer.epoch + 1, transactionVersion=2)
    peer.ask("nothing", "WriteTxnMarkers")
    read_committed(peer, "outcome", topic)
    describe_producers(peer, "outcome", topic, 0, 1)
    Producer(peer).init("clear up")
