/* partition_set.h: partitions in order of topic id and index, each at most once. */
#pragma once

#include "protocol/codec.h"
#include "replica/key.h"

struct partition_set {
    ARRAY_FIELDS(struct partition_key);
};

/* A set's members of one topic: how every message spells a set. */
struct partition_run {
    struct uuid topic_id;
    struct int32_array indexes;
};

struct partition_run_array {
    ARRAY_FIELDS(struct partition_run);
};

/* To build a set, add in any order and then sort. */
void partition_set_add(struct arena *arena, struct partition_set *set, struct uuid topic_id,
                       const struct int32_array *indexes);
void partition_set_sort(struct partition_set *set);

bool partition_set_has(const struct partition_set *set, struct partition_key key);
bool partition_set_equal(const struct partition_set *a, const struct partition_set *b);
size_t partition_set_count_shared(const struct partition_set *a, const struct partition_set *b);
struct partition_run_array partition_set_runs(struct arena *arena, const struct partition_set *set);

/* Makes `kept` a copy of `set` in the env's memory, for ARRAY_FREE. */
void partition_set_keep(struct env *env, struct partition_set *kept,
                        const struct partition_set *set);
