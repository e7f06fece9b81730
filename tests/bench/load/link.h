/* link.h: connections to brokers, and the one thread that keeps them busy.
 * Each link has one request, which its driver patches or rebuilds between sends. */
#ifndef KLAMM_LOAD_LINK_H
#define KLAMM_LOAD_LINK_H

#include "channel.h"
#include "plan.h"

struct link {
    int64_t index;
    struct buffer request;
    int64_t requests; /* Begun so far, and so the number of the next one. */
    int64_t replies;

    const struct driver *driver;
    struct channel channel;
    size_t unsent_bytes;
    bool awaits_room;
    struct buffer input;
    struct buffer kept_reply;
};

struct driver {
    void *context;
    int64_t max_in_flight;
    /* Makes link->request ready for its next use, or returns false if there is nothing to send. */
    bool (*prepare)(void *context, struct link *link);
    /* Takes what follows the correlation id in the reply to request number link->replies. */
    void (*on_reply)(void *context, struct link *link, struct reader reply);
};

void link_open(struct link *link, const struct plan *plan, int64_t index, int64_t broker);
void link_close(struct link *link);

/* Connects `count` links, and deals them out to the brokers in turn. */
struct link *links_open(const struct plan *plan, int64_t count);
void links_close(struct link *links, int64_t count);

/* Starts link->request afresh with a header. The caller appends the body. */
void link_begin_request(struct link *link, int16_t api_key, int16_t version);

/* Sends link->request and waits. The reply is valid until the link's next call. */
struct reader link_call(struct link *link);

/* Returns when no link has anything to send or to wait for. */
void links_run(struct link *links, int64_t count, const struct driver *driver);

/* The parts of links_run, for a load that has several drivers or a schedule. */
struct loop {
    int epoll;
    int timer;
    int64_t wake_ns;
    int64_t in_flight;
};

struct loop loop_open(void);
void loop_close(struct loop *loop);
void loop_add(struct loop *loop, struct link *links, int64_t count, const struct driver *driver);
/* Asks the link's driver for requests. That also happens by itself after each reply. */
void loop_offer(struct loop *loop, struct link *link);
/* Waits for a link, or until `wake_ns` on the monotonic clock unless that is 0. */
void loop_turn(struct loop *loop, int64_t wake_ns);

#endif
