"""DeleteRecords, and what topic settings do to a batch."""

from peer import Topic

from .groups import await_coordinator
from .outages import hung
from .registry import case
from .requests import (
    EARLIEST,
    OFFSETS_TOPIC,
    batch,
    by_topic,
    epoch,
    epoch_ends,
    fetch,
    fill,
    list_offsets,
    position,
    produce,
    read,
)


def delete(peer, label, *cuts, **fields):
    """Each cut is (topic, index, offset)."""
    entries = ((topic, {"partitionIndex": index, "offset": end}) for topic, index, end in cuts)
    topics = [{"name": topic.name, "partitions": each} for topic, each in by_topic(entries)]
    peer.ask(label, "DeleteRecords", **{"topics": topics, "timeoutMs": 20000} | fields)


@case("DeleteRecords")
def delete_records(peer):
    topic = peer.topic("t", [1, 3], [1, 3], [2, 1], [2, 3])
    fill(peer, topic)
    for offset in (0, 4, 2, 10, -2):
        delete(peer, f"up to {offset}", (topic, 0, offset))
    for offset in (3, 4):
        peer.ask(f"offset {offset}", "Fetch", **fetch(read(topic, 0, offset)))
    for timestamp in (EARLIEST, 0):
        peer.ask("start", "ListOffsets", **list_offsets(position(topic, 0, timestamp)))
    peer.ask("start", "OffsetForLeaderEpoch", **epoch_ends(epoch(topic)))
    peer.ask("start", "Produce", **produce((topic, 0, batch(peer))))

    everywhere = [(topic, index, 0) for index in range(-1, 5)]
    delete(peer, "good and bad", *everywhere, (peer.unknown_topic(), 0, 0))
    delete(peer, "nothing")
    with hung(peer, 3):
        delete(peer, "times out", (topic, 0, 6), timeoutMs=50)
    delete(peer, "up to the watermark", (topic, 0, -1))
    for timestamp in (-1, -2, -3, 0):
        request = list_offsets(position(topic, 0, timestamp))
        peer.ask(f"emptied, {timestamp}", "ListOffsets", **request)

    compacted = peer.topic("compacted", configs={"cleanup.policy": "compact"})
    delete(peer, "compacted", (compacted, 0, 0))
    await_coordinator(peer)
    for name in (OFFSETS_TOPIC, "__cluster_metadata"):
        delete(peer, name, (Topic(name), 0, 0))


@case()
def batches_meet_settings(peer):
    def without_payload(reply):
        """Two compressors may make different bytes."""
        normal = peer.normaliser.value("records", reply.responses[0].partitions[0].records)
        return {place: each | {"payload": None} for place, each in normal.items()}

    compacted = peer.topic("compacted", configs={"cleanup.policy": "compact"})
    for framing in ("none", "gzip"):
        peer.ask("no key", "Produce", **produce((compacted, 0, batch(peer, framing=framing))))
    for codec in ("uncompressed", "gzip", "snappy", "lz4", "zstd"):
        topic = peer.topic(codec, configs={"compression.type": codec})
        for framing in ("none", "gzip", "zstd"):
            peer.ask(codec, "Produce", **produce((topic, 0, batch(peer, 3, framing=framing))))
        peer.ask(codec, "Fetch", view=without_payload, **fetch(read(topic)))
        peer.ask(
            f"{codec} for an old client",
            "Fetch",
            version=9,
            view=without_payload,
            **fetch(read(topic)),
        )
