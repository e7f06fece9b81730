/* layout.h: one record as it lies in a batch. Private to record/, and inline because a leader runs
 * it on every record that it is sent.
 *
 *     length | attributes (1) | timestamp delta | offset delta | key | value | count | headers
 *
 * Numbers are zigzag varints. A key or value is a length, negative for null, and its bytes. A
 * header is a key, which is never null, and a value. */
#pragma once

#include "base/reader.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

struct raw_record {
    int64_t timestamp_delta;
    int32_t offset_delta;
    struct bytes key, value;
};

/* Takes a varint of one or two bytes, as nearly all are. False leaves the reader as it was. */
ALWAYS_INLINE bool take_short_varint(struct reader *reader, int32_t *value) {
    const uint8_t *at = reader->next;
    uint32_t zigzag;
    if (reader->remaining >= 1 && at[0] < 0x80) {
        zigzag = at[0];
        reader->next += 1;
        reader->remaining -= 1;
    } else if (reader->remaining >= 2 && at[1] < 0x80) {
        zigzag = (at[0] & 0x7fU) | (uint32_t)at[1] << 7;
        reader->next += 2;
        reader->remaining -= 2;
    } else {
        return false;
    }
    *value = (int32_t)((zigzag >> 1) ^ (0U - (zigzag & 1)));
    return true;
}

ALWAYS_INLINE int32_t take_varint(struct reader *reader) {
    int32_t value;
    return take_short_varint(reader, &value) ? value : read_varint(reader);
}

ALWAYS_INLINE int64_t take_varlong(struct reader *reader) {
    int32_t value;
    return take_short_varint(reader, &value) ? value : read_varlong(reader);
}

ALWAYS_INLINE struct bytes take_field(struct reader *reader) {
    int32_t size = take_varint(reader);
    return size < 0 ? (struct bytes){0} : read_bytes(reader, (size_t)size);
}

/* False unless the fields fill the record's length exactly. */
ALWAYS_INLINE bool raw_record_take(struct reader *records, struct raw_record *record) {
    struct bytes body = take_field(records);
    if (body.size == 0) return false;

    struct reader reader = {.next = body.data + 1, .remaining = body.size - 1};
    record->timestamp_delta = take_varlong(&reader);
    record->offset_delta = take_varint(&reader);
    record->key = take_field(&reader);
    record->value = take_field(&reader);
    int32_t header_count = take_varint(&reader);
    /* A header takes at least two bytes, which bounds the loop. */
    if (header_count < 0 || (size_t)header_count > reader.remaining / 2) return false;
    for (; header_count > 0; header_count--) {
        if (take_field(&reader).data == NULL) return false;
        take_field(&reader);
    }
    return !reader.failed && reader.remaining == 0;
}

/* Wraps, as it does in the Java clients that will read it. */
ALWAYS_INLINE int64_t raw_record_timestamp(const struct raw_record *record, int64_t base) {
    return (int64_t)((uint64_t)base + (uint64_t)record->timestamp_delta);
}
