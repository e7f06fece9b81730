/* gateway.h: joins real connections to simulated ones. Each broker has a real port, and whoever
 * calls it reaches that broker from one simulated host, "outside", which faults treat as a client.
 *
 *     application -- 127.0.0.1:port -- | outside -- simulated network -- node:OUTSIDE_PORT | */
#pragma once

#include "sim/client.h"
#include "sim/loopback.h"

enum { OUTSIDE_PORT = 9094, GATEWAY_LINKS_MAX = 960 };

/* Zeroed memory has no doors. */
struct gateway {
    struct client *client;
    struct door {
        struct gateway *gateway;
        int32_t node_id;
        int listener;
        uint16_t port;
    } doors[NODES_MAX];
    size_t door_count;
    struct list links;
};

/* Listens for one broker. False after saying why not. */
bool gateway_add_door(struct gateway *gateway, int32_t node_id, uint16_t port);
/* Once the run has its nodes. */
void gateway_start(struct gateway *gateway, struct run *run);
void gateway_watch(struct gateway *gateway, struct loopback_round *round);
/* Closes every real socket. */
void gateway_close(struct gateway *gateway);
/* Once the world has gone. */
void gateway_free(struct gateway *gateway);
