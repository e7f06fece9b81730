#include "log/scan.h"

#include "base/probe.h"
#include "log/holes.h"
#include "log/newer.h"
#include "log/old_formats.h"
#include "log/progress.h"

struct scan scan_begin(struct task *task, struct store *store, struct segment *segment,
                       size_t read_size) {
    segment_pin(segment);
    return (struct scan){.task = task,
                         .store = store,
                         .segment = segment,
                         .generation = store->generation,
                         .end_position = segment->written_size,
                         .offset = segment->base_offset,
                         .read_size = read_size,
                         .window.env = store->env};
}

void scan_end(struct scan *scan) {
    writer_free(&scan->window);
    segment_unpin(scan->segment);
}

static bool scan_is_in_hole(const struct scan *scan) {
    FOR_EACH (hole, scan->segment->holes)
        if (scan->position == hole->position ||
            (scan->position > hole->position && scan->position < hole->end_position))
            return true;
    return false;
}

enum status scan_require(struct scan *scan, enum status status) {
    struct store *store = scan->store;
    if (status != STATUS_MALFORMED && status != STATUS_CLOSED) return status;
    if (status == STATUS_CLOSED && scan_ended_early(scan)) return STATUS_OK;
    if (scan->offset >= store->log.synced_end && !scan->segment->sealed) {
        store_check(store, STATUS_IO_ERROR, "read back unsynced data from", scan->segment->path);
        return STATUS_IO_ERROR;
    }
    task_lock(scan->task, &store->surveying);
    status = scan->generation == store->generation ? STATUS_OK : STATUS_CANCELLED;
    if (status == STATUS_OK && !scan_is_in_hole(scan))
        status = segment_survey(scan->task, store, scan->segment);
    task_unlock(&store->surveying);
    return status == STATUS_OK ? STATUS_MALFORMED : status;
}

/* After a wait. A file that is missing or short is no fault if we have just removed or cut it. */
static enum status scan_check(struct scan *scan, enum status status, const char *action) {
    if (scan->generation != scan->store->generation) return STATUS_CANCELLED;
    if (status == STATUS_CLOSED) return STATUS_MALFORMED;
    bool sound = store_check(scan->store, status, action, scan->segment->path);
    return sound ? STATUS_OK : STATUS_IO_ERROR;
}

enum status scan_open_file(struct scan *scan) {
    if (scan->segment->file != IO_NO_HANDLE) return STATUS_OK;
    io_handle file;
    enum status status = fs_open(scan->task, scan->segment->path, IO_OPEN_WRITE, &file, NULL);
    if (status == STATUS_OK) segment_adopt_file(scan->segment, file);
    if (status == STATUS_NOT_FOUND && scan->generation == scan->store->generation) {
        scan->segment->exists = false;
        return STATUS_MALFORMED;
    }
    return scan_check(scan, status, "open");
}

enum status scan_fill(struct scan *scan, size_t size, struct bytes *bytes) {
    struct writer *window = &scan->window;
    size_t left = scan->end_position - scan->position;
    if (size > left) return STATUS_MALFORMED;
    if (scan->position < scan->window_position ||
        scan->position + size > scan->window_position + window->size) {
        size_t read_size = MIN(left, MAX(size, scan->read_size));
        window->size = 0;
        scan->window_position = scan->position;
        uint8_t *data = writer_extend(window, read_size);
        enum status status = scan_check(
            scan, fs_read(scan->task, scan->segment->file, scan->position, data, read_size),
            "read");
        if (status != STATUS_OK) {
            window->size = 0;
            return status;
        }
        progress_note_read(scan->store->env, read_size);
    }
    *bytes = bytes_skip(writer_bytes(window), scan->position - scan->window_position);
    return STATUS_OK;
}

/* A base offset is outside the CRC, so it is held to all that is known of it. */
static bool scan_fits(const struct scan *scan, const struct batch *batch) {
    const struct segment *segment = scan->segment;
    bool may_skip = scan->offset == OFFSET_UNKNOWN || scan->store->checkpoints != NULL;
    bool follows = may_skip ? batch->base_offset >= MAX(scan->offset, segment->base_offset)
                            : batch->base_offset == scan->offset;
    bool is_last = segment == store_active(scan->store);
    return follows && (is_last || batch->last_offset < segment->end_offset) &&
           batch->last_offset - segment->base_offset <= INT32_MAX &&
           batch->size <= scan->end_position - scan->position;
}

/* Away from a known boundary, such bytes could be the value of a record. */
static enum status scan_refuse_newer_batch(struct scan *scan) {
    if (scan->offset == OFFSET_UNKNOWN) return STATUS_MALFORMED;
    struct bytes bytes;
    enum status status = scan_fill(scan, BATCH_CRC_AT, &bytes);
    if (status != STATUS_OK) return status;
    size_t span = newer_batch_span(bytes), left = scan->end_position - scan->position;
    if (span == 0 || span > left + BATCH_CRC_AT || (int64_t)load_u64(bytes.data) < scan->offset)
        return STATUS_MALFORMED;
    status = scan_fill(scan, MIN(span, left), &bytes);
    if (status != STATUS_OK) return status;
    int magic = newer_batch_format(bytes);
    if (magic == 0) return STATUS_MALFORMED;
    store_fail(scan->store);
    newer_refuse(scan->store->env, scan->segment->path, "the magic of a batch", magic);
    return STATUS_IO_ERROR;
}

static enum status scan_peek_header(struct scan *scan, struct batch *batch) {
    if (!scan->ignores_holes && scan_is_in_hole(scan)) return STATUS_MALFORMED;
    if (scan_ended_early(scan)) scan->offset = scan->segment->end_offset;
    if (scan->position >= scan->end_position) return STATUS_CLOSED;
    struct bytes bytes;
    enum status status = scan_fill(scan, BATCH_HEADER_SIZE, &bytes);
    if (status == STATUS_OK) status = batch_parse_header(bytes, batch);
    if (status == STATUS_MALFORMED) {
        *batch = (struct batch){0};
        status = scan_refuse_newer_batch(scan);
        return status == STATUS_MALFORMED ? scan_refuse_old_message(scan) : status;
    }
    if (status != STATUS_OK) return status;
    return scan_fits(scan, batch) ? STATUS_OK : STATUS_MALFORMED;
}

/* A gap is no work of compaction if what follows goes on as though there were none, or from inside
 * the batch: then a base offset is damaged. What follows the recovery point may be torn. */
static enum status scan_check_gap(struct scan *scan, const struct batch *batch) {
    if (scan->offset == OFFSET_UNKNOWN || batch->base_offset == scan->offset) return STATUS_OK;
    int64_t doubtful = scan->store->doubtful_offset;
    int64_t end_without_gap = scan->offset + (batch->last_offset - batch->base_offset) + 1;
    if (scan->segment == store_active(scan->store) && scan->offset < doubtful &&
        (end_without_gap == doubtful || batch->last_offset > doubtful))
        return STATUS_MALFORMED;

    size_t size = batch->size + sizeof(int64_t);
    if (size > scan->end_position - scan->position) return STATUS_OK;
    struct bytes bytes;
    enum status status = scan_fill(scan, size, &bytes);
    if (status != STATUS_OK) return status;
    int64_t next = (int64_t)load_u64(bytes.data + batch->size);
    bool overlaps =
        next > end_without_gap && next <= batch->last_offset && batch->last_offset + 1 < doubtful;
    return next == end_without_gap || overlaps ? STATUS_MALFORMED : STATUS_OK;
}

enum status scan_peek_whole(struct scan *scan, struct batch *batch) {
    struct bytes bytes;
    enum status status = scan_peek_header(scan, batch);
    if (status == STATUS_OK) status = scan_check_gap(scan, batch);
    if (status == STATUS_OK) status = scan_fill(scan, batch->size, &bytes);
    if (status != STATUS_OK) return status;
    batch->bytes = bytes_make(bytes.data, batch->size);
    if (!batch_crc_matches(batch) || !store_epoch_fits(scan->store, batch)) return STATUS_MALFORMED;
    if (batch->record_count == 0 && scan->store->checkpoints == NULL)
        scan->store->filler_end = MAX(scan->store->filler_end, batch->last_offset + 1);
    if (scan->position == scan->segment->checked_size)
        scan->segment->checked_size += (uint32_t)batch->size;
    return STATUS_OK;
}

enum status scan_peek(struct scan *scan, struct batch *batch) {
    bool is_trusted = segment_trusts(scan->segment, scan->position, scan->position + 1) ||
                      BUG(scan->store->env, "send-unchecked");
    return is_trusted ? scan_peek_header(scan, batch) : scan_peek_whole(scan, batch);
}

/* Peeks at a window's worth of batches, without moving, and tells where the last of them ends. */
static enum status scan_check_ahead(struct scan *scan, uint32_t *end) {
    uint32_t start = scan->position;
    int64_t offset = scan->offset;
    *end = scan->end_position;
    if (segment_trusts(scan->segment, start, *end)) return STATUS_OK;
    enum status status = STATUS_OK;
    struct batch batch;
    while (scan->position - start <= scan->read_size / 2 &&
           (status = scan_peek(scan, &batch)) == STATUS_OK)
        scan_skip(scan, &batch);
    if (status != STATUS_OK && status != STATUS_CLOSED) return status;
    *end = scan->position;
    scan->position = start;
    scan->offset = offset;
    return STATUS_OK;
}

enum status scan_take_run(struct scan *scan, struct bytes *run) {
    struct batch batch;
    uint32_t end;
    enum status status = scan_check_ahead(scan, &end);
    if (status == STATUS_OK) status = scan_peek_header(scan, &batch);
    if (status == STATUS_OK) status = scan_fill(scan, batch.size, run);
    if (status != STATUS_OK) return status;
    uint32_t start = scan->position;
    for (struct bytes rest = *run;
         scan->position < end && batch_next(&rest, &batch) == STATUS_OK && scan_fits(scan, &batch);)
        scan_skip(scan, &batch);
    run->size = scan->position - start;
    return STATUS_OK;
}

enum status scan_replay(struct scan *scan, struct replay *replay) {
    struct env *env = scan->store->env;
    enum status status = scan_open_file(scan);
    while (status == STATUS_OK && scan->offset < replay->end_offset) {
        struct batch batch;
        status = scan_peek_whole(scan, &batch);
        if (status != STATUS_OK || batch.last_offset >= replay->end_offset) break;
        if (batch.leader_epoch < replay->epoch) return STATUS_MALFORMED;
        replay->epoch = batch.leader_epoch;

        index_add(env, replay->index, &batch, scan->position,
                  scan->store->log.config.index_interval_bytes);
        if (replay->epochs != NULL && batch.last_offset >= scan->store->epochs_known_end)
            epochs_note(env, replay->epochs, &batch, scan->offset);
        if (replay->producers != NULL && batch.base_offset >= replay->producers_offset) {
            struct outcome outcome = producers_apply(replay->producers, &batch, true);
            if (replay->outcomes != NULL)
                outcomes_note(env, replay->outcomes, outcome, scan->store->log.high_watermark);
        }
        scan_skip(scan, &batch);
    }
    return status == STATUS_CLOSED ? STATUS_OK : status;
}
