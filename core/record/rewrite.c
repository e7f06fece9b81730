#include "record/rewrite.h"

#include "record/layout.h"

/* By one record whose timestamp delta changes: the delta, and perhaps the length before it. */
enum { VARLONG_SIZE_MAX = 10, RECORD_GROWTH_MAX = VARLONG_SIZE_MAX };

void job_bytes_append(struct job_bytes *bytes, struct bytes more, struct io_scratch *scratch) {
    if (more.size == 0) return;
    if (more.size > bytes->capacity - bytes->size) {
        struct job_bytes old = *bytes;
        bytes->capacity = MAX(old.size + more.size, 2 * old.capacity);
        bytes->data = scratch->allocate(scratch, bytes->capacity);
        if (old.size > 0) memcpy(bytes->data, old.data, old.size);
        job_bytes_free(&old, scratch);
    }
    memcpy(bytes->data + bytes->size, more.data, more.size);
    bytes->size += more.size;
}

void job_bytes_free(struct job_bytes *bytes, struct io_scratch *scratch) {
    if (bytes->data != NULL) scratch->free(scratch, bytes->data);
    *bytes = (struct job_bytes){0};
}

bool batch_remains_can_take_horizon(const struct batch_remains *remains) {
    return remains->records.size + (size_t)remains->record_count * RECORD_GROWTH_MAX <=
           DECOMPRESSED_SIZE_MAX;
}

static struct bytes encode_varlong(uint8_t room[VARLONG_SIZE_MAX], int64_t value) {
    uint64_t zigzag = (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
    size_t size = 0;
    for (; zigzag >= 0x80; zigzag >>= 7) room[size++] = (uint8_t)(zigzag | 0x80);
    room[size++] = (uint8_t)zigzag;
    return bytes_make(room, size);
}

/* Adds `shift`, which wraps, to every timestamp delta. */
static struct job_bytes records_shift(struct bytes records, uint64_t shift,
                                      struct io_scratch *scratch) {
    struct job_bytes shifted = {0};
    for (struct reader reader = reader_make(records); reader.remaining > 0;) {
        struct reader body = reader_make(take_field(&reader));
        struct bytes attributes = read_bytes(&body, 1);
        uint8_t delta_room[VARLONG_SIZE_MAX], length_room[VARLONG_SIZE_MAX];
        struct bytes delta =
            encode_varlong(delta_room, (int64_t)((uint64_t)take_varlong(&body) + shift));
        size_t length = attributes.size + delta.size + body.remaining;
        job_bytes_append(&shifted, encode_varlong(length_room, (int64_t)length), scratch);
        job_bytes_append(&shifted, attributes, scratch);
        job_bytes_append(&shifted, delta, scratch);
        job_bytes_append(&shifted, bytes_make(body.next, body.remaining), scratch);
    }
    return shifted;
}

/* An empty batch has no codec, horizon or base timestamp, and keeps its largest timestamp, from
 * which its producer's state ages. */
static void header_amend(uint8_t *header, const struct batch *batch,
                         const struct batch_remains *remains) {
    int attributes = batch->attributes;
    int64_t base_timestamp = batch->base_timestamp;
    if (remains->record_count == 0) {
        attributes &= ~(BATCH_CODEC_MASK | BATCH_DELETE_HORIZON);
        base_timestamp = NO_TIMESTAMP;
    } else if (!batch_has_log_append_time(batch)) {
        store_u64(header + BATCH_MAX_TIMESTAMP_AT, (uint64_t)remains->max_timestamp);
    }
    if (remains->clears_horizon) attributes &= ~BATCH_DELETE_HORIZON;
    if (remains->sets_horizon) {
        attributes |= BATCH_DELETE_HORIZON;
        base_timestamp = remains->horizon_ms;
    }
    store_u16(header + BATCH_ATTRIBUTES_AT, (uint16_t)attributes);
    store_u64(header + BATCH_BASE_TIMESTAMP_AT, (uint64_t)base_timestamp);
    store_u32(header + BATCH_RECORD_COUNT_AT, (uint32_t)remains->record_count);
}

void batch_rewrite(const struct batch *batch, const struct batch_remains *remains,
                   struct job_bytes *output, struct io_scratch *scratch) {
    struct job_bytes shifted = {0};
    struct bytes payload = remains->records;
    if (remains->sets_horizon) {
        shifted = records_shift(
            payload, (uint64_t)batch->base_timestamp - (uint64_t)remains->horizon_ms, scratch);
        payload = job_bytes_view(&shifted);
    }
    if (remains->record_count > 0 && batch_codec(batch) != CODEC_NONE)
        payload = codec_compress(batch_codec(batch), payload, scratch);

    size_t start = output->size, size = BATCH_HEADER_SIZE + payload.size;
    job_bytes_append(output, bytes_make(batch->bytes.data, BATCH_HEADER_SIZE), scratch);
    job_bytes_append(output, payload, scratch);
    job_bytes_free(&shifted, scratch);
    uint8_t *header = output->data + start;
    header_amend(header, batch, remains);
    store_u32(header + BATCH_LENGTH_AT, (uint32_t)(size - BATCH_PREFIX_SIZE));
    batch_seal(header, size);
}
