"""Keeping the disk's chores out of the figures."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from options import Options

REMOVERS = 64  # A file system that discards what is freed makes each removal wait for the disk.
PROMPT_ENTRIES_MAX = 500


def settle_disk(options: Options) -> None:
    """So that a run does not pay for the writeback of an earlier one."""
    if not options.smoke:
        os.sync()


def evict(paths: Iterable[Path]) -> None:
    """Takes the files out of the page cache. A broker may be renaming some."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def remove_now(data: Path) -> None:
    remove = partial(shutil.rmtree, ignore_errors=True)
    with ThreadPoolExecutor(REMOVERS) as pool:
        pool.map(remove, list(data.glob("*")))
    remove(data)


def remove_data(options: Options, data: Path) -> None:
    """Thousands of partitions can take minutes to remove, so they wait for `remove_leftovers`."""
    if len(list(data.glob("*"))) <= PROMPT_ENTRIES_MAX:
        remove_now(data)
    else:
        data.rename(tempfile.mkdtemp(prefix="leftover-", dir=options.directory))


def remove_leftovers(options: Options) -> None:
    for data in options.directory.glob("leftover-*"):
        print(f"removing {data}", file=sys.stderr)
        remove_now(data)
