/* outcome.h: how one run went. Flat, so that it can cross a pipe. */
#pragma once

#include "sim/probes.h"
#include "sim/scenario.h"
#include "sim/verdict.h"

struct outcome {
    uint64_t digest, events;
    int64_t simulated_ms;
    uint64_t metrics[METRIC_WORD_COUNT];
    uint64_t faults[FAULT_COUNTER_COUNT]; /* That really struck. */
    struct probe_set probes;              /* That some node reached. */
    uint32_t expectations_met;            /* A bit for each of the scenario's. */
    bool was_rerun;
    bool was_starved; /* Nothing was acknowledged for so long that the faults relented. */
    struct verdict verdict;
    struct verdict expected; /* A violation that the scenario asks for, and so no failure. */
};

/* What ended the run early, if anything did. */
static inline const struct verdict *outcome_violation(const struct outcome *outcome) {
    bool is_expected = !verdict_is_bad(&outcome->verdict) && verdict_is_bad(&outcome->expected);
    return is_expected ? &outcome->expected : &outcome->verdict;
}
