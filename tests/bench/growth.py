"""klamm with ten times as much of something, beside klamm with the base amount."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import processes
from brokers import Brokers, poll, sessions
from disk import settle_disk
from generator import generate
from harness import messages
from harness.cluster import ClusterError
from harness.node import Node, kill, stop
from options import Options
from populations import Connections, Groups, Log, Partitions, Population
from results import Result, Run, at_most, below

SIDES = ("tenfold", "base")
SCALES = {"base": 1, "tenfold": 10}
POPULATIONS = {
    "many-connections": Connections,
    "many-groups": Groups,
    "long-log": Log,
    "many-partitions": Partitions,
}

LINEAR = at_most(12, "base", "12x the base", "tenfold")
FLAT = at_most(1.2, "base", "1.2x the base", "tenfold")
IDLE = below(1, "tenfold")

# The members of the groups send no heartbeats.
PATIENT_GROUPS = {
    "group.consumer.session.timeout.ms": 3_600_000,
    "group.consumer.max.session.timeout.ms": 3_600_000,
}
DEFAULT_RETENTION = {"log.retention.check.interval.ms": 300_000}
IDLE_LENGTH = 10  # Of --seconds: two rounds of checkpoints.


def take_out(options: Options, brokers: Brokers, node: Node) -> None:
    """Returns once the others know. A smoke run has no time to wait for a session's end."""
    (stop if options.smoke else kill)(node)

    def is_gone() -> bool:
        with brokers.nodes[0].connect() as connection:
            return all(
                each.node_id != node.id for each in connection.call(messages.METADATA).brokers
            )

    poll(f"the fencing of {node}", is_gone)


def timed(population: Population, action: Callable[[], None], spent_s: float = 0) -> Run:
    """`spent_s` is the CPU time, so far, of the nodes that will be running at the end."""
    began = time.monotonic()
    action()
    return {
        "seconds": time.monotonic() - began,
        "cpu_seconds": processes.cpu_seconds(population.brokers.pids) - spent_s,
    }


def create(population: Population) -> Run:
    settle_disk(population.options)
    population.prepare()
    pids = population.brokers.pids
    empty_mib = processes.resident_mib(pids)
    run = timed(population, population.create, processes.cpu_seconds(pids))
    resident_mib = processes.resident_mib(pids)
    return run | {"resident_mib": resident_mib, "added_mib": resident_mib - empty_mib}


def idle_percent(options: Options, populations: Mapping[str, Population]) -> dict[str, list[float]]:
    settle_disk(options)
    time.sleep(options.seconds)
    pids = {side: each.brokers.pids for side, each in populations.items()}
    before = {side: processes.cpu_seconds(each) for side, each in pids.items()}
    time.sleep(seconds := IDLE_LENGTH * options.seconds)
    return {
        side: [100 * (processes.cpu_seconds(each) - before[side]) / seconds / len(each)]
        for side, each in pids.items()
    }


def request_cost(population: Population) -> Run:
    options, brokers, topic = population.options, population.brokers, population.busy
    flags = {"connections": 16, "first_offset": brokers.await_leaders(topic)[0]}
    flags["duration_ms"] = 1 + options.duration_ms // 2
    run = generate(options, "produce", topic.name, [brokers.nodes[0].port], brokers.pids, flags)
    return {"us": 1e6 * run["broker_cpu_seconds"] / run["records"]}


def fail_over(population: Population) -> Run:
    brokers = population.brokers

    def action() -> None:
        take_out(population.options, brokers, brokers.nodes[-1])
        population.await_service()

    return timed(population, action, processes.cpu_seconds(brokers.pids[:-1]))


def restart(population: Population, halt: Callable[[Node], None]) -> Run:
    brokers = population.brokers
    nodes, ends = brokers.running(), brokers.await_leaders(population.busy)
    for node in reversed(nodes):  # The controller last.
        halt(node)
    settle_disk(population.options)

    def action() -> None:
        for node in nodes:
            node.start()
        population.await_service()

    run = timed(population, action)
    if brokers.await_leaders(population.busy) != ends:
        raise ClusterError("the busy partition ends elsewhere after a restart")
    return run | {"resident_mib": processes.resident_mib(brokers.pids)}


def add_step(
    result: Result, name: str, runs: Mapping[str, Sequence[Run]], judges_time: bool
) -> None:
    result.add_from(runs, f"{name}, s", "seconds", LINEAR if judges_time else None)
    result.add_from(runs, f"{name}, broker CPU s", "cpu_seconds", LINEAR)
    result.add_from(runs, f"resident MiB after {name}", "resident_mib", LINEAR)


def measure(options: Options, populations: Mapping[str, Population], result: Result) -> None:
    base = populations["base"]

    def step(name: str, run: Callable[[Population], Run]) -> None:
        runs = {side: [run(each)] for side, each in populations.items()}
        add_step(result, name, runs, judges_time=True)

    result.add("idle, % of a core per node", idle_percent(options, populations), IDLE)
    costs = result.in_turn(SIDES, 2 * options.rounds, lambda side: request_cost(populations[side]))
    result.add_from(costs, "busy partition, CPU us a request", "us", FLAT)
    if len(base.roles) > 1:
        step("failover", fail_over)
    turns = {side: [each.brokers.longest_turn_ms()] for side, each in populations.items()}
    result.add("longest turn so far, ms", turns)
    if base.is_stored:
        step("a start", lambda each: restart(each, stop))
    if isinstance(base, Log):
        step("a start after SIGKILL", lambda each: restart(each, kill))
    for population in populations.values():
        population.verify()


@contextlib.contextmanager
def empty_populations(kind: type[Population], options: Options) -> Iterator[dict[str, Population]]:
    """Both clusters run throughout, so that their requests can be timed in turn."""
    settings = {**sessions(options), **PATIENT_GROUPS, **DEFAULT_RETENTION}
    with contextlib.ExitStack() as stack:
        populations = {}
        for side, scale in SCALES.items():
            brokers = Brokers(options, "klamm", len(kind.roles), settings, kind.roles)
            stack.enter_context(brokers.in_use()).start()
            populations[side] = kind(options, brokers, scale)
            stack.enter_context(populations[side].resources)
        yield populations


def measure_growth(kind: type[Population], options: Options, result: Result) -> None:
    """Creation needs new clusters for each round. Those of the last serve for all the rest."""
    creations: dict[str, list[Run]] = {side: [] for side in SIDES}
    for rounds_left in reversed(range(min(options.rounds, kind.creations_max))):
        with empty_populations(kind, options) as populations:
            for side, each in populations.items():
                creations[side].append(create(each))
            if rounds_left > 0:
                continue
            sizes = " against ".join(populations[side].describe() for side in SIDES)
            result.notes.append(f"{sizes}, on {'three nodes' if kind.roles[1:] else 'one node'}.")
            add_step(result, "creation", creations, kind.sets_its_own_pace)
            result.add_from(creations, "of which it added", "added_mib")
            measure(options, populations, result)
