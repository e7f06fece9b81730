/* Ties the replicas to the coordinators, which lie above them: leaders ask the transaction
 * coordinator about first appends, and the group coordinator sees the markers in its partitions. */
#include "node/api.h"
#include "node/parts.h"

static void ask_coordinator(void *context, struct verification *verification) {
    struct node *node = context;
    txn_coordinator_ask(&node->transactions, verification);
}

static bool admits_marker(void *context, const struct partition *partition) {
    const struct node *node = context;
    return coordinator_admits_marker(&node->groups, partition);
}

static void marker_appended(void *context, const struct partition *partition,
                            const struct batch *batch) {
    struct node *node = context;
    coordinator_on_marker(&node->groups, partition, batch);
}

void node_wire_transactions(struct node *node) {
    node->replicas.transactions =
        (struct transaction_hooks){node, ask_coordinator, admits_marker, marker_appended};
    txn_coordinator_init(&node->transactions, &node->replicas, api_own_service(node),
                         (struct producer_id_source){node, node_take_producer_id});
}
