"""Running klamm-load, which times one load and verifies what it wrote."""

import contextlib
import json
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence

import processes
from harness.cluster import ClusterError
from options import Options
from results import Run

TIMEOUT_S = 300

Flags = Mapping[str, int]  # klamm-load's, with underscores.


class Generator:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def await_line(self, line: str) -> None:
        assert self.process.stdout is not None
        if line not in iter(self.process.stdout.readline, ""):
            self.finish()

    def await_timing(self) -> None:
        """With the flag `hold`: returns when the timed part begins."""
        self.await_line("timing\n")

    def await_hold(self) -> None:
        """With the flag `hold`: returns when all is written, and nothing is verified yet."""
        self.await_line("holding\n")

    def interrupt(self) -> None:
        """Ends the timed part, which must have begun."""
        self.process.send_signal(signal.SIGUSR1)

    def finish(self) -> Run:
        output, complaint = self.process.communicate(timeout=TIMEOUT_S)
        if self.process.returncode != 0:
            raise ClusterError(complaint.strip() or f"klamm-load: status {self.process.returncode}")
        run: Run = json.loads(output)
        return run


@contextlib.contextmanager
def generating(
    options: Options, mode: str, topic: str, ports: Sequence[int], pids: Sequence[int], flags: Flags
) -> Iterator[Generator]:
    defaults = {"max_bytes": options.max_bytes, "duration_ms": options.duration_ms}
    pairs = [("port", port) for port in ports] + [("broker_pid", pid) for pid in pids]
    pairs += {**defaults, **flags}.items()
    words = [word for key, value in pairs for word in ("--" + key.replace("_", "-"), str(value))]
    pipe = subprocess.PIPE
    command = [str(options.generator), mode, topic, *words]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield Generator(process)
        finally:
            process.kill()


def generate(
    options: Options, mode: str, topic: str, ports: Sequence[int], pids: Sequence[int], flags: Flags
) -> Run:
    processes.reset_peak_resident(pids)
    with generating(options, mode, topic, ports, pids, flags) as generator:
        return generator.finish() | {"peak_resident_mib": processes.peak_resident_mib(pids)}
