#include "link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kafka.h"

enum {
    CORRELATION_ID_AT = 8,
    INPUT_MIN_BYTES = 4096,
    EVENTS_MAX = 256,
    SILENCE_MAX_MS = 60000,
};

void link_open(struct link *link, const struct plan *plan, int64_t index, int64_t broker) {
    *link = (struct link){.index = index, .channel = channel_open(plan->ports[broker], plan->tls)};
    buffer_reserve(&link->input, INPUT_MIN_BYTES);
}

void link_close(struct link *link) {
    channel_close(&link->channel);
    buffer_free(&link->request);
    buffer_free(&link->input);
    buffer_free(&link->kept_reply);
}

struct link *links_open(const struct plan *plan, int64_t count) {
    struct link *links = allocate((size_t)count, sizeof *links);
    for (int64_t i = 0; i < count; i++) link_open(&links[i], plan, i, i % plan->brokers);
    return links;
}

void links_close(struct link *links, int64_t count) {
    for (int64_t i = 0; i < count; i++) link_close(&links[i]);
    free(links);
}

void link_begin_request(struct link *link, int16_t api_key, int16_t version) {
    link->request.size = 0;
    buffer_put_int(&link->request, FRAME_SIZE_BYTES, 0);
    buffer_put_int(&link->request, 2, api_key);
    buffer_put_int(&link->request, 2, version);
    buffer_put_int(&link->request, 4, 0); /* correlation id */
    buffer_put_string(&link->request, "klamm-load");
}

static void watch(const struct loop *loop, struct link *link, int operation) {
    struct epoll_event event = {link->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN, {.ptr = link}};
    if (epoll_ctl(loop->epoll, operation, link->channel.socket, &event) != 0)
        fail("epoll_ctl: %s", strerror(errno));
}

static bool start_request(struct loop *loop, struct link *link) {
    const struct driver *driver = link->driver;
    if (link->requests - link->replies >= driver->max_in_flight) return false;
    if (!driver->prepare(driver->context, link)) return false;
    int_store(link->request.data, FRAME_SIZE_BYTES, (int64_t)link->request.size - FRAME_SIZE_BYTES);
    int_store(link->request.data + CORRELATION_ID_AT, 4, link->requests++);
    link->unsent_bytes = link->request.size;
    loop->in_flight++;
    return true;
}

void loop_offer(struct loop *loop, struct link *link) {
    while (link->unsent_bytes > 0 || start_request(loop, link)) {
        const uint8_t *rest = link->request.data + link->request.size - link->unsent_bytes;
        link->unsent_bytes -= channel_send(&link->channel, rest, link->unsent_bytes);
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
    link->driver->on_reply(link->driver->context, link, reply);
    link->replies++;
    loop->in_flight--;
}

static bool receive_more(struct loop *loop, struct link *link) {
    struct buffer *input = &link->input;
    size_t got =
        channel_receive(&link->channel, input->data + input->size, input->capacity - input->size);
    input->size += got;

    struct reader unread = {input->data, input->size};
    size_t size = 0;
    while (unread.size >= FRAME_SIZE_BYTES) {
        size = (size_t)int_load(unread.data, FRAME_SIZE_BYTES);
        if (size > FRAME_MAX_BYTES) fail("a reply claims to have %zu bytes", size);
        if (unread.size < FRAME_SIZE_BYTES + size) break;
        deliver(loop, link, reader_sized(&unread, FRAME_SIZE_BYTES));
    }
    buffer_drop(input, input->size - unread.size);
    buffer_reserve(input, FRAME_SIZE_BYTES + size);
    return got > 0 && channel_has_more(&link->channel);
}

struct loop loop_open(void) {
    struct loop loop = {.epoll = epoll_create1(0), .timer = timerfd_create(CLOCK_MONOTONIC, 0)};
    struct epoll_event event = {EPOLLIN | EPOLLET, {.ptr = NULL}};
    if (epoll_ctl(loop.epoll, EPOLL_CTL_ADD, loop.timer, &event) != 0)
        fail("cannot make an event loop: %s", strerror(errno));
    return loop;
}

void loop_close(struct loop *loop) {
    close(loop->timer);
    close(loop->epoll);
}

void loop_add(struct loop *loop, struct link *links, int64_t count, const struct driver *driver) {
    for (int64_t i = 0; i < count; i++) {
        links[i].driver = driver;
        watch(loop, &links[i], EPOLL_CTL_ADD);
        loop_offer(loop, &links[i]);
    }
}

void loop_turn(struct loop *loop, int64_t wake_ns) {
    if (wake_ns != loop->wake_ns) {
        struct itimerspec when = {.it_value = {wake_ns / 1000000000, wake_ns % 1000000000}};
        timerfd_settime(loop->timer, TFD_TIMER_ABSTIME, &when, NULL);
        loop->wake_ns = wake_ns;
    }
    struct epoll_event events[EVENTS_MAX];
    int ready = epoll_wait(loop->epoll, events, EVENTS_MAX, SILENCE_MAX_MS);
    if (ready == 0) fail("the broker has been silent for %d ms", SILENCE_MAX_MS);
    if (ready < 0 && errno != EINTR) fail("epoll_wait: %s", strerror(errno));
    for (int i = 0; i < ready; i++) {
        struct link *link = events[i].data.ptr;
        if (link == NULL) continue;
        if (events[i].events != EPOLLOUT)
            while (receive_more(loop, link)) continue;
        loop_offer(loop, link);
    }
}

void links_run(struct link *links, int64_t count, const struct driver *driver) {
    struct loop loop = loop_open();
    loop_add(&loop, links, count, driver);
    while (loop.in_flight > 0) loop_turn(&loop, 0);
    loop_close(&loop);
}

static bool call_prepare(void *context, struct link *link) {
    return link->requests == *(int64_t *)context;
}

static void call_on_reply(void *context, struct link *link, struct reader reply) {
    (void)context;
    link->kept_reply.size = 0;
    buffer_put(&link->kept_reply, reply.data, reply.size);
}

struct reader link_call(struct link *link) {
    int64_t number = link->requests;
    links_run(link, 1, &(struct driver){&number, 1, call_prepare, call_on_reply});
    link->driver = NULL;
    return (struct reader){link->kept_reply.data, link->kept_reply.size};
}
