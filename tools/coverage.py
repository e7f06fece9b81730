"""Reports which lines of core/ have run in a build of the coverage flavour."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path

CORE = Path(__file__).resolve().parents[1] / "core"
GAPS_SHOWN = 15

Lines = dict[int, bool]  # Whether each line that has code has run.


def read_counts(build: Path) -> dict[Path, Lines]:
    """A header's lines count once, however many files include it."""
    notes = sorted(map(str, (build / "CMakeFiles/core_sim.dir").rglob("*.gcno")))
    if not notes:
        sys.exit(f"{build} is not a build of the coverage flavour")
    command = ["gcov", "--json-format", "--stdout", *notes]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout

    files: dict[Path, Lines] = defaultdict(dict)
    for unit in map(json.loads, output.splitlines()):
        for file in unit["files"]:
            path = Path(unit["current_working_directory"], file["file"]).resolve()
            if not path.is_relative_to(CORE) or not path.exists():
                continue
            lines = files[path.relative_to(CORE)]
            for line in file["lines"]:
                number = line["line_number"]
                lines[number] = lines.get(number, False) or line["count"] > 0
    return files


def missed(lines: Lines) -> int:
    return len(lines) - sum(lines.values())


def summary(name: str, files: list[Lines]) -> str:
    total, missing = sum(map(len, files)), sum(map(missed, files))
    return f"{name:44} {total:6} {missing:6} {100 - 100 * missing / max(total, 1):6.1f}%"


def gaps(lines: Lines) -> str:
    runs = [list(run) for has_run, run in groupby(sorted(lines), lines.get) if not has_run]
    return " ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    files = read_counts(build)
    worst = sorted(files, key=lambda path: (-missed(files[path]), path))

    listing = build / "missed.txt"
    listing.write_text("".join(f"core/{p}: {gaps(files[p])}\n" for p in worst if missed(files[p])))

    print(f"{'':44} {'lines':>6} {'missed':>6} {'run':>7}")
    for path in worst[:GAPS_SHOWN]:
        print(summary(f"core/{path}", [files[path]]))
    print()
    for folder, paths in groupby(sorted(files), lambda path: path.parts[0]):
        print(summary(f"core/{folder}/", [files[path] for path in paths]))
    print(summary("core/", list(files.values())))
    print(f"\nEvery missed line is in {listing}")


if __name__ == "__main__":
    main()
