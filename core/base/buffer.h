/* buffer.h: the two things that carry records without copying them: a counted block of memory on
 * the way in, and a range of a file on the way out. */
#pragma once

#include "base/env.h"

/* Whoever keeps a view into `data` holds a reference. */
struct buffer {
    struct env *env;
    size_t references;
    size_t capacity;
    uint8_t data[];
};

/* With one reference, and contents unset. */
static inline struct buffer *buffer_create(struct env *env, size_t capacity) {
    struct buffer *buffer = memory_resize(env, NULL, sizeof *buffer + capacity);
    *buffer = (struct buffer){.env = env, .references = 1, .capacity = capacity};
    return buffer;
}

static inline struct buffer *buffer_ref(struct buffer *buffer) {
    buffer->references++;
    return buffer;
}

/* Ignores NULL. */
static inline void buffer_unref(struct buffer *buffer) {
    if (buffer != NULL && --buffer->references == 0) memory_free(buffer->env, buffer);
}

/* Bytes of a file that stays open until the range is released. A range has one holder. */
struct file_range {
    io_handle file;
    bool cold; /* As in struct io_part. */
    uint64_t position;
    size_t size;
    void (*release)(struct file_range *range);

    /* Before it truncates the file below the range's end, the file's owner sets `revoked` and calls
     * `on_revoked` if the holder has set that. A revoked range must not be sent, and must still be
     * released (but not from inside `on_revoked`). */
    bool revoked;
    void (*on_revoked)(void *holder);
    void *holder;
};

/* Ignores NULL. */
static inline void file_range_release(struct file_range *range) {
    if (range != NULL) range->release(range);
}
