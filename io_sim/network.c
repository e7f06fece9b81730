#include "io_sim/network.h"

#include <stdlib.h>

#include "io_sim/socket.h"

enum { EPHEMERAL_PORT_FIRST = 32768, EPHEMERAL_PORT_COUNT = 16384, CONNECT_RETRY_US = 1000000 };

static const struct latency loopback_latency = {.min_us = 5, .max_us = 50};

struct listener {
    struct list_link link;
    struct process *process;
    uint16_t port;
    struct list backlog;
};

struct network_settings *network_settings(struct world *world) {
    return &world->network;
}

void network_add_host(struct host *host) {
    size_t count = host->world->hosts.count;
    host->network_rng = rng_make(world_rng(host->world, host->name).state, "network");
    host->routes = must_allocate_zeroed(count * sizeof *host->routes);
    LIST_FOR_EACH (struct host, other, &host->world->hosts, link) {
        other->routes = must_resize(other->routes, count * sizeof *other->routes);
        other->routes[host->index] = (struct route){0};
    }
}

static int64_t network_travel_us(struct host *from, struct host *to) {
    const struct latency *latency = from == to ? &loopback_latency : &from->world->network.latency;
    return rng_latency_us(&from->network_rng, latency) + network_route(from, to)->delay_us;
}

int64_t network_arrival_us(struct host *from, struct host *to) {
    if (network_route(from, to)->blocked) return FOREVER;
    return from->world->now_us + network_travel_us(from, to);
}

bool network_answers(const struct host *from, const struct host *to) {
    return to->powered && !network_is_blocked(from, to) && !network_is_blocked(to, from);
}

/* Faults. */

static bool socket_joins(const struct socket *socket, const struct host *host,
                         const struct host *other) {
    if (other == NULL) return (socket->host == host) != (socket->remote == host);
    return (socket->host == host && socket->remote == other) ||
           (socket->host == other && socket->remote == host);
}

static void network_refresh(struct host *host, struct host *other) {
    LIST_FOR_EACH (struct socket, socket, &host->world->sockets, link)
        if (socket_joins(socket, host, other)) socket_refresh(socket);
}

void network_set_blocked(struct host *from, struct host *to, bool blocked) {
    if (network_route(from, to)->blocked == blocked) return;
    network_route(from, to)->blocked = blocked;
    network_refresh(from, to);
}

bool network_is_blocked(const struct host *from, const struct host *to) {
    return network_route(from, to)->blocked;
}

void network_set_delay(struct host *from, struct host *to, int64_t delay_ms) {
    assert(microseconds(delay_ms) < FOREVER / 8);
    network_route(from, to)->delay_us = microseconds(delay_ms);
}

void network_heal(struct world *world) {
    LIST_FOR_EACH (struct host, host, &world->hosts, link)
        memset(host->routes, 0, world->hosts.count * sizeof *host->routes);
    LIST_FOR_EACH (struct socket, socket, &world->sockets, link) socket_refresh(socket);
}

size_t network_reset(struct host *host, struct host *other) {
    size_t count = 0;
    LIST_FOR_EACH (struct socket, socket, &host->world->sockets, link) {
        if (socket->peer == NULL || !socket_joins(socket, host, other)) continue;
        socket_break(socket->peer);
        socket_break(socket);
        count++;
    }
    host->world->counters.reset_connections += count;
    return count;
}

void network_lose_power(struct host *host) {
    host->powered = false;
    LIST_FOR_EACH (struct socket, socket, &host->world->sockets, link)
        if (socket->remote == host && socket->host != host) socket_on_remote_power_loss(socket);
}

void network_restore_power(struct host *host) {
    host->powered = true;
    network_refresh(host, NULL);
}

/* Listening. */

static struct listener *host_find_listener(const struct host *host, uint16_t port) {
    LIST_FOR_EACH (struct listener, listener, &host->listeners, link)
        if (listener->port == port) return listener;
    return NULL;
}

static uint16_t host_take_port(struct host *host) {
    uint16_t port;
    do {
        port = (uint16_t)(EPHEMERAL_PORT_FIRST + host->ports_taken++ % EPHEMERAL_PORT_COUNT);
    } while (host_find_listener(host, port) != NULL);
    return port;
}

static bool flight_finish_with_handle(struct flight *flight, enum handle_kind kind, void *object) {
    flight->result.handle =
        process_add_handle(flight->process, (struct handle){.kind = kind, .object = object});
    return true;
}

static bool listen_attempt(struct flight *flight) {
    struct host *host = flight->process->host;
    uint16_t port = flight->op->address.port != 0 ? flight->op->address.port : host_take_port(host);
    if (host_find_listener(host, port) != NULL) return flight_finish(flight, STATUS_IN_USE, 0);

    struct listener *listener = MUST_NEW(struct listener);
    listener->process = flight->process;
    listener->port = port;
    list_push(&host->listeners, &listener->link);
    flight->result.size = port;
    return flight_finish_with_handle(flight, HANDLE_LISTENER, listener);
}

void network_begin_listen(struct flight *flight) {
    flight->attempt = listen_attempt;
    flight_wake(flight, network_soon_us(flight->process->host));
}

void listener_close(struct listener *listener, enum socket_end how) {
    LIST_FOR_EACH (struct socket, socket, &listener->backlog, backlog_link)
        socket_close(socket, how == SOCKET_CLOSE ? SOCKET_RESET : how);
    list_remove(&listener->link);
    free(listener);
}

static bool accept_attempt(struct flight *flight) {
    struct listener *listener = flight->object;
    struct socket *socket = LIST_POP(&listener->backlog, struct socket, backlog_link);
    return socket != NULL && flight_finish_with_handle(flight, HANDLE_SOCKET, socket);
}

void network_begin_accept(struct flight *flight) {
    struct listener *listener = flight->object;
    flight->attempt = accept_attempt;
    if (listener->backlog.count > 0) flight_wake(flight, network_soon_us(flight->process->host));
}

/* Connecting. */

static struct host *host_resolve(struct host *host, const char *name) {
    if (name == NULL) return NULL;
    if (strcmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0) return host;
    LIST_FOR_EACH (struct host, other, &host->world->hosts, link)
        if (strcmp(other->name, name) == 0) return other;
    return NULL;
}

/* Returns the caller's end of a new connection. */
static struct socket *listener_admit(struct listener *listener, struct host *caller) {
    struct host *host = listener->process->host;
    struct socket *near = socket_create(caller, host, listener->port);
    struct socket *far = socket_create(host, caller, host_take_port(caller));
    near->number = far->number = ++host->world->connections_made;
    near->is_caller = true;
    near->peer = far;
    far->peer = near;
    list_push(&listener->backlog, &far->backlog_link);
    LIST_FOR_EACH (struct flight, flight, &listener->process->flights, link)
        if (flight->object == listener) flight_wake(flight, network_soon_us(host));
    return near;
}

static bool connect_try_later(struct flight *flight) {
    struct world *world = flight->process->world;
    int64_t deadline_us =
        saturating_add(flight->started_us, microseconds(world->network.connect_timeout_ms));
    if (world->now_us >= deadline_us) return flight_finish(flight, STATUS_TIMED_OUT, 0);
    world->counters.held_connects++;
    flight_wake(flight, MIN(world->now_us + CONNECT_RETRY_US, deadline_us));
    return false;
}

static bool connect_attempt(struct flight *flight) {
    struct host *host = flight->process->host;
    struct host *remote = host_resolve(host, flight->op->address.host);
    if (remote == NULL) return flight_finish(flight, STATUS_UNREACHABLE, 0);
    if (!network_answers(host, remote)) return connect_try_later(flight);
    struct listener *listener = host_find_listener(remote, flight->op->address.port);
    if (listener == NULL) return flight_finish(flight, STATUS_REFUSED, 0);
    return flight_finish_with_handle(flight, HANDLE_SOCKET, listener_admit(listener, host));
}

void network_begin_connect(struct flight *flight) {
    struct host *host = flight->process->host;
    struct host *remote = host_resolve(host, flight->op->address.host);
    int64_t at_us = network_soon_us(host);
    if (remote != NULL) {
        at_us += network_travel_us(host, remote);
        at_us += network_travel_us(remote, host);
    }
    flight->attempt = connect_attempt;
    flight_wake(flight, at_us);
}
