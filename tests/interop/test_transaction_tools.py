"""Kafka's tools on transactions, and on the files that those leave."""

import contextlib
import os
import re
import subprocess

import pytest

from applications import begin_with, read_all, transactional_producer
from clients import TIMEOUT_S
from harness import records
from harness.cluster import COMBINED
from harness.node import kill, stop
from harness.programs import Kafka
from test_tools import bind, dump
from tools import Tools

pytestmark = pytest.mark.java

SETTINGS = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}


def rows(output):
    """A table that the tool printed, by the names of its columns."""
    header, *lines = ([word.strip() for word in line.split("\t")] for line in output.splitlines())
    return [dict(zip(header, line, strict=False)) for line in lines]


def lose_last_marker(cluster, node, topic):
    """As a power loss may, on a partition that has no other replica."""
    kill(node)
    (segment,) = node.segments(topic.name)
    marker = records.split(segment.read_bytes())[-1]
    assert marker.attributes & records.CONTROL
    os.truncate(segment, segment.stat().st_size - len(marker.encode()))
    cluster.start(node)
    cluster.settle(topic)


def test_a_hung_transaction_is_found_aborted_and_dumped(clusters):
    cluster = clusters.new([COMBINED], SETTINGS)
    cluster.format()
    cluster.start()
    (node,) = cluster.nodes
    topic = cluster.create_topic()
    place = f"--topic {topic.name} --partition 0"
    with contextlib.closing(Tools()) as tools:
        tool = bind(tools, cluster)

        def state_of(name):
            (row,) = rows(tool("transactions", "describe --transactional-id", name))
            return row["TransactionState"], row["TopicPartitions"]

        def find_hanging():
            return rows(tool("transactions", "find-hanging --max-transaction-timeout 0", place))

        unlucky = transactional_producer(cluster, "unlucky")
        begin_with(unlucky, topic.name, 1)
        assert state_of("unlucky") == ("Ongoing", f"{topic.name}-0")
        assert find_hanging() == []
        unlucky.abort_transaction(TIMEOUT_S)
        cluster.wait_for("the abort", lambda: state_of("unlucky")[0] == "CompleteAbort")
        lose_last_marker(cluster, node, topic)

        later = transactional_producer(cluster, "later")
        begin_with(later, topic.name, 2)
        later.commit_transaction(TIMEOUT_S)
        cluster.wait_for("the commit", lambda: state_of("later")[0] == "CompleteCommit")
        assert read_all(cluster, topic.name) == {}

        listed = {row["TransactionalId"]: row for row in rows(tool("transactions", "list"))}
        assert listed.keys() == {"unlucky", "later"}
        producer_id = listed["unlucky"]["ProducerId"]
        producers = rows(tool("transactions", "describe-producers", place))
        assert {row["ProducerId"]: row["CurrentTransactionStartOffset"] for row in producers} == {
            producer_id: "0",
            listed["later"]["ProducerId"]: "None",
        }
        (hung,) = find_hanging()
        assert (hung["ProducerId"], hung["StartOffset"]) == (producer_id, "0")
        tool("transactions", "abort --start-offset 0", place)
        assert find_hanging() == []
        assert read_all(cluster, topic.name) == {"k": [2]}
    stop(node)

    data = dump(node.segments(topic.name), "--deep-iteration")
    assert re.findall(r"endTxnMarker: (\w+)", data) == ["COMMIT", "ABORT"]
    index = dump(list(node.data.glob(f"{topic.name}-0/*.txnindex")))
    assert f"producerId: {producer_id} firstOffset: 0 lastOffset: 3 lastStableOffset: 4" in index
    states = dump(node.segments("__transaction_state"), "--transaction-log-decoder")
    assert re.search(r'"transactionalId":"later".*"transactionStatus":4', states), states


@pytest.mark.klamm_only
def test_kafka_and_klamm_take_over_each_others_transactions(clusters, implementation):
    patient = {"broker.session.timeout.ms": 20000}  # For a cold JVM.
    cluster = clusters.new(["controller", "broker"], SETTINGS | patient | {"log.roll.ms": 1})
    cluster.format()
    cluster.start()
    (node,) = cluster.brokers
    topic = cluster.create_topic()
    committed = []
    for turn, successor in enumerate((Kafka(), implementation), start=1):
        producer = transactional_producer(cluster, "ended")
        begin_with(producer, topic.name, -turn)
        producer.abort_transaction(TIMEOUT_S)
        begin_with(producer, topic.name, turn)
        producer.commit_transaction(TIMEOUT_S)
        committed.append(turn)
        begin_with(transactional_producer(cluster, "left open"), topic.name, -10 * turn)

        stop(node)
        node.become(successor)
        cluster.start(node)
        cluster.settle(topic)
        cluster.wait_for("the commit", lambda: read_all(cluster, topic.name) == {"k": committed})

        # Its successor aborts the open transaction, which releases what follows.
        producer = transactional_producer(cluster, "left open")
        begin_with(producer, topic.name, 10 * turn)
        producer.commit_transaction(TIMEOUT_S)
        committed.append(10 * turn)
        cluster.wait_for("the release", lambda: read_all(cluster, topic.name) == {"k": committed})

    stop(node)
    index = min(node.data.glob(f"{topic.name}-0/*.txnindex"))
    index.write_bytes(index.read_bytes()[:9] + b"\xff" + index.read_bytes()[10:])
    check = [implementation.path, "check", node.data]
    report = subprocess.run(check, capture_output=True, text=True, timeout=TIMEOUT_S, check=False)
    assert f'rebuildable path="{index}"' in report.stdout
    cluster.start(node)
    cluster.settle(topic)
    assert read_all(cluster, topic.name) == {"k": committed}
