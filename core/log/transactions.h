/* transactions.h: what a log knows of the transactions in it.
 *
 * A producer's first transactional batch opens a transaction, and its next marker ends it. The last
 * stable offset is the start of the oldest transaction whose marker is not below the high
 * watermark: below it, every record's fate is final. */
#pragma once

#include "log/log.h"

/* What entitles a transactional batch or a marker to its place. */
struct txn_permit {
    /* From a verification. Only a batch that opens a transaction needs one. */
    uint64_t guard;
    /* A coordinator's batches all have sequence 0, and none of them is a retry. */
    bool from_coordinator;
    /* A marker of transactions v2 has a higher epoch than the transaction that it ends. */
    bool bumps_epoch;
    /* A marker's request was sent at most this long ago. */
    int64_t age_max_ms;
};

/* As log_append_as_leader. A batch that would open a transaction without a valid guard is
 * INVALID_TXN_STATE, a batch or marker of a stale epoch INVALID_PRODUCER_EPOCH, and the marker of a
 * deposed coordinator TRANSACTION_COORDINATOR_FENCED. A marker that may be a late copy of the
 * one before is NOT_LEADER_OR_FOLLOWER. */
enum kafka_error log_append_transactional(struct log *log, struct buffer *buffer,
                                          const struct batch *batch, int32_t leader_epoch,
                                          struct txn_permit permit, struct log_appended *appended);

/* What a producer is about to append, as far as a guard depends on it. */
struct txn_intent {
    int64_t producer_id; /* Not negative. */
    int16_t producer_epoch;
    int32_t sequence;
    bool restarts_sequence; /* Every transaction of v2 starts at sequence 0. */
};

/* Gives a guard that lasts until the producer's next batch or marker, or 0 if its transaction is
 * open here already. A stale epoch is INVALID_PRODUCER_EPOCH. */
enum kafka_error log_take_guard(struct log *log, struct txn_intent intent, uint64_t *guard);
/* Whether a transactional batch with this guard would be let in now. */
bool log_honours_guard(const struct log *log, struct txn_intent intent, uint64_t guard);

/* Between start_offset and the high watermark. */
int64_t log_stable_offset(const struct log *log);

/* A transaction that has ended. */
struct txn_span {
    int64_t producer_id;
    int64_t first_offset, marker_offset;
    int64_t stable_offset; /* No transaction that ended later starts below this. */
};

/* The next aborted transaction that overlaps [start_offset, end_offset), or NULL. `previous` is
 * NULL for the first. The result lasts until the log next changes. */
const struct txn_span *log_next_aborted(const struct log *log, const struct txn_span *previous,
                                        int64_t start_offset, int64_t end_offset);

/* Each of the last four is -1 if there is none. */
struct log_producer {
    int64_t id;
    int16_t epoch;
    int32_t last_sequence;
    int64_t last_timestamp;
    int32_t coordinator_epoch;
    int64_t txn_first_offset;
};

typedef void log_producer_fn(void *context, struct log_producer producer);
void log_visit_producers(const struct log *log, log_producer_fn *visit, void *context);
