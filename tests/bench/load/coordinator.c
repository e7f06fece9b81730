#include "coordinator.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "kafka.h"

enum { FIND_COORDINATOR_VERSION = 2, PAUSE_US = 10000, ATTEMPTS_MAX = 6000 };

bool coordinator_is_starting(int64_t error, int attempt) {
    if (error == 0) return false;
    bool passes = error == ERROR_COORDINATOR_LOAD_IN_PROGRESS || error == ERROR_NOT_COORDINATOR ||
                  error == ERROR_COORDINATOR_NOT_AVAILABLE;
    if (!passes || attempt >= ATTEMPTS_MAX)
        fail("a coordinator answers with error %" PRId64, error);
    usleep(PAUSE_US);
    return true;
}

static int64_t find_port(const struct plan *plan, const char *name, enum coordinator_kind kind) {
    struct link link;
    link_open(&link, plan, 0, 0);
    link_begin_request(&link, API_FIND_COORDINATOR, FIND_COORDINATOR_VERSION);
    buffer_put_string(&link.request, name);
    buffer_put_int(&link.request, 1, kind);
    struct reader reply;
    int attempt = 0;
    do {
        reply = link_call(&link);
        reader_take(&reply, 4); /* throttle time */
    } while (coordinator_is_starting(reader_int(&reply, 2), attempt++));
    reader_sized(&reply, 2); /* message */
    reader_take(&reply, 4);  /* node id */
    reader_sized(&reply, 2); /* host */
    int64_t port = reader_int(&reply, 4);
    link_close(&link);
    return port;
}

struct coordinated coordinator_connect(struct link *link, const struct plan *plan, int64_t index,
                                       enum coordinator_kind kind) {
    struct coordinated found = {0};
    snprintf(found.name, sizeof found.name, "%s-%" PRId64, plan->topic, index);
    int64_t port = find_port(plan, found.name, kind);
    while (plan->ports[found.broker] != port)
        if (++found.broker == plan->brokers) fail("no --port %" PRId64 " for a coordinator", port);
    link_open(link, plan, index, found.broker);
    return found;
}
