/* topic_config.h: the settings of one topic, under Kafka's names. Flat, so it can be copied. */
#pragma once

#include "base/env.h"

/* Why a setting was refused: a whole sentence, for an operator or a client. */
struct config_error {
    char text[LOG_LINE_MAX];
};

enum cleanup_policy { CLEANUP_DELETE = 1, CLEANUP_COMPACT = 2 };

/* The others are an enum codec, plus one. */
enum { COMPRESSION_TYPE_PRODUCER = 0 };

enum { RATIO_WHOLE = 1000000 };

struct topic_config {
    int64_t segment_bytes, segment_ms, segment_jitter_ms, segment_index_bytes;
    int64_t index_interval_bytes;
    int64_t flush_messages, flush_ms; /* INT64_MAX means never. */
    int64_t max_message_bytes;
    int64_t min_insync_replicas;
    int64_t message_timestamp_before_max_ms, message_timestamp_after_max_ms;
    int32_t cleanup_policy;                /* Either, both or neither of the two. */
    int64_t retention_ms, retention_bytes; /* Negative: no limit. */
    int64_t delete_retention_ms, min_compaction_lag_ms, max_compaction_lag_ms;
    int64_t min_cleanable_dirty_ratio; /* In parts of RATIO_WHOLE. */
    int32_t compression_type;
    int64_t compression_gzip_level, compression_lz4_level, compression_zstd_level;
    bool log_append_time;
    bool unclean_leader_election_enable;

    bool allow_small_segments; /* The node's klamm.allow.small.segments, not a topic setting. */
};

/* Kafka's defaults. A node's own are in config->topic_defaults. */
struct topic_config topic_config_default(void);

/* Applies one of a topic's own settings. For an unknown key, a bad or null value, or one that klamm
 * cannot honour, it changes nothing and explains, for INVALID_CONFIG. */
bool topic_config_set(struct topic_config *config, struct bytes key, struct bytes value,
                      struct config_error *error);

/* The same for a cluster-wide default, which has a broker's name, such as log.segment.bytes. */
bool topic_config_set_default(struct topic_config *config, struct bytes key, struct bytes value,
                              struct config_error *error);

/* Checks the settings against each other, once all have been applied. */
bool topic_config_check(const struct topic_config *config, struct config_error *error);
