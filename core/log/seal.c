/* seal.c: once a rolled segment is synced, saves what lets a later start skip it: its indexes, the
 * leader epochs and, last, the producer snapshot (KAFKA-9892). Appends never wait for this. */
#include "base/probe.h"
#include "log/store.h"

/* Segments that share one pair of directory syncs, and one turn at the lock. */
enum { SEAL_ROUND_MAX = 8 };

static bool segment_is_ready(const struct store *store, const struct segment *segment) {
    return segment != store_active(store) && segment->end_offset <= store->log.synced_end;
}

static bool seal_is_due(const struct store *store) {
    return !store->failed && !store->is_starved &&
           segment_is_ready(store, store_segment(store, store->sealed_end));
}

static void seal_finish(struct store *store, size_t number) {
    struct segment *segment = store->segments.items[number];
    segment_pin(segment);
    writer_free(&segment->snapshot);
    segment->sealed = true;
    segment_hold_for_writing(segment, false);
    store->sealed_end = segment->end_offset;
    segment_unpin(segment);
}

static bool seal_round(struct task *task, struct store *store) {
    size_t first = store_segment_number(store, store->sealed_end), end = first;
    while (end < first + SEAL_ROUND_MAX && segment_is_ready(store, store->segments.items[end]))
        end++;

    for (size_t i = first; i < end; i++)
        if (!store_save_index(task, store, store->segments.items[i])) return false;
    if (!store_save_epochs(task, store) || !store_sync_directory(task, store)) return false;
    for (size_t i = first; i < end; i++) {
        const struct segment *segment = store->segments.items[i];
        if (!store_save_snapshot(task, store, segment->end_offset,
                                 writer_bytes(&segment->snapshot)))
            return false;
    }
    if (!store_sync_directory(task, store)) return false;
    for (size_t i = first; i < end; i++) seal_finish(store, i);
    return true;
}

static void seal_run(struct task *task, void *argument) {
    struct store *store = argument;
    task->lane = store->lane;
    while (!task_is_cancelled(task) && seal_is_due(store)) {
        if (BUGGIFY(store->env, "log-slow-seal"))
            task_sleep(task, (int64_t)env_random_below(store->env, 1000));
        task_lock(task, &store->files_lock);
        if (seal_is_due(store)) seal_round(task, store);
        task_unlock(&store->files_lock);
        task_yield(task); /* Lets a waiter have the lock. */
    }
}

void seal_soon(struct store *store) {
    if (task_group_is_empty(&store->sealer) && seal_is_due(store))
        task_spawn(store->env, &store->sealer, seal_run, store);
}

bool seal_below(struct task *task, struct store *store, int64_t offset) {
    assert(store->files_lock.held);
    while (store->sealed_end < offset && seal_is_due(store)) seal_round(task, store);
    return !store->failed;
}

static bool seal_active(struct task *task, struct store *store) {
    struct segment *active = store_active(store);
    bool has_snapshot = active->size == 0 || (store->snapshots.count > 0 &&
                                              ARRAY_LAST(store->snapshots) == active->end_offset);
    if (has_snapshot && !active->index_is_dirty && !store->epochs.dirty) return true;
    if (!store_save_index(task, store, active) || !store_save_epochs(task, store) ||
        !store_sync_directory(task, store))
        return false;
    if (has_snapshot) return true;

    struct writer snapshot = {.env = store->env};
    producers_encode(store->producers, &snapshot);
    bool saved = store_save_snapshot(task, store, active->end_offset, writer_bytes(&snapshot));
    writer_free(&snapshot);
    return saved && store_sync_directory(task, store);
}

bool seal_for_close(struct task *task, struct store *store) {
    if (store->log.is_unrecovered) return !store->failed;
    log_flush(task, &store->log);
    task_lock(task, &store->files_lock);
    store->is_starved = false;
    bool sealed =
        seal_below(task, store, INT64_MAX) && !store->is_starved && seal_active(task, store);
    task_unlock(&store->files_lock);
    return sealed;
}

/* Kafka believes the indexes of every segment before the one that holds the recovery point, so the
 * point stays inside the first that is not sealed. We believe the saved epochs below it. */
int64_t seal_recovery_point(const struct store *store) {
    if (store->log.is_unrecovered) return store->log.synced_end;
    int64_t epochs_end = MAX(epochs_saved_end(&store->epochs), store->sealed_end);
    int64_t point = MIN(store->log.synced_end, epochs_end);
    const struct segment *segment = store_segment(store, store->sealed_end);
    return segment == store_active(store) ? point : MIN(point, segment->end_offset - 1);
}
