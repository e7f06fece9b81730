"""`klamm check` and `klamm dump`, on what real clients wrote."""

import json
import shutil
import subprocess

import pytest

from clients import TIMEOUT_S, run
from harness.cluster import COMBINED, Cluster
from harness.node import kill, stop
from harness.records import CODECS, build

pytestmark = pytest.mark.klamm_only

SETTINGS = {
    "log.index.interval.bytes": 100,
    "offsets.topic.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "metadata.log.max.record.bytes.between.snapshots": 1000,
}
AWKWARD = [b'"quoted"\\\n\x1b[2J', "é\u0085😀".encode(), b"\xff\x00", b"\xed\xa0\x80", b"", None]
SEGMENT = "00000000000000000000"


@pytest.fixture(scope="module")
def original(implementation, tmp_path_factory):
    """A stopped node. topic-1 has a batch in each codec, and topic-2 has the awkward values."""
    cluster = Cluster(implementation, tmp_path_factory.mktemp("inspect"), [COMBINED], SETTINGS)
    try:
        cluster.format()
        cluster.start()
        topic, awkward = cluster.create_topic(), cluster.create_topic()
        kcat = ["kcat", "-b", cluster.bootstrap]
        for codec in CODECS:
            options = ["-K:", "-Hcolour=red", "-z", codec, "-Xenable.idempotence=true"]
            run([*kcat, "-P", "-t", topic.name, *options], f"{codec}:{codec * 100}\n")
        run([*kcat, "-G", "readers", "-e", "-Xauto.offset.reset=earliest", topic.name])
        with cluster.nodes[0].connect() as connection:
            assert connection.produce(awkward, build(AWKWARD)).base_offset == 0
        data = cluster.nodes[0].data
        cluster.wait_for("a snapshot", lambda: any(data.glob("*/*[1-9]*-*.checkpoint")))
    finally:
        cluster.close()
    assert cluster.problems() == []
    return data


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


@pytest.fixture
def klamm(implementation):
    def call(*words, status=0, as_json=True):
        command = [implementation.path, *words, *["--json"] * as_json]
        result = subprocess.run(command, capture_output=True, timeout=TIMEOUT_S, check=False)
        assert result.returncode == status, result
        if not as_json:
            return result
        return [json.loads(line) for line in result.stdout.decode().splitlines()]

    return call


def only(kind, lines):
    return [line for line in lines if line["type"] == kind]


def flip(path, position):
    contents = bytearray(path.read_bytes())
    contents[position] ^= 0x10
    path.write_bytes(contents)


def state_of(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_dump_prints_every_codec_with_keys_and_headers(klamm, data):
    lines = klamm("dump", data / "topic-1-0")
    assert [batch["codec"] for batch in only("batch", lines)] == ["uncompressed", *CODECS[1:]]
    records = only("record", lines)
    assert [(r["offset"], r["key"], r["value"]) for r in records] == [
        (offset, codec, codec * 100) for offset, codec in enumerate(CODECS)
    ]
    assert records[0]["headers"] == [{"key": "colour", "value": "red"}]
    assert only("record", klamm("dump", data / "topic-1-0", "--batches")) == []


def test_dump_keeps_every_byte_and_sends_none_to_the_terminal(klamm, data):
    def decode(value):
        return bytes.fromhex(value["hex"]) if isinstance(value, dict) else value.encode()

    values = [record["value"] for record in only("record", klamm("dump", data / "topic-2-0"))]
    assert [value if value is None else decode(value) for value in values] == AWKWARD
    text = klamm("dump", data / "topic-2-0", as_json=False).stdout.decode()
    assert len(text.splitlines()) == 2 + len(AWKWARD)
    assert text.replace("\n", "").isprintable()
    assert " key=null value=0xff00\n" in text


def test_dump_prints_indexes_and_producers(klamm, data):
    directory = data / "topic-1-0"
    batches = only("batch", klamm("dump", directory / f"{SEGMENT}.log"))
    entries = only("offset_entry", klamm("dump", directory / f"{SEGMENT}.index"))
    places = {(batch["last_offset"], batch["position"]) for batch in batches}
    assert entries
    assert {(entry["offset"], entry["position"]) for entry in entries} <= places
    times = only("time_entry", klamm("dump", directory / f"{SEGMENT}.timeindex"))
    assert times[-1]["timestamp"] == batches[-1]["max_timestamp"]
    producers = only("producer", klamm("dump", *directory.glob("*.snapshot")))
    assert {each["producer_id"] for each in producers} == {each["producer_id"] for each in batches}


def test_dump_decodes_the_metadata_log_its_snapshots_and_committed_offsets(klamm, data):
    directory = data / "__cluster_metadata-0"
    records = only("record", klamm("dump", directory))
    assert records[0]["kind"] == "leader_change_message"
    names = [record["value"]["name"] for record in records if record["kind"] == "topic_record"]
    assert names == ["topic-1", "topic-2", "__consumer_offsets"]
    snapshot = only("record", klamm("dump", max(directory.glob("*.checkpoint"))))
    assert snapshot[-1]["kind"] == "snapshot_footer_record"

    copy = shutil.copy(data / f"__consumer_offsets-0/{SEGMENT}.log", data / "copy.log")
    assert "kind" not in only("record", klamm("dump", copy))[0]
    records = only("record", klamm("dump", copy, "--as-offsets"))
    assert records == only("record", klamm("dump", data / "__consumer_offsets-0"))
    commit = [record for record in records if record["kind"] == "offset_commit_value"][-1]
    assert commit["key"] == {"group": "readers", "topic": "topic-1", "partition": 0}
    assert commit["value"]["offset"] == len(CODECS)


def test_both_go_on_after_damage_and_change_nothing(klamm, data):
    segment = data / f"topic-1-0/{SEGMENT}.log"
    (summary,) = klamm("check", data)
    assert (summary["partitions"], summary["damaged"]) == (4, 0)
    victim = only("batch", klamm("dump", segment))[1]
    flip(segment, victim["position"] + victim["size"] - 1)
    before = state_of(data)

    lines = klamm("dump", segment, status=1)
    (damage,) = only("damage", lines)
    assert (damage["position"], damage["size"]) == (victim["position"], victim["size"])
    assert [record["offset"] for record in only("record", lines)] == [0, 2, 3, 4]
    for target in (data, segment.parent):
        finding, _ = klamm("check", target, status=1)
        problem = f"a bad checksum at byte {victim['position']} (offset 1)"
        assert finding == {"type": "damaged", "path": str(segment), "problem": problem}
    assert state_of(data) == before


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("meta.properties", "damaged"),
        ("recovery-point-offset-checkpoint", "rebuildable"),
        ("topic-1-0/partition.metadata", "damaged"),
        ("topic-1-0/*.index", "rebuildable"),
        ("topic-1-0/*.timeindex", "rebuildable"),
        ("topic-1-0/*.snapshot", "rebuildable"),
        ("topic-1-0/leader-epoch-checkpoint", "rebuildable"),
        ("__cluster_metadata-0/*.checkpoint", "damaged"),
        ("__cluster_metadata-0/quorum-state", "damaged"),
    ],
)
def test_check_names_a_damaged_side_file(klamm, data, pattern, kind):
    path = max(data.glob(pattern))
    path.write_bytes(path.read_bytes()[3:-3])
    finding, _ = klamm("check", data, status=1)
    assert (finding["type"], finding["path"]) == (kind, str(path))


@pytest.mark.parametrize("name", ["topic-1-0", f"topic-1-0/{SEGMENT}.log"])
def test_check_misses_what_is_gone(klamm, data, name):
    shutil.move(data / name, data.parent)
    findings = only("damaged", klamm("check", data, status=1))
    assert [finding["path"] for finding in findings] == [str(data / "topic-1-0")]


def test_check_reads_a_replica_that_is_moving_in(klamm, data):
    future = (data / "topic-1-0").rename(data / f"topic-1-0.{'a' * 32}-future")
    assert [line["type"] for line in klamm("check", data)] == ["checked"]
    flip(future / f"{SEGMENT}.log", 100)
    assert only("damaged", klamm("check", data, status=1))


def test_check_refuses_a_running_node_and_forgives_a_torn_tail(klamm, clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    cluster.start()
    topic = cluster.create_topic()
    with node.connect() as connection:
        assert connection.produce(topic, build([b"kept"])).base_offset == 0
    assert b"is in use" in klamm("check", node.data, status=1, as_json=False).stderr
    kill(node)
    with node.segments(topic.name)[0].open("ab") as segment:
        segment.write(build([b"torn"], base_offset=1)[:-2])
    assert [line["type"] for line in klamm("check", node.data)] == ["unsynced", "checked"]
    cluster.start()
    stop(node)
    assert [line["type"] for line in klamm("check", node.data)] == ["checked"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("check", 2, b"needs a path"),
        ("check . --batches", 2, b"does not take --batches"),
        ("check DATA/..", 1, b"has no meta.properties"),
        ("dump DATA", 1, b"holds no segment"),
        ("dump DATA/meta.properties", 1, b"The others are text"),
        ("dump DATA/missing.log", 1, b"No such file"),
    ],
)
def test_a_wrong_command_line_gets_a_reason(klamm, original, words, status, message):
    words = [word.replace("DATA", str(original)) for word in words.split()]
    assert message in klamm(*words, status=status, as_json=False).stderr
