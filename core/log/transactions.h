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
};

/* As log_append_as_leader. A batch that would open a transaction without a valid guard is
 * INVALID_TXN_STATE, a batch or marker of a stale epoch INVALID_PRODUCER_EPOCH, and the marker of a
 * deposed coordinator TRANSACTION_COORDINATOR_FENCED. */
enum kafka_error log_append_transactional(struct log *log, struct buffer *buffer,
                                          const struct batch *batch, int32_t leader_epoch,
                                          struct txn_permit permit, struct log_appended *appended);
