/* steps.h: carries out a scenario's `wait` and `do` lines, one after another. */
#pragma once

#include "sim/scenario.h"

struct run;

/* Zeroed memory is at the first step. */
struct steps {
    size_t next;
    bool has_begun, is_done; /* The next one. */
    int64_t began_ms;
    int32_t old_leader;
    struct client *client; /* Sends the requests. */
};

/* Before the faults start, since it may add a client. */
void steps_start(struct run *run);
void steps_on_probe(struct run *run, const char *name);
/* When the duration is up: fails the run if a step is left. */
void steps_finish(struct run *run);
