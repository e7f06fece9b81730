/* meters.h: a node's counts of events since it started. Any code on the core thread adds to them
 * through `env->meters`, and monitor/ reports them. No decision depends on one. */
#pragma once

#include "base/base.h"

enum conversion { CONVERSION_UP, CONVERSION_DOWN, CONVERSION_COUNT };

struct meters {
    uint64_t refused_connections;
    uint64_t failed_appends; /* Partitions of a Produce that were answered with an error. */
    struct conversion_meter {
        uint64_t batches, bytes; /* As they were before. */
    } conversions[CONVERSION_COUNT];

    uint64_t isr_shrinks, isr_expansions, leaderships;
    uint64_t holes_found, holes_patched, replicas_copied, indexes_rebuilt, snapshots_copied;
    uint64_t warnings, errors; /* Lines of the log. */

    /* See log/progress.h. */
    struct recovery_progress {
        bool is_running;
        size_t log_count, loaded_count;
        uint64_t read_size;
        int64_t began_ms, ended_ms, told_ms;
    } recovery;
};
