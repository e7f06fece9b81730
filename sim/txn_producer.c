/* A transactional producer's talk with the coordinators. */
#include "sim/txn_producer.h"

#include "protocol/messages/add_offsets_to_txn.h"
#include "protocol/messages/add_partitions_to_txn.h"
#include "protocol/messages/end_txn.h"
#include "protocol/messages/init_producer_id.h"
#include "protocol/messages/txn_offset_commit.h"

enum { BUMP_VERSION = 3, QUICK_BACKOFF_MS = 20, NO_ANSWER = KAFKA_NETWORK_EXCEPTION };

static const struct txn_api init_api = {&init_producer_id_api, 0, 5, 0, 4, 5};
static const struct txn_api add_partitions_api = {&add_partitions_to_txn_api, 0, 3, 0, 2, 5};
static const struct txn_api add_offsets_api = {&add_offsets_to_txn_api, 0, 4, 0, 2, 4};
/* Older versions do not name the member, so they cannot give exactly-once in a group (KIP-447). */
static const struct txn_api offsets_api = {&txn_offset_commit_api, 3, 5, 5, 0, 4};
static const struct txn_api end_api = {&end_txn_api, 0, 5, 5, 2, 4};

void txn_producer_init(struct txn_producer *self, struct client *client, uint32_t id) {
    const struct workload *workload = client->workload;
    struct txn_model *model = &client->run->transactions;
    *self = (struct txn_producer){.client = client,
                                  .model = model,
                                  .process = ++model->process_count,
                                  .identity = {NO_PRODUCER_ID, NO_PRODUCER_EPOCH},
                                  .needs_epoch = true,
                                  .arena.env = &client->env};
    snprintf(self->id.text, sizeof self->id.text, "%.40s-%u", client->name.text, id);
    self->is_old_flow = workload->flow == FLOW_MIXED ? rng_chance(&client->rng, 50 * PERCENT)
                                                     : workload->flow == FLOW_OLD;
    self->release = (uint32_t)client_pick_version(client, 0, RELEASE_NEWEST);
    self->timeout_ms = (int32_t)range_pick(workload->timeout_ms, &client->rng);
    const struct scenario *scenario = client->run->scenario;
    for (int topic = 0; topic < (int)scenario->topics.count; topic++) {
        if (!workload_has_output(workload, topic)) continue;
        for (int32_t i = 0; i < scenario->topics.items[topic].partition_count; i++)
            self->lanes.items[self->lanes.count++] = (struct txn_lane){topic, i};
    }
    CLIENT_TRACE(client, "process %u starts as %s, in the %s flow, with a timeout of %d ms",
                 self->process, self->id.text, self->is_old_flow ? "old" : "v2", self->timeout_ms);
}

int16_t txn_producer_version(const struct txn_producer *self, const struct txn_api *api) {
    int16_t oldest = api->oldest, newest = api->newest;
    if (!self->is_old_flow) {
        oldest = api->v2_from != 0 ? api->v2_from : newest;
    } else if (api->v2_from != 0) {
        newest = (int16_t)(api->v2_from - 1);
    }
    return release_version(self->release, oldest, newest);
}

bool txn_producer_may_send(struct task *task, struct txn_producer *self) {
    struct client *client = self->client;
    if (self->state != TXN_PRODUCER_DEAD && !client->run->healed &&
        rng_chance(&client->rng, client->workload->pause_chance)) {
        int64_t pause_ms = rng_between(&client->rng, 1, client->workload->timeout_ms.high);
        CLIENT_TRACE(client, "process %u is paused for %" PRId64 " ms", self->process, pause_ms);
        if (self->on_pause != NULL) signal_raise(self->on_pause);
        task_sleep(task, pause_ms);
    }
    /* Beyond the budget it might try for ever, and keep the logs from settling. */
    if (client->run->healed && txn_model_is_excused(self->model)) self->state = TXN_PRODUCER_DEAD;
    return self->state != TXN_PRODUCER_DEAD;
}

bool txn_producer_is_late(struct txn_producer *self) {
    struct client *client = self->client;
    return !client->run->healed && rng_chance(&client->rng, client->workload->late_chance);
}

bool txn_producer_on_error(struct txn_producer *self, const struct txn_api *api, int16_t error) {
    if (error == KAFKA_NONE || self->state == TXN_PRODUCER_DEAD) return false;
    int16_t version = txn_producer_version(self, api);
    if ((error == KAFKA_PRODUCER_FENCED && version < api->fenced_from) ||
        (error == KAFKA_TRANSACTION_ABORTABLE && version < api->abortable_from))
        CLIENT_FAIL(self->client, "unexpected-error", "%s v%d does not know %s", api->schema->name,
                    version, kafka_error_name(error));
    switch (error) {
    case KAFKA_PRODUCER_FENCED:
    case KAFKA_INVALID_PRODUCER_EPOCH:
    case KAFKA_INVALID_PRODUCER_ID_MAPPING:
    case KAFKA_INVALID_TXN_STATE: self->state = TXN_PRODUCER_DEAD; break;
    case KAFKA_TRANSACTION_ABORTABLE:
    case KAFKA_UNKNOWN_PRODUCER_ID: self->state = TXN_PRODUCER_MUST_ABORT; break;
    default: return client_check_error(self->client, api->schema, error);
    }
    CLIENT_TRACE(self->client, "process %u, %s: %s", self->process, api->schema->name,
                 kafka_error_name(error));
    return false;
}

/* One request to a coordinator, with all its tries. */
struct txn_call {
    const struct txn_api *api;
    const void *request;
    int16_t (*error_of)(const void *response);
    struct bytes group_id; /* Null for the transaction's coordinator. */
    struct straggler_watch watch;

    const void *response; /* The latest. */
    int sent_count, lost_count;
};

static int16_t call_try(struct task *task, struct txn_producer *self, struct txn_call *call,
                        int32_t broker) {
    struct client *client = self->client;
    int16_t version = txn_producer_version(self, call->api);
    call->watch.broker = broker;
    if (call->sent_count++ == 0 && call->watch.commits)
        txn_model_on_commit_sent(self->model, self->transaction);
    if (call->api == &init_api) txn_model_on_init_sent(self->model, bytes_of_string(self->id.text));
    if (txn_producer_is_late(self)) {
        straggler_send(client, broker, call->api->schema, version, call->request, call->watch);
    } else {
        call->response = wire_call(task, client, broker, call->api->schema, version, call->request,
                                   &self->arena);
        if (call->response != NULL) return call->error_of(call->response);
        if (call->watch.on_sent != NULL && client->run->members[broker].state != MEMBER_DOWN)
            call->watch.on_sent(client, &call->watch);
    }
    call->lost_count++;
    self->has_strays |= self->is_old_flow;
    return NO_ANSWER;
}

static bool error_is_of_membership(int16_t error) {
    return error == KAFKA_UNKNOWN_MEMBER_ID || error == KAFKA_ILLEGAL_GENERATION ||
           error == KAFKA_FENCED_INSTANCE_ID || error == KAFKA_GROUP_ID_NOT_FOUND ||
           error == KAFKA_STALE_MEMBER_EPOCH;
}

/* Returns the last error. After any the producer is dead, or must abort. */
static int16_t call_run(struct task *task, struct txn_producer *self, struct txn_call *call) {
    struct client *client = self->client;
    bool is_for_group = call->group_id.data != NULL;
    int32_t *broker = is_for_group ? &self->group_coordinator : &self->coordinator;
    while (txn_producer_may_send(task, self)) {
        if (*broker == NO_BROKER) {
            *broker = client_find_coordinator(
                task, client, is_for_group ? COORDINATOR_OF_GROUP : COORDINATOR_OF_TRANSACTION,
                is_for_group ? call->group_id : bytes_of_string(self->id.text),
                release_version(self->release, 1, 6));
            if (*broker == NO_BROKER) client_back_off(task, client);
            continue;
        }
        int16_t error = call_try(task, self, call, *broker);
        if (is_for_group && error_is_of_membership(error)) {
            if (self->state == TXN_PRODUCER_READY) self->state = TXN_PRODUCER_MUST_ABORT;
            return error;
        }
        if (!txn_producer_on_error(self, call->api, error)) return error;
        if (error == NO_ANSWER || error == KAFKA_NOT_COORDINATOR ||
            error == KAFKA_COORDINATOR_NOT_AVAILABLE || error == KAFKA_REQUEST_TIMED_OUT)
            *broker = NO_BROKER;
        if (call->sent_count == 1) {
            task_sleep(task, QUICK_BACKOFF_MS);
        } else {
            client_back_off(task, client);
        }
    }
    return NO_ANSWER;
}

/* Where ids expire, that can explain any refusal. */
static void producer_check_refusal(struct txn_producer *self, int16_t error, uint32_t copy_count) {
    if (error != KAFKA_NONE && !kafka_error_is_retriable(error) &&
        !scenario_sets(self->client->run->scenario, "transactional.id.expiration.ms"))
        txn_model_on_fenced(self->model, bytes_of_string(self->id.text),
                            self->init_count + copy_count);
}

/* InitProducerId */

static void producer_take_identity(struct txn_producer *self, struct txn_identity identity) {
    CLIENT_TRACE(self->client, "process %u has producer id %" PRId64 " in epoch %d", self->process,
                 identity.id, identity.epoch);
    if (identity.id < 0 || identity.epoch < 0)
        CLIENT_FAIL(self->client, "bad-answer", "it was given producer id %" PRId64 " in epoch %d",
                    identity.id, identity.epoch);
    if (!txn_model_on_identity(self->model, identity)) self->state = TXN_PRODUCER_DEAD;
    self->identity = identity;
    self->needs_epoch = self->has_strays = false;
    for (size_t i = 0; i < self->lanes.count; i++) self->lanes.items[i].next_sequence = 0;
}

static int16_t init_error(const void *response) {
    return ((const struct init_producer_id_response *)response)->error_code;
}

/* Before KIP-360 only a new process can get a new epoch. */
static void producer_ask_for_epoch(struct task *task, struct txn_producer *self) {
    if (self->identity.id != NO_PRODUCER_ID && txn_producer_version(self, &init_api) < BUMP_VERSION)
        self->state = TXN_PRODUCER_DEAD;
    struct init_producer_id_request request = {bytes_of_string(self->id.text), self->timeout_ms,
                                               self->identity.id, self->identity.epoch};
    struct txn_call call = {&init_api, &request, init_error};
    int16_t error = call_run(task, self, &call);
    producer_check_refusal(self, error, (uint32_t)call.sent_count);
    self->init_count += (uint32_t)(call.sent_count - call.lost_count);
    if (error == KAFKA_NONE) {
        const struct init_producer_id_response *response = call.response;
        producer_take_identity(
            self, (struct txn_identity){response->producer_id, response->producer_epoch});
    } else {
        self->state = TXN_PRODUCER_DEAD;
    }
    arena_free(&self->arena);
}

bool txn_producer_begin(struct task *task, struct txn_producer *self) {
    if (self->needs_epoch) producer_ask_for_epoch(task, self);
    if (self->state == TXN_PRODUCER_DEAD) return false;
    self->transaction =
        txn_model_begin(self->model, self->process, self->identity, self->is_old_flow);
    self->is_known = false;
    self->began_ms = env_now_ms(&self->client->env);
    CLIENT_TRACE(self->client, "process %u begins transaction %u", self->process,
                 self->transaction);
    return true;
}

/* AddPartitionsToTxn */

static int16_t add_partitions_error(const void *answer) {
    const struct add_partitions_to_txn_response *response = answer;
    FOR_EACH (topic, response->results_by_topic_v3_and_below)
        FOR_EACH (each, topic->results_by_partition)
            if (each->partition_error_code != KAFKA_NONE &&
                each->partition_error_code != KAFKA_OPERATION_NOT_ATTEMPTED)
                return each->partition_error_code;
    return KAFKA_NONE;
}

void txn_producer_add_lanes(struct task *task, struct txn_producer *self,
                            struct txn_lane *const *lanes, size_t count) {
    struct add_partitions_to_txn_request request = add_partitions_to_txn_request_default();
    request.v3_and_below_transactional_id = bytes_of_string(self->id.text);
    request.v3_and_below_producer_id = self->identity.id;
    request.v3_and_below_producer_epoch = self->identity.epoch;
    const struct scenario *scenario = self->client->run->scenario;
    for (int topic = 0; topic < (int)scenario->topics.count; topic++) {
        struct add_partitions_to_txn_request_old_topic entry = {
            bytes_of_string(scenario->topics.items[topic].name.text)};
        for (size_t i = 0; i < count; i++) {
            if (lanes[i]->topic != topic || lanes[i]->added_in == self->transaction) continue;
            lanes[i]->added_in = self->transaction;
            *ARENA_PUSH(&self->arena, entry.partitions) = lanes[i]->partition;
        }
        if (entry.partitions.count > 0)
            *ARENA_PUSH(&self->arena, request.v3_and_below_topics) = entry;
    }
    if (request.v3_and_below_topics.count > 0)
        call_run(task, self,
                 &(struct txn_call){&add_partitions_api, &request, add_partitions_error});
}

/* AddOffsetsToTxn and TxnOffsetCommit */

static int16_t add_offsets_error(const void *response) {
    return ((const struct add_offsets_to_txn_response *)response)->error_code;
}

static int16_t offsets_error(const void *answer) {
    const struct txn_offset_commit_response *response = answer;
    FOR_EACH (topic, response->topics)
        FOR_EACH (each, topic->partitions)
            if (each->error_code != KAFKA_NONE) return each->error_code;
    return KAFKA_NONE;
}

int16_t txn_producer_send_offsets(struct task *task, struct txn_producer *self,
                                  struct txn_offset_commit_request *request, bool *has_stray) {
    request->transactional_id = bytes_of_string(self->id.text);
    request->producer_id = self->identity.id;
    request->producer_epoch = self->identity.epoch;
    if (self->state != TXN_PRODUCER_READY) return NO_ANSWER;
    self->is_known = true;
    if (self->is_old_flow) {
        struct add_offsets_to_txn_request addition = {request->transactional_id, self->identity.id,
                                                      self->identity.epoch, request->group_id};
        call_run(task, self, &(struct txn_call){&add_offsets_api, &addition, add_offsets_error});
        if (self->state != TXN_PRODUCER_READY) return NO_ANSWER;
    }
    struct txn_call call = {&offsets_api, request, offsets_error, request->group_id};
    int16_t error = call_run(task, self, &call);
    *has_stray = call.lost_count > 0;
    if (error != KAFKA_NONE) txn_model_get(self->model, self->transaction)->unacked_count++;
    return error;
}

/* EndTxn */

static int16_t end_error(const void *response) {
    return ((const struct end_txn_response *)response)->error_code;
}

static void end_on_stray(struct client *client, struct straggler_watch *watch) {
    watch->stray = txn_model_on_stray(&client->run->transactions, watch->transaction,
                                      watch->commits, watch->broker);
}

static void end_on_stray_answer(struct client *client, struct straggler_watch *watch,
                                const void *response) {
    CLIENT_TRACE(client, "the late EndTxn of transaction %u: %s", watch->transaction,
                 kafka_error_name(end_error(response)));
    txn_model_on_stray_answer(&client->run->transactions, watch->stray, end_error(response));
}

static bool producer_send_end(struct task *task, struct txn_producer *self, bool commits) {
    struct end_txn_request request = {bytes_of_string(self->id.text), self->identity.id,
                                      self->identity.epoch, commits};
    struct txn_call call = {
        &end_api, &request, end_error,
        .watch = {end_on_stray, end_on_stray_answer, self->transaction, commits}};
    bool had_strays = self->has_strays;
    int16_t error = call_run(task, self, &call);
    int64_t age_ms = env_now_ms(task->env) - self->began_ms + self->model->base->clock_spread_ms;
    if (commits && !had_strays && age_ms < self->timeout_ms) producer_check_refusal(self, error, 0);
    CLIENT_TRACE(self->client, "transaction %u: %s: %s", self->transaction,
                 commits ? "commit" : "abort", kafka_error_name(error));
    if (error != KAFKA_NONE) {
        bool is_refusal = call.sent_count == 1 && !kafka_error_is_retriable(error);
        if (commits && is_refusal) txn_model_on_failure(self->model, self->transaction);
        return false;
    }
    txn_model_on_end(self->model, self->transaction, commits);
    const struct end_txn_response *response = call.response;
    if (!self->is_old_flow)
        producer_take_identity(
            self, (struct txn_identity){response->producer_id, response->producer_epoch});
    return true;
}

bool txn_producer_end(struct task *task, struct txn_producer *self, bool commits) {
    bool committed = commits && self->state == TXN_PRODUCER_READY && self->is_known &&
                     producer_send_end(task, self, true);
    if (txn_model_get(self->model, self->transaction)->stage == TXN_OPEN)
        txn_model_on_failure(self->model, self->transaction);
    if (!committed && self->state != TXN_PRODUCER_DEAD) {
        self->state = TXN_PRODUCER_READY;
        if (self->is_known && !producer_send_end(task, self, false))
            self->state = TXN_PRODUCER_DEAD;
    }
    self->transaction = 0;
    arena_free(&self->arena);
    return committed;
}
