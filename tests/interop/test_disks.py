"""Real processes on real file systems: syncs, a full disk, and a directory that goes away."""

import re
import shutil
import subprocess

import pytest

from harness.cluster import COMBINED
from harness.messages import Error
from harness.monitoring import Monitors
from harness.node import kill, stop
from harness.records import build, values_of
from harness.wire import EARLIEST
from small_disk import small_disk

pytestmark = pytest.mark.klamm_only

MIB = 1 << 20
WRITES_MAX = 2000
TRACED = "pwrite64,pwritev,pwritev2,fsync,fdatasync,write,writev,sendto,sendmsg"


class Ledger:
    """An idempotent producer of numbered values, which knows what was acknowledged."""

    def __init__(self, cluster, topic):
        self.cluster = cluster
        self.topic = topic
        self.values = []

    def offer(self, connection):
        count = len(self.values)
        value = b"%08d" % count * 1000
        batch = build([value], producer_id=7, producer_epoch=0, base_sequence=count)
        answer = connection.produce(self.topic, batch)
        if answer.error == Error.NONE:
            assert answer.base_offset == count
            self.values.append(value)
        return answer.error

    def write_until_refused(self):
        with self.cluster.leader(self.topic).connect() as connection:
            for _ in range(WRITES_MAX):
                if error := self.offer(connection):
                    return error
        return Error.NONE

    def write(self, count):
        with self.cluster.leader(self.topic).connect() as connection:
            for _ in range(count):
                self.cluster.wait_for("a write", lambda: self.offer(connection) == Error.NONE)

    def check(self):
        with self.cluster.leader(self.topic).connect() as connection:
            start = connection.list_offset(self.topic, EARLIEST).offset
            assert connection.list_offset(self.topic).offset == len(self.values)
            read = []
            while start + len(read) < len(self.values):
                answer = connection.fetch(self.topic, start + len(read))
                assert answer.error == Error.NONE
                read += values_of(answer.records)
        assert read == self.values[start:]


def events_in(trace, segment, client_port):
    """A letter for each write to the segment, sync of it that has ended, and send to the client."""
    events, syncing = "", set()
    for line in trace.splitlines():
        thread, call = line.split(maxsplit=1)
        if call.startswith("pwrite") and segment in call:
            events += "w"
        elif re.match("f(data)?sync", call) and segment in call:
            syncing.add(thread)
        elif f":{client_port}]>" in call:
            events += "a"
        if thread in syncing and call.endswith("= 0"):
            syncing.remove(thread)
            events += "s"
    return events


@pytest.mark.parametrize(
    ("settings", "configs", "expected"),
    [
        ({}, {}, "wa"),
        ({}, {"flush.messages": 1}, "wsa"),
        ({"log.flush.interval.messages": 1}, {}, "wsa"),
    ],
)
def test_sync_comes_before_the_acknowledgement(clusters, settings, configs, expected):
    probe = subprocess.run(
        ["strace", "-D", "-o/dev/null", "true"], capture_output=True, check=False
    )
    if probe.stderr:
        pytest.skip(f"cannot trace a process: {probe.stderr.decode()}")
    cluster = clusters.new([COMBINED], settings)
    (node,) = cluster.nodes
    cluster.format()
    trace = node.directory / "trace"
    # LeakSanitizer cannot work in a process that is traced.
    strace = ["strace", "-D", "-f", "-yy", "-s0", f"-o{trace}", f"-etrace={TRACED}"]
    node.start([*strace, "-ELSAN_OPTIONS=detect_leaks=0", *node.implementation.serve(node.config)])
    cluster.wait_for_brokers()
    topic = cluster.create_topic(configs=configs)
    with node.connect() as connection:
        port = connection.socket.getsockname()[1]
        for acks in (1, -1) * 10:
            assert connection.produce(topic, build([b"v"]), acks=acks).error == Error.NONE

    def events():
        seen = events_in(trace.read_text().rpartition("\n")[0], str(segment), port)
        return seen if seen.count("a") == 20 else None

    (segment,) = node.segments(topic.name)
    assert cluster.wait_for("the trace", events) == expected * 20


def test_full_disk_refuses_writes_serves_reads_and_recovers(clusters):
    cluster = clusters.new([COMBINED], {"klamm.disk.reserve.bytes": 0})
    (node,) = cluster.nodes
    with small_disk(node, 4 * MIB) as disk:
        cluster.format()
        cluster.start()
        ledger = Ledger(cluster, cluster.create_topic())
        ledger.write(20)
        for restarts in (False, True):
            disk.fill()
            assert ledger.write_until_refused() == Error.KAFKA_STORAGE_ERROR
            ledger.check()
            if restarts:
                kill(node)
                disk.fill()
                node.log_path.write_text("")
                node.start()
                # Its recovery may free a page, which is enough to start.
                cluster.wait_for("its start", lambda: re.search("node waits|is ready", node.log()))
            disk.free()
            cluster.wait_for_brokers()
            ledger.write(20)
            ledger.check()
        stop(node)


def test_node_that_fills_its_disk_can_restart_and_make_room(clusters):
    cluster = clusters.new([COMBINED])
    (node,) = cluster.nodes
    with small_disk(node, 3 * MIB):
        cluster.format()
        cluster.start()
        ledger = Ledger(cluster, cluster.create_topic(configs={"segment.bytes": MIB}))
        assert ledger.write_until_refused() == Error.KAFKA_STORAGE_ERROR
        assert len(ledger.values) > 200
        stop(node)
        cluster.start()
        assert ledger.write_until_refused() == Error.KAFKA_STORAGE_ERROR
        with node.connect() as connection:
            assert connection.delete_records(ledger.topic, 150).error == Error.NONE
        ledger.write(20)
        ledger.check()
        stop(node)


def test_directory_that_goes_away_takes_only_its_own_replicas(clusters):
    cluster = clusters.new([COMBINED] * 3, {"min.insync.replicas": 2})
    node = cluster.node(1)
    second = node.data.with_name("second")
    node.amend({"log.dirs": f"{node.data},{second}"})
    monitors = Monitors(cluster)
    cluster.format()
    cluster.start()
    spared, struck = (Ledger(cluster, cluster.create_topic(leader=node)) for _ in range(2))
    spared.write(5)
    struck.write(5)
    assert (second / f"{struck.topic.name}-0").is_dir()

    def has_left(connection):
        (state,) = connection.describe(struck.topic.name).partitions
        return state.leader_id > 1 and state.offline_replicas == [1] and 1 not in state.isr

    assert monitors.scrape(node).values("klamm_directory_offline") == [0, 0]
    shutil.rmtree(second)
    cluster.wait_for("the replica to go offline", lambda: all(cluster.ask_each(has_left)))
    assert f"The replicas in {second} are offline" in node.log()
    page = monitors.scrape(node)
    assert page("klamm_directory_offline", directory=str(second)) == 1
    assert page("klamm_directory_offline", directory=str(node.data)) == 0
    assert cluster.leader(spared.topic) is node
    spared.write(5)
    assert not node.segments(struck.topic.name)

    # The operator gives the directory up, and the replica is copied into the other.
    stop(node)
    node.amend({"log.dirs": node.data})
    cluster.start(node)
    for ledger in (spared, struck):
        ledger.write(5)
        ledger.check()
        assert node.stored(ledger.topic.name) == cluster.node(2).stored(ledger.topic.name)
