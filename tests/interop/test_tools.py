"""Kafka's own tools work on the cluster and on its files."""

import json
import re

import pytest

from clients import Kcat, Load, run
from harness.cluster import COMBINED
from harness.messages import Error
from harness.node import stop
from harness.programs import java
from harness.records import CODECS, FRAMINGS, build, now_ms
from harness.wire import EARLIEST, Topic
from table import Table

pytestmark = pytest.mark.java

COMPLAINT = re.compile(
    r"isvalid: false|invalid bytes|mismatch|out of order|non-consecutive|error|exception|ignoring",
    re.IGNORECASE,
)


def tool(name, *arguments):
    return run([*java(f"org.apache.kafka.tools.{name}"), *arguments]).stdout


def dump(paths, *options):
    """DumpLogSegments exits with 0 whatever it finds, so its words are the verdict."""
    assert paths, "there is no such file to dump"
    files = ",".join(str(path) for path in paths)
    result = run([*java("kafka.tools.DumpLogSegments"), "--files", files, *options])
    assert result.stderr == ""
    assert [line for line in result.stdout.splitlines() if COMPLAINT.search(line)] == []
    return result.stdout


def test_dump_log_segments_reads_data_indexes_and_producer_snapshots(clusters):
    settings = {"log.roll.ms": 200, "log.index.interval.bytes": 200}
    cluster = clusters.new([COMBINED, "broker"], settings)
    cluster.format()
    cluster.start()
    load = Load(Kcat(), cluster)
    with load.running():
        for _ in range(4):
            load.wait_for_progress()
    load.check()
    for node in reversed(cluster.nodes):
        stop(node)

    def files(suffix):
        return [path for node in cluster.nodes for path in node.data.glob(f"topic-*/*{suffix}")]

    replica_count = len(cluster.nodes) * len(CODECS)
    assert len(files(".log")) > 2 * replica_count
    data = dump(files(".log"), "--deep-iteration", "--print-data-log")
    assert data.count("payload: record-") == replica_count * load.line_count
    assert set(re.findall(r"compresscodec: (\w+)", data)) == set(CODECS)

    assert re.search(r"offset: \d+ position: [1-9]", dump(files(".index")))
    assert re.search(r"timestamp: \d{13} offset: [1-9]", dump(files(".timeindex")))
    dump(files(".index") + files(".timeindex"), "--index-sanity-check")
    producers = dump(files(".snapshot"))
    assert producers.count(f"lastSequence: {load.line_count - 1} ") >= replica_count


def test_dump_log_segments_decodes_the_metadata_log_and_its_snapshots(clusters):
    cluster = clusters.new([COMBINED], {"metadata.log.max.record.bytes.between.snapshots": 1000})
    (node,) = cluster.nodes
    directory = node.data / "__cluster_metadata-0"
    cluster.format()
    cluster.start()
    kept = cluster.create_topic(configs={"segment.ms": 12345})
    cluster.delete_topic(cluster.create_topic(partitions=20))
    cluster.wait_for("a snapshot", lambda: len(list(directory.glob("*[1-9]*-*.checkpoint"))))
    stop(node)

    log = dump(sorted(directory.glob("*.log")), "--cluster-metadata-decoder")
    kinds = {"FEATURE_LEVEL", "REGISTER_BROKER", "TOPIC", "CONFIG", "PARTITION", "REMOVE_TOPIC"}
    assert kinds <= set(re.findall(r'"type":"(\w+)_RECORD"', log))
    assert f'"name":"{kept.name}"' in log

    snapshots = dump(sorted(directory.glob("*.checkpoint")), "--cluster-metadata-decoder")
    for expected in ("SnapshotHeader", "metadata.version", kept.name, "SnapshotFooter"):
        assert expected in snapshots


def test_metadata_quorum_tool_describes_the_quorum(trio):
    describe = ["MetadataQuorumCommand", "--bootstrap-server", trio.bootstrap, "describe"]
    status = dict(re.findall(r"^(\w+):\s+(.*)$", tool(*describe, "--status"), re.MULTILINE))
    assert status["ClusterId"] == trio.id
    assert int(status["LeaderId"]) == trio.active_controller().id
    assert int(status["HighWatermark"]) > 0
    assert sorted(re.findall(r'"id": (\d+)', status["CurrentVoters"])) == ["1", "2", "3"]

    rows = [line.split() for line in tool(*describe, "--replication").splitlines()[1:]]
    assert sorted(row[-1] for row in rows) == ["Follower", "Follower", "Leader"]


def test_cluster_tool_prints_the_id(trio):
    assert trio.id in tool("ClusterTool", "cluster-id", "--bootstrap-server", trio.bootstrap)


def test_topics_tool_creates_lists_and_deletes(trio):
    name = trio.new_topic_name()
    topics = ["TopicCommand", "--bootstrap-server", trio.bootstrap]
    tool(*topics, "--create", "--topic", name, "--partitions", 2, "--replication-factor", 3)
    assert len(trio.settle(Topic(name), 1).isr) == 3
    assert name in tool(*topics, "--list").split()
    tool(*topics, "--delete", "--topic", name)
    trio.wait_for_removal(Topic(name))


def test_offset_tool_looks_up_a_time(single, connection, topic):
    now = now_ms()
    assert connection.produce(topic, build([b"a", b"b"], [now, now + 5])).error == Error.NONE
    arguments = ["--bootstrap-server", single.bootstrap, "--topic", topic.name, "--time", now + 1]
    assert tool("GetOffsetShell", *arguments) == f"{topic.name}:0:1\n"


def test_delete_records_tool_moves_the_start(single, connection, topic, tmp_path):
    assert connection.produce(topic, build([b"a", b"b", b"c"])).error == Error.NONE
    offsets = tmp_path / "offsets.json"
    wanted = {"topic": topic.name, "partition": 0, "offset": 2}
    offsets.write_text(json.dumps({"version": 1, "partitions": [wanted]}))
    arguments = ["--bootstrap-server", single.bootstrap, "--offset-json-file", offsets]
    assert "low_watermark: 2" in tool("DeleteRecordsCommand", *arguments)
    assert connection.list_offset(topic, EARLIEST).offset == 2


def test_dump_log_segments_reads_cleaned_segments(tidy):
    table = Table(tidy)
    for framing in FRAMINGS:
        table.write({"kept": framing, framing: "1", "deleted": None}, framing)
    table.compact()
    for node in reversed(tidy.nodes):
        stop(node)

    directory = table.leader.data / f"{table.topic.name}-0"
    data = dump(sorted(directory.glob("*.log")), "--deep-iteration", "--print-data-log")
    assert re.findall(r"key: kept payload: (\w+)", data) == [list(FRAMINGS)[-1]]
    assert set(re.findall(r"compresscodec: (\w+)", data)) == set(CODECS)
    assert re.search(r"deleteHorizonMs: OptionalLong\[\d+\]", data)
    dump([*directory.glob("*.index"), *directory.glob("*.timeindex")], "--index-sanity-check")
