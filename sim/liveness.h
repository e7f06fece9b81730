/* liveness.h: checks that faults which leave a quorum whole do not hold that quorum up.
 *
 * Healing everything at the end of a run hides a node that is stuck until some link returns. So
 * under `ending quorum` a minority first keeps its faults, and the others must carry on alone. */
#pragma once

#include "sim/budget.h"
#include "sim/member.h"
#include "sim/verdict.h"

struct liveness {
    int64_t led_ms;          /* When the quorum's latest leader was elected. */
    int32_t contested_epoch; /* The highest that a voter has stood for. */
    int64_t metadata_end;    /* That was committed at the previous look. */
    int64_t steady_since_ms; /* The healed nodes have had leaders and current metadata. */
    int64_t commit_counts[TOPICS_MAX * PARTITIONS_MAX]; /* As of then. */
};

/* Picks the outcasts and heals the rest. False, doing nothing, if this run has no such ending. */
bool liveness_heal_quorum(struct run *run);
/* Call it again and again. Says in `verdict` what the healed nodes have yet to do, if anything. */
void liveness_find_stuck(struct run *run, struct verdict *verdict);

/* The member has raised the quorum's epoch to stand for election. */
void liveness_on_candidate(struct run *run, const struct member *member);
