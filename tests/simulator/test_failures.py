"""What a sweep leaves of a failure, and the tools that explain it."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

LONE = "duration 2s\nnodes 1 combined\ntopic t\nproducer t\n"
TRIO = """duration 8s
nodes 3 combined
set broker.session.timeout.ms=2000
set broker.heartbeat.interval.ms=250
topic t partitions=12 replicas=3
producer t every=500ms
consumer t
at 3s crash leader:t/1 for=4s
"""


def count(directive, text):
    return len(re.findall(f"^{directive} ", text, re.MULTILINE))


def test_a_repro_replays_and_can_be_swept(sim):
    failure = sim.first_failure()
    text = Path(failure["repro"]).read_text()
    assert count("fault", text) == 0
    assert ".." not in text
    (again,) = sim.json("replay", failure["repro"], code=1)
    assert (again["digest"], again["detail"]) == (failure["digest"], failure["detail"])

    Path("mended").write_text(re.sub("(?m)^bug .*", "", text))
    assert [run["seed"] for run in sim.json("run", "mended", "--seeds", "7..8")] == [7, 8]


def test_the_readme_catches_a_bug_and_draws_it(sim):
    readme = (Path(__file__).resolve().parents[2] / "README.md").read_text()
    catch, draw = re.findall(r"(?m)^\./build\.sh sim (.*(?:--bug|--html).*)", readme)
    for line in (catch, draw):
        done = subprocess.run(["sh", "-c", f'"$0" {line}', sim.program], timeout=120)
        assert done.returncode == 1
    assert '"bug":"truncate-to-watermark"' in Path("run.html").read_text()


def test_a_repro_warns_of_another_build(sim):
    repro = Path(sim.first_failure()["repro"])
    assert sim("replay", repro, code=1).stderr == ""
    repro.write_text(re.sub("(?m)^build .*", "build 0.0.0-abc", repro.read_text()))
    assert "written by build 0.0.0-abc" in sim("replay", repro, code=1).stderr


def test_shrinking_keeps_the_violation(sim):
    failure = sim.first_failure()
    repro = Path(failure["repro"])
    (shrunk,) = sim.json("shrink", repro, "--out", "small")
    text = Path("small").read_text()
    assert count("at", text) == shrunk["faults"] <= min(5, shrunk["faults_before"])
    assert len(text.splitlines()) < len(repro.read_text().splitlines())
    (again,) = sim.json("replay", "small", code=1)
    assert (again["violation"], again["detail"]) == (failure["violation"], shrunk["detail"])

    sim("shrink", repro, "--out", "alone", "--jobs", 1)
    assert Path("alone").read_text() == text


def test_shrinking_removes_what_is_needless(sim):
    noise = "fault reset any every=1s\nat 5s restart 2\nexpect elections = 999\n"
    Path("big").write_text(TRIO.replace("replicas=3", "") + noise)
    (shrunk,) = sim.json("shrink", "big", "--seed", 1)
    assert (shrunk["faults"], shrunk["clients"], shrunk["nodes"]) == (0, 1, 1)
    assert shrunk["simulated_ms"] < 8000

    Path("good").write_text(LONE)
    assert "nothing to shrink" in sim("shrink", "good", "--seed", 1, code=2).stderr


def test_a_crash_leaves_a_repro_and_an_interrupt_keeps_the_results(sim):
    Path("lone").write_text(LONE)
    sweep = sim.start("run", "lone", "--seeds", "1..100000000", "--jobs", 1, "--json")
    runs = [json.loads(sweep.stdout.readline())]
    (worker,) = Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children").read_text().split()
    os.kill(int(worker), signal.SIGABRT)
    while len(runs) < 2 or runs[-2]["result"] == "pass":
        runs.append(json.loads(sweep.stdout.readline()))
    assert (runs[-2]["violation"], runs[-1]["result"]) == ("crash", "pass")
    assert f"seed {runs[-2]['seed']}\n" in Path(runs[-2]["repro"]).read_text()

    sweep.send_signal(signal.SIGINT)
    runs += [json.loads(line) for line in sweep.stdout]
    assert sweep.wait() == 1
    assert [run["seed"] for run in runs] == list(range(1, len(runs) + 1))
    summary = sweep.stderr.read()
    assert f"{len(runs) - 1} passed, 1 failed" in summary
    assert f"go on with --seeds {len(runs) + 1}.." in summary


def test_an_interrupted_sweep_has_not_passed(sim):
    Path("lone").write_text(LONE)
    sweep = sim.start("run", "lone", "--seeds", "1..100000000", "--json")
    sweep.stdout.readline()
    sweep.send_signal(signal.SIGINT)
    sweep.stdout.read()
    assert sweep.wait() == 130


def test_a_share_of_the_seeds_runs_twice(sim):
    Path("lone").write_text(LONE)
    assert "5 ran twice" in sim("run", "lone", "--seeds", "1..20", "--rerun", "25%").stdout


def test_the_summary_counts_the_runs_whose_faults_relented(sim):
    lone = LONE.replace("2s", "30s")
    Path("fed").write_text(lone)
    Path("starved").write_text(lone + "at 0s partition 1 from=all for=1m wait=yes")
    assert "nothing acknowledged" not in sim("run", "fed", "--seeds", "1..2").stdout
    assert "2 had nothing acknowledged" in sim("run", "starved", "--seeds", "1..2").stdout


def test_the_trace_decodes_and_filters(sim):
    Path("trio").write_text(TRIO)

    def trace(*filters):
        (run,) = sim.json("replay", "trio", "--seed", 1, "--trace", "trace", *filters)
        assert run["digest"] == plain["digest"]
        return [line.split(maxsplit=3) for line in Path("trace").read_text().splitlines()]

    (plain,) = sim.json("replay", "trio", "--seed", 1)
    whole = trace()
    text = "\n".join(line[3] for line in whole)
    assert re.search(r"< producer1 Produce v\d+ request .*\bt-1\{records=\(\d+ bytes", text)
    assert re.search(r"< node\d Fetch v\d+ response .*high_watermark=", text)
    assert re.search(r"write \S+/t-1/0+\.log at 0: \d+ bytes", text)
    assert re.search(r"t-1: leader \d, epoch 1, ISR \[\d,\d\]", text)
    assert "do not decode" not in text

    during = trace("--from", "3s", "--until", "3500ms")
    assert during == [line for line in whole if 3 <= float(line[0]) < 3.501]

    of_node = [line for line in trace("--node", 2) if line[2][-1].isdigit()]
    assert [line for line in of_node if line[2] == "node2"] == [
        line for line in whole if line[2] == "node2"
    ]
    assert all(line[2] == "node2" or line[3].startswith("< node2 ") for line in of_node)

    of_partition = [line for line in trace("--partition", "t/1") if line[2] not in ("fault", "run")]
    assert all(re.search(r"\bt-1\b", line[3]) for line in of_partition)
    messages = [line[3] for line in of_partition if line[3].startswith("<")]
    assert {name for each in messages for name in re.findall(r"\bt-\d+", each)} == {"t-1"}


@pytest.mark.heavy
def test_gdb_stops_at_an_event(sim):
    Path("lone").write_text(LONE)
    replay = ["replay", "lone", "--seed", "1", "--stop-at", "300"]
    assert "needs a debugger" in sim(*replay, code=2).stderr
    commands = ["-ex", "run", "-ex", "continue"]
    gdb = ["gdb", "-nx", "-batch", *commands, "--args", sim.program, *replay, "--trace", "-"]
    output = subprocess.run(gdb, capture_output=True, text=True, timeout=120).stdout
    before, after = output.split("SIGTRAP")
    assert max(map(int, re.findall(r"\d #(\d+) ", before))) < 300
    assert min(map(int, re.findall(r"\d #(\d+) ", after))) >= 300
    assert "lone seed 1: pass" in after
