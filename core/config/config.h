/* config.h: the settings of a node, checked and complete. A field has the name of Kafka's key, with
 * underscores for dots. Nothing changes after config_load, except in the copy to which a node
 * applies dynamic settings (dynamic.h). */
#pragma once

#include "base/arena.h"
#include "config/topic_config.h"

enum {
    CONFIG_LISTENERS_MAX = 16,
    CONFIG_VOTERS_MAX = 32,
    CONFIG_NAME_MAX = 255,      /* Of a host, a listener or a rack. */
    CONFIG_DIRECTORY_MAX = 600, /* Leaves room in a path for any partition and its files. */
};

struct endpoint {
    const char *name; /* Upper case. */
    const char *host; /* Without brackets. To listen on "" is to listen on every interface. */
    uint16_t port;    /* 0 stands for the port that the listener of this name is given. */
};

struct endpoint_array {
    ARRAY_FIELDS(struct endpoint);
};

/* Read through listener.h. */
struct listener_protocol {
    const char *listener;
    int protocol;
};

struct listener_setting {
    const char *key, *value;
};

struct voter {
    int32_t id;
    const char *host;
    uint16_t port; /* 0 only for a sole voter: the port that its controller listener is given. */
};

/* These three follow the order of their settings' choices. */
enum assignor { ASSIGNOR_UNIFORM, ASSIGNOR_RANGE, ASSIGNOR_COUNT };
enum { PROTOCOL_CLASSIC = 1, PROTOCOL_CONSUMER = 2 };
enum { MIGRATION_UPGRADE = 1, MIGRATION_DOWNGRADE = 2 };

enum { CONFIG_LOG_DIRS_MAX = 64 };

struct config {
    int32_t node_id;
    bool is_broker, is_controller;
    const char *broker_rack;                       /* Or NULL. */
    ARRAY(const char *) log_dirs;                  /* Never empty, and no two are the same. */
    const char *log_dir, *metadata_log_dir;        /* `log_dir` is the first of them. */
    bool log_dir_is_cordoned[CONFIG_LOG_DIRS_MAX]; /* See cordon.h. */
    int64_t klamm_disk_reserve_bytes, replica_alter_log_dirs_io_max_bytes_per_second;

    struct endpoint_array listeners;
    /* One for each listener that is not a controller's, always with a host. */
    struct endpoint_array advertised_listeners;
    /* Never empty. The first is the one that the voters' addresses belong to. */
    ARRAY(const char *) controller_listener_names;
    const char *inter_broker_listener_name; /* NULL on a node that is no broker. */
    /* The static voters, which count until the metadata log names others. */
    ARRAY(struct voter) voters;
    bool has_implied_voter; /* No other controller is named, so `voters` is this node alone. */
    ARRAY(struct voter) bootstrap_servers; /* With ids from -2 down. */
    /* How a controller is reached, in the order of controller_listener_names. */
    struct endpoint_array controller_endpoints;
    bool controller_quorum_auto_join_enable;

    int64_t controller_quorum_election_timeout_ms, controller_quorum_fetch_timeout_ms;
    int64_t controller_quorum_election_backoff_max_ms;
    int64_t controller_quorum_request_timeout_ms, controller_quorum_retry_backoff_ms;
    int64_t metadata_log_segment_bytes, metadata_log_segment_ms;
    int64_t metadata_log_max_record_bytes_between_snapshots;
    int64_t metadata_log_max_snapshot_interval_ms;                   /* 0 turns it off. */
    int64_t metadata_max_retention_bytes, metadata_max_retention_ms; /* Negative: no limit. */
    int64_t metadata_max_idle_interval_ms;                           /* 0 turns it off. */

    int64_t broker_heartbeat_interval_ms, broker_session_timeout_ms;
    int64_t initial_broker_registration_timeout_ms;
    bool controlled_shutdown_enable;

    bool auto_create_topics_enable, delete_topic_enable, auto_leader_rebalance_enable;
    int64_t num_partitions, default_replication_factor;
    int64_t leader_imbalance_check_interval_seconds;

    int64_t replica_lag_time_max_ms;
    int64_t replica_fetch_wait_max_ms, replica_fetch_backoff_ms, replica_socket_timeout_ms;
    int64_t replica_fetch_min_bytes, replica_fetch_max_bytes, replica_fetch_response_max_bytes;
    int64_t replica_high_watermark_checkpoint_interval_ms;
    int64_t leader_replication_throttled_rate, follower_replication_throttled_rate;
    bool selects_replica_by_rack; /* replica.selector.class */

    int64_t request_timeout_ms;
    int64_t connections_max_idle_ms; /* Negative: no limit. */
    int64_t socket_request_max_bytes;
    int64_t queued_max_request_bytes; /* Not positive: the node chooses. */
    int64_t klamm_queued_max_reply_bytes;
    int64_t max_connections, max_connections_per_ip, max_connection_creation_rate;
    int64_t fetch_max_bytes, max_incremental_fetch_session_cache_slots;
    int64_t max_request_partition_size_limit;
    int64_t num_io_threads;      /* 0 when not set: the backend chooses. */
    int64_t num_network_threads; /* The same. */

    int64_t log_flush_offset_checkpoint_interval_ms;
    int64_t log_retention_check_interval_ms;
    bool log_cleaner_enable;
    int64_t log_cleaner_backoff_ms, log_cleaner_dedupe_buffer_size;
    int64_t producer_id_expiration_ms, producer_id_expiration_check_interval_ms;
    struct topic_config topic_defaults;

    int64_t group_min_session_timeout_ms, group_max_session_timeout_ms;
    int64_t group_initial_rebalance_delay_ms, group_max_size;
    int64_t group_coordinator_rebalance_protocols; /* PROTOCOL_ bits. */
    int64_t group_consumer_session_timeout_ms, group_consumer_heartbeat_interval_ms;
    int64_t group_consumer_min_session_timeout_ms, group_consumer_max_session_timeout_ms;
    int64_t group_consumer_min_heartbeat_interval_ms, group_consumer_max_heartbeat_interval_ms;
    int64_t group_consumer_max_size;
    int64_t group_consumer_assignors;        /* One bit for each. */
    int64_t group_consumer_migration_policy; /* MIGRATION_ bits. */
    int64_t offset_metadata_max_bytes, offsets_commit_timeout_ms, offsets_load_buffer_size;
    int64_t offsets_retention_minutes, offsets_retention_check_interval_ms;
    int64_t offsets_topic_num_partitions, offsets_topic_segment_bytes;
    int64_t offsets_topic_replication_factor; /* 0 when not set: it depends on the cluster. */
    enum assignor group_consumer_default_assignor;

    bool has_authorizer, allow_everyone_if_no_acl_found; /* The rest is in listener.h. */
    int64_t quota_window_num, quota_window_size_seconds;
    int64_t controller_quota_window_num, controller_quota_window_size_seconds;

    int64_t transaction_max_timeout_ms, transactional_id_expiration_ms;
    int64_t transaction_remove_expired_transaction_cleanup_interval_ms;
    int64_t transaction_state_log_num_partitions, transaction_state_log_segment_bytes;
    int64_t transaction_state_log_min_isr, transaction_state_log_load_buffer_size;
    int64_t transaction_state_log_replication_factor; /* 0 when not set, as for the offsets. */

    enum log_level klamm_log_level;
    enum log_format klamm_log_format;
    bool klamm_log_requests;
    struct endpoint klamm_metrics_listener; /* Its host is NULL if there is none. */
    int64_t klamm_open_files_max;           /* Segment and index files kept open at once. */
    bool klamm_allow_small_segments;
    int64_t klamm_scrub_interval_ms, klamm_scrub_bytes_per_second;

    /* Private. */
    const char **given; /* For each row of the table, the value that the node was given, or NULL. */
    ARRAY(struct listener_protocol) listener_protocols;
    ARRAY(struct listener_setting) listener_settings;
    struct arena arena;
};

/* Zeroed memory is no file and no overrides: a lone node on 127.0.0.1:9092. */
struct config_source {
    const char *file_name; /* For messages. */
    struct bytes text;
    const char *const *environment; /* As environ, or NULL. Its settings beat the file. */
    const char *const *overrides;   /* Each "KEY=VALUE", without escapes. They beat both. */
    size_t override_count;
    const char *host_name; /* Advertised for a listener without a host. NULL means localhost. */

    /* If set, it is told of each refusal of a single setting, and loading goes on without that. */
    void (*on_refusal)(void *context, const struct config_error *error);
    void *context;
};

/* Borrows nothing from `source`. Logs what it ignores and what it doubts. NULL, with the reason in
 * `error`, if the node must not start. */
struct config *config_load(struct env *env, const struct config_source *source,
                           struct config_error *error);
/* Ignores NULL. */
void config_free(struct config *config);

bool config_is_controller_listener(const struct config *config, const char *name);
/* Each gives NULL if there is none. */
const struct endpoint *config_advertised_listener(const struct config *config, const char *name);
const struct voter *config_voter(const struct config *config, int32_t id);

/* host:port, [host]:port or :port. `host` is a view into `text`. */
bool config_parse_address(struct bytes text, struct bytes *host, uint16_t *port);
/* "", 0.0.0.0, :: and their other spellings: good to listen on, useless to connect to. */
bool config_is_wildcard(const char *host);

/* Broker, controller and only voter at once. */
static inline bool config_is_lone(const struct config *config) {
    return config->is_broker && config->is_controller && config->voters.count == 1;
}
