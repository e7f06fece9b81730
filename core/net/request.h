/* request.h: one decoded request, on its way to one answer.
 *
 * A handler that is given a request owns it, and ends it exactly once, at once or later, with one
 * of the reply and refuse functions below; a handler that is stopping ends all that it holds. That
 * frees the request, its arena and every view into it. The client may have left meanwhile, which a
 * handler need not know. */
#pragma once

#include "base/arena.h"
#include "base/writer.h"
#include "net/trace.h"
#include "protocol/codec.h"

struct request {
    struct env *env;
    struct arena arena; /* Holds `body`; the handler may build its response here too. */
    const struct api_schema *api;
    int16_t version;
    int32_t correlation_id;
    struct bytes client_id;
    void *body;      /* The api's request struct. */
    bool is_too_new; /* An ApiVersions request that we cannot read, standing as version 0. */

    struct buffer *buffer; /* What `frame` and the views in `body` point into. */
    struct bytes frame;    /* Header and body, without the size. */
    const char *listener;  /* The name of the listener that it came in on. */
    const struct io_peer *peer;
    struct bytes principal; /* Such as "User:alice". Null stands for User:ANONYMOUS. */
    struct login *login;    /* NULL unless the listener has a gate (gate.h). */

    /* How long before it started its connection was opened or last answered. A peer that waits for
     * each answer cannot have sent it earlier. */
    int64_t age_max_ms;

    /* Set by whoever stands between the connection and the handler. */
    struct screen *screen; /* NULL if the client may do everything (security/screen.h). */
    struct toll *toll;     /* NULL if no quota applies (security/quota.h). */
    /* Gives what is sent in place of the handler's response. May be NULL. */
    const void *(*amend)(struct request *request, const void *response);
    bool is_last;    /* The connection is closed once the reply has been sent. */
    int64_t mute_ms; /* After this request has ended, no other starts for so long (KIP-219). */

    /* A handler that holds the request for long may set this. It is called, once, if the client
     * leaves, and the handler should then end the request soon. */
    void (*on_abandoned)(void *holder);
    void *holder;

    /* The rest belongs to whoever made the request. */
    void (*on_ended)(struct request *request);
    void (*on_placed)(struct request *request); /* May be NULL. */
    struct writer reply;                        /* A whole frame, or empty for no reply. */
    bool refused;
    const void *response; /* During on_ended, what `reply` was encoded from here; or NULL. */
    struct request_trace trace;
};

/* What a listener serves. */
struct service {
    void *context;
    /* NULL if that version of that API is not served. */
    const struct api_schema *(*find)(void *context, int16_t key, int16_t version);
    void (*handle)(void *context, struct request *request);
};

/* Decodes `frame`, given everything from `buffer` to `peer`. If it cannot, it logs why. */
bool request_decode(struct request *request, const struct service *service);
/* For the request's maker, once it has ended or failed to decode. Frees all but `reply`. */
void request_release(struct request *request);

/* A Produce has taken its place in its partitions' queues, so the next Produce on its connection
 * may start. Any other request starts only when all before it have ended. */
void request_placed(struct request *request);

/* `response` is the api's response struct. It is encoded before this returns, and its file ranges
 * are taken over. */
void request_reply(struct request *request, const void *response);

/* The same with a header and body that another node has encoded. */
void request_reply_encoded(struct request *request, struct bytes response);

/* For a Produce with acks=0. */
void request_reply_nothing(struct request *request);

/* Closes the connection, with one log line that gives this reason. */
void request_refuse(struct request *request, const char *format, ...) PRINTF_LIKE(2, 3);
