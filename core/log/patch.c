/* patch.c: fills holes with another replica's batches.
 *
 * Two logs that have a batch of one epoch at one offset have the same batch there, so the epochs
 * say whether the donor is on our branch of history. But each replica compacts on its own, and its
 * view of a range could bring back a value whose tombstone we have dropped, or lack a tombstone
 * that we still need. So a log that may be compacted takes only the very batches that it had. */
#include "log/holes.h"

#include "base/probe.h"

/* Of what has to be judged as a whole before any of it is written. */
enum { GATHERED_SIZE_MAX = 64 * MIB };

/* A step gives STATUS_NOT_FOUND if the donor's log is on another branch or ends too soon, and
 * STATUS_UNSUPPORTED if its batches do not fit for another reason. */
struct patch {
    struct task *task;
    struct store *store;
    struct segment *segment; /* Pinned. */
    uint64_t truncations;
    struct hole hole;

    struct writer batches;         /* Gathered, and not yet written. */
    int64_t offset, end_offset;    /* What they stand for. */
    bool are_complete, are_proven; /* No record has been compacted away; the epochs are ours. */
};

bool log_may_be_compacted(const struct log *log) {
    return (log->config.cleanup_policy & CLEANUP_COMPACT) != 0 || store_of(log)->clean_end > 0;
}

/* The segment's own entry for the hole, or NULL if anything has changed since it was copied. */
static struct hole *patch_find_hole(const struct patch *patch) {
    if (patch->segment->cache == NULL || patch->store->truncations != patch->truncations)
        return NULL;
    FOR_EACH (hole, patch->segment->holes)
        if (hole->position == patch->hole.position && hole->end_offset == patch->hole.end_offset)
            return hole;
    return NULL;
}

/* Gathering */

static bool patch_admits(struct patch *patch, const struct batch *batch, int64_t high_watermark) {
    const struct store *store = patch->store;
    const struct segment *segment = patch->segment;
    /* A recovery point may lie inside a batch. */
    int64_t end_offset = patch->hole.end_offset;
    if (patch->hole.extent != HOLE_EXACT && end_offset == store->log.written_end)
        end_offset = segment == store_active(store) ? INT64_MAX : segment->end_offset;
    int64_t offset_min = patch->batches.size > 0 ? patch->end_offset : patch->hole.offset;
    if (batch->base_offset < offset_min || batch->last_offset < patch->end_offset ||
        batch->last_offset >= end_offset || batch->last_offset - segment->base_offset > INT32_MAX)
        return false;

    patch->are_complete &= batch->base_offset <= patch->end_offset &&
                           batch->record_count - 1 == batch->last_offset - batch->base_offset;
    patch->are_proven &=
        batch->last_offset < store->epochs_known_end || batch->last_offset < high_watermark;
    return true;
}

static enum status patch_gather(struct patch *patch, struct donor *donor) {
    struct donation donation = {.start_offset = -1, .high_watermark = -1};
    int64_t asked = patch->end_offset;
    enum status status =
        donor != NULL ? donor->fetch(patch->task, donor, asked, &donation) : STATUS_UNREACHABLE;
    if (status == STATUS_NOT_FOUND && donation.start_offset > asked) {
        donor->start_offset = donation.start_offset;
        return STATUS_UNSUPPORTED;
    }
    if (status != STATUS_OK) return status == STATUS_NOT_FOUND ? status : STATUS_CLOSED;
    if (patch_find_hole(patch) == NULL) return STATUS_CANCELLED;

    struct batch batch;
    while (patch->end_offset < patch->hole.end_offset &&
           batch_next(&donation.batches, &batch) == STATUS_OK) {
        if (!batch_crc_matches(&batch)) return STATUS_MALFORMED;
        if (batch.base_offset >= patch->hole.end_offset) {
            patch->are_complete = false;
            patch->end_offset = patch->hole.end_offset;
            break;
        }
        if (!store_epoch_fits(patch->store, &batch)) break;
        if (!patch_admits(patch, &batch, donation.high_watermark)) return STATUS_UNSUPPORTED;
        if (patch->batches.size == 0) patch->offset = MIN(patch->offset, batch.base_offset);
        write_bytes(&patch->batches, batch.bytes);
        patch->end_offset = batch.last_offset + 1;
    }
    if (patch->end_offset == asked) return STATUS_NOT_FOUND;
    return patch->batches.size <= GATHERED_SIZE_MAX ? STATUS_OK : STATUS_UNSUPPORTED;
}

/* Judging */

static size_t patch_room(const struct patch *patch) {
    return patch->hole.end_position - patch->hole.position;
}

/* Whether each batch has the same CRC, or the same bytes under it, as what lies in its place. */
static bool batches_resemble(struct bytes batches, const uint8_t *ours) {
    for (struct batch batch; batch_next(&batches, &batch) == STATUS_OK; ours += batch.size)
        if (memcmp(ours, batch.bytes.data, BATCH_ATTRIBUTES_AT) != 0 &&
            memcmp(ours + BATCH_ATTRIBUTES_AT, batch.bytes.data + BATCH_ATTRIBUTES_AT,
                   batch.size - BATCH_ATTRIBUTES_AT) != 0)
            return false;
    return true;
}

static enum status patch_compare(struct patch *patch, size_t skipped_size) {
    size_t size = patch->batches.size;
    if (!patch->segment->exists || skipped_size + size > patch_room(patch))
        return STATUS_UNSUPPORTED;
    struct scan scan = scan_begin(patch->task, patch->store, patch->segment, 0);
    scan.position = patch->hole.position + (uint32_t)skipped_size;
    struct bytes ours = {0};
    enum status status = scan_open_file(&scan);
    if (status == STATUS_OK) status = scan_fill(&scan, size, &ours);
    if (status == STATUS_OK && !batches_resemble(writer_bytes(&patch->batches), ours.data))
        status = STATUS_MALFORMED;
    scan_end(&scan);
    return status == STATUS_MALFORMED ? STATUS_UNSUPPORTED : status;
}

/* Offsets below the start are gone from the donor, and needed by nobody. An empty batch, padded to
 * the size of what it replaces, stands for them. */
static size_t patch_filler_size(const struct patch *patch) {
    if (patch->offset == patch->hole.offset) return 0;
    if (patch->hole.extent == HOLE_OPEN) return BATCH_HEADER_SIZE;
    size_t size_min = patch->batches.size + BATCH_HEADER_SIZE;
    return MAX(patch_room(patch), size_min) - patch->batches.size;
}

static enum status patch_judge(struct patch *patch, bool is_last) {
    size_t filler_size = patch_filler_size(patch), size = filler_size + patch->batches.size;
    bool fills = size == patch_room(patch);
    if (patch->hole.extent == HOLE_EXACT && (is_last ? !fills : size >= patch_room(patch)))
        return STATUS_UNSUPPORTED;
    if (size > SEGMENT_SIZE_MAX - patch->hole.position) return STATUS_UNSUPPORTED;
    if (patch->batches.size == 0) return patch->are_complete ? STATUS_OK : STATUS_UNSUPPORTED;

    /* Complete batches of the size that ours had were complete here too. */
    bool is_same = !log_may_be_compacted(&patch->store->log) || (fills && filler_size == 0);
    if (patch->are_proven && patch->are_complete && is_same) return STATUS_OK;
    return patch_compare(patch, filler_size);
}

/* Writing */

static void patch_add_filler(const struct patch *patch, struct writer *bytes) {
    size_t size = patch_filler_size(patch);
    if (size == 0) return;
    PROBE(bytes->env, "log-hole-below-start");
    uint8_t *data = memset(writer_extend(bytes, size), 0, size);
    const struct epochs *epochs = &patch->store->epochs;
    batch_stamp(data, patch->hole.offset, MAX(epochs_at(epochs, patch->offset - 1), 0));
    store_u32(data + BATCH_LENGTH_AT, (uint32_t)(size - BATCH_PREFIX_SIZE));
    data[BATCH_MAGIC_AT] = BATCH_MAGIC;
    store_u32(data + BATCH_LAST_OFFSET_DELTA_AT,
              (uint32_t)MIN(patch->offset - 1 - patch->hole.offset, INT32_MAX));
    /* No timestamps, producer or sequence. */
    memset(data + BATCH_BASE_TIMESTAMP_AT, 0xFF, BATCH_RECORD_COUNT_AT - BATCH_BASE_TIMESTAMP_AT);
    batch_seal(data, size);
}

static enum status patch_write_file(struct patch *patch, struct bytes bytes, bool is_last) {
    struct segment *segment = patch->segment;
    if (!segment->exists && !store_restore_file(patch->task, patch->store, segment))
        return STATUS_IO_ERROR;
    struct scan scan = scan_begin(patch->task, patch->store, segment, 0);
    enum status status = scan_open_file(&scan);
    scan_end(&scan);
    if (status != STATUS_OK) return status;

    PROBE(segment->env, "log-patch-begun");
    status = fs_write(patch->task, segment->file, patch->hole.position, bytes);
    if (status == STATUS_OK && is_last && patch->hole.extent == HOLE_ENDS_FILE)
        status = fs_truncate(patch->task, segment->file, patch->hole.position + bytes.size);
    if (status == STATUS_NO_SPACE) return status;
    if (status == STATUS_OK) status = fs_sync(patch->task, segment->file);
    return store_check(patch->store, status, "patch", segment->path) ? STATUS_OK : STATUS_IO_ERROR;
}

static void patch_note_written(struct patch *patch, size_t size, bool is_last) {
    struct segment *segment = patch->segment;
    struct hole *hole = patch_find_hole(patch);
    uint32_t end = patch->hole.position + (uint32_t)size;
    if (patch->hole.extent != HOLE_EXACT && (end > segment->size || is_last))
        segment->size = segment->written_size =
            patch->hole.extent == HOLE_OPEN ? MAX(end, segment->size) : end;
    patch->hole.offset = patch->offset = patch->end_offset;
    patch->hole.position = end;
    patch->hole.end_position = MAX(patch->hole.end_position, end);
    patch->batches.size = 0;
    if (hole != NULL) *hole = patch->hole;
    if (hole != NULL && is_last)
        ARRAY_REMOVE(segment->holes, (size_t)(hole - segment->holes.items), 1);

    /* An index that was made around the hole knows nothing of what is in it now. */
    patch->store->generation++;
    if (!segment->sealed) return;
    index_unload(segment->env, &segment->index);
    segment->index_is_loaded = segment->index_is_dirty = segment->peak_is_known = false;
}

static enum status patch_write(struct patch *patch, bool is_last) {
    struct store *store = patch->store;
    struct writer bytes = {.env = store->env};
    patch_add_filler(patch, &bytes);
    write_bytes(&bytes, writer_bytes(&patch->batches));
    task_lock(patch->task, &store->files_lock);
    enum status status = STATUS_CANCELLED;
    /* No restart may take a filler for records. */
    if (patch_find_hole(patch) != NULL && !store->failed &&
        (patch_filler_size(patch) == 0 || store_save_checkpoint(patch->task, store)))
        status = patch_write_file(patch, writer_bytes(&bytes), is_last);
    if (status == STATUS_OK) patch_note_written(patch, bytes.size, is_last);
    task_unlock(&store->files_lock);
    writer_free(&bytes);
    return status;
}

static enum status patch_run(struct patch *patch, struct donor *donor) {
    enum status status = STATUS_OK;
    for (bool is_last = false; status == STATUS_OK && !is_last;) {
        if (patch->end_offset < patch->hole.end_offset) status = patch_gather(patch, donor);
        if (status == STATUS_NOT_FOUND && patch->batches.size > 0) return STATUS_UNSUPPORTED;
        if (status != STATUS_OK) return status;
        is_last = patch->end_offset >= patch->hole.end_offset;
        bool goes_in_parts = !log_may_be_compacted(&patch->store->log) && patch->are_complete &&
                             patch->are_proven && patch->offset == patch->hole.offset;
        if (!is_last && !goes_in_parts) continue;
        status = patch_judge(patch, is_last);
        if (status == STATUS_OK) status = patch_write(patch, is_last);
    }
    return status;
}

/* A reader that trusted an entry for a batch that the filler has replaced would land in padding. */
static void patch_unindex_filler(struct patch *patch, int64_t offset, int64_t end_offset) {
    struct segment *segment = patch->segment;
    struct scan scan = scan_begin(patch->task, patch->store, segment, SCAN_WINDOW_LARGE);
    if (segment->holes.count == 0 && scan_prepare(&scan) == STATUS_OK &&
        index_forget(&segment->index, offset, end_offset)) {
        PROBE(segment->env, "filler-replaces-indexed-batches");
        segment->index_is_dirty = true;
        task_lock(patch->task, &patch->store->files_lock);
        if (segment->sealed && segment->index_is_loaded &&
            scan.generation == patch->store->generation)
            store_save_index(patch->task, patch->store, segment);
        task_unlock(&patch->store->files_lock);
    }
    scan_end(&scan);
}

static enum status store_patch_hole(struct task *task, struct store *store, struct segment *segment,
                                    struct hole hole, struct donor *donor) {
    int64_t offset = MIN(MAX(hole.offset, store->log.start_offset), hole.end_offset);
    struct patch patch = {.task = task,
                          .store = store,
                          .segment = segment,
                          .truncations = store->truncations,
                          .hole = hole,
                          .batches.env = store->env,
                          .offset = offset,
                          .end_offset = offset,
                          .are_complete = true,
                          .are_proven = true};
    segment_pin(segment);
    enum status status = patch_run(&patch, donor);
    if (status == STATUS_OK) {
        PROBE(store->env, "log-hole-patched");
        store->env->meters.holes_patched++;
        log_info(store->env, "%s: repaired the offsets from %" PRId64 " up to %" PRId64,
                 segment->path, hole.offset, hole.end_offset);
        if (offset > hole.offset && !store->log.is_unrecovered)
            patch_unindex_filler(&patch, hole.offset, offset);
    }
    writer_free(&patch.batches);
    segment_unpin(segment);
    return status;
}

bool log_patch(struct task *task, struct log *log, struct donor *donor) {
    struct store *store = store_of(log);
    struct donor first = {.start_offset = -1};
    struct segment *segment;
    const struct hole *hole;
    size_t left = 0;
    while (!store->failed && (hole = store_hole(store, left, &segment)) != NULL) {
        if (donor != NULL) donor->start_offset = -1;
        enum status status = store_patch_hole(task, store, segment, *hole, donor);
        if (status == STATUS_OK || left++ > 0 || donor == NULL) continue;
        first.has_diverged = status == STATUS_NOT_FOUND;
        first.is_unfit = first.has_diverged || status == STATUS_UNSUPPORTED;
        first.start_offset = donor->start_offset;
    }
    if (donor != NULL) {
        first.fetch = donor->fetch;
        *donor = first;
    }
    if (log->is_unrecovered && !store->failed && store_hole(store, 0, &segment) == NULL)
        store_recover_again(task, store);
    store_count_holes(store);
    return !log->is_damaged;
}

bool donor_has_range(struct task *task, struct donor *donor, int64_t offset, int64_t end_offset) {
    while (offset < end_offset) {
        struct donation donation = {.start_offset = -1, .high_watermark = -1};
        enum status status = donor->fetch(task, donor, offset, &donation);
        if (status != STATUS_OK && status != STATUS_NOT_FOUND) return false;
        int64_t asked = offset;
        if (status == STATUS_NOT_FOUND) offset = MAX(offset, donation.start_offset);
        for (struct batch batch; batch_next(&donation.batches, &batch) == STATUS_OK;) {
            if (!batch_crc_matches(&batch)) return false;
            offset = MAX(offset, batch.last_offset + 1);
        }
        if (offset == asked) break;
    }
    return true;
}
