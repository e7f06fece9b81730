/* bytes.h: a view of bytes that someone else owns. Strings from the wire are views too, with no
 * terminator. `data == NULL` is the protocol's null. */
#pragma once

#include "base/base.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* printf("%.*s", BYTES_ARG(view)) */
#define BYTES_ARG(view) (int)(view).size, ((view).data != NULL ? (const char *)(view).data : "")
/* The bytes of an object without padding, as a map key. */
#define BYTES_OF(object) bytes_make(&(object), sizeof(object))

static inline struct bytes bytes_make(const void *data, size_t size) {
    return (struct bytes){data, size};
}

/* NULL gives the null view. */
static inline struct bytes bytes_of_string(const char *string) {
    return bytes_make(string, string != NULL ? strlen(string) : 0);
}

static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_equal_string(struct bytes view, const char *string) {
    return bytes_equal(view, bytes_of_string(string));
}

static inline struct bytes bytes_skip(struct bytes view, size_t count) {
    assert(count <= view.size);
    return count == 0 ? view : bytes_make(view.data + count, view.size - count);
}

/* Big-endian integers at any alignment. */

static inline uint16_t load_u16(const uint8_t *at) {
    return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t load_u32(const uint8_t *at) {
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static inline uint64_t load_u64(const uint8_t *at) {
    return (uint64_t)load_u32(at) << 32 | load_u32(at + 4);
}

static inline void store_u16(uint8_t *at, uint16_t value) {
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static inline void store_u32(uint8_t *at, uint32_t value) {
    store_u16(at, (uint16_t)(value >> 16));
    store_u16(at + 2, (uint16_t)value);
}

static inline void store_u64(uint8_t *at, uint64_t value) {
    store_u32(at, (uint32_t)(value >> 32));
    store_u32(at + 4, (uint32_t)value);
}

/* A whole view as a decimal number with an optional sign. False if it is not one or overflows. */
bool bytes_parse_int64(struct bytes text, int64_t *value);
