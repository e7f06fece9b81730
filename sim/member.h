/* member.h: one node of the simulated cluster, with its host and its supervisor. The supervisor
 * starts the node again after it stops, and repairs nothing. */
#pragma once

#include "base/task.h"
#include "io_sim/world.h"
#include "sim/scenario.h"

#define SIMULATED_CLUSTER_ID "a2xhbW0tc2ltdWxhdGlvbg"

enum member_state {
    MEMBER_DOWN,
    MEMBER_STARTING,
    MEMBER_READY,
    MEMBER_STOPPING,
    MEMBER_STOPPED, /* The node is gone, and its process is about to exit. */
};

struct member {
    struct run *run;
    int32_t id;
    struct name name;
    struct host *host;
    enum member_state state;
    int64_t downtime_ms, start_at_ms;
    int64_t start_count;
    bool has_died;           /* It has stopped uncleanly, and has not been ready since. */
    bool has_given_up_a_log; /* It may have broken one on purpose, to copy it afresh. */
    bool was_wiped;
    uint64_t losses_seen; /* Of disk_losses. */
    struct rng buggify_rng;
    bool awaits_service; /* It is to be restarted for the sake of a failed directory. */

    /* Of the current process. */
    struct process *process;
    struct env env;
    struct config *config;
    struct node *node; /* NULL unless it may be looked at. */
    bool was_ready;
    int64_t ready_ms;
    bool disk_failed;   /* It has been given an injected error, and so may halt. */
    bool met_full_disk; /* And so may halt while it stops. */
    char last_error[256];
};

/* Makes the host and formats its disk. Not from inside an event. */
void member_install(struct member *member, struct run *run, int32_t id);
void member_start(struct member *member);
/* The settings of its next start. The result is a view of `text`. */
struct config_source member_config_source(const struct member *member, struct writer *text);

/* After each of these the node stays down for `downtime_ms`, which may be FOREVER. */
void member_shut_down(struct member *member, int64_t downtime_ms);
void member_crash(struct member *member, int64_t downtime_ms);
void member_lose_power(struct member *member, int64_t downtime_ms);

/* Gives a node that is down an empty disk, freshly formatted. */
void member_replace_disk(struct member *member, uint64_t seed);

static inline bool member_is_up(const struct member *member) {
    return member->state == MEMBER_STARTING || member->state == MEMBER_READY;
}
