"""Running one load against klamm-floor, in fresh processes."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from generator import Flags, generate
from harness.cluster import ClusterError
from harness.node import free_port
from options import Options
from results import Run


def run_on_floor(options: Options, size: int, syncs: bool, mode: str, flags: Flags) -> Run:
    ports = [free_port() for _ in range(size)]
    manner = "tls" if "tls" in flags else "sync" if syncs else "plain"
    with contextlib.ExitStack() as stack:
        directories, floors = [], []
        for port in ports:
            made = tempfile.TemporaryDirectory(prefix="floor-", dir=options.directory)
            directories.append(Path(stack.enter_context(made)))
            followers = [other for other in ports if other != port]
            command = map(str, [options.floor, directories[-1], manner, port, *followers])
            pipe = subprocess.PIPE
            floors.append(
                stack.enter_context(subprocess.Popen(list(command), stdout=pipe, stderr=pipe))
            )
            stack.callback(floors[-1].kill)
        for floor in floors:
            assert floor.stdout is not None
            if floor.stdout.readline() != b"ready\n":
                raise ClusterError(floor.communicate()[1].decode())

        run = generate(options, mode, "floor", ports, [floor.pid for floor in floors], flags)
        stored = [sum(path.stat().st_size for path in each.iterdir()) for each in directories]
        if set(stored) != {run.get("verified_bytes", 0)}:
            raise ClusterError(f"the floor's copies have {stored} bytes")
        return run
