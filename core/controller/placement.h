/* placement.h: chooses the replicas of a new topic's partitions.
 *
 * Active brokers take turns at leading, and the turns carry on from one topic to the next. Each
 * follower goes to the rack that has fewest replicas of the partition; within that rule, to an
 * active broker before any other, and then to the one with fewest replicas of the topic. Brokers
 * without a rack count as one rack. */
#pragma once

#include "metadata/image.h"

struct placement {
    ARRAY(struct placement_broker) brokers; /* The active ones first. */
    size_t active_count;
    size_t turn;
    size_t *rack_loads;
    struct arena *arena;
};

/* Its memory, and that of the lists it gives, is the arena's. */
struct placement placement_make(const struct image *image, struct arena *arena);

/* Where a new replica goes on a registered broker. */
struct uuid placement_directory(const struct image_broker *broker);

/* The next partition's replicas, leader first. Needs an active broker, and at least
 * `replica_count` brokers in all. */
struct int32_array placement_next(struct placement *placement, size_t replica_count);
