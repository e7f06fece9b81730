/* loopback.h: real sockets on 127.0.0.1, none of which blocks, and a round of waiting for them. */
#pragma once

#include <poll.h>

#include "base/base.h"

enum { LOOPBACK_WATCHES_MAX = 1024 };

/* `*port` may be 0, and is then set. -1, after saying why, if the port cannot be had. */
int loopback_listen(uint16_t *port);
/* -1 if nobody is calling. */
int loopback_accept(int listener);

typedef void loopback_ready_fn(void *context, short events);

/* Zeroed memory is an empty round. */
struct loopback_round {
    struct pollfd sockets[LOOPBACK_WATCHES_MAX];
    struct loopback_watch {
        loopback_ready_fn *ready;
        void *context;
    } watches[LOOPBACK_WATCHES_MAX];
    size_t count;
};

/* `ready` may free its own context, but no other's. */
void loopback_watch(struct loopback_round *round, int socket, short events,
                    loopback_ready_fn *ready, void *context);
/* Waits for a socket, the time or a signal. */
void loopback_wait(struct loopback_round *round, int64_t timeout_ms);
/* Calls those that were ready, and empties the round. */
void loopback_dispatch(struct loopback_round *round);
