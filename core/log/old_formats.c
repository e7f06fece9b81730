#include "log/old_formats.h"

#include "log/scan.h"
#include "record/message_set.h"

/* Kafka asks the file system. This errs late, and so towards earlier offsets: a segment that has
 * not been written since the node started counts as written then. */
static int64_t segment_written_ms(const struct segment *segment) {
    return segment->peak_is_known ? MAX(segment->modified_ms, segment->index.peak.timestamp)
                                  : segment->modified_ms;
}

void log_list_offsets_before(const struct log *log, int64_t timestamp, int64_t end_offset,
                             int32_t count_max, struct arena *arena, struct int64_array *offsets) {
    const struct store *store = store_of(log);
    size_t first = store_segment_number(store, log->start_offset);
    size_t count = store->segments.count;
    if (timestamp == INT64_MIN) {
        count = first + 1;
    } else if (timestamp < env_wall_ms(store->env)) {
        count = first;
        while (count < store->segments.count &&
               segment_written_ms(store->segments.items[count]) <= timestamp)
            count++;
    } else if (count_max > 0) {
        *ARENA_PUSH(arena, *offsets) = end_offset;
    }
    for (; count > first && (int64_t)offsets->count < count_max; count--) {
        int64_t base_offset = store->segments.items[count - 1]->base_offset;
        int64_t offset = MIN(MAX(base_offset, log->start_offset), end_offset);
        if (offsets->count == 0 || offset < ARRAY_LAST(*offsets))
            *ARENA_PUSH(arena, *offsets) = offset;
    }
}

enum status scan_refuse_old_message(struct scan *scan) {
    /* Away from a known boundary, such bytes could be the value of a record. */
    if (scan->offset == OFFSET_UNKNOWN) return STATUS_MALFORMED;
    struct bytes bytes;
    enum status status = scan_fill(scan, MESSAGE_SIZE_MIN, &bytes);
    if (status != STATUS_OK) return status;
    size_t size = message_set_peek(bytes);
    if (size < MESSAGE_SIZE_MIN) return STATUS_MALFORMED;
    status = scan_fill(scan, size, &bytes);
    if (status != STATUS_OK) return status;
    struct old_message message;
    if (message_set_next(&bytes, &message) != STATUS_OK || message.offset < scan->offset)
        return STATUS_MALFORMED;

    store_fail(scan->store);
    env_fail(scan->store->env,
             "%s: byte %" PRIu32 " (offset %" PRId64 ") holds a message in format v%d, from before "
             "Kafka 0.11, and klamm stores only format v2. This node is stopping and the file is "
             "untouched. Start Apache Kafka on this directory again, and let retention remove such "
             "segments or copy the records to a new topic.",
             scan->segment->path, scan->position, message.offset, message.magic);
    return STATUS_IO_ERROR;
}
