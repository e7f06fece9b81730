/* DescribeTransactions and ListTransactions (KIP-664). */
#include "base/sort.h"
#include "coordinator/names.h"
#include "coordinator/pattern.h"
#include "coordinator/txn/txn.h"
#include "protocol/messages/describe_transactions.h"
#include "protocol/messages/list_transactions.h"

enum { MATCHES_PER_SLICE = 16 };

/* Kafka passes through the last two without storing them. A filter may name them. */
static const char *const state_names[] = {"Empty",        "Ongoing",          "PrepareCommit",
                                          "PrepareAbort", "CompleteCommit",   "CompleteAbort",
                                          "Dead",         "PrepareEpochFence"};

/* DescribeTransactions */

static enum kafka_error describe_decide(void *state, struct call *call) {
    struct describe_transactions_response_state *answer = call->answer;
    struct arena *arena = &call->request->arena;
    const struct txn *txn = txns_find(state, call->key);
    if (txn == NULL) return KAFKA_TRANSACTIONAL_ID_NOT_FOUND;
    const struct txn_status *status = &txn->status;
    answer->transaction_state = bytes_of_string(state_names[status->state]);
    answer->transaction_timeout_ms = status->timeout_ms;
    answer->transaction_start_time_ms = status->started_ms;
    answer->producer_id = status->producer.id;
    answer->producer_epoch = status->producer.epoch;
    struct describe_transactions_response_topic *topic = NULL;
    FOR_EACH (partition, status->partitions) {
        if (topic == NULL || !bytes_equal(topic->topic, partition->topic)) {
            topic = ARENA_PUSH(arena, answer->topics);
            topic->topic = call_copy(call, partition->topic);
        }
        *ARENA_PUSH(arena, topic->partitions) = partition->index;
    }
    return KAFKA_NONE;
}

static void describe_fail(struct call *call, enum kafka_error error) {
    *(struct describe_transactions_response_state *)call->answer =
        (struct describe_transactions_response_state){(int16_t)error, call->key};
}

void txn_handle_describe(struct txn_coordinator *coordinator, struct request *request) {
    const struct describe_transactions_request *body = request->body;
    struct reply *reply = reply_begin(request, body->transactional_ids.count);
    if (reply == NULL) return;
    struct describe_transactions_response *response = reply->response;
    ARENA_RESERVE(&request->arena, response->transaction_states, body->transactional_ids.count);
    FOR_EACH (id, body->transactional_ids) {
        struct describe_transactions_response_state *answer =
            ARENA_PUSH(&request->arena, response->transaction_states);
        answer->transactional_id = *id;
        coordinator_call(
            &coordinator->runtime, reply,
            (struct call){*id, body, answer, describe_decide, describe_fail, txn_id_check(*id)});
    }
    reply_end(reply);
}

/* ListTransactions */

struct filter {
    unsigned states; /* One bit for each that is wanted. */
    struct int64_array producer_ids;
    int64_t duration_ms;
};

static int producer_id_compare(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static bool filter_admits(const struct filter *filter, const struct txn_status *status,
                          int64_t now_ms) {
    return (filter->states >> status->state & 1) != 0 &&
           (filter->producer_ids.count == 0 ||
            ARRAY_HAS(filter->producer_ids, &status->producer.id, producer_id_compare)) &&
           (filter->duration_ms < 0 ||
            saturating_add(status->started_ms, filter->duration_ms) < now_ms);
}

static const struct filter *filter_create(struct request *request,
                                          struct list_transactions_response *response) {
    const struct list_transactions_request *body = request->body;
    struct filter *filter = ARENA_NEW(&request->arena, struct filter);
    *filter = (struct filter){body->state_filters.count == 0 ? ~0U : 0, body->producer_id_filters,
                              body->duration_filter};
    ARRAY_SORT(filter->producer_ids, producer_id_compare);
    FOR_EACH (name, body->state_filters) {
        size_t state = 0;
        while (state < COUNT_OF(state_names) && !bytes_equal_string(*name, state_names[state]))
            state++;
        if (state < COUNT_OF(state_names)) {
            filter->states |= 1U << state;
        } else {
            *ARENA_PUSH(&request->arena, response->unknown_state_filters) = *name;
        }
    }
    names_sort(&response->unknown_state_filters);
    return filter;
}

static enum kafka_error list_decide(void *state, struct call *call) {
    const struct txns *txns = state;
    struct list_transactions_response *response = call->answer;
    int64_t now_ms = env_wall_ms(txns->env);
    MAP_FOR_EACH (const struct txn, txn, &txns->by_id) {
        if (response->error_code != KAFKA_NONE || reply_is_too_large(call->reply)) break;
        if (!filter_admits(call->question, &txn->status, now_ms)) continue;
        struct list_transactions_response_state listed = {
            call_copy(call, txn->id), txn->status.producer.id,
            bytes_of_string(state_names[txn->status.state])};
        *ARENA_PUSH(&call->request->arena, response->transaction_states) = listed;
    }
    return KAFKA_NONE;
}

/* A client retries on LOAD_IN_PROGRESS, and would give up on NOT_COORDINATOR. */
static void list_fail(struct call *call, enum kafka_error error) {
    if (error == KAFKA_NOT_COORDINATOR) error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    *(struct list_transactions_response *)call->answer =
        (struct list_transactions_response){.error_code = (int16_t)error};
}

/* A pattern can be slow, so a task applies it to the finished list. */
static void list_match(struct task *task, void *argument) {
    const struct reply *reply = argument;
    const struct list_transactions_request *body = reply->request->body;
    struct list_transactions_response *response = reply->response;
    struct pattern *pattern = pattern_compile(task->env, body->transactional_id_pattern);
    struct list_transactions_response_state *listed = response->transaction_states.items;
    size_t kept = 0;
    for (size_t i = 0; pattern != NULL && i < response->transaction_states.count; i++) {
        if (pattern_matches(pattern, listed[i].transactional_id)) listed[kept++] = listed[i];
        if ((i + 1) % MATCHES_PER_SLICE == 0) task_yield(task);
        if (task_is_cancelled(task)) break;
    }
    response->transaction_states.count = kept;
    if (pattern == NULL || task_is_cancelled(task))
        *response = (struct list_transactions_response){
            .error_code = pattern == NULL ? KAFKA_INVALID_REGULAR_EXPRESSION
                                          : KAFKA_COORDINATOR_NOT_AVAILABLE};
    pattern_free(pattern);
    request_reply(reply->request, response);
}

static void list_start_matching(void *context, struct reply *reply) {
    struct txn_coordinator *coordinator = context;
    task_spawn(coordinator->runtime.env, &coordinator->listings, list_match, reply);
}

void txn_handle_list(struct txn_coordinator *coordinator, struct request *request) {
    const struct list_transactions_request *body = request->body;
    struct reply *reply = reply_begin(request, 1);
    if (body->transactional_id_pattern.size > 0) {
        reply->finish = list_start_matching;
        reply->context = coordinator;
    }
    struct call call = {NULL_BYTES, filter_create(request, reply->response), reply->response,
                        list_decide, list_fail};
    MAP_FOR_EACH (struct shard, shard, &coordinator->runtime.shards)
        if (shard_check(shard) != KAFKA_NOT_COORDINATOR) shard_call(shard, reply, call);
    reply_end(reply);
}
