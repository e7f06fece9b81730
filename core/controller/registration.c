/* registration.c: a new incarnation of a broker takes the place of the old one. */
#include "controller/state.h"

#include "base/probe.h"
#include "metadata/directories.h"
#include "protocol/messages/broker_registration.h"
#include "raft/raft.h"

enum {
    BROKERS_MAX = 4096,
    /* With strings at their longest, a registration still fits in a batch. */
    BROKER_LISTENERS_MAX = 32,
    BROKER_FEATURES_MAX = 64,
    BROKER_DIRECTORIES_MAX = 256,
};

static bool supports(const struct broker_registration_request *registration,
                     struct bytes feature_name, int16_t level) {
    FOR_EACH (feature, registration->features)
        if (bytes_equal(feature->name, feature_name))
            return level >= feature->min_supported_version &&
                   level <= feature->max_supported_version;
    return level == 0;
}

static bool supports_cluster(const struct broker_registration_request *registration,
                             const struct image *image) {
    MAP_FOR_EACH (const struct image_feature, feature, &image->features)
        if (!supports(registration, feature->name, feature->level)) return false;
    FOR_EACH (feature, registration->features)
        if (feature->min_supported_version > 0 && map_get(&image->features, feature->name) == NULL)
            return false;
    return true;
}

static bool directories_overlap(const struct uuid_array *a, const struct uuid_array *b) {
    FOR_EACH (directory, *a)
        if (directories_contain(b, *directory)) return true;
    return false;
}

static const char *directories_problem(const struct broker_registration_request *registration,
                                       const struct image *image) {
    const struct uuid_array *directories = &registration->log_dirs;
    if (directories->count == 0) return "it names no log directory";
    for (size_t i = 0; i < directories->count; i++) {
        const struct uuid_array earlier = {.items = directories->items, .count = i};
        const struct uuid *id = &directories->items[i];
        if (directory_is_reserved(*id)) return "its directory.id is a reserved one";
        if (directories_contain(&earlier, *id)) return "two of its directories have the same id";
    }
    MAP_FOR_EACH (const struct image_broker, other, &image->brokers)
        if (other->id != registration->broker_id &&
            directories_overlap(directories, &other->directories))
            return "another broker has its directory.id; format each node's directory on its own";
    return NULL;
}

static const char *shape_problem(const struct broker_registration_request *registration,
                                 const struct image *image) {
    if (registration->broker_id < 0) return "its node.id is negative";
    if (registration->listeners.count > BROKER_LISTENERS_MAX ||
        registration->features.count > BROKER_FEATURES_MAX ||
        registration->log_dirs.count > BROKER_DIRECTORIES_MAX)
        return "it has too many listeners, features or directories";
    if (map_count(&image->brokers) >= BROKERS_MAX &&
        image_broker(image, registration->broker_id) == NULL)
        return "the cluster has as many brokers as it can hold";
    return directories_problem(registration, image);
}

/* A session keeps a second process with the same node.id from displacing a live broker. One that
 * this controller only inherited is a guess, which loses to evidence: the newcomer holds the lock
 * on the old incarnation's directory, or it is this very process, which has no peers. */
static bool may_be_alive(const struct controller *controller, const struct image_broker *old,
                         const struct broker_registration_request *registration) {
    const struct session *session = session_find(controller, old->id);
    if (session == NULL) return false;
    if (session->heard_from) return true;
    bool is_own = config_is_lone(controller->config) && old->id == controller->config->node_id;
    return !is_own && !directories_overlap(&registration->log_dirs, &old->directories);
}

static struct refusal check(const struct controller *controller,
                            const struct broker_registration_request *registration) {
    if (!bytes_equal_string(registration->cluster_id, controller->cluster_id))
        return (struct refusal){KAFKA_INCONSISTENT_CLUSTER_ID,
                                "it was formatted with another cluster.id"};
    if (registration->is_migrating_zk_broker)
        return (struct refusal){KAFKA_BROKER_ID_NOT_REGISTERED, "it runs in ZooKeeper mode"};
    const char *problem = shape_problem(registration, controller->image);
    if (problem != NULL) return (struct refusal){KAFKA_INVALID_REGISTRATION, problem};
    if (!supports_cluster(registration, controller->image) ||
        !supports(registration, bytes_of_string(RAFT_FEATURE), raft_version(controller->raft)))
        return (struct refusal){KAFKA_UNSUPPORTED_VERSION,
                                "it does not support the cluster's feature levels"};

    const struct image_broker *old = image_broker(controller->image, registration->broker_id);
    if (old != NULL && !uuid_equal(old->incarnation_id, registration->incarnation_id) &&
        may_be_alive(controller, old, registration))
        return (struct refusal){KAFKA_DUPLICATE_BROKER_REGISTRATION,
                                "an earlier process with that node.id still has a session; after a "
                                "crash this passes within broker.session.timeout.ms"};
    return (struct refusal){KAFKA_NONE};
}

/* Ends every leader epoch and ISR membership of the old incarnation before the new one exists, so
 * that a broker which has applied its own registration holds no role from an earlier life. */
static void retire(struct controller *controller, const struct image_broker *old,
                   const struct broker_registration_request *registration) {
    int32_t id = old->id;
    bool clean = registration->previous_broker_epoch == old->epoch;
    if (BUG(controller->env, "last-replica-standing")) clean = true;
    if (session_find(controller, id) != NULL) PROBE(controller->env, "inherited-session-skipped");

    session_end(controller, id);
    if (!old->fenced) broker_set_fenced(controller, old, true);
    sweep_start(controller, clean ? -1 : id, "broker %" PRId32 " restarted after %s shutdown", id,
                clean ? "a clean" : "an unclean");
}

static struct register_broker_record
make_record(const struct broker_registration_request *registration, struct arena *arena) {
    struct register_broker_record record = register_broker_record_default();
    record.broker_id = registration->broker_id;
    record.incarnation_id = registration->incarnation_id;
    record.rack = registration->rack;
    record.log_dirs = registration->log_dirs;
    FOR_EACH (listener, registration->listeners)
        *register_broker_record_endpoint_add(arena, &record.end_points) =
            (struct register_broker_record_endpoint){listener->name, listener->host, listener->port,
                                                     listener->security_protocol};
    FOR_EACH (feature, registration->features)
        *register_broker_record_feature_add(arena, &record.features) =
            (struct register_broker_record_feature){feature->name, feature->min_supported_version,
                                                    feature->max_supported_version};
    return record;
}

static const void *respond(struct request *request, enum kafka_error error, int64_t epoch) {
    struct broker_registration_response *response =
        ARENA_NEW(&request->arena, struct broker_registration_response);
    response->error_code = (int16_t)error;
    response->broker_epoch = epoch;
    return response;
}

static const void *fail(struct request *request, enum kafka_error error) {
    return respond(request, error, -1);
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct broker_registration_request *registration = call->request->body;
    int32_t id = registration->broker_id;
    struct refusal refusal = check(controller, registration);
    if (refusal.error != KAFKA_NONE) {
        log_warn(controller->env, "Not registering broker %" PRId32 " (%s): %s.", id,
                 kafka_error_name(refusal.error), refusal.reason);
        return fail(call->request, refusal.error);
    }

    const struct image_broker *old = image_broker(controller->image, id);
    bool is_retry = old != NULL && uuid_equal(old->incarnation_id, registration->incarnation_id);
    if (old != NULL && !is_retry && !call->swept) {
        retire(controller, old, registration);
        return NULL;
    }

    struct register_broker_record record = make_record(registration, &call->request->arena);
    if (is_retry) {
        record.broker_epoch = old->epoch;
        record.fenced = old->fenced;
        record.in_controlled_shutdown = old->in_controlled_shutdown;
    } else {
        record.broker_epoch = raft_end_offset(controller->raft);
        log_info(controller->env, "Registering broker %" PRId32 " with epoch %" PRId64 ".", id,
                 record.broker_epoch);
    }
    journal_write(controller, &register_broker_record_schema, &record);
    session_renew(controller, id);
    return respond(call->request, KAFKA_NONE, record.broker_epoch);
}

void controller_handle_broker_registration(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, fail};
    controller_submit(controller, request, &handler, 0);
}
