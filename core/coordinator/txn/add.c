/* AddPartitionsToTxn and AddOffsetsToTxn. Before version 4 the former comes from a client and has
 * one transaction, which is answered in the same way and then moved to the older fields. */
#include "base/probe.h"
#include "base/sort.h"
#include "coordinator/txn/txn.h"
#include "protocol/messages/add_offsets_to_txn.h"
#include "protocol/messages/add_partitions_to_txn.h"

enum { FENCED_VERSION = 2, BROKER_VERSION = 4 };

static bool txn_has(const struct txn *txn, struct txn_partition partition) {
    return ARRAY_HAS(txn->status.partitions, &partition, txn_partition_compare);
}

/* The first partition opens the transaction. `wanted` lives in the request's arena. */
static enum kafka_error add_to_txn(struct txns *txns, struct call *call,
                                   struct producer_identity producer,
                                   struct txn_partition_array wanted, int16_t client_version) {
    struct txn *txn = txns_find(txns, call->key);
    if (txn == NULL) return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    struct txn_status status = txn_status_completed(txn->status);
    enum kafka_error error = txn_check_producer(&status, producer);
    if (error != KAFKA_NONE) return error;
    if (txn->ending != NULL) return ending_await(txn, call);

    FOR_EACH (partition, status.partitions) *ARENA_PUSH(&call->request->arena, wanted) = *partition;
    ARRAY_SORT_UNIQUE(wanted, txn_partition_compare);
    if (status.state == TXN_ONGOING && wanted.count == status.partitions.count) return KAFKA_NONE;
    if (status.state != TXN_ONGOING) status.started_ms = env_wall_ms(txns->env);
    status.state = TXN_ONGOING;
    status.previous_producer_id = NO_PRODUCER_ID;
    status.client_version = client_version;
    status.partitions = wanted;
    return txns_write_for_client(txns, call->key, status);
}

/* AddPartitionsToTxn */

static void partitions_move_to_old_fields(struct call *call) {
    const struct add_partitions_to_txn_response_transaction *answer = call->answer;
    struct add_partitions_to_txn_response *response = call->reply->response;
    struct arena *arena = &call->request->arena;
    if (call->request->version >= BROKER_VERSION) return;
    response->results_by_topic_v3_and_below.count = 0;
    FOR_EACH (topic, answer->topic_results) {
        struct add_partitions_to_txn_response_old_topic *old =
            ARENA_PUSH(arena, response->results_by_topic_v3_and_below);
        old->name = topic->name;
        FOR_EACH (partition, topic->results_by_partition)
            *ARENA_PUSH(arena, old->results_by_partition) =
                (struct add_partitions_to_txn_response_old_partition){
                    partition->partition_index, partition->partition_error_code};
    }
}

static enum kafka_error partitions_verify(struct txns *txns, struct call *call,
                                          struct producer_identity producer) {
    struct add_partitions_to_txn_response_transaction *answer = call->answer;
    const struct txn *txn = txns_find(txns, call->key);
    if (BUG(txns->env, "verify-anything")) return KAFKA_NONE;
    if (txn == NULL) return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    enum kafka_error error = txn_check_producer(&txn->status, producer);
    if (error != KAFKA_NONE) return error;
    if (txn->ending != NULL) return KAFKA_CONCURRENT_TRANSACTIONS;
    FOR_EACH (topic, answer->topic_results)
        FOR_EACH (partition, topic->results_by_partition) {
            if (txn_has(txn, (struct txn_partition){topic->name, partition->partition_index}))
                continue;
            PROBE(txns->env, "txn-write-outside-its-transaction");
            partition->partition_error_code = KAFKA_TRANSACTION_ABORTABLE;
        }
    return KAFKA_NONE;
}

static enum kafka_error partitions_decide(void *state, struct call *call) {
    const struct add_partitions_to_txn_request_transaction *asked = call->question;
    struct producer_identity producer = {asked->producer_id, asked->producer_epoch};
    if (asked->verify_only) return partitions_verify(state, call, producer);

    struct txn_partition_array wanted = {0};
    FOR_EACH (topic, asked->topics)
        FOR_EACH (index, topic->partitions)
            *ARENA_PUSH(&call->request->arena, wanted) =
                (struct txn_partition){topic->name, *index};
    partitions_move_to_old_fields(call);
    return add_to_txn(state, call, producer, wanted,
                      call->request->version >= BROKER_VERSION ? TXN_VERSION_BUMPING : 0);
}

static void partitions_fail(struct call *call, enum kafka_error error) {
    struct add_partitions_to_txn_response_transaction *answer = call->answer;
    FOR_EACH (topic, answer->topic_results)
        FOR_EACH (partition, topic->results_by_partition)
            if (partition->partition_error_code != KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
                partition->partition_error_code = txn_error_for(call, error, FENCED_VERSION);
    partitions_move_to_old_fields(call);
}

/* Lays out an answer for every partition. Unless all of them exist, none is added. */
static enum kafka_error
partitions_prepare(const struct image *image, struct arena *arena,
                   const struct add_partitions_to_txn_request_transaction *asked,
                   struct add_partitions_to_txn_response_transaction *answer) {
    enum kafka_error objection = txn_id_check(asked->transactional_id);
    answer->transactional_id = asked->transactional_id;
    FOR_EACH (named, asked->topics) {
        const struct image_topic *topic = image_topic_by_name(image, named->name);
        struct add_partitions_to_txn_response_topic *results =
            ARENA_PUSH(arena, answer->topic_results);
        results->name = named->name;
        FOR_EACH (index, named->partitions) {
            struct add_partitions_to_txn_response_partition *result =
                ARENA_PUSH(arena, results->results_by_partition);
            result->partition_index = *index;
            if (image_partition(topic, *index) != NULL) continue;
            result->partition_error_code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
            objection = KAFKA_OPERATION_NOT_ATTEMPTED;
        }
    }
    return objection;
}

static void request_move_to_new_fields(struct add_partitions_to_txn_request *body,
                                       struct arena *arena) {
    struct add_partitions_to_txn_request_transaction *only = ARENA_PUSH(arena, body->transactions);
    only->transactional_id = body->v3_and_below_transactional_id;
    only->producer_id = body->v3_and_below_producer_id;
    only->producer_epoch = body->v3_and_below_producer_epoch;
    FOR_EACH (topic, body->v3_and_below_topics)
        *ARENA_PUSH(arena, only->topics) =
            (struct add_partitions_to_txn_request_topic){topic->name, topic->partitions};
}

static size_t request_partition_count(const struct add_partitions_to_txn_request *body) {
    size_t count = 0;
    FOR_EACH (asked, body->transactions)
        FOR_EACH (topic, asked->topics) count += topic->partitions.count;
    return count;
}

void txn_handle_add_partitions(struct txn_coordinator *coordinator, struct request *request) {
    struct add_partitions_to_txn_request *body = request->body;
    struct arena *arena = &request->arena;
    if (request->version < BROKER_VERSION) request_move_to_new_fields(body, arena);
    if (replicas_refuse_if_too_wide(request, request_partition_count(body))) return;
    struct reply *reply = reply_begin(request, body->transactions.count);
    if (reply == NULL) return;
    struct add_partitions_to_txn_response *response = reply->response;
    ARENA_RESERVE(arena, response->results_by_transaction, body->transactions.count);
    FOR_EACH (asked, body->transactions) {
        struct add_partitions_to_txn_response_transaction *answer =
            ARENA_PUSH(arena, response->results_by_transaction);
        enum kafka_error objection =
            partitions_prepare(coordinator->runtime.replicas->image, arena, asked, answer);
        coordinator_call(&coordinator->runtime, reply,
                         (struct call){asked->transactional_id, asked, answer, partitions_decide,
                                       partitions_fail, objection});
    }
    reply_end(reply);
}

/* AddOffsetsToTxn */

/* A producer may name a group before anyone has caused the offsets' topic to be created. That topic
 * will then have as many partitions as the setting says. */
static struct txn_partition offsets_partition(const struct txns *txns, struct bytes group_id) {
    struct bytes name = bytes_of_string(OFFSETS_TOPIC_NAME);
    const struct image_topic *topic = image_topic_by_name(txns_image(txns), name);
    size_t count = topic != NULL && topic->partitions.count > 0
                       ? topic->partitions.count
                       : (size_t)txns->config->offsets_topic_num_partitions;
    return (struct txn_partition){name, coordinator_partition_among(count, group_id)};
}

static enum kafka_error offsets_decide(void *state, struct call *call) {
    const struct add_offsets_to_txn_request *body = call->question;
    struct txn_partition_array wanted = {0};
    *ARENA_PUSH(&call->request->arena, wanted) = offsets_partition(state, body->group_id);
    return add_to_txn(state, call,
                      (struct producer_identity){body->producer_id, body->producer_epoch}, wanted,
                      0);
}

static void offsets_fail(struct call *call, enum kafka_error error) {
    struct add_offsets_to_txn_response *response = call->answer;
    response->error_code = txn_error_for(call, error, FENCED_VERSION);
}

void txn_handle_add_offsets(struct txn_coordinator *coordinator, struct request *request) {
    const struct add_offsets_to_txn_request *body = request->body;
    coordinator_serve(&coordinator->runtime, request,
                      (struct call){.key = body->transactional_id,
                                    .decide = offsets_decide,
                                    .fail = offsets_fail,
                                    .objection = txn_id_check(body->transactional_id)});
}
