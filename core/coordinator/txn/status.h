/* status.h: all that is stored about a transactional id, and its record in __transaction_state.
 *     key:   int16 0       | the id
 *     value: int16 version | body,   or null once the id has expired
 *
 *     Empty -> Ongoing -> PrepareCommit -> CompleteCommit -> Ongoing, or Empty for a new producer
 *                      -> PrepareAbort  -> CompleteAbort  ->
 *
 * The Prepare record is the decision. The Complete record says that every partition has a marker.
 */
#pragma once

#include "protocol/codec.h"

/* With Kafka's numbers. */
enum txn_state {
    TXN_EMPTY,
    TXN_ONGOING,
    TXN_PREPARE_COMMIT,
    TXN_PREPARE_ABORT,
    TXN_COMPLETE_COMMIT,
    TXN_COMPLETE_ABORT,
    TXN_STATE_COUNT,
};

enum {
    /* No producer is given a higher epoch, so that there is always one left to fence it with. */
    PRODUCER_EPOCH_LAST = INT16_MAX - 1,
    /* The transaction version in which every commit and abort raises the epoch (KIP-890). */
    TXN_VERSION_BUMPING = 2,
};

struct producer_identity {
    int64_t id;
    int16_t epoch;
};

struct txn_partition {
    struct bytes topic;
    int32_t index;
};

struct txn_partition_array {
    ARRAY_FIELDS(struct txn_partition);
};

struct txn_status {
    enum txn_state state;
    struct producer_identity producer;
    /* For when the epochs run out: the id that was given up, and in a Prepare state the one that
     * will follow. Otherwise NO_PRODUCER_ID. */
    int64_t previous_producer_id, next_producer_id;
    int16_t client_version;
    /* In the Empty state: the epoch's previous holder asked for this one (KIP-360). */
    bool was_renewed;
    int32_t timeout_ms;
    int64_t started_ms, updated_ms;        /* On the wall clock, which may have stepped back. */
    struct txn_partition_array partitions; /* Sorted. Only while Ongoing or in a Prepare state. */
};

static inline bool txn_state_is_prepared(enum txn_state state) {
    return state == TXN_PREPARE_COMMIT || state == TXN_PREPARE_ABORT;
}

static inline bool txn_state_commits(enum txn_state state) {
    return state == TXN_PREPARE_COMMIT || state == TXN_COMPLETE_COMMIT;
}

static inline bool txn_state_is_idle(enum txn_state state) {
    return state != TXN_ONGOING && !txn_state_is_prepared(state);
}

int txn_partition_compare(const void *a, const void *b);

/* What a Prepare state becomes once its markers are written. Any other stays as it is. */
struct txn_status txn_status_completed(struct txn_status status);
/* Whether the latest change of epoch was on behalf of `holder`, who may have missed the answer. */
bool txn_status_succeeds(const struct txn_status *status, struct producer_identity holder);

void txn_key_encode(struct bytes id, struct writer *writer);
/* `feature_level` is that of transaction.version. */
void txn_status_encode(const struct txn_status *status, int16_t feature_level,
                       struct writer *writer);

/* Both give views into `encoded`. STATUS_UNSUPPORTED for a key of a later Kafka. */
enum status txn_key_decode(struct bytes encoded, struct bytes *id);
enum status txn_status_decode(struct bytes encoded, struct arena *arena, struct txn_status *status);
