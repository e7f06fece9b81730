"""The list of cases."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    api: str | None
    run: Callable


CASES = []


def case(api=None):
    """Registers a function of a Peer. It runs once for each version of `api`, or just once."""

    def register(run):
        CASES.append(Case(run.__name__, api, run))
        return run

    return register
