#include "coordinator/call.h"

struct reply *reply_begin(struct request *request, size_t call_count) {
    if (call_count > CALLS_PER_REQUEST_MAX) {
        request_refuse(request, "its %s names more than %d keys", request->api->name,
                       CALLS_PER_REQUEST_MAX);
        return NULL;
    }
    const struct schema *schema = request->api->response;
    void *response = arena_allocate(&request->arena, schema->size);
    struct reply *reply = ARENA_NEW(&request->arena, struct reply);
    *reply = (struct reply){request, memcpy(response, schema->defaults, schema->size), 1};
    return reply;
}

void reply_end(struct reply *reply) {
    if (--reply->open_count > 0) return;
    if (reply_is_too_large(reply)) {
        request_refuse(reply->request, "the answer to its %s would take more than %d MiB",
                       reply->request->api->name, REPLY_SIZE_MAX / MIB);
    } else if (reply->finish != NULL) {
        reply->finish(reply->context, reply);
    } else {
        request_reply(reply->request, reply->response);
    }
}

/* Even an error waits: it may tell of a change that has not committed. */
static void call_finish(struct call *call, enum kafka_error error) {
    struct shard *shard = call->shard;
    if (error == KAFKA_MESSAGE_TOO_LARGE) error = KAFKA_UNKNOWN_SERVER_ERROR;
    if (error != KAFKA_NONE) call->fail(call, error);
    call->required_end = shard->replayed_end;
    call->deadline_ms = env_now_ms(call->request->env) + shard->coordinator->commit_timeout_ms;
    list_push(&shard->answered, &call->link);
    signal_raise(&shard->changed);
}

void call_release(struct call *call, enum kafka_error error) {
    list_remove(&call->link);
    if (error != KAFKA_NONE) call->fail(call, call_error(call, error, NULL));
    reply_end(call->reply);
}

static void call_decide(struct call *call) {
    call->was_parked = false;
    enum kafka_error error = call->decide(call->shard->state, call);
    assert(call->shard->batch.size == 0);
    if (!call->was_parked) call_finish(call, error);
}

void shard_call(struct shard *shard, struct reply *reply, struct call call) {
    call.request = reply->request;
    call.reply = reply;
    call.shard = shard;
    enum kafka_error error = call.objection;
    if (error == KAFKA_NONE) error = shard != NULL ? shard_check(shard) : KAFKA_NOT_COORDINATOR;
    if (error != KAFKA_NONE) call.fail(&call, error);
    if (error != KAFKA_NONE || reply_is_too_large(reply)) return;

    struct call *kept = ARENA_NEW(&reply->request->arena, struct call);
    *kept = call;
    reply->open_count++;
    call_decide(kept);
}

void coordinator_call(struct coordinator *coordinator, struct reply *reply, struct call call) {
    shard_call(coordinator_shard_for(coordinator, call.key), reply, call);
}

void coordinator_serve(struct coordinator *coordinator, struct request *request, struct call call) {
    struct reply *reply = reply_begin(request, 1);
    call.question = request->body;
    call.answer = reply->response;
    coordinator_call(coordinator, reply, call);
    reply_end(reply);
}

void call_defer(struct call *call, struct list *list) {
    call->was_parked = true;
    list_push(list, &call->link);
}

void calls_resume(struct list *list, enum kafka_error error) {
    for (struct call *call; (call = LIST_POP(list, struct call, link)) != NULL;) {
        enum kafka_error objection = error != KAFKA_NONE ? error : shard_check(call->shard);
        if (objection != KAFKA_NONE) {
            call_finish(call, objection);
        } else {
            call_decide(call);
        }
    }
}

static void call_on_abandoned(void *slot) {
    call_unpark(slot, KAFKA_NOT_COORDINATOR);
}

void call_park(struct call *call, struct call **slot) {
    assert(*slot == NULL);
    *slot = call;
    call->was_parked = true;
    call->request->on_abandoned = call_on_abandoned;
    call->request->holder = slot;
}

void call_unpark(struct call **slot, enum kafka_error error) {
    struct call *call = *slot;
    if (call == NULL) return;
    *slot = NULL;
    call->request->on_abandoned = NULL;
    call_finish(call, error);
}
