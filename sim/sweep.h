/* sweep.h: runs one scenario over a range of seeds in forked workers, so that a run that crashes or
 * hangs is one more failure and the others go on. */
#pragma once

#include <stdio.h>

#include "sim/outcome.h"

enum { SWEEP_JOBS_MAX = 256 };

struct sweep {
    const struct scenario *scenario;
    uint64_t first_seed, last_seed;
    size_t job_count; /* 0 runs in this process, for a debugger. */
    const char *bug;
    FILE *trace;

    /* Called in this process, in order of seed. */
    void (*on_outcome)(void *context, uint64_t seed, const struct outcome *outcome);
    void *context;
};

/* False, with errno set, if the system refused a worker. */
bool sweep_run(const struct sweep *sweep);
