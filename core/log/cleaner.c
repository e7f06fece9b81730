/* cleaner.c: decides which log to compact next, and how far. One is cleaned at a time.
 *
 *     | clean | dirty and cleanable | active, unstable, unsealed or too young |
 *             clean_end             limit */
#include "base/probe.h"
#include "log/upkeep.h"

struct need {
    bool is_due;
    int64_t end_offset;
    int64_t dirty_ratio; /* In parts of RATIO_WHOLE. */
};

static bool store_is_compacted(const struct store *store) {
    return (store->log.config.cleanup_policy & CLEANUP_COMPACT) != 0 && !store->is_uncleanable &&
           !store->log.is_moving;
}

static int64_t store_dirty_offset(const struct store *store) {
    return MAX(store->clean_end, store->log.start_offset);
}

/* A record may displace another only once neither a truncation nor a power loss can take it, and
 * its transaction has ended. */
static size_t store_count_settled(const struct store *store) {
    bool heeds_watermark = !BUG(store->env, "clean-above-watermark");
    return store_segment_number(
        store,
        MIN(store->sealed_end, heeds_watermark ? log_stable_offset(&store->log) : INT64_MAX));
}

/* Reads the timestamps that the lag settings need. */
static void cleaner_survey(struct task *task, struct store *store) {
    const struct topic_config *config = &store->log.config;
    if (!store_is_compacted(store)) return;
    for (size_t i = store_segment_number(store, store_dirty_offset(store));
         i < store_count_settled(store) && upkeep_may_go_on(task, store); i++) {
        struct segment *segment = store->segments.items[i];
        bool lacks_peak = config->min_compaction_lag_ms > 0 && !segment->peak_is_known;
        bool lacks_first = config->max_compaction_lag_ms != FOREVER &&
                           segment->index.first_timestamp == NO_TIMESTAMP;
        if ((lacks_peak || lacks_first) && !upkeep_learn_times(task, store, segment)) return;
    }
}

static bool segment_is_too_young(const struct store *store, const struct segment *segment) {
    int64_t lag_ms = store->log.config.min_compaction_lag_ms;
    if (lag_ms == 0 || BUG(store->env, "ignore-compaction-lag")) return false;
    return !segment->peak_is_known ||
           segment_newest_ms(segment) > saturating_add(env_wall_ms(store->env), -lag_ms);
}

static bool segment_is_overdue(const struct store *store, const struct segment *segment) {
    int64_t first_ms = segment->index.first_timestamp;
    return first_ms >= 0 && saturating_add(first_ms, store->log.config.max_compaction_lag_ms) <
                                env_wall_ms(store->env);
}

/* Tombstones must go even if nothing more is written (KIP-534). */
static bool store_has_due_tombstones(const struct store *store, int64_t end_offset) {
    if (store_keeps_tombstones(store) || BUG(store->env, "horizon-waits-for-dirt")) return false;
    int64_t now_ms = env_wall_ms(store->env);
    FOR_EACH (segment, store->segments) {
        if ((*segment)->base_offset >= end_offset) break;
        if ((*segment)->horizon_ms <= now_ms) return true;
    }
    return false;
}

/* Rounded up, so that any dirt at all is above a ratio of 0. */
static int64_t ratio_of(int64_t part, int64_t whole) {
    for (; whole > INT64_MAX / 2 / RATIO_WHOLE; whole /= 2) part -= part / 2;
    int64_t ratio = (part * RATIO_WHOLE + whole - 1) / whole;
    return MIN(ratio, RATIO_WHOLE);
}

static struct need store_need(const struct store *store) {
    int64_t dirty_offset = store_dirty_offset(store);
    size_t first_dirty = store_segment_number(store, dirty_offset);
    size_t settled = store_count_settled(store), count = 0;
    int64_t clean_size = 0, dirty_size = 0;
    bool is_overdue = false;
    for (; count < settled; count++) {
        const struct segment *segment = store->segments.items[count];
        if (count < first_dirty) {
            clean_size += segment->size;
            continue;
        }
        if (segment_is_too_young(store, segment)) break;
        dirty_size += segment->size;
        is_overdue |= segment_is_overdue(store, segment);
    }

    int64_t limit = store->segments.items[count]->base_offset;
    if (dirty_size > 0) {
        int64_t ratio = ratio_of(dirty_size, clean_size + dirty_size);
        if (is_overdue || ratio > store->log.config.min_cleanable_dirty_ratio)
            return (struct need){true, limit, ratio};
    }
    int64_t clean_end = MIN(store->clean_end, limit);
    return (struct need){clean_end > store->log.start_offset &&
                             store_has_due_tombstones(store, clean_end),
                         clean_end, 0};
}

/* Whether there may be more to do at once. */
static bool cleaner_clean_dirtiest(struct task *task, const struct upkeep *upkeep) {
    struct store *dirtiest = NULL;
    struct need most = {.dirty_ratio = -1};
    LIST_FOR_EACH (struct log, log, upkeep->logs, link) {
        struct store *store = store_of(log);
        if (!store->is_configured || !store_is_compacted(store) || !upkeep_may_go_on(task, store))
            continue;
        struct need need = store_need(store);
        if (!need.is_due || need.dirty_ratio <= most.dirty_ratio) continue;
        dirtiest = store;
        most = need;
    }
    if (dirtiest == NULL) return false;

    upkeep_enter(dirtiest);
    bool finished = store_clean(task, dirtiest, most.end_offset,
                                (size_t)upkeep->config->log_cleaner_dedupe_buffer_size);
    upkeep_leave(dirtiest);
    return finished;
}

void cleaner_run(struct task *task, void *argument) {
    const struct upkeep *upkeep = argument;
    const struct config *config = upkeep->config;
    for (bool busy = false;
         task_sleep(task, busy ? 0 : MAX(config->log_cleaner_backoff_ms, 1)) == STATUS_OK;) {
        upkeep_visit_all(task, upkeep, cleaner_survey);
        busy = cleaner_clean_dirtiest(task, upkeep);
    }
}
