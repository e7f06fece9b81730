/* quarantine.c: a log whose recovery has met damage. Producer state cannot be replayed across a
 * hole, so such a log is only laid out for reading, with no file changed, until it can be
 * recovered. */
#include "log/holes.h"

#include "base/probe.h"

/* A segment's indexes go before it does, or with it. So only at the two ends of a log, where
 * segments are removed, can a crash leave an index behind. Names sort by offset. */
bool listing_misses_segment(const struct store *store, const struct io_listing *listing,
                            size_t number, const struct recovery_hints *hints) {
    int64_t offset = 0, next = INT64_MAX;
    const struct io_entry *entry = &listing->entries[number];
    if (file_kind_of(entry, &offset) != FILE_INDEX || strstr(entry->name, ".txn") != NULL)
        return false;
    if (store->segments.count > 0 && store_active(store)->base_offset == offset) return false;
    while (++number < listing->count)
        if (file_kind_of(&listing->entries[number], &next) == FILE_SEGMENT) break;
    if (number == listing->count) next = INT64_MAX;
    /* A log on its own knows where it started only once it has saved a recovery point. */
    bool start_is_known = store->checkpoints != NULL || hints->high_watermark > 0;
    return next != offset && next > hints->start_offset && offset < hints->recovery_point &&
           (start_is_known || store->segments.count > 0);
}

bool store_quarantine(struct task *task, struct store *store, const struct recovery_hints *hints,
                      int64_t offset) {
    struct log *log = &store->log;
    int64_t synced_end = store->doubtful_offset;
    struct segment *active = store_active(store);
    active->end_offset = MAX(active->base_offset, synced_end);
    store->sealed_end = active->base_offset;
    log->start_offset = MAX(hints->start_offset, store->segments.items[0]->base_offset);
    log->synced_start = log->start_offset;
    log->high_watermark = hints->high_watermark;
    log->is_unrecovered = true;
    store_set_end(store, synced_end);

    for (size_t i = store_segment_number(store, offset); i < store->segments.count; i++) {
        struct segment *segment = store->segments.items[i];
        if (segment->base_offset >= synced_end) break;
        if (segment_survey(task, store, segment) != STATUS_OK) return false;
    }
    PROBE(store->env, "log-unrecovered");
    store_count_holes(store);
    struct log_hole hole;
    return log_first_hole(log, &hole);
}

void store_recover_again(struct task *task, struct store *store) {
    struct log *log = &store->log;
    struct recovery_hints hints = {.recovery_point = log->synced_end,
                                   .start_offset = log->start_offset,
                                   .high_watermark = log->high_watermark,
                                   .clean_end = store->clean_end};
    task_group_stop(task, &store->trimmer);
    task_group_stop(task, &store->sealer);
    store->is_recovering_again = log->is_unrecovered = log->is_damaged = true;
    store_drop_segments(store);
    store->snapshots.count = store->epochs.count = 0;
    outcomes_free(store->env, &store->outcomes);
    store_recover(task, store, hints);
    if (store->segments.count == 0) store_add_segment(store, log->start_offset);
    store_count_holes(store);
}

void log_give_up_before(struct task *task, struct log *log, int64_t offset) {
    if (!log->is_unrecovered) {
        log_delete_before(task, log, offset);
    } else if (offset > log->start_offset) {
        log->start_offset = MIN(offset, log->written_end);
        log->high_watermark = MAX(log->high_watermark, log->start_offset);
    }
}

/* A cut lowers the recovery point before it removes anything. A crash in between would leave damage
 * that only the recovery point exposes, such as a wrong epoch, to be believed. So the batch at
 * which the log will end is first made one that no recovery accepts. */
static bool segment_break_at(struct task *task, struct store *store, struct segment *segment,
                             uint32_t position) {
    static const uint8_t no_magic = 0;
    struct scan scan = scan_begin(task, store, segment, 0);
    task_lock(task, &store->files_lock);
    scan.generation = ++store->generation;
    segment_revoke_ranges(segment, position);
    if (segment->cache != NULL && (segment->exists || store_restore_file(task, store, segment)) &&
        scan_open_file(&scan) == STATUS_OK) {
        enum status status =
            fs_write(task, segment->file, position + BATCH_MAGIC_AT, BYTES_OF(no_magic));
        if (status == STATUS_OK) status = fs_sync(task, segment->file);
        if (status != STATUS_NO_SPACE) store_check(store, status, "write", segment->path);
    }
    PROBE(store->env, "log-broken-before-a-cut");
    task_unlock(&store->files_lock);
    scan_end(&scan);
    return !store->failed;
}

void log_give_up_from_hole(struct task *task, struct log *log) {
    struct store *store = store_of(log);
    struct segment *segment;
    const struct hole *hole = store_hole(store, 0, &segment);
    if (hole == NULL) return;
    int64_t offset = hole->offset;
    if (!segment_break_at(task, store, segment, hole->position)) return;
    log_truncate(task, log, offset);
    /* The cut may have met an earlier hole, which a recovery would forget. */
    if (log->is_unrecovered && !store->failed && log->assigned_end <= offset)
        store_recover_again(task, store);
}

void log_give_up_all(struct task *task, struct log *log, int64_t start_offset) {
    struct store *store = store_of(log);
    log_drain(task, log);
    if (!segment_break_at(task, store, store->segments.items[0], 0)) return;
    log_reset(task, log, start_offset);
    if (log->is_unrecovered && !store->failed) store_recover_again(task, store);
}
