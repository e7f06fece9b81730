"""`klamm cluster`, and settings from variables."""

import contextlib
import os
import re
import signal
import socket
import subprocess

import pytest

from clients import TIMEOUT_S, run
from harness.cluster import COMBINED
from harness.node import free_port
from harness.wire import HOST

pytestmark = pytest.mark.klamm_only


def free_ports(count):
    """The first of that many in a row."""
    while True:
        first = free_port()
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server((HOST, port)))
            return first


@contextlib.contextmanager
def local_cluster(implementation, directory, port):
    """Gives the process ids of the nodes. The cluster must stop in good order."""
    command = [implementation.path, "cluster", directory, "--port", str(port)]
    command += ["--override", "broker.session.timeout.ms=3000"]
    command += ["--override", "broker.heartbeat.interval.ms=200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield [int(re.search(r"process (\d+)", process.stdout.readline())[1]) for _ in range(3)]
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT_S) == 0
        finally:
            process.kill()


def test_three_processes_outlast_a_kill_and_keep_their_data(implementation, tmp_path, capfd):
    port = free_ports(6)
    bootstrap = f"{HOST}:{port + 1},{HOST}:{port + 2}"
    kcat = ["kcat", "-b", bootstrap, "-t", "greetings", "-E", "-m", "60"]
    with local_cluster(implementation, tmp_path, port) as pids:
        run([*kcat, "-P", "-Xenable.idempotence=true"], "before\n")
        os.kill(pids[0], signal.SIGKILL)
        run([*kcat, "-P", "-Xenable.idempotence=true"], "after\n")
    assert f"klamm serve {tmp_path}/node-1.properties" in capfd.readouterr().err
    with local_cluster(implementation, tmp_path, port):
        assert run([*kcat, "-C", "-c2"]).stdout == "before\nafter\n"


def test_a_node_that_cannot_start_ends_the_cluster(implementation, tmp_path):
    port = free_ports(6)
    command = [implementation.path, "cluster", tmp_path, "--port", str(port)]
    with socket.create_server((HOST, port + 4)):
        result = subprocess.run(command, capture_output=True, timeout=TIMEOUT_S, check=False)
    assert result.returncode == 1
    assert re.search(rf"node 2 \| .*ERROR.*{port + 4}", result.stderr.decode())


def test_a_variable_beats_the_file_and_an_override_beats_both(clusters):
    cluster = clusters.new([COMBINED], {"num.partitions": 2, "log.retention.ms": 1000})
    (node,) = cluster.nodes
    serve = cluster.implementation.serve(node.config)
    variables = ["KAFKA_NUM_PARTITIONS=none", "KAFKA_HEAP_OPTS=-Xmx1g", "KAFKA_A_B__C___D=1"]
    node.start(["env", *variables, *serve])
    assert node.wait() == 1
    assert "From a KAFKA_ variable: num.partitions" in node.log()
    assert "a.b_c-d" in node.log()
    assert "heap" not in node.log()

    node.start(["env", *variables, *serve, "--override", "num.partitions=3"])
    cluster.wait_for_brokers()
