/* trace.h: times a request's way through a connection, for whoever observes its server.
 *
 *     received | queue | started | handle | held | purgatory | ended | send | left
 *
 * A request is held once its handler has returned without ending it; a Produce, once it has taken
 * its place in its partitions' logs. Without an observer nothing is timed. */
#pragma once

#include "base/env.h"

struct request;

enum trace_stage { TRACE_QUEUE, TRACE_HANDLE, TRACE_PURGATORY, TRACE_SEND, TRACE_STAGES };

/* None of these may end a request. `api` is NULL in one that could not be decoded. */
struct request_observer {
    void *context;
    void (*on_held)(struct request_observer *observer, struct request *request);
    /* Its body and its response can still be read. */
    void (*on_ended)(struct request_observer *observer, struct request *request);
    /* Its reply has been sent, or never will be. Only the trace can still be read. */
    void (*on_left)(struct request_observer *observer, struct request *request);
};

struct request_trace {
    struct request_observer *observer;
    int64_t stage_us[TRACE_STAGES];
    bool is_held;
    size_t kind; /* For the observer. */

    /* Private. */
    bool is_in_handler, has_ended;
    int64_t stage_began_us, stopwatch_ns;
};

/* In this order. `observer` may be NULL. The handler may end the request before it returns. */
void request_trace_start(struct request *request, struct request_observer *observer,
                         int64_t received_us);
void request_trace_returned(struct request *request);
void request_trace_held(struct request *request);
void request_trace_ended(struct request *request);
void request_trace_left(struct request *request);
