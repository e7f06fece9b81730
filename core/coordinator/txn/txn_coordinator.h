/* txn_coordinator.h: transactional ids and their transactions, kept in __transaction_state in
 * Kafka's format. docs/transactions.md describes what clients see. */
#pragma once

#include "coordinator/coordinator.h"
#include "coordinator/txn/courier.h"

struct producer_id_source {
    void *context;
    /* An id that nobody has had, or NO_PRODUCER_ID if there is none just now. */
    int64_t (*take)(void *context);
};

struct txn_coordinator {
    struct coordinator runtime;

    /* Private. */
    struct producer_id_source producer_ids;
    struct couriers markers, questions;
    struct task_group listings;
};

/* `local` serves what this broker asks of itself. */
void txn_coordinator_init(struct txn_coordinator *coordinator, const struct replicas *replicas,
                          struct service local, struct producer_id_source producer_ids);
/* After the image has changed. */
void txn_coordinator_on_metadata(struct txn_coordinator *coordinator);
/* With replicas_stop. */
void txn_coordinator_stop(struct txn_coordinator *coordinator);
/* Once the broker's requests have ended, and before replicas_free. */
void txn_coordinator_free(struct task *task, struct txn_coordinator *coordinator);

/* For transaction_hooks: asks whichever broker coordinates the verification's id. */
void txn_coordinator_ask(struct txn_coordinator *coordinator, struct verification *verification);

/* An InitProducerId that has a transactional id. */
void txn_handle_init(struct txn_coordinator *coordinator, struct request *request);
void txn_handle_add_partitions(struct txn_coordinator *coordinator, struct request *request);
void txn_handle_add_offsets(struct txn_coordinator *coordinator, struct request *request);
void txn_handle_end(struct txn_coordinator *coordinator, struct request *request);
void txn_handle_describe(struct txn_coordinator *coordinator, struct request *request);
void txn_handle_list(struct txn_coordinator *coordinator, struct request *request);
