"""The loads that the generator puts on every broker, and their targets."""

from collections.abc import Sequence
from dataclasses import dataclass

from generator import Flags
from results import Target, at_most, throughput


@dataclass(frozen=True)
class Load:
    name: str
    mode: str  # klamm-load's.
    flags: Flags
    unit: str = "MiB/s"
    brokers: int = 1
    syncs: bool = False
    floor_mode: str | None = None  # None if it has no floor.
    round_trips: int = 1  # The floor's bare frames that stand for one of these.
    size: float = 1  # Of --max-mib.
    length: int = 1  # Of --seconds.
    max_rounds: int = 1000
    rounds_factor: int = 1  # For a load so close to its target that noise could decide.
    warm_up_s: float = 2  # The JIT compiler counts calls, and competes with the load for the cores.
    knobs: Sequence[str] = ()  # Kafka's threads to tune. With none, it keeps those that it has.
    first_threads: int = 1  # The search starts with at least so many in each of those pools.
    rate_target: Target | None = None
    cpu_target: Target | None = None


BULK = {
    "partitions": 4,
    "connections": 4,
    "in_flight": 5,
    "batch_records": 250,
    "value_bytes": 1024,
}
SMALL = {"partitions": 8, "connections": 64, "value_bytes": 100}
WIDE = {"partitions": 48, "in_flight": 5, "batch_records": 16, "value_bytes": 1024}
# Four producers, each with a connection to each broker, and a batch for every partition there.
REPLICATED = WIDE | {"connections": 12, "request_batches": 16}
LZ4, ZSTD, TLS = BULK | {"codec": 3}, BULK | {"codec": 4}, BULK | {"tls": 1}

POOLS = ("num.io.threads", "num.network.threads")
FETCHERS = ("num.replica.fetchers", *POOLS)
NEAR_FLOOR = at_most(1.2, "floor", "1.2x the floor")
CHEAPER = at_most(2 / 3, "kafka", "2/3 of Kafka")

# In the order in which they run: each inherits Kafka's warm-up and threads from those before it.
# Small requests come first, because a bulk load makes too few calls to get their path compiled.
LOADS = (
    Load(
        "small-requests",
        "produce",
        SMALL,
        unit="requests/s",
        floor_mode="frames",
        length=2,
        rounds_factor=3,
        warm_up_s=40,
        knobs=POOLS,
        rate_target=throughput(3),
    ),
    Load(
        "bulk-produce",
        "produce",
        BULK,
        floor_mode="produce",
        warm_up_s=8,
        knobs=POOLS,
        rate_target=throughput(1.2),
        cpu_target=NEAR_FLOOR,
    ),
    Load("lz4", "produce", LZ4, floor_mode="produce", warm_up_s=6, cpu_target=CHEAPER),
    Load("zstd", "produce", ZSTD, floor_mode="produce", warm_up_s=6, cpu_target=CHEAPER),
    Load("tls-produce", "produce", TLS, floor_mode="produce", warm_up_s=10, cpu_target=CHEAPER),
    Load(
        "sustained",
        "produce",
        BULK | {"retention": 1},
        size=4,
        length=10,
        max_rounds=2,
        warm_up_s=0,
    ),
    Load(
        "bulk-fetch",
        "fetch",
        BULK,
        floor_mode="fetch",
        size=1 / 4,  # It goes round and round its topic, and gains nothing from a larger one.
        warm_up_s=8,
        knobs=POOLS,
        rate_target=throughput(1),
        cpu_target=NEAR_FLOOR,
    ),
    Load(
        "tls-fetch", "fetch", TLS, floor_mode="fetch", size=1 / 8, warm_up_s=10, cpu_target=CHEAPER
    ),
    Load(
        "offset-commits",
        "commit",
        SMALL | {"partitions": 1, "value_bytes": 8},
        unit="commits/s",
        floor_mode="frames",
        length=2,
        rounds_factor=3,
        warm_up_s=20,
        knobs=POOLS,
        rate_target=throughput(3),
    ),
    Load(
        "transactions",
        "transact",
        SMALL,
        unit="transactions/s",
        floor_mode="frames",
        round_trips=2,
        warm_up_s=25,
        knobs=POOLS,
        rate_target=throughput(3),
    ),
    Load(
        "replicated",
        "produce",
        REPLICATED,
        brokers=3,
        floor_mode="produce",
        size=1 / 3,
        length=2,
        warm_up_s=300,
        knobs=FETCHERS,
        rate_target=throughput(2),
    ),
    Load(
        "latency",
        "latency",
        WIDE | {"connections": 48},
        brokers=3,
        floor_mode="latency",
        size=1 / 3,
        length=3,
        warm_up_s=60,
    ),
    Load(
        "replicated-flush",
        "produce",
        REPLICATED,
        brokers=3,
        syncs=True,
        floor_mode="produce",
        size=1 / 3,
        length=2,
        warm_up_s=20,
        knobs=FETCHERS[:2],
        first_threads=8,  # Each waits for one sync at a time, and one pool alone gains nothing.
        rate_target=throughput(3),
    ),
)

BY_NAME = {load.name: load for load in LOADS}
