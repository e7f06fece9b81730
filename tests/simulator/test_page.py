"""The page of `replay --html`, as Chromium draws it."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!-- <script> &amp; \\ é"


class Drawn(HTMLParser):
    """What the page's script has made of it."""

    def __init__(self, page, fragment=""):
        super().__init__()
        self.tags, self.classes, self.inside = Counter(), Counter(), []
        self.text_of = {}
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
            command = ["chromium", *QUIET.split(), f"--user-data-dir={profile}", "--dump-dom"]
            command += ["--no-sandbox"] if os.geteuid() == 0 else []
            command += ["--enable-logging=stderr", Path(page).resolve().as_uri() + fragment]
            done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
        assert "CONSOLE" not in done.stderr
        self.feed(done.stdout)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.classes[tag, dict(attrs).get("class")] += 1
        if tag not in ("meta", "input"):
            self.inside.append(dict(attrs).get("id"))

    def handle_endtag(self, tag):
        self.inside.pop()

    def handle_data(self, data):
        for name in filter(None, self.inside):
            self.text_of[name] = self.text_of.get(name, "") + data


def test_a_failure_is_drawn_and_text_stays_text(sim):
    failure = sim.first_failure()
    Path("repro").write_text(f"# {HOSTILE}\n{Path(failure['repro']).read_text()}")
    (run,) = sim.json("replay", "repro", "--html", "page.html", code=1)
    assert not re.search(r"https?://|\bhref=|url\(", Path("page.html").read_text())

    page = Drawn("page.html")
    assert page.text_of["violation"].startswith(run["violation"])
    assert page.text_of["detail"] == run["detail"]
    assert HOSTILE in page.text_of["scenario"]
    assert (page.tags["img"], page.tags["script"]) == (0, 2)

    assert page.classes["text", "lane"] >= 3 + 2
    assert page.classes["rect", "fault"] >= any(run["faults"].values())
    assert page.classes["rect", "leader"] >= 3
    assert page.classes["path", "watermark"] == page.classes["line", "violation"] == 1
    assert "VIOLATION" in page.text_of["history"]


def test_messages_appear_on_zoom_and_a_record_has_its_history(sim):
    outage = Path(__file__).parents[2] / "scenarios/outage-unclean-election"
    Path("busy").write_text(outage.read_text() + "producer orders every=20ms")
    sim("replay", "busy", "--seed", 1, "--html", "page.html", "--trace", "trace")
    whole = Drawn("page.html")
    assert whole.classes["line", "message"] == 0
    assert whole.classes["rect", "isr"] >= 1
    offset, batch = re.search(r"offset (\d+), batch (\d+)", whole.text_of["record-title"]).groups()
    assert re.search(f"batch {batch}: NONE from node 1, offset {offset}", whole.text_of["history"])
    assert whole.classes["circle", "record"] >= 2

    acked_s = float(
        re.search(f"(?m)^ *(\\S+) .* batch {batch}: NONE", Path("trace").read_text())[1]
    )
    close = Drawn("page.html", f"#{acked_s - 0.3:.3f}-{acked_s + 0.01:.3f}")
    assert close.classes["line", "message"] > 0
    assert re.search(r"< producer\d Produce v", close.text_of["events"])
