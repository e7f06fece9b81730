/* shrink.h: makes a failing scenario smaller while it still ends in the same violation.
 *
 * Any change gives the rest of a run other timing, so a smaller scenario that passes under one seed
 * may well fail under the next. Each is therefore tried under several, and the result has the seed
 * that failed. It does not depend on the number of jobs. */
#pragma once

#include "base/writer.h"
#include "sim/outcome.h"

/* When all its runs together have had this many events, it keeps what it has. */
enum { SHRINK_EVENTS_MAX = 30 * 1000 * 1000 };

struct shrink_size {
    size_t faults, clients, nodes;
    int64_t simulated_ms;
};

struct shrink {
    const struct scenario *scenario;
    uint64_t seed;
    const char *bug; /* Or NULL. */
    size_t job_count;
    /* Called each time it has a smaller one. May be NULL. */
    void (*on_progress)(const struct shrink *shrink);

    /* The results. The caller sets the writer's env, and frees it. */
    struct writer repro;
    struct outcome outcome;
    struct shrink_size before, after;
    uint64_t run_count, event_count;
};

/* False if the scenario does not fail in the first place. An interrupt ends it early. */
bool shrink_run(struct shrink *shrink);
