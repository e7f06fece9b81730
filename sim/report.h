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
    bool json, fails_fast;
    struct range seeds;
    FILE *runs, *summary; /* Where each goes. */
    FILE *progress;       /* Or NULL. */

    bool is_done; /* No more runs are wanted. */
    uint64_t run_count, failure_count, within_budget_count, leader_change_count;
    uint64_t rerun_count, starved_count, expected_count;
    struct outcome total;
    double began_s, progress_due_s;
};

void report_begin(struct report *report);
/* Fits sweep.on_outcome. */
void report_run(void *context, uint64_t seed, const struct outcome *outcome);
/* Prints the summary. True if all held. */
bool report_finish(struct report *report);

/* "fault":count for every kind, as a member of an object that has begun. */
void report_print_faults_json(FILE *out, const uint64_t *faults);

struct shrink;

/* Fits shrink.on_progress. */
void report_shrink_progress(const struct shrink *shrink);
void report_shrink(const struct shrink *shrink, const char *path, bool json, FILE *out);
