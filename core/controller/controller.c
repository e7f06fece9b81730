#include "controller/state.h"

#include "base/probe.h"
#include "metadata/features.h"
#include "security/bootstrap.h"

struct controller *controller_create(struct env *env, const struct config *config,
                                     const char *cluster_id, struct raft *raft) {
    struct controller *controller = MEMORY_NEW(env, struct controller);
    controller->env = env;
    controller->config = config;
    controller->cluster_id = string_copy(env, bytes_of_string(cluster_id));
    controller->raft = raft;
    controller->journal.bytes.env = env;
    controller->sessions.env = env;
    return controller;
}

void controller_set_first_image(struct controller *controller, const struct image *first) {
    controller->first = first;
}

void controller_free(struct controller *controller) {
    if (controller == NULL) return;
    struct env *env = controller->env;
    controller_deactivate(controller);
    writer_free(&controller->journal.bytes);
    ARRAY_FREE(env, controller->journal.records);
    memory_free(env, controller->cluster_id);
    memory_free(env, controller);
}

bool controller_is_active(const struct controller *controller) {
    return controller->image != NULL && !controller->deposed;
}

/* Ending a request may hand the controller another before this returns. */
static void call_end(struct call *call, const void *response) {
    list_remove(&call->link);
    timer_stop(&call->timer);
    request_reply(call->request, response);
}

static void call_fail(struct call *call, enum kafka_error error) {
    call_end(call, call->handler->fail(call->request, error));
}

static void call_on_timeout(struct timer *timer) {
    call_fail(CONTAINER_OF(timer, struct call, timer), KAFKA_REQUEST_TIMED_OUT);
}

static void call_decide(struct controller *controller, struct call *call) {
    call->response = call->handler->decide(controller, call);
    journal_flush(controller);
    if (call->response == NULL) {
        call->swept = true;
        return;
    }
    /* Even a refusal may rest on records that will never commit. */
    call->depends_on_end = controller->appended_end;
    list_remove(&call->link);
    list_push(&controller->held, &call->link);
}

static void release_committed(struct controller *controller) {
    while (controller_is_active(controller)) {
        struct call *call = LIST_FIRST(&controller->held, struct call, link);
        if (call == NULL || call->depends_on_end > controller->committed_end) return;
        call_end(call, call->response);
    }
}

static void on_sweep_timer(struct timer *timer) {
    controller_run(CONTAINER_OF(timer, struct controller, sweep_timer));
}

/* Requests go before expired sessions, since a heartbeat among them may have come in time. */
void controller_run(struct controller *controller) {
    while (controller_is_active(controller) && !timer_is_running(&controller->sweep_timer)) {
        struct call *call = LIST_FIRST(&controller->queued, struct call, link);
        if (sweep_is_running(controller)) {
            sweep_continue(controller);
            if (sweep_is_running(controller))
                timer_start(controller->env, &controller->sweep_timer, 1, on_sweep_timer);
        } else if (call != NULL) {
            call_decide(controller, call);
        } else if (!sessions_expire_one(controller) && !sweep_start_balancing(controller)) {
            break;
        }
    }
    if (controller->deposed) controller_deactivate(controller);
    release_committed(controller);
}

void controller_submit(struct controller *controller, struct request *request,
                       const struct handler *handler, int64_t timeout_ms) {
    if (!controller_is_active(controller)) {
        request_reply(request, handler->fail(request, KAFKA_NOT_CONTROLLER));
        return;
    }
    struct call *call = ARENA_NEW(&request->arena, struct call);
    call->request = request;
    call->handler = handler;
    if (timeout_ms > 0) timer_start(controller->env, &call->timer, timeout_ms, call_on_timeout);
    list_push(&controller->queued, &call->link);
    controller_run(controller);
}

void controller_on_commit(struct controller *controller, int64_t end_offset) {
    controller->committed_end = MAX(controller->committed_end, end_offset);
    release_committed(controller);
}

static void write_first_record(void *controller, struct bytes record) {
    journal_write_encoded(controller, record);
}

/* The ELR is sound only if all nodes agree on min.insync.replicas, so the first controller's own
 * value becomes the cluster's (KIP-966). */
static void bootstrap(struct controller *controller) {
    struct image *defaults =
        bootstrap_image(controller->env, feature_levels_default(METADATA_DEFAULT));
    const struct image *first = controller->first != NULL ? controller->first : defaults;
    image_write(first, write_first_record, controller);
    struct arena arena = {.env = controller->env};
    int64_t min_isr = controller->config->topic_defaults.min_insync_replicas;
    const struct config_record record = {.resource_type = RESOURCE_BROKER,
                                         .resource_name = bytes_of_string(""),
                                         .name = bytes_of_string(MIN_INSYNC_REPLICAS),
                                         .value = arena_format(&arena, "%" PRId64, min_isr)};
    if (image_feature_level(first, FEATURE_ELR_VERSION) > 0) {
        journal_write(controller, &config_record_schema, &record);
        log_info(controller->env, "Starting cluster %s with a cluster-wide %s of %" PRId64 ".",
                 controller->cluster_id, MIN_INSYNC_REPLICAS, min_isr);
    }
    journal_flush(controller);
    arena_free(&arena);
    image_free(defaults);
}

/* A Java controller was deposed in the middle of it. */
static void abort_transaction(struct controller *controller) {
    const struct abort_transaction_record record = {bytes_of_string("Its controller was deposed")};
    journal_write(controller, &abort_transaction_record_schema, &record);
    journal_flush(controller);
}

void controller_activate(struct controller *controller, const struct image *committed,
                         int32_t epoch) {
    controller_deactivate(controller);
    controller->image = image_clone(committed);
    controller->epoch = epoch;
    controller->appended_end = controller->committed_end = 0;
    log_info(controller->env, "This node is the active controller in epoch %" PRId32 ".", epoch);

    if (committed->is_in_transaction) abort_transaction(controller);
    if (committed->metadata_level == 0) bootstrap(controller);
    journal_start_idling(controller);
    sessions_inherit(controller);
    sweep_schedule_balancing(controller);
    sweep_start(controller, -1, "the last controller left this undone");
    controller_run(controller);
}

static void fail_all(struct list *calls) {
    while (calls->count > 0) call_fail(LIST_FIRST(calls, struct call, link), KAFKA_NOT_CONTROLLER);
}

void controller_deactivate(struct controller *controller) {
    if (controller->image == NULL) return;
    log_info(controller->env, "This node is no longer the active controller.");
    if (controller->appended_end > controller->committed_end)
        PROBE(controller->env, "controller-drops-uncommitted");
    if (sweep_is_running(controller)) PROBE(controller->env, "controller-deposed-mid-sweep");

    image_free(controller->image);
    controller->image = NULL;
    controller->deposed = false;
    controller->sweep = (struct sweep){0};
    timer_stop(&controller->idle_timer);
    timer_stop(&controller->sweep_timer);
    timer_stop(&controller->balance_timer);
    sessions_free(controller);
    fail_all(&controller->held);
    fail_all(&controller->queued);
}
