/* unregister_broker.c: the cluster forgets a broker. Its replicas stay assigned to its id. */
#include "controller/state.h"

#include "protocol/messages/unregister_broker.h"

static const void *respond(struct request *request, enum kafka_error error, const char *message) {
    struct unregister_broker_response *response =
        ARENA_NEW(&request->arena, struct unregister_broker_response);
    response->error_code = (int16_t)error;
    response->error_message = bytes_of_string(message);
    return response;
}

const void *controller_fail_unregister_broker(struct request *request, enum kafka_error error) {
    return respond(request, error, NULL);
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct unregister_broker_request *body = call->request->body;
    int32_t id = body->broker_id;
    const struct image_broker *broker = image_broker(controller->image, id);
    if (broker == NULL)
        return respond(call->request, KAFKA_BROKER_ID_NOT_REGISTERED,
                       "No broker with that id is registered.");

    /* Whatever registers with this id next may have an empty disk, so it leaves every ELR first. */
    if (!call->swept) {
        session_end(controller, id);
        if (!broker->fenced) broker_set_fenced(controller, broker, true);
        sweep_start(controller, id, "broker %" PRId32 " is being unregistered", id);
        return NULL;
    }
    log_info(controller->env, "Unregistering broker %" PRId32 ".", id);
    const struct unregister_broker_record record = {id, broker->epoch};
    journal_write(controller, &unregister_broker_record_schema, &record);
    return respond(call->request, KAFKA_NONE, "");
}

void controller_handle_unregister_broker(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_unregister_broker};
    controller_submit(controller, request, &handler, 0);
}
