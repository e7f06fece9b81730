/* ends.h: finds the high watermarks of partitions anywhere in the cluster, for one scrape. Those
 * that this broker leads are read, and the other leaders are asked with ListOffsets, all at once.
 */
#pragma once

#include "base/arena.h"
#include "replica/replicas.h"

enum { ENDS_TIMEOUT_MS = 1000, END_UNKNOWN = -1 };

struct end {
    struct partition_key key;
    struct bytes topic;
    int32_t leader_epoch;
    int64_t offset; /* END_UNKNOWN until the leader has told. */
};

/* The caller sets the first two fields and the maps' env, and zeroes the rest. */
struct ends {
    const struct replicas *replicas;
    struct arena *arena;
    struct map by_key, leaders;
};

/* The result lives in the arena, and is the same for all who want that partition. */
const struct end *ends_want(struct ends *ends, const struct image_topic *topic, int32_t index);
/* Fills in all that can be had within ENDS_TIMEOUT_MS, and frees the maps. */
void ends_find(struct task *task, struct ends *ends);
