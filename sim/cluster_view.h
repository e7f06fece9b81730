/* cluster_view.h: what the cluster looks like from outside, between two events. Only looks. */
#pragma once

#include "sim/replica_sets.h"

/* NULL unless the node runs and has one. */
const struct image *member_image(const struct member *member);

/* One partition, by the newest metadata that a running node has. */
struct partition_view {
    struct uuid topic_id;
    int32_t leader; /* Or 0. */
    int32_t leader_epoch, partition_epoch;
    host_set replicas, isr;
};

/* False if no running node knows it. */
bool cluster_view_partition(const struct run *run, const struct model_partition *partition,
                            struct partition_view *view);
bool cluster_is_ready(const struct run *run);
/* "down", "starting", "ready" or "stopping". */
const char *member_state_name(const struct member *member);

/* "1,2,5" */
struct name host_set_format(host_set nodes);
