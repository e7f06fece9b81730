"""Kafka's command-line tools, all in one JVM."""

import subprocess
import threading

from clients import TIMEOUT_S
from harness.programs import INTEROP, java

CLASSES = {
    "acls": "org.apache.kafka.tools.AclCommand",
    "configs": "kafka.admin.ConfigCommand",
    "cluster": "org.apache.kafka.tools.ClusterTool",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "features": "org.apache.kafka.tools.FeatureCommand",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "groups": "org.apache.kafka.tools.GroupsCommand",
    "leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
    "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "metadata-quorum": "org.apache.kafka.tools.MetadataQuorumCommand",
    "producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
    "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "topics": "org.apache.kafka.tools.TopicCommand",
    "transactions": "org.apache.kafka.tools.TransactionsCommand",
}


class Tools:
    """The owner must call `close`."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            java(str(INTEROP / "Tools.java"), log_level="off"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def run(self, name: str, *arguments: object, fails: bool | None = False) -> str:
        """What the tool printed. An argument with spaces in it is several.

        It must fail or succeed as `fails` says, unless that is None.
        """
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        words = [CLASSES[name], *(word for each in arguments for word in str(each).split())]
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        watchdog = threading.Timer(TIMEOUT_S, self.process.kill)
        watchdog.start()
        output = ""
        while (line := self.process.stdout.readline()) and not line.startswith("=exit "):
            output += line
        watchdog.cancel()
        assert line, f"{words} did not end:\n{output}"
        assert fails in (None, line != "=exit 0\n"), f"{words} gave {line}{output}"
        return output
