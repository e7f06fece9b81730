/* retention.c: finds the oldest segments that retention.bytes and retention.ms no longer keep, and
 * raises the start offset past them. Only whole segments below the high watermark go. */
#include "base/probe.h"
#include "log/upkeep.h"

enum { FIRST_CHECK_MS_MAX = 30 * 1000 };

static bool retention_may_take(const struct store *store, size_t number) {
    if (number == store->segments.count) return false;
    const struct segment *segment = store->segments.items[number];
    if (segment->end_offset == segment->base_offset) return false;
    return segment->end_offset <= store->log.high_watermark ||
           BUG(store->env, "retention-ignores-watermark");
}

/* The number of leading segments that are deleted already, or that the size limit does not need. */
static size_t retention_count_by_size(const struct store *store) {
    size_t count = store_segment_number(store, store->log.start_offset);
    if (store->log.config.retention_bytes < 0) return count;
    int64_t excess = -store->log.config.retention_bytes;
    for (size_t i = count; i < store->segments.count; i++) excess += store->segments.items[i]->size;
    while (retention_may_take(store, count) && store->segments.items[count]->size <= excess)
        excess -= store->segments.items[count++]->size;
    return count;
}

/* Adds those that are too old. False if the segments changed meanwhile. */
static bool retention_count_by_age(struct task *task, struct store *store, size_t *count) {
    for (; store->log.config.retention_ms >= 0 && retention_may_take(store, *count); ++*count) {
        struct segment *segment = store->segments.items[*count];
        if (!segment->peak_is_known &&
            (!upkeep_learn_times(task, store, segment) || !upkeep_may_go_on(task, store)))
            return false;
        int64_t age_ms = saturating_add(env_wall_ms(store->env), -segment_newest_ms(segment));
        if (store->log.config.retention_ms < 0 || age_ms <= store->log.config.retention_ms) break;
    }
    return true;
}

static void retention_visit(struct task *task, struct store *store) {
    struct log *log = &store->log;
    if ((log->config.cleanup_policy & CLEANUP_DELETE) == 0) return;
    size_t by_size = retention_count_by_size(store), count = by_size;
    if (!retention_count_by_age(task, store, &count) || count == 0) return;

    int64_t start = store->segments.items[count - 1]->end_offset;
    if (count == store->segments.count) {
        /* The lock's holder may be cutting this very segment. The next check will do. */
        if (store->files_lock.held) return;
        PROBE(store->env, "log-retention-empties");
        store_roll(store);
    }
    if (start > log->start_offset)
        log_info(store->env, "%s: deleting the records below offset %" PRId64 ", for %s",
                 store->directory, start, count > by_size ? "retention.ms" : "retention.bytes");
    log_raise_start(log, start);
    store_trim_soon(store);
}

/* A crash may have left segments below the start, whatever the policy. */
static void retention_sweep(struct task *task, struct store *store) {
    if (store_segment_number(store, store->log.start_offset) > 0) store_trim_soon(store);
    retention_visit(task, store);
}

void retention_run(struct task *task, void *argument) {
    const struct upkeep *upkeep = argument;
    int64_t interval_ms = upkeep->config->log_retention_check_interval_ms;
    for (int64_t wait_ms = MIN(interval_ms, FIRST_CHECK_MS_MAX);
         task_sleep(task, wait_ms) == STATUS_OK; wait_ms = interval_ms)
        upkeep_visit_all(task, upkeep, retention_sweep);
}
