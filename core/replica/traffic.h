/* traffic.h: what each topic has taken in and given out on this broker. Its replicas share one
 * count, which lives as long as any of them does, so that moving one away lowers nothing. */
#pragma once

#include "base/map.h"

enum flow {
    FLOW_PRODUCED_BYTES,
    FLOW_PRODUCED_RECORDS,
    FLOW_CONSUMED_BYTES,
    FLOW_REPLICATED_IN_BYTES,
    FLOW_REPLICATED_OUT_BYTES,
    FLOW_KINDS,
};

struct traffic {
    uint64_t flows[FLOW_KINDS];
    size_t references;
    char topic[];
};

/* `topics` has each `struct traffic` by its name. */
struct traffic *traffic_ref(struct map *topics, const char *topic);

/* The rest ignore NULL, which a node without metrics has for every topic. */

/* Leaves NULL in `*reference`. */
void traffic_unref(struct map *topics, struct traffic **reference);

static inline struct traffic *traffic_share(struct traffic *traffic) {
    if (traffic != NULL) traffic->references++;
    return traffic;
}

static inline void traffic_add(struct traffic *traffic, enum flow flow, size_t amount) {
    if (traffic != NULL) traffic->flows[flow] += amount;
}
