/* store.c: the life of a log in memory, and the questions that it answers without the disk. */
#include "log/holes.h"

enum { OWN_CACHE_COUNT_MAX = 16 };

struct store *store_create(struct task *task, struct segment_cache *cache, const char *parent,
                           struct bytes topic, int32_t partition,
                           const struct topic_config *config) {
    struct env *env = task->env;
    struct store *store = MEMORY_NEW(env, struct store);
    store->env = env;
    store->lane = task->lane;
    store->log.topic = string_copy(env, topic);
    store->log.partition = partition;
    store->log.config = *config;
    store->directory = string_format(env, "%s/%s-%" PRId32, parent, store->log.topic, partition);
    store->doubtful_offset = INT64_MAX;
    store->own_cache.count_max = OWN_CACHE_COUNT_MAX;
    store->cache = cache != NULL ? cache : &store->own_cache;
    return store;
}

void store_drop_segments(struct store *store) {
    FOR_EACH (segment, store->segments) segment_drop(*segment);
    ARRAY_FREE(store->env, store->segments);
    store->generation++;
}

void store_free(struct task *task, struct store *store) {
    struct env *env = store->env;
    task_group_stop(task, &store->trimmer);
    queue_stop(task, store);
    task_group_stop(task, &store->rewinder);
    task_group_stop(task, &store->sealer);
    store_drop_segments(store);
    ARRAY_FREE(env, store->epochs);
    ARRAY_FREE(env, store->snapshots);
    producers_free(store->producers);
    outcomes_free(env, &store->outcomes);
    memory_free(env, store->directory);
    memory_free(env, (char *)store->log.topic);
    memory_free(env, store);
}

size_t store_segment_number(const struct store *store, int64_t offset) {
    size_t low = 0, high = store->segments.count - 1;
    if (store->segments.items[high]->base_offset <= offset) return high;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (store->segments.items[middle]->base_offset <= offset) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

static void store_draw_jitter(struct store *store) {
    int64_t bound_ms = MIN(store->log.config.segment_jitter_ms, store->log.config.segment_ms);
    store->roll_jitter_ms =
        bound_ms > 0 ? (int64_t)env_random_below(store->env, (uint64_t)bound_ms) : 0;
}

struct segment *store_add_segment(struct store *store, int64_t base_offset) {
    struct segment *segment =
        segment_create(store->env, store->cache, store->directory, base_offset);
    *ARRAY_PUSH(store->env, store->segments) = segment;
    store->active_since_ms = env_now_ms(store->env);
    store_draw_jitter(store);
    return segment;
}

struct segments store_detach_from(struct store *store, size_t number) {
    struct segments removed = {0};
    while (store->segments.count > number)
        *ARRAY_PUSH(store->env, removed) = store->segments.items[--store->segments.count];
    return removed;
}

void store_set_end(struct store *store, int64_t end_offset) {
    struct log *log = &store->log;
    assert(store->queue.count == 0 && !store->sync_op.pending);
    log->assigned_end = log->written_end = log->synced_end = store->sync_wanted = end_offset;
    log->start_offset = MIN(log->start_offset, end_offset);
    log->synced_start = MIN(log->synced_start, end_offset);
    store->start_wanted = MIN(store->start_wanted, end_offset);
    store->clean_end = MIN(store->clean_end, end_offset);
    log->high_watermark = MAX(log->start_offset, MIN(log->high_watermark, end_offset));
    epochs_trim_end(&store->epochs, end_offset);
    outcomes_trim(&store->outcomes, log->start_offset, end_offset);
    store->generation++;
    store->truncations++;
    if (log->is_damaged) store_count_holes(store);
}

bool log_is_full(const struct log *log) {
    const struct store *store = store_of(log);
    return store->lacks_space || (store->volume != NULL && store->volume->is_full);
}

bool log_has_failed(const struct log *log) {
    return store_of(log)->failed;
}

bool log_check(struct log *log, enum status status, const char *action) {
    return store_check(store_of(log), status, action, store_of(log)->directory);
}

uint64_t log_size(const struct log *log) {
    uint64_t size = 0;
    FOR_EACH (segment, store_of(log)->segments) size += (*segment)->size;
    return size;
}

int64_t log_recent_timestamp(const struct log *log) {
    const struct segments *segments = &store_of(log)->segments;
    for (size_t i = segments->count; i-- > 0 && segments->items[i]->peak_is_known;)
        if (segments->items[i]->index.peak.timestamp >= 0)
            return segments->items[i]->index.peak.timestamp;
    return NO_TIMESTAMP;
}

void log_set_config(struct log *log, const struct topic_config *config) {
    log->config = *config;
    store_of(log)->is_configured = true;
    store_draw_jitter(store_of(log));
    timer_stop(&store_of(log)->flush_timer);
    queue_advance(store_of(log));
}

int32_t log_last_epoch(const struct log *log) {
    return epochs_at(&store_of(log)->epochs, INT64_MAX);
}

void log_start_epoch(struct log *log, int32_t epoch) {
    struct store *store = store_of(log);
    /* An epoch that holds records is never displaced; appends in a lower one are refused. */
    if (epoch < log_epoch_at(log, log->assigned_end - 1)) return;
    epochs_assign(store->env, &store->epochs, epoch, log->assigned_end);
}

struct epoch_end log_epoch_end(const struct log *log, int32_t epoch) {
    return epochs_end(&store_of(log)->epochs, epoch, log->assigned_end);
}

int32_t log_epoch_at(const struct log *log, int64_t offset) {
    return epochs_at(&store_of(log)->epochs, offset);
}

static bool store_claim_directory(struct task *task, struct store *store, struct uuid topic_id) {
    enum status status;
    do status = fs_make_directories(task, store->directory);
    while (fs_await_space(task, status, store->directory));
    if (!store_check(store, status, "create", store->directory)) return false;
    if (!store_load_topic_id(task, store)) return false;
    if (uuid_is_zero(store->log.topic_id)) return store_save_topic_id(task, store, topic_id);
    if (uuid_equal(store->log.topic_id, topic_id)) return true;
    env_fail(store->env,
             "%s belongs to topic id %s, not %s. Check that this is the right directory.",
             store->directory, uuid_format(store->log.topic_id).text, uuid_format(topic_id).text);
    return false;
}

struct log *log_open_alone(struct task *task, const char *parent, const char *topic,
                           int32_t partition, struct uuid topic_id,
                           const struct topic_config *config) {
    struct store *store =
        store_create(task, NULL, parent, bytes_of_string(topic), partition, config);
    struct recovery_hints hints = {.trusts_snapshots = true};
    if (store_claim_directory(task, store, topic_id) &&
        store_load_own_checkpoint(task, store, &hints) && store_recover(task, store, hints))
        return &store->log;
    store_free(task, store);
    return NULL;
}

void log_close(struct task *task, struct log *log) {
    log->on_progress = NULL;
    seal_for_close(task, store_of(log));
    store_free(task, store_of(log));
}
