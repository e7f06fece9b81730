/* Both ends of forwarding (KIP-590): a broker wraps a client's request in an Envelope, and the
 * active controller answers the request inside as if the client had sent it. */
#include "node/parts.h"

#include "node/api.h"
#include "protocol/frame.h"
#include "protocol/messages/create_topics.h"
#include "protocol/messages/delete_topics.h"
#include "protocol/messages/describe_quorum.h"
#include "protocol/messages/envelope.h"
#include "protocol/messages/principal.h"

/* The broker's end */

static void fail_create_topics(struct request *request, int16_t error, struct bytes message) {
    const struct create_topics_request *body = request->body;
    struct create_topics_response response = create_topics_response_default();
    FOR_EACH (topic, body->topics) {
        struct create_topics_response_topic *result =
            create_topics_response_topic_add(&request->arena, &response.topics);
        result->name = topic->name;
        result->error_code = error;
        result->error_message = message;
    }
    request_reply(request, &response);
}

static void fail_delete_topics(struct request *request, int16_t error, struct bytes message) {
    const struct delete_topics_request *body = request->body;
    struct delete_topics_response response = delete_topics_response_default();
    FOR_EACH (name, body->topic_names)
        *ARENA_PUSH(&request->arena, response.responses) =
            (struct delete_topics_response_topic){*name, {{0}}, error, message};
    FOR_EACH (topic, body->topics)
        *ARENA_PUSH(&request->arena, response.responses) =
            (struct delete_topics_response_topic){topic->name, topic->topic_id, error, message};
    request_reply(request, &response);
}

static void forward_fail(struct request *request, int16_t error) {
    struct bytes message = bytes_of_string(error == KAFKA_REQUEST_TIMED_OUT
                                               ? "No controller answered in time."
                                               : "The controller refused the forwarded request.");
    if (request->api == &create_topics_api) {
        fail_create_topics(request, error, message);
    } else if (request->api == &delete_topics_api) {
        fail_delete_topics(request, error, message);
    } else {
        assert(request->api == &describe_quorum_api);
        request_reply(request, &(struct describe_quorum_response){error, message});
    }
}

/* NOT_CONTROLLER means that another try may work. With NONE, the request has been answered. */
static int16_t forward_once(struct task *task, struct controller_channel *channel,
                            struct request *request, struct rpc *rpc) {
    if (controller_call(task, channel, rpc) != STATUS_OK) return KAFKA_NOT_CONTROLLER;
    const struct envelope_response *response = rpc->response;
    int16_t error = response->error_code;
    if (error == KAFKA_NONE) request_reply_encoded(request, response->response_data);
    rpc_release(rpc);
    return error;
}

static void forward_in_task(struct task *task, struct node *node, struct request *request) {
    struct writer principal = {.env = node->env};
    write_int16(&principal, 0);
    message_encode(
        &default_principal_data_schema, 0,
        &(struct default_principal_data){bytes_of_string("User"), bytes_of_string("ANONYMOUS")},
        &principal);
    struct envelope_request envelope = {
        .request_data = request->frame,
        .request_principal = writer_bytes(&principal),
        .client_host_address = bytes_make(request->peer->address, request->peer->address_size)};

    int64_t deadline_ms = env_now_ms(node->env) + node->config->request_timeout_ms;
    struct controller_channel channel = {.link = &node->link};
    int16_t error;
    do {
        struct rpc rpc = {&envelope_api, 0, &envelope, deadline_ms - env_now_ms(node->env)};
        error = forward_once(task, &channel, request, &rpc);
    } while (error == KAFKA_NOT_CONTROLLER && controller_back_off(task, &channel) &&
             env_now_ms(node->env) < deadline_ms);
    controller_channel_close(&channel);
    writer_free(&principal);

    if (error == KAFKA_NOT_CONTROLLER) error = KAFKA_REQUEST_TIMED_OUT;
    if (error != KAFKA_NONE) forward_fail(request, error);
}

void node_forward(struct node *node, struct request *request) {
    node_handle_in_task(node, request, forward_in_task);
}

/* The controller's end */

/* Lives in the Envelope's arena. */
struct enclosed {
    struct request request;
    struct request *envelope;
    const struct controller *controller;
};

static void enclosed_on_ended(struct request *request) {
    const struct enclosed *enclosed = CONTAINER_OF(request, struct enclosed, request);
    struct request *envelope = enclosed->envelope;
    struct writer reply = request->reply;
    struct envelope_response response = {.error_code = KAFKA_INVALID_REQUEST};
    if (reply.size > 0)
        response = (struct envelope_response){bytes_skip(writer_bytes(&reply), FRAME_PREFIX_SIZE)};
    /* A controller that is deposed fails all that it holds. The broker can ask its successor. */
    if (!controller_is_active(enclosed->controller))
        response = (struct envelope_response){.error_code = KAFKA_NOT_CONTROLLER};
    request_release(request);
    request_reply(envelope, &response);
    writer_free(&reply);
}

void node_handle_envelope(struct node *node, struct request *request) {
    if (!controller_is_active(node->controller)) {
        request_reply(request, &(struct envelope_response){.error_code = KAFKA_NOT_CONTROLLER});
        return;
    }
    const struct envelope_request *body = request->body;
    struct enclosed *enclosed = ARENA_NEW(&request->arena, struct enclosed);
    enclosed->envelope = request;
    enclosed->controller = node->controller;
    enclosed->request = (struct request){.env = request->env,
                                         .buffer = buffer_ref(request->buffer),
                                         .frame = body->request_data,
                                         .listener = request->listener,
                                         .peer = request->peer,
                                         .on_ended = enclosed_on_ended};
    struct service service = api_forwarded_service(node);
    if (request_decode(&enclosed->request, &service)) {
        service.handle(service.context, &enclosed->request);
    } else {
        enclosed_on_ended(&enclosed->request);
    }
}
