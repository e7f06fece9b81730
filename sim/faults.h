/* faults.h: carries out a plan's faults. What a fault leaves to chance follows from the seed, its
 * time and its kind alone, so taking one out of a schedule leaves the others as they were. */
#pragma once

#include "sim/budget.h"
#include "sim/member.h"

struct strike {
    struct run *run;
    const struct fault *fault;
    struct rng rng;
    host_set from, to; /* The nodes that it hit, or the two sides of a network fault. */
    bool active;       /* It has begun, and has something to take back. */
};

/* What lies in wait for one node. */
struct trap {
    struct strike *disk;   /* Its disk is set to fail. */
    struct strike *ambush; /* It will be stopped during its next start, */
    int64_t completions;   /* after this many operations. */
};

struct faults {
    struct strike strikes[FAULTS_MAX];
    struct trap traps[NODES_MAX + 1];
    bool over; /* The run is stopping its nodes for good. */
};

void faults_start(struct run *run);
/* Sees each operation of a node just before it completes. */
void faults_on_completion(struct run *run, struct member *member, const struct io_op *op,
                          struct io_result result);
/* Ends every fault, and starts the nodes that are down. */
void faults_heal(struct run *run);
