"""Tests an application against failovers, with klamm-sim as the whole cluster.

Needs pytest and confluent-kafka. KLAMM_SIM names the program, if it is not on the PATH.
"""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka import Consumer, Producer

PATIENCE_S = 60


class Cluster:
    def __init__(self, ready: dict[str, Any]) -> None:
        self.bootstrap: str = ready["bootstrap"]
        host, port = ready["control"].split(":")
        self.control = (host, int(port))

    def do(self, command: str) -> Any:
        with socket.create_connection(self.control, PATIENCE_S) as connection:
            connection.sendall(command.encode() + b"\n")
            answer = json.loads(connection.makefile().readline())
        assert answer["ok"], answer["error"]
        return answer


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    scenario = Path(__file__).with_name("cluster")
    program = os.environ.get("KLAMM_SIM", "klamm-sim")
    command = [program, "serve", str(scenario), "--port", "0", "--topic", "orders:1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            yield Cluster(json.loads(process.stdout.readline()))
        finally:
            process.terminate()
    assert process.returncode == 0, "the cluster broke a promise"


def read_orders(cluster: Cluster, count: int) -> list[int]:
    settings = {"group.id": "test", "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, **settings})
    consumer.subscribe(["orders"])
    orders: list[int] = []
    deadline = time.monotonic() + PATIENCE_S
    while len(orders) < count and time.monotonic() < deadline:
        message = consumer.poll(0.1)
        if message is not None and message.error() is None:
            orders.append(int(message.value()))
    consumer.close()
    return orders


@pytest.mark.parametrize("fault", ["crash", "cut-off"])
def test_orders_arrive_once_and_in_order(cluster: Cluster, fault: str) -> None:
    # A leader that is cut off closes no connection, so the producer must give up on it.
    settings = {"enable.idempotence": True, "socket.timeout.ms": 1000, "request.timeout.ms": 1000}
    producer = Producer({"bootstrap.servers": cluster.bootstrap, **settings})
    for order in range(100):
        producer.produce("orders", str(order))
    assert producer.flush(PATIENCE_S) == 0

    (old_leader,) = cluster.do(f"{fault} leader:orders/0")["nodes"]
    for order in range(100, 200):
        producer.produce("orders", str(order))
    assert producer.flush(PATIENCE_S) == 0
    assert cluster.do("status")["partitions"][0]["leader"] != old_leader

    cluster.do(f"heal {old_leader}")
    assert read_orders(cluster, 200) == list(range(200))
