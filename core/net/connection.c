#include "net/connection.h"

#include "base/fs.h"
#include "base/probe.h"
#include "net/inbox.h"
#include "protocol/messages/produce.h"

enum { SEND_PARTS_MAX = 32, SMALL_REPLIES_SIZE = 8 * KIB };

/* A request, and then its reply until that is sent. */
struct exchange {
    struct request request;
    struct list_link link;
    struct connection *connection;
    struct budget *budget; /* Of the request. */
    size_t queued_size;    /* Of the request, and once that has ended of the reply. */
    bool ended;
    size_t part, part_sent; /* How far the reply has gone: see exchange_part. */
};

struct connection {
    struct list_link link;
    struct server *server;
    struct env *env;
    const char *listener;
    io_handle socket;
    struct io_peer peer;
    struct gate *gate; /* Both are NULL on a PLAINTEXT listener. */
    struct login *login;

    struct seat seat;
    struct inbox inbox;
    struct claim claim; /* For the inbox, while its buffer is larger than the shared size. */
    int64_t received_us, next_received_us; /* The last receive, and that of the next frame. */
    struct list exchanges;
    size_t unended;            /* Of the exchanges. */
    struct exchange *unplaced; /* The latest, until it ends or request_placed lets others by. */
    size_t queued_size, replies_size;
    struct list_link reader_link, deferred_link;
    size_t unsent_size, dropped_size; /* Its parts of the server's. */

    bool input_ended, closing, advancing;
    bool is_served; /* Its last request has ended, and only replies are left. */
    int64_t active_ms, answered_ms;
    struct timer idle_timer, mute_timer;
    struct io_op receive_op, send_op, advance_op;
    struct io_part parts[SEND_PARTS_MAX];
};

static void connection_advance(struct connection *connection);

static void connection_on_advance(struct io_op *op, struct io_result result) {
    (void)result;
    connection_advance(CONTAINER_OF(op, struct connection, advance_op));
}

/* Handlers call back from anywhere, so what follows from that waits for the event loop. It also
 * lets the replies of one turn share a send. */
static void connection_advance_soon(struct connection *connection) {
    if (!connection->advancing)
        env_post(connection->env, &connection->advance_op, connection_on_advance);
}

static bool connection_is_clients(const struct connection *connection) {
    return connection->seat.entrance != NULL && connection->seat.entrance->rank == RANK_CLIENT;
}

/* After its replies have changed. With `has_read`, it goes to the end of the server's readers. */
static void connection_count_unsent(struct connection *connection, bool has_read) {
    struct server *server = connection->server;
    bool counts = connection->replies_size > SMALL_REPLIES_SIZE && !connection->closing &&
                  connection_is_clients(connection);
    size_t size = counts ? connection->replies_size : 0;
    server->unsent_size += (int64_t)size - (int64_t)connection->unsent_size;
    connection->unsent_size = size;
    if (!counts || has_read) list_remove(&connection->reader_link);
    if (counts && connection->reader_link.list == NULL)
        list_push(&server->readers, &connection->reader_link);
}

static void connection_close(struct connection *connection) {
    if (connection->closing) return;
    connection->closing = true;
    seat_leave(&connection->seat);
    claim_release(&connection->claim);
    list_remove(&connection->deferred_link);
    connection_count_unsent(connection, false);
    timer_stop(&connection->idle_timer);
    timer_stop(&connection->mute_timer);
    connection->env->io->cancel(connection->env->io, &connection->receive_op);
    connection->env->io->cancel(connection->env->io, &connection->send_op);
    connection_advance_soon(connection);
}

static void connection_on_evicted(struct seat *seat) {
    connection_close(CONTAINER_OF(seat, struct connection, seat));
}

static void server_drop_slow_readers(struct server *server) {
    while (server->unsent_size > server->limits.unsent_size_max && server->readers.count > 1) {
        struct connection *slowest = LIST_FIRST(&server->readers, struct connection, reader_link);
        PROBE(server->env, "slow-reader-dropped");
        log_warn(server->env,
                 "Closing the connection from %s: unread replies exceed "
                 "klamm.queued.max.reply.bytes, and its %zu bytes have waited longest.",
                 slowest->peer.text, slowest->unsent_size);
        server->env->meters.refused_connections++;
        slowest->dropped_size = slowest->unsent_size;
        server->dropped_size += (int64_t)slowest->dropped_size;
        connection_close(slowest);
    }
}

/* A dropped reply is freed only when its send has been cancelled. Any number of requests may be due
 * before that, and each could make another. */
static bool server_is_clogged(const struct server *server) {
    return server->dropped_size > server->limits.unsent_size_max / 4;
}

static void server_unclog(struct server *server, size_t freed_size) {
    server->dropped_size -= (int64_t)freed_size;
    if (server_is_clogged(server)) return;
    LIST_FOR_EACH (struct connection, connection, &server->deferred, deferred_link) {
        list_remove(&connection->deferred_link);
        connection_advance_soon(connection);
    }
}

/* Requests */

static struct budget *connection_budget(const struct connection *connection, int key) {
    enum budget_name others = connection_is_clients(connection) ? BUDGET_CLIENTS : BUDGET_NODES;
    return &connection->server->budgets[key == API_PRODUCE ? BUDGET_PRODUCE : others];
}

static void exchange_account(struct exchange *exchange, size_t size) {
    struct connection *connection = exchange->connection;
    connection->queued_size += size - exchange->queued_size;
    if (exchange->ended)
        connection->replies_size += size - exchange->queued_size;
    else
        budget_add(exchange->budget, (int64_t)size - (int64_t)exchange->queued_size);
    exchange->queued_size = size;
}

static void exchange_free(struct exchange *exchange) {
    request_trace_left(&exchange->request);
    exchange_account(exchange, 0);
    list_remove(&exchange->link);
    writer_free(&exchange->request.reply);
    memory_free(exchange->connection->env, exchange);
}

static void connection_on_range_revoked(void *holder) {
    struct connection *connection = holder;
    PROBE(connection->env, "unsent-range-truncated");
    connection_close(connection);
}

static void exchange_on_placed(struct request *request) {
    struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    struct connection *connection = exchange->connection;
    request_trace_held(request);
    connection->unplaced = NULL;
    if (connection->inbox.start != connection->inbox.end) connection_advance_soon(connection);
}

static void connection_on_unmuted(struct timer *timer) {
    connection_advance(CONTAINER_OF(timer, struct connection, mute_timer));
}

static void exchange_on_ended(struct request *request) {
    struct exchange *exchange = CONTAINER_OF(request, struct exchange, request);
    struct connection *connection = exchange->connection;
    exchange_account(exchange, 0);
    exchange->ended = true;
    request_trace_ended(request);
    connection->unended--;
    connection->answered_ms = env_now_ms(connection->env);
    if (connection->unplaced == exchange) connection->unplaced = NULL;
    request_release(request);
    exchange_account(exchange, request->reply.size);
    connection_count_unsent(connection, false);
    server_drop_slow_readers(connection->server);

    FOR_EACH (splice, request->reply.splices) {
        splice->range->on_revoked = connection_on_range_revoked;
        splice->range->holder = connection;
        if (splice->range->revoked) connection_close(connection);
    }
    if (request->refused) connection_close(connection);
    if (request->is_last) connection->is_served = connection->input_ended = true;
    if (request->mute_ms > 0 && !connection->closing)
        timer_start(connection->env, &connection->mute_timer, request->mute_ms,
                    connection_on_unmuted);
    connection_advance_soon(connection);
}

static bool connection_may_start(const struct connection *connection, struct bytes frame) {
    const struct budget *budget = &connection->server->budgets[BUDGET_PRODUCE];
    if (timer_is_running(&connection->mute_timer)) return false;
    if (connection->exchanges.count == 0) return true;
    if (connection->unplaced != NULL || connection->exchanges.count >= CONNECTION_REQUESTS_MAX ||
        connection->queued_size > CONNECTION_QUEUED_SIZE_MAX || budget->used > budget->size_max)
        return false;
    return frame.size >= sizeof(int16_t) && load_u16(frame.data) == API_PRODUCE;
}

static void connection_dispatch(struct connection *connection, struct request *request) {
    if (connection->gate != NULL && !connection->gate->admit(connection->login, request)) return;
    const struct service *service = &connection->server->service;
    if (request_decode(request, service)) {
        service->handle(service->context, request);
    } else {
        request->refused = true;
        exchange_on_ended(request);
    }
}

static void connection_start_request(struct connection *connection, struct bytes frame) {
    struct exchange *exchange = MEMORY_NEW(connection->env, struct exchange);
    struct request *request = &exchange->request;
    request->env = connection->env;
    exchange->budget = connection_budget(connection, inbox_next_key(&connection->inbox));
    request->buffer = inbox_take(&connection->inbox, frame);
    claim_release(&connection->claim); /* A large buffer now counts as the request's. */
    request->frame = frame;
    request->listener = connection->listener;
    request->peer = &connection->peer;
    request->login = connection->login;
    request->age_max_ms = env_now_ms(connection->env) - connection->answered_ms;
    request->arena.env = request->reply.env = connection->env;
    request->on_ended = exchange_on_ended;
    request->on_placed = exchange_on_placed;

    exchange->connection = connection;
    exchange_account(exchange, frame.size);
    list_push(&connection->exchanges, &exchange->link);
    connection->unended++;
    connection->unplaced = exchange;

    request_trace_start(request, connection->server->observer, connection->next_received_us);
    connection->next_received_us = connection->received_us;
    connection_dispatch(connection, request);
    request_trace_returned(request);
}

static bool connection_defers(struct connection *connection) {
    if (!server_is_clogged(connection->server) || !connection_is_clients(connection)) return false;
    if (connection->deferred_link.list == NULL)
        list_push(&connection->server->deferred, &connection->deferred_link);
    return true;
}

/* Starts every request that may start now. */
static void connection_start_requests(struct connection *connection) {
    int64_t size_max = connection->server->limits.request_size_max;
    uint32_t size;
    struct bytes frame;
    while (!connection->closing && !connection->is_served &&
           inbox_next_size(&connection->inbox, &size)) {
        if (size > size_max) {
            log_warn(connection->env,
                     "Closing the connection from %s: it announced a request of %" PRIu32
                     " bytes, and socket.request.max.bytes is %" PRId64
                     ". Is it speaking TLS or HTTP to listener %s?",
                     connection->peer.text, size, size_max, connection->listener);
            connection_close(connection);
        } else if (connection->login != NULL && size > connection->login->request_size_max) {
            log_warn(connection->env,
                     "Closing the connection from %s: before it had authenticated, it announced a "
                     "request of %" PRIu32 " bytes, and sasl.server.max.receive.size is %" PRId64
                     ".",
                     connection->peer.text, size, connection->login->request_size_max);
            connection_close(connection);
        } else if (inbox_peek(&connection->inbox, &frame) &&
                   connection_may_start(connection, frame)) {
            if (connection_defers(connection)) return;
            connection_start_request(connection, frame);
        } else {
            return;
        }
    }
}

/* Only a request that waits alone is ever held for long. */
static void connection_abandon_request(struct connection *connection) {
    struct request *request = connection->unplaced != NULL ? &connection->unplaced->request : NULL;
    if (request == NULL || request->on_abandoned == NULL) return;
    void (*on_abandoned)(void *holder) = request->on_abandoned;
    request->on_abandoned = NULL;
    on_abandoned(request->holder);
}

/* Receiving */

static void connection_on_receive(struct io_op *op, struct io_result result) {
    struct connection *connection = CONTAINER_OF(op, struct connection, receive_op);
    if (result.status == STATUS_OK) {
        connection->received_us = env_now_us(connection->env);
        if (!inbox_peek(&connection->inbox, &(struct bytes){0}))
            connection->next_received_us = connection->received_us;
        connection->inbox.end += result.size;
        claim_note_arrival(&connection->claim, result.size);
        seat_use(&connection->seat);
        connection->active_ms = env_now_ms(connection->env);
    } else {
        /* What has arrived is still served: a producer with acks=0 may write and leave. */
        connection->input_ended = true;
    }
    connection_advance(connection);
}

static void connection_on_granted(struct claim *claim) {
    struct connection *connection = CONTAINER_OF(claim, struct connection, claim);
    connection->active_ms = env_now_ms(connection->env);
    inbox_move(&connection->inbox, connection->env, claim->size);
    connection_advance_soon(connection);
}

static void connection_on_stalled(struct claim *claim) {
    struct connection *connection = CONTAINER_OF(claim, struct connection, claim);
    struct bytes frame;
    if (inbox_peek(&connection->inbox, &frame) && !connection->send_op.pending) return;
    if (BUG(connection->env, "stalled-request-stays")) return;
    PROBE(connection->env, "half-sent-request-dropped");
    log_warn(connection->env,
             "Closing the connection from %s: its request has stalled after %zu bytes, and others "
             "wait for the memory (queued.max.request.bytes).",
             connection->peer.text, connection->inbox.end - connection->inbox.start);
    connection->env->meters.refused_connections++;
    connection_close(connection);
}

/* False while it has to wait. */
static bool connection_make_room(struct connection *connection) {
    struct inbox *inbox = &connection->inbox;
    struct claim *claim = &connection->claim;
    struct bytes frame;
    /* A receive behind a whole large frame would keep its buffer alive for as long as it took. */
    if (claim_is_waiting(claim) || (claim->budget != NULL && inbox_peek(inbox, &frame)))
        return false;
    int key = inbox_next_key(inbox);
    struct budget *budget =
        claim->budget != NULL ? claim->budget : connection_budget(connection, key);
    bool is_ample = key >= 0 && budget_is_ample(budget, INBOX_BELIEVED_SIZE);
    size_t capacity = inbox_plan(inbox, is_ample);
    if (capacity > INBOX_SHARED_SIZE) {
        /* Scarce memory is not for a request that could not start. */
        bool is_held_up =
            connection->exchanges.count > 0 || timer_is_running(&connection->mute_timer);
        if (!is_ample && is_held_up && claim->budget == NULL) return false;
        if (!claim_resize(claim, budget, capacity)) return false;
    }
    /* The tail of a large buffer must not keep it alive once its request has ended. */
    if (capacity == 0 && claim->budget == NULL && inbox_capacity(inbox) > INBOX_SHARED_SIZE)
        capacity = INBOX_SHARED_SIZE;
    if (capacity > 0) inbox_move(inbox, connection->env, capacity);
    return inbox_room(inbox) > 0;
}

static void connection_receive(struct connection *connection) {
    struct inbox *inbox = &connection->inbox;
    if (!connection_make_room(connection)) return;
    struct io_op *op = &connection->receive_op;
    op->read.data = inbox->buffer->data + inbox->end;
    op->read.size = inbox_room(inbox);
    env_submit(connection->env, op);
}

/* Sending */

static size_t exchange_part_count(const struct exchange *exchange) {
    return 2 * exchange->request.reply.splices.count + 1;
}

/* A reply is memory, a file range, memory, ... memory. Any of them may be empty. */
static struct io_part exchange_part(const struct exchange *exchange, size_t index) {
    const struct writer *reply = &exchange->request.reply;
    size_t splice = index / 2;
    if (index % 2 == 1) {
        const struct file_range *range = reply->splices.items[splice].range;
        return (struct io_part){.file = range->file,
                                .position = range->position,
                                .size = range->size,
                                .cold = range->cold};
    }
    size_t start = splice > 0 ? reply->splices.items[splice - 1].at : 0;
    size_t end = splice < reply->splices.count ? reply->splices.items[splice].at : reply->size;
    return (struct io_part){.data = start < end ? reply->data + start : NULL, .size = end - start};
}

/* Moves past `size` sent bytes, and frees every exchange at the front with none left to send. */
static void connection_consume(struct connection *connection, size_t size) {
    LIST_FOR_EACH (struct exchange, exchange, &connection->exchanges, link) {
        if (!exchange->ended) return;
        for (; exchange->part < exchange_part_count(exchange); exchange->part++) {
            size_t unsent = exchange_part(exchange, exchange->part).size - exchange->part_sent;
            if (size < unsent) {
                exchange->part_sent += size;
                return;
            }
            size -= unsent;
            exchange->part_sent = 0;
        }
        exchange_free(exchange);
    }
}

static void connection_on_send(struct io_op *op, struct io_result result) {
    struct connection *connection = CONTAINER_OF(op, struct connection, send_op);
    if (result.status == STATUS_OK) {
        connection_consume(connection, result.size);
        connection_count_unsent(connection, true);
        seat_use(&connection->seat);
        connection->active_ms = env_now_ms(connection->env);
    } else {
        connection_close(connection);
    }
    connection_advance(connection);
}

static void connection_send(struct connection *connection) {
    size_t count = 0;
    LIST_FOR_EACH (struct exchange, exchange, &connection->exchanges, link) {
        if (!exchange->ended || count == SEND_PARTS_MAX) break;
        size_t sent = exchange->part_sent;
        for (size_t i = exchange->part; i < exchange_part_count(exchange); i++, sent = 0) {
            struct io_part part = exchange_part(exchange, i);
            if (part.size == sent) continue;
            part.size -= sent;
            part.position += sent;
            if (part.data != NULL) part.data += sent;
            connection->parts[count++] = part;
            if (count == SEND_PARTS_MAX) break;
        }
    }
    if (count == 0) return;
    connection->send_op.send.count = count;
    env_submit(connection->env, &connection->send_op);
}

/* Lifetime */

static void connection_finish_closing(struct connection *connection) {
    if (connection->receive_op.pending || connection->send_op.pending) return;
    seat_free(&connection->seat);
    fs_close(connection->env, &connection->socket);
    inbox_free(&connection->inbox);
    LIST_FOR_EACH (struct exchange, exchange, &connection->exchanges, link)
        if (exchange->ended) exchange_free(exchange);
    server_unclog(connection->server, connection->dropped_size);
    connection->dropped_size = 0;
    if (connection->unended > 0 || connection->advance_op.pending) return;

    if (connection->gate != NULL) connection->gate->close(connection->login);
    list_remove(&connection->link);
    signal_raise(&connection->server->connection_freed);
    memory_free(connection->env, connection);
}

/* Does all that can be done now. May free the connection. */
static void connection_advance(struct connection *connection) {
    connection->advancing = true;
    size_t count;
    do {
        connection_start_requests(connection);
        if (connection->input_ended || connection->closing) connection_abandon_request(connection);
        /* A request that gets no reply leaves here, which may let another start. */
        count = connection->exchanges.count;
        connection_consume(connection, 0);
    } while (connection->exchanges.count < count);
    if (connection->input_ended && connection->exchanges.count == 0 &&
        !timer_is_running(&connection->mute_timer) && connection->deferred_link.list == NULL)
        connection_close(connection);
    connection->advancing = false;

    if (connection->closing) {
        connection_finish_closing(connection);
        return;
    }
    if (!connection->send_op.pending) connection_send(connection);
    if (!connection->receive_op.pending && !connection->input_ended) connection_receive(connection);
}

static void connection_on_idle_timer(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, idle_timer);
    int64_t idle_ms = env_now_ms(connection->env) - connection->active_ms;
    if (connection->unended > 0 || timer_is_running(&connection->mute_timer) ||
        claim_is_waiting(&connection->claim))
        idle_ms = 0;
    int64_t left_ms = connection->server->limits.idle_ms - idle_ms;
    if (left_ms > 0) {
        timer_start(connection->env, timer, left_ms, connection_on_idle_timer);
    } else {
        connection_close(connection);
    }
}

void connection_open(struct server *server, const char *listener, struct gate *gate,
                     struct entrance *entrance, io_handle socket) {
    struct env *env = server->env;
    struct connection *connection = MEMORY_NEW(env, struct connection);
    connection->server = server;
    connection->env = env;
    connection->listener = listener;
    connection->socket = socket;
    env->io->peer(env->io, socket, &connection->peer);
    connection->seat = (struct seat){.admission = server->admission,
                                     .entrance = entrance,
                                     .peer = &connection->peer,
                                     .evict = connection_on_evicted};
    if (entrance != NULL) seat_take(&connection->seat);
    connection->claim = (struct claim){connection_on_granted, connection_on_stalled};
    connection->gate = gate;
    if (gate != NULL) connection->login = gate->open(gate, socket);
    connection->receive_op =
        (struct io_op){.kind = IO_RECEIVE, .handle = socket, .done = connection_on_receive};
    connection->send_op = (struct io_op){.kind = IO_SEND,
                                         .handle = socket,
                                         .done = connection_on_send,
                                         .send.parts = connection->parts};
    list_push(&server->connections, &connection->link);

    connection->active_ms = connection->answered_ms = env_now_ms(env);
    timer_start(env, &connection->idle_timer, server->limits.idle_ms, connection_on_idle_timer);
    connection_receive(connection);
}

void connections_close(struct server *server) {
    LIST_FOR_EACH (struct connection, connection, &server->connections, link)
        connection_close(connection);
}
