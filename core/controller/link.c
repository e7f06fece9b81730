#include "controller/link.h"

#include "raft/raft.h"

enum { BACKOFF_MS = 100 };

void controller_link_set_leader(struct controller_link *link, int32_t leader) {
    link->leader = leader;
    if (leader < 0) return;
    LIST_FOR_EACH (struct controller_channel, channel, &link->channels, calling_link)
        if (channel->callee != leader) rpc_client_interrupt(&channel->client);
    signal_raise(&link->leader_changed);
}

enum status controller_call(struct task *task, struct controller_channel *channel,
                            struct rpc *rpc) {
    struct controller_link *link = channel->link;
    if (link->leader < 0) {
        int64_t began_ms = env_now_ms(link->env);
        enum status status = signal_wait(task, &link->leader_changed, rpc->timeout_ms);
        if (status != STATUS_OK) return status;
        rpc->timeout_ms -= env_now_ms(link->env) - began_ms;
    }
    struct contact leader;
    if (!raft_locate(link->raft, link->leader, NULL, &leader)) return STATUS_UNREACHABLE;

    channel->client.env = link->env;
    channel->client.client_id = "klamm-broker";
    channel->client.calls_controllers = true;
    channel->callee = leader.id;
    rpc_client_aim(&channel->client, leader.host, leader.port != 0 ? leader.port : link->own_port);
    list_push(&link->channels, &channel->calling_link);
    enum status status = rpc_call(task, &channel->client, rpc);
    list_remove(&channel->calling_link);
    return status;
}

bool controller_back_off(struct task *task, struct controller_channel *channel) {
    return signal_wait(task, &channel->link->leader_changed, BACKOFF_MS) != STATUS_CANCELLED;
}

void controller_channel_close(struct controller_channel *channel) {
    if (channel->client.env != NULL) rpc_client_close(&channel->client);
}
