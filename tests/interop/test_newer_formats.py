"""Files as a later release might write them stop the node, which leaves them as they are."""

import shutil
import struct

import pytest

from harness.cluster import COMBINED
from harness.messages import Api, Error
from harness.node import stop
from harness.records import CRC_END, build, crc32c, record, split, values_of

pytestmark = pytest.mark.klamm_only

TOPIC, QUORUM = "topic-1-0", "__cluster_metadata-0"
NEWER = "newer format"
CONTROL = 0x20
LEVEL_34 = b"\1\x0c\0\x11metadata.version\0\x22\0"
TOPIC_RECORD_V9 = b"\1\2\x09\0"

FIND_COORDINATOR = Api(
    "FindCoordinator",
    key=10,
    versions=(0, 0),
    flexible_from=3,
    layout="""
    key string

    error int16
    node_id int32
    host string
    port int32
    """,
)

OFFSET_FETCH = Api(
    "OffsetFetch",
    key=9,
    versions=(2, 2),
    flexible_from=6,
    layout="""
    group string
    topics []struct default=null
      name string

    topics []struct
      name string
    error int16
    """,
)


def rewrite(path, old, new):
    """As another program would, which knows nothing of klamm's checksums."""
    text = path.read_bytes()
    assert old in text
    path.with_name(path.name + ".sum").unlink(missing_ok=True)
    path.write_bytes(text.replace(old, new, 1))


def replacing(old, new):
    return lambda path: rewrite(path, old, new)


def writing(contents):
    def change(path):
        path.with_name(path.name + ".sum").unlink(missing_ok=True)
        path.write_bytes(contents)

    return change


def with_magic(magic, first=0, crc=None):
    def change(path):
        batches = split(path.read_bytes())
        changed = [each._replace(magic=magic, crc=crc or each.crc) for each in batches[first:]]
        path.write_bytes(b"".join(each.encode() for each in batches[:first] + changed))

    return change


def appending(value, key=None):
    def change(path):
        last = split(path.read_bytes())[-1]
        offset = last.base_offset + last.last_offset_delta + 1
        with path.open("ab") as file:
            file.write(
                build([value], keys=[key], base_offset=offset, leader_epoch=last.leader_epoch)
            )

    return change


def resealed(batch, payload):
    batch = batch._replace(payload=payload)
    return batch._replace(crc=crc32c(batch.encode()[CRC_END:]))


def raise_snapshot_header(path):
    header, *rest = split(path.read_bytes())
    assert header.attributes == CONTROL
    payload = record(b"\0\1" + bytes(9), key=b"\0\0\0\3")
    path.write_bytes(b"".join(each.encode() for each in [resealed(header, payload), *rest]))


def raise_snapshot_level(path):
    header, first, *rest = split(path.read_bytes())
    first = resealed(first, first.payload.replace(b"metadata.version\0\x1d", LEVEL_34[4:-1], 1))
    path.write_bytes(b"".join(each.encode() for each in [header, first, *rest]))


def producers_v2(path):
    rest = struct.pack(">i", 1) + bytes(60)
    path.write_bytes(struct.pack(">hI", 2, crc32c(rest)) + rest)


def txn_index_v1(path):
    path.with_suffix(".txnindex").write_bytes(b"\0\1" + bytes(40))


CHECKPOINT = writing(b"1\n1\ntopic-1 0 3 more\n")
CASES = {
    "meta.properties": ("meta.properties", replacing(b"version=1", b"version=2")),
    "side files": ("meta.properties", replacing(b"version=1", b"version=1\nklamm.format=2")),
    "bootstrap": ("bootstrap.checkpoint", raise_snapshot_level),
    "recovery points": ("recovery-point-offset-checkpoint", replacing(b"0\n", b"1\n")),
    "high watermarks": ("replication-offset-checkpoint", CHECKPOINT),
    "start offsets": ("log-start-offset-checkpoint", CHECKPOINT),
    "clean shutdown": (".kafka_cleanshutdown", writing(b'{"version":1,"epochs":[5]}')),
    "topic id": (f"{TOPIC}/partition.metadata", replacing(b"version: 0", b"version: 1")),
    "leader epochs": (f"{TOPIC}/leader-epoch-checkpoint", replacing(b"0\n", b"1\n")),
    "producers": (f"{TOPIC}/*.snapshot", producers_v2),
    "aborted transactions": (f"{TOPIC}/*.index", txn_index_v1),
    "all batches": (f"{TOPIC}/*.log", with_magic(3)),
    "later batches, other checksum": (f"{TOPIC}/*.log", with_magic(3, first=1, crc=7)),
    "last batch": (f"{TOPIC}/*.log", with_magic(4, first=2)),
    "quorum-state": (f"{QUORUM}/quorum-state", replacing(b'version":0', b'version":2')),
    "metadata version": (f"{QUORUM}/*.log", appending(LEVEL_34)),
    "record version": (f"{QUORUM}/*.log", appending(TOPIC_RECORD_V9)),
    "snapshot header": (f"{QUORUM}/*.checkpoint", raise_snapshot_header),
    "snapshot level": (f"{QUORUM}/*.checkpoint", raise_snapshot_level),
    "snapshot batches": (f"{QUORUM}/*.checkpoint", with_magic(3)),
}


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def is_own_business(path, newer):
    """The quorum starts, and the mark of a clean stop goes, before a partition is opened."""
    if newer.parent.name != TOPIC:
        return False
    return path.parent.name == QUORUM or path.name == ".kafka_cleanshutdown"


def test_the_node_stops_and_changes_nothing(clusters):
    cluster = clusters.new([COMBINED], {"metadata.log.max.record.bytes.between.snapshots": 100})
    (node,) = cluster.nodes
    cluster.format()
    cluster.start()
    topic = cluster.create_topic()
    with node.connect() as connection:
        for value in (b"a", b"b", b"c"):
            assert connection.produce(topic, build([value])).error == Error.NONE
    cluster.wait_for("a snapshot", lambda: any(node.data.glob(f"{QUORUM}/*.checkpoint")))
    stop(node)
    sound = shutil.copytree(node.data, node.directory / "sound")

    failures = {}
    for name, (pattern, change) in CASES.items():
        changed_file = max(node.data.glob(pattern))
        change(changed_file)
        before, log_size = contents(node.data), len(node.log())
        node.start()
        status, said = node.wait(), node.log()[log_size:]
        after = contents(node.data)
        changed = [
            path.name
            for path in before | after
            if before.get(path) != after.get(path) and not is_own_business(path, changed_file)
        ]
        if status != 1 or NEWER not in said or "damage" in said or changed:
            failures[name] = (status, NEWER in said, changed)
        shutil.rmtree(node.data)
        shutil.copytree(sound, node.data)
    assert not failures, "\n".join(map(str, failures.items()))

    cluster.start()
    with cluster.leader(topic).connect() as connection:
        assert values_of(connection.fetch(topic).records) == [b"a", b"b", b"c"]


def test_after_kafka_a_partitions_small_files_are_seen_before_any_write(clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    cluster.format()
    cluster.start()
    cluster.create_topic()
    stop(node)
    # As Kafka leaves it: without klamm's mark, and with checksums that are one bit out of date.
    (node.data / QUORUM / "klamm-was-here.deleted").unlink()
    path = node.data / TOPIC / "partition.metadata"
    path.write_bytes(path.read_bytes().replace(b"version: 0", b"version: 1"))
    before = contents(node.data)
    node.start()
    assert node.wait() == 1
    assert NEWER in node.log()
    assert contents(node.data) == before


def test_a_coordinator_refuses_a_partition_with_a_newer_record(clusters):
    cluster = clusters.new([COMBINED], {"offsets.topic.num.partitions": 1})
    (node,) = cluster.nodes
    cluster.format()
    cluster.start()

    def group_error():
        with node.connect() as connection:
            connection.call(FIND_COORDINATOR, key="g")
            return connection.call(OFFSET_FETCH, group="g").error

    cluster.wait_for("the coordinator", lambda: group_error() == Error.NONE)
    stop(node)
    (segment,) = node.segments("__consumer_offsets")
    commit_v9 = build([b"\0\x09"], keys=[b"\0\1\0\1g\0\1t\0\0\0\0"], leader_epoch=0)
    segment.write_bytes(commit_v9)
    cluster.start()
    cluster.wait_for("the refusal", lambda: NEWER in node.log())
    assert group_error() != Error.NONE
    stop(node)
    assert segment.read_bytes() == commit_v9
