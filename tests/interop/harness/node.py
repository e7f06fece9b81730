"""One server process: its directory, its ports, its log, and whether it misbehaved."""

import random
import re
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from .programs import Implementation
from .wire import HOST, Connection

Settings = Mapping[str, object]

STOP_TIMEOUT_S = 60
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")

# Below Linux's ephemeral range, or an outgoing connection could take a stopped node's port.
PORTS = iter(random.sample(range(12000, 32000), 20000))


def free_port() -> int:
    for port in PORTS:
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
            return port
    raise RuntimeError("no loopback port is free")


class Node:
    def __init__(self, implementation: Implementation, directory: Path, node_id: int = 1) -> None:
        self.implementation = implementation
        self.id = node_id
        self.directory = directory
        self.config = directory / "server.properties"
        self.data = directory / "data"
        self.log_path = directory / "output.log"
        self.port = free_port()  # For clients.
        self.replication_port = free_port()
        self.controller_port = free_port()
        self.sasl_port = free_port()  # For a test that adds such a listener.
        self.process: subprocess.Popen[bytes] | None = None  # Set while it is meant to run.
        self.bad_exits: list[str] = []
        directory.mkdir(parents=True)
        self.log_path.touch()

    def __repr__(self) -> str:
        return f"node {self.id}"

    def configure(self, settings: Settings) -> None:
        self.config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def amend(self, settings: Settings) -> None:
        earlier = dict(line.split("=", 1) for line in self.config.read_text().splitlines())
        self.configure({**earlier, **settings})

    def become(self, implementation: Implementation) -> None:
        """The next start runs this program, on the same settings and directories."""
        assert self.process is None, f"{self} is running"
        self.implementation = implementation

    def spawn(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                command, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def start(self, command: Sequence[str] = ()) -> None:
        assert self.process is None, f"{self} is already running"
        self.process = self.spawn(command or self.implementation.serve(self.config))

    def send_signal(self, number: signal.Signals) -> None:
        assert self.process is not None, f"{self} is not running"
        self.process.send_signal(number)

    def wait(self) -> int:
        """Waits for the exit that the caller expects, and returns its status."""
        assert self.process is not None, f"{self} is not running"
        process, self.process = self.process, None
        try:
            return process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.bad_exits.append(f"{self} did not exit within {STOP_TIMEOUT_S} s")
            process.kill()
            return process.wait()

    def expect_exit(self, expected_status: int) -> None:
        if (status := self.wait()) != expected_status:
            self.bad_exits.append(f"{self} exited with status {status}, not {expected_status}")

    def connect(self, timeout_s: float = 40) -> Connection:
        return Connection(self.port, timeout_s)

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def problems(self) -> list[str]:
        problems = list(self.bad_exits)
        if self.process is not None and self.process.poll() is not None:
            problems.append(f"{self} exited by itself with status {self.process.returncode}")
        log = self.log()
        if report := SANITIZER_REPORT.search(log):
            start = log.rfind("\n", 0, report.start()) + 1
            problems.append(f"{self} has a sanitizer report:\n{log[start : start + 6000]}")
        return problems

    def segments(self, topic: str, index: int = 0) -> list[Path]:
        return sorted((self.data / f"{topic}-{index}").glob("*.log"))

    def stored(self, topic: str, index: int = 0) -> bytes:
        return b"".join(path.read_bytes() for path in self.segments(topic, index))


def kill(*nodes: Node) -> None:
    """Sends SIGKILL to all of them before it waits for any."""
    for node in nodes:
        node.send_signal(signal.SIGKILL)
    for node in nodes:
        node.expect_exit(-signal.SIGKILL)


def stop(*nodes: Node) -> None:
    """A controlled shutdown, which must succeed."""
    for node in nodes:
        node.send_signal(signal.SIGTERM)
    for node in nodes:
        node.expect_exit(node.implementation.stopped_status)
