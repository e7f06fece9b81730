#include "sim/wire.h"

#include "protocol/messages/api_versions.h"
#include "sim/client.h"
#include "sim/expectations.h"

enum { RECEIVE_SIZE = 8 * KIB, FRAME_SIZE_MAX = 64 * MIB };

struct wire {
    struct client *client;
    int32_t broker;
    struct name host;
    io_handle socket;
    bool closed;                      /* It is freed once its operations have completed. */
    struct io_op receive_op, send_op; /* The first also connects. */
    struct io_part part;
    struct writer inbox, queued, sending;
    struct list exchanges;
    struct exchange greeting;
    struct timer timer;
    int32_t correlation_id;
};

static void wire_free_if_idle(struct wire *wire) {
    if (wire->receive_op.pending || wire->send_op.pending) return;
    struct env *env = &wire->client->env;
    if (wire->socket != IO_NO_HANDLE) env->io->close(env->io, wire->socket);
    writer_free(&wire->inbox);
    writer_free(&wire->queued);
    writer_free(&wire->sending);
    memory_free(env, wire);
}

static void wire_fail(struct wire *wire, const char *cause) {
    struct client *client = wire->client;
    if (!wire->closed) {
        CLIENT_TRACE(client, "connection to node %d: %s", wire->broker, cause);
        wire->closed = true;
        client->wires[wire->broker] = NULL;
        timer_stop(&wire->timer);
        client->env.io->cancel(client->env.io, &wire->receive_op);
        client->env.io->cancel(client->env.io, &wire->send_op);
        client_on_disconnect(client, wire->broker);
        for (struct exchange *lost; (lost = LIST_POP(&wire->exchanges, struct exchange, link));)
            lost->done(lost, (struct bytes){0});
    }
    wire_free_if_idle(wire);
}

/* The timer is not moved for each answer: when it fires it looks at the oldest request. */
static void wire_on_timer(struct timer *timer) {
    struct wire *wire = CONTAINER_OF(timer, struct wire, timer);
    const struct exchange *oldest = LIST_FIRST(&wire->exchanges, struct exchange, link);
    if (oldest == NULL) return;
    int64_t left_ms = oldest->deadline_ms - env_now_ms(&wire->client->env);
    if (left_ms > 0) {
        timer_start(&wire->client->env, timer, left_ms, wire_on_timer);
    } else {
        wire_fail(wire, "no answer in time");
    }
}

static io_done_fn wire_on_send, wire_on_receive;

static void wire_flush(struct wire *wire) {
    if (wire->socket == IO_NO_HANDLE || wire->send_op.pending) return;
    if (wire->part.size == 0) {
        struct writer empty = wire->sending;
        wire->sending = wire->queued;
        wire->queued = empty;
        wire->queued.size = 0;
        wire->part = (struct io_part){.data = wire->sending.data, .size = wire->sending.size};
    }
    if (wire->part.size == 0) return;
    wire->send_op = (struct io_op){
        .done = wire_on_send, .kind = IO_SEND, .handle = wire->socket, .send = {&wire->part, 1}};
    env_submit(&wire->client->env, &wire->send_op);
}

static void wire_on_send(struct io_op *op, struct io_result result) {
    struct wire *wire = CONTAINER_OF(op, struct wire, send_op);
    if (wire->closed || result.status != STATUS_OK) {
        wire_fail(wire, status_text(result.status));
        return;
    }
    wire->part.data += result.size;
    wire->part.size -= result.size;
    wire_flush(wire);
}

static void wire_receive(struct wire *wire) {
    uint8_t *room = writer_extend(&wire->inbox, RECEIVE_SIZE);
    wire->inbox.size -= RECEIVE_SIZE;
    wire->receive_op = (struct io_op){.done = wire_on_receive,
                                      .kind = IO_RECEIVE,
                                      .handle = wire->socket,
                                      .read = {room, wire->inbox.capacity - wire->inbox.size}};
    env_submit(&wire->client->env, &wire->receive_op);
}

/* Hands over each whole frame, and returns what is left. */
static struct bytes wire_deliver(struct wire *wire, struct bytes rest) {
    while (rest.size >= FRAME_PREFIX_SIZE) {
        size_t size = load_u32(rest.data);
        if (size > FRAME_SIZE_MAX || wire->exchanges.count == 0) {
            CLIENT_FAIL(wire->client, "bad-answer", "node %d sent bytes that answer no request",
                        wire->broker);
            break;
        }
        if (rest.size < FRAME_PREFIX_SIZE + size) break;
        struct exchange *exchange = LIST_POP(&wire->exchanges, struct exchange, link);
        exchange->done(exchange, bytes_make(rest.data + FRAME_PREFIX_SIZE, size));
        rest = bytes_skip(rest, FRAME_PREFIX_SIZE + size);
    }
    return rest;
}

static void wire_on_receive(struct io_op *op, struct io_result result) {
    struct wire *wire = CONTAINER_OF(op, struct wire, receive_op);
    if (wire->closed || result.status != STATUS_OK) {
        wire_fail(wire, status_text(result.status));
        return;
    }
    wire->inbox.size += result.size;
    struct bytes rest = wire_deliver(wire, writer_bytes(&wire->inbox));
    if (rest.size < wire->inbox.size) memmove(wire->inbox.data, rest.data, rest.size);
    wire->inbox.size = rest.size;
    wire_receive(wire);
}

static void wire_on_connect(struct io_op *op, struct io_result result) {
    struct wire *wire = CONTAINER_OF(op, struct wire, receive_op);
    if (result.status == STATUS_OK) wire->socket = result.handle;
    if (wire->closed || result.status != STATUS_OK) {
        wire_fail(wire, status_text(result.status));
        return;
    }
    wire_receive(wire);
    wire_flush(wire);
}

static void wire_on_greeting(struct exchange *exchange, struct bytes frame) {
    struct client *client = CONTAINER_OF(exchange, struct wire, greeting)->client;
    struct arena arena = {.env = &client->env};
    const struct api_versions_response *response = wire_decode(client, exchange, frame, &arena);
    if (response != NULL && (response->error_code != KAFKA_NONE || response->api_keys.count == 0))
        CLIENT_FAIL(client, "bad-answer", "ApiVersions v%d lists nothing", exchange->version);
    arena_free(&arena);
}

static void wire_queue(struct wire *wire, struct exchange *exchange, const void *request) {
    struct client *client = wire->client;
    exchange->correlation_id = wire->correlation_id++;
    frame_write_request(&wire->queued, exchange->api, exchange->version, exchange->correlation_id,
                        bytes_of_string(client->name.text), request);
    if (exchange->done != NULL) {
        exchange->deadline_ms = env_now_ms(&client->env) + client->timeout_ms;
        list_push(&wire->exchanges, &exchange->link);
        if (!timer_is_running(&wire->timer))
            timer_start(&client->env, &wire->timer, client->timeout_ms, wire_on_timer);
    }
    wire_flush(wire);
}

static struct wire *wire_open(struct client *client, int32_t broker) {
    struct env *env = &client->env;
    struct wire *wire = MEMORY_NEW(env, struct wire);
    wire->client = client;
    wire->broker = broker;
    wire->host = node_host_name(broker);
    wire->inbox.env = wire->queued.env = wire->sending.env = env;
    wire->receive_op = (struct io_op){
        .done = wire_on_connect, .kind = IO_CONNECT, .address = {wire->host.text, BROKER_PORT}};
    env_submit(env, &wire->receive_op);

    struct api_versions_request request = api_versions_request_default();
    request.client_software_name = bytes_of_string("klamm-sim");
    request.client_software_version = bytes_of_string("1");
    wire->greeting =
        (struct exchange){&api_versions_api, client_pick_version(client, 0, 4), wire_on_greeting};
    wire_queue(wire, &wire->greeting, &request);
    return wire;
}

void wire_send(struct client *client, int32_t broker, struct exchange *exchange,
               const void *request) {
    if (client->wires[broker] == NULL) client->wires[broker] = wire_open(client, broker);
    wire_queue(client->wires[broker], exchange, request);
}

size_t wire_in_flight(const struct client *client, int32_t broker) {
    return client->wires[broker] != NULL ? client->wires[broker]->exchanges.count : 0;
}

void wire_close(struct client *client, int32_t broker) {
    if (client->wires[broker] != NULL) wire_fail(client->wires[broker], "the client leaves");
}

void *wire_decode(struct client *client, const struct exchange *exchange, struct bytes frame,
                  struct arena *arena) {
    if (frame.data == NULL) return NULL;
    void *response = arena_allocate(arena, exchange->api->response->size);
    int32_t correlation_id;
    enum status status = frame_read_response(frame, exchange->api, exchange->version, arena,
                                             &correlation_id, response);
    if (status == STATUS_OK) expectations_on_answer(client->run, exchange->api, response);
    if (status == STATUS_OK && correlation_id == exchange->correlation_id) return response;
    CLIENT_FAIL(client, "bad-answer", "the answer to %s v%d is %s", exchange->api->name,
                exchange->version, status == STATUS_OK ? "out of order" : "malformed");
    return NULL;
}

struct call {
    struct exchange exchange;
    struct arena *arena;
    struct bytes frame;
    struct signal ended;
};

static void call_on_done(struct exchange *exchange, struct bytes frame) {
    struct call *call = CONTAINER_OF(exchange, struct call, exchange);
    call->frame = arena_copy(call->arena, frame);
    signal_raise(&call->ended);
}

void *wire_call(struct task *task, struct client *client, int32_t broker,
                const struct api_schema *api, int16_t version, const void *request,
                struct arena *arena) {
    struct call call = {.exchange = {api, version, call_on_done}, .arena = arena};
    wire_send(client, broker, &call.exchange, request);
    signal_wait_surely(task, &call.ended);
    return wire_decode(client, &call.exchange, call.frame, arena);
}
