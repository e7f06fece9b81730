/* marker.h: the two files by which a log directory tells the next process that it holds all that
 * was acknowledged under a broker epoch. The marker says that it was closed cleanly. The pledge
 * says that every write was synced first, so it holds after a crash or a power loss too; it has a
 * name of its own, since Kafka would take a marker as leave to skip recovery.
 *
 * These functions are durable on return, and give false if the disk has failed or is full. */
#pragma once

#include "log/volume.h"

#define MARKER_FILE ".kafka_cleanshutdown"

struct marker {
    bool present;
    int64_t broker_epoch; /* Of the marker, or else of the pledge, or -1. */
};

/* Reads and removes both. This comes before any log is touched (KAFKA-10471). */
bool marker_take(struct task *task, struct volume *volume, struct marker *marker);
bool marker_write(struct task *task, struct volume *volume, int64_t broker_epoch);
bool pledge_write(struct task *task, struct volume *volume, int64_t broker_epoch);
bool pledge_remove(struct task *task, struct volume *volume);

/* As in newer.h. */
bool marker_refuses_newer(struct env *env, const char *path, struct bytes text);
