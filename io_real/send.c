/* Decides where each plain send is made. A large or cold one goes to a worker. A small one costs
 * less than a hand-over, but a busy loop has many at once, and those share one as a bundle. */
#include <stdlib.h>

#include "io_real/internal.h"
#include "io_real/transmit.h"

enum { BUNDLE_SENDS_MIN = 24 };

/* Sends that one worker makes, one after the other. */
struct bundle {
    struct chore chore;
    struct real *real;
    size_t count;
    struct away_send {
        struct descriptor *socket;
        const struct io_op *op;
        struct transmission transmission;
    } sends[];
};

size_t send_size(const struct io_op *op) {
    size_t size = 0;
    for (size_t i = 0; i < op->send.count; i++) size += op->send.parts[i].size;
    return size;
}

bool send_needs_disk(const struct real *real, const struct io_op *op) {
    for (const struct io_part *part = op->send.parts; part < op->send.parts + op->send.count;
         part++)
        if (part->data == NULL && part->size > 0 && !files_range_is_cached(real, part)) return true;
    return false;
}

static bool send_is_from_memory(const struct io_op *op) {
    for (size_t i = 0; i < op->send.count; i++)
        if (op->send.parts[i].data == NULL) return false;
    return true;
}

/* `writable` was cleared before the attempt, so that an edge during it is not lost. */
static void send_conclude(struct real *real, struct descriptor *socket,
                          struct transmission transmission) {
    struct io_op *op = socket->sender;
    socket->sender_is_away = false;
    socket->writable |= !transmission.blocked;
    if (transmission.size > 0) {
        /* A failure behind some progress comes up again in the next send. */
        real_complete(real, op, (struct io_result){.size = transmission.size});
    } else if (socket->sender_is_cancelled) {
        real_fail(real, op, STATUS_CANCELLED);
    } else if (!transmission.blocked) {
        real_fail(real, op, transmission.status);
    } else {
        return;
    }
    socket->sender = NULL;
}

static void send_here(struct real *real, struct descriptor *socket) {
    const struct io_op *op = socket->sender;
    send_conclude(
        real, socket,
        transmit(socket->number, op->send.parts, op->send.count, real->stage, STAGE_SIZE));
}

static void bundle_run(struct chore *chore, struct io_scratch *scratch) {
    (void)scratch;
    struct bundle *bundle = CONTAINER_OF(chore, struct bundle, chore);
    for (struct away_send *send = bundle->sends; send < bundle->sends + bundle->count; send++) {
        const struct io_op *op = send->op;
        send->transmission =
            transmit(handle_number(op->handle), op->send.parts, op->send.count, NULL, 0);
    }
}

static void bundle_finish(struct chore *chore) {
    struct bundle *bundle = CONTAINER_OF(chore, struct bundle, chore);
    struct real *real = bundle->real;
    for (struct away_send *send = bundle->sends; send < bundle->sends + bundle->count; send++) {
        send_conclude(real, send->socket, send->transmission);
        send_serve(real, send->socket);
    }
    free(bundle);
}

static void send_away(struct real *real, struct pool *pool, struct descriptor *const *sockets,
                      size_t count) {
    struct bundle *bundle = checked_resize(NULL, sizeof *bundle + count * sizeof *bundle->sends);
    *bundle = (struct bundle){{.run = bundle_run, .finish = bundle_finish}, real, count};
    for (size_t i = 0; i < count; i++) {
        bundle->sends[i] = (struct away_send){sockets[i], sockets[i]->sender};
        sockets[i]->sender_is_away = true;
    }
    pool_add(pool, &bundle->chore);
}

/* While every network thread is busy, the core thread takes its share. Even there, sends cost less
 * in a row than between other work. */
void send_release_held(struct real *real) {
    struct pool *network = &real->pools[POOL_NETWORK];
    if (real->held_count >= BUNDLE_SENDS_MIN && pool_has_room(network)) {
        send_away(real, network, real->held, real->held_count);
    } else {
        for (size_t i = 0; i < real->held_count; i++) send_here(real, real->held[i]);
    }
    real->held_count = 0;
}

void send_serve(struct real *real, struct descriptor *socket) {
    const struct io_op *op = socket->sender;
    if (op == NULL || !socket->writable || socket->sender_is_away) return;
    socket->writable = false;
    bool is_large = send_size(op) >= LARGE_SIZE;
    if (send_needs_disk(real, op)) {
        send_away(real, &real->pools[op->lane], &socket, 1);
    } else if (is_large && real->has_spare_cores) {
        send_away(real, &real->pools[POOL_NETWORK], &socket, 1);
    } else if (is_large || !send_is_from_memory(op)) {
        send_here(real, socket);
    } else {
        socket->sender_is_away = true;
        real->held[real->held_count++] = socket;
        if (real->held_count == BUNDLE_SENDS_MAX) send_release_held(real);
    }
}
