/* properties.h: reads Java's .properties syntax: `=`, `:` or space between key and value, `#` and
 * `!` comments, continued lines, escapes, and any line ending. It also skips a UTF-8 byte-order
 * mark, which Java would make part of the first key. Bytes above ASCII pass through unchanged, and
 * \uXXXX becomes UTF-8. */
#pragma once

#include "base/arena.h"

enum { PROPERTIES_SIZE_MAX = MIB, PROPERTIES_COUNT_MAX = 1000 };

struct property {
    const char *key, *value; /* In the arena. The value keeps its trailing spaces, as in Java. */
    int32_t line;            /* On which it begins, from 1. */
};

struct properties {
    ARRAY_FIELDS(struct property); /* In file order, repeated keys too. */
    const char *problem;           /* A literal, after a failure. */
    int32_t problem_line;
};

/* False for text that is too long, or has a bad \u escape or a NUL. */
bool properties_parse(struct arena *arena, struct bytes text, struct properties *properties);

/* The last one with this key, or NULL. */
const struct property *properties_find(const struct properties *properties, const char *key);
