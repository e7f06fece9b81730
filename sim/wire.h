/* wire.h: a client's connection to one broker, with requests pipelined on it. It opens when first
 * used and begins with ApiVersions. Any error or a late answer closes it, failing all in flight. */
#pragma once

#include "base/task.h"
#include "protocol/frame.h"

struct client;

/* One request that awaits its answer. Borrowed until `done`, which runs exactly once, with the
 * frame (valid during the call) or with the null view. After a failure `done` must not send. */
struct exchange {
    const struct api_schema *api;
    int16_t version;
    void (*done)(struct exchange *exchange, struct bytes frame);

    /* Private. */
    struct list_link link;
    int32_t correlation_id;
    int64_t deadline_ms;
};

/* An exchange without `done` expects no answer, and is not borrowed. */
void wire_send(struct client *client, int32_t broker, struct exchange *exchange,
               const void *request);
/* How many answers the broker owes. */
size_t wire_in_flight(const struct client *client, int32_t broker);
/* Not from an exchange's `done`. */
void wire_close(struct client *client, int32_t broker);

/* The api's response struct, in `arena`. An answer that does not decode is a violation, and gives
 * NULL as a lost one does. */
void *wire_decode(struct client *client, const struct exchange *exchange, struct bytes frame,
                  struct arena *arena);

/* Sends, waits and decodes. */
void *wire_call(struct task *task, struct client *client, int32_t broker,
                const struct api_schema *api, int16_t version, const void *request,
                struct arena *arena);
