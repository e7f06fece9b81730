/* read.c: turns offsets into a range of a segment's file. */
#include "base/probe.h"
#include "log/holes.h"

/* Clears the results. Returns where the read must end, which is its offset if it gets nothing. */
static int64_t read_begin(const struct log *log, struct log_read *read) {
    read->range = NULL;
    read->more = false;
    int64_t end = MIN(read->end_offset, log->written_end);
    return read->offset < log->start_offset ? read->offset : MAX(end, read->offset);
}

static uint64_t read_position_max(const struct log_read *read, uint32_t start) {
    return start + MIN(read->size_max, (size_t)SEGMENT_SIZE_MAX);
}

static uint32_t recent_position(const struct segment *segment, size_t number) {
    const struct offset_entries *recent = &segment->index.recent;
    return number < recent->count ? recent->items[number].position : segment->size;
}

static bool read_from_recent(struct segment *segment, struct log_read *read, int64_t end) {
    const struct index *index = &segment->index;
    const struct offset_entries *recent = &index->recent;
    if (segment->file == IO_NO_HANDLE || recent->count == 0 || read->offset < index->recent_offset)
        return false;

    size_t first = index_count_offsets(index, recent, read->offset, UINT64_MAX);
    size_t available = index_count_offsets(index, recent, end, UINT64_MAX);
    if (available == first) return first < recent->count;
    uint32_t start = recent_position(segment, first);
    uint64_t position_max = read_position_max(read, start);
    size_t last = available;
    if (recent_position(segment, last) > position_max)
        last = index_count_offsets(index, recent, end, position_max) - 1;
    if (last == first && read->at_least_one) last++;

    read->more = last < available || segment->end_offset < end;
    if (last == first) return true;
    read->range = segment_range(segment, start, recent_position(segment, last), false);
    read->next_offset = segment->base_offset + recent->items[last - 1].delta + 1;
    return true;
}

bool log_read_recent(struct log *log, struct log_read *read) {
    struct store *store = store_of(log);
    int64_t end = read_begin(log, read);
    if (end == read->offset) return true;
    if (store->failed || log->is_damaged || BUGGIFY(store->env, "log-read-by-index")) return false;
    return read_from_recent(store_segment(store, read->offset), read, end);
}

/* Moves past the batches that end below `end` and at or before `position_max`. */
static enum status read_find_end(struct scan *scan, int64_t end, uint64_t position_max,
                                 bool *more) {
    const struct segment *segment = scan->segment;
    bool is_trusted = segment_trusts(segment, scan->position, position_max) ||
                      BUG(segment->env, "send-unchecked");
    if (is_trusted && segment->index_is_loaded && segment->end_offset <= end &&
        segment->size <= position_max) {
        scan->position = segment->size;
        scan->offset = segment->end_offset;
        *more = segment->end_offset < end;
        return STATUS_OK;
    }
    /* Every batch that is not trusted is checked on the way. */
    if (!is_trusted)
        scan->read_size = MIN(position_max - scan->position + SCAN_WINDOW_SMALL, SCAN_WINDOW_LARGE);
    enum status status = is_trusted ? scan_jump(scan, end, position_max) : STATUS_OK;
    while (status == STATUS_OK && scan->offset < MIN(end, segment->end_offset)) {
        struct batch batch;
        status = scan_peek(scan, &batch);
        if (status == STATUS_CLOSED && scan_ended_early(scan)) {
            status = STATUS_OK;
            break;
        }
        if (status != STATUS_OK || batch.last_offset >= end) return status;
        if (scan->position + batch.size > position_max) break;
        scan_skip(scan, &batch);
    }
    *more = scan->offset < end;
    return status;
}

/* The bookmark at `offset`, or else the oldest. */
static size_t bookmark_number(const struct segment *segment, int64_t offset) {
    size_t number = 0;
    while (number + 1 < SEGMENT_BOOKMARKS && segment->bookmarks[number].offset != offset) number++;
    return number;
}

/* When more readers are catching up than the cache has room for indexes, walking the batches that
 * are about to be sent costs less than loading an index again for every read. */
static enum status read_find_start(struct scan *scan, const struct log_read *read,
                                   struct batch *first) {
    const struct segment *segment = scan->segment;
    struct bookmark bookmark = segment->bookmarks[bookmark_number(segment, read->offset)];
    if (segment->index_is_loaded || bookmark.offset != read->offset || bookmark.position == 0) {
        enum status status = scan_prepare(scan);
        return status == STATUS_OK ? scan_seek(scan, read->offset, first) : status;
    }
    PROBE(segment->env, "log-read-from-bookmark");
    scan->offset = bookmark.offset;
    scan->position = bookmark.position;
    scan->read_size = MAX(SCAN_WINDOW_SMALL, MIN(read->size_max, SCAN_WINDOW_LARGE) / 4);
    enum status status = scan_open_file(scan);
    return status == STATUS_OK ? scan_peek(scan, first) : status;
}

static void read_leave_bookmark(const struct scan *scan, const struct log_read *read) {
    struct bookmark *bookmarks = scan->segment->bookmarks;
    memmove(bookmarks + 1, bookmarks,
            bookmark_number(scan->segment, read->offset) * sizeof *bookmarks);
    bookmarks[0] = (struct bookmark){scan->offset, scan->position};
}

/* With the index at hand this takes two small reads of the file, one near each end of the range. */
static enum status read_from_file(struct scan *scan, struct log_read *read, int64_t end) {
    struct batch first;
    enum status status = read_find_start(scan, read, &first);
    /* A base offset is outside the CRC, and no later segment bounds those of the active one. */
    if (status == STATUS_OK && first.last_offset >= scan->store->log.written_end)
        return STATUS_MALFORMED;
    if (status != STATUS_OK || first.last_offset >= end) return status;

    uint32_t start = scan->position;
    uint64_t position_max = read_position_max(read, start);
    if (read->at_least_one) position_max = MAX(position_max, start + first.size);
    const struct hole *hole = segment_next_hole(scan->segment, read->offset);
    int64_t sound_end = hole != NULL ? MIN(end, hole->offset) : end;
    status = read_find_end(scan, sound_end, position_max, &read->more);
    read->more |= sound_end < end;
    if (status == STATUS_OK) status = scan_save_index(scan);
    if (status != STATUS_OK || scan->position == start) return status;
    read_leave_bookmark(scan, read);
    bool cold = scan->position - start > SCAN_WINDOW_SMALL;
    read->range = segment_range(scan->segment, start, scan->position, cold);
    read->next_offset = scan->offset;
    return STATUS_OK;
}

static enum status read_across_gaps(struct task *task, struct log *log, struct log_read *read) {
    struct store *store = store_of(log);
    if (store->is_recovering_again) return STATUS_MALFORMED;
    enum status status = STATUS_OK;
    int64_t offset = read->offset;
    for (bool in_gap = true; in_gap && !log_read_recent(log, read);) {
        if (store->failed) {
            task_yield(task); /* A node that has halted runs no further than this. */
            return STATUS_IO_ERROR;
        }
        int64_t end = read_begin(log, read);
        struct scan scan =
            scan_begin(task, store, store_segment(store, read->offset), SCAN_WINDOW_SMALL);
        status = scan_require(&scan, read_from_file(&scan, read, end));
        in_gap = status == STATUS_OK && read->range == NULL && scan_ended_early(&scan);
        if (in_gap) read->offset = scan.segment->end_offset;
        scan_end(&scan);
    }
    read->offset = offset;
    if (status == STATUS_CANCELLED) PROBE(store->env, "log-read-overtaken");
    return status;
}

/* The second try knows of the hole that the first has met, and stops before it. */
enum status log_read(struct task *task, struct log *log, struct log_read *read) {
    enum status status = read_across_gaps(task, log, read);
    return status == STATUS_MALFORMED ? read_across_gaps(task, log, read) : status;
}
