/* connection.h: one accepted socket. It turns frames into requests and sends the replies in the
 * same order, and stops reading while too much is in progress or its budget (budget.h) is spent.
 *
 * A connection frees itself once it is closed, its operations have completed and its requests have
 * ended. */
#pragma once

#include "net/server.h"

/* Counted from a request's arrival until its reply is sent. One request is always let in. */
enum { CONNECTION_REQUESTS_MAX = 128, CONNECTION_QUEUED_SIZE_MAX = 16 * MIB };

/* `gate` and `entrance` may be NULL. */
void connection_open(struct server *server, const char *listener, struct gate *gate,
                     struct entrance *entrance, io_handle socket);
void connections_close(struct server *server);
