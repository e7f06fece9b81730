/* Producer ids, and InitProducerId. The controller hands each broker ids in blocks, and a
 * restart drops what is left of one, so no id is ever given twice. */
#include "node/parts.h"

#include "protocol/messages/allocate_producer_ids.h"
#include "protocol/messages/init_producer_id.h"

enum { BLOCK_WAIT_MS = 2000 };

static void producer_ids_fetch_block(struct task *task, void *argument) {
    struct node *node = argument;
    struct producer_ids *ids = &node->producer_ids;
    struct allocate_producer_ids_request request = {node->config->node_id, node->broker_epoch};
    struct controller_channel channel = {.link = &node->link};
    struct rpc rpc = {&allocate_producer_ids_api, 0, &request, BLOCK_WAIT_MS};
    if (controller_call(task, &channel, &rpc) == STATUS_OK) {
        const struct allocate_producer_ids_response *block = rpc.response;
        if (block->error_code == KAFKA_NONE && block->producer_id_start >= 0) {
            ids->next = block->producer_id_start;
            ids->end = saturating_add(ids->next, block->producer_id_len);
        }
    }
    ids->fetching = false;
    signal_raise(&ids->fetched);
    rpc_release(&rpc);
    controller_channel_close(&channel);
}

static void producer_ids_send_for_more(struct node *node) {
    struct producer_ids *ids = &node->producer_ids;
    if (ids->fetching || ids->next < ids->end) return;
    ids->fetching = true;
    task_spawn(node->env, &node->request_tasks, producer_ids_fetch_block, node);
}

int64_t node_take_producer_id(void *context) {
    struct node *node = context;
    struct producer_ids *ids = &node->producer_ids;
    producer_ids_send_for_more(node);
    return ids->next < ids->end ? ids->next++ : NO_PRODUCER_ID;
}

static void init_fail(struct request *request, enum kafka_error error) {
    request_reply(request,
                  &(struct init_producer_id_response){.error_code = (int16_t)error,
                                                      .producer_id = NO_PRODUCER_ID,
                                                      .producer_epoch = NO_PRODUCER_EPOCH});
}

static void init_reply(struct node *node, struct request *request) {
    const struct init_producer_id_request *body = request->body;
    if (body->transactional_id.data != NULL) {
        txn_handle_init(&node->transactions, request);
        return;
    }
    int64_t id = node_take_producer_id(node);
    if (id == NO_PRODUCER_ID) {
        init_fail(request, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
    } else {
        request_reply(request, &(struct init_producer_id_response){.producer_id = id});
    }
}

static void init_after_fetching(struct task *task, struct node *node, struct request *request) {
    struct producer_ids *ids = &node->producer_ids;
    producer_ids_send_for_more(node);
    if (ids->fetching) signal_wait(task, &ids->fetched, FOREVER);
    init_reply(node, request);
}

void node_handle_init_producer_id(struct node *node, struct request *request) {
    const struct init_producer_id_request *body = request->body;
    bool is_transactional = body->transactional_id.data != NULL;
    if ((body->producer_id == NO_PRODUCER_ID) != (body->producer_epoch == NO_PRODUCER_EPOCH) ||
        (is_transactional && body->transactional_id.size == 0)) {
        init_fail(request, KAFKA_INVALID_REQUEST);
    } else if (node->producer_ids.next < node->producer_ids.end) {
        init_reply(node, request);
    } else {
        node_handle_in_task(node, request, init_after_fetching);
    }
}
