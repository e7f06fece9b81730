/* txn_producer.h: one process of a transactional producer, after the Java client, in either flow:
 *
 *   old  AddPartitionsToTxn, Produce 3-11, AddOffsetsToTxn, TxnOffsetCommit 3-4, EndTxn 0-4
 *   v2   Produce 12-13, TxnOffsetCommit 5, EndTxn 5, which brings the next epoch (KIP-890)
 *
 * Every call retries what can be retried, and does nothing in a state that forbids it. Before any
 * request the process may be paused, and any request may become a straggler. */
#pragma once

#include "sim/straggler.h"

enum { TXN_WRITES_MAX = 5 }; /* A broker remembers no more of a producer's batches. */

/* The producer's state for one partition. */
struct txn_lane {
    int topic;
    int32_t partition, leader;
    int32_t next_sequence;
    uint32_t added_in; /* The transaction that it was last added to. */
};

struct txn_producer {
    struct client *client;
    struct txn_model *model;
    struct name id;
    uint32_t process;
    bool is_old_flow;
    uint32_t release;
    int32_t timeout_ms;
    struct signal *on_pause; /* Or NULL. The owner may set it. */

    enum txn_producer_state {
        TXN_PRODUCER_READY,
        TXN_PRODUCER_MUST_ABORT,
        TXN_PRODUCER_DEAD, /* Fenced, or killed: the owner may set this. */
    } state;
    struct txn_identity identity;
    bool needs_epoch;     /* It has none yet, or has given up on a batch. */
    uint32_t init_count;  /* Its InitProducerId requests that were answered. */
    uint32_t transaction; /* The open one, or 0. */
    bool is_known;        /* The coordinator may have heard of that transaction. */
    bool has_strays;      /* A late request may still act in its epoch. */
    int64_t began_ms;
    int32_t coordinator, group_coordinator;
    BOUNDED(struct txn_lane, TOPICS_MAX *PARTITIONS_MAX) lanes;
    struct uuid topic_ids[TOPICS_MAX];
    struct arena arena; /* For one transaction. */
};

/* It writes to the workload's outputs. Its transactional id is the client's name and `id`. */
void txn_producer_init(struct txn_producer *self, struct client *client, uint32_t id);
/* False if the producer is dead. Otherwise txn_producer_end must follow. */
bool txn_producer_begin(struct task *task, struct txn_producer *self);
/* Makes a batch for each of `count` partitions that it picks, and gives their numbers. */
void txn_producer_make_batches(struct txn_producer *self, uint32_t *batches, size_t count);
/* Sends them all at once, and waits. */
void txn_producer_write(struct task *task, struct txn_producer *self, const uint32_t *batches,
                        size_t count);

struct txn_offset_commit_request;
/* Fills in the producer's part of the request. Sets `*has_stray` if a copy may yet arrive. Returns
 * the group's last error. */
int16_t txn_producer_send_offsets(struct task *task, struct txn_producer *self,
                                  struct txn_offset_commit_request *request, bool *has_stray);

/* Aborts if it must. True if the transaction has been committed. */
bool txn_producer_end(struct task *task, struct txn_producer *self, bool commits);

/* Between the producer's own files. */

struct txn_api {
    const struct api_schema *schema;
    int16_t oldest, newest;
    int16_t v2_from;                     /* The version that begins the new flow, or 0. */
    int16_t fenced_from, abortable_from; /* The first versions that know these errors. */
};

int16_t txn_producer_version(const struct txn_producer *self, const struct txn_api *api);
/* What comes before each request. False if the producer is dead. */
bool txn_producer_may_send(struct task *task, struct txn_producer *self);
/* Whether the next request is to be a straggler. */
bool txn_producer_is_late(struct txn_producer *self);
/* Reacts to an error. True if the request should be sent again. */
bool txn_producer_on_error(struct txn_producer *self, const struct txn_api *api, int16_t error);
/* Old flow: tells the coordinator of the lanes that are new to the transaction. */
void txn_producer_add_lanes(struct task *task, struct txn_producer *self,
                            struct txn_lane *const *lanes, size_t count);
