/* gate.h: what a listener with TLS or SASL puts between a connection and its service. A PLAINTEXT
 * listener has no gate. security/ implements it. */
#pragma once

#include "net/request.h"

/* One connection's way through the gate. */
struct login {
    int64_t request_size_max; /* For the next request. */
};

struct gate {
    /* Before anything is received. */
    struct login *(*open)(struct gate *gate, io_handle socket);
    /* Sees each request before it is decoded. Either it gives the request its principal, or it
     * takes the request over as a handler would and returns false. */
    bool (*admit)(struct login *login, struct request *request);
    /* After the last request has ended. */
    void (*close)(struct login *login);
};
