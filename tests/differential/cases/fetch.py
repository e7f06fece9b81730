"""Fetch, and its sessions."""

import time

from peer import Topic

from .registry import case
from .requests import ILLEGAL_NAMES, batch, fetch, fill, produce, read

SESSIONS_VERSION = 7
TOPIC_IDS_VERSION = 13


def ask(peer, label, *reads, **fields):
    return peer.ask(label, "Fetch", **fetch(*reads, **fields))


@case("Fetch")
def fetch_positions(peer):
    topic = peer.topic("t", [1], [1], [1])
    fill(peer, topic)
    fill(peer, topic, 1)
    for offset in (0, 4, 8, 9, 10, -1):
        ask(peer, f"offset {offset}", read(topic, 0, offset))
    ask(peer, "empty partition", read(topic, 2))
    ask(peer, "no topics")
    ask(peer, "read committed", read(topic), read(topic, 1, 9), read(topic, 2), isolationLevel=1)
    ask(peer, "partition twice", read(topic), read(topic, 0, 6))
    for size in (0, 1, 150, 250):
        limited = [read(topic, index, partitionMaxBytes=size) for index in (2, 1, 0)]
        ask(peer, f"partition limit {size}", *limited)
        ask(peer, f"response limit {size}", read(topic, 1), read(topic), maxBytes=size)
    for number in (0, 1, -2):
        ask(peer, f"current epoch {number}", read(topic, currentLeaderEpoch=number))
    for number, offset in ((0, 3), (0, 20), (1, 3), (0, -1)):
        label = f"last epoch {number} at {offset}"
        ask(peer, label, read(topic, 0, offset, lastFetchedEpoch=number))

    ask(peer, "nonsense: isolation level", read(topic), isolationLevel=2)
    ask(peer, "nonsense: negative limit", read(topic, partitionMaxBytes=-1))
    peer.call("Produce", **produce((topic, 2, batch(peer, framing="zstd"))))
    ask(peer, "zstd", read(topic, 2))


@case("Fetch")
def fetch_misdirected(peer):
    topic = peer.topic("t", [1, 2], [2, 1], [2, 3])
    unknown = peer.unknown_topic()
    fill(peer, topic, batches=1)
    fill(peer, topic, 1, batches=1, at=2)
    peer.await_replica(topic, 1, at=1, end_offset=3)
    ask(peer, "follower", read(topic, 1))
    ask(peer, "beyond a follower's end", read(topic, 1, 4))
    ask(peer, "no replica", read(topic, 2))
    ask(peer, "unknown partition", read(topic, 3))
    ask(peer, "negative partition", read(topic, -1))
    ask(peer, "unknown topic", read(unknown))
    ask(peer, "illegal name", read(Topic(ILLEGAL_NAMES[3])))
    ask(peer, "good and bad", *(read(topic, index) for index in range(4)), read(unknown))
    for label, replica in (("stranger", 3), ("debugger", -2)):
        state = {"replicaId": replica}
        ask(peer, label, read(topic), replicaId=replica, replicaState=state)
        ask(peer, f"{label}, follower", read(topic, 1), replicaId=replica, replicaState=state)


@case("Fetch")
def fetch_waits(peer):
    topic = peer.topic("t")

    def timed(label, *reads, **fields):
        began = time.monotonic()
        wait_s = fields["maxWaitMs"] / 1000
        ask(
            peer,
            label,
            *reads,
            view=lambda reply: reply | {"waited": time.monotonic() - began > 0.9 * wait_s},
            **fields,
        )

    timed("nothing comes", read(topic), minBytes=1, maxWaitMs=50)
    timed("needs nothing", read(topic), minBytes=0, maxWaitMs=5000)
    timed("an error", read(topic, 0, 9), minBytes=1, maxWaitMs=5000)
    woken = peer.begin("woken", "Fetch", **fetch(read(topic), minBytes=1, maxWaitMs=20000))
    fill(peer, topic, batches=1)
    woken()
    timed("too little comes", read(topic), minBytes=10000, maxWaitMs=50)
    timed("enough is there", read(topic), minBytes=10, maxWaitMs=5000)


@case("Fetch")
def fetch_sessions(peer):
    if peer.version < SESSIONS_VERSION:
        return
    topic = peer.topic("t", [1], [1], [1])
    fill(peer, topic, batches=1)
    session = ask(peer, "open", read(topic), read(topic, 1), sessionEpoch=0).sessionId

    def step(label, number, *reads, **fields):
        return ask(peer, label, *reads, sessionId=session, sessionEpoch=number, **fields)

    def forget(*indexes):
        return [{"topic": topic.name, "topicId": topic.id, "partitions": indexes}]

    step("same records again", 1)
    step("move on", 2, read(topic, 0, 3))
    fill(peer, topic, 1, batches=1)
    step("news", 3)
    step("add and forget", 4, read(topic, 2), forgottenTopicsData=forget(1))
    step("old epoch", 4)
    step("future epoch", 9)
    step("add a bad partition", 5, read(topic, 7))
    step("its error is repeated", 6)
    step("forget everything", 7, forgottenTopicsData=forget(0, 2, 7))
    step("lost when empty", 8)

    session = ask(peer, "open", read(topic), read(peer.unknown_topic()), sessionEpoch=0).sessionId
    step("unknown topic again", 1)
    other = TOPIC_IDS_VERSION - 1 if peer.version >= TOPIC_IDS_VERSION else TOPIC_IDS_VERSION
    step("other kind of name", 2, version=other)
    replacement = step("replace", 0, read(topic)).sessionId
    step("lost when replaced", 2)
    session = replacement
    step("close", -1, read(topic))
    step("lost when closed", 1)
    ask(peer, "never existed", read(topic), sessionId=12345, sessionEpoch=1)
    ask(peer, "epoch without a session", read(topic), sessionEpoch=1)
    ask(peer, "open with nothing", sessionEpoch=0)
