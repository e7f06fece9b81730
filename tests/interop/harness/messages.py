"""The client APIs under test, over the versions that Kafka 4.2 serves, and their error codes."""

from enum import IntEnum

from .schema import parse


class Error(IntEnum):
    UNKNOWN_SERVER_ERROR = -1
    NONE = 0
    OFFSET_OUT_OF_RANGE = 1
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    LEADER_NOT_AVAILABLE = 5
    NOT_LEADER_OR_FOLLOWER = 6
    REQUEST_TIMED_OUT = 7
    MESSAGE_TOO_LARGE = 10
    INVALID_TOPIC_EXCEPTION = 17
    NOT_ENOUGH_REPLICAS = 19
    INVALID_REQUIRED_ACKS = 21
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_VERSION = 35
    TOPIC_ALREADY_EXISTS = 36
    INVALID_PARTITIONS = 37
    INVALID_REPLICATION_FACTOR = 38
    INVALID_REPLICA_ASSIGNMENT = 39
    INVALID_CONFIG = 40
    INVALID_REQUEST = 42
    POLICY_VIOLATION = 44
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    INVALID_PRODUCER_EPOCH = 47
    KAFKA_STORAGE_ERROR = 56
    FETCH_SESSION_ID_NOT_FOUND = 70
    INVALID_FETCH_SESSION_EPOCH = 71
    FENCED_LEADER_EPOCH = 74
    UNKNOWN_LEADER_EPOCH = 75
    UNSUPPORTED_COMPRESSION_TYPE = 76
    INVALID_RECORD = 87
    UNKNOWN_TOPIC_ID = 100
    DUPLICATE_VOTER = 126
    VOTER_NOT_FOUND = 127


class Api:
    def __init__(
        self, name: str, key: int, versions: tuple[int, int], flexible_from: int, layout: str
    ) -> None:
        """`layout` describes the request, then an empty line, then the response."""
        self.name = name
        self.key = key
        self.versions = range(versions[0], versions[1] + 1)
        self.flexible_from = flexible_from
        self.request, self.response = (parse(part) for part in layout.split("\n\n"))

    def __repr__(self) -> str:
        return self.name


PRODUCE = Api(
    "Produce",
    key=0,
    versions=(3, 13),
    flexible_from=9,
    layout="""
    transactional_id string default=null
    acks int16 default=-1
    timeout_ms int32 default=30000
    topics []struct
      name string 0-12
      topic_id uuid 13+
      partitions []struct
        index int32
        records bytes

    topics []struct
      name string 0-12
      topic_id uuid 13+
      partitions []struct
        index int32
        error int16
        base_offset int64
        log_append_time_ms int64
        log_start_offset int64 5+
        record_errors []struct 8+
          batch_index int32
          message string
        message string 8+
        current_leader struct tag=0
          leader_id int32
          leader_epoch int32
    throttle_time_ms int32
    node_endpoints []struct tag=0
      node_id int32
      host string
      port int32
      rack string
    """,
)

FETCH = Api(
    "Fetch",
    key=1,
    versions=(4, 18),
    flexible_from=12,
    layout="""
    replica_id int32 0-14 default=-1
    max_wait_ms int32
    min_bytes int32 default=1
    max_bytes int32 default=52428800
    isolation_level int8
    session_id int32 7+
    session_epoch int32 7+ default=-1
    topics []struct
      name string 0-12
      topic_id uuid 13+
      partitions []struct
        index int32
        current_leader_epoch int32 9+ default=-1
        offset int64
        last_fetched_epoch int32 12+ default=-1
        log_start_offset int64 5+ default=-1
        max_bytes int32 default=1048576
    forgotten_topics []struct 7+
      name string 7-12
      topic_id uuid 13+
      partitions []int32
    rack string 11+

    throttle_time_ms int32
    error int16 7+
    session_id int32 7+
    topics []struct
      name string 0-12
      topic_id uuid 13+
      partitions []struct
        index int32
        error int16
        high_watermark int64
        last_stable_offset int64
        log_start_offset int64 5+
        aborted_transactions []struct
          producer_id int64
          first_offset int64
        preferred_read_replica int32 11+
        records bytes
        diverging_epoch struct tag=0
          epoch int32
          end_offset int64
        current_leader struct tag=1
          leader_id int32
          leader_epoch int32
    node_endpoints []struct tag=0
      node_id int32
      host string
      port int32
      rack string
    """,
)

LIST_OFFSETS = Api(
    "ListOffsets",
    key=2,
    versions=(1, 11),
    flexible_from=6,
    layout="""
    replica_id int32 default=-1
    isolation_level int8 2+
    topics []struct
      name string
      partitions []struct
        index int32
        current_leader_epoch int32 4+ default=-1
        timestamp int64
    timeout_ms int32 10+ default=30000

    throttle_time_ms int32 2+
    topics []struct
      name string
      partitions []struct
        index int32
        error int16
        timestamp int64
        offset int64
        leader_epoch int32 4+
    """,
)

METADATA = Api(
    "Metadata",
    key=3,
    versions=(0, 13),
    flexible_from=9,
    layout="""
    topics []struct
      topic_id uuid 10+
      name string default=null
    allow_auto_topic_creation bool 4+
    include_cluster_operations bool 8-10
    include_topic_operations bool 8+

    throttle_time_ms int32 3+
    brokers []struct
      node_id int32
      host string
      port int32
      rack string 1+
    cluster_id string 2+
    controller_id int32 1+
    topics []struct
      error int16
      name string
      topic_id uuid 10+
      is_internal bool 1+
      partitions []struct
        error int16
        index int32
        leader_id int32
        leader_epoch int32 7+
        replicas []int32
        isr []int32
        offline_replicas []int32 5+
      topic_operations int32 8+
    cluster_operations int32 8-10
    error int16 13+
    """,
)

API_VERSIONS = Api(
    "ApiVersions",
    key=18,
    versions=(0, 4),
    flexible_from=3,
    layout="""
    software_name string 3+
    software_version string 3+

    error int16
    apis []struct
      key int16
      min_version int16
      max_version int16
    throttle_time_ms int32 1+
    """,
)

CREATE_TOPICS = Api(
    "CreateTopics",
    key=19,
    versions=(2, 7),
    flexible_from=5,
    layout="""
    topics []struct
      name string
      partition_count int32 default=-1
      replication_factor int16 default=-1
      assignments []struct
        index int32
        replicas []int32
      configs []struct
        name string
        value string
    timeout_ms int32 default=30000
    validate_only bool

    throttle_time_ms int32
    topics []struct
      name string
      topic_id uuid 7+
      error int16
      message string
      partition_count int32 5+
      replication_factor int16 5+
      configs []struct 5+
        name string
        value string
        read_only bool
        source int8
        is_sensitive bool
    """,
)

DELETE_TOPICS = Api(
    "DeleteTopics",
    key=20,
    versions=(1, 6),
    flexible_from=4,
    layout="""
    topics []struct 6+
      name string default=null
      topic_id uuid
    names []string 0-5
    timeout_ms int32 default=30000

    throttle_time_ms int32
    topics []struct
      name string
      topic_id uuid 6+
      error int16
      message string 5+
    """,
)

DELETE_RECORDS = Api(
    "DeleteRecords",
    key=21,
    versions=(0, 2),
    flexible_from=2,
    layout="""
    topics []struct
      name string
      partitions []struct
        index int32
        offset int64
    timeout_ms int32 default=30000

    throttle_time_ms int32
    topics []struct
      name string
      partitions []struct
        index int32
        low_watermark int64
        error int16
    """,
)

INIT_PRODUCER_ID = Api(
    "InitProducerId",
    key=22,
    versions=(0, 5),
    flexible_from=2,
    layout="""
    transactional_id string default=null
    transaction_timeout_ms int32 default=60000
    producer_id int64 3+ default=-1
    producer_epoch int16 3+ default=-1

    throttle_time_ms int32
    error int16
    producer_id int64
    producer_epoch int16
    """,
)

OFFSET_FOR_LEADER_EPOCH = Api(
    "OffsetForLeaderEpoch",
    key=23,
    versions=(2, 4),
    flexible_from=4,
    layout="""
    replica_id int32 3+ default=-1
    topics []struct
      name string
      partitions []struct
        index int32
        current_leader_epoch int32 default=-1
        leader_epoch int32

    throttle_time_ms int32
    topics []struct
      name string
      partitions []struct
        error int16
        index int32
        leader_epoch int32
        end_offset int64
    """,
)

DESCRIBE_QUORUM = Api(
    "DescribeQuorum",
    key=55,
    versions=(0, 2),
    flexible_from=0,
    layout="""
    topics []struct
      name string
      partitions []struct
        index int32

    error int16
    message string 2+
    topics []struct
      name string
      partitions []struct
        index int32
        error int16
        message string 2+
        leader_id int32
        leader_epoch int32
        high_watermark int64
        voters []struct
          replica_id int32
          directory_id uuid 2+
          log_end_offset int64
          last_fetch_timestamp int64 1+
          last_caught_up_timestamp int64 1+
        observers []struct
          replica_id int32
          directory_id uuid 2+
          log_end_offset int64
          last_fetch_timestamp int64 1+
          last_caught_up_timestamp int64 1+
    nodes []struct 2+
      node_id int32
      listeners []struct
        name string
        host string
        port uint16
    """,
)

ADD_RAFT_VOTER = Api(
    "AddRaftVoter",
    key=80,
    versions=(0, 1),
    flexible_from=0,
    layout="""
    cluster_id string
    timeout_ms int32
    voter_id int32
    directory_id uuid
    listeners []struct
      name string
      host string
      port uint16
    ack_when_committed bool 1+

    throttle_time_ms int32
    error int16
    message string
    """,
)

REMOVE_RAFT_VOTER = Api(
    "RemoveRaftVoter",
    key=81,
    versions=(0, 0),
    flexible_from=0,
    layout="""
    cluster_id string
    voter_id int32
    directory_id uuid

    throttle_time_ms int32
    error int16
    message string
    """,
)

DESCRIBE_CLUSTER = Api(
    "DescribeCluster",
    key=60,
    versions=(0, 2),
    flexible_from=0,
    layout="""
    include_cluster_operations bool
    endpoint_type int8 1+ default=1
    include_fenced_brokers bool 2+

    throttle_time_ms int32
    error int16
    message string
    endpoint_type int8 1+
    cluster_id string
    controller_id int32
    brokers []struct
      node_id int32
      host string
      port int32
      rack string
      is_fenced bool 2+
    cluster_operations int32
    """,
)

APIS = (
    PRODUCE,
    FETCH,
    LIST_OFFSETS,
    METADATA,
    API_VERSIONS,
    CREATE_TOPICS,
    DELETE_TOPICS,
    DELETE_RECORDS,
    INIT_PRODUCER_ID,
    OFFSET_FOR_LEADER_EPOCH,
    DESCRIBE_QUORUM,
    DESCRIBE_CLUSTER,
)
