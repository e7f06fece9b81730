#include "io_sim/socket.h"

#include <stdio.h>
#include <stdlib.h>

/* Chunks with room for this much are pooled. */
enum { SMALL_CHUNK_SIZE = 512 };

/* Bytes on their way to a socket: its own `data`, or a range of a file that is read on receipt. */
struct chunk {
    struct list_link link;
    int64_t sent_us, arrival_us;
    size_t position, size; /* Of what is left, in `data` or the file. */
    struct inode *file;
    uint64_t file_rewrites;
    bool is_small;
    struct chunk *next_spare;
    uint8_t data[];
};

static struct chunk *chunk_push(struct socket *receiver, size_t size, struct inode *file,
                                int64_t arrival_us) {
    struct world *world = receiver->host->world;
    bool is_small = file != NULL || size <= SMALL_CHUNK_SIZE;
    struct chunk *chunk = world->spare_chunks;
    if (is_small && chunk != NULL) {
        world->spare_chunks = chunk->next_spare;
    } else {
        chunk = must_resize(NULL, sizeof *chunk + (is_small ? SMALL_CHUNK_SIZE : size));
    }
    *chunk = (struct chunk){.arrival_us = arrival_us, .size = size, .is_small = is_small};
    chunk->sent_us = world->now_us;
    if (file != NULL) {
        chunk->file = inode_ref(file);
        chunk->file_rewrites = file->contents.rewrites;
    }
    list_push(&receiver->chunks, &chunk->link);
    return chunk;
}

static void chunk_free(struct socket *receiver, struct chunk *chunk) {
    list_remove(&chunk->link);
    if (chunk->file != NULL) inode_unref(chunk->file);
    if (chunk->is_small) {
        chunk->next_spare = receiver->host->world->spare_chunks;
        receiver->host->world->spare_chunks = chunk;
    } else {
        free(chunk);
    }
}

void socket_free_spares(struct world *world) {
    for (struct chunk *chunk = world->spare_chunks, *next; chunk != NULL; chunk = next) {
        next = chunk->next_spare;
        free(chunk);
    }
}

/* What a truncation has taken from a range reads as zeros, as the rest of a cut page does. */
static void chunk_copy(struct world *world, const struct chunk *chunk, uint8_t *data, size_t size) {
    if (chunk->file == NULL) {
        memcpy(data, chunk->data + chunk->position, size);
        return;
    }
    const struct contents *contents = &chunk->file->contents;
    size_t start = MIN(chunk->position, contents->written.size);
    size_t present = MIN(size, contents->written.size - start);
    if (present > 0) memcpy(data, contents->written.data + start, present);
    if (present < size) memset(data + present, 0, size - present);
    world->counters.late_reads += contents->rewrites != chunk->file_rewrites;
}

static int64_t socket_now_us(const struct socket *socket) {
    return socket->host->world->now_us;
}

static bool socket_has_room(const struct socket *socket) {
    return socket->unacknowledged < socket->host->world->network.buffer_size;
}

static void socket_wake_receive(struct socket *socket) {
    if (socket->receive == NULL) return;
    const struct chunk *first = LIST_FIRST(&socket->chunks, struct chunk, link);
    int64_t end_us = MIN(socket->close.arrival_us, socket->reset.arrival_us);
    flight_wake(socket->receive, first != NULL ? first->arrival_us : end_us);
}

static void socket_wake_send(struct socket *socket) {
    if (socket->send == NULL) return;
    flight_wake(socket->send,
                socket_has_room(socket) ? network_soon_us(socket->host) : socket->reset.arrival_us);
}

struct socket *socket_create(struct host *host, struct host *remote, uint16_t remote_port) {
    struct socket *socket = MUST_NEW(struct socket);
    socket->host = host;
    socket->remote = remote;
    socket->remote_port = remote_port;
    socket->close.arrival_us = socket->reset.arrival_us = FOREVER;
    list_push(&host->world->sockets, &socket->link);
    return socket;
}

void socket_describe_peer(const struct socket *socket, struct io_peer *peer) {
    uint8_t *address = peer->address;
    uint32_t number = 0x0a000001 + (uint32_t)socket->remote->index;
    store_u32(address, socket->remote == socket->host ? 0x7f000001 : number);
    peer->address_size = 4;
    snprintf(peer->text, sizeof peer->text, "%u.%u.%u.%u:%u", address[0], address[1], address[2],
             address[3], socket->remote_port);
}

/* Receiving. */

static void socket_acknowledge(struct socket *socket, size_t size) {
    struct socket *peer = socket->peer;
    if (peer == NULL) return;
    if (network_route(socket->host, socket->remote)->blocked) {
        peer->unreported += size;
        return;
    }
    bool had_room = socket_has_room(peer);
    peer->unacknowledged -= size;
    if (!had_room) socket_wake_send(peer);
}

static size_t socket_take(struct socket *socket, uint8_t *data, size_t size) {
    size_t taken = 0;
    LIST_FOR_EACH (struct chunk, chunk, &socket->chunks, link) {
        if (taken == size || chunk->arrival_us > socket_now_us(socket)) break;
        size_t piece = MIN(size - taken, chunk->size);
        chunk_copy(socket->host->world, chunk, data + taken, piece);
        socket->taken_sent_us = chunk->sent_us;
        taken += piece;
        chunk->position += piece;
        chunk->size -= piece;
        if (chunk->size == 0) chunk_free(socket, chunk);
    }
    socket_acknowledge(socket, taken);
    return taken;
}

/* Sometimes less than `size`, but never 0. */
static size_t host_shorten(struct host *host, size_t size, uint32_t chance, uint64_t *counter) {
    if (size <= 1 || !rng_chance(&host->network_rng, chance)) return size;
    ++*counter;
    /* Cuts within a length prefix or a header are the awkward ones. */
    size_t bound = rng_chance(&host->network_rng, 25 * PERCENT) ? MIN(size, 16) : size;
    return 1 + rng_below(&host->network_rng, bound - 1);
}

static bool receive_attempt(struct flight *flight) {
    struct socket *socket = flight->object;
    struct world *world = socket->host->world;
    const struct chunk *first = LIST_FIRST(&socket->chunks, struct chunk, link);
    if (first != NULL && first->arrival_us <= world->now_us) {
        size_t whole = MIN(flight->op->read.size, first->size);
        size_t part = host_shorten(socket->host, whole, world->network.short_receive_chance,
                                   &world->counters.short_receives);
        size_t size = part < whole ? part : flight->op->read.size;
        return flight_finish(flight, STATUS_OK, socket_take(socket, flight->op->read.data, size));
    }
    if (first == NULL && socket->close.arrival_us <= world->now_us)
        return flight_finish(flight, STATUS_CLOSED, 0);
    if (first == NULL && socket->reset.arrival_us <= world->now_us)
        return flight_finish(flight, STATUS_RESET, 0);
    socket_wake_receive(socket);
    return false;
}

void socket_begin_receive(struct flight *flight) {
    struct socket *socket = flight->object;
    flight->attempt = receive_attempt;
    flight->seat = &socket->receive;
    socket->receive = flight;
    socket_wake_receive(socket);
}

/* Sending. */

static struct inode *part_file(struct process *process, const struct io_part *part) {
    return process_find_handle(process, part->file, HANDLE_FILE)->object;
}

/* How much of the send comes before the first byte that a file no longer has. */
static size_t send_available(const struct flight *flight) {
    size_t size = 0;
    for (size_t i = 0; i < flight->op->send.count; i++) {
        const struct io_part *part = &flight->op->send.parts[i];
        if (part->data == NULL && part->size > 0) {
            size_t file_size = part_file(flight->process, part)->contents.written.size;
            size_t present = file_size - MIN(part->position, file_size);
            if (present < part->size) return size + present;
        }
        size += part->size;
    }
    return size;
}

static void send_carry(const struct flight *flight, struct socket *receiver, size_t size) {
    struct world *world = receiver->host->world;
    int64_t arrival_us = network_arrival_us(receiver->remote, receiver->host);
    world->counters.held_sends += arrival_us == FOREVER;
    world->counters.delayed_sends += network_route(receiver->remote, receiver->host)->delay_us > 0;

    bool was_empty = receiver->chunks.count == 0;
    for (const struct io_part *part = flight->op->send.parts; size > 0; part++) {
        size_t piece = MIN(size, part->size);
        if (piece == 0) continue;
        if (part->data != NULL) {
            memcpy(chunk_push(receiver, piece, NULL, arrival_us)->data, part->data, piece);
        } else {
            struct inode *file = part_file(flight->process, part);
            chunk_push(receiver, piece, file, arrival_us)->position = part->position;
        }
        size -= piece;
    }
    if (was_empty) socket_wake_receive(receiver);
}

static bool send_attempt(struct flight *flight) {
    struct socket *socket = flight->object;
    struct world *world = socket->host->world;
    if (socket->reset.arrival_us <= world->now_us) return flight_finish(flight, STATUS_RESET, 0);
    if (!socket_has_room(socket)) {
        socket_wake_send(socket);
        return false;
    }
    size_t size = send_available(flight);
    if (size == 0) return flight_finish(flight, STATUS_IO_ERROR, 0);

    size_t room = world->network.buffer_size - socket->unacknowledged;
    world->counters.full_socket_buffers += size > room;
    size = host_shorten(socket->host, MIN(size, room), world->network.short_send_chance,
                        &world->counters.short_sends);
    socket->unacknowledged += size;
    if (socket->peer != NULL) {
        send_carry(flight, socket->peer, size);
    } else {
        socket->wants_answer = true;
        socket_refresh(socket);
    }
    return flight_finish(flight, STATUS_OK, size);
}

void socket_begin_send(struct flight *flight) {
    struct socket *socket = flight->object;
    flight->attempt = send_attempt;
    flight->seat = &socket->send;
    socket->send = flight;
    socket_wake_send(socket);
}

/* Faults and ends. */

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not see that a freed chunk has left its list

/* Holds back what a blocked link has not yet delivered, and sends again what an open one held. */
static void socket_reroute(struct socket *socket, int64_t *arrival_us) {
    if (*arrival_us <= socket_now_us(socket)) return;
    if (*arrival_us == FOREVER || network_route(socket->remote, socket->host)->blocked)
        *arrival_us = network_arrival_us(socket->remote, socket->host);
}

void socket_refresh(struct socket *socket) {
    if (socket->wants_answer && network_answers(socket->host, socket->remote))
        socket->reset.sent = true;
    LIST_FOR_EACH (struct chunk, chunk, &socket->chunks, link)
        socket_reroute(socket, &chunk->arrival_us);
    if (socket->close.sent) socket_reroute(socket, &socket->close.arrival_us);
    if (socket->reset.sent) socket_reroute(socket, &socket->reset.arrival_us);
    if (!network_route(socket->remote, socket->host)->blocked) {
        socket->unacknowledged -= socket->unreported;
        socket->unreported = 0;
    }
    socket_wake_receive(socket);
    socket_wake_send(socket);
}

/* Drops the first chunk that is still on its way, and all behind it. True if there was one. */
static bool socket_drop_travelling(struct socket *socket) {
    bool dropping = false;
    LIST_FOR_EACH (struct chunk, chunk, &socket->chunks, link) {
        dropping |= chunk->arrival_us > socket_now_us(socket);
        if (dropping) chunk_free(socket, chunk);
    }
    /* A clean close must not follow a stream with a piece missing. */
    if (dropping) socket->close = (struct notice){.arrival_us = FOREVER};
    return dropping;
}

void socket_break(struct socket *socket) {
    socket_drop_travelling(socket);
    socket->peer = NULL;
    socket->reset = (struct notice){.sent = true, .arrival_us = socket_now_us(socket)};
    socket_refresh(socket);
}

void socket_on_remote_power_loss(struct socket *socket) {
    struct world *world = socket->host->world;
    const struct notice none = {.arrival_us = FOREVER};
    socket_drop_travelling(socket);
    if (socket->close.arrival_us > world->now_us) socket->close = none;
    if (socket->reset.arrival_us > world->now_us) socket->reset = none;

    /* What has arrived no longer depends on the sender's page cache. */
    for (size_t left = socket->chunks.count; left > 0; left--) {
        struct chunk *old = LIST_FIRST(&socket->chunks, struct chunk, link);
        struct chunk *copy = chunk_push(socket, old->size, NULL, old->arrival_us);
        chunk_copy(world, old, copy->data, old->size);
        chunk_free(socket, old);
    }
    world->counters.half_open_connections += socket->peer != NULL;
    socket_refresh(socket);
}

void socket_close(struct socket *socket, enum socket_end how) {
    struct socket *peer = socket->peer;
    bool was_expecting = socket_drop_travelling(socket);
    /* As on Linux, closing with bytes unread is a reset. */
    if (how == SOCKET_CLOSE && socket->chunks.count > 0) how = SOCKET_RESET;
    if (peer != NULL) {
        peer->peer = NULL;
        peer->wants_answer = was_expecting || !socket_has_room(peer);
        peer->close.sent = how == SOCKET_CLOSE;
        peer->reset.sent = how == SOCKET_RESET;
        if (how == SOCKET_RESET && rng_chance(&socket->host->network_rng, 50 * PERCENT))
            socket_drop_travelling(peer);
        socket_refresh(peer);
    }
    LIST_FOR_EACH (struct chunk, chunk, &socket->chunks, link) chunk_free(socket, chunk);
    list_remove(&socket->backlog_link);
    list_remove(&socket->link);
    free(socket);
}

// NOLINTEND(clang-analyzer-unix.Malloc)
