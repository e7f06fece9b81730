/* marker.h: the file whose presence says that a log directory was closed cleanly, and under which
 * broker epoch. Both functions are durable on return, and give false if they stopped the node. */
#pragma once

#include "base/task.h"

struct marker {
    bool present;
    int64_t broker_epoch; /* Or -1. */
};

/* Reads and removes it. This comes before any log is touched (KAFKA-10471). */
bool marker_take(struct task *task, const char *directory, struct marker *marker);
bool marker_write(struct task *task, const char *directory, int64_t broker_epoch);
