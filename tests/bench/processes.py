"""What the kernel knows of the processes that the benchmark started."""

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
