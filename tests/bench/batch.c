#include "batch.h"

#include <isa-l/crc.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    LENGTH_AT = 8,
    LEADER_EPOCH_AT = 12,
    MAGIC_AT = 16,
    CRC_AT = 17,
    ATTRIBUTES_AT = 21,
    TAIL_BYTES = BATCH_STAMP_BYTES + 1, /* The stamp, and the last record's count of headers. */
    VARINT_NULL = 1,
};

static void put_header(struct buffer *out, uint32_t record_count) {
    int64_t now_ms = (int64_t)time(NULL) * 1000;
    buffer_put_int(out, 8, 0);  /* base offset */
    buffer_put_int(out, 4, 0);  /* length, set later */
    buffer_put_int(out, 4, -1); /* leader epoch */
    buffer_put_int(out, 1, 2);  /* magic */
    buffer_put_int(out, 4, 0);  /* checksum, set with the stamp */
    buffer_put_int(out, 2, 0);  /* attributes */
    buffer_put_int(out, 4, record_count - 1);
    buffer_put_int(out, 8, now_ms);
    buffer_put_int(out, 8, now_ms);
    buffer_put_int(out, 8, -1); /* producer id */
    buffer_put_int(out, 2, -1); /* producer epoch */
    buffer_put_int(out, 4, -1); /* sequence */
    buffer_put_int(out, 4, record_count);
}

static void put_record(struct buffer *out, uint32_t offset_delta, uint32_t value_bytes) {
    struct buffer record = {0};
    buffer_put_int(&record, 1, 0); /* attributes */
    buffer_put_varint(&record, 0); /* timestamp delta */
    buffer_put_varint(&record, offset_delta);
    buffer_put_int(&record, 1, VARINT_NULL); /* key */
    buffer_put_varint(&record, value_bytes);
    /* Noise, so that no file system or disk gains by compressing it. */
    uint8_t *value = buffer_extend(&record, value_bytes);
    for (uint32_t i = 0; i < value_bytes; i++) value[i] = (uint8_t)random();
    buffer_put_varint(&record, 0); /* headers */

    buffer_put_varint(out, (uint32_t)record.size);
    buffer_put(out, record.data, record.size);
    buffer_free(&record);
}

struct batch batch_make(uint32_t record_count, uint32_t value_bytes) {
    struct buffer bytes = {0};
    put_header(&bytes, record_count);
    for (uint32_t i = 0; i < record_count; i++) put_record(&bytes, i, value_bytes);
    int_store(bytes.data + LENGTH_AT, 4, (int64_t)bytes.size - LEADER_EPOCH_AT);
    int covered = (int)bytes.size - ATTRIBUTES_AT - TAIL_BYTES;
    return (struct batch){bytes, crc32_iscsi(bytes.data + ATTRIBUTES_AT, covered, UINT32_MAX)};
}

void batch_stamp(const struct batch *batch, uint8_t *copy, int64_t stamp) {
    uint8_t *tail = copy + batch->bytes.size - TAIL_BYTES;
    int_store(tail, BATCH_STAMP_BYTES, stamp);
    int_store(copy + CRC_AT, 4, ~crc32_iscsi(tail, TAIL_BYTES, batch->crc_before_stamp));
}

bool batch_is_at(const struct batch *batch, const uint8_t *fetched, int64_t offset) {
    return int_load(fetched, 8) == offset &&
           memcmp(fetched + LENGTH_AT, batch->bytes.data + LENGTH_AT, 4) == 0;
}

bool batch_equals(struct batch *batch, const uint8_t *fetched, int64_t stamp) {
    uint8_t *sent = batch->bytes.data;
    batch_stamp(batch, sent, stamp);
    return memcmp(fetched + MAGIC_AT, sent + MAGIC_AT, batch->bytes.size - MAGIC_AT) == 0;
}
