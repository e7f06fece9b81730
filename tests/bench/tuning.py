"""Getting the best out of Kafka: its warm-up, and its threads and fetchers."""

import contextlib
import itertools
import math
import time

from brokers import BROKER_RESOURCE, Brokers, poll
from harness.messages import Api
from harness.node import Node
from loads import Load
from options import Options
from runs import run_on_brokers

THREADS_MAX = 32
GAIN = 1.05  # Less than this is taken for noise.
WARM_UP_RUN_S = 10
WARM_COMPILER_PERCENT = 3
SETTLING_RUNS_MAX = 8
RETIREMENT_S = 0.3

DESCRIBE_CONFIGS = Api(
    "DescribeConfigs",
    key=32,
    versions=(1, 1),
    flexible_from=4,
    layout="""
    resources []struct
      type int8
      name string
      keys []string
    include_synonyms bool

    throttle_time_ms int32
    results []struct
      error int16
      message string
      type int8
      name string
      configs []struct
        name string
        value string
        read_only bool
        source int8
        is_sensitive bool
        synonyms []struct
          name string
          value string
          source int8
    """,
)


def warm_up(options: Options, kafka: Brokers, load: Load) -> None:
    """From half of its time on, it ends when the JIT compiler has little left to do.

    Every other run of a cluster has small values, which make many more calls in the same time.
    """
    longest_s = load.warm_up_s * options.warm_up
    deadline = time.monotonic() + longest_s
    for flags in itertools.cycle([{"value_bytes": 32}, {}] if load.brokers > 1 else [{}]):
        if (left_s := deadline - time.monotonic()) <= 0:
            return
        duration_ms = math.ceil(1000 * min(left_s, WARM_UP_RUN_S * (2 if flags else 1)))
        run = run_on_brokers(options, kafka, load, flags | {"duration_ms": duration_ms})
        is_past_half = deadline - time.monotonic() < longest_s / 2
        if is_past_half and not flags and run["compiler_percent"] < WARM_COMPILER_PERCENT:
            return


def settle_compiler(options: Options, kafka: Brokers, load: Load) -> None:
    """New threads and short runs take paths of their own, which are compiled in turn."""
    for _ in range(SETTLING_RUNS_MAX if load.knobs else 0):
        if run_on_brokers(options, kafka, load)["compiler_percent"] < WARM_COMPILER_PERCENT:
            return


def set_threads(kafka: Brokers, knob: str, count: int) -> None:
    """A running broker takes at most half or twice what it has."""

    def has_it(node: Node) -> bool:
        resource = {"type": BROKER_RESOURCE, "name": str(node.id), "keys": [knob]}
        with node.connect() as connection:
            (result,) = connection.call(DESCRIBE_CONFIGS, resources=[resource]).results
        return [each.value for each in result.configs] == [str(count)]

    # A network thread that is retired closes its connections, a moment after the setting shows.
    with contextlib.suppress(ConnectionError):
        kafka.alter(BROKER_RESOURCE, "", {knob: count})
    poll(f"{knob}={count}", lambda: all(has_it(node) for node in kafka.nodes))
    if knob == "num.network.threads" and count < kafka.threads[knob]:
        time.sleep(RETIREMENT_S)
    kafka.threads[knob] = count


def tune_threads(options: Options, kafka: Brokers, load: Load) -> None:
    """Doubles each pool for as long as that helps, or else halves it. Needs no restart."""

    def rate() -> float:
        return run_on_brokers(options, kafka, load, {"duration_ms": options.duration_ms})["rate"]

    for knob in load.knobs:
        while kafka.threads[knob] < load.first_threads:
            set_threads(kafka, knob, 2 * kafka.threads[knob])
    current = rate() if load.knobs else 0.0

    def adopts(knob: str, count: int) -> bool:
        """It must beat a run after it too, or a JVM that is still warming up would favour it."""
        nonlocal current
        kept = kafka.threads[knob]
        set_threads(kafka, knob, count)
        candidate = rate()
        set_threads(kafka, knob, kept)
        if candidate < current * GAIN or candidate < (current := rate()) * GAIN:
            return False
        set_threads(kafka, knob, count)
        current = candidate
        return True

    for knob in load.knobs:
        start = kafka.threads[knob]
        for factor in (2, 0.5):
            while 1 <= (count := int(kafka.threads[knob] * factor)) <= THREADS_MAX:
                if not adopts(knob, count):
                    break
            if kafka.threads[knob] != start:
                break
