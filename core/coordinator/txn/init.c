/* InitProducerId with a transactional id. A new producer names no epoch, and fences whoever had the
 * id. One that names its id and epoch asks for the next epoch, to recover from an error (KIP-360).
 */
#include "base/probe.h"
#include "coordinator/txn/txn.h"
#include "protocol/messages/init_producer_id.h"

enum { FENCED_VERSION = 4, BUGGIFIED_EPOCHS_LEFT_MAX = 12 };

static enum kafka_error init_write(struct txns *txns, struct call *call, struct txn_status status) {
    const struct init_producer_id_request *body = call->question;
    struct init_producer_id_response *response = call->answer;
    status.state = TXN_EMPTY;
    status.next_producer_id = NO_PRODUCER_ID;
    status.was_renewed = body->producer_id != NO_PRODUCER_ID;
    status.timeout_ms = body->transaction_timeout_ms;
    status.started_ms = -1;
    response->producer_id = status.producer.id;
    response->producer_epoch = status.producer.epoch;
    return txns_write_for_client(txns, call->key, status);
}

static enum kafka_error init_create(struct txns *txns, struct call *call) {
    struct env *env = txns->env;
    if (map_count(&txns->by_id) >= TXNS_PER_SHARD_MAX) {
        log_warn(env,
                 PARTITION_FORMAT ": refused transactional id %.*s, because %d are here already. "
                                  "Use fewer, or lower transactional.id.expiration.ms.",
                 PARTITION_ARG(txns->shard->partition), ID_ARG(call->key), TXNS_PER_SHARD_MAX);
        return KAFKA_POLICY_VIOLATION;
    }
    struct txn_status status = {.previous_producer_id = NO_PRODUCER_ID};
    if (BUGGIFY(env, "txn-epoch-near-its-end"))
        status.producer.epoch =
            (int16_t)(PRODUCER_EPOCH_LAST - env_random_below(env, BUGGIFIED_EPOCHS_LEFT_MAX));
    enum kafka_error error = txns_take_producer_id(txns, &status.producer.id);
    return error != KAFKA_NONE ? error : init_write(txns, call, status);
}

/* A retry gets the epoch that the first attempt got. */
static enum kafka_error init_renew(struct txn *txn, struct call *call, bool is_retry) {
    struct txn_status status = txn->status;
    int epoch = status.producer.epoch + (is_retry ? 0 : 1);
    if (epoch <= PRODUCER_EPOCH_LAST) {
        status.producer.epoch = (int16_t)epoch;
    } else {
        PROBE(txn->txns->env, "txn-epochs-run-out-at-init");
        status.previous_producer_id = status.producer.id;
        status.producer.epoch = 0;
        enum kafka_error error = txns_take_producer_id(txn->txns, &status.producer.id);
        if (error != KAFKA_NONE) return error;
    }
    return init_write(txn->txns, call, status);
}

static enum kafka_error init_decide(void *state, struct call *call) {
    struct txns *txns = state;
    const struct init_producer_id_request *body = call->question;
    struct txn *txn = txns_find(txns, call->key);
    if (txn == NULL) return init_create(txns, call);
    if (txn->ending != NULL) return ending_await(txn, call);

    struct producer_identity holder = {body->producer_id, body->producer_epoch};
    bool is_new = holder.id == NO_PRODUCER_ID;
    bool is_retry =
        txn_status_succeeds(&txn->status, holder) && !BUG(txns->env, "bump-retry-fenced");
    if (is_retry) PROBE(txns->env, "txn-init-retried");
    if (!is_new && !is_retry && txn_check_producer(&txn->status, holder) != KAFKA_NONE)
        return KAFKA_PRODUCER_FENCED;
    if (txn->status.state != TXN_ONGOING) return init_renew(txn, call, is_retry);

    if (!shard_can_commit(txns->shard)) return KAFKA_COORDINATOR_NOT_AVAILABLE;
    PROBE(txns->env, "txn-aborted-by-init");
    enum kafka_error error = txn_fence(txn, !is_new);
    if (error != KAFKA_NONE) return error;
    return txn->ending != NULL ? ending_await(txn, call) : KAFKA_CONCURRENT_TRANSACTIONS;
}

static void init_fail(struct call *call, enum kafka_error error) {
    struct init_producer_id_response *response = call->answer;
    response->error_code = txn_error_for(call, error, FENCED_VERSION);
    response->producer_id = NO_PRODUCER_ID;
    response->producer_epoch = NO_PRODUCER_EPOCH;
}

void txn_handle_init(struct txn_coordinator *coordinator, struct request *request) {
    const struct init_producer_id_request *body = request->body;
    struct call call = {.key = body->transactional_id, .decide = init_decide, .fail = init_fail};
    if (body->transaction_timeout_ms <= 0 ||
        body->transaction_timeout_ms >
            coordinator->runtime.replicas->config->transaction_max_timeout_ms)
        call.objection = KAFKA_INVALID_TRANSACTION_TIMEOUT;
    coordinator_serve(&coordinator->runtime, request, call);
}
