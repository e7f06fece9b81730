"""Importing a module registers its cases."""

from . import (  # noqa: F401
    admin,
    cluster,
    commits,
    configs,
    consumers,
    fetch,
    groups,
    lifetime,
    offsets,
    old_formats,
    outages,
    produce,
    security,
    topics,
    transactions,
    transactions_in_logs,
    walks,
)
from .registry import CASES

__all__ = ["CASES"]
