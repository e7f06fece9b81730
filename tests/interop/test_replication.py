"""What acks=all waits for, and what a controlled shutdown hands over."""

import contextlib
import signal

from harness.messages import FETCH, PRODUCE, Error
from harness.node import stop
from harness.records import build, values_of
from harness.wire import only_partition

BATCH = build([b"x"])


@contextlib.contextmanager
def paused(node):
    node.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.send_signal(signal.SIGCONT)


def bystander(cluster, leader):
    """A follower whose absence does not also force an election in the quorum."""
    controller = cluster.active_controller()
    return next(node for node in cluster.nodes if node not in (leader, controller))


def test_follower_points_to_the_leader(trio):
    """The hints of KIP-951."""
    topic = trio.create_topic()
    state = trio.settle(topic)
    leader = trio.node(state.leader_id)
    with bystander(trio, leader).connect() as connection:
        response = connection.call(PRODUCE, topics=[topic.entry({"records": BATCH})])
        assert connection.list_offset(topic).error == Error.NOT_LEADER_OR_FOLLOWER
        assert connection.fetch(topic, version=10).error == Error.NOT_LEADER_OR_FOLLOWER
    reply = only_partition(response)
    assert reply.error == Error.NOT_LEADER_OR_FOLLOWER
    assert reply.current_leader.leader_id == leader.id
    assert reply.current_leader.leader_epoch == state.leader_epoch
    (endpoint,) = response.node_endpoints
    assert (endpoint.node_id, endpoint.port) == (leader.id, leader.port)


def test_record_is_neither_acknowledged_nor_read_until_replicated(trio):
    topic = trio.create_topic()
    leader = trio.leader(topic)
    with leader.connect() as connection:
        with paused(bystander(trio, leader)):
            assert connection.produce(topic, BATCH, timeout_ms=200).error == Error.REQUEST_TIMED_OUT
            assert connection.produce(topic, BATCH, acks=1).base_offset == 1
            reply = connection.fetch(topic)
            assert (reply.high_watermark, reply.records) == (0, b"")
            assert connection.list_offset(topic).offset == 0
        whole_log = {"min_bytes": 2 * len(BATCH), "max_wait_ms": 30_000}
        reply = only_partition(connection.call(FETCH, topics=[topic.entry({})], **whole_log))
    assert values_of(reply.records) == [b"x", b"x"]


def test_pipelined_writes_are_acknowledged_in_order(trio):
    topic = trio.create_topic()
    values = [b"%d" % offset for offset in range(200)]
    with trio.leader(topic).connect() as connection:
        for offset, value in enumerate(values):
            topics = [topic.entry({"records": build([value])})]
            connection.send(PRODUCE, topics=topics, acks=1 if offset % 3 == 0 else -1)
        offsets = [only_partition(connection.receive()).base_offset for _ in values]
    assert offsets == list(range(len(values)))
    assert all(values_of(node.stored(topic.name)) == values for node in trio.nodes)


def test_acks_all_is_refused_below_min_insync_replicas(trio):
    topic = trio.create_topic(configs={"min.insync.replicas": 3})
    leader = trio.leader(topic)
    follower = bystander(trio, leader)
    stop(follower)
    with trio.leader(topic).connect() as connection:
        assert connection.produce(topic, BATCH).error == Error.NOT_ENOUGH_REPLICAS
        assert connection.produce(topic, BATCH, acks=1).base_offset == 0
        assert connection.list_offset(topic).offset == 0, "the watermark waits (KIP-966)"
        trio.start(follower)
        trio.settle(topic)
        assert connection.produce(topic, BATCH).base_offset == 1
    assert not (follower.data / ".kafka_cleanshutdown").exists()


def test_controlled_shutdown_hands_over_before_it_exits(clusters):
    """With an hour's session, only the handover can move the leader."""
    settings = {"broker.session.timeout.ms": 3_600_000}
    cluster = clusters.new(["broker,controller", "broker"], settings)
    survivor, leaver = cluster.nodes
    cluster.format()
    cluster.start()
    topic = cluster.create_topic(leader=leaver)
    with leaver.connect() as connection:
        assert connection.produce(topic, BATCH).error == Error.NONE

    stop(leaver)
    assert (leaver.data / ".kafka_cleanshutdown").exists()
    assert cluster.leader(topic) is survivor
    with survivor.connect() as connection:
        assert connection.produce(topic, BATCH).base_offset == 1
