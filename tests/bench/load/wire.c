#include "wire.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (memory == NULL) fail("out of memory");
    return memory;
}

int64_t number_parse(const char *name, const char *text, int64_t min, int64_t max) {
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno == 0 && end != text && *end == '\0' && value >= min && value <= max) return value;
    fprintf(stderr, "%s: %s takes %" PRId64 "..%" PRId64 "\n", program_invocation_short_name, name,
            min, max);
    exit(2);
}

void buffer_reserve(struct buffer *buffer, size_t capacity) {
    if (buffer->data != NULL && capacity <= buffer->capacity) return;
    buffer->capacity = 2 * capacity + 1;
    buffer->data = realloc(buffer->data, buffer->capacity);
    if (buffer->data == NULL) fail("out of memory");
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    buffer_reserve(buffer, buffer->size + size);
    uint8_t *added = buffer->data + buffer->size;
    buffer->size += size;
    return memset(added, 0, size);
}

void buffer_put(struct buffer *buffer, const void *data, size_t size) {
    memcpy(buffer_extend(buffer, size), data, size);
}

void buffer_put_int(struct buffer *buffer, size_t width, int64_t value) {
    int_store(buffer_extend(buffer, width), width, value);
}

void buffer_put_unsigned_varint(struct buffer *buffer, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *buffer_extend(buffer, 1) = (uint8_t)(value | 0x80);
    *buffer_extend(buffer, 1) = (uint8_t)value;
}

void buffer_put_varint(struct buffer *buffer, uint32_t value) {
    buffer_put_unsigned_varint(buffer, (uint64_t)value << 1);
}

void buffer_put_compact(struct buffer *buffer, const void *data, size_t size) {
    buffer_put_unsigned_varint(buffer, size + 1);
    buffer_put(buffer, data, size);
}

void buffer_drop(struct buffer *buffer, size_t size) {
    buffer->size -= size;
    if (size > 0) memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_put_string(struct buffer *buffer, const char *text) {
    buffer_put_int(buffer, 2, (int64_t)strlen(text));
    buffer_put(buffer, text, strlen(text));
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void int_store(uint8_t *at, size_t width, int64_t value) {
    for (size_t i = 0; i < width; i++) at[i] = (uint8_t)((uint64_t)value >> 8 * (width - 1 - i));
}

int64_t int_load(const uint8_t *at, size_t width) {
    uint64_t value = at[0] >= 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < width; i++) value = value << 8 | at[i];
    return (int64_t)value;
}

const uint8_t *reader_take(struct reader *reader, size_t size) {
    if (size > reader->size) fail("a message ends too early");
    const uint8_t *taken = reader->data;
    reader->data += size;
    reader->size -= size;
    return taken;
}

int64_t reader_int(struct reader *reader, size_t width) {
    return int_load(reader_take(reader, width), width);
}

struct reader reader_sized(struct reader *reader, size_t width) {
    int64_t length = reader_int(reader, width);
    size_t size = length < 0 ? 0 : (size_t)length;
    return (struct reader){reader_take(reader, size), size};
}
