#include "net/rpc.h"

#include "base/fs.h"
#include "protocol/frame.h"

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

static enum status rpc_exchange(struct rpc_client *client, struct rpc *rpc, bool connects,
                                int64_t deadline_ms) {
    int32_t id = client->correlation_id = client->correlation_id % INT32_MAX + 1;
    struct writer frame = {.env = client->env};
    frame_write_request(&frame, rpc->api, rpc->version, id, bytes_of_string(client->client_id),
                        rpc->request);
    enum status status = connects ? rpc_connect(client, deadline_ms) : STATUS_OK;
    if (status == STATUS_OK) status = rpc_send(client, writer_bytes(&frame), deadline_ms);
    writer_free(&frame);
    return status == STATUS_OK ? rpc_receive(client, rpc, id, deadline_ms) : status;
}

enum status rpc_call_securing(struct rpc_client *client, struct rpc *rpc, int64_t deadline_ms) {
    rpc_reset(rpc, client->env);
    return rpc_exchange(client, rpc, false, deadline_ms);
}

enum status rpc_call(struct task *task, struct rpc_client *client, struct rpc *rpc) {
    assert(client->caller == NULL);
    int64_t deadline_ms = saturating_add(env_now_ms(client->env), rpc->timeout_ms);
    rpc_reset(rpc, client->env);
    if (task_is_cancelled(task)) return STATUS_CANCELLED;

    client->caller = task;
    client->interrupted = false;
    enum status status = rpc_exchange(client, rpc, true, deadline_ms);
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
