/* swap.c: exchanges segments for the one that cleaning has made of them, under Kafka's file names.
 *
 *     BASE.log.cleaned   being written; a restart removes it
 *     BASE.log.swap      complete and synced; a restart removes the segments that it spans
 *     BASE.log           in place */
#include "base/probe.h"
#include "log/scan.h"

static bool swap_rename(struct task *task, struct store *store, int64_t base_offset,
                        const char *suffix, const char *new_suffix) {
    struct path path = store_path(store, base_offset, suffix);
    enum status status =
        fs_rename(task, path.text, store_path(store, base_offset, new_suffix).text);
    return store_check(store, status, "rename", path.text) && store_sync_directory(task, store);
}

/* Readers of the old segments are told to start again, and ranges keep their files open. Nobody
 * opens the new one by name, since its file is open and pinned. */
static struct segments swap_in_memory(struct store *store, struct segment *cleaned) {
    struct segments old = {0};
    size_t first = store_segment_number(store, cleaned->base_offset);
    cleaned->modified_ms = INT64_MIN;
    for (size_t i = first; store->segments.items[i]->base_offset < cleaned->end_offset; i++) {
        cleaned->modified_ms = MAX(cleaned->modified_ms, store->segments.items[i]->modified_ms);
        *ARRAY_PUSH(store->env, old) = store->segments.items[i];
    }
    cleaned->cache = store->cache;
    cleaned->written_size = cleaned->size;
    cleaned->exists = cleaned->name_is_durable = cleaned->sealed = cleaned->index_is_dirty = true;
    ARRAY_FREE(store->env, cleaned->index.recent);
    store->segments.items[first] = cleaned;
    ARRAY_REMOVE(store->segments, first + 1, old.count - 1);
    store->generation++;
    return old;
}

static bool swap_remove_snapshots(struct task *task, struct store *store,
                                  const struct segment *cleaned) {
    for (size_t i = store->snapshots.count; i-- > 0;) {
        int64_t offset = store->snapshots.items[i];
        if (offset <= cleaned->base_offset || offset >= cleaned->end_offset) continue;
        ARRAY_REMOVE(store->snapshots, i, 1);
        if (!store_unlink(task, store, store_path(store, offset, ".snapshot").text)) return false;
    }
    return true;
}

bool swap_commit(struct task *task, struct store *store, struct segment *cleaned) {
    assert(store->files_lock.held && cleaned->end_offset <= store->sealed_end);
    if (!swap_rename(task, store, cleaned->base_offset, ".log.cleaned", ".log.swap")) return false;

    struct segments old = swap_in_memory(store, cleaned);
    bool removed = true;
    FOR_EACH (slot, old) {
        int64_t base = (*slot)->base_offset;
        segment_drop(*slot);
        removed = removed && store_unlink_index(task, store, base) &&
                  store_unlink(task, store, store_path(store, base, ".log").text);
    }
    ARRAY_FREE(store->env, old);
    return removed && swap_remove_snapshots(task, store, cleaned) &&
           store_sync_directory(task, store) &&
           (store_save_index(task, store, cleaned) || !store->failed) &&
           swap_rename(task, store, cleaned->base_offset, ".log.swap", ".log");
}

/* Checks every batch of a ".swap" file, and finds where they end. */
static bool swap_measure(struct task *task, struct store *store, const struct io_entry *entry,
                         int64_t base_offset, int64_t *end_offset) {
    /* A scan needs a segment of the log, which has no other yet. */
    struct segment *segment = store_add_segment(store, base_offset);
    memory_free(store->env, segment->path);
    segment->path = string_format(store->env, "%s/%s", store->directory, entry->name);
    segment->written_size = (uint32_t)MIN(entry->size, (uint64_t)SEGMENT_SIZE_MAX);

    struct scan scan = scan_begin(task, store, segment, SCAN_WINDOW_LARGE);
    struct replay replay = {.end_offset = INT64_MAX, .index = &segment->index, .epoch = -1};
    enum status status = scan_replay(&scan, &replay);
    if (status == STATUS_MALFORMED)
        store_report_damage(store, segment->path, scan.position, scan.offset);
    *end_offset = scan.offset;
    scan_end(&scan);
    store->segments.count = 0;
    segment_drop(segment);
    return status == STATUS_OK;
}

static bool swap_finish(struct task *task, struct store *store, const struct io_listing *listing,
                        int64_t base_offset, int64_t end_offset) {
    PROBE(store->env, "log-swap-recovered");
    log_info(store->env, "%s: finishing the compaction of offsets [%" PRId64 ", %" PRId64 ")",
             store->directory, base_offset, end_offset);
    for (size_t i = 0; i < listing->count; i++) {
        int64_t offset = 0;
        enum file_kind kind = file_kind_of(&listing->entries[i], &offset);
        bool is_inside = offset > base_offset && offset < end_offset;
        bool is_old = kind == FILE_SNAPSHOT ? is_inside
                                            : (kind == FILE_SEGMENT || kind == FILE_INDEX) &&
                                                  (is_inside || offset == base_offset);
        struct path path = path_format("%s/%s", store->directory, listing->entries[i].name);
        if (is_old && !store_unlink(task, store, path.text)) return false;
    }
    return store_sync_directory(task, store) &&
           swap_rename(task, store, base_offset, ".log.swap", ".log");
}

bool swap_recover(struct task *task, struct store *store, const struct io_listing *listing) {
    /* Apache Kafka may split a segment into several, and renames the first of them last. */
    bool is_committed = true;
    for (size_t i = 0; i < listing->count; i++) {
        const struct io_entry *entry = &listing->entries[i];
        int64_t base_offset = 0, end_offset = 0;
        enum file_kind kind = file_kind_of(entry, &base_offset);
        is_committed &= kind != FILE_CLEANED;
        if (kind != FILE_SWAP) continue;
        bool done = is_committed ? swap_measure(task, store, entry, base_offset, &end_offset) &&
                                       swap_finish(task, store, listing, base_offset, end_offset)
                                 : store_unlink(task, store,
                                                store_path(store, base_offset, ".log.swap").text) &&
                                       store_sync_directory(task, store);
        if (!done) return false;
    }
    return true;
}
