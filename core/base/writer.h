/* writer.h: builds bytes in growing memory. `struct writer writer = {.env = env}` is an empty one.
 * File ranges can be spliced in between the bytes, for a send to fill in. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

struct writer_splice {
    size_t at; /* The range goes before data[at]. */
    struct file_range *range;
};

struct writer {
    struct env *env;
    uint8_t *data; /* Moves as it grows. */
    size_t size, capacity;
    ARRAY(struct writer_splice) splices;
    size_t spliced_size;
};

void writer_grow(struct writer *writer, size_t room);

/* Appends `size` unset bytes and returns their address. */
static inline uint8_t *writer_extend(struct writer *writer, size_t size) {
    if (size >= writer->capacity - writer->size) writer_grow(writer, size);
    writer->size += size;
    return writer->data + writer->size - size;
}

static inline struct bytes writer_bytes(const struct writer *writer) {
    return bytes_make(writer->data, writer->size);
}

static inline void write_bytes(struct writer *writer, struct bytes view) {
    if (view.size > 0) memcpy(writer_extend(writer, view.size), view.data, view.size);
}

static inline void write_int8(struct writer *writer, int8_t value) {
    *writer_extend(writer, 1) = (uint8_t)value;
}

static inline void write_int16(struct writer *writer, int16_t value) {
    store_u16(writer_extend(writer, 2), (uint16_t)value);
}

static inline void write_int32(struct writer *writer, int32_t value) {
    store_u32(writer_extend(writer, 4), (uint32_t)value);
}

static inline void write_int64(struct writer *writer, int64_t value) {
    store_u64(writer_extend(writer, 8), (uint64_t)value);
}

static inline void write_uvarint(struct writer *writer, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *writer_extend(writer, 1) = (uint8_t)(value | 0x80);
    *writer_extend(writer, 1) = (uint8_t)value;
}

/* Zigzag-encoded; serves 32-bit varints too. */
static inline void write_varlong(struct writer *writer, int64_t value) {
    write_uvarint(writer, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

/* Appends text. A terminator follows it in memory, outside `size`. */
void write_text(struct writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Takes over the range: writer_free releases it. */
void writer_splice(struct writer *writer, struct file_range *range);

/* Frees everything. The writer can be used again. */
void writer_free(struct writer *writer);
