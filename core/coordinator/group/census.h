/* census.h: shows a broker's groups and their committed offsets to someone who only looks. */
#pragma once

#include "coordinator/coordinator.h"

/* Neither may wait. What they are given lasts until the next group. */
struct census {
    void *context;
    void (*on_group)(void *context, struct bytes id, const char *state);
    /* After its group: each offset that is not negative, of a partition that exists. */
    void (*on_offset)(void *context, const struct image_topic *topic, int32_t index,
                      int64_t offset);
};

/* Lets other work run between groups. It leaves out the shards that are loading, and the rest of
 * one that moves away meanwhile. */
void groups_take_census(struct task *task, const struct coordinator *coordinator,
                        const struct census *census);
