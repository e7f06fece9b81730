"""Finds where two transcripts disagree, and which entry of differences.toml allows it."""

import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from peer import Exchange

DIFFERENCES = tomllib.loads(Path(__file__).with_name("differences.toml").read_text())
LISTED, LISTED_OLD = DIFFERENCES["difference"], DIFFERENCES["old"]
ABSENT = "<absent>"


class Mismatch(NamedTuple):
    exchange: Exchange
    path: str
    kafka: Any
    klamm: Any

    def __str__(self):
        """The form that the patterns of differences.toml are matched against."""
        exchange = self.exchange
        place = f"{exchange.api} v{exchange.version} ({exchange.label}) {self.path}"
        return f"{place}: Kafka {self.kafka}, klamm {self.klamm}"

    def excuses(self, is_old):
        return [
            pattern
            for difference in LISTED + (LISTED_OLD if is_old else [])
            for pattern in difference["patterns"]
            if re.search(pattern, str(self))
        ]


def differing(kafka, klamm, path=""):
    if isinstance(kafka, dict) and isinstance(klamm, dict):
        if ("connection" in kafka) != ("connection" in klamm):
            yield "connection", kafka.get("connection", "open"), klamm.get("connection", "open")
            return
        # The rest of a structure follows from its error.
        same_error = kafka.get("errorCode") == klamm.get("errorCode")
        for key in kafka | klamm if same_error else ["errorCode"]:
            inner = path + ("." if path and not key.startswith("[") else "") + key
            yield from differing(kafka.get(key, ABSENT), klamm.get(key, ABSENT), inner)
    elif kafka != klamm:
        yield path, kafka, klamm


def mismatches(kafka_transcript, klamm_transcript):
    for kafka, klamm in zip(kafka_transcript, klamm_transcript, strict=False):
        if (kafka.label, kafka.api, kafka.version) != (klamm.label, klamm.api, klamm.version):
            yield Mismatch(klamm, "the sequence of requests", kafka.label, klamm.label)
            return
        for difference in differing(kafka.reply, klamm.reply):
            yield Mismatch(klamm, *difference)
    if len(kafka_transcript) != len(klamm_transcript):
        lengths = len(kafka_transcript), len(klamm_transcript)
        yield Mismatch((kafka_transcript + klamm_transcript)[-1], "requests sent", *lengths)
