#include "link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SIZE_BYTES = 4,
    CORRELATION_ID_AT = 8,
    INPUT_MIN_BYTES = 4096,
    REPLY_MAX_BYTES = 64 << 20,
    EVENTS_MAX = 256,
    SILENCE_MAX_MS = 60000,
};

struct loop {
    int epoll;
    int64_t in_flight;
    const struct driver *driver;
};

static int connect_to(uint16_t port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int on = 1;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        fail("cannot connect to 127.0.0.1:%u: %s", port, strerror(errno));
    return fd;
}

struct link *links_open(uint32_t count, uint32_t partition_count, uint16_t port) {
    struct link *links = calloc(count, sizeof *links);
    if (links == NULL) fail("out of memory");
    for (uint32_t i = 0; i < count; i++) {
        links[i].index = i;
        links[i].partition = i % partition_count;
        links[i].socket = connect_to(port);
        buffer_reserve(&links[i].input, INPUT_MIN_BYTES);
    }
    return links;
}

void links_close(struct link *links, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        close(links[i].socket);
        buffer_free(&links[i].request);
        buffer_free(&links[i].input);
    }
    free(links);
}

void link_begin_request(struct link *link, int16_t api_key, int16_t version) {
    buffer_put_int(&link->request, SIZE_BYTES, 0);
    buffer_put_int(&link->request, 2, api_key);
    buffer_put_int(&link->request, 2, version);
    buffer_put_int(&link->request, 4, 0); /* correlation id */
    buffer_put_string(&link->request, "klamm-load");
}

static void watch(const struct loop *loop, struct link *link, int operation) {
    struct epoll_event event = {link->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN, {.ptr = link}};
    if (epoll_ctl(loop->epoll, operation, link->socket, &event) != 0)
        fail("epoll_ctl: %s", strerror(errno));
}

static bool start_request(struct loop *loop, struct link *link) {
    const struct driver *driver = loop->driver;
    if (link->requests - link->replies >= driver->max_in_flight) return false;
    if (!driver->prepare(driver->context, link)) return false;
    int_store(link->request.data, SIZE_BYTES, (int64_t)link->request.size - SIZE_BYTES);
    int_store(link->request.data + CORRELATION_ID_AT, 4, link->requests++);
    link->unsent_bytes = link->request.size;
    loop->in_flight++;
    return true;
}

static void send_more(struct loop *loop, struct link *link) {
    while (link->unsent_bytes > 0 || start_request(loop, link)) {
        const uint8_t *rest = link->request.data + link->request.size - link->unsent_bytes;
        ssize_t sent = send(link->socket, rest, link->unsent_bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN) fail("send: %s", strerror(errno));
        if (sent > 0) link->unsent_bytes -= (size_t)sent;
        if (link->unsent_bytes > 0) break;
    }
    if (link->awaits_room != (link->unsent_bytes > 0)) {
        link->awaits_room = !link->awaits_room;
        watch(loop, link, EPOLL_CTL_MOD);
    }
}

static void deliver(struct loop *loop, struct link *link, struct reader reply) {
    if (link->replies == link->requests || reader_int(&reply, 4) != (int32_t)link->replies)
        fail("a reply does not answer the oldest request of its connection");
    loop->driver->on_reply(loop->driver->context, link, reply);
    link->replies++;
    loop->in_flight--;
}

static void receive_more(struct loop *loop, struct link *link) {
    struct buffer *input = &link->input;
    ssize_t got =
        recv(link->socket, input->data + input->size, input->capacity - input->size, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) return;
    if (got <= 0) fail("receive: %s", got == 0 ? "the broker hung up" : strerror(errno));
    input->size += (size_t)got;

    struct reader unread = {input->data, input->size};
    size_t size = 0;
    while (unread.size >= SIZE_BYTES) {
        size = (size_t)int_load(unread.data, SIZE_BYTES);
        if (size > REPLY_MAX_BYTES) fail("a reply claims to have %zu bytes", size);
        if (unread.size < SIZE_BYTES + size) break;
        reader_take(&unread, SIZE_BYTES);
        deliver(loop, link, (struct reader){reader_take(&unread, size), size});
    }
    if (unread.data != input->data) memmove(input->data, unread.data, unread.size);
    input->size = unread.size;
    buffer_reserve(input, SIZE_BYTES + size);
}

void links_run(struct link *links, uint32_t count, const struct driver *driver) {
    struct loop loop = {.epoll = epoll_create1(0), .driver = driver};
    if (loop.epoll < 0) fail("epoll_create1: %s", strerror(errno));
    for (uint32_t i = 0; i < count; i++) {
        watch(&loop, &links[i], EPOLL_CTL_ADD);
        send_more(&loop, &links[i]);
    }
    while (loop.in_flight > 0) {
        struct epoll_event events[EVENTS_MAX];
        int ready = epoll_wait(loop.epoll, events, EVENTS_MAX, SILENCE_MAX_MS);
        if (ready == 0) fail("the broker has been silent for %d ms", SILENCE_MAX_MS);
        if (ready < 0 && errno != EINTR) fail("epoll_wait: %s", strerror(errno));
        for (int i = 0; i < ready; i++) {
            if (events[i].events != EPOLLOUT) receive_more(&loop, events[i].data.ptr);
            send_more(&loop, events[i].data.ptr);
        }
    }
    close(loop.epoll);
}
