#include "net/request.h"

#include "protocol/frame.h"
#include "protocol/messages/api_versions.h"

#include <stdio.h>

enum { CLIENT_ID_LOGGED_MAX = 100 };

static void request_log_refusal(const struct request *request, const char *reason) {
    struct bytes client_id = request->client_id;
    client_id.size = MIN(client_id.size, CLIENT_ID_LOGGED_MAX);
    log_warn(request->env, "Closing the connection from %s (client id \"%.*s\"): %s",
             request->peer->text, BYTES_ARG(client_id), reason);
}

PRINTF_LIKE(2, 3)
static bool request_undecodable(const struct request *request, const char *format, ...) {
    char reason[LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    request_log_refusal(request, reason);
    return false;
}

bool request_decode(struct request *request, const struct service *service) {
    request->arena.env = request->reply.env = request->env;
    struct reader reader = reader_make(request->frame);
    struct request_header header = {0};
    enum status status = frame_read_request_header(&reader, &header);
    if (status != STATUS_OK && status != STATUS_UNSUPPORTED)
        return request_undecodable(request, "the request header is malformed");

    int16_t key = header.request_api_key;
    request->client_id = header.client_id;
    request->correlation_id = header.correlation_id;
    request->is_too_new = key == API_API_VERSIONS && status == STATUS_UNSUPPORTED;
    request->version = (int16_t)(request->is_too_new ? 0 : header.request_api_version);
    request->api = service->find(service->context, key, request->version);
    if (request->api == NULL)
        return request_undecodable(request, "listener %s does not serve API key %d, version %d",
                                   request->listener, key, request->version);

    const struct schema *schema = request->api->request;
    request->body = arena_allocate(&request->arena, schema->size);
    status = message_decode(schema, request->version, &reader, &request->arena, request->body);
    return status == STATUS_OK ||
           request_undecodable(request, "its %s request, version %d, is %s", request->api->name,
                               request->version, status_text(status));
}

void request_release(struct request *request) {
    arena_free(&request->arena);
    buffer_unref(request->buffer);
    request->buffer = NULL;
}

void request_placed(struct request *request) {
    if (request->on_placed != NULL) request->on_placed(request);
}

void request_reply(struct request *request, const void *response) {
    if (request->amend != NULL) response = request->amend(request, response);
    frame_write_response(&request->reply, request->api, request->version, request->correlation_id,
                         response);
    request->response = response;
    request->on_ended(request);
}

void request_reply_encoded(struct request *request, struct bytes response) {
    write_int32(&request->reply, (int32_t)response.size);
    write_bytes(&request->reply, response);
    request->on_ended(request);
}

void request_reply_nothing(struct request *request) {
    request->on_ended(request);
}

void request_refuse(struct request *request, const char *format, ...) {
    char reason[LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    request_log_refusal(request, reason);
    request->refused = true;
    request->on_ended(request);
}
