/* producers.h: what a log remembers of its idempotent producers, so that it can refuse a batch
 * that is out of order, recognise a retry, and tell which transactions are open. It outlasts their
 * records (KIP-360). */
#pragma once

#include "log/outcomes.h"

enum {
    PRODUCER_BATCHES = 5,           /* As many as a client may have in flight. */
    PRODUCERS_MAX = 1000000,        /* In one log. Beyond it, the longest idle is forgotten. */
    TRANSACTIONS_OPEN_MAX = 100000, /* In one log. Beyond it, a leader lets no other start. */
    PRODUCER_SNAPSHOT_SIZE_MAX = 256 * MIB,
};

struct producers;

struct producers *producers_create(struct env *env);
/* Ignores NULL. */
void producers_free(struct producers *producers);

/* As log_take_guard and log_honours_guard. */
enum kafka_error producers_take_guard(struct producers *producers, struct txn_intent intent,
                                      uint64_t *guard);
bool producers_honour_guard(const struct producers *producers, struct txn_intent intent,
                            uint64_t guard);

/* Whether a leader whose log ends at `log_end` may append the batch. For a retry it gives
 * KAFKA_NONE and fills in `original`. */
enum kafka_error producers_check(const struct producers *producers, const struct batch *batch,
                                 struct txn_permit permit, int64_t log_end,
                                 struct log_appended *original);
/* Notes a batch that has its offsets, and is whole if it is a marker. A replayed one ages from its
 * timestamp, not from now. */
struct outcome producers_apply(struct producers *producers, const struct batch *batch,
                               bool replayed);
/* Whether it is one of the latest batches of a producer that is still known, or the marker that
 * alone tells that producer's epoch. */
bool producers_recall(const struct producers *producers, const struct batch *batch);
/* Where the oldest open transaction starts, or INT64_MAX. */
int64_t producers_first_open_offset(const struct producers *producers);
bool producers_know_of_markers(const struct producers *producers);
void producers_visit(const struct producers *producers, log_producer_fn *visit, void *context);
/* Forgets those that have been idle since before that wall-clock time, outside a transaction. */
void producers_expire(struct producers *producers, int64_t before_ms);

/* Kafka's snapshot format. Kafka writes only a producer's last batch, and so forgets the other four
 * in a restart. We write an entry for each, oldest first; Kafka's reader keeps the last. */
void producers_encode(const struct producers *producers, struct writer *snapshot);
/* NULL if the snapshot is damaged, or tells of a record at or after `end_offset`. */
struct producers *producers_decode(struct env *env, struct bytes snapshot, int64_t end_offset);
