/* txn_model.h: what transactional producers asked for and were told, checked against what readers
 * got and what the logs hold. It knows nothing of how a coordinator works.
 *
 * A transaction has parts: batches, and commits of a group's offsets. Each sighting of a part says
 * that it counts or that it does not, and all must agree with each other and with the producer.
 *
 * One disagreement is expected. In the old flow a producer keeps its epoch from one transaction to
 * the next, so an EndTxn that arrives late ends whichever is open (KAFKA-17754). Such a stray
 * request explains one transaction of the same id and epoch, that was open while it was on its way,
 * and only in its own direction. */
#pragma once

#include "protocol/errors.h"
#include "sim/model.h"

struct txn_identity {
    int64_t id;
    int16_t epoch;
};

static inline bool txn_identity_equal(struct txn_identity a, struct txn_identity b) {
    return a.id == b.id && a.epoch == b.epoch;
}

/* `witness` is NULL while there has been none. The strings last as long as the model. */
struct sighting {
    const char *witness, *place;
    int64_t offset;
};

struct transaction {
    uint32_t process;
    struct txn_identity identity;
    bool is_old_flow;

    enum txn_stage {
        TXN_OPEN,     /* The producer has not asked to commit. */
        TXN_IN_DOUBT, /* It has, and has had no clear answer. */
        TXN_COMMITTED,
        TXN_FAILED, /* Aborted, refused, or left without asking. */
    } stage;
    bool is_fenced; /* Its id had gone to another process before it asked to commit. */
    size_t unacked_count;
    int64_t began, ended; /* On the model's clock; INT64_MAX while a part could yet be stored. */
    struct sighting counted, discarded;
    bool has_stray[2]; /* A late request has ended it: [true] by committing. */
};

/* An EndTxn of the old flow that its producer has stopped waiting for. */
struct stray {
    uint32_t transaction;
    bool commits;
    int32_t broker;
    int64_t sent, over; /* The second is INT64_MAX while it may still arrive. */
    bool is_spent;      /* It was refused, or has explained a transaction. */
};

struct txn_model {
    struct model *base;
    int64_t clock;
    uint32_t process_count;
    ARRAY(struct transaction) transactions; /* Transaction n is at index n - 1. */
    ARRAY(struct stray) strays;
    ARRAY(struct txn_identity) grants;
    struct map askers; /* From a transactional id to how often an epoch was asked for it. */
    uint64_t committed_count;
    uint64_t broken_count; /* What late requests have done. */
};

void txn_model_init(struct txn_model *model, struct model *base);
void txn_model_free(struct txn_model *model);

/* True once a partition that transactions depend on has been beyond the budget, or a marker may
 * have come and gone unseen. Nothing is promised of any transaction then. */
bool txn_model_is_excused(const struct txn_model *model);
/* A violation, unless the model is excused. */
#define TXN_FAIL(model, ...)                                                                       \
    (txn_model_is_excused(model) ? (void)0 : verdict_fail((model)->base->verdict, __VA_ARGS__))

/* The producers' side. A process is one run of a producer, and has a number. */

/* A process sends InitProducerId with this transactional id. */
void txn_model_on_init_sent(struct txn_model *model, struct bytes id);
/* A process has lost its id for a reason that can only be another InitProducerId. It knows of
 * `harmless_count` that are not the cause: its own that were answered, or are being retried. */
void txn_model_on_fenced(struct txn_model *model, struct bytes id, uint32_t harmless_count);
/* False if the identity has been given out before. */
bool txn_model_on_identity(struct txn_model *model, struct txn_identity identity);
/* Returns its number. */
uint32_t txn_model_begin(struct txn_model *model, uint32_t process, struct txn_identity identity,
                         bool is_old_flow);
struct transaction *txn_model_get(const struct txn_model *model, uint32_t number);
void txn_model_on_commit_sent(struct txn_model *model, uint32_t number);
/* EndTxn has succeeded. */
void txn_model_on_end(struct txn_model *model, uint32_t number, bool committed);
/* The producer will never ask to commit it, or was refused the only time that it did. */
void txn_model_on_failure(struct txn_model *model, uint32_t number);

/* An EndTxn of the transaction is on its way to `broker`, and the producer goes on without it. */
size_t txn_model_on_stray(struct txn_model *model, uint32_t number, bool commits, int32_t broker);
/* `stray` is what that returned. */
void txn_model_on_stray_answer(struct txn_model *model, size_t stray, int16_t error);
/* The broker's process has ended, and with it what was sent to it. */
void txn_model_on_broker_end(struct txn_model *model, int32_t broker);

/* The readers' side. */

void txn_model_on_sighting(struct txn_model *model, uint32_t number, bool counts,
                           struct sighting sighting);

/* A read_committed consumer's way through one answer for one partition. */
struct poll {
    struct model_partition *partition;
    const char *witness;
    int64_t position;
    bool has_moved;
};

/* It has met the batch, and has handed it to the application or not. Moves the position. */
void txn_model_on_poll(struct txn_model *model, struct poll *poll, uint32_t batch, bool delivers);

/* The poll is over, and its answer gave these two offsets. */
void txn_model_on_bounds(struct txn_model *model, const struct poll *poll, int64_t stable_offset,
                         int64_t high_watermark);

/* Names a committed batch of the partition that no read_committed consumer has been given. */
void txn_model_find_unseen(const struct txn_model *model, const struct model_partition *partition,
                           struct verdict *verdict);

/* After model_audit of every partition. */
void txn_model_audit(struct txn_model *model);
