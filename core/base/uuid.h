/* uuid.h: the 16-byte ids of topics, directories, clusters and broker incarnations. */
#pragma once

#include "base/env.h"

struct uuid {
    uint8_t bytes[16];
};

/* Unpadded URL-safe base64, as Kafka prints them: printf("%s", uuid_format(id).text). */
struct uuid_text {
    char text[23];
};

static inline bool uuid_equal(struct uuid a, struct uuid b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

static inline bool uuid_is_zero(struct uuid id) {
    return uuid_equal(id, (struct uuid){{0}});
}

/* Never one of the ids that Kafka reserves, and its text never starts with a dash. */
struct uuid uuid_random(struct env *env);
struct uuid_text uuid_format(struct uuid id);
bool uuid_parse(struct bytes text, struct uuid *id);
