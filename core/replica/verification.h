/* verification.h: what a leader does before a transaction's first append to a partition (KIP-890).
 *
 * It takes a guard from the log, and then asks the transaction's coordinator to confirm that the
 * transaction is open and includes the partition, or under transactions v2 to add the partition. A
 * marker that arrives meanwhile voids the guard, and the log refuses the append. So a late write
 * cannot open a transaction that nobody will end. */
#pragma once

#include "base/array.h"
#include "base/env.h"
#include "protocol/errors.h"
#include "replica/key.h"

struct replicas;

struct verification_item {
    struct bytes topic; /* The name, which must last as long as the verification. */
    struct partition_key key;
    int32_t sequence; /* The batch's first; 0 for a coordinator's batch. */

    /* Results. */
    enum kafka_error error;
    uint64_t guard; /* For log_append_transactional. */
    bool is_asked;  /* The coordinator has yet to speak for this one. */
};

/* Lives in its operation, which sets the first group of fields and zeroes the rest. */
struct verification {
    struct bytes transactional_id;
    int64_t producer_id;
    int16_t producer_epoch;
    bool adds;            /* Transactions v2: add the partitions. Otherwise only verify. */
    bool knows_abortable; /* The client's request is new enough for TRANSACTION_ABORTABLE. */
    ARRAY(struct verification_item) items;
    void (*done)(struct verification *verification);

    struct list_link link; /* For whoever is asking the coordinator. */

    /* Private. */
    struct replicas *replicas;
    struct timer retry;
    int64_t retry_until_ms;
    int32_t voided_count;
};

/* True if `done` will be called: once, and never inside this call. False if the results are there
 * already, as they are when the transaction is open in every partition. A stale epoch is
 * INVALID_PRODUCER_EPOCH, a partition that this broker does not lead NOT_LEADER_OR_FOLLOWER, and
 * any other error is the coordinator's. */
bool verification_start(struct replicas *replicas, struct verification *verification);

/* For transaction_hooks.ask_coordinator, once it has set the error of each item that is_asked. This
 * may free the verification, or ask again later. */
void verification_answered(struct verification *verification);
