#include "net/rpc.h"

#include "base/fs.h"
#include "protocol/errors.h"
#include "protocol/frame.h"
#include "protocol/messages/api_versions.h"

/* Most answers fit in this, and so take one receive. */
enum { FIRST_RECEIVE_SIZE = 2 * KIB };

void rpc_client_aim(struct rpc_client *client, const char *host, uint16_t port) {
    if (client->host != NULL && strcmp(client->host, host) == 0 && client->port == port) return;
    rpc_client_close(client);
    client->host = string_copy(client->env, bytes_of_string(host));
    client->port = port;
}

void rpc_client_close(struct rpc_client *client) {
    assert(client->caller == NULL);
    fs_close(client->env, &client->socket);
    memory_free(client->env, client->host);
    client->host = NULL;
}

void rpc_client_interrupt(struct rpc_client *client) {
    if (client->caller == NULL) return;
    client->interrupted = true;
    client->env->io->cancel(client->env->io, &client->caller->op);
}

static struct io_result rpc_await(struct rpc_client *client, struct io_op op, int64_t deadline_ms) {
    if (client->interrupted) return (struct io_result){.status = STATUS_TIMED_OUT};
    op.handle = client->socket;
    return task_await_until(client->caller, op, deadline_ms);
}

static enum status rpc_connect(struct rpc_client *client, int64_t deadline_ms) {
    if (env_now_ms(client->env) >= client->expires_ms) fs_close(client->env, &client->socket);
    if (client->socket != IO_NO_HANDLE) return STATUS_OK;
    if (client->host == NULL) return STATUS_UNREACHABLE;
    struct io_op op = {.kind = IO_CONNECT, .address = {client->host, client->port}};
    struct io_result result = rpc_await(client, op, deadline_ms);
    if (result.status != STATUS_OK) return result.status;
    client->socket = result.handle;
    client->expires_ms = FOREVER;
    client->knows_peer = false;
    struct rpc_guard *guard = client->env->rpc_guard;
    return guard != NULL ? guard->secure(guard, client, deadline_ms) : STATUS_OK;
}

static enum status rpc_send(struct rpc_client *client, struct bytes rest, int64_t deadline_ms) {
    while (rest.size > 0) {
        struct io_part part = {.data = rest.data, .size = rest.size};
        struct io_op op = {.kind = IO_SEND, .send = {&part, 1}};
        struct io_result result = rpc_await(client, op, deadline_ms);
        if (result.status != STATUS_OK) return result.status;
        rest = bytes_skip(rest, result.size);
    }
    return STATUS_OK;
}

/* Receives until `*filled` bytes of the buffer are at least `wanted`. */
static enum status rpc_fill(struct rpc_client *client, struct buffer *buffer, size_t *filled,
                            size_t wanted, int64_t deadline_ms) {
    while (*filled < wanted) {
        struct io_op op = {.kind = IO_RECEIVE,
                           .read = {buffer->data + *filled, buffer->capacity - *filled}};
        struct io_result result = rpc_await(client, op, deadline_ms);
        if (result.status != STATUS_OK) return result.status;
        *filled += result.size;
    }
    return STATUS_OK;
}

static enum status rpc_receive(struct rpc_client *client, struct rpc *rpc, int32_t expected_id,
                               int64_t deadline_ms) {
    size_t filled = 0;
    rpc->buffer = buffer_create(client->env, FIRST_RECEIVE_SIZE);
    enum status status = rpc_fill(client, rpc->buffer, &filled, FRAME_PREFIX_SIZE, deadline_ms);
    if (status != STATUS_OK) return status;
    size_t size = load_u32(rpc->buffer->data);
    if (size > RPC_RESPONSE_SIZE_MAX) return STATUS_TOO_LARGE;

    size_t end = FRAME_PREFIX_SIZE + size;
    if (filled > end) return STATUS_MALFORMED; /* Only one answer was due. */
    if (end > rpc->buffer->capacity) {
        struct buffer *whole = buffer_create(client->env, end);
        memcpy(whole->data, rpc->buffer->data, filled);
        buffer_unref(rpc->buffer);
        rpc->buffer = whole;
    }
    status = rpc_fill(client, rpc->buffer, &filled, end, deadline_ms);
    if (status != STATUS_OK) return status;

    int32_t correlation_id;
    rpc->response = arena_allocate(&rpc->arena, rpc->api->response->size);
    status = frame_read_response(bytes_make(rpc->buffer->data + FRAME_PREFIX_SIZE, size), rpc->api,
                                 rpc->version, &rpc->arena, &correlation_id, rpc->response);
    if (status == STATUS_OK && correlation_id != expected_id) return STATUS_MALFORMED;
    return status;
}

static void rpc_reset(struct rpc *rpc, struct env *env) {
    rpc->response = NULL;
    rpc->buffer = NULL;
    rpc->arena = (struct arena){.env = env};
}

/* Gives the correlation id. */
static int32_t rpc_encode(struct rpc_client *client, const struct rpc *rpc, const void *request,
                          struct writer *frame) {
    client->correlation_id = client->correlation_id % INT32_MAX + 1;
    frame->size = 0;
    frame_write_request(frame, rpc->api, rpc->version, client->correlation_id,
                        bytes_of_string(client->client_id), request);
    return client->correlation_id;
}

enum status rpc_call_securing(struct rpc_client *client, struct rpc *rpc, int64_t deadline_ms) {
    rpc_reset(rpc, client->env);
    struct writer frame = {.env = client->env};
    int32_t id = rpc_encode(client, rpc, rpc->request, &frame);
    enum status status = rpc_send(client, writer_bytes(&frame), deadline_ms);
    writer_free(&frame);
    return status == STATUS_OK ? rpc_receive(client, rpc, id, deadline_ms) : status;
}

/* Every broker understands version 0, and only the features are missing from its answer. */
static enum status rpc_ask_versions(struct rpc_client *client, int64_t deadline_ms) {
    const struct api_versions_request request = api_versions_request_default();
    struct rpc rpc = {&api_versions_api, 0, &request};
    enum status status = rpc_call_securing(client, &rpc, deadline_ms);
    const struct api_versions_response *response = rpc.response;
    if (status == STATUS_OK && response->error_code != KAFKA_NONE) status = STATUS_UNSUPPORTED;
    if (status == STATUS_OK) {
        memset(client->peer_versions, -1, sizeof client->peer_versions);
        FOR_EACH (api, response->api_keys)
            if (api->api_key >= 0 && api->api_key < RPC_KEY_COUNT && api->max_version >= 0)
                client->peer_versions[api->api_key] = (int8_t)MIN(api->max_version, INT8_MAX);
        client->knows_peer = true;
    }
    rpc_release(&rpc);
    return status;
}

/* The caller's request may be gone after a wait, so an older version is made from the frame. */
static enum status rpc_negotiate(struct rpc_client *client, struct rpc *rpc, struct writer *frame,
                                 int32_t *id, int64_t deadline_ms) {
    enum status status = client->knows_peer ? STATUS_OK : rpc_ask_versions(client, deadline_ms);
    int16_t newest = (int16_t)client->peer_versions[rpc->api->key];
    if (status != STATUS_OK || newest >= rpc->version) return status;
    if (newest < rpc->api->version_min) return STATUS_UNSUPPORTED;

    struct reader reader =
        reader_make(arena_copy(&rpc->arena, bytes_skip(writer_bytes(frame), FRAME_PREFIX_SIZE)));
    struct request_header header;
    void *request = arena_allocate(&rpc->arena, rpc->api->request->size);
    status = frame_read_request_header(&reader, &header);
    if (status == STATUS_OK)
        status = message_decode(rpc->api->request, rpc->version, &reader, &rpc->arena, request);
    rpc->version = newest;
    if (status == STATUS_OK) *id = rpc_encode(client, rpc, request, frame);
    return status;
}

static enum status rpc_exchange(struct rpc_client *client, struct rpc *rpc, int64_t deadline_ms) {
    struct writer frame = {.env = client->env};
    int32_t id = rpc_encode(client, rpc, rpc->request, &frame);
    enum status status = rpc_connect(client, deadline_ms);
    if (status == STATUS_OK && rpc->negotiates)
        status = rpc_negotiate(client, rpc, &frame, &id, deadline_ms);
    if (status == STATUS_OK) status = rpc_send(client, writer_bytes(&frame), deadline_ms);
    writer_free(&frame);
    return status == STATUS_OK ? rpc_receive(client, rpc, id, deadline_ms) : status;
}

enum status rpc_call(struct task *task, struct rpc_client *client, struct rpc *rpc) {
    assert(client->caller == NULL);
    int64_t deadline_ms = saturating_add(env_now_ms(client->env), rpc->timeout_ms);
    rpc_reset(rpc, client->env);
    if (task_is_cancelled(task)) return STATUS_CANCELLED;

    client->caller = task;
    client->interrupted = false;
    enum status status = rpc_exchange(client, rpc, deadline_ms);
    client->caller = NULL;

    if (status != STATUS_OK) {
        fs_close(client->env, &client->socket);
        rpc_release(rpc);
    }
    return status;
}

void rpc_release(struct rpc *rpc) {
    arena_free(&rpc->arena);
    buffer_unref(rpc->buffer);
    rpc->buffer = NULL;
    rpc->response = NULL;
}
