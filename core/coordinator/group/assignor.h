/* assignor.h: shares out partitions among the members of a consumer group (KIP-848). Members are
 * numbered from 0. Equal inputs give equal results. */
#pragma once

#include "protocol/codec.h"

enum { NO_OWNER = -1 };

struct assignor_topic {
    struct uuid id;
    struct int32_array subscribers; /* Ascending, and at least one. */
    /* One for each partition. Before: its last owner if that is a subscriber, or NO_OWNER. After:
     * a subscriber. */
    struct int32_array owners;
};

struct assignor_topic_array {
    ARRAY_FIELDS(struct assignor_topic);
};

/* Gives each subscriber of a topic one stretch of it, the first ones a partition more. Topics with
 * the same size and subscribers are split alike, as joins need. Ignores the last owners. */
void assign_range(struct assignor_topic_array *topics);

/* Evens out the members' totals. If all subscribe alike, these end within one of each other and no
 * more partitions move than must. Reorders the topics. `loads` has a zero for each member. */
void assign_uniform(struct assignor_topic_array *topics, size_t member_count, size_t *loads);
