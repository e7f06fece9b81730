/* A controller tells the active one where it listens and which feature levels it supports. */
#include "node/parts.h"

#include "config/listener.h"
#include "metadata/features.h"
#include "protocol/messages/controller_registration.h"

static struct controller_registration_request enrolment_make(const struct node *node,
                                                             struct arena *arena) {
    const struct config *config = node->config;
    struct controller_registration_request request = {config->node_id, uuid_random(node->env)};
    FOR_EACH (endpoint, config->controller_endpoints)
        *ARENA_PUSH(arena, request.listeners) = (struct controller_registration_request_listener){
            bytes_of_string(endpoint->name), bytes_of_string(endpoint->host),
            endpoint->port != 0 ? endpoint->port : node->link.own_port,
            (int16_t)config_listener_protocol(config, endpoint->name)};
    for (const struct feature *feature = features_supported;
         feature < features_supported + FEATURE_COUNT; feature++)
        *ARENA_PUSH(arena, request.features) = (struct controller_registration_request_feature){
            bytes_of_string(feature->name), feature->level_min, feature->level_max};
    *ARENA_PUSH(arena, request.features) = (struct controller_registration_request_feature){
        bytes_of_string(RAFT_FEATURE), RAFT_VERSION_STATIC, RAFT_VERSION_DYNAMIC};
    return request;
}

static bool is_enrolled(const struct node *node, struct uuid incarnation_id) {
    const struct image_controller *self = image_controller(node->image, node->config->node_id);
    return self != NULL && uuid_equal(self->registration.incarnation_id, incarnation_id);
}

static int16_t enrol(struct task *task, struct controller_channel *channel,
                     const struct controller_registration_request *request) {
    struct rpc rpc = {&controller_registration_api, 0, request,
                      channel->link->config->controller_quorum_request_timeout_ms};
    int16_t error = KAFKA_NETWORK_EXCEPTION;
    if (controller_call(task, channel, &rpc) == STATUS_OK)
        error = ((const struct controller_registration_response *)rpc.response)->error_code;
    rpc_release(&rpc);
    controller_channel_close(channel);
    return error;
}

/* It keeps watching, since a late request of an earlier process can take the registration back. */
void enrolment_run(struct task *task, void *argument) {
    struct node *node = argument;
    struct arena arena = {.env = node->env};
    const struct controller_registration_request request = enrolment_make(node, &arena);
    struct controller_channel channel = {.link = &node->link};
    int16_t last_error = KAFKA_NONE;
    while (!task_is_cancelled(task)) {
        if (node->image->metadata_level < METADATA_OLDEST ||
            is_enrolled(node, request.incarnation_id)) {
            signal_wait(task, &node->applied, FOREVER);
            continue;
        }
        int16_t error = enrol(task, &channel, &request);
        if (error != KAFKA_NONE && error != last_error && !kafka_error_is_retriable(error))
            log_warn(node->env,
                     "The active controller refuses to register this one: %s. No feature level "
                     "can change until it does.",
                     kafka_error_name(error));
        last_error = error;
        /* Time for the record to arrive here, or for the trouble to pass. */
        task_sleep(task, node->config->controller_quorum_fetch_timeout_ms / 4 + 1);
    }
    arena_free(&arena);
}
