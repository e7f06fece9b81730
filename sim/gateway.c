#include "sim/gateway.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LINK_BUFFER_SIZE = 64 * KIB,
    /* A caller that has stopped sending, and is still not through after this long, has given up. */
    CONNECT_PATIENCE_MS = 1000,
};

/* Each direction holds one buffer, and reads no more until that has been passed on. */
struct link {
    struct list_link in_gateway;
    struct io *io;
    struct name node;
    int socket; /* -1 once it is closing. */
    io_handle handle;
    int64_t began_ms;
    struct io_op connect, send, receive;
    struct io_part inward;
    struct bytes outward;
    uint8_t inward_buffer[LINK_BUFFER_SIZE], outward_buffer[LINK_BUFFER_SIZE];
};

static void link_free(struct link *link) {
    if (link->socket >= 0) close(link->socket);
    list_remove(&link->in_gateway);
    free(link);
}

/* Frees the link, at once or when it is called again for the last of its operations. */
static void link_close(struct link *link) {
    if (link->socket >= 0) close(link->socket);
    link->socket = -1;
    link->io->cancel(link->io, &link->connect);
    link->io->cancel(link->io, &link->send);
    link->io->cancel(link->io, &link->receive);
    if (link->connect.pending || link->send.pending || link->receive.pending) return;
    if (link->handle != IO_NO_HANDLE) link->io->close(link->io, link->handle);
    link_free(link);
}

static bool link_survives(struct link *link, struct io_result result) {
    bool survives = result.status == STATUS_OK && link->socket >= 0;
    if (!survives) link_close(link);
    return survives;
}

static bool error_is_transient(void) {
    return errno == EAGAIN || errno == EINTR;
}

/* From the broker to the application. */

static void link_on_receive(struct io_op *op, struct io_result result);

/* False if the link has been closed. */
static bool link_pass_outward(struct link *link) {
    ssize_t size = 0;
    if (link->outward.size > 0)
        size = send(link->socket, link->outward.data, link->outward.size, MSG_NOSIGNAL);
    if (size < 0 && !error_is_transient()) {
        link_close(link);
        return false;
    }
    link->outward = bytes_skip(link->outward, (size_t)MAX(size, 0));
    if (link->outward.size > 0) return true;
    link->receive = (struct io_op){link_on_receive, IO_RECEIVE, .handle = link->handle,
                                   .read = {link->outward_buffer, LINK_BUFFER_SIZE}};
    link->io->submit(link->io, &link->receive);
    return true;
}

static void link_on_receive(struct io_op *op, struct io_result result) {
    struct link *link = CONTAINER_OF(op, struct link, receive);
    if (!link_survives(link, result)) return;
    link->outward = bytes_make(link->outward_buffer, result.size);
    link_pass_outward(link);
}

/* From the application to the broker. */

static void link_on_send(struct io_op *op, struct io_result result);

static void link_pass_inward(struct link *link, const uint8_t *data, size_t size) {
    link->inward = (struct io_part){data, size};
    link->send =
        (struct io_op){link_on_send, IO_SEND, .handle = link->handle, .send = {&link->inward, 1}};
    if (size > 0) link->io->submit(link->io, &link->send);
}

static void link_on_send(struct io_op *op, struct io_result result) {
    struct link *link = CONTAINER_OF(op, struct link, send);
    if (link_survives(link, result))
        link_pass_inward(link, link->inward.data + result.size, link->inward.size - result.size);
}

static void link_on_ready(void *context, short events) {
    struct link *link = context;
    if ((events & POLLOUT) && !link_pass_outward(link)) return;
    if (events & POLLIN) {
        ssize_t size = recv(link->socket, link->inward_buffer, LINK_BUFFER_SIZE, 0);
        if (size > 0) link_pass_inward(link, link->inward_buffer, (size_t)size);
        if (size == 0 || (size < 0 && !error_is_transient())) link_close(link);
    } else if (events & (POLLERR | POLLHUP | POLLRDHUP)) {
        link_close(link);
    }
}

static void link_on_connect(struct io_op *op, struct io_result result) {
    struct link *link = CONTAINER_OF(op, struct link, connect);
    if (result.status == STATUS_OK) link->handle = result.handle;
    if (link_survives(link, result)) link_pass_outward(link);
}

static void door_on_ready(void *context, short events) {
    (void)events;
    const struct door *door = context;
    struct gateway *gateway = door->gateway;
    int caller = loopback_accept(door->listener);
    if (caller < 0) return;
    struct link *link = gateway->links.count < GATEWAY_LINKS_MAX ? calloc(1, sizeof *link) : NULL;
    if (link == NULL) {
        close(caller);
        return;
    }
    list_push(&gateway->links, &link->in_gateway);
    link->io = gateway->client->env.io;
    link->node = node_host_name(door->node_id);
    link->socket = caller;
    link->began_ms = link->io->now_ms(link->io);
    link->connect =
        (struct io_op){link_on_connect, IO_CONNECT, .address = {link->node.text, OUTSIDE_PORT}};
    link->io->submit(link->io, &link->connect);
}

bool gateway_add_door(struct gateway *gateway, int32_t node_id, uint16_t port) {
    int listener = loopback_listen(&port);
    if (listener < 0) return false;
    gateway->doors[gateway->door_count++] = (struct door){gateway, node_id, listener, port};
    return true;
}

void gateway_start(struct gateway *gateway, struct run *run) {
    gateway->client = client_create(run, NULL, "outside", sizeof *gateway->client);
}

void gateway_watch(struct gateway *gateway, struct loopback_round *round) {
    for (size_t i = 0; i < gateway->door_count; i++)
        loopback_watch(round, gateway->doors[i].listener, POLLIN, door_on_ready,
                       &gateway->doors[i]);
    LIST_FOR_EACH (struct link, link, &gateway->links, in_gateway) {
        short events = link->outward.size > 0 ? POLLOUT : 0;
        if (link->connect.pending) {
            if (link->io->now_ms(link->io) - link->began_ms > CONNECT_PATIENCE_MS)
                events = POLLRDHUP;
        } else if (!link->send.pending) {
            events |= POLLIN;
        }
        if (link->socket >= 0) loopback_watch(round, link->socket, events, link_on_ready, link);
    }
}

static void gateway_close_doors(struct gateway *gateway) {
    for (; gateway->door_count > 0; gateway->door_count--)
        close(gateway->doors[gateway->door_count - 1].listener);
}

void gateway_close(struct gateway *gateway) {
    LIST_FOR_EACH (struct link, link, &gateway->links, in_gateway) link_close(link);
    gateway_close_doors(gateway);
}

void gateway_free(struct gateway *gateway) {
    LIST_FOR_EACH (struct link, link, &gateway->links, in_gateway) link_free(link);
    gateway_close_doors(gateway);
}
