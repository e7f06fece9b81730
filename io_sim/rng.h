/* rng.h: seeded random streams (SplitMix64). Each part of a simulation draws from a stream of its
 * own, so that one part drawing more often does not change what another sees. */
#pragma once

#include "base/base.h"

/* Chances are in parts per million. */
enum { PERCENT = 10000, CERTAIN = 100 * PERCENT };

struct rng {
    uint64_t state;
};

/* Streams with different names are independent. */
struct rng rng_make(uint64_t seed, const char *name);

static inline uint64_t rng_next(struct rng *rng) {
    uint64_t value = rng->state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* In [0, bound), or 0 if `bound` is. */
static inline uint64_t rng_below(struct rng *rng, uint64_t bound) {
    return (uint64_t)((__uint128_t)rng_next(rng) * bound >> 64);
}

/* Both ends are included. */
static inline int64_t rng_between(struct rng *rng, int64_t low, int64_t high) {
    assert(low <= high);
    return low + (int64_t)rng_below(rng, (uint64_t)(high - low) + 1);
}

static inline bool rng_chance(struct rng *rng, uint32_t chance) {
    return chance > 0 && rng_below(rng, CERTAIN) < chance;
}

void rng_fill(struct rng *rng, void *data, size_t size);

/* Uniform in [min_us, max_us], and with `slow_chance` longer by up to `slow_us`. */
struct latency {
    int64_t min_us, max_us;
    uint32_t slow_chance;
    int64_t slow_us;
};

static inline int64_t rng_latency_us(struct rng *rng, const struct latency *latency) {
    int64_t usual_us = rng_between(rng, latency->min_us, latency->max_us);
    if (!rng_chance(rng, latency->slow_chance)) return usual_us;
    return usual_us + rng_between(rng, 0, latency->slow_us);
}
