/* txn.h: the state of one shard of the transaction coordinator. Private to this folder and its
 * tests. A write replaces its id's status, and with it the partitions that the status points to. */
#pragma once

#include "coordinator/call.h"
#include "coordinator/txn/status.h"
#include "coordinator/txn/txn_coordinator.h"

enum { TXNS_PER_SHARD_MAX = 250000 };

struct txns {
    struct env *env;
    const struct config *config;
    struct txn_coordinator *coordinator;
    struct shard *shard;
    struct map by_id;
    struct list uncommitted; /* Endings whose decision is not below the watermark, oldest first. */
    struct timer expiry_timer;
    bool is_sweeping;
};

struct txn {
    struct txns *txns;
    struct bytes id;
    struct txn_status status;
    struct timer timeout;  /* Runs while it is Ongoing. */
    struct ending *ending; /* Set while it is in a Prepare state. */
};

static inline const struct image *txns_image(const struct txns *txns) {
    return txns->coordinator->runtime.replicas->image;
}

static inline struct txn *txns_find(const struct txns *txns, struct bytes id) {
    return map_get(&txns->by_id, id);
}

static inline enum kafka_error txn_id_check(struct bytes id) {
    return id.size > 0 ? KAFKA_NONE : KAFKA_INVALID_REQUEST;
}

/* Requests before `version_min` have another error for PRODUCER_FENCED (KIP-588). */
static inline int16_t txn_error_for(const struct call *call, enum kafka_error error,
                                    int16_t version_min) {
    bool is_too_new = error == KAFKA_PRODUCER_FENCED && call->request->version < version_min;
    return (int16_t)(is_too_new ? KAFKA_INVALID_PRODUCER_EPOCH : error);
}

/* txn.c */
/* Whether `producer` is the id's current one. `status` may be NULL. */
enum kafka_error txn_check_producer(const struct txn_status *status,
                                    struct producer_identity producer);
/* Stores the status, with the time, and sets in motion what it calls for. */
enum kafka_error txns_write(struct txns *txns, struct bytes id, struct txn_status status);
/* The same for a client, whom it refuses while the write could not commit. */
enum kafka_error txns_write_for_client(struct txns *txns, struct bytes id,
                                       struct txn_status status);
/* Aborts an Ongoing transaction under a higher epoch. If `may_resume`, or under transactions v2,
 * its producer can still ask for that epoch until another producer comes. */
enum kafka_error txn_fence(struct txn *txn, bool may_resume);
/* COORDINATOR_LOAD_IN_PROGRESS, on which clients retry, if there is none just now. */
enum kafka_error txns_take_producer_id(struct txns *txns, int64_t *id);

/* ending.c: takes a transaction from its decision, through its markers, to its Complete record. */
void ending_start(struct txn *txn);
/* Fails the calls that wait for it. */
void ending_abandon(struct txn *txn);
/* What `decide` returns for a call that must wait for the ending: it is decided again afterwards,
 * or gets CONCURRENT_TRANSACTIONS if that takes long. */
enum kafka_error ending_await(struct txn *txn, struct call *call);
void endings_on_commit(void *state);
void endings_deliver(struct task *task, struct courier *courier);

/* ask.c */
void questions_deliver(struct task *task, struct courier *courier);
