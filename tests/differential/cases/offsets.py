"""ListOffsets and OffsetForLeaderEpoch."""

from .registry import case
from .requests import batch, epoch, epoch_ends, fill, list_offsets, position, produce


@case("ListOffsets")
def list_offsets_by_time(peer):
    def ask(label, *positions, **fields):
        peer.ask(label, "ListOffsets", **list_offsets(*positions, **fields))

    topic = peer.topic("t", [1, 2], [1, 2], [2, 1], [2, 3])
    fill(peer, topic)
    peer.call("Produce", **produce((topic, 0, batch(peer, 3, delay_ms=500, framing="gzip"))))
    for timestamp in range(-7, 1):
        ask(f"timestamp {timestamp}", position(topic, 0, timestamp))
        ask(f"timestamp {timestamp}, empty", position(topic, 1, timestamp))
    for delay_ms in (0, 1, 3, 501, 2002, 2003):
        ask(f"after {delay_ms} ms", position(topic, 0, peer.past_ms + delay_ms))
    for level in (1, 2):
        ask(f"isolation level {level}", position(topic), isolationLevel=level)
    for number in (0, 1, -2):
        ask(f"current epoch {number}", position(topic, currentLeaderEpoch=number))
    everywhere = [position(topic, index) for index in range(-1, 5)]
    for replica in (-1, -2, 2):
        ask(f"as replica {replica}", *everywhere, position(peer.unknown_topic()), replicaId=replica)
    ask("partition twice", position(topic), position(topic, 0, -2), position(topic, 1))
    ask("no topics")


@case("OffsetForLeaderEpoch")
def offset_for_leader_epoch(peer):
    def ask(label, *epochs, **fields):
        peer.ask(label, "OffsetForLeaderEpoch", **epoch_ends(*epochs, **fields))

    topic = peer.topic("t", [1, 2], [1, 2], [2, 1], [2, 3])
    fill(peer, topic)
    for number in (-2, -1, 0, 1):
        ask(f"epoch {number}", epoch(topic, 0, number), epoch(topic, 1, number))
        ask(f"current epoch {number}", epoch(topic, currentLeaderEpoch=number))
    everywhere = [epoch(topic, index) for index in range(-1, 5)]
    for replica in (-1, -2, 2):
        ask(f"as replica {replica}", *everywhere, epoch(peer.unknown_topic()), replicaId=replica)
    ask("partition twice", epoch(topic), epoch(topic))
    ask("no topics")
