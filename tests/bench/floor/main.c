/* klamm-floor: the sockets and the event loop of floor.h. Prints one line when it is ready. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "floor.h"
#include "tests/bench/load/kafka.h"

enum { READ_MIN_BYTES = 64 << 10, EVENTS_MAX = 256, DIAL_PAUSE_US = 1000, DIAL_ATTEMPTS = 30000 };

static struct floor the_floor;
static int epoll;

static struct sockaddr_in loopback(const char *port) {
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)number_parse("a port", port, 1, 65535)),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void watch(int fd, uint32_t events) {
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}) != 0)
        fail("epoll_ctl: %s", strerror(errno));
}

static struct connection *adopt(int fd, uint32_t events) {
    if (fd < 0 || fd >= FLOOR_SOCKETS_MAX) fail("cannot take another connection");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    watch(fd, events);
    if (fd >= the_floor.socket_limit) the_floor.socket_limit = fd + 1;
    the_floor.connections[fd].socket = fd;
    return &the_floor.connections[fd];
}

static int listen_on(const char *port) {
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0)
        fail("cannot listen on port %s: %s", port, strerror(errno));
    watch(fd, EPOLLIN);
    return fd;
}

/* The floors of a cluster start together, so a follower may not be listening yet. */
static void add_follower(const char *port) {
    struct sockaddr_in address = loopback(port);
    for (int attempt = 0; attempt < DIAL_ATTEMPTS; attempt++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0) {
            struct connection *follower = adopt(fd, EPOLLIN | EPOLLOUT | EPOLLET);
            follower->is_follower = true;
            the_floor.followers[the_floor.follower_count++] = follower;
            return;
        }
        close(fd);
        usleep(DIAL_PAUSE_US);
    }
    fail("no follower listens on port %s", port);
}

static void hang_up(struct connection *connection) {
    if (connection->is_follower) fail("a follower has gone");
    SSL_free(connection->tls);
    close(connection->socket);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    buffer_free(&connection->waiting_fetch);
    connection->socket = 0;
}

/* With its size field, or 0 if that has not arrived. */
static size_t frame_bytes(const uint8_t *data, size_t size) {
    if (size < FRAME_SIZE_BYTES) return 0;
    size_t claimed = (size_t)int_load(data, FRAME_SIZE_BYTES);
    if (claimed > FRAME_MAX_BYTES) fail("a frame claims to have %zu bytes", claimed);
    return FRAME_SIZE_BYTES + claimed;
}

/* Stops at the size field that follows a large frame, so that the frame is written while it is in
 * the processor's cache, and next to nothing is moved. Returns whether more may be there. */
static bool receive(struct connection *from) {
    struct buffer *input = &from->input;
    size_t goal = frame_bytes(input->data, input->size) + FRAME_SIZE_BYTES;
    if (goal < READ_MIN_BYTES) goal = READ_MIN_BYTES;
    buffer_reserve(input, goal);
    uint8_t *end = input->data + input->size;
    ssize_t got = from->tls != NULL ? tls_receive(from->tls, end, goal - input->size)
                                    : recv(from->socket, end, goal - input->size, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN)) hang_up(from);
    if (got <= 0) return false;
    input->size += (size_t)got;
    bool filled = input->size == goal;

    size_t used = 0;
    for (;;) {
        size_t size = frame_bytes(input->data + used, input->size - used);
        if (size == 0 || size > input->size - used) break;
        floor_on_frame(&the_floor, from, input->data + used, size);
        used += size;
    }
    buffer_drop(input, used);
    return filled;
}

static struct connection *accept_client(int listener) {
    struct connection *client = adopt(accept(listener, NULL, NULL), EPOLLIN);
    client->tls = the_floor.tls != NULL ? tls_accept(the_floor.tls, client->socket) : NULL;
    return client;
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > 4 + PLAN_BROKERS_MAX) {
        fputs("usage: klamm-floor EMPTY_DIRECTORY plain|sync|tls PORT [FOLLOWER_PORT]...\n"
              "With sync, a write is acknowledged once every copy is synced.\n"
              "With tls, clients speak TLS, and there are no followers.\n",
              stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    the_floor.store.directory = argv[1];
    the_floor.syncs = strcmp(argv[2], "sync") == 0;
    the_floor.tls = strcmp(argv[2], "tls") == 0 ? tls_context_make() : NULL;
    epoll = epoll_create1(0);
    int listener = listen_on(argv[3]);
    for (int i = 4; i < argc; i++) add_follower(argv[i]);
    puts("ready");
    fflush(stdout);

    for (;;) {
        struct epoll_event events[EVENTS_MAX];
        int ready = epoll_wait(epoll, events, EVENTS_MAX, -1);
        for (int i = 0; i < ready; i++) {
            int fd = events[i].data.fd;
            /* A handshake may read past its end, and epoll would not tell of those bytes. */
            struct connection *from =
                fd == listener ? accept_client(listener) : &the_floor.connections[fd];
            while (receive(from)) continue;
        }
        floor_end_turn(&the_floor);
    }
}
