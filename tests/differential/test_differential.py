"""Runs each case on Apache Kafka and on klamm, and compares the replies."""

import time
import zlib
from collections import Counter

import pytest

from cases import CASES
from codec import definitions, version_range
from compare import LISTED, LISTED_OLD, mismatches
from harness.records import now_ms
from normal import error_codes
from peer import Peer, common_versions

HOUR_MS = 3_600_000
SHOWN_MISMATCHES_MAX = 30
REPEATS_MAX = 2  # In one case, of one version of an API.
OPEN_APIS = {"ApiVersions", "SaslHandshake", "SaslAuthenticate"}


def dropped_versions(api):
    """Those that Kafka 4 no longer serves."""
    return range(version_range(definitions()[api]["validVersions"])[0])


def cases_of(config):
    if config.getoption("old"):
        return [case for case in CASES if case.api and dropped_versions(case.api)]
    return [case for case in CASES if not case.is_old]


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", cases_of(metafunc.config), ids=lambda case: case.name)


@pytest.fixture(scope="session")
def is_old(pytestconfig):
    return pytestconfig.getoption("old")


@pytest.fixture(scope="session")
def versions(codec, clusters):
    """Those that both serve."""
    return common_versions(codec, clusters[1])


@pytest.fixture(scope="session")
def subjects(versions, is_old):
    """Those under test."""
    if not is_old:
        return versions
    return {api: dropped_versions(api) for api in versions.keys() & definitions().keys()}


@pytest.fixture
def whole_tally(tally, pytestconfig):
    if len(tally.cases) < len(cases_of(pytestconfig)):
        pytest.skip("not every case has run")
    return tally


def run_case(case, peer, subjects):
    prefix = peer.prefix
    try:
        for version in subjects[case.api] if case.api else [None]:
            peer.subject, peer.version = case.api, version
            peer.prefix = f"{prefix}-v{version}" if case.api else prefix
            case.run(peer)
    finally:
        peer.close()


def worth_repeating(kafka, klamm):
    """The places in the transcripts of requests that succeeded on both, outside fetch sessions."""
    seen = Counter()
    for place, pair in enumerate(zip(kafka.transcript, klamm.transcript, strict=False)):
        exchange = pair[0]
        if exchange.api in OPEN_APIS or "sessionEpoch" in exchange.request:
            continue
        if all(each.api == exchange.api and set(error_codes(each.reply)) == {0} for each in pair):
            seen[exchange.api, exchange.version] += 1
            if seen[exchange.api, exchange.version] <= REPEATS_MAX:
                yield place


def repeat_as_a_stranger(peer, places):
    """Sends the same requests as a user without rights."""
    try:
        peer.catch_up()
        for each in [peer.transcript[place] for place in places]:
            label = f"a stranger's {each.label}"
            peer.ask(label, each.api, by="stranger", version=each.version, **each.request)
    finally:
        peer.close()


def count(tally, transcript):
    for exchange in transcript:
        codes = set(error_codes(exchange.reply))
        tally.requests += 1
        if codes == {0}:
            tally.successes.add((exchange.api, exchange.version))
        for code in codes - {0}:
            tally.errors[code].add(exchange.api)


def report(unlisted):
    lines = [str(mismatch)[:400] for mismatch in unlisted[:SHOWN_MISMATCHES_MAX]]
    first = f"The first was asked: {unlisted[0].exchange.request}"[:2000]
    return "\n".join([f"{len(unlisted)} differences are not in differences.toml:", *lines, first])


def test_replies_agree(case, codec, clusters, versions, subjects, threads, tally, pytestconfig):
    seed = f"{case.name} {pytestconfig.getoption('seed')}"
    prefix = f"{zlib.crc32(str(time.time()).encode()):08x}"
    past_ms = now_ms() - HOUR_MS
    kafka, klamm = (Peer(codec, each, versions, prefix, seed, past_ms) for each in clusters)
    runs = [threads.submit(run_case, case, peer, subjects) for peer in (kafka, klamm)]
    crashes = [crash for run in runs if (crash := run.exception())]
    if not crashes:
        places = list(worth_repeating(kafka, klamm))
        runs = [threads.submit(repeat_as_a_stranger, peer, places) for peer in (kafka, klamm)]
        crashes = [crash for run in runs if (crash := run.exception())]

    tally.cases.add(case.name)
    count(tally, klamm.transcript)
    unlisted = []
    for mismatch in mismatches(kafka.transcript, klamm.transcript):
        tally.excuses.update(excuses := mismatch.excuses(pytestconfig.getoption("old")))
        if not excuses:
            unlisted.append(mismatch)
    if crashes:
        print(report(unlisted) if unlisted else "The replies agreed until then.")
        raise crashes[0]
    if unlisted:
        pytest.fail(report(unlisted), pytrace=False)


def test_every_advertised_version_succeeded(subjects, whole_tally):
    advertised = {(api, version) for api, each in subjects.items() for version in each}
    # These take a second controller. tests/interop/test_voters.py has one of each kind.
    advertised = {each for each in advertised if each[0] not in {"AddRaftVoter", "RemoveRaftVoter"}}
    assert sorted(advertised - whole_tally.successes) == [], "these need a case in cases/"


def test_every_listed_difference_was_seen(whole_tally, is_old):
    listed = LISTED_OLD if is_old else LISTED
    patterns = [pattern for difference in listed for pattern in difference["patterns"]]
    assert [pattern for pattern in patterns if not whole_tally.excuses[pattern]] == []
