#include "base/histogram.h"

const int64_t histogram_bounds_us[HISTOGRAM_BOUNDS] = {
    100,    250,    500,    1000,    2500,    5000,    10000,    25000,   50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, 30000000};

void histogram_add(struct histogram *histogram, int64_t duration_us) {
    size_t range = 0;
    while (range < HISTOGRAM_BOUNDS && duration_us > histogram_bounds_us[range]) range++;
    histogram->counts[range]++;
    histogram->sum_us += duration_us;
}

uint64_t histogram_count(const struct histogram *histogram) {
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(histogram->counts); i++) count += histogram->counts[i];
    return count;
}
