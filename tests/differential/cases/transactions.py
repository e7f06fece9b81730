"""The transaction coordinator, and the offsets that transactions commit."""

from normal import error_codes

from .commits import commit, commit_request, fetch_request
from .consumers import Consumer
from .groups import LONG_MS, Member, await_coordinator
from .produce import TRANSACTIONAL
from .registry import case
from .requests import batch, by_topic, produce, succeeded
from .topics import placed_topic

TRANSACTIONS_TOPIC = "__transaction_state"
LOADING, CONCURRENT_TRANSACTIONS = 14, 51
TRANSACTION_KEY = 1
# The first versions of the new flow, and of what brokers send each other.
V2_PRODUCE, V2_END, V2_OFFSETS, BROKER_ADD = 12, 5, 5, 4


def is_final(reply):
    return not {LOADING, CONCURRENT_TRANSACTIONS} & set(error_codes(reply))


def await_transactions(peer):
    """Makes node 1 the coordinator of every transaction and group, unless an earlier case has."""
    await_coordinator(peer)
    peer.call("CreateTopics", version=7, topics=[placed_topic(TRANSACTIONS_TOPIC, (0, [1]))])
    peer.catch_up()
    request = {"transactionalId": "any", "transactionTimeoutMs": LONG_MS}
    peer.call("InitProducerId", version=4, until=succeeded, **request)


class Producer:
    """Each method sends what a well-behaved producer would, but for the fields that it is given."""

    def __init__(self, peer, name="x", is_v2=False):
        self.peer, self.name = peer, peer.name(name)
        self.is_v2 = is_v2 and V2_PRODUCE in peer.versions["Produce"]
        self.id, self.epoch, self.sequences = -1, -1, {}

    def identity(self):
        return {"transactionalId": self.name, "producerId": self.id, "producerEpoch": self.epoch}

    def version(self, api, first_v2):
        """The one under test, or else the newest of this producer's flow."""
        return None if api == self.peer.subject or self.is_v2 else first_v2 - 1

    def take_epoch(self, reply):
        if succeeded(reply) and reply.get("producerId", -1) >= 0:
            self.id, self.epoch, self.sequences = reply.producerId, reply.producerEpoch, {}

    def init(self, label="init", **fields):
        request = self.identity() | {"transactionTimeoutMs": LONG_MS} | fields
        self.take_epoch(self.peer.ask(label, "InitProducerId", until=is_final, **request))
        return self

    def add(self, label, *places, version=BROKER_ADD - 1, at=1, **fields):
        topics = [{"name": topic.name, "partitions": each} for topic, each in by_topic(places)]
        entry = self.identity() | {"topics": topics} | fields
        old = {f"v3AndBelow{key[0].upper()}{key[1:]}": each for key, each in entry.items()}
        old.pop("v3AndBelowVerifyOnly", None)
        self.peer.ask(
            label, "AddPartitionsToTxn", at, version, is_final, transactions=[entry], **old
        )

    def add_offsets(self, label, group, **fields):
        request = self.identity() | {"groupId": group} | fields
        self.peer.ask(label, "AddOffsetsToTxn", until=is_final, **request)

    def send(self, label, topic, index=0, at=1, header=None, **fields):
        place = topic, index
        header = {
            "attributes": TRANSACTIONAL,
            "producer_id": self.id,
            "producer_epoch": self.epoch,
            "base_sequence": self.sequences.get(place, 0),
        } | (header or {})
        request = produce((*place, batch(self.peer, **header)), transactionalId=self.name) | fields
        version = self.version("Produce", V2_PRODUCE)
        if succeeded(self.peer.ask(label, "Produce", at, version, **request)):
            self.sequences[place] = header["base_sequence"] + 1

    def write(self, topic, index=0, at=1):
        if not self.is_v2:
            self.add("add", (topic, index))
        self.send("write", topic, index, at)

    def commit_offsets(self, label, group, *commits, note="", at=1, **fields):
        request = self.identity() | commit_request(group, *commits, note=note) | fields
        for topic in request["topics"]:
            del topic["topicId"]
        version = self.version("TxnOffsetCommit", V2_OFFSETS)
        self.peer.ask(label, "TxnOffsetCommit", at, version, is_final, **request)

    def await_markers(self):
        def is_written(reply):
            return not reply.transactionStates[0].transactionState.startswith("Prepare")

        self.peer.call("DescribeTransactions", until=is_written, transactionalIds=[self.name])

    def end(self, label, committed=True, at=1, **fields):
        request = self.identity() | {"committed": committed} | fields
        version = self.version("EndTxn", V2_END)
        self.take_epoch(self.peer.ask(label, "EndTxn", at, version, is_final, **request))
        self.await_markers()

    def describe(self, label):
        self.peer.ask(label, "DescribeTransactions", transactionalIds=[self.name])

    def impostors(self):
        """Labels, each with the fields that make a request wrong. It needs an epoch above 1."""
        yield "unknown id", {"transactionalId": self.peer.name("unknown")}
        yield "empty id", {"transactionalId": ""}
        yield "another producer", {"producerId": self.id + 1000000}
        yield "old epoch", {"producerEpoch": self.epoch - 2}
        yield "future epoch", {"producerEpoch": self.epoch + 1}


def veteran(peer, name="x", is_v2=False):
    """A producer in epoch 2."""
    await_transactions(peer)
    Producer(peer, name).init()
    Producer(peer, name).init()
    return Producer(peer, name, is_v2).init()


@case("FindCoordinator")
def find_transaction_coordinator(peer):
    await_transactions(peer)
    for node_id in (1, 2):
        request = {"keyType": TRANSACTION_KEY, "key": "x", "coordinatorKeys": ["x", ""]}
        peer.ask(f"from broker {node_id}", "FindCoordinator", at=node_id, **request)


@case("InitProducerId")
def init_transactional(peer):
    producer, topic = veteran(peer), peer.topic("t")
    producer.describe("new")
    for timeout_ms in (-1, 0, 900_000, 900_001):
        producer.init(f"time-out {timeout_ms}", transactionTimeoutMs=timeout_ms)
    producer.init("wrong broker", at=2)
    producer.init("wrong broker, bad time-out", at=2, transactionTimeoutMs=0)
    before = producer.epoch
    producer.init("bump")
    producer.init("bump again", producerEpoch=before)
    producer.init("old epoch", producerEpoch=before - 1)
    producer.init("future epoch", producerEpoch=before + 9)
    producer.init("another producer", producerId=producer.id + 1000000)
    Producer(peer, "y").init("unknown id, with an epoch", producerId=producer.id, producerEpoch=5)

    producer.write(topic)
    heir = Producer(peer).init("over an open transaction")
    heir.describe("after the abort")
    producer.init("fenced")
    heir.write(topic)
    heir.init("over its own open transaction")
    heir.describe("outcome")


@case("AddPartitionsToTxn")
def add_partitions(peer):
    def add(label, *places, **fields):
        producer.add(label, *places, version=peer.version, **fields)

    producer, topic = veteran(peer), peer.topic("t", [1], [2], [3])
    for label, fields in producer.impostors():
        add(label, (topic, 0), **fields)
    add("wrong broker", (topic, 0), at=2)
    add("good and bad", (topic, 0), (topic, 3), (topic, -1), (peer.unknown_topic(), 0))
    producer.describe("still empty")
    add("first", (topic, 0))
    add("again and another", (topic, 0), (topic, 1))
    add("nothing")
    producer.describe("open")
    if peer.version >= BROKER_ADD:
        add("verify", (topic, 1), (topic, 2), verifyOnly=True)
        add("verify, good and bad", (topic, 1), (topic, 3), verifyOnly=True)
        for label, fields in producer.impostors():
            add(f"verify, {label}", (topic, 0), verifyOnly=True, **fields)
        other = Producer(peer, "y").init()
        topics = [{"name": topic.name, "partitions": [2]}]
        both = [each.identity() | {"topics": topics} for each in (producer, other)]
        peer.ask("two transactions", "AddPartitionsToTxn", until=is_final, transactions=both)
        other.end("end", False)
    producer.end("end")
    add("the next transaction", (topic, 2))
    producer.describe("outcome")
    producer.end("end", False)


@case("AddOffsetsToTxn")
def add_offsets(peer):
    producer = veteran(peer)
    for label, fields in producer.impostors():
        producer.add_offsets(label, "g", **fields)
    producer.add_offsets("wrong broker", "g", at=2)
    producer.add_offsets("first", "g")
    producer.add_offsets("no group id", "")
    producer.describe("open")
    producer.end("end")


@case("EndTxn")
def end_transaction(peer):
    producer, topic = veteran(peer, is_v2=peer.version >= V2_END), peer.topic("t")
    producer.end("commit nothing")
    producer.end("abort nothing", False)
    producer.describe("after nothing")
    for committed in (True, False):
        producer.write(topic)
        for label, fields in producer.impostors():
            producer.end(label, committed, **fields)
        producer.end("wrong broker", committed, at=2)
        epoch = producer.epoch
        producer.end(f"end, {committed}", committed)
        producer.describe("ended")
        producer.end(f"again, {committed}", committed, producerEpoch=epoch)
        producer.end(f"the other way after {committed}", not committed, producerEpoch=epoch)
        producer.end(f"commit after {committed}")
        producer.end(f"abort after {committed}", False)
    producer.describe("outcome")


@case("TxnOffsetCommit")
def transactional_offsets(peer):
    def begin():
        if not producer.is_v2:
            producer.add_offsets("add", group)

    def look(label):
        for is_stable in (False, True):
            for request in (fetch_request(group, (topic, 0), (topic, 1)), fetch_request(group)):
                peer.ask(label, "OffsetFetch", requireStable=is_stable, **request)

    producer = veteran(peer, is_v2=peer.version >= V2_OFFSETS)
    topic, group = peer.topic("t", [1], [1]), peer.name("g")
    one = (topic, 0, 5)
    for label, fields in producer.impostors():
        producer.commit_offsets(label, group, one, **fields)
    producer.commit_offsets("without AddOffsetsToTxn", group, one)
    begin()
    producer.commit_offsets("first", group, one, note="hello")
    producer.commit_offsets("long note", group, (topic, 1, 6), note="x" * 4097)
    producer.commit_offsets("wrong broker", group, one, at=2)
    producer.commit_offsets("nothing", group)
    producer.commit_offsets("good and bad", group, one, (topic, 2, 1), (peer.unknown_topic(), 0, 1))
    producer.commit_offsets("no such group", peer.name("none"), one, memberId="x", generationId=1)
    look("pending")
    producer.end("commit")
    look("committed")

    begin()
    producer.commit_offsets("to be aborted", group, (topic, 0, 7), (topic, 1, 8), note=None)
    look("pending again")
    producer.end("abort", False)
    look("aborted")

    begin()
    producer.commit_offsets("to be overtaken", group, (topic, 0, 9))
    commit(peer, "overtake", group, (topic, 0, 10))
    producer.end("commit")
    look("overtaken")


@case("TxnOffsetCommit")
def transactional_offsets_of_members(peer):
    def commit_as(label, member_id, generation, **fields):
        sender = {"memberId": member_id, "generationId": generation}
        producer.commit_offsets(label, group, (topic, 0, 5), **sender, **fields)

    producer = veteran(peer, is_v2=peer.version >= V2_OFFSETS)
    topic, group = peer.topic("t"), peer.name("g")
    producer.add_offsets("add", group)
    member = Member(peer, group)
    member.join("join")
    commit_as("before the sync", member.id, 1)
    member.sync("sync", member)
    for generation in (-1, 0, 1, 2):
        commit_as(f"generation {generation}", member.id, generation)
    commit_as("unknown member", "nobody", 1)
    commit_as("unknown instance", member.id, 1, groupInstanceId="none")
    commit_as("outsider", "", -1)

    group = peer.name("new")
    consumer = Consumer(peer, group, "x", topic)
    consumer.join("join")
    for change in (-1, 0, 1):
        commit_as(f"new protocol, epoch {change:+}", consumer.id, consumer.epoch + change)
    commit_as("new protocol, unknown member", "nobody", 1)
    commit_as("new protocol, outsider", "", -1)
    producer.end("end")


@case("DescribeTransactions")
def describe_transactions(peer):
    producer, first, second = veteran(peer), peer.topic("t", [1], [1]), peer.topic("u")
    producer.add("add", (first, 1), (second, 0), (first, 0))
    names = [producer.name, peer.name("unknown"), "", producer.name]
    peer.ask("good and bad", "DescribeTransactions", transactionalIds=names)
    peer.ask("wrong broker", "DescribeTransactions", at=2, transactionalIds=names)
    peer.ask("nothing", "DescribeTransactions")
    producer.end("end")
    producer.describe("ended")


@case("ListTransactions")
def list_transactions(peer):
    def ask(label, **fields):
        view = peer.own("transactionStates", "transactionalId")
        peer.ask(label, "ListTransactions", view=view, **fields)

    await_transactions(peer)
    topic = peer.topic("t")
    _, opened, ended = (Producer(peer, name).init() for name in ("empty", "open", "ended"))
    opened.write(topic)
    ended.write(topic)
    ended.end("end")
    ask("all")
    ask("another broker", at=2)
    for states in (["Ongoing"], ["Empty", "CompleteCommit", "Dead"], ["ongoing", "Bored", "Bored"]):
        ask(f"states {states}", stateFilters=states)
    ask("producers", producerIdFilters=[ended.id, -5, opened.id])
    ask("producers and states", producerIdFilters=[ended.id, opened.id], stateFilters=["Ongoing"])
    ask("long-running", durationFilter=LONG_MS)
    for pattern in (".*-(open|ended)", "open", "", "("):
        ask(f"pattern {pattern}", transactionalIdPattern=pattern)
    opened.end("end", False)
