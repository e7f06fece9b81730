/* call.h: takes a request to the shards that it concerns, and its response back.
 *
 * A call is one key's part of a request. The response is sent when every call has been decided and
 * what it saw has committed. The state moves on meanwhile, so an answer holds copies, in the
 * request's arena. */
#pragma once

#include "coordinator/coordinator.h"

enum { CALLS_PER_REQUEST_MAX = 100000, REPLY_SIZE_MAX = 128 * MIB };

struct reply {
    struct request *request;
    void *response; /* The api's response struct, with its defaults. */
    size_t open_count;
    /* If set, this gets the finished reply, and sends it with request_reply. */
    void (*finish)(void *context, struct reply *reply);
    void *context;
};

struct call {
    struct bytes key;
    const void *question; /* The part of the request's body. */
    void *answer;         /* The part of the response. */
    /* Fills in the answer, or returns an error for `fail`. */
    enum kafka_error (*decide)(void *state, struct call *call);
    /* Turns the answer, whatever it holds by now, into this error. */
    void (*fail)(struct call *call, enum kafka_error error);
    enum kafka_error objection; /* If set, the call fails with it and reaches no shard. */
    const char *why;            /* A sentence to go with the error, or NULL. */

    /* Set when the call is made. */
    struct request *request;
    struct reply *reply;

    /* Private. */
    struct shard *shard;
    bool was_parked;
    struct list_link link;
    int64_t required_end, deadline_ms;
};

/* For a request with one key, whose question and answer are the whole body and response. */
void coordinator_serve(struct coordinator *coordinator, struct request *request, struct call call);

/* For any other: begin, make the calls, end. Given too many, reply_begin refuses the request and
 * gives NULL. */
struct reply *reply_begin(struct request *request, size_t call_count);
void coordinator_call(struct coordinator *coordinator, struct reply *reply, struct call call);
void shard_call(struct shard *shard, struct reply *reply, struct call call);
void reply_end(struct reply *reply);

/* Such a response is not sent, and its connection is closed; so stop adding to it. */
static inline bool reply_is_too_large(const struct reply *reply) {
    return reply->request->arena.used > REPLY_SIZE_MAX;
}

/* Returns `error`, noting the sentence that goes with it. */
static inline enum kafka_error call_error(struct call *call, enum kafka_error error,
                                          const char *why) {
    call->why = why;
    return error;
}

static inline struct bytes call_copy(struct call *call, struct bytes view) {
    return arena_copy(&call->request->arena, view);
}

/* From `decide`: keeps the call in `*slot`, which is empty, to be answered later. If the client
 * leaves, the call ends and the slot is emptied. */
void call_park(struct call *call, struct call **slot);
/* Empties the slot, and finishes the call that it held, if any: with the answer as it stands, or
 * with an error. The request outlives the caller's turn. */
void call_unpark(struct call **slot, enum kafka_error error);

/* From `decide`: keeps the call in `list` for a short while, to be decided again. */
void call_defer(struct call *call, struct list *list);
/* Empties the list. Each call is decided again, or ends with `error` if there is one. */
void calls_resume(struct list *list, enum kafka_error error);

/* For the shard: ends a call's wait for the watermark. This may free the request. */
void call_release(struct call *call, enum kafka_error error);
