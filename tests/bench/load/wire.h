/* wire.h: big-endian reading and writing for klamm-load and klamm-floor.
 * They share no code with the broker that they measure. They have one response to anything
 * unexpected, which is to say so and exit, so nothing here returns an error. */
#ifndef KLAMM_LOAD_WIRE_H
#define KLAMM_LOAD_WIRE_H

#include <stddef.h>
#include <stdint.h>

/* Prints the message and exits with status 1. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory for free(). */
void *allocate(size_t count, size_t size);

/* A decimal number from the command line, which must lie within the bounds. */
int64_t number_parse(const char *name, const char *text, int64_t min, int64_t max);

/* Bytes that it owns and can grow. All zeros is an empty buffer. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* Makes room for `capacity` bytes in all. */
void buffer_reserve(struct buffer *buffer, size_t capacity);
/* Appends `size` zeros, and returns where they start. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);
void buffer_put(struct buffer *buffer, const void *data, size_t size);
void buffer_put_int(struct buffer *buffer, size_t width, int64_t value);
void buffer_put_varint(struct buffer *buffer, uint32_t value);
void buffer_put_string(struct buffer *buffer, const char *text);
/* As flexible versions have them. */
void buffer_put_unsigned_varint(struct buffer *buffer, uint64_t value);
void buffer_put_compact(struct buffer *buffer, const void *data, size_t size);
/* Removes the first `size` bytes. */
void buffer_drop(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* A signed integer of `width` bytes, from 1 to 8. */
void int_store(uint8_t *at, size_t width, int64_t value);
int64_t int_load(const uint8_t *at, size_t width);

/* The unread part of a message. */
struct reader {
    const uint8_t *data;
    size_t size;
};

const uint8_t *reader_take(struct reader *reader, size_t size);
int64_t reader_int(struct reader *reader, size_t width);
/* Bytes after a length of `width` bytes. Null reads as empty. */
struct reader reader_sized(struct reader *reader, size_t width);

#endif
