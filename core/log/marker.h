/* marker.h: the file whose presence says that a log directory was closed cleanly, and under which
 * broker epoch. Both functions are durable on return, and give false if the disk has
 * failed or is full. */
#pragma once

#include "log/volume.h"

struct marker {
    bool present;
    int64_t broker_epoch; /* Or -1. */
};

/* Reads and removes it. This comes before any log is touched (KAFKA-10471). */
bool marker_take(struct task *task, struct volume *volume, struct marker *marker);
bool marker_write(struct task *task, struct volume *volume, int64_t broker_epoch);
