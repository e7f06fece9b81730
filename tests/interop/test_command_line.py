"""How klamm starts, and when it refuses to."""

import re
import socket
from pathlib import Path

import pytest

from harness.cluster import COMBINED
from harness.messages import METADATA, PRODUCE
from harness.node import stop
from harness.records import build, values_of
from harness.wire import HOST

pytestmark = pytest.mark.klamm_only


def serve(node, *arguments, **overrides):
    """A `klamm serve` command line. An underscore in a key stands for a dot."""
    command = [str(node.implementation.path), "serve", *map(str, arguments)]
    for key, value in overrides.items():
        command += ["--override", f"{key.replace('_', '.')}={value}"]
    return command


def refusal(node, command=()):
    """What a start that must fail prints. An exit through a signal is a crash, not a refusal."""
    already_logged = len(node.log())
    node.start(command)
    assert node.wait() > 0
    return node.log()[already_logged:]


@pytest.fixture
def lone(clusters):
    """One node that is configured, but neither formatted nor started."""
    return clusters.new([COMBINED])


def test_serve_needs_no_file_and_keeps_its_data(lone):
    (node,) = lone.nodes
    listeners = f"PLAINTEXT://{HOST}:{node.port},CONTROLLER://{HOST}:{node.controller_port}"
    command = serve(node, listeners=listeners)
    node.start(command)
    lone.wait_for_brokers()
    topic = lone.create_topic()
    with lone.leader(topic).connect() as connection:
        assert connection.produce(topic, build([b"kept"])).base_offset == 0
        cluster_id = connection.call(METADATA).cluster_id
    stop(node)
    assert f"cluster.id={cluster_id}" in (node.directory / "klamm-data/meta.properties").read_text()

    node.start(command)
    with lone.leader(topic).connect() as connection:
        assert values_of(connection.fetch(topic).records) == [b"kept"]
        assert connection.call(METADATA).cluster_id == cluster_id


def test_override_beats_the_file(lone):
    (node,) = lone.nodes
    node.config.write_text(node.config.read_text() + "num.partitions=2\n")
    node.start(serve(node, node.config, num_partitions=5))
    lone.wait_for_brokers()
    with node.connect() as connection:
        partitions = lone.wait_for(
            "the topic", lambda: connection.describe("t", allow_auto_topic_creation=True).partitions
        )
    assert len(partitions) == 5


@pytest.mark.parametrize(("level", "says_ready"), [("info", True), ("warn", False)])
def test_log_level_silences_what_is_below_it(lone, level, says_ready):
    (node,) = lone.nodes
    node.start(serve(node, node.config, klamm_log_level=level))
    lone.wait_for_brokers()
    stop(node)
    assert ("is ready" in node.log()) == says_ready


@pytest.mark.parametrize("limit", [1, 2])
def test_disk_threads_are_limited(lone, limit):
    (node,) = lone.nodes
    node.start(serve(node, node.config, num_io_threads=limit))
    lone.wait_for_brokers()
    topic = lone.create_topic(8, configs={"flush.messages": 1})
    partitions = [{"index": index, "records": build([b"synced"])} for index in range(8)]

    def threads_after_eight_syncs():
        with node.connect() as connection:
            connection.call(PRODUCE, topics=[topic.entry(*partitions)])
        names = Path(f"/proc/{node.process.pid}/task").glob("*/comm")
        return [name.read_text() for name in names].count("klamm-sync\n")

    lone.wait_for("the threads to start", lambda: threads_after_eight_syncs() >= limit)
    assert threads_after_eight_syncs() == limit


def test_file_may_be_saved_by_a_windows_editor(lone):
    (node,) = lone.nodes
    text = node.config.read_text().replace("=", " : ").replace(",", ",\\\n    ")
    node.config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    lone.format()
    lone.start()
    with node.connect() as connection:
        assert connection.call(METADATA).cluster_id == lone.id


def test_second_process_on_a_directory_is_refused(single, lone, connection, topic):
    (owner,), (intruder,) = single.nodes, lone.nodes
    message = refusal(intruder, serve(intruder, intruder.config, log_dirs=owner.data))
    assert str(owner.data) in message
    assert re.search("lock|in use|another process", message, re.IGNORECASE)
    assert connection.produce(topic, build([b"x"])).base_offset == 0


@pytest.mark.parametrize(
    ("key", "value"),
    [("num.partitions", "many"), ("min.insync.replicas", "0"), ("compression.type", "brotli")],
)
def test_bad_setting_is_named_with_its_file_and_line(lone, key, value):
    (node,) = lone.nodes
    lines = [*node.config.read_text().splitlines(), "# A comment.", "", f"{key}={value}"]
    node.config.write_text("\n".join(lines))
    message = refusal(node)
    assert re.search(rf"server\.properties(:|,? line ){len(lines)}\b", message)
    assert key in message
    assert not node.data.exists()


def test_bad_override_is_named(lone):
    (node,) = lone.nodes
    assert "num.partitions" in refusal(node, serve(node, node.config, num_partitions="many"))


def test_missing_file_is_named(lone):
    (node,) = lone.nodes
    node.config.unlink()
    listeners = f"PLAINTEXT://{HOST}:{node.port},CONTROLLER://{HOST}:{node.controller_port}"
    assert str(node.config) in refusal(node, serve(node, node.config, listeners=listeners))


def test_wildcard_address_cannot_be_advertised(lone):
    (node,) = lone.nodes
    advertised = f"PLAINTEXT://0.0.0.0:{node.port},REPLICATION://{HOST}:{node.replication_port}"
    message = refusal(node, serve(node, node.config, advertised_listeners=advertised))
    assert "advertised.listeners" in message


def test_port_in_use_is_named(lone):
    (node,) = lone.nodes
    with socket.create_server((HOST, node.port)):
        assert str(node.port) in refusal(node)


def test_member_of_a_cluster_must_be_formatted_first(clusters):
    node = clusters.new([COMBINED] * 3).nodes[0]
    assert "klamm format" in refusal(node)
    assert not (node.data / "meta.properties").exists()


def test_directory_of_another_node_is_refused(clusters):
    cluster = clusters.new([COMBINED] * 3)
    first, second, _ = cluster.nodes
    cluster.format()
    assert "node.id" in refusal(first, serve(first, first.config, log_dirs=second.data))


def test_format_does_not_overwrite_another_cluster(lone):
    (node,) = lone.nodes
    lone.format()
    identity = (node.data / "meta.properties").read_text()
    assert refusal(node, node.implementation.format(node.config, "MkU3OEVBNTcwNTJENDM2Qg"))
    assert (node.data / "meta.properties").read_text() == identity
