"""What the tests of feature levels and of mixed releases share."""

from harness.messages import Api, Error
from harness.records import build, values_of
from harness.wire import Connection

METADATA_VERSION = "metadata.version"
UPGRADE, SAFE_DOWNGRADE = 1, 2
# What Kafka has and klamm lacks. 4.0 has neither.
LACKING = ("--feature", "share.version=0", "--feature", "streams.version=0")
# So small that every node soon starts from a snapshot, and is sent one when it is behind.
MANY_SNAPSHOTS = {"metadata.log.max.record.bytes.between.snapshots": 1500}

FEATURES = Api(
    "ApiVersions",
    key=18,
    versions=(4, 4),
    flexible_from=3,
    layout="""
    software_name string
    software_version string

    error int16
    apis []struct
      key int16
      min_version int16
      max_version int16
    throttle_time_ms int32
    finalized []struct tag=2
      name string
      max_level int16
      min_level int16
    """,
)

UPDATE_FEATURES = Api(
    "UpdateFeatures",
    key=57,
    versions=(2, 2),
    flexible_from=0,
    layout="""
    timeout_ms int32 default=30000
    updates []struct
      name string
      level int16
      type int8
    validate_only bool

    throttle_time_ms int32
    error int16
    message string
    """,
)

ALTER_CONFIGS = Api(
    "IncrementalAlterConfigs",
    key=44,
    versions=(1, 1),
    flexible_from=1,
    layout="""
    resources []struct
      type int8
      name string
      configs []struct
        name string
        operation int8
        value string
    validate_only bool

    throttle_time_ms int32
    results []struct
      error int16
      message string
      type int8
      name string
    """,
)


def versions_of(node):
    with node.connect() as connection:
        return connection.call(FEATURES, software_name="klamm-interop", software_version="1")


def levels_of(node):
    return {each.name: each.max_level for each in versions_of(node).finalized or []}


def update(node, name, level, kind=UPGRADE):
    with node.connect() as connection:
        updates = [{"name": name, "level": level, "type": kind}]
        return connection.call(UPDATE_FEATURES, updates=updates)


def set_level(cluster, name, level, kind=UPGRADE):
    """Waits until all controllers have registered, and then until all brokers know the level."""

    def attempt():
        response = update(cluster.live_brokers()[0], name, level, kind)
        assert response.error == Error.NONE or "not registered" in response.message, response
        return response.error == Error.NONE

    cluster.wait_for(f"{name} to change", attempt)
    cluster.wait_for(
        f"{name} to be {level} everywhere",
        lambda: all(levels_of(node).get(name, 0) == level for node in cluster.live_brokers()),
    )


def cordon(node, directories):
    configs = [{"name": "cordoned.log.dirs", "value": directories}]
    with node.connect() as connection:
        resources = [{"type": 4, "name": str(node.id), "configs": configs}]
        (result,) = connection.call(ALTER_CONFIGS, resources=resources).results
    return result.error


def quorum_leader(node):
    """As this controller sees it, or None."""
    with Connection(node.controller_port) as connection:
        response = connection.describe_quorum()
    partitions = [each for topic in response.topics for each in topic.partitions]
    return next((each.leader_id for each in partitions if not each.error), None)


class Ledger:
    """Writes to new topics, and checks that all earlier ones still hold what they were given."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.written = []

    def extend(self):
        """One topic led by each broker, whose write waits for all the others to copy it."""
        for node in self.cluster.brokers:
            topic = self.cluster.create_topic(leader=node)
            with self.cluster.leader(topic).connect() as connection:
                reply = connection.produce(topic, build([topic.name.encode()]), version=12)
            assert reply.error == Error.NONE
            self.written.append(topic)
        for topic in self.written:
            with self.cluster.leader(topic).connect() as connection:
                records = connection.fetch(topic, version=12).records
            assert values_of(records) == [topic.name.encode()]
