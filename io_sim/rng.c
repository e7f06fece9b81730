#include "io_sim/rng.h"

#include <xxhash.h>

#include "base/bytes.h"

struct rng rng_make(uint64_t seed, const char *name) {
    return (struct rng){XXH3_64bits_withSeed(name, strlen(name), seed)};
}

void rng_fill(struct rng *rng, void *data, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint8_t word[sizeof(uint64_t)];
        store_u64(word, rng_next(rng));
        memcpy((uint8_t *)data + at, word, MIN(sizeof word, size - at));
    }
}
