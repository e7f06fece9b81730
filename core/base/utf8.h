/* utf8.h: reads text that may be anything. */
#pragma once

#include "base/bytes.h"

/* The size of the character that `text`, which is not empty, starts with; or 0 if that is not
 * UTF-8. */
static inline size_t utf8_read(struct bytes text, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = text.data[0];
    if (*code < 0x80) return 1;
    size_t size = (size_t)__builtin_clz(~(*code << 24));
    if (size < 2 || size >= COUNT_OF(lowest) || size > text.size) return 0;
    *code &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (text.data[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= lowest[size] && *code <= 0x10ffff && !is_surrogate ? size : 0;
}

/* Whether a character ends a line, steers a terminal or changes the direction of what follows. */
static inline bool utf8_is_control(uint32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}
