/* link.h: how a broker reaches the active controller, wherever that is now. It uses Kafka's RPCs
 * even when the controller is in the same process. */
#pragma once

#include "config/config.h"
#include "net/rpc.h"

struct raft;

/* The node sets the first four fields, zeroes the rest and calls controller_link_set_leader. */
struct controller_link {
    struct env *env;
    const struct config *config;
    uint16_t own_port;       /* Stands in for a voter's port of 0. */
    const struct raft *raft; /* Knows where the leader is. */

    int32_t leader;
    struct signal leader_changed;
    struct list channels; /* Those with a call in progress. */
};

/* One connection, for one task. `{.link = link}` is a closed one. */
struct controller_channel {
    struct controller_link *link;
    struct rpc_client client;
    struct list_link calling_link;
    int32_t callee;
};

/* -1 for none. Calls to any other node time out at once. */
void controller_link_set_leader(struct controller_link *link, int32_t leader);

/* rpc_call, after waiting for a leader to be known. That wait counts against the timeout, and the
 * request must outlive it. */
enum status controller_call(struct task *task, struct controller_channel *channel, struct rpc *rpc);
/* The pause before another try, which a new leader cuts short. False if the task is cancelled. */
bool controller_back_off(struct task *task, struct controller_channel *channel);
void controller_channel_close(struct controller_channel *channel);
