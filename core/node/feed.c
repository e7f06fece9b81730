/* The quorum's listener. The image that it keeps holds committed records only. */
#include "node/parts.h"

#include "metadata/features.h"
#include "node/tiers.h"

static enum status feed_apply(void *context, int64_t offset, struct bytes record) {
    struct node *node = context;
    struct image_change change;
    size_t unknown_before = node->image->unknown_record_count;
    enum status status = image_replay(node->image, record, &change);
    if (status != STATUS_OK) return status;
    if (unknown_before == 0 && node->image->unknown_record_count > 0)
        log_warn(node->env,
                 "The metadata log has a record of a type that klamm does not know, at offset "
                 "%" PRId64 ". Such records are kept as they are, and have no effect on this node.",
                 offset);
    if (node->hooks.metadata_applied != NULL)
        node->hooks.metadata_applied(node->hooks.context, offset, record);
    if (change.kind == IMAGE_EVERYTHING || change.kind == IMAGE_BROKER_CONFIG)
        node_apply_settings(node);
    tiers_on_record(node, record, &change);
    replicas_on_change(&node->replicas, &change);
    group_coordinator_on_change(&node->groups, &change);
    return STATUS_OK;
}

/* Only the levels in force count, and not those that the log passes through on its way to them. */
static bool feed_check_features(struct node *node) {
    struct arena arena = {.env = node->env};
    bool is_new = node->image->metadata_level == 0 && node->first_image != NULL &&
                  raft_leader(node->raft) == node->config->node_id;
    const char *problem = features_problem(is_new ? node->first_image : node->image, &arena);
    if (problem != NULL) env_fail(node->env, "%s", problem);
    arena_free(&arena);
    return problem == NULL;
}

static void feed_applied(void *context, int64_t end_offset) {
    struct node *node = context;
    node->applied_end_offset = end_offset;
    if (raft_has_caught_up(node->raft) && !feed_check_features(node)) return;
    if (node->controller != NULL) controller_on_commit(node->controller, end_offset);
    txn_coordinator_on_metadata(&node->transactions);
    signal_raise(&node->applied);
}

static void feed_snapshot_begin(void *context) {
    struct node *node = context;
    image_free(node->snapshot_image);
    node->snapshot_image = image_create(node->env);
}

static enum status feed_snapshot_record(void *context, struct bytes record) {
    struct node *node = context;
    struct image_change change;
    enum status status = image_replay(node->snapshot_image, record, &change);
    return node->snapshot_image->is_in_transaction ? STATUS_MALFORMED : status;
}

static void feed_snapshot_end(void *context) {
    struct node *node = context;
    tiers_on_snapshot(node, node->snapshot_image);
    image_free(node->image);
    node->replicas.image = node->image = node->snapshot_image;
    node->snapshot_image = NULL;
    node_apply_settings(node);
    struct image_change change = {.kind = IMAGE_EVERYTHING};
    replicas_on_change(&node->replicas, &change);
    group_coordinator_on_change(&node->groups, &change);
}

static void feed_snapshot_write(void *context, void (*emit)(void *sink, struct bytes record),
                                void *sink) {
    const struct node *node = context;
    image_write(node->image, emit, sink);
}

static bool feed_may_snapshot(void *context) {
    return !((const struct node *)context)->image->is_in_transaction;
}

static void feed_leader_changed(void *context, int32_t leader_id, int32_t epoch) {
    struct node *node = context;
    if (node->controller != NULL) controller_deactivate(node->controller);
    if (node->controller != NULL && leader_id == node->config->node_id &&
        feed_check_features(node)) {
        if (node->hooks.quorum_led != NULL) node->hooks.quorum_led(node->hooks.context, epoch);
        controller_activate(node->controller, node->image, epoch);
    }
    controller_link_set_leader(&node->link, leader_id);
}

struct raft_listener feed_listener(struct node *node) {
    return (struct raft_listener){.context = node,
                                  .apply = feed_apply,
                                  .applied = feed_applied,
                                  .snapshot_begin = feed_snapshot_begin,
                                  .snapshot_record = feed_snapshot_record,
                                  .snapshot_end = feed_snapshot_end,
                                  .snapshot_write = feed_snapshot_write,
                                  .may_snapshot = feed_may_snapshot,
                                  .leader_changed = feed_leader_changed};
}
