/* start.c: raises a log's start offset, and removes the segments that fall below it. The checkpoint
 * is durable before any file goes, if there is space for it, and files go oldest first, so that a
 * crash leaves no hole. */
#include "base/probe.h"
#include "log/checkpoints.h"

/* A segment's file is made by its first write, but a log must never be left with none. This may
 * race with that write, so it does not truncate. */
static bool store_ensure_active_file(struct task *task, struct store *store) {
    struct segment *active = store_active(store);
    if (active->name_is_durable || active->base_offset > store->log.start_offset) return true;
    io_handle file;
    enum status status = fs_open(task, active->path, IO_OPEN_WRITE | IO_OPEN_CREATE, &file, NULL);
    fs_close(store->env, &file);
    if (status == STATUS_NO_SPACE) return true; /* Then the last sealed segment stays. */
    if (!store_check(store, status, "create", active->path) || !store_sync_directory(task, store))
        return false;
    active->name_is_durable = true;
    return true;
}

/* A sealed segment is followed by a snapshot, which keeps the producers of its records known. */
static void store_remove_head(struct task *task, struct store *store) {
    struct segments removed = {0};
    for (size_t i = 0; i + 1 < store->segments.count; i++) {
        const struct segment *next = store->segments.items[i + 1];
        if (next->base_offset > MIN(store->log.start_offset, store->sealed_end)) break;
        if (!next->name_is_durable) break;
        *ARRAY_PUSH(store->env, removed) = store->segments.items[i];
    }
    if (removed.count == 0) return;
    ARRAY_REMOVE(store->segments, 0, removed.count);
    outcomes_trim(&store->outcomes, store->log.start_offset, INT64_MAX);
    store->generation++;

    int64_t first = store->segments.items[0]->base_offset;
    if (!store_remove_segments(task, store, &removed)) return;
    epochs_trim_start(&store->epochs, first);
    store_prune_snapshots(task, store, first, INT64_MAX);
}

/* A full disk leaves synced_start where it is, and is no failure. */
static bool store_save_start(struct task *task, struct store *store) {
    struct log *log = &store->log;
    if (log->synced_start == log->start_offset) return true;
    if (store->checkpoints == NULL || BUG(store->env, "start-offset-not-saved") ||
        checkpoints_save(task, store->checkpoints))
        log->synced_start = log->start_offset;
    return !store->failed;
}

static void store_trim(struct task *task, struct store *store) {
    struct log *log = &store->log;
    if (store->start_wanted >= log->synced_end) log_flush(task, log);
    task_lock(task, &store->files_lock);
    log->start_offset = MAX(log->start_offset, MIN(store->start_wanted, log->synced_end));
    log->high_watermark = MAX(log->high_watermark, log->start_offset);
    if (log->start_offset == log->assigned_end && BUG(store->env, "forget-emptied-producers"))
        producers_expire(store->producers, INT64_MAX);
    /* The cleaner could never finish if its segments kept going; it asks again at its end. */
    if (seal_below(task, store, log->start_offset) && store_save_start(task, store) &&
        store_ensure_active_file(task, store) && !store->is_being_cleaned)
        store_remove_head(task, store);
    /* On a full disk the files have gone first, which may have made room for the checkpoint. */
    if (!store->failed) store_save_start(task, store);
    task_unlock(&store->files_lock);
}

static void trimmer_run(struct task *task, void *argument) {
    struct store *store = argument;
    task->lane = store->lane;
    while (store->trim_is_due && !store->failed && !task_is_cancelled(task)) {
        store->trim_is_due = false;
        store_trim(task, store);
        if (store->log.on_progress != NULL) store->log.on_progress(store->log.owner);
        task_yield(task); /* Lets a waiter have the lock. */
    }
}

void store_trim_soon(struct store *store) {
    store->trim_is_due = true;
    if (task_group_is_empty(&store->trimmer) && !store->upkeep_is_over)
        task_spawn(store->env, &store->trimmer, trimmer_run, store);
}

/* Whether that is news. */
static bool store_want_start(struct store *store, int64_t offset) {
    offset = MIN(offset, store->log.written_end);
    if (offset <= MAX(store->start_wanted, store->log.start_offset)) return false;
    store->start_wanted = offset;
    return true;
}

void log_raise_start(struct log *log, int64_t offset) {
    if (store_want_start(store_of(log), offset)) store_trim_soon(store_of(log));
}

bool log_start_is_rising(const struct log *log) {
    return store_of(log)->start_wanted > log->synced_start;
}

void log_delete_before(struct task *task, struct log *log, int64_t offset) {
    store_want_start(store_of(log), offset);
    store_trim(task, store_of(log));
}
