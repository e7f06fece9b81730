/* truncate.c: removes batches from the end of a log, or all of them. Each operation changes the log
 * in memory in one step, so that readers never see it half done, and then brings the files into
 * line in an order that leaves a sound log wherever a crash strikes. */
#include "base/probe.h"
#include "log/checkpoints.h"
#include "log/holes.h"

/* Leaves nothing in flight, and takes the lock. */
static bool store_settle(struct task *task, struct store *store) {
    log_flush(task, &store->log);
    task_lock(task, &store->files_lock);
    return seal_below(task, store, INT64_MAX);
}

/* A recovery point above the cut would later pass a torn tail off as damage, and a watermark above
 * it would expose whatever is appended there. */
static bool store_lower_checkpoints(struct task *task, struct store *store, int64_t offset) {
    if (store->checkpointed_max <= offset) return true;
    PROBE(store->env, "log-checkpoint-lowered");
    if (store->checkpoints == NULL && !store_save_checkpoint(task, store)) return false;
    while (store->checkpoints != NULL && !checkpoints_save(task, store->checkpoints)) {
        enum status status = store->volume->is_offline ? STATUS_IO_ERROR : STATUS_NO_SPACE;
        if (!fs_await_space(task, status, store->volume->path))
            return store_check(store, status, "write the checkpoints in", store->volume->path);
    }
    store->checkpointed_max = offset;
    return true;
}

static struct segments store_revoke_from(struct store *store, size_t number) {
    struct segments removed = store_detach_from(store, number);
    FOR_EACH (segment, removed) segment_revoke_ranges(*segment, 0);
    return removed;
}

static void store_reset(struct task *task, struct store *store, int64_t start_offset) {
    log_info(store->env, "%s: dropping offsets [%" PRId64 ", %" PRId64 ") to start at %" PRId64,
             store->directory, store->log.start_offset, store->log.assigned_end, start_offset);
    PROBE(store->env, "log-begins-again");
    /* Without its first file, what a crash left of the log would pass for one that starts later. */
    struct segment *first = store->segments.items[0];
    if (!first->exists && first->holes.count > 0 && !store_restore_file(task, store, first)) return;
    struct segments removed = store_revoke_from(store, 0);
    store_add_segment(store, start_offset);
    store->sealed_end = store->log.start_offset = start_offset;
    store_set_end(store, start_offset);
    store->start_wanted = store->clean_end = 0;
    epochs_trim_end(&store->epochs, 0);
    producers_free(store->producers);
    store->producers = producers_create(store->env);

    store->resetting = true;
    bool ready = store_lower_checkpoints(task, store, 0) &&
                 store_prune_snapshots(task, store, 0, -1) && store_sync_directory(task, store);
    if (store_remove_segments(task, store, &removed) && ready) store_save_epochs(task, store);
    if (!store->failed) store_create_active_file(task, store);
    store->resetting = false;
    store->log.synced_start = start_offset;
}

/* What the log will be once it is cut. */
struct cut {
    size_t number; /* Of the segment that becomes the active one. */
    uint32_t size;
    int64_t end_offset, snapshot_offset;
    struct index index;
    struct producers *producers;
};

/* Producer state cannot be wound back, so it is replayed from a snapshot (KAFKA-6683). */
static bool cut_prepare(struct task *task, struct store *store, int64_t end_offset,
                        struct cut *cut) {
    cut->number = store_segment_number(store, end_offset);
    cut->snapshot_offset = end_offset;
    cut->producers = store_load_producers(task, store, &cut->snapshot_offset);
    struct replay replay = {.index = &cut->index,
                            .epoch = -1,
                            .producers = cut->producers,
                            .producers_offset = cut->snapshot_offset};

    for (size_t i = store_segment_number(store, cut->snapshot_offset); i <= cut->number; i++) {
        struct segment *segment = store->segments.items[i];
        index_unload(store->env, &cut->index);
        cut->index = index_make(segment->base_offset);
        replay.end_offset = MIN(end_offset, segment->end_offset);
        cut->size = 0;
        cut->end_offset = segment->base_offset;
        if (!segment->exists && segment->holes.count == 0) continue;
        struct scan scan = scan_begin(task, store, segment, SCAN_WINDOW_LARGE);
        enum status status = scan_replay(&scan, &replay);
        if (status == STATUS_OK && scan.offset < replay.end_offset &&
            scan.position == scan.end_position)
            status = STATUS_CLOSED;
        status = scan_require(&scan, status);
        cut->size = scan.position;
        cut->end_offset = index_end_offset(&cut->index);
        scan_end(&scan);
        if (status != STATUS_OK) return false;
    }
    return true;
}

static struct segments cut_apply(struct store *store, const struct cut *cut) {
    struct segment *active = store->segments.items[cut->number];
    segment_pin(active);
    segment_adopt_index(active, cut->index, true);
    active->size = active->written_size = cut->size;
    active->end_offset = cut->end_offset;
    active->sealed = false;
    writer_free(&active->snapshot);
    memset(active->bookmarks, 0, sizeof active->bookmarks);
    segment_revoke_ranges(active, cut->size);
    segment_unpin(active);

    struct segments removed = store_revoke_from(store, cut->number + 1);
    store->sealed_end = MIN(store->sealed_end, store_active(store)->base_offset);
    queue_discard(store);
    store_set_end(store, cut->end_offset);
    bool keeps_old = store->lacks_space && BUG(store->env, "full-disk-keeps-sequences");
    producers_free(keeps_old ? cut->producers : store->producers);
    if (!keeps_old) store->producers = cut->producers;
    return removed;
}

static void store_cut(struct task *task, struct store *store, int64_t end_offset) {
    struct cut cut = {0};
    bool is_ready = cut_prepare(task, store, end_offset, &cut);
    if (is_ready && cut.end_offset < cut.snapshot_offset) {
        /* The cut fell in a gap, and so did the snapshot. */
        producers_free(cut.producers);
        is_ready = cut_prepare(task, store, cut.end_offset, &cut);
    }
    if (!is_ready) {
        index_unload(store->env, &cut.index);
        producers_free(cut.producers);
        return;
    }
    log_info(store->env, "%s: truncating from offset %" PRId64 " to %" PRId64, store->directory,
             store->log.assigned_end, cut.end_offset);
    struct segments removed = cut_apply(store, &cut);
    store_lower_checkpoints(task, store, cut.end_offset);
    if (store_cut_files(task, store, cut.snapshot_offset, &removed)) store_save_epochs(task, store);
}

/* Nobody has seen the offsets that go, so a leader may give them out again in the same epoch. */
void store_rewind(struct task *task, void *argument) {
    struct store *store = argument;
    struct log *log = &store->log;
    PROBE(store->env, "log-appends-taken-back");
    queue_advance(store);
    while (!store->failed && !store->stopping &&
           (log->synced_end < log->written_end || store->sync_op.pending))
        signal_wait_surely(task, &store->progressed);

    task_lock(task, &store->files_lock);
    if (!store->failed && !store->stopping) store_cut(task, store, log->written_end);
    if (!store->stopping && log->assigned_end > log->written_end)
        store_check(store, STATUS_NO_SPACE, "write to the damaged log", store->directory);
    task_unlock(&store->files_lock);
    if (log->on_progress != NULL && !store->failed) log->on_progress(log->owner);
    store->lacks_space = false;
    signal_raise(&store->progressed);
}

void log_truncate(struct task *task, struct log *log, int64_t end_offset) {
    struct store *store = store_of(log);
    if (end_offset >= log->assigned_end) {
        log_drain(task, log);
        PROBE(store->env, "log-truncation-removes-nothing");
        if (!BUG(store->env, "keep-empty-epochs"))
            epochs_trim_end(&store->epochs, log->assigned_end);
        return;
    }
    if (store_settle(task, store)) {
        if (end_offset < log->start_offset) {
            store_reset(task, store, MAX(end_offset, 0));
        } else {
            store_cut(task, store, end_offset);
        }
    }
    task_unlock(&store->files_lock);
}

void log_reset(struct task *task, struct log *log, int64_t start_offset) {
    struct store *store = store_of(log);
    if (store_settle(task, store)) store_reset(task, store, MAX(start_offset, 0));
    task_unlock(&store->files_lock);
}
