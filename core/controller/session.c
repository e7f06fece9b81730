/* session.c: heartbeats, and what follows from them or from their absence (KIP-631).
 *
 *     registered, fenced --caught up--> active --wants to stop--> in controlled shutdown
 *             ^------silent, or asks------'                         | the others have seen
 *                                                                   v its leaders move
 *                                                            fenced for good */
#include "controller/state.h"

#include "base/probe.h"
#include "metadata/directories.h"
#include "metadata/features.h"
#include "metadata/record.h"
#include "protocol/messages/broker_heartbeat.h"
#include "raft/raft.h"

const struct image_broker *broker_at_epoch(const struct controller *controller, int32_t id,
                                           int64_t epoch) {
    const struct image_broker *broker = image_broker(controller->image, id);
    return broker != NULL && broker->epoch == epoch ? broker : NULL;
}

static void broker_change(struct controller *controller, const struct image_broker *broker,
                          int8_t fenced, int8_t in_controlled_shutdown) {
    const struct broker_registration_change_record record = {.broker_id = broker->id,
                                                             .broker_epoch = broker->epoch,
                                                             .fenced = fenced,
                                                             .in_controlled_shutdown =
                                                                 in_controlled_shutdown,
                                                             .cordoned_log_dirs.is_null = true};
    journal_write(controller, &broker_registration_change_record_schema, &record);
    journal_flush(controller);
}

void broker_set_fenced(struct controller *controller, const struct image_broker *broker,
                       bool fenced) {
    broker_change(controller, broker, fenced ? FLAG_SET : FLAG_CLEAR, FLAG_UNCHANGED);
}

struct session *session_find(const struct controller *controller, int32_t broker_id) {
    struct session *session = map_get(&controller->sessions, BYTES_OF(broker_id));
    return session != NULL && timer_is_running(&session->timer) ? session : NULL;
}

static void session_on_timeout(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, timer);
    list_push(&session->controller->expired, &session->expired_link);
    controller_run(session->controller);
}

struct session *session_renew(struct controller *controller, int32_t broker_id) {
    struct session *session = map_get(&controller->sessions, BYTES_OF(broker_id));
    if (session == NULL) {
        session = MEMORY_NEW(controller->env, struct session);
        session->controller = controller;
        session->broker_id = broker_id;
        session->metadata_offset = session->handover_offset = -1;
        map_put(&controller->sessions, BYTES_OF(broker_id), session);
    }
    session->heard_from = true;
    list_remove(&session->expired_link);
    timer_start(controller->env, &session->timer, controller->config->broker_session_timeout_ms,
                session_on_timeout);
    return session;
}

void session_end(struct controller *controller, int32_t broker_id) {
    struct session *session = map_remove(&controller->sessions, BYTES_OF(broker_id));
    if (session == NULL) return;
    timer_stop(&session->timer);
    list_remove(&session->expired_link);
    memory_free(controller->env, session);
}

bool sessions_expire_one(struct controller *controller) {
    const struct session *session = LIST_FIRST(&controller->expired, struct session, expired_link);
    if (session == NULL) return false;
    int32_t id = session->broker_id;
    session_end(controller, id);

    const struct image_broker *broker = image_broker(controller->image, id);
    if (broker == NULL || broker->fenced) return true;
    PROBE(controller->env, "broker-session-expired");
    log_warn(controller->env,
             "Fencing broker %" PRId32 ": no heartbeat for %" PRId64
             " ms (broker.session.timeout.ms).",
             id, controller->config->broker_session_timeout_ms);
    broker_set_fenced(controller, broker, true);
    sweep_start(controller, -1, "the session of broker %" PRId32 " expired", id);
    return true;
}

/* Each unfenced broker gets a whole session in which to find the new controller. */
void sessions_inherit(struct controller *controller) {
    MAP_FOR_EACH (const struct image_broker, broker, &controller->image->brokers)
        if (!broker->fenced) session_renew(controller, broker->id)->heard_from = false;
}

void sessions_free(struct controller *controller) {
    MAP_FOR_EACH (struct session, session, &controller->sessions)
        session_end(controller, session->broker_id);
    map_free(&controller->sessions);
}

static bool active_brokers_have_applied(const struct controller *controller, int64_t offset) {
    MAP_FOR_EACH (const struct session, session, &controller->sessions)
        if (image_broker_is_active(controller->image, session->broker_id) &&
            session->metadata_offset < offset)
            return false;
    return true;
}

/* A broker that led something keeps answering, with the new leaders' names, until no other broker
 * would send a client to it. */
static void continue_shutdown(struct controller *controller, const struct call *call,
                              const struct image_broker *broker, struct session *session) {
    if (session->handover_offset < 0)
        session->handover_offset = raft_end_offset(controller->raft) - 1;
    bool led_nothing = call->swept && controller->sweep.leaders_changed == 0;
    if (!led_nothing && !active_brokers_have_applied(controller, session->handover_offset)) return;
    log_info(controller->env, "Broker %" PRId32 " has handed over and may stop.", broker->id);
    broker_set_fenced(controller, broker, true);
}

/* True if that started a sweep. */
static bool grant_wishes(struct controller *controller, const struct image_broker *broker,
                         const struct broker_heartbeat_request *heartbeat) {
    int32_t id = broker->id;
    if (broker->in_controlled_shutdown) return false;
    if (heartbeat->want_shut_down) {
        PROBE(controller->env, "broker-asks-to-stop");
        log_info(controller->env, "Broker %" PRId32 " is shutting down.", id);
        broker_change(controller, broker, FLAG_UNCHANGED, FLAG_SET);
        sweep_start(controller, -1, "broker %" PRId32 " is shutting down", id);
    } else if (!broker->fenced && heartbeat->want_fence) {
        log_info(controller->env, "Fencing broker %" PRId32 " at its own request.", id);
        broker_set_fenced(controller, broker, true);
        sweep_start(controller, -1, "broker %" PRId32 " asked to be fenced", id);
    } else if (broker->fenced && !heartbeat->want_fence &&
               heartbeat->current_metadata_offset >= broker->epoch) {
        PROBE(controller->env, "broker-unfenced");
        log_info(controller->env, "Unfencing broker %" PRId32 ": it has caught up.", id);
        broker_set_fenced(controller, broker, false);
        sweep_start(controller, -1, "broker %" PRId32 " was unfenced", id);
    } else {
        return false;
    }
    return true;
}

/* True if that started a sweep. A record cannot say that no directory is left, but then the broker
 * stops (KIP-858). */
static bool drop_failed_directories(struct controller *controller, const struct call *call,
                                    const struct image_broker *broker) {
    const struct broker_heartbeat_request *heartbeat = call->request->body;
    struct broker_registration_change_record record = {.broker_id = broker->id,
                                                       .broker_epoch = broker->epoch,
                                                       .fenced = FLAG_UNCHANGED,
                                                       .in_controlled_shutdown = FLAG_UNCHANGED,
                                                       .cordoned_log_dirs.is_null = true};
    FOR_EACH (id, broker->directories)
        if (!directories_contain(&heartbeat->offline_log_dirs, *id))
            *ARENA_PUSH(&call->request->arena, record.log_dirs) = *id;
    if (record.log_dirs.count == broker->directories.count || record.log_dirs.count == 0)
        return false;

    PROBE(controller->env, "directory-reported-offline");
    log_warn(controller->env, "A log directory of broker %" PRId32 " has failed; it has %zu left.",
             record.broker_id, record.log_dirs.count);
    journal_write(controller, &broker_registration_change_record_schema, &record);
    journal_flush(controller);
    sweep_start(controller, -1, "a log directory of broker %" PRId32 " failed", record.broker_id);
    return true;
}

/* A new incarnation's first word counts as a change, as in Kafka. */
static void note_cordons(struct controller *controller, const struct call *call,
                         const struct image_broker *broker) {
    const struct broker_heartbeat_request *heartbeat = call->request->body;
    if (heartbeat->cordoned_log_dirs.is_null ||
        controller->image->metadata_level < METADATA_CORDONS)
        return;
    struct broker_registration_change_record record = {broker->id, broker->epoch};
    bool is_news = broker->cordoned.is_null;
    FOR_EACH (id, broker->directories) {
        bool is_cordoned = directories_contain(&heartbeat->cordoned_log_dirs, *id);
        if (is_cordoned) *ARENA_PUSH(&call->request->arena, record.cordoned_log_dirs) = *id;
        is_news |= is_cordoned != directories_contain(&broker->cordoned, *id);
    }
    if (!is_news) return;
    if (record.cordoned_log_dirs.count > 0) PROBE(controller->env, "directory-cordoned");
    journal_write(controller, &broker_registration_change_record_schema, &record);
    journal_flush(controller);
}

static const void *fail(struct request *request, enum kafka_error error) {
    struct broker_heartbeat_response *response =
        ARENA_NEW(&request->arena, struct broker_heartbeat_response);
    *response = broker_heartbeat_response_default();
    response->error_code = (int16_t)error;
    return response;
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct broker_heartbeat_request *heartbeat = call->request->body;
    const struct image_broker *broker =
        broker_at_epoch(controller, heartbeat->broker_id, heartbeat->broker_epoch);
    if (broker == NULL) return fail(call->request, KAFKA_STALE_BROKER_EPOCH);

    struct session *session = session_renew(controller, broker->id);
    session->metadata_offset = MAX(session->metadata_offset, heartbeat->current_metadata_offset);
    note_cordons(controller, call, broker);
    if (drop_failed_directories(controller, call, broker) ||
        grant_wishes(controller, broker, heartbeat))
        return NULL;
    if (broker->in_controlled_shutdown && !broker->fenced)
        continue_shutdown(controller, call, broker, session);

    struct broker_heartbeat_response *response =
        ARENA_NEW(&call->request->arena, struct broker_heartbeat_response);
    response->is_caught_up = heartbeat->current_metadata_offset >= broker->epoch;
    response->is_fenced = broker->fenced;
    response->should_shut_down = broker->in_controlled_shutdown && broker->fenced;
    /* Its successor need not wait. */
    if (response->should_shut_down) session_end(controller, broker->id);
    return response;
}

void controller_handle_broker_heartbeat(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, fail};
    controller_submit(controller, request, &handler, 0);
}
