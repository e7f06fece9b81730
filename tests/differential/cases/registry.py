"""The list of cases."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    api: str | None
    run: Callable
    is_old: bool


CASES = []


def case(api=None, old=False):
    """Registers a function of a Peer. It runs once for each version of `api`, or just once.

    An old one runs only against Kafka 3.
    """

    def register(run):
        CASES.append(Case(run.__name__, api, run, old))
        return run

    return register
