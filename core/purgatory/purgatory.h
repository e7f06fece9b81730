/* purgatory.h: operations that wait until something happens to one of their keys, or a deadline.
 *
 * A key is a list of watches that lives in the thing watched (a partition, say), so finding the
 * waiters takes no lookup and leaving takes no purge. Deadlines are on the timer wheel. */
#pragma once

#include "base/env.h"

/* Zeroed memory is a key that nobody watches. Its owner frees it only after a purgatory_check at
 * which every watch either completes its operation or calls watch_drop. */
struct purgatory_key {
    struct list watches;
};

/* One operation's interest in one key. It lives in the operation, zeroed at first. */
struct watch {
    struct list_link key_link, delayed_link;
    struct delayed *delayed;
};

/* Lives in the operation, which sets the two callbacks and zeroes the rest. */
struct delayed {
    /* Something happened to this watch's key: should the operation stop waiting? It may drop this
     * watch, and must do nothing else to any key. */
    bool (*is_ready)(struct watch *watch);
    /* Called once per purgatory_hold, with all watches dropped. It may hold or free the operation.
     */
    void (*complete)(struct delayed *delayed, bool expired);

    struct list watches;
    struct list_link ready_link;
    struct timer timer;
};

void watch_add(struct delayed *delayed, struct watch *watch, struct purgatory_key *key);
void watch_drop(struct watch *watch);

/* Starts the wait, once the watches are added. */
void purgatory_hold(struct env *env, struct delayed *delayed, int64_t timeout_ms);
/* Completes a waiting operation now, as expired. Ignores one that is not waiting. */
void purgatory_expire(struct delayed *delayed);

/* Completes the operations on this key that are ready, in the order in which they came. */
void purgatory_check(struct purgatory_key *key);
