#include "record/batch.h"

#include <isa-l/crc.h>

#include "record/layout.h"

enum status batch_parse_header(struct bytes input, struct batch *batch) {
    if (input.size < BATCH_HEADER_SIZE) return STATUS_CLOSED;
    const uint8_t *at = input.data;
    size_t size = (size_t)load_u32(at + BATCH_LENGTH_AT) + BATCH_PREFIX_SIZE;
    if (at[BATCH_MAGIC_AT] != BATCH_MAGIC || size < BATCH_HEADER_SIZE || size > INT32_MAX)
        return STATUS_MALFORMED;

    int64_t base_offset = (int64_t)load_u64(at);
    int32_t last_offset_delta = (int32_t)load_u32(at + BATCH_LAST_OFFSET_DELTA_AT);
    int32_t record_count = (int32_t)load_u32(at + BATCH_RECORD_COUNT_AT);
    if (base_offset < 0 || last_offset_delta < 0 || base_offset >= INT64_MAX - last_offset_delta ||
        record_count < 0)
        return STATUS_MALFORMED;

    *batch = (struct batch){
        .bytes = bytes_make(at, MIN(size, input.size)),
        .size = size,
        .base_offset = base_offset,
        .last_offset = base_offset + last_offset_delta,
        .leader_epoch = (int32_t)load_u32(at + BATCH_LEADER_EPOCH_AT),
        .crc = load_u32(at + BATCH_CRC_AT),
        .attributes = (int16_t)load_u16(at + BATCH_ATTRIBUTES_AT),
        .base_timestamp = (int64_t)load_u64(at + BATCH_BASE_TIMESTAMP_AT),
        .max_timestamp = (int64_t)load_u64(at + BATCH_MAX_TIMESTAMP_AT),
        .producer_id = (int64_t)load_u64(at + BATCH_PRODUCER_ID_AT),
        .producer_epoch = (int16_t)load_u16(at + BATCH_PRODUCER_EPOCH_AT),
        .base_sequence = (int32_t)load_u32(at + BATCH_BASE_SEQUENCE_AT),
        .record_count = record_count,
    };
    return STATUS_OK;
}

enum status batch_next(struct bytes *rest, struct batch *batch) {
    enum status status = batch_parse_header(*rest, batch);
    if (status != STATUS_OK) return status;
    if (batch->size > rest->size) return STATUS_CLOSED;
    *rest = bytes_skip(*rest, batch->size);
    return STATUS_OK;
}

uint32_t crc32c(struct bytes data) {
    assert(data.size <= INT32_MAX);
    /* ISA-L leaves both inversions to its caller, and only reads the buffer. */
    return ~crc32_iscsi((unsigned char *)data.data, (int)data.size, UINT32_MAX);
}

bool batch_crc_matches(const struct batch *batch) {
    assert(batch->bytes.size == batch->size);
    return crc32c(bytes_skip(batch->bytes, BATCH_ATTRIBUTES_AT)) == batch->crc;
}

void batch_seal(uint8_t *data, size_t size) {
    store_u32(data + BATCH_CRC_AT, crc32c(bytes_skip(bytes_make(data, size), BATCH_ATTRIBUTES_AT)));
}

struct record_cursor record_cursor_make(const struct batch *batch, struct bytes records) {
    return (struct record_cursor){
        .reader = reader_make(records),
        .remaining = batch->record_count,
        .base_offset = batch->base_offset,
        .last_offset = batch->last_offset,
        .base_timestamp = batch->base_timestamp,
        .max_timestamp = batch->max_timestamp,
        .log_append_time = batch_has_log_append_time(batch),
    };
}

bool record_next(struct record_cursor *cursor, struct record *record) {
    if (cursor->failed) return false;
    if (cursor->remaining == 0) {
        cursor->failed = cursor->reader.remaining != 0;
        return false;
    }
    const uint8_t *start = cursor->reader.next;
    struct raw_record raw;
    if (!raw_record_take(&cursor->reader, &raw) || raw.offset_delta < 0 ||
        raw.offset_delta > cursor->last_offset - cursor->base_offset) {
        cursor->failed = true;
        return false;
    }
    cursor->remaining--;
    *record = (struct record){
        .offset = cursor->base_offset + raw.offset_delta,
        .timestamp = cursor->log_append_time ? cursor->max_timestamp
                                             : raw_record_timestamp(&raw, cursor->base_timestamp),
        .key = raw.key,
        .value = raw.value,
        .bytes = bytes_make(start, (size_t)(cursor->reader.next - start)),
    };
    return true;
}
