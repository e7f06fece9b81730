"""What a load finds: figures with their spread, and the rules that turn them into verdicts."""

import contextlib
import statistics
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from harness.cluster import ClusterError

FLOOR_SHARE = 0.8

Run = dict[str, float]


@dataclass(frozen=True)
class Spread:
    median: float
    lowest: float
    highest: float

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        return Spread(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class Verdict:
    rule: str
    bound: float
    met: bool


# Takes the median of each side. Gives None where a side that it needs was not measured.
Target = Callable[[Mapping[str, float]], Verdict | None]


def throughput(multiple: float) -> Target:
    """Met at that multiple of Kafka, or at 80% of the floor, whichever is lower."""

    def judge(medians: Mapping[str, float]) -> Verdict | None:
        rules = (
            ("kafka", multiple, f"{multiple:g}x Kafka"),
            ("floor", FLOOR_SHARE, f"{FLOOR_SHARE:.0%} of the floor"),
        )
        bounds = [(share * medians[peer], rule) for peer, share, rule in rules if peer in medians]
        if "klamm" not in medians or not bounds:
            return None
        bound, rule = min(bounds)
        met = medians["klamm"] >= bound
        # The bound of a peer that did not run might have been the lower one.
        return Verdict(f"at least {rule}", bound, met) if met or len(bounds) == 2 else None

    return judge


def at_most(factor: float, peer: str, rule: str, side: str = "klamm") -> Target:
    def judge(medians: Mapping[str, float]) -> Verdict | None:
        if side not in medians or peer not in medians:
            return None
        bound = factor * medians[peer]
        return Verdict(f"at most {rule}", bound, medians[side] <= bound)

    return judge


def below(bound: float, side: str) -> Target:
    def judge(medians: Mapping[str, float]) -> Verdict | None:
        if side not in medians:
            return None
        return Verdict(f"at most {bound:g}", bound, medians[side] <= bound)

    return judge


@dataclass(frozen=True)
class Measure:
    name: str  # With its unit.
    sides: Mapping[str, Spread]
    target: Verdict | None


@dataclass
class Result:
    load: str
    sides: Sequence[str]  # What is compared. Ratios are of the first to each of the others.
    measures: list[Measure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def add(
        self, name: str, values: Mapping[str, Sequence[float]], target: Target | None = None
    ) -> None:
        sides = {side: Spread.of(each) for side, each in values.items() if each}
        if sides:
            medians = {side: spread.median for side, spread in sides.items()}
            self.measures.append(Measure(name, sides, target(medians) if target else None))

    def add_from(
        self, runs: Mapping[str, Sequence[Run]], name: str, key: str, target: Target | None = None
    ) -> None:
        values = {side: [run[key] for run in each if key in run] for side, each in runs.items()}
        self.add(name, values, target)

    @contextlib.contextmanager
    def surviving(self, what: str) -> Iterator[None]:
        """Notes a failure, so that it costs no other figure."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, ClusterError | OSError | subprocess.SubprocessError):
                traceback.print_exc(file=sys.stderr)
            self.errors.append(f"{what}: {error}")

    def in_turn(
        self, sides: Sequence[str], rounds: int, run: Callable[[str], Run]
    ) -> dict[str, list[Run]]:
        """Each round runs every side, and starts with another. A side that fails drops out."""
        runs: dict[str, list[Run]] = {side: [] for side in sides}
        for number in range(rounds):
            for i in range(len(sides)):
                side = sides[(number + i) % len(sides)]
                if len(runs[side]) == number:
                    with self.surviving(side):
                        runs[side].append(run(side))
        return {side: each for side, each in runs.items() if len(each) == rounds}

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        details: dict[str, Any] = fields.pop("details")
        return {"load": self.load} | details | fields
