/* server.h: listeners that share one service, and the connections that they accept. */
#pragma once

#include "base/task.h"
#include "net/admission.h"
#include "net/budget.h"
#include "net/gate.h"

struct server_limits {
    int64_t request_size_max;
    int64_t queued_size_max; /* Of each budget. */
    int64_t idle_ms;         /* A connection with nothing in progress is closed after this long. */
    /* Of large replies to clients, in memory. Beyond it, the slowest readers are closed. */
    int64_t unsent_size_max;
};

/* A Produce may wait for a follower's Fetch, so the two must not wait for the same memory. */
enum budget_name { BUDGET_PRODUCE, BUDGET_CLIENTS, BUDGET_NODES, BUDGET_COUNT };

/* The caller sets the first four fields and zeroes the rest. */
struct server {
    struct env *env;
    struct service service;
    struct server_limits limits;
    struct admission *admission; /* NULL lets everyone in, as another node. */

    struct request_observer *observer; /* Or NULL. It may be changed at any time. */

    struct list listeners;
    struct task_group acceptors;
    struct list connections;
    struct signal connection_freed;
    struct budget budgets[BUDGET_COUNT];
    struct list readers; /* Connections that count in `unsent_size`, the longest stalled first. */
    int64_t unsent_size;
    int64_t dropped_size; /* Of replies to slow readers that are closed, and not yet freed. */
    struct list deferred; /* Connections that wait for that to shrink. */
};

/* Binds the address; clients can connect, and wait until server_accept. A `*port` of 0 becomes the
 * one that was chosen. `name` and `gate`, which may be NULL, are borrowed. */
enum status server_listen(struct task *task, struct server *server, const char *name,
                          struct gate *gate, const char *host, uint16_t *port);
void server_accept(struct server *server);

/* Closes listeners and connections. No request starts afterwards. */
void server_close(struct task *task, struct server *server);
/* After server_close: waits until handlers have ended every request and all is freed. */
void server_join(struct task *task, struct server *server);
