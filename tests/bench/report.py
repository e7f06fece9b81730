#!/usr/bin/python3
"""Turns the benchmark's JSON into the tables of docs/performance.md.

Of several results for one load, the last counts.
"""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from options import RESULTS

Json = Mapping[str, Any]
Row = list[str]

BEGIN, END = "<!-- figures: tests/bench/report.py writes from here -->", "<!-- to here -->"
TITLES = {
    "kafka": "Against Kafka and the floor",
    "base": "At ten times the size",
    "alone": "Beside other work",
    "": "The core thread",
}


def number(value: float) -> str:
    """With three significant digits, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(figures: Json | None) -> str:
    if figures is None:
        return ""
    median, lowest, highest = (number(figures[key]) for key in ("median", "lowest", "highest"))
    return median if lowest == highest else f"{median} ({lowest}-{highest})"


def ratio(ours: Json | None, theirs: Json | None) -> str:
    if ours is None or theirs is None or theirs["median"] <= 0:
        return ""
    return number(ours["median"] / theirs["median"])


def verdict(target: Json | None) -> str:
    return "" if target is None else f"{'met' if target['met'] else 'MISSED'}: {target['rule']}"


def heading(sides: Sequence[str]) -> Row:
    return [*sides, *(f"{sides[0]} / {other}" for other in sides[1:]), "target"]


def row(sides: Sequence[str], measure: Json) -> Row:
    figures = [measure["sides"].get(side) for side in sides]
    ratios = [ratio(figures[0], other) for other in figures[1:]]
    return [measure["name"], *map(spread, figures), *ratios, verdict(measure["target"])]


def remarks(result: Json) -> list[str]:
    return [*result["notes"], *(f"FAILED: {error}" for error in result["errors"])]


def as_text(result: Json) -> str:
    sides = [s for s in result["sides"] if any(s in each["sides"] for each in result["measures"])]
    rows = [[result["load"], *heading(sides)]]
    rows += [[f"  {name}", *rest] for name, *rest in (row(sides, m) for m in result["measures"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]
    return "\n".join([*lines, *(f"  {each}" for each in remarks(result)), ""])


def tally(results: Sequence[Json]) -> str:
    judged = [
        (f"{result['load']} ({measure['name']})", measure["target"]["met"])
        for result in results
        for measure in result["measures"]
        if measure["target"]
    ]
    missed = [name for name, met in judged if not met]
    failed = [result["load"] for result in results if result["errors"]]
    text = f"{len(judged) - len(missed)} of {len(judged)} targets are met."
    text += f" Missed: {', '.join(missed)}." if missed else ""
    return text + (f" Failed: {', '.join(failed)}." if failed else "")


def table(sides: Sequence[str], results: Sequence[Json]) -> list[str]:
    rows = [["load", "figure", *heading(sides)]]
    for result in results:
        for i, measure in enumerate(result["measures"]):
            rows.append([f"`{result['load']}`" if i == 0 else "", *row(sides, measure)])
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    notes = [f"- `{each['load']}`: {' '.join(remarks(each))}" for each in results if remarks(each)]
    return [*lines, "", *notes, ""] if notes else [*lines, ""]


def as_markdown(results: Sequence[Json]) -> str:
    lines = [*dict.fromkeys(result["setup"] for result in results), "", tally(results), ""]
    for sides in dict.fromkeys(tuple(result["sides"]) for result in results):
        title = TITLES[sides[1] if len(sides) > 1 else ""]
        lines += [f"### {title}", ""]
        lines += table(sides, [result for result in results if tuple(result["sides"]) == sides])
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=RESULTS, help="from bench.py")
    parser.add_argument("--update", type=Path, help="the page whose figures are to be replaced")
    options = parser.parse_args()
    try:
        lines = options.results.read_text().splitlines()
        latest = {result["load"]: result for result in map(json.loads, lines)}
        latest.pop("tune", None)
        text = as_markdown(list(latest.values()))
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{options.results} does not hold the benchmark's results: {error!r}")
    if not latest:
        sys.exit(f"{options.results} has no results")
    if options.update is None:
        print(text, end="")
        return
    page = options.update.read_text() if options.update.is_file() else ""
    head, _, rest = page.partition(BEGIN)
    _, found, tail = rest.partition(END)
    if not found:
        sys.exit(f"{options.update} lacks the lines {BEGIN} and {END}")
    options.update.write_text(f"{head}{BEGIN}\n\n{text}\n{END}{tail}")


if __name__ == "__main__":
    main()
