#!/usr/bin/python3
"""Measures how much faster than real time the simulator runs a scenario, on one core."""

import argparse
import json
import resource
import subprocess
from pathlib import Path


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program: Path, scenario: str, seeds: int) -> dict[str, float]:
    options = ["--seeds", f"1..{seeds}", "--jobs", "1", "--rerun", "0%", "--json"]
    before = processor_seconds()
    sweep = subprocess.run([program, "run", scenario, *options], capture_output=True, check=False)
    spent = processor_seconds() - before
    if sweep.returncode != 0:
        raise SystemExit(sweep.stderr.decode())
    runs = [json.loads(line) for line in sweep.stdout.splitlines()]
    simulated = sum(run["simulated_ms"] for run in runs) / 1000
    return {
        "times_real_time": simulated / spent,
        "events_per_second": sum(run["events"] for run in runs) / spent,
        "acked_batches_per_simulated_second": sum(run["acked_batches"] for run in runs) / simulated,
        "milliseconds_per_run": 1000 * spent / seeds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="klamm-sim")
    parser.add_argument("--scenario", default="cluster-chaos")
    parser.add_argument("--seeds", type=int, default=50, help="how many runs")
    parser.add_argument("--json", action="store_true", help="print one object")
    options = parser.parse_args()
    figures = measure(options.program, options.scenario, options.seeds)
    if options.json:
        print(json.dumps({"load": "simulator", "scenario": options.scenario} | figures))
        return
    print(f"simulator: {options.scenario}, seeds 1..{options.seeds}, by processor time on one core")
    for name, value in figures.items():
        print(f"  {name.replace('_', ' '):<36}{value:>12,.0f}")
    print()


if __name__ == "__main__":
    main()
