"""Kafka's own tools work on the cluster and on its files."""

import json
import re
import time

import pytest

from clients import Kcat, Load, run
from harness.cluster import COMBINED
from harness.messages import Error
from harness.node import stop
from harness.programs import java
from harness.records import CODECS, FRAMINGS, build, now_ms
from harness.wire import EARLIEST, Topic
from table import Table
from tools import Tools

pytestmark = pytest.mark.java

GAP_REPORT = re.compile(r"Non-consecutive offsets in .*\n| +\d+ is followed by \d+\n")
COMPLAINT = re.compile(
    r"isvalid: false|invalid bytes|mismatch|out of order|non-consecutive|error|exception|ignoring",
    re.IGNORECASE,
)


@pytest.fixture(scope="module")
def tools():
    tools = Tools()
    yield tools
    tools.close()


def bind(tools, cluster):
    """Runs a tool on that cluster."""

    def tool(name, *arguments, **options):
        return tools.run(name, "--bootstrap-server", cluster.bootstrap, *arguments, **options)

    return tool


@pytest.fixture
def tool(tools, trio):
    return bind(tools, trio)


def dump(paths, *options, has_gaps=False):
    """DumpLogSegments exits with 0 whatever it finds, so its words are the verdict."""
    assert paths, "there is no such file to dump"
    files = ",".join(str(path) for path in paths)
    result = run([*java("kafka.tools.DumpLogSegments"), "--files", files, *options])
    assert (GAP_REPORT.sub("", result.stderr) if has_gaps else result.stderr) == ""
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


def test_metadata_quorum_tool_describes_the_quorum(trio, tool):
    described = tool("metadata-quorum", "describe --status")
    status = dict(re.findall(r"^(\w+):\s+(.*)$", described, re.MULTILINE))
    assert status["ClusterId"] == trio.id
    assert int(status["LeaderId"]) == trio.active_controller().id
    assert int(status["HighWatermark"]) > 0
    assert sorted(re.findall(r'"id": (\d+)', status["CurrentVoters"])) == ["1", "2", "3"]

    rows = tool("metadata-quorum", "describe --replication").splitlines()[1:]
    assert sorted(row.split()[-1] for row in rows) == ["Follower", "Follower", "Leader"]


def test_cluster_tool_prints_the_id(trio, tools):
    assert trio.id in tools.run("cluster", "cluster-id --bootstrap-server", trio.bootstrap)


def test_topics_tool(trio, tool):
    topic = Topic(trio.new_topic_name())
    named = f"--topic {topic.name}"
    tool("topics", "--create --partitions 2 --replication-factor 3 --config segment.ms=777", named)
    assert len(trio.settle(topic, 1).isr) == 3
    assert topic.name in tool("topics", "--list").split()

    tool("topics", "--alter --partitions 5", named)
    trio.wait_for("new partitions", lambda: set(partition_counts(trio, topic)) == {5})
    assert len(trio.settle(topic, 4).isr) == 3
    assert "5 partition" in tool("topics", "--alter --partitions 3", named, fails=True)

    described = tool("topics", "--describe --partition-size-limit-per-response 2", named)
    assert re.search(r"PartitionCount: 5\s+ReplicationFactor: 3\s.*segment.ms=777", described)
    assert re.findall(r"Partition: (\d)\s+Leader: \d", described) == list("01234")
    assert tool("topics", "--describe --under-replicated-partitions", named) == ""

    tool("topics", "--delete", named)
    trio.wait_for_removal(topic)


def partition_counts(cluster, topic):
    return cluster.ask_each(lambda connection: len(connection.describe(topic.name).partitions))


def test_offset_tool(tools, single, connection, topic):
    now = now_ms()
    assert connection.produce(topic, build([b"a", b"b"], [now, now + 5])).error == Error.NONE
    for when, offset in (("earliest", 0), (now + 1, 1), ("max-timestamp", 1), ("latest", 2)):
        printed = bind(tools, single)("get-offsets", "--topic", topic.name, "--time", when)
        assert printed == f"{topic.name}:0:{offset}\n"


def test_configs_tool_changes_each_layer_while_the_broker_runs(trio, tool):
    topic = trio.create_topic(leader=trio.node(1))
    own = f"--entity-type topics --entity-name {topic.name}"
    broker = "--entity-type brokers --entity-name 1"
    everyone = "--entity-type brokers --entity-default"

    def limit_becomes(size):
        def fits(value_size):
            return connection.produce(topic, build([bytes(value_size)])).error == Error.NONE

        with trio.node(1).connect() as connection:
            trio.wait_for(f"a limit of {size}", lambda: fits(size - 500) and not fits(size))

    tool("configs", everyone, "--alter --add-config message.max.bytes=3000")
    limit_becomes(3000)
    tool("configs", broker, "--alter --add-config message.max.bytes=5000")
    limit_becomes(5000)
    assert (
        "message.max.bytes=5000 sensitive=false synonyms={"
        "DYNAMIC_BROKER_CONFIG:message.max.bytes=5000, "
        "DYNAMIC_DEFAULT_BROKER_CONFIG:message.max.bytes=3000, "
        "DEFAULT_CONFIG:message.max.bytes=1048588}"
    ) in tool("configs", broker, "--describe")
    tool("configs", own, "--alter --add-config max.message.bytes=1000")
    limit_becomes(1000)
    trio.wait_for(
        "the topic's setting",
        lambda: "DYNAMIC_TOPIC_CONFIG:max.message.bytes=1000" in tool("configs", own, "--describe"),
    )
    assert "segment.ms=604800000 " in tool("configs", own, "--describe --all")
    assert "STATIC_BROKER_CONFIG:node.id=1" in tool("configs", broker, "--describe --all")
    refused = tool("configs", own, "--alter --add-config segment.ms=soon", fails=True)
    assert "InvalidConfigurationException" in refused

    tool("configs", own, "--alter --delete-config max.message.bytes")
    limit_becomes(5000)
    tool("configs", broker, "--alter --delete-config message.max.bytes")
    limit_becomes(3000)
    tool("configs", everyone, "--alter --delete-config message.max.bytes")
    limit_becomes(1048588)


def test_configs_tool_sets_the_log_level(trio, tool):
    logger = "--entity-type broker-loggers --entity-name 2"
    tool("configs", logger, "--alter --add-config root=ERROR")
    assert "root=ERROR" in tool("configs", logger, "--describe")
    unheard = trio.create_topic()
    tool("configs", logger, "--alter --add-config root=INFO")
    heard = trio.create_topic()
    trio.wait_for("a line on the new topic", lambda: f"{heard.name}-0:" in trio.node(2).log())
    assert f"{unheard.name}-0:" not in trio.node(2).log()


@pytest.mark.klamm_only
def test_configs_tool_switches_the_request_log(trio, tool):
    logger = "--entity-type broker-loggers --entity-name 2"
    tool("configs", logger, "--alter --add-config kafka.request.logger=DEBUG")
    assert "kafka.request.logger=DEBUG" in tool("configs", logger, "--describe")
    assert 'Request api="DescribeConfigs"' in trio.node(2).log()
    tool("configs", logger, "--alter --delete-config kafka.request.logger")
    assert "kafka.request.logger=WARN" in tool("configs", logger, "--describe")


def placed_topic(cluster, tool, assignment, *options):
    topic = Topic(cluster.new_topic_name())
    tool("topics", "--create --topic", topic.name, "--replica-assignment", assignment, *options)
    cluster.settle(topic)
    return topic


def replica_sizes(tool, topic):
    """By broker, of partition 0."""
    printed = tool("log-dirs", "--describe --topic-list", topic.name)
    return {
        broker["broker"]: partition["size"]
        for broker in json.loads(printed.splitlines()[-1])["brokers"]
        for directory in broker["logDirs"]
        for partition in directory["partitions"]
    }


def fill(tool, topic, kilobytes):
    load = f"--num-records {kilobytes} --record-size 1000 --throughput -1"
    assert f"{kilobytes} records sent" in tool("producer-perf-test", "--topic", topic.name, load)


def plan(tmp_path, topic, replicas, **more):
    path = tmp_path / "plan.json"
    partition = {"topic": topic.name, "partition": 0, "replicas": replicas, **more}
    path.write_text(json.dumps({"version": 1, "partitions": [partition]}))
    return f"--reassignment-json-file {path}"


def wait_for_replicas(cluster, tool, topic, replicas):
    def look(connection):
        return connection.describe(topic.name).partitions[0].replicas == replicas

    cluster.wait_for(f"replicas {replicas}", lambda: all(cluster.ask_each(look)))
    cluster.wait_for("their files", lambda: replica_sizes(tool, topic).keys() == set(replicas))


def test_reassignment_is_throttled_until_the_throttle_is_raised(trio, tool, tmp_path):
    topic = placed_topic(trio, tool, "1:2")
    fill(tool, topic, 8000)
    size = replica_sizes(tool, topic)[1]
    assert size > 8_000_000
    move = plan(tmp_path, topic, [3, 2])

    tool("reassign-partitions", move, "--execute --throttle 100000")
    trio.wait_for("the copy to begin", lambda: replica_sizes(tool, topic).get(3))
    time.sleep(1)
    assert replica_sizes(tool, topic)[3] < size / 2
    assert "adding: 3. removing: 1." in tool("reassign-partitions", "--list")
    assert "still in progress" in tool("reassign-partitions", move, "--verify")

    tool("reassign-partitions", move, "--execute --additional --throttle 1000000000")
    wait_for_replicas(trio, tool, topic, [3, 2])
    assert replica_sizes(tool, topic) == {2: size, 3: size}
    assert trio.settle(topic).leader_id in (2, 3)
    verified = tool("reassign-partitions", move, "--verify")
    assert "is completed" in verified
    assert "Clearing topic-level throttles" in verified


@pytest.mark.parametrize("side", ["leader", "follower"])
def test_either_throttle_holds_a_move_until_it_is_cancelled(trio, tool, tmp_path, side):
    topic = placed_topic(trio, tool, "1:2", f"--config {side}.replication.throttled.replicas=*")
    fill(tool, topic, 8000)
    broker = f"--entity-type brokers --entity-name {1 if side == 'leader' else 3}"
    rate = f"{side}.replication.throttled.rate"
    tool("configs", broker, f"--alter --add-config {rate}=50000")
    trio.wait_for("the throttle", lambda: rate in tool("configs", broker, "--describe"))
    move = plan(tmp_path, topic, [1, 3])

    tool("reassign-partitions", move, "--execute")
    trio.wait_for("the copy to begin", lambda: replica_sizes(tool, topic).get(3))
    fill(tool, topic, 500)  # The replicas in sync are not held up.
    assert replica_sizes(tool, topic)[3] < 4_000_000
    assert "Successfully cancelled" in tool("reassign-partitions", move, "--cancel")
    wait_for_replicas(trio, tool, topic, [1, 2])
    assert "No partition reassignments" in tool("reassign-partitions", "--list")


def test_reassignment_moves_replicas_between_directories(clusters, tools, tmp_path):
    cluster = clusters.new([COMBINED, "broker"])
    for node in cluster.nodes:
        node.amend({"log.dirs": f"{node.data},{node.data}2"})
    cluster.format()
    cluster.start()
    tool = bind(tools, cluster)
    topic = placed_topic(cluster, tool, "1")
    fill(tool, topic, 4000)
    stored = cluster.node(1).stored(topic.name)
    targets = [f"{node.data}2" for node in cluster.nodes]
    move = plan(tmp_path, topic, [1, 2], log_dirs=targets)

    def verify():
        return tool("reassign-partitions", move, "--verify")

    rate = "--replica-alter-log-dirs-throttle"
    tool("reassign-partitions", move, f"--execute {rate} 1000")
    assert f"replica {topic.name}-0-1 is still in progress" in verify()
    assert '"isFuture":true' in tool("log-dirs", "--describe --topic-list", topic.name)
    tool("reassign-partitions", move, f"--execute --additional {rate} 1000000000")
    cluster.wait_for("both moves", lambda: verify().count("completed successfully") == 2)

    assert cluster.settle(topic).leader_id == 1
    for node in cluster.nodes:
        assert not node.segments(topic.name)
        node.data = node.data.with_name("data2")
        assert node.stored(topic.name) == stored


def test_leader_election_tool_restores_the_preferred_leader(trio, tool, tmp_path):
    topic = placed_topic(trio, tool, "1:2:3")
    tool("reassign-partitions", plan(tmp_path, topic, [3, 2, 1]), "--execute")
    wait_for_replicas(trio, tool, topic, [3, 2, 1])
    assert trio.settle(topic).leader_id == 1
    elect = f"--election-type preferred --topic {topic.name} --partition 0"
    assert "Successfully completed" in tool("leader-election", elect)
    trio.wait_for("the new leader", lambda: trio.settle(topic).leader_id == 3)
    assert "already elected" in tool("leader-election", elect)


def test_unclean_election_and_unregistering_give_up_a_lost_broker(clusters, tools):
    cluster = clusters.new([COMBINED, "broker", "broker"])
    cluster.format()
    cluster.start()
    tool = bind(tools, cluster)
    topic = placed_topic(cluster, tool, "2:3")
    stop(cluster.node(3))
    fill(tool, topic, 10)
    stop(cluster.node(2))
    cluster.start(cluster.node(3))
    described = tool("topics", "--describe --unavailable-partitions")
    assert re.search(r"Leader: none\s+Replicas: 2,3\s+Isr:\s+Elr: 2\s", described)

    elect = f"--election-type unclean --topic {topic.name} --partition 0"
    assert "Successfully completed" in tool("leader-election", elect)
    assert cluster.settle(topic).leader_id == 3
    assert tool("get-offsets", "--topic", topic.name) == f"{topic.name}:0:0\n"

    unregister = f"unregister --id 2 --bootstrap-server {cluster.bootstrap}"
    assert "no longer registered" in tools.run("cluster", unregister)
    tools.run("cluster", unregister, fails=True)


def test_features_tool_turns_the_elr_off_and_on(trio, tool):
    feature = "eligible.leader.replicas.version"

    def level_becomes(level):
        pattern = rf"{feature}\s.*FinalizedVersionLevel: {level}\s"
        trio.wait_for(f"level {level}", lambda: re.search(pattern, tool("features", "describe")))

    level_becomes(1)
    tool("features", f"upgrade --feature {feature}=2", fails=True)
    tool("features", f"disable --feature {feature}")
    level_becomes(0)
    tool("features", f"upgrade --feature {feature}=1")
    level_becomes(1)


def test_delete_records_tool_moves_the_start(tools, single, connection, topic, tmp_path):
    assert connection.produce(topic, build([b"a", b"b", b"c"])).error == Error.NONE
    offsets = tmp_path / "offsets.json"
    wanted = {"topic": topic.name, "partition": 0, "offset": 2}
    offsets.write_text(json.dumps({"version": 1, "partitions": [wanted]}))
    assert "low_watermark: 2" in bind(tools, single)(
        "delete-records", "--offset-json-file", offsets
    )
    assert connection.list_offset(topic, EARLIEST).offset == 2


def test_dump_log_segments_reads_cleaned_segments(tidy):
    table = Table(tidy)
    for framing in FRAMINGS:
        table.write({"kept": framing, framing: "1", "deleted": None}, framing)
    table.compact()
    for node in reversed(tidy.nodes):
        stop(node)

    directory = table.leader.data / f"{table.topic.name}-0"
    segments = sorted(directory.glob("*.log"))
    data = dump(segments, "--deep-iteration", "--print-data-log", has_gaps=True)
    assert re.findall(r"key: kept payload: (\w+)", data) == [list(FRAMINGS)[-1]]
    assert set(re.findall(r"compresscodec: (\w+)", data)) == set(CODECS)
    assert re.search(r"deleteHorizonMs: OptionalLong\[\d+\]", data)
    dump([*directory.glob("*.index"), *directory.glob("*.timeindex")], "--index-sanity-check")
