/* nearest.h: sends a consumer to a replica in its own rack (KIP-392), by the rules of Kafka's
 * RackAwareReplicaSelector. Nothing here does anything unless replica.selector.class asks. */
#pragma once

#include "replica/partition.h"

/* The follower that a consumer in `rack` should read from instead of this leader, or -1. It is in
 * the ISR, its log spans `offset`, and it can be reached on the consumer's listener. */
int32_t nearest_replica(const struct partition *partition, struct bytes rack, const char *listener,
                        int64_t offset);

/* A follower serves records only up to the watermark that it has been told. So its fetch is
 * answered when the watermark has moved, even if there are no records for it. */
bool nearest_owes_watermark(const struct partition *partition, int32_t follower_id);
