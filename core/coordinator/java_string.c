#include "coordinator/java_string.h"

enum {
    REPLACEMENT = 0xfffd,
    HIGH_SURROGATES = 0xd800,
    LOW_SURROGATES = 0xdc00,
    SURROGATES_END = 0xe000,
    SUPPLEMENTARY = 0x10000, /* From here on a character takes two units. */
};

/* Takes one character off `rest`, which is not empty. */
static uint32_t take_character(struct bytes *rest) {
    uint8_t first = rest->data[0];
    *rest = bytes_skip(*rest, 1);
    if (first < 0x80) return first;
    if (first < 0xc2 || first > 0xf4) return REPLACEMENT;

    /* The second byte's range rules out overlong forms, and anything past U+10FFFF. */
    int low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    int high = first == 0xf4 ? 0x8f : 0xbf;
    int following = 1 + (first >= 0xe0) + (first >= 0xf0);
    uint32_t character = first & (0x3fU >> following);
    for (; following > 0; following--, low = 0x80, high = 0xbf) {
        if (rest->size == 0 || rest->data[0] < low || rest->data[0] > high) return REPLACEMENT;
        character = character << 6 | (rest->data[0] & 0x3fU);
        *rest = bytes_skip(*rest, 1);
    }
    return character >= HIGH_SURROGATES && character < SURROGATES_END ? REPLACEMENT : character;
}

int32_t java_string_hash(struct bytes text) {
    uint32_t hash = 0;
    while (text.size > 0) {
        uint32_t unit = take_character(&text);
        if (unit >= SUPPLEMENTARY) {
            hash = 31 * hash + HIGH_SURROGATES + ((unit - SUPPLEMENTARY) >> 10);
            unit = LOW_SURROGATES + (unit & 0x3ff);
        }
        hash = 31 * hash + unit;
    }
    return (int32_t)hash;
}

size_t java_string_length(struct bytes text) {
    size_t length = 0;
    while (text.size > 0) length += take_character(&text) >= SUPPLEMENTARY ? 2 : 1;
    return length;
}

bool java_string_is_blank(struct bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] > ' ') return false;
    return true;
}
