/* floor.h: the least that any broker must do, as a bound for what one can reach.
 * It reads just enough of Kafka's layouts for klamm-load to drive and verify it:
 *     Produce        receive, checksum, decompress, pwrite; pass the frame on and await followers
 *     Fetch          sendfile, or under TLS pread and encrypt
 *     anything else  a small reply
 * It has one thread. Sends to clients block, since klamm-load always reads. Sends to followers do
 * not, since two floors may be sending to each other. */
#ifndef KLAMM_FLOOR_FLOOR_H
#define KLAMM_FLOOR_FLOOR_H

#include "store.h"
#include "tls.h"

enum { FLOOR_SOCKETS_MAX = 1024 };

struct connection {
    int socket; /* 0 if this one is not in use. */
    SSL *tls;   /* Or NULL. */
    struct buffer input;
    struct buffer output;
    struct buffer waiting_fetch;
    bool is_follower;
    int64_t acknowledged; /* By a follower: how many of the frames that were passed on. */
};

struct floor {
    struct store store;
    bool syncs;
    SSL_CTX *tls;                                     /* For clients, or NULL. */
    struct connection connections[FLOOR_SOCKETS_MAX]; /* By socket. */
    int socket_limit;
    int follower_count;
    struct connection *followers[PLAN_BROKERS_MAX];
    int64_t passed_on;
    int64_t released;
    struct buffer held; /* Replies that wait for followers, each after its client's socket. */
};

/* Handles a whole frame, with its size in front, and may change it. */
void floor_on_frame(struct floor *floor, struct connection *from, uint8_t *frame, size_t size);

/* Syncs if it must, and sends every reply that no longer waits for anything. */
void floor_end_turn(struct floor *floor);

#endif
