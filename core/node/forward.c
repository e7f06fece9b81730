/* Both ends of forwarding (KIP-590): a broker wraps a client's request in an Envelope, and the
 * active controller answers the request inside as if the client had sent it. */
#include "node/parts.h"

#include <stdio.h>

#include "base/probe.h"
#include "node/api.h"
#include "protocol/frame.h"
#include "protocol/messages/describe_quorum.h"
#include "protocol/messages/envelope.h"
#include "protocol/messages/principal.h"
#include "security/authorizer.h"

/* The broker's end */

const void *node_fail_describe_quorum(struct request *request, enum kafka_error error) {
    struct describe_quorum_response *response =
        ARENA_NEW(&request->arena, struct describe_quorum_response);
    response->error_code = (int16_t)error;
    return response;
}

static void principal_write(struct bytes principal, struct writer *writer) {
    if (principal.data == NULL) principal = bytes_of_string(PRINCIPAL_ANONYMOUS);
    size_t type_size = strcspn((const char *)principal.data, ":");
    const struct default_principal_data data = {bytes_make(principal.data, type_size),
                                                bytes_skip(principal, type_size + 1)};
    write_int16(writer, 0);
    message_encode(&default_principal_data_schema, 0, &data, writer);
}

/* NOT_CONTROLLER means that another try may work. */
static enum kafka_error forward_once(struct task *task, struct controller_channel *channel,
                                     struct rpc *rpc, struct arena *arena, struct bytes *reply) {
    if (controller_call(task, channel, rpc) != STATUS_OK) return KAFKA_NOT_CONTROLLER;
    const struct envelope_response *response = rpc->response;
    enum kafka_error error = response->error_code;
    *reply = arena_copy(arena, response->response_data);
    rpc_release(rpc);
    return error;
}

/* Sends `frame` on behalf of the request's client. `reply` lives in the request's arena. */
static enum kafka_error forward(struct task *task, struct node *node, struct request *request,
                                struct bytes frame, int64_t timeout_ms, struct bytes *reply) {
    struct writer principal = {.env = node->env};
    principal_write(request->principal, &principal);
    struct envelope_request envelope = {
        .request_data = frame,
        .request_principal = writer_bytes(&principal),
        .client_host_address = bytes_make(request->peer->address, request->peer->address_size)};

    int64_t deadline_ms = env_now_ms(node->env) + timeout_ms;
    struct controller_channel channel = {.link = &node->link};
    enum kafka_error error;
    do {
        struct rpc rpc = {&envelope_api, 0, &envelope, deadline_ms - env_now_ms(node->env)};
        error = forward_once(task, &channel, &rpc, &request->arena, reply);
    } while (error == KAFKA_NOT_CONTROLLER && controller_back_off(task, &channel) &&
             env_now_ms(node->env) < deadline_ms);
    controller_channel_close(&channel);
    writer_free(&principal);
    return error == KAFKA_NOT_CONTROLLER ? KAFKA_REQUEST_TIMED_OUT : error;
}

enum kafka_error node_call_as_client(struct task *task, struct node *node, struct request *request,
                                     struct rpc *rpc) {
    struct writer frame = {.env = node->env};
    frame_write_request(&frame, rpc->api, rpc->version, request->correlation_id, request->client_id,
                        rpc->request);
    struct bytes reply;
    enum kafka_error error =
        forward(task, node, request, bytes_skip(writer_bytes(&frame), FRAME_PREFIX_SIZE),
                rpc->timeout_ms, &reply);
    writer_free(&frame);
    if (error != KAFKA_NONE) return error;

    int32_t correlation_id;
    rpc->response = arena_allocate(&request->arena, rpc->api->response->size);
    return frame_read_response(reply, rpc->api, rpc->version, &request->arena, &correlation_id,
                               rpc->response) == STATUS_OK
               ? KAFKA_NONE
               : KAFKA_UNKNOWN_SERVER_ERROR;
}

const void *node_forward_instead(struct task *task, struct node *node, struct request *request,
                                 const void *body) {
    int16_t version = MAX(request->version, api_of(request)->forwarded_from);
    struct rpc rpc = {request->api, version, body, node->config->request_timeout_ms};
    enum kafka_error error = node_call_as_client(task, node, request, &rpc);
    return error == KAFKA_NONE ? rpc.response : api_of(request)->fail(request, error);
}

static void forward_in_task(struct task *task, struct node *node, struct request *request) {
    /* Such a reply cannot be passed on as it is: it may need a throttle time, or another version.
     */
    if (request->toll != NULL || request->version < api_of(request)->forwarded_from) {
        request_reply(request, node_forward_instead(task, node, request, request->body));
        return;
    }
    struct bytes reply;
    enum kafka_error error =
        forward(task, node, request, request->frame, node->config->request_timeout_ms, &reply);
    if (error == KAFKA_NONE)
        request_reply_encoded(request, reply);
    else
        request_reply(request, api_of(request)->fail(request, error));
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
    struct io_peer client;
};

/* The null view if it is malformed. */
static struct bytes principal_read(struct bytes encoded, struct arena *arena) {
    struct reader reader = reader_make(encoded);
    struct default_principal_data data;
    int16_t version = read_int16(&reader);
    if (message_decode(&default_principal_data_schema, version, &reader, NULL, &data) != STATUS_OK)
        return (struct bytes){0};
    struct bytes principal =
        arena_format(arena, "%.*s:%.*s", BYTES_ARG(data.type), BYTES_ARG(data.name));
    /* A NUL would have cut it down to another's. */
    return principal.size == data.type.size + 1 + data.name.size ? principal : (struct bytes){0};
}

static bool client_read(struct bytes address, struct io_peer *client) {
    if (address.size != 4 && address.size != sizeof client->address) return false;
    memcpy(client->address, address.data, address.size);
    client->address_size = (uint8_t)address.size;
    snprintf(client->text, sizeof client->text, "%.40s via a broker", host_text_of(client).text);
    return true;
}

static void enclosed_on_ended(struct request *request) {
    const struct enclosed *enclosed = CONTAINER_OF(request, struct enclosed, request);
    struct request *envelope = enclosed->envelope;
    struct writer reply = request->reply;
    struct envelope_response response = {.error_code = KAFKA_INVALID_REQUEST};
    if (reply.size > 0)
        response = (struct envelope_response){bytes_skip(writer_bytes(&reply), FRAME_PREFIX_SIZE)};
    /* A controller that is deposed fails all that it holds. The broker can ask its successor. */
    if (!controller_is_active(enclosed->controller)) {
        PROBE(envelope->env, "controller-deposed-with-an-envelope");
        response = (struct envelope_response){.error_code = KAFKA_NOT_CONTROLLER};
    }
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
    struct bytes principal = principal_read(body->request_principal, &request->arena);
    if (principal.data == NULL || !client_read(body->client_host_address, &enclosed->client)) {
        request_reply(request, &(struct envelope_response){
                                   .error_code = principal.data == NULL
                                                     ? KAFKA_PRINCIPAL_DESERIALIZATION_FAILURE
                                                     : KAFKA_INVALID_REQUEST});
        return;
    }
    enclosed->envelope = request;
    enclosed->controller = node->controller;
    enclosed->request = (struct request){.env = request->env,
                                         .buffer = buffer_ref(request->buffer),
                                         .frame = body->request_data,
                                         .listener = request->listener,
                                         .peer = &enclosed->client,
                                         .principal = principal,
                                         .on_ended = enclosed_on_ended};
    struct service service = api_forwarded_service(node);
    if (request_decode(&enclosed->request, &service)) {
        service.handle(service.context, &enclosed->request);
    } else {
        enclosed_on_ended(&enclosed->request);
    }
}
