/* histogram.h: how many durations fell into each of a fixed set of ranges. Zeroed memory is an
 * empty one. */
#pragma once

#include "base/base.h"

enum { HISTOGRAM_BOUNDS = 17 };

/* The longest duration of each range. One more range has no end. */
extern const int64_t histogram_bounds_us[HISTOGRAM_BOUNDS];

struct histogram {
    uint64_t counts[HISTOGRAM_BOUNDS + 1];
    int64_t sum_us;
};

void histogram_add(struct histogram *histogram, int64_t duration_us);
uint64_t histogram_count(const struct histogram *histogram);
