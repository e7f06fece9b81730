/* link.h: connections to a broker on loopback, and the one thread that keeps them busy.
 * Each link has one prepared request about one partition, which its driver patches between
 * sends. */
#ifndef KLAMM_LOAD_LINK_H
#define KLAMM_LOAD_LINK_H

#include <stdbool.h>

#include "wire.h"

struct link {
    uint32_t index;
    uint32_t partition;
    struct buffer request;
    int64_t requests; /* Begun so far, and so the number of the next one. */
    int64_t replies;
    int64_t position; /* For the driver. */

    int socket;
    size_t unsent_bytes;
    bool awaits_room;
    struct buffer input;
};

struct driver {
    void *context;
    uint32_t max_in_flight;
    /* Patches link->request for its next use, or returns false if there is nothing to send. */
    bool (*prepare)(void *context, struct link *link);
    /* Takes the body of the reply to request number link->replies. */
    void (*on_reply)(void *context, struct link *link, struct reader reply);
};

/* Connects `count` links, and deals them out to the partitions in turn. */
struct link *links_open(uint32_t count, uint32_t partition_count, uint16_t port);
void links_close(struct link *links, uint32_t count);

/* Starts link->request with a header. The caller appends the body. */
void link_begin_request(struct link *link, int16_t api_key, int16_t version);

/* Returns when no link has anything to send or to wait for. */
void links_run(struct link *links, uint32_t count, const struct driver *driver);

#endif
