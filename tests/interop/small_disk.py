"""A small tmpfs in a private mount namespace, which ends with the process that holds it."""

import errno
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.node import Node

MOUNT = 'mount -t tmpfs -o size="$1" small "$2" && echo mounted && exec cat'


@dataclass
class SmallDisk:
    filler: Path  # As seen from outside the namespace.

    def fill(self) -> None:
        """Takes every free byte, as another process might."""
        with self.filler.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(4096))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self) -> None:
        self.filler.unlink()


@contextmanager
def small_disk(node: Node, size: int) -> Iterator[SmallDisk]:
    """Puts the node's data on it, or skips the test where mounting is not allowed."""
    node.data.mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh", str(size)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*command, str(node.data)], text=True, **pipes) as holder:
        if (answer := holder.stdout.readline().strip()) != "mounted":
            pytest.skip(f"cannot mount a tmpfs in a private namespace: {answer}")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        if refusal := subprocess.run([*enter, "true"], capture_output=True, check=False).stderr:
            pytest.skip(f"cannot enter the private namespace: {refusal.decode()}")
        spawn = node.spawn

        def spawn_inside(command: Sequence[str]) -> subprocess.Popen[bytes]:
            return spawn([*enter, *command])

        node.spawn = spawn_inside
        yield SmallDisk(Path(f"/proc/{holder.pid}/root{node.data}/filler"))
