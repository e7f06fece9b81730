"""Checks that the simulator still catches each bug that `klamm-sim bugs` lists."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs/known-bugs.md"
HEADING = "| Bug | What the switch does | Scenario | First seed | One seed in | Mostly as |\n"
CATCHES_FOR_TABLE = 5


@dataclass
class Hunt:
    name: str
    story: str
    scenario: str
    seeds: int
    catches: list[tuple[int, str]] = field(default_factory=list)  # Each seed, with its violation.
    tried: int = 0
    problem: str = ""

    def row(self) -> str:
        violation = Counter(name for _, name in self.catches).most_common(1)[0][0]
        return (
            f"| `{self.name}` | {self.story} | `{self.scenario}` | {self.catches[0][0]} "
            f"| {round(self.tried / len(self.catches))} | `{violation}` |\n"
        )


def simulate(program: Path, *arguments: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as repros:
        done = subprocess.run(
            [program, *arguments, "--json"], cwd=repros, capture_output=True, text=True, check=False
        )
    if done.returncode not in (0, 1):
        sys.exit(f"klamm-sim {' '.join(arguments)}: {done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def first_failure(program: Path, scenario: str, seeds: str, *more: str) -> tuple[int, str] | None:
    options = ("--seeds", seeds, "--jobs", "1", "--fail-fast", "--rerun", "0%", *more)
    runs = simulate(program, "run", scenario, *options)
    return next(((run["seed"], run["violation"]) for run in runs if run["result"] != "pass"), None)


def pursue(program: Path, hunt: Hunt, wanted: int) -> Hunt:
    while len(hunt.catches) < wanted and hunt.tried < hunt.seeds:
        seeds = f"{hunt.tried + 1}..{hunt.seeds}"
        catch = first_failure(program, hunt.scenario, seeds, "--bug", hunt.name)
        hunt.tried = catch[0] if catch else hunt.seeds
        hunt.catches += [catch] if catch else []

    # A seed that also fails with the rule in place says nothing about the switch.
    if not hunt.catches:
        hunt.problem = f"seeds 1..{hunt.seeds} of {hunt.scenario} miss it"
    elif sound := first_failure(program, hunt.scenario, f"{(seed := hunt.catches[0][0])}..{seed}"):
        hunt.problem = f"seed {seed} of {hunt.scenario} fails without it too, as {sound[1]}"
    return hunt


def write_table(hunts: list[Hunt]) -> None:
    rows = "".join(hunt.row() for hunt in hunts)
    pattern = rf"({re.escape(HEADING)}\|[-|]+\n)(\|.*\n)*"
    page, count = re.subn(pattern, lambda match: match[1] + rows, PAGE.read_text())
    if count != 1:
        sys.exit(f"{PAGE} must have one table with the heading {HEADING}")
    PAGE.write_text(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="klamm-sim")
    parser.add_argument("names", nargs="*", help="only these bugs")
    parser.add_argument("--table", action="store_true", help=f"measure, and rewrite {PAGE.name}")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    program = arguments.program.resolve()

    hunts = [Hunt(**bug) for bug in simulate(program, "bugs")]
    if unknown := set(arguments.names) - {hunt.name for hunt in hunts}:
        parser.error(f"klamm-sim bugs does not list {', '.join(sorted(unknown))}")
    if arguments.names and arguments.table:
        parser.error("the table is of all bugs")
    hunts = [hunt for hunt in hunts if hunt.name in arguments.names or not arguments.names]

    wanted = CATCHES_FOR_TABLE if arguments.table else 1
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for hunt in pool.map(lambda hunt: pursue(program, hunt, wanted), hunts):
            result = hunt.problem or "seed {} fails as {}".format(*hunt.catches[0])
            print(f"{'FAIL' if hunt.problem else 'ok':4} {hunt.name}: {result}", flush=True)

    missed = [hunt.name for hunt in hunts if hunt.problem]
    if missed or not hunts:
        sys.exit(f"{len(missed)} of {len(hunts)} bugs are not caught: {', '.join(missed)}")
    if arguments.table:
        write_table(hunts)


if __name__ == "__main__":
    main()
