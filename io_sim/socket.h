/* socket.h: the inside of simulated TCP. socket.c carries the bytes of a connection; network.c
 * makes connections and breaks them.
 *
 * What is sent goes straight into the receiver's list, stamped with the time at which it arrives,
 * so that a delivery costs no event of its own. FOREVER stands for "held back by a blocked link".
 */
#pragma once

#include "io_sim/internal.h"

/* The peer's close or reset, which follows its bytes. */
struct notice {
    bool sent;
    int64_t arrival_us; /* FOREVER unless sent. */
};

struct socket {
    struct list_link link;
    struct list_link backlog_link; /* Until it is accepted. */
    struct host *host, *remote;
    uint16_t remote_port;
    uint64_t number; /* Of the connection. */
    bool is_caller;
    int64_t taken_sent_us;
    struct socket *peer; /* NULL once that end is gone. */
    struct flight *receive, *send;

    struct list chunks;
    struct notice close, reset;

    size_t unacknowledged; /* Takes up the buffer. */
    size_t unreported;     /* The part of it that was received behind a blocked link. */
    bool wants_answer;     /* It has sent to an end that is gone, whose host owes it a reset. */
};

enum socket_end { SOCKET_CLOSE, SOCKET_RESET, SOCKET_VANISH };

/* socket.c */

struct socket *socket_create(struct host *host, struct host *remote, uint16_t remote_port);
void socket_begin_receive(struct flight *flight);
void socket_begin_send(struct flight *flight);
void socket_close(struct socket *socket, enum socket_end how);
void socket_describe_peer(const struct socket *socket, struct io_peer *peer);
/* Catches up with a change to the links, or to the power of the remote host. */
void socket_refresh(struct socket *socket);
void socket_break(struct socket *socket);
void socket_on_remote_power_loss(struct socket *socket);
void socket_free_spares(struct world *world);

/* network.c */

struct listener;

void network_add_host(struct host *host);
/* When something sent now arrives. */
int64_t network_arrival_us(struct host *from, struct host *to);
/* Whether `from` can send to `to` and hear back. */
bool network_answers(const struct host *from, const struct host *to);
void network_lose_power(struct host *host);
void network_restore_power(struct host *host);
void network_begin_listen(struct flight *flight);
void network_begin_accept(struct flight *flight);
void network_begin_connect(struct flight *flight);
void listener_close(struct listener *listener, enum socket_end how);

static inline struct route *network_route(const struct host *from, const struct host *to) {
    return &from->routes[to->index];
}

/* When a call that need not wait completes. */
static inline int64_t network_soon_us(struct host *host) {
    return host->world->now_us + rng_between(&host->network_rng, 1, 20);
}
