"""franz-go's own tests of pkg/kgo, run from Go's module cache against three nodes.

Only those that talk to the cluster are run, and pkg/kadm has none. This takes minutes, so pytest
collects the file only when it is named.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from groups import INSTALLED, SOURCES
from harness.cluster import COMBINED

pytestmark = pytest.mark.java

PACKAGE = "github.com/twmb/franz-go/pkg/kgo"
TEST_FUNCTION = re.compile(r"^func (Test\w+)\((.*?)^}", re.MULTILINE | re.DOTALL)
USES_THE_CLUSTER = re.compile(r"\b(newTestClient|tmpTopic\w*|adm)\(")
NEEDS_A_MISSING_FEATURE = {
    "TestShareGroup": "share groups",
    "TestShareGroupETL": "share groups",
    "TestShareGroupAckOnClose": "share groups",
    "TestShareGroupOffsetsAdmin": "share groups",
    "TestConsumeRegexShareSkipsInternal": "share groups",
}
# It wants a broker that does not advertise Produce v2.
SKIPS_ITSELF = {"TestIssueProduceBrokerTooOldFailsRecords"}
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 9000,
    "controller.quorum.fetch.timeout.ms": 4000,
}


def go(*arguments):
    environment = os.environ | {"GOMODCACHE": str(INSTALLED / "go")}
    command = ["go", *arguments]
    return subprocess.check_output(command, cwd=SOURCES, env=environment, text=True).strip()


def test_franz_go_passes_its_own_tests(clusters):
    subprocess.run([SOURCES / "install.sh"], check=True)
    program = INSTALLED / "kgo.test"
    go("test", "-c", "-vet=off", "-modcacherw", "-gcflags=all=-N -l", "-o", program, PACKAGE)
    directory = Path(go("list", "-f", "{{.Dir}}", PACKAGE))
    names = {
        name
        for path in directory.glob("*_test.go")
        for name, body in TEST_FUNCTION.findall(path.read_text())
        if USES_THE_CLUSTER.search(body)
    } - set(NEEDS_A_MISSING_FEATURE)
    assert {"TestGroupETL", "TestTxnEtl"} <= names

    cluster = clusters.new([COMBINED] * 3, SETTINGS)
    cluster.format()
    cluster.start()
    settings = {"KGO_SEEDS": cluster.bootstrap, "KGO_TEST_RECORDS": "20000"}
    result = subprocess.run(
        [program, "-test.v", "-test.timeout=10m", "-test.run", f"^({'|'.join(names)})$"],
        cwd=directory,
        env=os.environ | settings | {"KGO_LOG_LEVEL": "none"},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    print(result.stdout)
    verdicts = re.findall(r"^--- (PASS|SKIP|FAIL): (\w+)", result.stdout, re.MULTILINE)
    assert names - {name for verdict, name in verdicts if verdict == "PASS"} == SKIPS_ITSELF
