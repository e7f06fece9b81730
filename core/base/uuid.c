#include "base/uuid.h"

static const char digits[64] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

enum { UUID_BITS = 128, DIGIT_BITS = 6, UUID_DIGITS = 22 };

struct uuid uuid_random(struct env *env) {
    struct uuid id;
    do {
        store_u64(id.bytes, env->io->random(env->io));
        store_u64(id.bytes + 8, env->io->random(env->io));
    } while (digits[id.bytes[0] >> 2] == '-');
    id.bytes[6] = (id.bytes[6] & 0x0f) | 0x40; /* Version 4, which no reserved id has. */
    id.bytes[8] = (id.bytes[8] & 0x3f) | 0x80;
    return id;
}

struct uuid_text uuid_format(struct uuid id) {
    struct uuid_text out = {{0}};
    for (int i = 0; i < UUID_DIGITS; i++) {
        int digit = 0;
        for (int bit = i * DIGIT_BITS; bit < (i + 1) * DIGIT_BITS; bit++)
            digit = digit << 1 | (bit < UUID_BITS ? id.bytes[bit / 8] >> (7 - bit % 8) & 1 : 0);
        out.text[i] = digits[digit];
    }
    return out;
}

bool uuid_parse(struct bytes text, struct uuid *id) {
    if (text.size != UUID_DIGITS) return false;
    *id = (struct uuid){{0}};
    for (int bit = 0; bit < UUID_BITS; bit++) {
        const char *digit = memchr(digits, text.data[bit / DIGIT_BITS], sizeof digits);
        if (digit == NULL) return false;
        int value = (int)(digit - digits) >> (DIGIT_BITS - 1 - bit % DIGIT_BITS) & 1;
        id->bytes[bit / 8] |= (uint8_t)(value << (7 - bit % 8));
    }
    return true;
}
