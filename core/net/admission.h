/* admission.h: which of the sockets that a node accepts become connections, and which connections
 * must leave for the sake of others. All of a node's listeners share one. docs/limits.md has the
 * rules.
 *
 * A socket over a limit on counts or on the node's rate waits, and so do those behind it in the
 * kernel's queue. One over a limit on its address is closed. */
#pragma once

#include "base/map.h"
#include "base/task.h"
#include "config/config.h"
#include "net/bucket.h"

/* Connections of a lower rank make way for those of a higher. */
enum rank {
    RANK_CLIENT,
    RANK_BROKER, /* The inter-broker listener, unless it is the broker's only one. */
    RANK_CONTROLLER,
    RANK_COUNT,
};

enum { NO_CONNECTION_LIMIT = INT32_MAX };

/* One listener. The owner sets the first four fields, of which the limits may change. */
struct entrance {
    const char *name;
    enum rank rank;
    int64_t count_max;
    struct bucket openings;

    int64_t count;
    int64_t quiet_until_ms; /* Of the log. */
};

/* A connection's place, from its admission until its socket is closed. Zeroed memory is none. */
struct seat {
    struct list_link link;
    struct admission *admission;
    struct entrance *entrance;
    const struct io_peer *peer;
    int64_t used_ms;
    void (*evict)(struct seat *seat); /* Must call seat_leave, and may not free anything. */
};

/* The owner sets the fields above the gap, and calls admission_on_limits whenever it has. */
struct admission {
    struct env *env;
    struct entrance entrances[CONFIG_LISTENERS_MAX];
    size_t entrance_count;
    int64_t count_max, address_count_max; /* These and the next do not bind controllers. */
    struct bucket openings;
    int64_t delay_max_ms; /* For one socket that comes too fast. */
    /* Counts a socket against its address's quota. If it is over, gives a delay and counts nothing.
     */
    int64_t (*meter_address)(void *context, const struct io_peer *peer, enum rank rank);
    void *context;

    struct list seats[RANK_COUNT]; /* The one used longest ago first. */
    struct list leaving, detained;
    struct map overrides; /* int64_t, by address. */
    struct map tallies;   /* int64_t, by rank and address. Empty while no address has a limit. */
    struct signal room_made;
    int64_t quiet_until_ms;
};

/* `overrides` is a valid max.connections.per.ip.overrides. Evicts what is now too much. */
void admission_on_limits(struct admission *admission, struct bytes overrides);
/* After every seat has been freed. */
void admission_free(struct admission *admission);

/* NULL if there is none. */
struct entrance *admission_entrance(struct admission *admission, const char *listener);

/* Waits until the socket may become a connection, which must then take its seat at once. Otherwise
 * it gives false, and sees to closing the socket. */
bool admission_judge(struct task *task, struct admission *admission, struct entrance *entrance,
                     io_handle socket);

/* For io->shed, with the admission as its context. */
bool admission_shed(void *context);

/* The caller has set all of the seat but `link` and `used_ms`. */
void seat_take(struct seat *seat);
/* The rest ignore a seat that was never taken. */
void seat_use(struct seat *seat);
/* The connection has begun to close. */
void seat_leave(struct seat *seat);
/* Its socket is closed. Harmless if repeated. */
void seat_free(struct seat *seat);
