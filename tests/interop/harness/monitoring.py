"""A node's metrics listener, as Prometheus and a probe see it."""

import http.client
import re
import shutil
import subprocess
from pathlib import Path

from .cluster import Cluster
from .node import Node, free_port
from .wire import HOST

PROMTOOL = Path(__file__).resolve().parents[3] / "build/tools/promtool"
SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Page:
    """One scrape. `page("name", label="value")` sums the samples that have these labels."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples: dict[str, list[tuple[dict[str, str], float]]] = {}
        for line in text.removesuffix("\n").split("\n"):
            if line.startswith("#"):
                continue
            match = SAMPLE.fullmatch(line)
            assert match, line
            labels = dict(LABEL.findall(match[2] or ""))
            self.samples.setdefault(match[1], []).append((labels, float(match[3])))

    def values(self, name: str, **labels: str) -> list[float]:
        return [value for own, value in self.samples.get(name, []) if labels.items() <= own.items()]

    def __call__(self, name: str, **labels: str) -> float:
        values = self.values(name, **labels)
        assert values, f"there is no {name} with {labels}"
        return sum(values)

    def check(self) -> None:
        program = shutil.which("promtool") or PROMTOOL
        assert Path(program).exists(), "./build.sh test clients fetches promtool"
        result = subprocess.run(
            [program, "check", "metrics"],
            input=self.text.encode(),
            capture_output=True,
            timeout=120,
            check=False,
        )
        assert (result.returncode, result.stdout + result.stderr) == (0, b""), result


class Monitors:
    """Gives each node of a cluster that has not started a metrics listener."""

    def __init__(self, cluster: Cluster) -> None:
        self.ports = {node.id: free_port() for node in cluster.nodes}
        for node in cluster.nodes:
            node.amend({"klamm.metrics.listener": f"{HOST}:{self.ports[node.id]}"})

    def get(self, node: Node, path: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection(HOST, self.ports[node.id], timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def scrape(self, node: Node) -> Page:
        status, text = self.get(node, "/metrics")
        assert status == http.HTTPStatus.OK, text
        return Page(text)
