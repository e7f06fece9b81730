"""What the tests of feature levels and of mixed releases share."""

from harness.messages import CREATE_TOPICS, Api, Error
from harness.records import build, values_of
from harness.secure import CREATE_ACLS
from harness.wire import only_partition

METADATA_VERSION = "metadata.version"
ELR_VERSION = "eligible.leader.replicas.version"
UPGRADE, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE = 1, 2, 3
INVALID_UPDATE_VERSION, CONTROLLER_ID_NOT_REGISTERED = 95, 136
# What Kafka has and klamm lacks. 4.0 has neither.
LACKING = ("--feature", "share.version=0", "--feature", "streams.version=0")
# So small that every node soon starts from a snapshot, and is sent one when it is behind.
MANY_SNAPSHOTS = {"metadata.log.max.record.bytes.between.snapshots": 1500}
# For cold JVMs on a busy machine.
PATIENT = MANY_SNAPSHOTS | {
    "broker.session.timeout.ms": 12000,
    "broker.heartbeat.interval.ms": 1000,
    "controller.quorum.fetch.timeout.ms": 6000,
    "controller.quorum.election.timeout.ms": 3000,
}
WITH_ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}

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

UNREGISTER_CONTROLLER = Api(
    "UnregisterController",
    key=94,
    versions=(0, 0),
    flexible_from=0,
    layout="""
    id int32

    throttle_time_ms int32
    error int16
    message string
    """,
)

DESCRIBE_LOG_DIRS = Api(
    "DescribeLogDirs",
    key=35,
    versions=(5, 5),
    flexible_from=2,
    layout="""
    topics []string

    throttle_time_ms int32
    error int16
    results []struct
      error int16
      path string
      topics []string
      total_bytes int64
      usable_bytes int64
      is_cordoned bool
    """,
)

MOVE_REPLICA = Api(
    "AlterReplicaLogDirs",
    key=34,
    versions=(1, 1),
    flexible_from=2,
    layout="""
    directories []struct
      path string
      topics []struct
        name string
        partitions []int32

    throttle_time_ms int32
    topics []struct
      name string
      partitions []struct
        index int32
        error int16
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


def newest_snapshot(node):
    """The offset at which it ends, or 0."""
    return max((int(path.name[:20]) for path in node.data.glob("*/*-*.checkpoint")), default=0)


def await_own_snapshot(cluster, controller, inherited):
    """Until the only voter has written a snapshot beyond the one that it started with."""
    cluster.wait_for(
        f"a snapshot by {controller.implementation.name}",
        lambda: newest_snapshot(controller) > inherited,
    )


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


# These two run against klamm, and in release_matrix.py against Kafka, which is their oracle.


def check_rules_of_levels(cluster):
    """For one combined node WITH_ACLS, at metadata.version 22."""
    (node,) = cluster.nodes
    topic = cluster.create_topic()

    def is_refused(name, level, kind=UPGRADE):
        return update(node, name, level, kind).error == INVALID_UPDATE_VERSION

    def deny_range(hosts):
        acl = {"type": 2, "name": topic.name, "principal": "User:*", "operation": 2}
        acls = [acl | {"host": "*"}, acl | {"host": hosts, "permission": 2}]
        with node.connect() as connection:
            return connection.call(CREATE_ACLS, acls=acls).results[1].error

    def is_readable():
        with node.connect() as connection:
            return connection.describe(topic.name, 12).error == Error.NONE

    def unregister(controller_id):
        with node.connect() as connection:
            return connection.call(UNREGISTER_CONTROLLER, id=controller_id).error

    assert is_refused(ELR_VERSION, 1)
    assert is_refused(METADATA_VERSION, 23, SAFE_DOWNGRADE)
    assert is_refused(METADATA_VERSION, 34)
    set_level(cluster, METADATA_VERSION, 29)
    set_level(cluster, ELR_VERSION, 1)
    assert cordon(node, "*") == Error.INVALID_CONFIG
    assert is_refused(METADATA_VERSION, 23)
    assert is_refused(METADATA_VERSION, 22, UNSAFE_DOWNGRADE)
    set_level(cluster, METADATA_VERSION, 23, SAFE_DOWNGRADE)

    set_level(cluster, METADATA_VERSION, 31)
    assert deny_range("127.0.0.0/8") == Error.UNSUPPORTED_VERSION
    assert is_refused(METADATA_VERSION, 29, SAFE_DOWNGRADE)
    set_level(cluster, METADATA_VERSION, 30, SAFE_DOWNGRADE)

    set_level(cluster, METADATA_VERSION, 33)
    assert is_refused(METADATA_VERSION, 32, SAFE_DOWNGRADE)
    assert deny_range("127.0.0.0/33") == Error.INVALID_REQUEST
    assert is_readable()
    assert deny_range("127.0.0.0/8") == Error.NONE
    cluster.wait_for("the denial", lambda: not is_readable())
    assert unregister(node.id) == Error.INVALID_REQUEST
    assert unregister(9) == CONTROLLER_ID_NOT_REGISTERED


def check_cordons(cluster, node):
    """For the only broker, which has a second directory, at metadata.version 30 or later."""
    second = node.directory / "second"

    def cordoned():
        with node.connect() as connection:
            results = connection.call(DESCRIBE_LOG_DIRS).results
        return {each.path for each in results if each.is_cordoned}

    def creation_error(**topic):
        with node.connect() as connection:
            topics = [{"name": "unborn", **topic}]
            reply = connection.call(CREATE_TOPICS, topics=topics, validate_only=True)
        return reply.topics[0].error

    assert cordon(node, "/nowhere") == Error.INVALID_REQUEST
    assert cordon(node, str(second)) == Error.NONE
    cluster.wait_for("the cordon", lambda: cordoned() == {str(second)})
    topic = cluster.create_topic(partitions=4)
    assert len(list(node.data.glob(f"{topic.name}-*"))) == 4
    with node.connect() as connection:
        move = {"path": str(second), "topics": [{"name": topic.name, "partitions": [0]}]}
        reply = only_partition(connection.call(MOVE_REPLICA, directories=[move]))
    assert reply.error == Error.INVALID_REPLICA_ASSIGNMENT

    assert cordon(node, "*") == Error.NONE
    cluster.wait_for("no room", lambda: creation_error() == Error.INVALID_REPLICATION_FACTOR)
    by_hand = [{"index": 0, "replicas": [node.id]}]
    assert creation_error(assignments=by_hand) == Error.INVALID_REPLICA_ASSIGNMENT
    assert cordon(node, "") == Error.NONE
    cluster.wait_for("room", lambda: creation_error() == Error.NONE)
