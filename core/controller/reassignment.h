/* reassignment.h: the states of a partition that is moving to other brokers (KIP-455).
 *
 *     replicas = | the target, some of them `adding` | `removing` |
 *
 * All of them replicate until the move ends, which drops the removing ones, or is cancelled, which
 * drops the adding ones. Each function gives a state for election_hold, whose lists are borrowed
 * or live in the arena. Its leader is NO_LEADER if that replica is gone. */
#pragma once

#include "metadata/image.h"

static inline bool reassignment_is_running(const struct image_partition *partition) {
    return partition->adding_replicas.count > 0 || partition->removing_replicas.count > 0;
}

/* How many replicas the partition has once any move has ended. */
size_t reassignment_target_count(const struct image_partition *partition);

/* Replaces any move under way. The target's brokers are registered. The result may have more than
 * REPLICAS_MAX replicas. */
struct image_partition reassignment_start(const struct image *image,
                                          const struct image_partition *partition,
                                          const struct int32_array *target, struct arena *arena);

/* Whether all of the target is in `isr`. */
bool reassignment_can_end(const struct image_partition *partition, const struct int32_array *isr);
struct image_partition reassignment_end(const struct image *image,
                                        const struct image_partition *partition,
                                        struct arena *arena);

/* The result may have no replicas, if the metadata came from elsewhere. */
struct image_partition reassignment_cancel(const struct image *image,
                                           const struct image_partition *partition,
                                           struct arena *arena);
