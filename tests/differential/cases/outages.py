"""Three brokers, of which one hangs or is stopped."""

import signal
from contextlib import contextmanager

from harness.node import stop

from .registry import case
from .requests import (
    batch,
    epoch,
    epoch_ends,
    fetch,
    fill,
    list_offsets,
    metadata,
    position,
    produce,
    read,
    succeeded,
)
from .topics import new_topic, placed_topic


@contextmanager
def hung(peer, node_id):
    """For less than a session, so it stays in every in-sync set."""
    node = peer.cluster.node(node_id)
    node.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.send_signal(signal.SIGCONT)


@contextmanager
def stopped(peer, node_id):
    node = peer.cluster.node(node_id)
    peer.links[node_id].close()
    stop(node)
    try:
        peer.cluster.wait_for_brokers()
        peer.catch_up()
        yield
    finally:
        peer.cluster.start(node)


def in_every_version(peer, label, api, **fields):
    for version in peer.versions[api]:
        peer.ask(label, api, version=version, **fields)


@case()
def follower_hangs(peer):
    topic, alone = peer.topic("t", [1, 3]), peer.topic("alone")
    fill(peer, topic, batches=1)
    with hung(peer, 3):
        late = produce((topic, 0, batch(peer)), (alone, 0, batch(peer)), timeoutMs=30)
        in_every_version(peer, "times out", "Produce", **late)
        peer.ask("acks=1", "Produce", **produce((topic, 0, batch(peer, delay_ms=9000)), acks=1))
        for offset in (0, 3, 5):
            in_every_version(
                peer, f"uncommitted, {offset}", "Fetch", **fetch(read(topic, 0, offset))
            )
        for timestamp in (-1, -3, peer.past_ms + 9000):
            for replica in (-1, -2):
                request = list_offsets(position(topic, 0, timestamp), replicaId=replica)
                peer.ask(f"uncommitted, {min(timestamp, 0)} as {replica}", "ListOffsets", **request)
        peer.ask("uncommitted", "OffsetForLeaderEpoch", **epoch_ends(epoch(topic)))
        released = peer.begin("released", "Produce", **produce((topic, 0, batch(peer))))
    released()
    peer.ask("committed after all", "Fetch", **fetch(read(topic)))


def ask_about_outage(peer, places):
    names = [topic.name for topic, _ in places]
    in_every_version(peer, "outage", "Metadata", **metadata(*names))
    for fenced in (False, True):
        in_every_version(peer, "outage", "DescribeCluster", includeFencedBrokers=fenced)
    for acks in (1, -1):
        writes = [(*place, batch(peer)) for place in places]
        in_every_version(peer, f"outage, acks={acks}", "Produce", **produce(*writes, acks=acks))
    for number in (-1, 0, 1, 2):
        label, current = f"outage, current epoch {number}", {"currentLeaderEpoch": number}
        reads = [read(*place, **current) for place in places]
        in_every_version(peer, label, "Fetch", **fetch(*reads))
        positions = [position(*place, **current) for place in places]
        in_every_version(peer, label, "ListOffsets", **list_offsets(*positions))
        epochs = [epoch(*place, **current) for place in places]
        in_every_version(peer, label, "OffsetForLeaderEpoch", **epoch_ends(*epochs))


def is_whole(reply):
    partitions = [each for topic in reply.topics for each in topic.partitions]
    return all(len(each.isrNodes) == len(each.replicaNodes) for each in partitions)


@case()
def broker_stops(peer):
    strict = {"min.insync.replicas": 2}
    too_few = peer.topic("too-few", [1, 3], configs=strict)
    moved = peer.topic("moved", [3, 1, 2], configs=strict)
    elsewhere = peer.topic("elsewhere", [3, 2])
    offline = peer.topic("offline", [3])
    topics = too_few, moved, elsewhere, offline
    fill(peer, moved, batches=1, at=3)
    peer.await_replica(moved, 0, at=1, end_offset=3)

    with stopped(peer, 3):
        peer.call("OffsetForLeaderEpoch", until=succeeded, **epoch_ends(epoch(moved)))
        ask_about_outage(peer, [(topic, 0) for topic in topics])
        peer.ask("diverged", "Fetch", **fetch(read(moved, 0, 5, lastFetchedEpoch=0)))
        for timestamp in (-2, -3, 0):
            peer.ask("first epoch", "ListOffsets", **list_offsets(position(moved, 0, timestamp)))
        for label, request in (
            ("more replicas than live brokers", new_topic(peer.name("a"), 1, 3)),
            ("placed on the stopped broker", placed_topic(peer.name("b"), (0, [3]))),
            ("placed on it and another", placed_topic(peer.name("c"), (0, [3, 1]))),
        ):
            peer.ask(label, "CreateTopics", topics=[request])
        peer.catch_up()
        peer.ask("created in the outage", "Metadata", **metadata(peer.name("c")))

    peer.ask("healed", "Metadata", until=is_whole, **metadata(*(topic.name for topic in topics)))
