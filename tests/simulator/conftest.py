"""Tests of klamm-sim as a user meets it: by its command line, in a directory of their own."""

import json
import subprocess
from pathlib import Path

import pytest

DEFAULT_PROGRAM = Path(__file__).resolve().parents[2] / "build/bin/klamm-sim"
PATIENCE_S = 120


def pytest_addoption(parser):
    parser.addoption("--klamm-sim", type=Path, default=DEFAULT_PROGRAM, help="the program")


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy: needs Chromium or gdb, or moves much data")


class Simulator:
    def __init__(self, program):
        self.program = str(program)
        self.started = []

    def __call__(self, *arguments, code=0):
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments, code=0):
        output = self(*arguments, "--json", code=code).stdout
        return [json.loads(line) for line in output.splitlines()]

    def start(self, *arguments):
        command = [self.program, *map(str, arguments)]
        pipe = subprocess.PIPE
        self.started.append(subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True))
        return self.started[-1]

    def first_failure(self):
        """Of a known bug, among many faults."""
        options = ["--seeds", "1..200", "--fail-fast", "--bug", "truncate-to-watermark"]
        return self.json("run", "combined-nodes", *options, code=1)[-1]


@pytest.fixture
def sim(request, tmp_path, monkeypatch):
    simulator = Simulator(request.config.getoption("klamm_sim").resolve())
    monkeypatch.chdir(tmp_path)
    yield simulator
    for process in simulator.started:
        process.kill()
        process.communicate()
