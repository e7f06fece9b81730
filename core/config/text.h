/* text.h: the few things that settings do to strings. ASCII only, whatever the locale. */
#pragma once

#include "base/bytes.h"

static inline uint8_t text_upper(uint8_t character) {
    return character >= 'a' && character <= 'z' ? (uint8_t)(character - 'a' + 'A') : character;
}

static inline bool text_equal_any_case(struct bytes a, struct bytes b) {
    if (a.size != b.size) return false;
    for (size_t i = 0; i < a.size; i++)
        if (text_upper(a.data[i]) != text_upper(b.data[i])) return false;
    return true;
}

static inline bool text_starts_with(struct bytes text, const char *prefix) {
    size_t size = strlen(prefix);
    return text.data != NULL && text.size >= size && memcmp(text.data, prefix, size) == 0;
}

/* Without spaces and control characters at either end, as Java trims. */
static inline struct bytes text_trim(struct bytes text) {
    while (text.size > 0 && text.data[0] <= ' ') text = bytes_skip(text, 1);
    while (text.size > 0 && text.data[text.size - 1] <= ' ') text.size--;
    return text;
}

/* Takes what precedes the first `separator` off `rest`, trimmed. Without a separator it takes
 * everything and leaves `rest` null. False once `rest` is null. */
static inline bool text_split(struct bytes *rest, char separator, struct bytes *part) {
    if (rest->data == NULL) return false;
    const uint8_t *end = memchr(rest->data, separator, rest->size);
    size_t size = end != NULL ? (size_t)(end - rest->data) : rest->size;
    *part = text_trim(bytes_make(rest->data, size));
    *rest = end != NULL ? bytes_skip(*rest, size + 1) : (struct bytes){0};
    return true;
}

/* The next item of a comma-separated list. Empty items are skipped. */
static inline bool text_next_item(struct bytes *rest, struct bytes *item) {
    while (text_split(rest, ',', item))
        if (item->size > 0) return true;
    return false;
}

/* printf("%.*s", QUOTE_ARG(text)): cut short, so that the rest of a message still fits. */
enum { QUOTE_SIZE_MAX = 200 };
#define QUOTE_ARG(text) BYTES_ARG(bytes_make((text).data, MIN((text).size, (size_t)QUOTE_SIZE_MAX)))
