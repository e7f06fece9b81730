/* update_features.c: changes the cluster's feature levels, all that are named or none (KIP-584). */
#include "controller/state.h"

#include "base/probe.h"
#include "metadata/features.h"
#include "protocol/messages/update_features.h"
#include "raft/raft.h"

enum { UPGRADE = 1, SAFE_DOWNGRADE = 2, UNSAFE_DOWNGRADE = 3 };

#define CLAUSE(arena, ...) ((const char *)arena_format(arena, __VA_ARGS__).data)

/* A node counts for as long as it is registered, even if it is stopped. */
static const char *support_problem(const struct controller *controller, struct bytes name,
                                   int16_t level, struct arena *arena) {
    const struct image *image = controller->image;
    int32_t self = controller->config->node_id;
    if (!feature_exists(name)) return "there is no such feature";
    if (!feature_is_supported(name, level)) return "klamm does not support that level";
    MAP_FOR_EACH (const struct image_broker, broker, &image->brokers)
        if (!image_broker_supports(broker, name, level))
            return CLAUSE(arena, "broker %" PRId32 " does not support that level", broker->id);
    MAP_FOR_EACH (const struct image_controller, other, &image->controllers) {
        int32_t id = other->registration.controller_id;
        if (id != self && !image_controller_supports(other, name, level))
            return CLAUSE(arena, "controller %" PRId32 " does not support that level", id);
    }
    for (size_t i = 0; raft_voter_id(controller->raft, i) >= 0; i++) {
        int32_t id = raft_voter_id(controller->raft, i);
        if (id != self && image_controller(image, id) == NULL)
            return CLAUSE(arena, "controller %" PRId32 " has not registered", id);
    }
    return NULL;
}

static int16_t level_after(const struct image *image, const struct map *updates, const char *name) {
    const struct update_features_request_update *update = map_get(updates, bytes_of_string(name));
    return update != NULL ? update->max_version_level : image_feature_level(image, name);
}

static const char *quorum_problem(const struct controller *controller, int16_t level,
                                  struct arena *arena) {
    if (level == raft_version(controller->raft)) return NULL;
    if (level == RAFT_VERSION_STATIC) return "a dynamic quorum cannot become static again";
    if (level != RAFT_VERSION_DYNAMIC) return "klamm does not support that level";
    MAP_FOR_EACH (const struct image_broker, broker, &controller->image->brokers)
        if (!image_broker_supports(broker, bytes_of_string(RAFT_FEATURE), level))
            return CLAUSE(arena, "broker %" PRId32 " does not support that level", broker->id);
    return raft_upgrade_problem(controller->raft);
}

/* Like Kafka, this goes by the upgrade type alone, so version 0 cannot downgrade. */
static const char *update_problem(const struct controller *controller, const struct map *updates,
                                  const struct update_features_request_update *update,
                                  struct arena *arena) {
    const struct image *image = controller->image;
    int16_t level = update->max_version_level;
    if (update->upgrade_type < UPGRADE || update->upgrade_type > UNSAFE_DOWNGRADE)
        return "the upgrade type is unknown";
    if (bytes_equal_string(update->feature, RAFT_FEATURE))
        return quorum_problem(controller, level, arena);
    const char *problem = support_problem(controller, update->feature, level, arena);
    if (problem != NULL) return problem;

    const struct image_feature *current = map_get(&image->features, update->feature);
    int present = current != NULL ? current->level : 0;
    if (level < present && update->upgrade_type == UPGRADE)
        return "that is a downgrade, and the request does not allow one";
    if (level > present && update->upgrade_type != UPGRADE)
        return "that is an upgrade, and the request is for a downgrade";
    if (bytes_equal_string(update->feature, FEATURE_METADATA_VERSION) && level < present &&
        metadata_levels_differ_in_format(level, image->metadata_level))
        return "the metadata may hold what that level's records cannot";
    const struct feature *known = feature_find(update->feature);
    if (level > 0 && level_after(image, updates, FEATURE_METADATA_VERSION) < known->needs)
        return CLAUSE(arena, "it needs metadata.version %s or later",
                      metadata_level_name(known->needs));
    return NULL;
}

/* The ELR is sound only if all nodes agree on min.insync.replicas (KIP-966). */
static void unify_min_isr(struct controller *controller, struct arena *arena) {
    const struct image *image = controller->image;
    struct config_record record = {.resource_type = RESOURCE_BROKER,
                                   .name = bytes_of_string(MIN_INSYNC_REPLICAS)};
    MAP_FOR_EACH (const struct image_broker, broker, &image->brokers) {
        if (override_find(image_broker_overrides(image, broker->id), record.name).data == NULL)
            continue;
        record.resource_name = arena_format(arena, "%" PRId32, broker->id);
        journal_write(controller, &config_record_schema, &record);
    }
    if (image_cluster_setting(image, MIN_INSYNC_REPLICAS).data != NULL) return;
    record.resource_name = bytes_of_string("");
    record.value =
        arena_format(arena, "%" PRId64, controller->config->topic_defaults.min_insync_replicas);
    journal_write(controller, &config_record_schema, &record);
}

static void write_update(struct controller *controller,
                         const struct update_features_request_update *update, struct arena *arena) {
    if (bytes_equal_string(update->feature, RAFT_FEATURE)) {
        if (update->max_version_level == raft_version(controller->raft)) return;
        raft_upgrade(controller->raft);
        controller->appended_end = raft_end_offset(controller->raft);
        return;
    }
    const struct image_feature *current = map_get(&controller->image->features, update->feature);
    const struct feature_level_record record = {update->feature, update->max_version_level};
    if (record.feature_level == (current != NULL ? current->level : 0)) return;
    PROBE(controller->env, "feature-level-changed");
    if (current != NULL && record.feature_level < current->level)
        PROBE(controller->env, "feature-level-lowered");
    log_info(controller->env, "Setting feature %.*s to level %d.", BYTES_ARG(record.name),
             record.feature_level);
    if (bytes_equal_string(record.name, FEATURE_ELR_VERSION)) {
        if (current == NULL) unify_min_isr(controller, arena);
        sweep_start(controller, -1, "%s has changed", FEATURE_ELR_VERSION);
    }
    journal_write(controller, &feature_level_record_schema, &record);
}

static struct update_features_response *respond(struct request *request, enum kafka_error error) {
    struct update_features_response *response =
        ARENA_NEW(&request->arena, struct update_features_response);
    response->error_code = (int16_t)error;
    return response;
}

const void *controller_fail_update_features(struct request *request, enum kafka_error error) {
    return respond(request, error);
}

static const void *update_all(struct controller *controller, struct request *request,
                              const struct map *updates) {
    const struct update_features_request *body = request->body;
    MAP_FOR_EACH (const struct update_features_request_update, update, updates) {
        const char *problem = update_problem(controller, updates, update, &request->arena);
        if (problem == NULL) continue;
        struct update_features_response *response = respond(request, KAFKA_INVALID_UPDATE_VERSION);
        response->error_message =
            arena_format(&request->arena, "Cannot set %.*s to level %d: %s. Nothing was changed.",
                         BYTES_ARG(update->feature), update->max_version_level, problem);
        return response;
    }
    struct update_features_response *response = respond(request, KAFKA_NONE);
    MAP_FOR_EACH (const struct update_features_request_update, update, updates) {
        if (!body->validate_only) write_update(controller, update, &request->arena);
        update_features_response_result_add(&request->arena, &response->results)->feature =
            update->feature;
    }
    return response;
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct update_features_request *body = call->request->body;
    struct map updates = {.env = controller->env}; /* A feature's last mention wins. */
    FOR_EACH (update, body->feature_updates) map_put(&updates, update->feature, update);
    const void *response = update_all(controller, call->request, &updates);
    map_free(&updates);
    return response;
}

void controller_handle_update_features(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_update_features};
    const struct update_features_request *body = request->body;
    controller_submit(controller, request, &handler, body->timeout_ms);
}
