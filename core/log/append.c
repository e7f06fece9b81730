/* append.c: gives a batch its place in the log. Everything here happens in memory. */
#include "base/probe.h"
#include "log/store.h"

/* As in Kafka, age goes by the records' timestamps, so that replicas roll at the same offsets. */
static int64_t active_age_ms(const struct store *store, const struct batch *batch) {
    int64_t first_ms = store_active(store)->index.first_timestamp;
    if (first_ms >= 0) return saturating_add(batch->max_timestamp, -first_ms);
    return env_now_ms(store->env) - store->active_since_ms;
}

/* Only a rolled segment can be cleaned (KIP-354). */
static int64_t segment_age_max_ms(const struct topic_config *config) {
    bool compacts = (config->cleanup_policy & CLEANUP_COMPACT) != 0;
    return compacts ? MIN(config->segment_ms, config->max_compaction_lag_ms) : config->segment_ms;
}

static bool store_must_roll(const struct store *store, const struct batch *batch) {
    const struct topic_config *config = &store->log.config;
    const struct segment *active = store_active(store);
    if (active->size == 0) return false;
    return (int64_t)(active->size + batch->size) > MIN(config->segment_bytes, SEGMENT_SIZE_MAX) ||
           batch->last_offset - active->base_offset > INT32_MAX ||
           index_is_full(&active->index, config->segment_index_bytes) ||
           active_age_ms(store, batch) > segment_age_max_ms(config) - store->roll_jitter_ms;
}

/* The snapshot is taken before the batch that caused the roll is applied (KAFKA-6683). */
void store_roll(struct store *store) {
    producers_encode(store->producers, &store_active(store)->snapshot);
    PROBE(store->env, "log-rolled");
    store->sync_wanted = store->log.assigned_end;
    store_add_segment(store, store->log.assigned_end);
    log_debug(store->env, "%s: new segment at offset %" PRId64, store->directory,
              store->log.assigned_end);
}

static void store_append(struct store *store, struct buffer *buffer, const struct batch *batch) {
    struct log *log = &store->log;
    assert(batch->base_offset >= log->assigned_end && batch->bytes.size == batch->size);
    if (store_must_roll(store, batch)) {
        if (BUG(store->env, "snapshot-ahead-of-log"))
            producers_apply(store->producers, batch, false);
        store_roll(store);
    }

    struct segment *active = store_active(store);
    index_add(store->env, &active->index, batch, active->size, log->config.index_interval_bytes);
    active->index_is_dirty = true;
    if (batch->max_timestamp < 0) active->modified_ms = env_wall_ms(store->env);
    epochs_note(store->env, &store->epochs, batch, log->assigned_end);
    active->size += (uint32_t)batch->size;
    active->end_offset = log->assigned_end = batch->last_offset + 1;
    outcomes_note(store->env, &store->outcomes, producers_apply(store->producers, batch, false),
                  log->high_watermark);
    queue_push(store, buffer, batch->bytes);
    if (store->volume != NULL) volume_spend(store->volume, batch->size);
}

static bool store_refuses_appends(const struct store *store) {
    return store->volume != NULL && log_is_full(&store->log);
}

static bool epoch_would_fall(const struct log *log, int32_t epoch) {
    return epoch < log_epoch_at(log, log->assigned_end - 1);
}

enum kafka_error log_append_as_leader(struct log *log, struct buffer *buffer,
                                      const struct batch *batch, int32_t leader_epoch,
                                      struct log_appended *appended) {
    return log_append_transactional(log, buffer, batch, leader_epoch, (struct txn_permit){0},
                                    appended);
}

enum kafka_error log_append_transactional(struct log *log, struct buffer *buffer,
                                          const struct batch *batch, int32_t leader_epoch,
                                          struct txn_permit permit, struct log_appended *appended) {
    struct store *store = store_of(log);
    int64_t delta = batch->last_offset - batch->base_offset;
    *appended = (struct log_appended){.base_offset = -1, .last_offset = -1, .timestamp = -1};
    if (store->failed || delta >= INT64_MAX - log->assigned_end) return KAFKA_KAFKA_STORAGE_ERROR;
    if (log->is_frozen || log->is_unrecovered) return KAFKA_KAFKA_STORAGE_ERROR;
    if (epoch_would_fall(log, leader_epoch)) return KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (store->checkpoints != NULL && (int64_t)batch->size > log->config.segment_bytes)
        return KAFKA_RECORD_LIST_TOO_LARGE;
    enum kafka_error error =
        producers_check(store->producers, batch, permit, log->assigned_end, appended);
    if (store_refuses_appends(store) && !appended->duplicate) return KAFKA_KAFKA_STORAGE_ERROR;
    if (error != KAFKA_NONE || appended->duplicate) return error;

    struct batch stamped = *batch;
    stamped.base_offset = log->assigned_end;
    stamped.last_offset = log->assigned_end + delta;
    stamped.leader_epoch = leader_epoch;
    batch_stamp((uint8_t *)stamped.bytes.data, stamped.base_offset, leader_epoch);
    store_append(store, buffer, &stamped);
    *appended = (struct log_appended){.base_offset = stamped.base_offset,
                                      .last_offset = stamped.last_offset,
                                      .timestamp = stamped.max_timestamp};
    return KAFKA_NONE;
}

/* A leader's log has gaps if it was ever compacted. The batch must fit in a segment that starts at
 * our end. */
static bool batch_may_follow(const struct store *store, const struct batch *batch) {
    int64_t end = store->log.assigned_end;
    if (batch->base_offset == end) return true;
    return store->checkpoints != NULL && batch->base_offset > end &&
           batch->last_offset - end <= INT32_MAX;
}

enum status log_append_as_follower(struct log *log, struct buffer *buffer, struct bytes batches,
                                   int32_t leader_epoch) {
    struct store *store = store_of(log);
    if (store->failed) return STATUS_IO_ERROR;
    if (store_refuses_appends(store) && batches.size > 0) return STATUS_NO_SPACE;
    struct batch batch;
    enum status status;
    while ((status = batch_next(&batches, &batch)) == STATUS_OK) {
        if (batch.leader_epoch > leader_epoch && !BUG(store->env, "unfenced-fetch")) {
            PROBE(store->env, "log-batch-from-later-epoch");
            return STATUS_OK;
        }
        if (!batch_may_follow(store, &batch) || epoch_would_fall(log, batch.leader_epoch) ||
            !batch_crc_matches(&batch))
            return STATUS_MALFORMED;
        if (batch_is_transactional(&batch) && store->checkpoints == NULL) return STATUS_UNSUPPORTED;
        if (batch.base_offset > log->assigned_end) PROBE(store->env, "log-gap-copied");
        store_append(store, buffer, &batch);
    }
    return status == STATUS_CLOSED ? STATUS_OK : status;
}
