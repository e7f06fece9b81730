"""How much of a node's work is left on its core thread when workers are on.

With a share of s, a node can keep at most 1/s cores busy, however many the machine has.
"""

from brokers import Brokers
from loads import BY_NAME
from options import Options
from results import Result
from runs import run_on_brokers

WORKERS = {"num.network.threads": 2, "num.io.threads": 4}
LOADS = ("bulk-produce", "bulk-fetch", "zstd", "tls-produce", "small-requests", "replicated")


def measure_core_thread(options: Options, result: Result) -> None:
    for load in (BY_NAME[name] for name in (LOADS[:1] if options.smoke else LOADS)):
        with result.surviving(load.name):
            with Brokers(options, "klamm", load.brokers, WORKERS).in_use() as brokers:
                brokers.add_tls_listener()
                run = run_on_brokers(options, brokers.start(), load)
                turn_ms = brokers.longest_turn_ms()
            share = 100 * run["main_thread_cpu_seconds"] / run["broker_cpu_seconds"]
            result.add(f"{load.name}, % of the node's CPU", {"klamm": [share]})
            result.add(f"{load.name}, longest turn, ms", {"klamm": [turn_ms]})
    given = " and ".join(f"`{key}={value}`" for key, value in WORKERS.items())
    result.notes.append(f"With {given}.")
