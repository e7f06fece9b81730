/* controllers.c: controllers register, so that the active one knows which feature levels the whole
 * quorum supports (KIP-919). A registration stays until it is replaced or removed. */
#include "controller/state.h"

#include "metadata/features.h"
#include "protocol/messages/controller_registration.h"
#include "protocol/messages/unregister_controller.h"

/* With strings at their longest, a registration still fits in a batch. */
enum { CONTROLLERS_MAX = 1024, LISTENERS_MAX = 32, FEATURES_MAX = 64 };

static const void *answer_registration(struct request *request, enum kafka_error error) {
    struct controller_registration_response *response =
        ARENA_NEW(&request->arena, struct controller_registration_response);
    response->error_code = (int16_t)error;
    return response;
}

static const void *decide_registration(struct controller *controller, struct call *call) {
    const struct controller_registration_request *body = call->request->body;
    struct arena *arena = &call->request->arena;
    if (body->controller_id < 0 || body->listeners.count > LISTENERS_MAX ||
        body->features.count > FEATURES_MAX ||
        (map_count(&controller->image->controllers) >= CONTROLLERS_MAX &&
         image_controller(controller->image, body->controller_id) == NULL))
        return answer_registration(call->request, KAFKA_INVALID_REGISTRATION);

    struct register_controller_record record = {body->controller_id, body->incarnation_id};
    FOR_EACH (listener, body->listeners)
        *ARENA_PUSH(arena, record.end_points) = (struct register_controller_record_endpoint){
            listener->name, listener->host, listener->port, listener->security_protocol};
    FOR_EACH (feature, body->features)
        *ARENA_PUSH(arena, record.features) = (struct register_controller_record_feature){
            feature->name, feature->min_supported_version, feature->max_supported_version};
    journal_write(controller, &register_controller_record_schema, &record);
    return answer_registration(call->request, KAFKA_NONE);
}

void controller_handle_controller_registration(struct controller *controller,
                                               struct request *request) {
    static const struct handler handler = {decide_registration, answer_registration};
    controller_submit(controller, request, &handler, 0);
}

static const void *answer_removal(struct request *request, struct refusal refusal) {
    struct unregister_controller_response *response =
        ARENA_NEW(&request->arena, struct unregister_controller_response);
    response->error_code = (int16_t)refusal.error;
    response->error_message = bytes_of_string(refusal.reason);
    return response;
}

const void *controller_fail_unregister_controller(struct request *request, enum kafka_error error) {
    return answer_removal(request, (struct refusal){error});
}

static struct refusal remove_controller(struct controller *controller, int32_t id) {
    if (id == controller->config->node_id)
        return (struct refusal){KAFKA_INVALID_REQUEST, "That is the active controller."};
    if (controller->image->metadata_level < METADATA_CONTROLLER_REMOVAL)
        return (struct refusal){KAFKA_UNSUPPORTED_VERSION,
                                "This needs metadata.version 4.4-IV2 or later."};
    if (image_controller(controller->image, id) == NULL)
        return (struct refusal){KAFKA_CONTROLLER_ID_NOT_REGISTERED,
                                "No controller with that id is registered."};
    log_info(controller->env, "Unregistering controller %" PRId32 ".", id);
    journal_write(controller, &unregister_controller_record_schema,
                  &(struct unregister_controller_record){id});
    return (struct refusal){KAFKA_NONE};
}

static const void *decide_removal(struct controller *controller, struct call *call) {
    const struct unregister_controller_request *body = call->request->body;
    return answer_removal(call->request, remove_controller(controller, body->controller_id));
}

void controller_handle_unregister_controller(struct controller *controller,
                                             struct request *request) {
    static const struct handler handler = {decide_removal, controller_fail_unregister_controller};
    controller_submit(controller, request, &handler, 0);
}
