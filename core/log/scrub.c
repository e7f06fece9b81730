/* scrub.c: reads all of a log at a limited rate, so that damage is found while other replicas still
 * have what it destroyed. */
#include "log/holes.h"

#include "base/probe.h"
#include "log/upkeep.h"

enum { FIRST_PASS_MS_MAX = 30 * 1000, NAP_MS_MAX = 100 };

struct scrub {
    struct scan scan;
    struct scrub_pace *pace;
    uint64_t truncations;

    struct index saved; /* As its files have it. The batches must bear out every entry. */
    size_t offset_count, time_count;
    int64_t peak_ms;
    bool index_is_sound;
};

static bool scrub_may_go_on(const struct task *task, const struct store *store) {
    return !task_is_cancelled(task) && !store->upkeep_is_over && !store->failed &&
           !store->log.is_unrecovered;
}

/* In short naps, since a log cannot be closed while it is being scrubbed. */
static void scrub_pay(struct scrub *scrub, size_t size) {
    struct scrub_pace *pace = scrub->pace;
    if (pace->bytes_per_second == 0) return;
    pace->unpaid_size += (int64_t)size;
    int64_t nap_size = MAX(pace->bytes_per_second / (1000 / NAP_MS_MAX), 1);
    for (; pace->unpaid_size >= nap_size && scrub_may_go_on(scrub->scan.task, scrub->scan.store);
         pace->unpaid_size -= nap_size)
        task_sleep(scrub->scan.task, NAP_MS_MAX);
}

static void scrub_check_entries(struct scrub *scrub, const struct batch *batch) {
    const struct index *saved = &scrub->saved;
    uint32_t delta = (uint32_t)(batch->last_offset - saved->base_offset);
    if (scrub->offset_count < saved->offsets.count) {
        struct offset_entry entry = saved->offsets.items[scrub->offset_count];
        scrub->offset_count += entry.delta == delta && entry.position == scrub->scan.position;
    }
    if (scrub->time_count < saved->times.count) {
        struct time_entry entry = saved->times.items[scrub->time_count];
        scrub->time_count += entry.delta == delta && entry.timestamp == batch->max_timestamp;
    }
    scrub->peak_ms = MAX(scrub->peak_ms, batch->max_timestamp);
}

/* Other segments may come and go during a nap. */
static bool scrub_keep_place(struct scrub *scrub) {
    struct scan *scan = &scrub->scan;
    scan->generation = scan->store->generation;
    return scrub_may_go_on(scan->task, scan->store) && scan->segment->cache != NULL &&
           scan->store->truncations == scrub->truncations;
}

static enum status scrub_walk(struct scrub *scrub, int64_t end_offset) {
    struct scan *scan = &scrub->scan;
    enum status status = scan_open_file(scan);
    while (status == STATUS_OK || status == STATUS_CANCELLED) {
        if (!scrub_keep_place(scrub)) return STATUS_CANCELLED;
        struct batch batch;
        status = scan_open_file(scan);
        if (status == STATUS_OK) status = scan_peek_whole(scan, &batch);
        if (status != STATUS_OK) continue;
        if (batch.last_offset >= end_offset) return STATUS_MALFORMED;
        scrub_check_entries(scrub, &batch);
        scan_skip(scan, &batch);
        scrub_pay(scrub, batch.size);
    }
    return status == STATUS_CLOSED && scan->offset >= end_offset ? STATUS_OK : status;
}

static enum status scrub_replace_index(struct scrub *scrub) {
    struct scan *scan = &scrub->scan;
    struct segment *segment = scan->segment;
    if (scrub->index_is_sound && scrub->offset_count == scrub->saved.offsets.count &&
        scrub->time_count == scrub->saved.times.count &&
        scrub->peak_ms == scrub->saved.peak.timestamp)
        return STATUS_OK;
    PROBE(segment->env, "scrub-rebuilt-an-index");
    segment->env->meters.indexes_rebuilt++;
    log_warn(segment->env, "The indexes of %s are missing or damaged; rebuilding them.",
             segment->path);
    index_unload(segment->env, &segment->index);
    segment->index_is_loaded = segment->index_is_dirty = false;
    scan->generation = ++scan->store->generation; /* Its readers start again. */
    enum status status = segment_survey(scan->task, scan->store, segment);
    segment->index_is_dirty |= status == STATUS_OK;
    return status == STATUS_OK ? scan_save_index(scan) : status;
}

/* False if it was overtaken. */
static bool scrub_segment(struct task *task, struct store *store, struct segment *segment,
                          struct scrub_pace *pace) {
    struct scrub scrub = {.scan = scan_begin(task, store, segment, SCAN_WINDOW_LARGE),
                          .pace = pace,
                          .truncations = store->truncations,
                          .saved = index_make(segment->base_offset),
                          .peak_ms = NO_TIMESTAMP};
    int64_t end_offset = MIN(segment->end_offset, store->log.written_end);
    /* Under the lock the files may be those of a segment that is being exchanged. */
    bool has_index = segment->sealed && !store->files_lock.held;
    enum status status = has_index ? scan_read_index(&scrub.scan, &scrub.saved) : STATUS_OK;
    scrub.index_is_sound = status == STATUS_OK;
    if (status == STATUS_OK || status == STATUS_MALFORMED)
        status = scan_require(&scrub.scan, scrub_walk(&scrub, end_offset));
    if (status == STATUS_OK && has_index && !store->files_lock.held)
        status = scrub_replace_index(&scrub);
    index_unload(store->env, &scrub.saved);
    scan_end(&scrub.scan);
    return status != STATUS_CANCELLED;
}

static bool segment_needs_scrub(const struct segment *segment, const struct scrub_pace *pace) {
    if (segment->holes.count > 0 || (!segment->sealed && segment->written_size == 0)) return false;
    return !pace->skips_trusted || segment->checked_size < segment->own_position ||
           segment->written_size == 0;
}

void log_scrub(struct task *task, struct log *log, struct scrub_pace *pace) {
    struct store *store = store_of(log);
    int64_t offset = 0, end_offset = log->written_end;
    while (scrub_may_go_on(task, store) && offset < MIN(end_offset, log->written_end)) {
        struct segment *segment = store_segment(store, offset);
        int64_t next = MAX(segment->end_offset, offset + 1);
        if (!segment_needs_scrub(segment, pace) || scrub_segment(task, store, segment, pace))
            offset = next;
    }
    /* A filler lies below the start, even if the file that said so has been lost. */
    if (store->filler_end > log->start_offset && scrub_may_go_on(task, store))
        log_delete_before(task, log, store->filler_end);
    store->filler_end = 0;
}

bool scrub_await_pass(struct task *task, const struct config *config, bool is_first,
                      struct scrub_pace *pace) {
    int64_t interval_ms = config->klamm_scrub_interval_ms;
    *pace = (struct scrub_pace){config->klamm_scrub_bytes_per_second, .skips_trusted = is_first};
    return interval_ms > 0 && task_sleep(task, is_first ? MIN(interval_ms, FIRST_PASS_MS_MAX)
                                                        : interval_ms) == STATUS_OK;
}

void scrubber_run(struct task *task, void *argument) {
    const struct upkeep *upkeep = argument;
    struct scrub_pace pace;
    for (bool is_first = true; scrub_await_pass(task, upkeep->config, is_first, &pace);
         is_first = false) {
        for (struct list_link *link = upkeep->logs->first; link != NULL && !task_is_cancelled(task);
             link = link->next) {
            struct log *log = LIST_ELEMENT(link, struct log, link);
            if (log->is_future || !scrub_may_go_on(task, store_of(log))) continue;
            upkeep_enter(store_of(log));
            log_scrub(task, log, &pace);
            task_yield(task);
            upkeep_leave(store_of(log));
        }
    }
}
