"""Takes out of a reply what two correct clusters may differ in: ids, hosts, times, the wording of
messages, and the order of lists that are sets."""

import base64
import hashlib
import json

from codec import ZERO_ID
from harness import message_sets, records

# A value is replaced by the order of its first appearance, so that relations between ids remain.
ID_KINDS = {
    "clusterId": "cluster",
    "leader": "member",
    "memberId": "member",
    "producerId": "producer",
    "sessionId": "session",
    "topicId": "topic",
}
NO_IDS = (None, "", -1, ZERO_ID)
TIMES = {"logAppendTimeMs", "timestamp", "maxTimestamp", "lastTimestamp", "transactionStartTimeMs"}
WORDING = {"errorMessage", "batchIndexErrorMessage", "documentation"}
# The two write different amounts of metadata, on disks that others use too.
MEASURES = {
    "finalizedFeaturesEpoch",
    "lastCaughtUpTimestamp",
    "lastFetchTimestamp",
    "logEndOffset",
    "totalBytes",
    "usableBytes",
}
SETS = {
    *("isrNodes", "offlineReplicas", "eligibleLeaderReplicas", "lastKnownElr"),
    *("partitions", "subscribedTopicNames", "mechanisms", "unknownStateFilters"),
}
SEQUENCES = {"records", "synonyms"}
MAGIC_AT = 16
# The first of these that a structure has tells it from the others in its list.
KEYS = (
    *("name", "topic", "topicName", "groupId", "key", "resourceName", "feature", "apiKey"),
    *("nodeId", "brokerId", "replicaId", "memberId", "topicId", "logDir", "transactionalId"),
    *("partitionIndex", "partitionId", "partition", "index", "batchIndex", "user", "entityType"),
)


def batches_of(text):
    """Whole batches only: whether a fetch ends with a part of another is the broker's choice.

    So is the number of messages in an old format, of which this gives the first.
    """
    if (data := base64.b64decode(text))[MAGIC_AT : MAGIC_AT + 1] in (b"\0", b"\1"):
        return [
            each._asdict() | {"value": str(each.value) if each.codec == "none" else None}
            for each in message_sets.split(data)[:1]
        ]
    return [
        {
            "baseOffset": batch.base_offset,
            "leaderEpoch": batch.leader_epoch,
            "attributes": batch.attributes,
            "lastOffsetDelta": batch.last_offset_delta,
            "maxTimestamp": batch.max_timestamp,
            "producerId": batch.producer_id,
            "producerEpoch": batch.producer_epoch,
            "baseSequence": batch.base_sequence,
            "isIntact": batch.crc == records.crc32c(batch.encode()[records.CRC_END :]),
            "payload": hashlib.sha256(batch.payload).hexdigest()[:12],
        }
        for batch in records.split(data)
    ]


def canonical(value):
    return json.dumps(value, sort_keys=True)


def joined(topics, key):
    """Kafka may spread the partitions of a topic over several entries of a Fetch reply."""
    entries = {}
    for topic in topics:
        entry = entries.setdefault(topic[key], topic | {"partitions": []})
        entry["partitions"] += topic["partitions"]
    return list(entries.values())


class Normaliser:
    """For one run of one case on one cluster."""

    def __init__(self, cluster):
        self.began_ms = records.now_ms()
        self.aliases = {}
        self.places = {}
        for node in cluster.nodes:
            self.places[node.port] = f"<port of {node}>"
            self.places[node.sasl_port] = f"<SASL port of {node}>"
            self.places[node.controller_port] = f"<controller port of {node}>"
            self.places[str(node.data)] = f"<directory of {node}>"
            self.places[f"{node.data}2"] = f"<second directory of {node}>"

    def alias(self, kind, value):
        if value in NO_IDS or (kind, value) == ("session", 0):
            return value
        known = self.aliases.setdefault(kind, {})
        return known.setdefault(value, f"<{kind} {len(known) + 1}>")

    def keyed(self, items):
        """A list of structures as a dictionary, so that their order does not count."""
        result = {}
        key = next((key for key in KEYS if key in items[0]), None)
        if key in ("topic", "topicId") and items[0].keys() == {key, "partitions"}:
            items = joined(items, key)
        # New ids are numbered in an order that does not depend on them.
        for item in sorted(items, key=lambda item: str(item.get("name"))):
            item = self.value("", item)
            result.setdefault(f"[{item.get(key, '')}]", []).append(item)
        return {
            name + "+" * repeat: item
            for name, same in result.items()
            for repeat, item in enumerate(sorted(same, key=canonical))
        }

    def value(self, name, value):
        if isinstance(value, dict):
            if "baseOffset" in value and value.get("errorCode"):
                value = value | {"logStartOffset": None}  # Kafka has it for some errors only.
            return {key: self.value(key, each) for key, each in value.items() if key not in WORDING}
        if name == "abortedTransactions":
            value = value or []  # Kafka sends null with some errors, and nothing with others.
        if name == "records" and value is not None:
            value = batches_of(value)
        if isinstance(value, list):
            if name in SEQUENCES:
                return {f"[{i}]": self.value("", each) for i, each in enumerate(value)}
            if value and isinstance(value[0], dict):
                return self.keyed(value)
            return (sorted(value) if name in SETS else value) or {}
        if name in ID_KINDS:
            return self.alias(ID_KINDS[name], value)
        if name in TIMES and self.began_ms <= value <= records.now_ms():
            return "<now>"
        if name in MEASURES and value >= 0:
            return "<some>"
        if name == "controllerId" and value >= 0:
            return "<any node>"
        return self.places.get(value, value) if name in ("port", "logDir") else value


def error_codes(value):
    """All that a reply holds, at any depth, with 0 for success."""
    if isinstance(value, dict):
        yield from (value[key] for key in ("errorCode", "partitionErrorCode") if key in value)
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from error_codes(each)
