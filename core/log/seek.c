/* seek.c: finds batches through a segment's index, which it loads, checks and mends. */
#include "base/probe.h"
#include "log/holes.h"

/* Moves to the entry's batch. STATUS_MALFORMED, without moving, if that is not where it says. */
static enum status scan_try_entry(struct scan *scan, struct offset_entry entry) {
    uint32_t position = scan->position;
    int64_t offset = scan->offset;
    scan->position = entry.position;
    scan->offset = OFFSET_UNKNOWN;
    struct batch batch;
    enum status status = scan_peek(scan, &batch);
    if (status == STATUS_OK && batch.last_offset == scan->segment->base_offset + entry.delta) {
        scan->offset = batch.base_offset;
        return STATUS_OK;
    }
    scan->position = position;
    scan->offset = offset;
    return status == STATUS_OK || status == STATUS_CLOSED ? STATUS_MALFORMED : status;
}

static enum status scan_walk_to(struct scan *scan, int64_t offset, struct batch *batch) {
    enum status status;
    while ((status = scan_peek(scan, batch)) == STATUS_OK && batch->last_offset < offset)
        scan_skip(scan, batch);
    return status;
}

static bool batch_matches(const struct batch *batch, int64_t base_offset, struct time_entry entry) {
    return batch->last_offset == base_offset + entry.delta &&
           batch->max_timestamp == entry.timestamp;
}

/* Starts again, at the last entry below `end_offset` of an index that is on trial. */
static enum status scan_restart_below(struct scan *scan, const struct index *index,
                                      int64_t end_offset) {
    size_t count = index_count_offsets(index, &index->offsets, end_offset, UINT64_MAX);
    scan_rewind(scan);
    return count > 0 ? scan_try_entry(scan, index->offsets.items[count - 1]) : STATUS_OK;
}

/* Lookups pass over a whole segment on the strength of its peak, so that is checked at once. */
static enum status scan_check_peak(struct scan *scan, const struct index *index) {
    if (index->times.count == 0) return STATUS_OK;
    int64_t offset = index->base_offset + index->peak.delta;
    struct batch batch;
    enum status status = scan_restart_below(scan, index, offset + 1);
    if (status == STATUS_OK) status = scan_walk_to(scan, offset, &batch);
    if (status != STATUS_OK) return status;
    return batch_matches(&batch, index->base_offset, index->peak) ? STATUS_OK : STATUS_MALFORMED;
}

/* Adds the batches from the scan's place on, which must take the segment to its very end. */
static enum status scan_index_rest(struct scan *scan, struct index *index) {
    struct replay replay = {.end_offset = scan->segment->end_offset, .index = index, .epoch = -1};
    enum status status = scan_replay(scan, &replay);
    bool whole = scan->offset == replay.end_offset && scan->position == scan->end_position;
    if (BUG(scan->store->env, "false-clean-marker")) whole = true;
    return status == STATUS_OK && !whole ? STATUS_MALFORMED : status;
}

enum status scan_read_index(struct scan *scan, struct index *index) {
    struct store *store = scan->store;
    const struct segment *segment = scan->segment;
    struct writer offsets = {.env = store->env}, times = {.env = store->env};
    struct path offsets_path = store_path(store, segment->base_offset, ".index");
    struct path times_path = store_path(store, segment->base_offset, ".timeindex");

    /* Every entry is smaller than the batch that it stands for. */
    enum status status = fs_read_file(scan->task, offsets_path.text, segment->size, &offsets);
    if (status == STATUS_OK)
        status = fs_read_file(scan->task, times_path.text, segment->size, &times);
    if (status == STATUS_NOT_FOUND || status == STATUS_TOO_LARGE) {
        status = STATUS_MALFORMED;
    } else if (!store_check(store, status, "read the indexes of", segment->path)) {
        status = STATUS_IO_ERROR;
    }
    if (scan->generation != store->generation) status = STATUS_CANCELLED;
    if (status == STATUS_OK &&
        !index_decode(store->env, index, writer_bytes(&offsets), writer_bytes(&times),
                      segment->end_offset, segment->size))
        status = STATUS_MALFORMED;
    writer_free(&offsets);
    writer_free(&times);
    return status;
}

enum status scan_load_index(struct scan *scan) {
    struct index index = index_make(scan->segment->base_offset);
    enum status status = scan_open_file(scan);
    if (status == STATUS_OK) status = scan_read_index(scan, &index);
    if (status == STATUS_OK) status = scan_check_peak(scan, &index);
    if (status == STATUS_OK) status = scan_restart_below(scan, &index, INT64_MAX);

    int64_t peak = index.peak.timestamp;
    if (status == STATUS_OK) status = scan_index_rest(scan, &index);
    if (status == STATUS_CLOSED || (status == STATUS_OK && index.peak.timestamp != peak))
        status = STATUS_MALFORMED;
    if (status == STATUS_OK) {
        segment_adopt_index(scan->segment, index, false);
    } else {
        index_unload(scan->store->env, &index);
    }
    scan_rewind(scan);
    return status;
}

/* It may be the segment that is at fault. */
static enum status scan_rebuild_index(struct scan *scan) {
    struct segment *segment = scan->segment;
    enum status status = segment_survey(scan->task, scan->store, segment);
    if (status != STATUS_OK || segment->holes.count > 0) return status;
    PROBE(segment->env, "log-index-rebuilt");
    log_warn(segment->env, "The indexes of %s are missing or damaged; rebuilding them.",
             segment->path);
    return STATUS_OK;
}

enum status scan_prepare(struct scan *scan) {
    struct segment *segment = scan->segment;
    enum status status = scan_open_file(scan);
    if (status != STATUS_OK || segment->index_is_loaded) return status;

    task_lock(scan->task, &segment->loading);
    if (scan->generation != scan->store->generation) {
        status = STATUS_CANCELLED;
    } else if (!segment->index_is_loaded) {
        status = scan_load_index(scan);
        if (status == STATUS_MALFORMED) status = scan_rebuild_index(scan);
    }
    task_unlock(&segment->loading);
    return status;
}

static void scan_note_bad_entry(struct scan *scan) {
    if (scan->segment->index_is_dirty) return;
    scan->segment->index_is_dirty = true;
    log_warn(scan->store->env, "An index of %s has a bad entry; mending it.", scan->segment->path);
}

enum status scan_jump(struct scan *scan, int64_t end_offset, uint64_t position_max) {
    struct index *index = &scan->segment->index;
    for (;;) {
        size_t count = index_count_offsets(index, &index->offsets, end_offset, position_max);
        if (count == 0) return STATUS_OK;
        struct offset_entry entry = index->offsets.items[count - 1];
        if (entry.position <= scan->position) return STATUS_OK;
        enum status status = scan_try_entry(scan, entry);
        if (status != STATUS_MALFORMED) return status;

        /* Another reader may have dropped entries while we waited. */
        if (count > index->offsets.count || index->offsets.items[count - 1].delta != entry.delta)
            continue;
        ARRAY_REMOVE(index->offsets, count - 1, 1);
        scan_note_bad_entry(scan);
    }
}

enum status scan_seek(struct scan *scan, int64_t offset, struct batch *batch) {
    FOR_EACH (hole, scan->segment->holes) {
        if (hole->offset > offset || hole->position < scan->position) continue;
        bool is_inside = offset < hole->end_offset;
        scan->position = is_inside ? hole->position : hole->end_position;
        scan->offset = is_inside ? hole->offset : hole->end_offset;
        if (is_inside) return STATUS_MALFORMED;
    }
    enum status status = scan_jump(scan, offset + 1, UINT64_MAX);
    return status == STATUS_OK ? scan_walk_to(scan, offset, batch) : status;
}

enum status scan_seek_time(struct scan *scan, int64_t timestamp, int64_t end_offset) {
    struct index *index = &scan->segment->index;
    for (;;) {
        scan_rewind(scan);
        size_t count = index_count_times(index, end_offset, timestamp);
        if (count == 0) return STATUS_OK;
        struct time_entry entry = index->times.items[count - 1];
        struct batch batch;
        enum status status = scan_seek(scan, index->base_offset + entry.delta, &batch);
        if (status != STATUS_OK || batch_matches(&batch, index->base_offset, entry)) return status;

        if (count > index->times.count || index->times.items[count - 1].delta != entry.delta)
            continue;
        ARRAY_REMOVE(index->times, count - 1, 1);
        scan_note_bad_entry(scan);
    }
}

enum status scan_save_index(struct scan *scan) {
    struct store *store = scan->store;
    if (!scan->segment->sealed || !scan->segment->index_is_dirty || store->log.is_damaged)
        return STATUS_OK;
    task_lock(scan->task, &store->files_lock);
    enum status status = STATUS_CANCELLED;
    if (scan->generation == store->generation)
        status = store_save_index(scan->task, store, scan->segment) || !store->failed
                     ? STATUS_OK
                     : STATUS_IO_ERROR;
    task_unlock(&store->files_lock);
    return status;
}
