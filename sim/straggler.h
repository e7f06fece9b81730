/* straggler.h: a request that its client gives up on at once, and that the network delivers later,
 * on the connection that was abandoned with it. */
#pragma once

#include "sim/client.h"

/* For the model, since the client itself hears nothing. Either function may be NULL. */
struct straggler_watch {
    void (*on_sent)(struct client *client, struct straggler_watch *watch);
    /* Not called if the connection breaks first. */
    void (*on_answer)(struct client *client, struct straggler_watch *watch, const void *response);
    uint32_t transaction;
    bool commits;
    int32_t broker;
    size_t stray;
};

void straggler_send(struct client *client, int32_t broker, const struct api_schema *api,
                    int16_t version, const void *request, struct straggler_watch watch);
