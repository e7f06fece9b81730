/* Listens and connects: resolves a name, then tries its addresses in turn. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "io_real/internal.h"

/* An idle connection to a host that has lost power ends after about two minutes. */
enum { KEEP_ALIVE_IDLE_S = 60, KEEP_ALIVE_INTERVAL_S = 10, KEEP_ALIVE_PROBES = 6 };

/* getaddrinfo cannot be interrupted, so a dial borrows nothing and can outlive its op. */
struct dial {
    struct chore chore;
    struct list_link link;
    struct real *real;
    struct io_op *op;
    atomic_bool abandoned;
    bool listens;

    struct addrinfo *addresses, *next_address;
    struct descriptor *socket; /* Connecting. NULL while the name is being resolved. */
    enum status status;        /* Of the last address tried. */
    char port[8];
    char host[];
};

static bool dial_resolve(struct dial *dial, int flags) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
                             .ai_flags = flags | AI_NUMERICSERV | (dial->listens ? AI_PASSIVE : 0)};
    const char *host = dial->host[0] == '\0' && dial->listens ? NULL : dial->host;
    struct addrinfo *addresses = NULL;
    if (getaddrinfo(host, dial->port, &hints, &addresses) != 0) return false;
    dial->addresses = dial->next_address = addresses;
    return true;
}

static void dial_free(struct dial *dial) {
    if (dial->addresses != NULL) freeaddrinfo(dial->addresses);
    list_remove(&dial->link);
    free(dial);
}

static void dial_end(struct dial *dial, struct io_result result) {
    real_complete(dial->real, dial->op, result);
    dial_free(dial);
}

static void socket_set(int number, int level, int option, int value) {
    setsockopt(number, level, option, &value, sizeof value);
}

/* Accepted sockets inherit these options from their listener. */
static int socket_open(const struct addrinfo *address) {
    int number = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (number < 0) return number;
    socket_set(number, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_set(number, SOL_SOCKET, SO_KEEPALIVE, 1);
    socket_set(number, IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_IDLE_S);
    socket_set(number, IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_INTERVAL_S);
    socket_set(number, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVE_PROBES);
    return number;
}

/* Registers a socket whose set-up went well; otherwise closes it and notes errno. */
static struct descriptor *dial_adopt(struct dial *dial, int number, bool went_well) {
    struct descriptor *socket = went_well ? real_add_socket(dial->real, number) : NULL;
    if (socket == NULL) dial->status = status_of_errno(errno);
    if (!went_well && number >= 0) close(number);
    return socket;
}

/* Listening. */

static bool socket_listen(int number, const struct addrinfo *address, uint16_t *port) {
    socket_set(number, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->ai_family == AF_INET6) socket_set(number, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    struct sockaddr_in6 bound = {0}; /* The port is at the same offset in both families. */
    socklen_t size = sizeof bound;
    if (bind(number, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(number, SOMAXCONN) != 0 ||
        getsockname(number, (struct sockaddr *)&bound, &size) != 0)
        return false;
    *port = ntohs(bound.sin6_port);
    return true;
}

/* As in Java, a name prefers IPv4, and no name is one IPv6 socket for both families. Only an
 * address that this machine lacks is passed over: a port in use is an error. */
static void dial_listen(struct dial *dial) {
    int preferred = dial->host[0] == '\0' ? AF_INET6 : AF_INET;
    for (int pass = 0; pass < 2; pass++) {
        for (struct addrinfo *at = dial->addresses; at != NULL; at = at->ai_next) {
            if ((at->ai_family == preferred) != (pass == 0) || dial->status != STATUS_UNREACHABLE)
                continue;
            uint16_t port = 0;
            int number = socket_open(at);
            if (dial_adopt(dial, number, number >= 0 && socket_listen(number, at, &port)) == NULL)
                continue;
            dial_end(dial, (struct io_result){.handle = handle_of(number), .size = port});
            return;
        }
    }
    dial_end(dial, (struct io_result){.status = dial->status});
}

/* Connecting. */

static void dial_connect_next(struct dial *dial) {
    while (dial->next_address != NULL) {
        const struct addrinfo *address = dial->next_address;
        dial->next_address = address->ai_next;
        int number = socket_open(address);
        bool started =
            number >= 0 &&
            (connect(number, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS);
        dial->socket = dial_adopt(dial, number, started);
        if (dial->socket == NULL) continue;
        dial->socket->dial = dial;
        memcpy(&dial->socket->peer, address->ai_addr, address->ai_addrlen);
        return;
    }
    dial_end(dial, (struct io_result){.status = dial->status});
}

/* With nothing listening on a local port in the ephemeral range, TCP can pick that very port for
 * the caller, and so take it from the node that is about to start there. */
static bool socket_met_itself(const struct descriptor *socket) {
    struct sockaddr_storage own;
    socklen_t size = sizeof own;
    return getsockname(socket->number, (struct sockaddr *)&own, &size) == 0 &&
           memcmp(&own, &socket->peer, size) == 0;
}

void dial_on_events(struct dial *dial, uint32_t events) {
    if ((events & (EPOLLOUT | EPOLLERR | EPOLLHUP)) == 0) return;
    struct descriptor *socket = dial->socket;
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(socket->number, SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
    if (error == 0 && socket_met_itself(socket)) error = ECONNREFUSED;
    if (error == 0) {
        socket->dial = NULL;
        dial_end(dial, (struct io_result){.handle = handle_of(socket->number)});
        return;
    }
    dial->status = status_of_errno(error);
    real_remove_descriptor(dial->real, socket, true);
    dial_connect_next(dial);
}

/* Both. */

static void dial_run_lookup(struct chore *chore, struct io_scratch *scratch) {
    (void)scratch;
    struct dial *dial = CONTAINER_OF(chore, struct dial, chore);
    if (!dial->abandoned) dial_resolve(dial, 0);
}

static void dial_proceed(struct chore *chore) {
    struct dial *dial = CONTAINER_OF(chore, struct dial, chore);
    if (dial->abandoned) {
        dial_free(dial);
    } else if (dial->listens) {
        dial_listen(dial);
    } else {
        dial_connect_next(dial);
    }
}

void dial_submit(struct real *real, struct io_op *op) {
    const char *host = op->address.host != NULL ? op->address.host : "";
    struct dial *dial = checked_zeroed(sizeof *dial + strlen(host) + 1);
    dial->chore = (struct chore){.run = dial_run_lookup, .finish = dial_proceed};
    dial->real = real;
    dial->op = op;
    dial->listens = op->kind == IO_LISTEN;
    dial->status = STATUS_UNREACHABLE;
    memcpy(dial->host, host, strlen(host) + 1);
    snprintf(dial->port, sizeof dial->port, "%u", op->address.port);
    list_push(&real->dials, &dial->link);
    op->backend.pointer = dial;
    if (dial_resolve(dial, AI_NUMERICHOST) || host[0] == '\0') {
        dial_proceed(&dial->chore);
    } else {
        pool_add(&real->pools[POOL_NAMES], &dial->chore);
    }
}

static void dial_abandon(struct dial *dial) {
    dial->abandoned = true;
    if (dial->socket == NULL) return;
    real_remove_descriptor(dial->real, dial->socket, true);
    dial_free(dial);
}

void dial_cancel(struct io_op *op) {
    struct dial *dial = op->backend.pointer;
    real_fail(dial->real, op, STATUS_CANCELLED);
    dial_abandon(dial);
}

void dial_abandon_all(struct real *real) {
    LIST_FOR_EACH (struct dial, dial, &real->dials, link) dial_abandon(dial);
}
