"""What the kernel knows of the processes that the benchmark started."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path


def status_mib(pids: Sequence[int], key: str) -> float:
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{key}:")) / 1024


def resident_mib(pids: Sequence[int]) -> float:
    return status_mib(pids, "VmRSS")


def peak_resident_mib(pids: Sequence[int]) -> float:
    return status_mib(pids, "VmHWM")


def reset_peak_resident(pids: Sequence[int]) -> None:
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")


def cpu_seconds(pids: Sequence[int]) -> float:
    """Of all their threads. Python lacks clock_getcpuclockid, whose result this is on Linux."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def threads_cpu_seconds(pids: Sequence[int], word: str) -> float:
    """Of their living threads that have `word` in their names."""
    ticks = 0
    for pid in pids:
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                name, _, fields = (thread / "stat").read_text().rpartition(")")
                if word in name:
                    ticks += sum(map(int, fields.split()[11:13]))  # In user space and the kernel.
    return ticks / os.sysconf("SC_CLK_TCK")
