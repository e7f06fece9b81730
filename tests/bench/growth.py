"""klamm with ten times as much of something, beside klamm with the base amount."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import processes
from brokers import PATIENCE_S, Brokers, poll, sessions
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
ROUNDS_MAX = 3
COST_RUNS = 4
LOOK_S = 0.0002

Findings = dict[str, dict[str, list[Run]]]  # By step, and then by side.


def take_out(options: Options, node: Node) -> None:
    """A smoke run has no time to wait for a session's end."""
    (stop if options.smoke else kill)(node)


def active_ids(brokers: Brokers) -> set[int]:
    with brokers.nodes[0].connect() as connection:
        return {each.node_id for each in connection.call(messages.METADATA).brokers}


def await_absence(brokers: Brokers, node: Node) -> None:
    poll(f"the fencing of {node}", lambda: node.id not in active_ids(brokers))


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


def idle_runs(options: Options, populations: Mapping[str, Population]) -> dict[str, list[Run]]:
    settle_disk(options)
    time.sleep(options.seconds)
    pids = {side: each.brokers.pids for side, each in populations.items()}
    before = {side: processes.cpu_seconds(each) for side, each in pids.items()}
    time.sleep(seconds := IDLE_LENGTH * options.seconds)
    return {
        side: [
            {"percent": 100 * (processes.cpu_seconds(each) - before[side]) / seconds / len(each)}
        ]
        for side, each in pids.items()
    }


def request_cost(population: Population) -> Run:
    options, brokers, topic = population.options, population.brokers, population.busy
    flags = {"connections": 16, "first_offset": brokers.await_leaders(topic)[0]}
    flags["duration_ms"] = 1 + options.duration_ms // 2
    run = generate(options, "produce", topic.name, [brokers.nodes[0].port], brokers.pids, flags)
    return {"us": 1e6 * run["broker_cpu_seconds"] / run["records"]}


def fail_over(population: Population) -> Run:
    """From just before the controller logs that it has noticed, so the session does not count."""
    brokers = population.brokers
    controller, node, survivors = brokers.nodes[0], brokers.nodes[-1], brokers.pids[:-1]
    with controller.log_path.open() as log:
        log.seek(0, os.SEEK_END)
        take_out(population.options, node)
        deadline = time.monotonic() + PATIENCE_S
        look = before = time.monotonic(), processes.cpu_seconds(survivors)
        while f"Fencing broker {node.id}:" not in log.read() and not population.options.smoke:
            if time.monotonic() > deadline:
                raise ClusterError(f"{controller} has not fenced {node}")
            before = look
            time.sleep(LOOK_S)
            look = time.monotonic(), processes.cpu_seconds(survivors)
    await_absence(brokers, node)
    population.await_service()
    return {
        "seconds": time.monotonic() - before[0],
        "cpu_seconds": processes.cpu_seconds(survivors) - before[1],
    }


def bring_back(population: Population) -> None:
    brokers = population.brokers
    brokers.nodes[-1].start()
    for topic, partitions in brokers.topics.items():
        brokers.cluster.settle(topic, partitions - 1)


def restart(population: Population, halt: Callable[[Node], None]) -> Run:
    brokers = population.brokers
    nodes, ends = brokers.running(), brokers.await_leaders(population.busy)
    for node in reversed(nodes):  # The controller last.
        halt(node)
    settle_disk(population.options)

    def action() -> None:
        for node in nodes:
            node.start()
        # The last to stop could serve everything while the others are still loading.
        poll("every broker", lambda: len(active_ids(brokers)) == len(nodes))
        population.await_service()

    run = timed(population, action)
    if brokers.await_leaders(population.busy) != ends:
        raise ClusterError("the busy partition ends elsewhere after a restart")
    return run | {"resident_mib": processes.resident_mib(brokers.pids)}


def crash(population: Population) -> Run:
    request_cost(population)  # So that there is an unsynced tail to recover.
    return restart(population, kill)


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


def measure_round(kind: type[Population], options: Options, found: Findings) -> str:
    """Returns the sizes, in words."""

    def note(name: str, run: Callable[[Population], Run]) -> None:
        for side, each in populations.items():
            found[name][side].append(run(each))

    with empty_populations(kind, options) as populations:
        note("creation", create)
        if "idle" not in found:
            found["idle"] = idle_runs(options, populations)
        for _ in range(1 if options.smoke else COST_RUNS):
            note("cost", request_cost)
        if is_cluster := len(kind.roles) > 1:
            note("failover", fail_over)
        note("turn", lambda each: {"ms": each.brokers.longest_turn_ms()})
        if is_cluster:
            for population in populations.values():
                bring_back(population)
        if kind.is_stored:
            note("a start", lambda each: restart(each, stop))
        if kind is Log:
            note("a start after SIGKILL", crash)
        for population in populations.values():
            population.verify()
        return " against ".join(populations[side].describe() for side in SIDES)


def measure_growth(kind: type[Population], options: Options, result: Result) -> None:
    """Each round has new clusters."""
    found: Findings = defaultdict(lambda: {side: [] for side in SIDES})
    for _ in range(min(options.rounds, ROUNDS_MAX)):
        sizes = measure_round(kind, options, found)
    result.notes.append(f"{sizes}, on {'three nodes' if kind.roles[1:] else 'one node'}.")
    for name in ("creation", "failover", "a start", "a start after SIGKILL"):
        is_judged = name != "creation" or kind.sets_its_own_pace
        result.add_from(found[name], f"{name}, s", "seconds", LINEAR if is_judged else None)
        result.add_from(found[name], f"{name}, broker CPU s", "cpu_seconds", LINEAR)
        result.add_from(found[name], f"resident MiB after {name}", "resident_mib", LINEAR)
        result.add_from(found[name], "of which it added", "added_mib")
    result.add_from(found["idle"], "idle, % of a core per node", "percent", IDLE)
    result.add_from(found["cost"], "busy partition, CPU us a request", "us", FLAT)
    result.add_from(found["turn"], "longest turn so far, ms", "ms")
