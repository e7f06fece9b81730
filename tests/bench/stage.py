"""The brokers that stay from one load to the next, since a JVM is slow to start and to warm."""

import contextlib

from brokers import Brokers
from harness.cluster import ClusterError
from options import Options


class Stage:
    """Holds at most one cluster of each implementation, and all of one size."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.size = 0
        self.started: dict[str, Brokers] = {}
        self.failures: dict[str, Exception] = {}
        self.keeps_logs = False

    def brokers(self, name: str, size: int) -> Brokers:
        if size != self.size:
            self.clear()
            self.size = size
        if name in self.failures:
            raise ClusterError(f"did not start: {self.failures[name]}")
        if name not in self.started:
            brokers = self.started[name] = Brokers(self.options, name, size)
            try:
                if size == 1:
                    brokers.add_tls_listener()
                brokers.start()
            except Exception as error:
                self.failures[name] = error
                raise
        return self.started[name]

    def after_failure(self) -> None:
        """Frees the disk for the next load. Brokers that cannot do that are replaced."""
        self.keeps_logs = True
        for name, brokers in list(self.started.items()):
            try:
                if problems := brokers.cluster.problems():
                    raise ClusterError(problems[0])
                for topic in list(brokers.topics):
                    brokers.delete_topic(topic)
            except (ClusterError, OSError):
                with contextlib.suppress(ClusterError):
                    self.started.pop(name).close()

    def clear(self) -> None:
        with contextlib.ExitStack() as stack:
            for brokers in self.started.values():
                keeper = contextlib.closing(brokers) if self.keeps_logs else brokers.in_use()
                stack.enter_context(keeper)
            self.started, self.failures, self.keeps_logs = {}, {}, False
