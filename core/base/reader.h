/* reader.h: takes big-endian integers and varints from untrusted bytes. It remembers its first
 * failure and gives zeros from then on, so a caller reads a whole structure and checks once. */
#pragma once

#include "base/bytes.h"

struct reader {
    const uint8_t *next;
    size_t remaining;
    bool failed;
};

static inline struct reader reader_make(struct bytes input) {
    return (struct reader){.next = input.data != NULL ? input.data : (const uint8_t *)"",
                           .remaining = input.size};
}

static inline void reader_fail(struct reader *reader) {
    reader->failed = true;
    reader->remaining = 0;
}

/* The next `size` bytes, or the null view on failure. */
static inline struct bytes read_bytes(struct reader *reader, size_t size) {
    if (size > reader->remaining) {
        reader_fail(reader);
        return (struct bytes){0};
    }
    struct bytes view = {reader->next, size};
    reader->next += size;
    reader->remaining -= size;
    return view;
}

static inline int8_t read_int8(struct reader *reader) {
    const uint8_t *at = read_bytes(reader, 1).data;
    return (int8_t)(at != NULL ? *at : 0);
}

static inline int16_t read_int16(struct reader *reader) {
    const uint8_t *at = read_bytes(reader, 2).data;
    return (int16_t)(at != NULL ? load_u16(at) : 0);
}

static inline int32_t read_int32(struct reader *reader) {
    const uint8_t *at = read_bytes(reader, 4).data;
    return at != NULL ? (int32_t)load_u32(at) : 0;
}

static inline int64_t read_int64(struct reader *reader) {
    const uint8_t *at = read_bytes(reader, 8).data;
    return at != NULL ? (int64_t)load_u64(at) : 0;
}

/* Seven bits a byte, lowest first, in at most `size_max` bytes. */
static inline uint64_t read_base128(struct reader *reader, size_t size_max) {
    uint64_t value = 0;
    for (size_t i = 0; i < size_max && i < reader->remaining; i++) {
        value |= (uint64_t)(reader->next[i] & 0x7f) << (7 * i);
        if (reader->next[i] >= 0x80) continue;
        reader->next += i + 1;
        reader->remaining -= i + 1;
        return value;
    }
    reader_fail(reader);
    return 0;
}

static inline uint32_t read_uvarint(struct reader *reader) {
    return (uint32_t)read_base128(reader, 5);
}

/* The signed forms are zigzag-encoded. */
static inline int32_t read_varint(struct reader *reader) {
    uint32_t value = read_uvarint(reader);
    return (int32_t)((value >> 1) ^ (0U - (value & 1)));
}

static inline int64_t read_varlong(struct reader *reader) {
    uint64_t value = read_base128(reader, 10);
    return (int64_t)((value >> 1) ^ (0U - (value & 1)));
}
