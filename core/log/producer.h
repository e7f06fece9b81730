/* producer.h: the inside of producers.h, shared by its rules and its snapshots. */
#pragma once

#include "base/map.h"
#include "log/producers.h"

struct producer_batch {
    int64_t last_offset, timestamp;
    int32_t last_sequence, offset_delta;
};

struct producer {
    struct list_link link;
    int64_t id, active_ms;
    bool is_in_log; /* Otherwise it has only asked for a guard, and the next group is unset. */

    int16_t epoch;
    int32_t coordinator_epoch; /* Of its latest marker, or -1. */
    int64_t marked_ms;         /* When we learnt of that one, or later; on the monotonic clock. */
    int64_t txn_first_offset;  /* Or -1. */
    int64_t last_timestamp;
    size_t batch_count;                              /* In this epoch. */
    struct producer_batch batches[PRODUCER_BATCHES]; /* Oldest first. */

    uint64_t guard;           /* Or 0. */
    struct txn_intent intent; /* The earliest that the guard was taken for, in the latest epoch. */
};

/* A producer is in one of the two lists. */
struct producers {
    struct env *env;
    struct map by_id;
    struct producer *latest; /* Spares a lookup, or NULL. */
    struct list idle;        /* Longest idle first. */
    struct list open;        /* Those in a transaction, oldest first. They are never forgotten. */
};

/* Finds or makes the producer, and notes that it wrote something in this epoch. */
struct producer *producers_note(struct producers *producers, int64_t id, int16_t epoch,
                                int64_t timestamp, bool replayed);
void producer_add_batch(struct producer *producer, struct producer_batch batch);
/* Puts it last among the open ones. */
void producers_open(struct producers *producers, struct producer *producer, int64_t first_offset);
