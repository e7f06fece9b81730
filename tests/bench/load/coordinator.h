/* coordinator.h: finding the coordinators of groups and of transactional ids. */
#ifndef KLAMM_LOAD_COORDINATOR_H
#define KLAMM_LOAD_COORDINATOR_H

#include "link.h"

enum coordinator_kind { COORDINATOR_GROUP, COORDINATOR_TRANSACTION };

/* The group or transactional id of one connection. */
struct coordinated {
    char name[300];
    int64_t broker;
};

/* Names it after the topic and the index, and opens `link` to its coordinator. */
struct coordinated coordinator_connect(struct link *link, const struct plan *plan, int64_t index,
                                       enum coordinator_kind kind);

/* For the set-up. Returns false if there is no error. If the coordinator is still starting, pauses
 * and returns true, for up to a minute of `attempt`s. Any other error is fatal. */
bool coordinator_is_starting(int64_t error, int attempt);

#endif
