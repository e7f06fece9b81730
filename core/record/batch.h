/* batch.h: Kafka's v2 record batch, the unit of the wire and of the log alike.
 *
 *      0 base offset (8)          21 attributes (2)          43 producer id (8)
 *      8 length of the rest (4)   23 last offset delta (4)   51 producer epoch (2)
 *     12 leader epoch (4)         27 base timestamp (8)      53 base sequence (4)
 *     16 magic = 2 (1)            35 max timestamp (8)       57 record count (4)
 *     17 CRC32C of the rest (4)                              61 records, perhaps compressed
 *
 * Nothing here allocates or keeps state, and every function takes untrusted bytes. */
#pragma once

#include "base/bytes.h"
#include "base/reader.h"
#include "base/status.h"

enum {
    BATCH_LENGTH_AT = 8,
    BATCH_LEADER_EPOCH_AT = 12,
    BATCH_MAGIC_AT = 16,
    BATCH_CRC_AT = 17,
    BATCH_ATTRIBUTES_AT = 21,
    BATCH_LAST_OFFSET_DELTA_AT = 23,
    BATCH_BASE_TIMESTAMP_AT = 27,
    BATCH_MAX_TIMESTAMP_AT = 35,
    BATCH_PRODUCER_ID_AT = 43,
    BATCH_PRODUCER_EPOCH_AT = 51,
    BATCH_BASE_SEQUENCE_AT = 53,
    BATCH_RECORD_COUNT_AT = 57,
    BATCH_HEADER_SIZE = 61,

    BATCH_PREFIX_SIZE = 12, /* What the length leaves out. */
    BATCH_MAGIC = 2,
};

enum batch_attribute {
    BATCH_CODEC_MASK = 0x07,
    BATCH_LOG_APPEND_TIME = 0x08,
    BATCH_TRANSACTIONAL = 0x10,
    BATCH_CONTROL = 0x20,
    BATCH_DELETE_HORIZON = 0x40,
};

enum codec { CODEC_NONE, CODEC_GZIP, CODEC_SNAPPY, CODEC_LZ4, CODEC_ZSTD, CODEC_COUNT };

enum { NO_PRODUCER_ID = -1, NO_PRODUCER_EPOCH = -1, NO_SEQUENCE = -1, NO_TIMESTAMP = -1 };

struct batch {
    struct bytes bytes; /* All of it, or after batch_parse_header as much as was at hand. */
    size_t size;        /* Of the whole batch: at least BATCH_HEADER_SIZE, at most INT32_MAX. */
    int64_t base_offset, last_offset; /* base_offset <= last_offset < INT64_MAX */
    int32_t leader_epoch;
    uint32_t crc;
    int16_t attributes;
    int64_t base_timestamp, max_timestamp;
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t base_sequence;
    int32_t record_count; /* Not negative. Below the span of offsets once compacted. */
};

/* Reads the header at the start of `input`. STATUS_CLOSED if the input is shorter than a header;
 * STATUS_MALFORMED for another magic, or an impossible length, count or range of offsets. */
enum status batch_parse_header(struct bytes input, struct batch *batch);

/* Takes the first batch off `rest`, without checking its CRC. STATUS_CLOSED if no whole batch is
 * left. `rest` moves only on success. */
enum status batch_next(struct bytes *rest, struct batch *batch);

uint32_t crc32c(struct bytes data);
/* Needs the whole batch. */
bool batch_crc_matches(const struct batch *batch);
/* Stores the CRC of a whole batch that has been written or changed. */
void batch_seal(uint8_t *data, size_t size);

/* Sets the two fields that a leader assigns. Both are outside the CRC. */
static inline void batch_stamp(uint8_t *data, int64_t base_offset, int32_t leader_epoch) {
    store_u64(data, (uint64_t)base_offset);
    store_u32(data + BATCH_LEADER_EPOCH_AT, (uint32_t)leader_epoch);
}

/* CODEC_COUNT or more if the batch names a codec that does not exist. */
static inline enum codec batch_codec(const struct batch *batch) {
    return (enum codec)(batch->attributes & BATCH_CODEC_MASK);
}

static inline bool batch_is_control(const struct batch *batch) {
    return (batch->attributes & BATCH_CONTROL) != 0;
}

static inline bool batch_is_transactional(const struct batch *batch) {
    return (batch->attributes & BATCH_TRANSACTIONAL) != 0;
}

static inline bool batch_has_log_append_time(const struct batch *batch) {
    return (batch->attributes & BATCH_LOG_APPEND_TIME) != 0;
}

/* Then base_timestamp is the time from which its tombstones may go (KIP-534). */
static inline bool batch_has_delete_horizon(const struct batch *batch) {
    return (batch->attributes & BATCH_DELETE_HORIZON) != 0;
}

/* Sequences wrap from INT32_MAX to 0. */
static inline int32_t batch_last_sequence(const struct batch *batch) {
    if (batch->base_sequence < 0) return NO_SEQUENCE;
    return (int32_t)((batch->last_offset - batch->base_offset + batch->base_sequence) & INT32_MAX);
}

/* What follows the header of a whole batch: its records, if it is not compressed. */
static inline struct bytes batch_payload(const struct batch *batch) {
    return bytes_skip(batch->bytes, BATCH_HEADER_SIZE);
}

/* Views into the bytes that the cursor was made over. */
struct record {
    int64_t offset;
    int64_t timestamp;       /* The batch's, under log-append time. */
    struct bytes key, value; /* Either may be null. */
    struct bytes bytes;      /* All of it, as it lies in the batch. */
};

struct record_cursor {
    bool failed; /* A record was malformed, or their number is not what the header says. */

    /* Private. */
    struct reader reader;
    int32_t remaining;
    int64_t base_offset, last_offset, base_timestamp, max_timestamp;
    bool log_append_time;
};

/* `records` is batch_payload(), or what that decompresses to. */
struct record_cursor record_cursor_make(const struct batch *batch, struct bytes records);
/* False at the end, and on failure. */
bool record_next(struct record_cursor *cursor, struct record *record);
