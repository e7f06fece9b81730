/* sweep.h: runs one scenario over a range of seeds in forked workers, so that a run that crashes or
 * hangs is one more failure and the others go on. */
#pragma once

#include <stdio.h>

#include "sim/outcome.h"
#include "sim/trace.h"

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

    /* The rest may be zero. */
    const bool *is_done; /* Once this is true, the sweep ends. */
    const struct trace_view *view;
    uint64_t stop_event;
    uint32_t rerun_chance; /* This share of the seeds run twice, and must repeat themselves. */
    bool is_quiet;         /* What the workers write to stderr is dropped. */
};

/* False, with errno set, if the system refused a worker. */
bool sweep_run(const struct sweep *sweep);
