/* Shows the node to its monitor, and judges whether it is ready. */
#include "node/parts.h"

static const char *broker_hindrance(const struct node *node) {
    const struct image_broker *self = image_broker(node->image, node->config->node_id);
    if (node->broker_epoch < 0) return "waiting to register with the controller";
    if (self == NULL || self->epoch != node->broker_epoch) return "catching up with the metadata";
    if (self->fenced || task_group_is_empty(&node->broker_server.acceptors)) return "fenced";
    return NULL;
}

/* A broker that has lost touch with the quorum goes on serving, so it stays ready. */
static const char *node_hindrance(const struct node *node) {
    if (node->stopping) return "stopping";
    if (node->env->meters.recovery.is_running) return "recovering";
    if (node->raft == NULL) return "starting";
    if (node->config->is_broker) return broker_hindrance(node);
    if (raft_leader(node->raft) < 0) return "waiting for the quorum to have a leader";
    return raft_has_caught_up(node->raft) ? NULL : "catching up with the metadata";
}

static struct node_state node_look(void *context) {
    const struct node *node = context;
    bool is_closing = node->replicas.stopped; /* The quorum closes after that. */
    return (struct node_state){.hindrance = node_hindrance(node),
                               .raft = is_closing ? NULL : node->raft,
                               .metadata_end = node->applied_end_offset,
                               .is_active_controller = !is_closing && node->controller != NULL &&
                                                       controller_is_active(node->controller)};
}

void node_wire_monitor(struct node *node) {
    struct monitor *monitor = &node->monitor;
    monitor->env = node->env;
    monitor->config = node->config;
    monitor->cluster_id = node->storage.cluster_id;
    monitor->replicas = &node->replicas;
    monitor->groups = &node->groups;
    monitor->broker_server = &node->broker_server;
    monitor->controller_server = &node->controller_server;
    monitor->look = node_look;
    monitor->context = node;
    monitor_init(monitor);
}
