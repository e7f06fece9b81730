/* report.h: tells how the runs of one scenario went, and leaves a repro file for each failure. */
#pragma once

#include <stdio.h>

#include "sim/outcome.h"

/* From this many runs on, every kind of fault that a scenario has must have struck. */
enum { COVERAGE_RUNS_MIN = 50 };

struct report {
    const struct scenario *scenario;
    const char *bug;     /* Or NULL. */
    const char *program; /* For the command that replays a failure. */
    const char *repro_directory;
    const char *repro; /* The file that is being replayed, if one is. */
    bool json, each_run;
    FILE *runs, *summary; /* Where each goes. */

    uint64_t run_count, failure_count, within_budget_count, leader_change_count;
    struct outcome total;
};

/* Fits sweep.on_outcome. */
void report_run(void *context, uint64_t seed, const struct outcome *outcome);
/* Prints the summary. True if all held. */
bool report_finish(struct report *report);
