"""The benchmark runs, verifies and judges as it says. Nothing here depends on a speed."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import processes
import profiler
import report
from bench import JOBS
from brokers import Brokers
from generator import generating
from harness import records
from harness.cluster import ClusterError
from harness.wire import Topic
from heap import keeps_up
from loads import BY_NAME, LOADS
from options import parse_options
from results import throughput
from runs import jvm_shares, with_rates

HERE = Path(__file__).parent


def smoke_flags(directory: Path) -> list[str]:
    return ["--smoke", "--against=floor", f"--directory={directory}", f"--output={directory}/out"]


def run_bench(directory: Path, *words: str) -> tuple[int, dict[str, Any]]:
    command = [sys.executable, str(HERE / "bench.py"), "--json", *smoke_flags(directory), *words]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=900, check=False)
    assert (directory / "out").read_text() == done.stdout
    lines = done.stdout.splitlines()
    return done.returncode, {result["load"]: result for result in map(json.loads, lines)}


def test_every_load_runs_and_verifies(tmp_path: Path) -> None:
    status, results = run_bench(tmp_path)
    assert {name: result["errors"] for name, result in results.items()} == {
        job.name: [] for job in JOBS if job.name != "tune"
    }
    assert status == 0
    assert [name for name, result in results.items() if not result["measures"]] == ["java-tools"]
    for load in LOADS:
        (run,) = results[load.name]["klamm"]["runs"]
        assert run["records"] > 0
        assert run["verified_groups" if load.mode == "commit" else "verified_records"] > 0
        assert (run.get("deleted_records", 0) > 0) == (load.name == "sustained")
        assert ("floor" in results[load.name]) == (load.floor_mode is not None)
    for codec in ("lz4", "zstd"):
        (run,) = results[codec]["klamm"]["runs"]
        assert 2.4 < run["verified_records"] * 1024 / run["verified_bytes"] < 3.6, codec
    assert [path.name for path in tmp_path.iterdir()] == ["out"]

    page = tmp_path / "page.md"
    page.write_text(f"before\n{report.BEGIN}\nstale\n{report.END}\nafter\n")
    command = [sys.executable, HERE / "report.py", tmp_path / "out", "--update", page]
    subprocess.run(list(map(str, command)), check=True)
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("before", "after")
    assert "stale" not in lines
    assert any(line.startswith("| `replicated` | MiB/s | ") for line in lines)


def test_a_failure_costs_no_other_figure(tmp_path: Path) -> None:
    status, results = run_bench(tmp_path, "--floor=/bin/false", "bulk-produce", "sustained")
    assert status == 1
    assert [error.split(":")[0] for error in results["bulk-produce"]["errors"]] == ["floor"]
    assert results["bulk-produce"]["klamm"]["median"] > 0
    assert results["sustained"]["errors"] == []


def change_a_byte(brokers: Brokers, topic: Topic) -> None:
    with brokers.nodes[0].segments(topic.name)[0].open("r+b") as file:
        file.seek(100)
        byte = file.read(1)[0]
        file.seek(100)
        file.write(bytes([byte ^ 1]))


def add_a_record(brokers: Brokers, topic: Topic) -> None:
    with brokers.nodes[0].connect() as connection:
        assert not connection.produce(topic, records.build([b"stray"])).error


def test_verification_notices_a_difference(tmp_path: Path) -> None:
    cases: list[tuple[str, Callable[[Brokers, Topic], None], str]] = [
        ("produce", change_a_byte, "differs at offset 0"),
        ("produce", add_a_record, "but was acknowledged up to"),
        ("latency", change_a_byte, "differs at offset 0"),
        ("transact", change_a_byte, "is missing or differs"),
    ]
    options = parse_options("", [], smoke_flags(tmp_path))
    with Brokers(options, "klamm", settings={"klamm.scrub.interval.ms": 0}).in_use() as brokers:
        port = brokers.start().nodes[0].port
        for mode, spoil, complaint in cases:
            topic, outcome = brokers.create_topic(1), "no complaint"
            with generating(options, mode, topic.name, [port], [], {"hold": 1}) as generator:
                generator.await_hold()
                spoil(brokers, topic)
                try:
                    generator.finish()
                except ClusterError as error:
                    outcome = str(error)
            assert complaint in outcome


def test_threads_are_timed_by_their_names() -> None:
    while time.thread_time() < 0.1:
        pass
    name = Path("/proc/self/comm").read_text().strip()
    assert processes.threads_cpu_seconds([os.getpid()], name) >= 0.05
    assert processes.threads_cpu_seconds([os.getpid()], "CompilerThre") == 0


def test_costs_leave_out_the_compiler() -> None:
    before = {"paused": 1.0, "compiling": 10, "cpu": 20, "elapsed": 100}
    shares = jvm_shares(before, {"paused": 1.25, "compiling": 11, "cpu": 24, "elapsed": 102})
    assert shares == {"collection_pause_percent": 12.5, "compiler_percent": 25}
    run = {"records": 1 << 20, "seconds": 2.0, "broker_cpu_seconds": 4, "generator_cpu_seconds": 1}
    rates = with_rates(BY_NAME["bulk-produce"], run | shares)
    assert (rates["broker_cpu_seconds_per_gib"], rates["broker_cores"]) == (3, 2)


def test_a_profile_names_calls_and_libraries() -> None:
    kernel = "\tffffffff81 {} ([kernel.kallsyms])\n".format
    library = "\t    7f01 [unknown] (/usr/lib/libzstd.so.1.5.4)\n"
    in_a_call = kernel("tcp_ack") + kernel("__x64_sys_sendto") + library
    samples = [in_a_call, in_a_call, kernel("clear_page") + library, library]
    assert profiler.shares_of("\n" + "\n".join(samples)) == {
        "`sendto`": 50,
        "the rest of the kernel": 25,
        "libzstd": 25,
    }


def test_a_heap_keeps_up_by_its_best_run_and_its_pauses() -> None:
    def runs(paused: float, *rates: float) -> list[dict[str, float]]:
        return [{"rate": rate, "collection_pause_percent": paused} for rate in rates]

    roomy = runs(1, 90, 100, 130)
    assert keeps_up(runs(5, 70, 80, 96), roomy)
    assert not keeps_up(runs(5, 93, 94, 95), roomy)
    assert not keeps_up(runs(6, 100, 100, 100), roomy)


def test_a_throughput_target_is_the_lower_of_its_bounds() -> None:
    rows: list[tuple[dict[str, float], tuple[float, bool] | None]] = [
        ({"klamm": 300, "kafka": 100, "floor": 1000}, (300, True)),
        ({"klamm": 299, "kafka": 100, "floor": 1000}, (300, False)),
        ({"klamm": 200, "kafka": 100, "floor": 250}, (200, True)),
        ({"klamm": 199, "kafka": 100, "floor": 250}, (200, False)),
        ({"klamm": 200, "floor": 250}, (200, True)),
        ({"klamm": 199, "floor": 250}, None),
        ({"kafka": 100, "floor": 250}, None),
    ]
    for medians, expected in rows:
        verdict = throughput(3)(medians)
        assert (verdict and (verdict.bound, verdict.met)) == expected, medians
