/* EndTxn. It is answered once the decision has committed, and the markers follow. To the producer a
 * transaction that is prepared is therefore as good as complete.
 *
 * Before version 5 the epoch stays, so a late copy of one request cannot be told from the request
 * that ends the next transaction. From version 5 every ending raises the epoch (KIP-890). */
#include "base/probe.h"
#include "coordinator/txn/txn.h"
#include "protocol/messages/end_txn.h"

enum { FENCED_VERSION = 2, BUMPING_VERSION = 5 };

static void end_answer(struct call *call, struct producer_identity producer) {
    struct end_txn_response *response = call->answer;
    response->producer_id = producer.id;
    response->producer_epoch = producer.epoch;
}

static enum kafka_error end_write(struct txn *txn, struct call *call, bool commits, bool bumps) {
    struct txns *txns = txn->txns;
    struct txn_status status = txn->status;
    if (status.state != TXN_ONGOING) status.started_ms = env_wall_ms(txns->env);
    status.state = commits ? TXN_PREPARE_COMMIT : TXN_PREPARE_ABORT;
    status.client_version = bumps ? TXN_VERSION_BUMPING : 0;
    status.next_producer_id = NO_PRODUCER_ID;
    if (bumps && status.producer.epoch < INT16_MAX) status.producer.epoch++;
    if (status.producer.epoch > PRODUCER_EPOCH_LAST) {
        PROBE(txns->env, "txn-epochs-run-out-at-end");
        enum kafka_error error = txns_take_producer_id(txns, &status.next_producer_id);
        if (error != KAFKA_NONE) return error;
    }
    end_answer(call, txn_status_completed(status).producer);
    return txns_write_for_client(txns, call->key, status);
}

/* For the holder of the epoch before: it is retrying, or the coordinator aborted its transaction.
 */
static enum kafka_error end_again(struct txn *txn, struct call *call, struct txn_status done) {
    const struct end_txn_request *body = call->question;
    PROBE(txn->txns->env, "txn-end-retried");
    if (body->committed != txn_state_commits(done.state))
        return body->committed ? KAFKA_PRODUCER_FENCED : KAFKA_INVALID_TXN_STATE;
    if (done.producer.epoch <= PRODUCER_EPOCH_LAST) {
        end_answer(call, done.producer);
        return KAFKA_NONE;
    }
    /* The abort took the epoch that no producer may have. */
    return txn->ending != NULL ? ending_await(txn, call)
                               : end_write(txn, call, body->committed, true);
}

/* The brokers open a transaction of version 2, perhaps at a successor that neither we nor the
 * producer have heard of. The refusal is fatal, so it waits for a write that only a true
 * coordinator can commit. */
static enum kafka_error end_refuse_commit(struct txn *txn, struct call *call) {
    if (txn->ending != NULL) return ending_await(txn, call);
    PROBE(txn->txns->env, "commit-finds-no-transaction");
    enum kafka_error error = txns_write_for_client(txn->txns, call->key, txn->status);
    return error != KAFKA_NONE ? error : KAFKA_INVALID_TXN_STATE;
}

static enum kafka_error end_decide(void *state, struct call *call) {
    struct txns *txns = state;
    const struct end_txn_request *body = call->question;
    struct txn *txn = txns_find(txns, call->key);
    if (txn == NULL) return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    struct producer_identity producer = {body->producer_id, body->producer_epoch};
    struct txn_status done = txn_status_completed(txn->status);
    bool bumps = call->request->version >= BUMPING_VERSION && !BUG(txns->env, "no-epoch-bump");
    if (bumps && done.state != TXN_EMPTY && txn_status_succeeds(&done, producer))
        return end_again(txn, call, done);

    enum kafka_error error = txn_check_producer(&done, producer);
    if (error != KAFKA_NONE) return error;
    if (done.state == TXN_ONGOING) return end_write(txn, call, body->committed, bumps);
    /* The producer cannot know whether a write of its own has opened a transaction, or still may.
     */
    if (bumps && !body->committed)
        return txn->ending != NULL ? ending_await(txn, call) : end_write(txn, call, false, true);
    if (bumps) return end_refuse_commit(txn, call);
    if (done.state == TXN_EMPTY || body->committed != txn_state_commits(done.state))
        return KAFKA_INVALID_TXN_STATE;
    end_answer(call, producer);
    return KAFKA_NONE;
}

static void end_fail(struct call *call, enum kafka_error error) {
    struct end_txn_response *response = call->answer;
    *response = end_txn_response_default();
    response->error_code = txn_error_for(call, error, FENCED_VERSION);
}

void txn_handle_end(struct txn_coordinator *coordinator, struct request *request) {
    const struct end_txn_request *body = request->body;
    coordinator_serve(&coordinator->runtime, request,
                      (struct call){.key = body->transactional_id,
                                    .decide = end_decide,
                                    .fail = end_fail,
                                    .objection = txn_id_check(body->transactional_id)});
}
