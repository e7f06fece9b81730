#include "wire.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("klamm-load: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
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

void buffer_put_varint(struct buffer *buffer, uint32_t value) {
    uint64_t zigzag = (uint64_t)value << 1;
    for (; zigzag >= 0x80; zigzag >>= 7) *buffer_extend(buffer, 1) = (uint8_t)(zigzag | 0x80);
    *buffer_extend(buffer, 1) = (uint8_t)zigzag;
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
    if (size > reader->size) fail("a reply ends too early");
    const uint8_t *taken = reader->data;
    reader->data += size;
    reader->size -= size;
    return taken;
}

int64_t reader_int(struct reader *reader, size_t width) {
    return int_load(reader_take(reader, width), width);
}
