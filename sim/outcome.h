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
    struct verdict verdict;
};
