/* bucket.h: credit that grows at a rate, up to one window of it, and that may be overdrawn. */
#pragma once

#include "base/base.h"

struct bucket {
    double rate; /* Each second. */
    int64_t window_ms;
    double spent; /* As of `updated_ms`. At 0 the bucket is full. */
    int64_t updated_ms;
};

static inline double bucket_capacity(const struct bucket *bucket) {
    return bucket->rate * (double)bucket->window_ms / 1000;
}

static inline double bucket_spent(const struct bucket *bucket, int64_t now_ms) {
    double earned = bucket->rate * (double)(now_ms - bucket->updated_ms) / 1000;
    return MAX(bucket->spent - earned, 0);
}

/* A negative amount is a refund. Returns how long the bucket now is in debt. */
static inline int32_t bucket_spend(struct bucket *bucket, int64_t now_ms, double amount) {
    bucket->spent = bucket_spent(bucket, now_ms) + amount;
    bucket->updated_ms = now_ms;
    double debt = bucket->spent - bucket_capacity(bucket);
    if (debt <= 0) return 0;
    if (debt * 1000 >= bucket->rate * (INT32_MAX - 1)) return INT32_MAX;
    return (int32_t)(debt * 1000 / bucket->rate) + 1;
}
