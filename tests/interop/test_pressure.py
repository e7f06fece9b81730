"""Clients that take all the connections, memory, disk or descriptors that they can get.

With -s these print the figures in docs/limits.md. Memory is judged only without a sanitizer.
"""

import contextlib
import re
import resource
import select
import selectors
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import records
from harness.cluster import COMBINED
from harness.messages import API_VERSIONS, CREATE_TOPICS, METADATA, PRODUCE, Error
from harness.node import kill
from harness.wire import HOST, Connection, Topic, encode_request, frame, only_partition
from test_security import BROKER, DESCRIBE_CONFIGS

pytestmark = pytest.mark.klamm_only

MIB = 1 << 20
CAP_MIB, BUDGET_MIB = 384, 32
SETTINGS = {
    "socket.request.max.bytes": 2 * MIB,
    "queued.max.request.bytes": BUDGET_MIB * MIB,
    "klamm.queued.max.reply.bytes": BUDGET_MIB * MIB,
    "num.io.threads": 2,  # Their stacks count against the cap.
    "broker.session.timeout.ms": 60000,
}
LARGE = records.build([bytes(1_000_000)])


@pytest.fixture
def sockets():
    """A list whose sockets are closed afterwards, and as many descriptors as can be had."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    opened = []
    yield opened
    for each in opened:
        each.close()
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def is_sanitized(node):
    return re.search(rb"__[at]san_init", node.implementation.path.read_bytes()) is not None


def start_capped(clusters, wrapper=()):
    cluster = clusters.new([COMBINED], SETTINGS)
    (node,) = cluster.nodes
    cluster.format()
    cap = [] if is_sanitized(node) else ["prlimit", f"--data={CAP_MIB * MIB}"]
    node.start([*wrapper, *cap, *node.implementation.serve(node.config)])
    cluster.wait_for_brokers()
    return cluster, node


def memory_mib(node, field="VmHWM"):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) // 1024


def produce_request(topic, acks=1):
    topics = [topic.entry({"index": 0, "records": LARGE})]
    return frame(encode_request(PRODUCE, 9, topics=topics, acks=acks))


def seconds_to_write(node, topic, batch):
    began = time.monotonic()
    with node.connect(120) as connection:
        assert connection.produce(topic, batch).error == Error.NONE
    return time.monotonic() - began


def greet(sockets):
    greeting = frame(encode_request(API_VERSIONS, 0))
    for each in sockets:
        each.sendall(greeting)
    for each in sockets:
        assert each.recv(4096)[4:10] == bytes(6)  # The correlation id, and no error.


def test_ten_thousand_connections_of_which_many_misbehave(clusters, sockets):
    cluster, node = start_capped(clusters)
    topic = cluster.create_topic()
    at_rest = memory_mib(node)
    count = min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4)
    if count < 2000:
        pytest.skip("ulimit -Hn is too low")
    while len(sockets) < count:
        sockets.extend(socket.create_connection((HOST, node.port), 60) for _ in range(100))
        greet(sockets[-100:])
    connected = memory_mib(node)

    # Left alone, each of the first would hold 6 MB, and each of the second 1 MB.
    readers, senders, bystanders = sockets[:60], sockets[60:1260], sockets[1260:]
    if is_sanitized(node):
        del readers[10:]  # Their replies take long to make.
    resources = [{"type": BROKER, "name": str(node.id)}] * 300
    asking = frame(encode_request(DESCRIBE_CONFIGS, 1, resources=resources, with_synonyms=True))
    for each in readers:
        each.sendall(asking)
    cluster.wait_for("a slow reader to go", lambda: "unread replies" in node.log(), 90)
    for each in readers:
        with contextlib.suppress(ConnectionError):
            each.recv(1)  # The node has made its reply.
    start = produce_request(topic)[:20_000]
    for each in senders:
        each.sendall(start)

    small_s = seconds_to_write(node, topic, records.build([b"v"]))
    large_s = seconds_to_write(node, topic, LARGE)
    cluster.wait_for("a stalled request to go", lambda: "has stalled" in node.log(), 90)
    greet(bystanders)
    peak = memory_mib(node)
    print(
        f"\n{at_rest} MiB at rest, {connected} MiB with {len(sockets)} connections, "
        f"{peak} MiB at most; a small write took {small_s:.3f} s, a large one {large_s:.3f} s"
    )
    assert is_sanitized(node) or peak < connected + 6 * BUDGET_MIB


def test_large_requests_that_trickle_in_do_not_keep_out_others(clusters, sockets):
    sizes = {"socket.request.max.bytes": 16 * MIB, "queued.max.request.bytes": 16 * MIB}
    cluster = clusters.new([COMBINED], SETTINGS | sizes)
    (node,) = cluster.nodes
    cluster.format()
    cluster.start()
    topic = cluster.create_topic()
    for _ in range(2):  # One fills the budget, and the other overdraws it.
        sockets.append(each := socket.create_connection((HOST, node.port), 60))
        each.sendall(frame(bytes(15 * MIB))[: 9 * MIB])

    def is_served_after_a_stall():
        with node.connect() as connection:
            topics = [topic.entry({"index": 0, "records": records.build([bytes(30_000)])})]
            connection.send(PRODUCE, topics=topics)
            while not select.select([connection.socket], [], [], 0.2)[0]:
                assert time.monotonic() < deadline, "the write still waits"
                for each in sockets:
                    with contextlib.suppress(ConnectionError):
                        each.sendall(bytes(8000))
            assert only_partition(connection.receive()).error == Error.NONE
        return "has stalled" in node.log()

    deadline = time.monotonic() + 60  # At this pace, the two would take more than twice as long.
    cluster.wait_for("a write that had to wait", is_served_after_a_stall, 60)


def test_producers_that_outrun_the_disk(clusters, sockets, pytestconfig):
    slow = ["strace", "-D", "-f", "--seccomp-bpf", "-o/dev/null", "-etrace=fdatasync,fsync"]
    probe = subprocess.run([*slow, "true"], capture_output=True, check=False)
    if probe.stderr:
        pytest.skip(f"cannot trace a process: {probe.stderr.decode()}")
    slow += ["-einject=fdatasync,fsync:delay_enter=30000", "-ELSAN_OPTIONS=detect_leaks=0"]
    cluster, node = start_capped(clusters, slow)
    topic = cluster.create_topic(configs={"flush.messages": 1})
    request = memoryview(produce_request(topic))

    selector, sent = selectors.DefaultSelector(), {}
    for _ in range(400):
        sockets.append(each := socket.socket())
        each.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        each.connect((HOST, node.port))
        each.setblocking(False)
        selector.register(each, selectors.EVENT_WRITE)
        sent[each] = 0
    began, peaks = time.monotonic(), []
    for share in (0.5, 1):
        while time.monotonic() < began + share * pytestconfig.getoption("pressure_seconds"):
            for key, _ in selector.select(0.1):
                try:
                    sent[key.fileobj] += key.fileobj.send(
                        request[sent[key.fileobj] % len(request) :]
                    )
                except ConnectionError:  # This process was held up, and taken to have stalled.
                    selector.unregister(key.fileobj)
        peaks.append(memory_mib(node))
    left = len(selector.get_map())
    selector.close()
    for each in sockets:
        each.close()

    seconds_to_write(node, topic, LARGE)
    stored = sum(path.stat().st_size for path in node.segments(topic.name)) // MIB
    print(f"\n{stored} MiB stored, {left} producers left; at most {peaks} MiB by half time and end")
    assert is_sanitized(node) or peaks[-1] < 4 * BUDGET_MIB


def test_logs_elections_and_replication_outlast_the_descriptors(clusters, sockets):
    descriptors, partitions = 256, 60
    cluster = clusters.new([COMBINED] * 3, {"min.insync.replicas": 2})

    def start(node):
        node.start(["prlimit", f"--nofile={descriptors}", *node.implementation.serve(node.config)])

    def crowd(node):
        sockets.extend(socket.create_connection((HOST, node.port)) for _ in range(descriptors + 20))
        cluster.wait_for(f"{node} to fill", lambda: "have to wait" in node.log())

    def ask(node, api, **fields):
        with Connection(node.replication_port, 10) as connection:
            return connection.call(api, **fields)

    def is_written_everywhere(nodes):
        (described,) = ask(nodes[0], METADATA, topics=[{"name": "wide"}]).topics
        ids = {node.id for node in nodes}
        if described.error or any(
            set(each.isr) != ids or each.leader_id not in ids for each in described.partitions
        ):
            return False
        topic, batch = Topic("wide", described.topic_id), records.build([b"v"])
        for each in described.partitions:
            topics = [topic.entry({"index": each.index, "records": batch})]
            if only_partition(ask(cluster.node(each.leader_id), PRODUCE, topics=topics)).error:
                return False
        return True

    cluster.format()
    for node in cluster.nodes:
        start(node)
    cluster.wait_for_brokers()
    leader = cluster.active_controller()
    others = [node for node in cluster.nodes if node is not leader]
    for node in cluster.nodes:
        crowd(node)

    # Its files need more descriptors than the clients had to leave.
    wish = {"name": "wide", "partition_count": partitions, "replication_factor": 3}
    made = (Error.NONE, Error.TOPIC_ALREADY_EXISTS)
    cluster.wait_for(
        "the topic", lambda: ask(leader, CREATE_TOPICS, topics=[wish]).topics[0].error in made, 90
    )
    cluster.wait_for("writes", lambda: is_written_everywhere(cluster.nodes), 90)
    kill(leader)
    cluster.wait_for("writes after an election", lambda: is_written_everywhere(others), 90)
    start(leader)
    cluster.wait_for("the node to catch up", lambda: is_written_everywhere(cluster.nodes), 90)
    for node in others:
        assert re.search("idle longest.*short of file descriptors", node.log())
        assert "too many open files" not in node.log()
