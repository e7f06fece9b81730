"""Where klamm's CPU time goes under a load, by Linux's perf."""

import contextlib
import re
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.cluster import ClusterError

SAMPLES_PER_S = 2000
PERCENT_MIN = 2
TIMEOUT_S = 60

KERNEL = "[kernel.kallsyms]"
FRAME = re.compile(r"(?m)^\s*[0-9a-f]+ (.*) \((.*)\)$")
SYSTEM_CALL = re.compile(r"__(?:x64|arm64)_sys_(\w+)")


def culprit(sample: str) -> str:
    """The system call that a sample falls in, or else the program or library."""
    if call := SYSTEM_CALL.search(sample):
        return f"`{call[1]}`"
    frame = FRAME.search(sample)
    place = Path(frame[2]).name if frame else "[unknown]"
    if place == KERNEL:
        return "the rest of the kernel"
    return re.sub(r"\.so.*|[][]", "", place)


def shares_of(script: str) -> dict[str, float]:
    """In percent, the largest first. `script` is the output of perf script, with call chains."""
    counts = Counter(culprit(sample) for sample in script.split("\n\n") if sample.strip())
    return {name: 100 * count / counts.total() for name, count in counts.most_common()}


def describe(shares: dict[str, float]) -> str:
    parts = (f"{name} {share:.0f}%" for name, share in shares.items() if share >= PERCENT_MIN)
    return f"klamm's profile: {', '.join(parts)}."


@contextlib.contextmanager
def sampling(pids: Sequence[int], shares: dict[str, float]) -> Iterator[None]:
    """Fills `shares` once the block has ended."""
    with tempfile.TemporaryDirectory() as directory:
        data = f"{directory}/samples"
        record = ["perf", "record", "--quiet", "--no-buildid", "--event=cpu-clock", "-g"]
        record += [f"--freq={SAMPLES_PER_S}", f"--pid={','.join(map(str, pids))}", "-o", data]
        with subprocess.Popen(record, stderr=subprocess.PIPE, text=True) as perf:
            try:
                yield
            finally:
                perf.send_signal(signal.SIGINT)
            complaint = perf.communicate(timeout=TIMEOUT_S)[1]
        script = ["perf", "script", "--fields=ip,sym,dso", f"--input={data}"]
        done = subprocess.run(
            script, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
        )
    shares.update(shares_of(done.stdout))
    if KERNEL not in done.stdout:
        why = (complaint or done.stderr).strip() or "is kernel.perf_event_paranoid above 1?"
        raise ClusterError(f"perf took no samples of the kernel: {why}")
