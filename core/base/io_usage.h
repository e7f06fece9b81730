/* io_usage.h: what a backend on a real machine has used of it, since it was created. */
#pragma once

#include "base/histogram.h"

enum { USAGE_POOLS_MAX = 8, USAGE_WINDOW_MS = 10000 };

/* Threads that do one kind of work. */
struct pool_usage {
    const char *name; /* Lasts as long as the backend. */
    size_t threads_max;
    size_t queued;   /* Pieces of work that wait for a thread. */
    int64_t idle_us; /* Of all `threads_max` together, whether or not they have been started. */
};

struct io_usage {
    int64_t process_cpu_us, core_cpu_us;
    uint64_t resident_size;

    /* A turn is what the core thread does between two looks at its sockets. Recent ones are those
     * of this USAGE_WINDOW_MS and the one before. */
    struct histogram turns;
    int64_t longest_turn_us, recent_longest_turn_us;

    struct pool_usage pools[USAGE_POOLS_MAX]; /* The first is the core thread. */
    size_t pool_count;
};
