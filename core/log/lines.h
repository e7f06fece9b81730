/* lines.h: reads Kafka's small text files. A checkpoint is a version line "0", a count, and that
 * many lines of words. Like a reader, it remembers its first failure. */
#pragma once

#include "base/bytes.h"

enum { CHECKPOINT_SIZE_MAX = 256 * MIB };

struct lines {
    struct bytes rest;
    bool failed;
};

/* Takes what comes before the next `separator`, and the separator. */
static inline struct bytes lines_word(struct lines *lines, char separator) {
    const uint8_t *end =
        lines->rest.size > 0 ? memchr(lines->rest.data, separator, lines->rest.size) : NULL;
    if (end == NULL) {
        *lines = (struct lines){.failed = true};
        return (struct bytes){0};
    }
    struct bytes word = bytes_make(lines->rest.data, (size_t)(end - lines->rest.data));
    lines->rest = bytes_skip(lines->rest, word.size + 1);
    if (word.size > 0 && word.data[word.size - 1] == '\r') word.size--;
    return word;
}

/* In [0, max]. */
static inline int64_t lines_number(struct lines *lines, char separator, int64_t max) {
    int64_t value = 0;
    if (bytes_parse_int64(lines_word(lines, separator), &value) && value >= 0 && value <= max)
        return value;
    *lines = (struct lines){.failed = true};
    return 0;
}

/* Takes the first two lines of a checkpoint, and gives the count. */
static inline int64_t lines_checkpoint_count(struct lines *lines) {
    lines_number(lines, '\n', 0);
    return lines_number(lines, '\n', INT32_MAX);
}

static inline bool lines_ended_well(const struct lines *lines) {
    return !lines->failed && lines->rest.size == 0;
}
