/* group_model.h: what the members of one group were given, committed and read back, checked
 * against the idea of a group. It knows nothing of how a coordinator works.
 *
 * Each commit of a partition has a number, which travels as its metadata. Time is a counter that
 * every event advances, so "before" always means that one ended before the other began. */
#pragma once

#include "sim/model.h"

/* Bit n stands for partition n. */
typedef uint32_t partition_mask;

enum { NO_COMMIT = 0 };

/* From the sending of a request to the arrival of its answer. */
struct span {
    int64_t sent, answered;
    /* The broker was the newest coordinator throughout. A deposed one cannot write, but it goes on
     * answering from what it knew, as in Kafka. */
    bool is_current;
};

struct group_commit {
    int64_t offset;
    int32_t generation;
    int seat;
    /* When the member was last told that it owns the partition; INT64_MAX if it has not been told
     * so in this classic generation. */
    int64_t held_since;

    /* Kept by the model. */
    int64_t sent, known_since; /* The second is INT64_MAX until it is acknowledged or read. */
    bool is_refused;
};

struct group_grant {
    int seat;
    int32_t generation;
    struct span span;
};

/* Its maker sets the first group of fields and zeroes the rest. */
struct group_model {
    struct env *env;
    struct verdict *verdict;
    struct name name;
    const bool *is_excused; /* Whether its part of the offsets topic has been beyond the budget. */
    /* An empty group that changes protocol counts its generations afresh. */
    bool reuses_generations;
    int64_t removed; /* So does one that was removed. When that may last have happened, or 0. */

    int64_t clock;
    struct group_history {
        ARRAY(struct group_commit) commits; /* Commit n is at index n - 1. */
        ARRAY(struct group_grant) grants;
    } partitions[PARTITIONS_MAX];
};

void group_model_free(struct group_model *model);

static inline int64_t group_model_tick(struct group_model *model) {
    return ++model->clock;
}

/* A seat is a place in the group, which one process after another fills. */
void group_model_on_grant(struct group_model *model, int32_t partition, struct group_grant grant);

/* Returns its number. */
uint32_t group_model_send_commit(struct group_model *model, int32_t partition,
                                 struct group_commit commit);
void group_model_on_ack(struct group_model *model, int32_t partition, uint32_t number);
/* The coordinator said that the sender was no member of that generation. */
void group_model_on_refusal(struct group_model *model, int32_t partition, uint32_t number);
/* OffsetFetch gave this number, which may be any, and this offset. */
void group_model_on_read(struct group_model *model, int32_t partition, int64_t number,
                         int64_t offset, struct span span);

/* A coordinator has removed some group that had neither members nor offsets. */
void group_model_on_removal(struct group_model *model);
