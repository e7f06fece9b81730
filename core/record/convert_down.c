#include "record/convert.h"

/* The messages that one batch has become, before any compression. */
struct run {
    struct job_bytes *set;
    size_t record_count;
    int64_t base_offset, last_offset, max_timestamp;
    bool is_whole; /* No limit has cut it short. */
};

static int8_t attributes_of(const struct down_conversion *conversion, const struct batch *batch) {
    return (int8_t)(conversion->magic > 0 ? batch->attributes & BATCH_LOG_APPEND_TIME : 0);
}

static bool has_room_for(const struct down_conversion *conversion, size_t size) {
    size_t used = conversion->messages.size;
    return used + size <= conversion->size_max || (used == 0 && conversion->at_least_one);
}

/* False if the records are malformed. */
static bool run_fill(struct run *run, struct down_conversion *conversion, const struct batch *batch,
                     struct bytes records, struct io_scratch *scratch) {
    bool is_wrapped = batch_codec(batch) != CODEC_NONE;
    /* A wrapper must stay within what a reader, and the compressor, will take. */
    size_t start = run->set->size;
    size_t size_max = MIN(conversion->work_max - conversion->work, (size_t)DECOMPRESSED_SIZE_MAX);
    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record);) {
        if (record.offset < conversion->next_offset) continue;
        if (run->record_count == 0) run->base_offset = record.offset;
        if (run->record_count > 0 && record.offset <= run->last_offset) return false;
        struct old_message message = {
            record.offset - (is_wrapped && conversion->magic > 0 ? run->base_offset : 0),
            conversion->magic,
            attributes_of(conversion, batch),
            record.timestamp,
            record.key,
            record.value};
        size_t size = old_message_size(&message);
        if ((run->record_count > 0 && run->set->size - start + size > size_max) ||
            (!is_wrapped && !has_room_for(conversion, size)))
            return true;
        message_set_append(run->set, &message, scratch);
        run->record_count++;
        run->last_offset = record.offset;
        run->max_timestamp = MAX(run->max_timestamp, record.timestamp);
    }
    run->is_whole = true;
    return !cursor.failed;
}

/* False if the wrapper does not fit. */
static bool run_wrap(const struct run *run, struct down_conversion *conversion,
                     const struct batch *batch, struct io_scratch *scratch) {
    enum codec codec = batch_codec(batch);
    struct bytes packed = codec_compress(codec, job_bytes_view(run->set), scratch);
    /* The compressor's output is ours until the scratch is next used. */
    if (codec == CODEC_LZ4) lz4_frame_stamp((uint8_t *)packed.data, packed.size, conversion->magic);
    struct old_message wrapper = {.offset = run->last_offset,
                                  .magic = conversion->magic,
                                  .attributes =
                                      (int8_t)(attributes_of(conversion, batch) | (int)codec),
                                  .timestamp = run->max_timestamp,
                                  .value = packed};
    if (!has_room_for(conversion, old_message_size(&wrapper))) return false;
    message_set_append(&conversion->messages, &wrapper, scratch);
    return true;
}

static bool fail(struct down_conversion *conversion, enum kafka_error error) {
    conversion->error = error;
    return false;
}

/* False if the conversion ends in this batch. `inner` is room for a wrapper's messages. */
static bool convert_records(struct down_conversion *conversion, const struct batch *batch,
                            struct job_bytes *inner, struct io_scratch *scratch) {
    bool is_wrapped = batch_codec(batch) != CODEC_NONE;
    if (batch_codec(batch) == CODEC_ZSTD)
        return fail(conversion, KAFKA_UNSUPPORTED_COMPRESSION_TYPE);
    if (is_wrapped && conversion->messages.size > 0 && !has_room_for(conversion, batch->size))
        return false;
    struct bytes records;
    enum status status = batch_decompress(batch, scratch, &records);
    if (status != STATUS_OK) {
        conversion->work += DECOMPRESSED_SIZE_MAX;
        return fail(conversion,
                    status == STATUS_TOO_LARGE ? KAFKA_MESSAGE_TOO_LARGE : KAFKA_CORRUPT_MESSAGE);
    }

    inner->size = 0;
    struct run run = {is_wrapped ? inner : &conversion->messages, .max_timestamp = NO_TIMESTAMP};
    size_t start = run.set->size;
    bool is_sound = run_fill(&run, conversion, batch, records, scratch);
    conversion->work += MAX(records.size, run.set->size - start);
    if (!is_sound) {
        run.set->size = start;
        return fail(conversion, KAFKA_CORRUPT_MESSAGE);
    }
    if (run.record_count == 0) return run.is_whole;
    if (inner->size > DECOMPRESSED_SIZE_MAX) return fail(conversion, KAFKA_MESSAGE_TOO_LARGE);
    if (is_wrapped && !run_wrap(&run, conversion, batch, scratch)) return false;
    conversion->batch_count++;
    conversion->batches_size += batch->size;
    conversion->next_offset = run.last_offset + 1;
    return run.is_whole;
}

void convert_down(struct down_conversion *conversion, struct io_scratch *scratch) {
    conversion->messages = (struct job_bytes){0};
    conversion->batch_count = conversion->batches_size = conversion->work = 0;
    conversion->next_offset = conversion->offset;
    conversion->error = KAFKA_NONE;
    struct job_bytes inner = {0};
    for (struct bytes rest = conversion->batches; conversion->work < conversion->work_max;) {
        struct batch batch;
        enum status status = batch_next(&rest, &batch);
        if (status == STATUS_CLOSED) break;
        /* The messages get checksums of their own, which must not vouch for damage. */
        if (status != STATUS_OK || !batch_crc_matches(&batch)) {
            fail(conversion, KAFKA_CORRUPT_MESSAGE);
            break;
        }
        if (batch.last_offset < conversion->next_offset) continue;
        if (!batch_is_control(&batch) && !convert_records(conversion, &batch, &inner, scratch))
            break;
        conversion->next_offset = batch.last_offset + 1;
    }
    job_bytes_free(&inner, scratch);
}
