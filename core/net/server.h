/* server.h: listeners that share one service, and the connections that they accept. */
#pragma once

#include "base/task.h"
#include "net/gate.h"

struct server_limits {
    int64_t request_size_max;
    /* While the requests in progress hold more than this, each connection gets one at a time. */
    int64_t queued_size_max;
    int64_t idle_ms; /* A connection with nothing in progress is closed after this long. */
};

/* The caller sets the first three fields and zeroes the rest. */
struct server {
    struct env *env;
    struct service service;
    struct server_limits limits;

    struct request_observer *observer; /* Or NULL. It may be changed at any time. */

    struct list listeners;
    struct task_group acceptors;
    struct list connections;
    struct signal connection_freed;
    int64_t queued_size;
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
