#!/usr/bin/python3
"""Shrinks the first catch of each known bug, and prints how many faults are left."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

COLUMNS = ("faults_before", "faults", "clients", "nodes", "simulated_ms", "runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="klamm-sim")
    parser.add_argument("names", nargs="*", help="only these bugs")
    parser.add_argument("--jobs", help="for each run of klamm-sim")
    options = parser.parse_args()
    jobs = ["--jobs", options.jobs] if options.jobs else []
    row = ("{:<40}" + "{:>15}" * len(COLUMNS)).format

    with tempfile.TemporaryDirectory() as repros:

        def simulate(*arguments: str) -> list[Any]:
            command = [str(options.program.resolve()), *arguments, "--json"]
            done = subprocess.run(command, cwd=repros, capture_output=True, check=False)
            if done.returncode not in (0, 1):
                raise SystemExit(done.stderr.decode())
            return [json.loads(line) for line in done.stdout.splitlines()]

        print(row("bug", *COLUMNS))
        results = []
        for bug in simulate("bugs"):
            if options.names and bug["name"] not in options.names:
                continue
            sweep = ["--seeds", f"1..{bug['seeds']}", "--bug", bug["name"], "--fail-fast", *jobs]
            repro = simulate("run", bug["scenario"], *sweep)[-1].get("repro")
            if repro is None:
                raise SystemExit(f"{bug['name']} was not caught")
            results += simulate("shrink", repro, *jobs)
            sound = Path(repros, results[-1]["repro"])
            sound.write_text(re.sub("(?m)^bug .*", "", sound.read_text()))
            if detail := simulate("replay", str(sound))[0].get("detail"):
                print(f"{bug['name']}: the shrunk repro fails without the bug too: {detail}")
            print(row(bug["name"], *(results[-1][name] for name in COLUMNS)), flush=True)
    medians = (statistics.median(result[name] for result in results) for name in COLUMNS)
    print(row(f"median of {len(results)}", *medians))


if __name__ == "__main__":
    main()
