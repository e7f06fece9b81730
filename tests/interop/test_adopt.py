"""`klamm check --adopt`, and the first start on directories that Apache Kafka has used."""

import json
import re
import struct
import subprocess
import zlib

import pytest

from harness import records
from harness.cluster import COMBINED
from harness.node import kill, stop

pytestmark = pytest.mark.klamm_only

TIMEOUT_S = 60
METADATA_LOG = "__cluster_metadata"
MARK = f"{METADATA_LOG}-0/klamm-was-here.deleted"
TOPIC, BROKER, GROUP = 2, 4, 32


def check(klamm, node, *options):
    """The findings of each kind, by their subjects."""
    command = [klamm.path, "check", "--adopt", node.config, "--json", *options]
    run = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, check=False)
    *lines, summary = map(json.loads, run.stdout.splitlines())
    found = {"obstacle": {}, "caution": {}}
    for line in lines:
        text = f"{line['problem']} {line['remedy']}"
        found[line["type"]][line["subject"]] = found[line["type"]].get(line["subject"], "") + text
    assert summary["adoptable"] == (not found["obstacle"]) == (run.returncode == 0), run.stderr
    return found


def fingerprint(directory):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (directory, *directory.rglob("*"))
    }


def refusal(klamm, node):
    """What a start says that must fail without changing anything."""
    before = fingerprint(node.data)
    command = klamm.serve(node.config)
    run = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, check=False)
    assert run.returncode == 1
    assert fingerprint(node.data) == before
    return run.stderr


def text(value):
    return bytes([len(value) + 1]) + value.encode()


def metadata_record(kind, *fields):
    return bytes([1, kind, 0]) + b"".join(fields) + b"\0"


def feature(name, level):
    return metadata_record(12, text(name), struct.pack(">h", level))


def setting(kind, name, key, value):
    return metadata_record(4, bytes([kind]), text(name), text(key), text(value) if value else b"\0")


def append_metadata(node, *values):
    last = records.split(node.stored(METADATA_LOG))[-1]
    end = last.base_offset + last.last_offset_delta + 1
    with node.segments(METADATA_LOG)[-1].open("ab") as segment:
        segment.write(records.build(values, base_offset=end, leader_epoch=last.leader_epoch))


class Left:
    """A stopped node whose directory looks as though Kafka had been the last to run on it."""

    def __init__(self, clusters, configs=None):
        self.cluster = clusters.new([COMBINED], {"klamm.allow.small.segments": "true"})
        (self.node,) = self.cluster.nodes
        self.cluster.start()
        self.topic = self.cluster.create_topic(configs=configs)
        with self.node.connect() as connection:
            for number in range(6):
                batch = records.build([b"value"], keys=[b"%d" % number])
                assert not connection.produce(self.topic, batch).error
        stop(self.node)
        (self.node.data / MARK).unlink()

    def offsets(self):
        self.cluster.start()
        self.cluster.settle(self.topic)
        found = []
        with self.node.connect() as connection:
            while (offset := found[-1] + 1 if found else 0) < 6:
                answer = connection.fetch(self.topic, offset)
                assert answer.records
                found += [batch.base_offset for batch in records.split(answer.records)]
        return found


@pytest.fixture
def left(clusters):
    return Left(clusters)


def test_a_sound_node_is_adopted_once(left, implementation):
    before = fingerprint(left.node.data)
    assert check(implementation, left.node) == {"obstacle": {}, "caution": {}}
    assert fingerprint(left.node.data) == before
    assert left.offsets() == list(range(6))
    assert (left.node.data / MARK).exists()
    assert not check(implementation, left.node)["obstacle"]


def test_every_obstacle_in_the_metadata_is_named_with_its_remedy(left, implementation):
    name = left.topic.name
    append_metadata(
        left.node,
        feature("share.version", 1),
        feature("streams.version", 1),
        setting(TOPIC, name, "remote.storage.enable", "true"),
        setting(TOPIC, name, "max.decompressed.message.bytes", "1000"),
        setting(TOPIC, name, "message.format.version", "2.8"),
        setting(TOPIC, name, "preallocate", "true"),
        setting(BROKER, "1", "listeners", "OTHER://:1"),
        setting(BROKER, "2", "listeners", "OTHER://:1"),
        setting(BROKER, "", "num.io.threads", "9"),
        setting(BROKER, "", "sasl.jaas.config", "secret"),
        setting(GROUP, "slow", "consumer.session.timeout.ms", "50000"),
    )
    found = check(implementation, left.node)
    server = f"--bootstrap-server 127.0.0.1:{left.node.port}"
    expected = {
        "share.version": [f"`kafka-features.sh {server} disable --feature share.version`"],
        "streams.version": ["group.protocol=classic", "disable --feature streams.version"],
        f"topic {name}": ["remote.storage.enable=false", "--delete-config max.decompressed"],
        "broker 1": ["--entity-name 1 --delete-config listeners"],
        "all brokers": ["--entity-default --delete-config sasl.jaas.config"],
    }
    assert set(found["obstacle"]) == set(expected)
    assert set(found["caution"]) == {"group slow"}
    log = refusal(implementation, left.node)
    for subject, parts in expected.items():
        assert all(part in found["obstacle"][subject] and part in log for part in parts)
    assert not re.search("secret|format.version|preallocate|io.threads", log + str(found))

    append_metadata(
        left.node,
        feature("share.version", 0),
        feature("streams.version", 0),
        setting(TOPIC, name, "remote.storage.enable", "false"),
        setting(TOPIC, name, "max.decompressed.message.bytes", None),
        setting(BROKER, "1", "listeners", None),
        setting(BROKER, "", "sasl.jaas.config", None),
    )
    assert left.offsets() == list(range(6))


def test_a_record_of_a_later_kafka_is_an_obstacle(left, implementation):
    append_metadata(left.node, metadata_record(99))
    assert set(check(implementation, left.node)["caution"]) == {"metadata"}
    append_metadata(left.node, bytes([1, 2, 9, 0]))  # A topic, in version 9.
    assert "a later Kafka" in refusal(implementation, left.node)


def test_the_check_refuses_a_newer_file_as_the_start_does(left, implementation):
    (left.node.data / "replication-offset-checkpoint").write_text("1\n0\n")
    assert "newer format" in refusal(implementation, left.node)
    command = [implementation.path, "check", "--adopt", left.node.config]
    run = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, check=False)
    assert run.returncode == 1
    assert "adoptable=true" not in run.stdout
    assert "replication-offset-checkpoint is in a newer format" in run.stderr


def test_old_messages_are_an_obstacle(clusters, implementation):
    left = Left(clusters, {"segment.bytes": 200})
    body = struct.pack(">bbii", 0, 0, -1, 1) + b"v"
    message = struct.pack(">qiI", 0, len(body) + 4, zlib.crc32(body)) + body
    first = left.node.segments(left.topic.name)[0]
    first.write_bytes(message)
    assert "before offset 2" in check(implementation, left.node)["obstacle"][str(first.parent)]
    assert "before Kafka 0.11" in refusal(implementation, left.node)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("node.id=7", "belongs to node.id 7"), ("version=0", "ZooKeeper")],
)
def test_a_directory_of_another_is_an_obstacle(left, implementation, line, expected):
    (left.node.data / ".lock").unlink()
    with (left.node.data / "meta.properties").open("a") as file:
        print(line, file=file)
    assert expected in refusal(implementation, left.node)


def test_every_refused_setting_is_named(left, implementation):
    keystore = left.node.directory / "server.jks"
    keystore.write_bytes(bytes.fromhex("feedfeed") + bytes(20))
    refused = {
        "create.topic.policy.class.name": "org.example.Policy",
        "remote.log.storage.system.enable": "true",
        "delegation.token.secret.key": "secret",
        "authorizer.class.name": "org.example.Authorizer",
    }
    protocols = "PLAINTEXT:SSL,REPLICATION:PLAINTEXT,CONTROLLER:PLAINTEXT"
    left.node.amend(
        refused | {"listener.security.protocol.map": protocols, "ssl.keystore.location": keystore}
    )
    moved = "advertised.listeners=PLAINTEXT://elsewhere:1"
    found = check(implementation, left.node, "--override", moved)
    assert all(key in found["obstacle"]["settings"] for key in refused)
    assert "=secret" not in str(found)
    assert "keytool -importkeystore" in found["obstacle"]["security"]
    assert f"PLAINTEXT://127.0.0.1:{left.node.port}" in found["caution"]["advertised.listeners"]
    refusal(implementation, left.node)

    missing = check(implementation, left.node, "--override", f"log.dirs={left.node.directory}")
    assert "It is missing" in missing["obstacle"][f"{left.node.directory}/meta.properties"]


def test_what_kafka_changed_by_one_bit_is_not_mended(left):
    checkpoint = left.node.data / "log-start-offset-checkpoint"
    left.cluster.start()
    with left.node.connect() as connection:
        left.cluster.settle(left.topic)
        assert not connection.delete_records(left.topic, 2).error
    stop(left.node)
    (left.node.data / MARK).unlink()
    checkpoint.write_text(checkpoint.read_text().replace(" 0 2\n", " 0 3\n"))

    left.cluster.start()
    left.cluster.settle(left.topic)
    with left.node.connect() as connection:
        assert connection.list_offset(left.topic, -2).offset == 3


def test_a_gap_that_kafkas_cleaner_had_not_yet_recorded_is_no_damage(clusters, implementation):
    left = Left(clusters, {"segment.bytes": 200, "cleanup.policy": "compact"})
    first = left.node.segments(left.topic.name)[0]
    first.write_bytes(records.split(first.read_bytes())[0].encode())
    for suffix in (".index", ".timeindex"):
        first.with_suffix(suffix).unlink()
    for _ in ("the first start", "a later one"):
        assert left.offsets() == [0, 2, 3, 4, 5]
        kill(left.node)
    subprocess.run([implementation.path, "check", left.node.data], check=True, timeout=TIMEOUT_S)
