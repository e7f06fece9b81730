"""Writes the tables in docs/ that are generated from their sources."""

import argparse
import difflib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NO_MEANING = "(Say what it means.)"


def line_of(cells):
    return f"| {' | '.join(cells)} |\n"


def rows_of(program, table):
    output = subprocess.run([program, table], check=True, capture_output=True, text=True).stdout
    return [line.split("\t") for line in output.splitlines()]


def with_table(page, heading, rows):
    """Replaces the rows of the table that has this heading."""
    pattern = rf"({re.escape(line_of(heading))}\|[-|]+\n)(\|.*\n)*"
    page, count = re.subn(pattern, lambda match: match[1] + "".join(map(line_of, rows)), page)
    if count != 1:
        sys.exit(f"There must be one table with the heading {line_of(heading)}")
    return page


def differences(kind):
    listed = tomllib.loads((ROOT / "tests/differential/differences.toml").read_text())[kind]
    return [[each[key] for key in ("request", "kafka", "klamm", "reason")] for each in listed]


def compatibility(page, program):
    apis = [
        [key, name, first if first == last else f"{first}\N{EN DASH}{last}", listener]
        for key, name, first, last, listener in rows_of(program, "apis")
    ]
    apis.sort(key=lambda row: int(row[0]))
    page = with_table(page, ["Key", "API", "Versions", "Listener"], apis)

    return with_table(page, ["Request", "Kafka", "klamm", "Why"], differences("difference"))


def old_clients(page, _program):
    return with_table(page, ["Request", "Kafka 3.9", "klamm", "Why"], differences("old"))


def configuration(page, program):
    """The page keeps the place of each row, and the meaning of each setting that has an effect."""
    unplaced = {tuple(row[:-3]): row for row in rows_of(program, "settings")}

    def rewrite(match):
        old = match[0][2:-3].split(" | ")
        if (row := unplaced.pop(tuple(old[:-3]), None)) is None:
            return ""
        was_generated = old[-2] == "the default" or old[-1].startswith("No effect:")
        return line_of([*row[:-1], row[-1] or (NO_MEANING if was_generated else old[-1])])

    page = re.sub(r"(?m)^\| `.* \|\n", rewrite, page)
    return page + "".join(line_of([*row[:-1], row[-1] or NO_MEANING]) for row in unplaced.values())


def operations(page, program):
    return with_table(page, ["Metric", "Type", "Labels", "Meaning"], rows_of(program, "metrics"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="klamm-tables")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if one is stale")
    arguments = parser.parse_args()

    problems = []
    for generate in (compatibility, old_clients, configuration, operations):
        name = f"docs/{generate.__name__.replace('_', '-')}.md"
        old = (ROOT / name).read_text()
        new = generate(old, arguments.program)
        if not arguments.check:
            (ROOT / name).write_text(new)
        elif new != old:
            lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
            sys.stderr.writelines(difflib.unified_diff(*lines, name, "its sources", n=0))
            problems.append(f"{name} is stale: run ./build.sh docs")
        if NO_MEANING in new:
            problems.append(f"{name} has rows that say {NO_MEANING} Do so, in the right section.")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
