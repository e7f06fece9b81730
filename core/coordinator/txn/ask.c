/* The leader's end of a verification: AddPartitionsToTxn in its brokers' form, to the coordinator.
 */
#include "base/sort.h"
#include "coordinator/txn/txn.h"
#include "protocol/messages/add_partitions_to_txn.h"
#include "replica/verification.h"

/* Together these keep a request far below socket.request.max.bytes. */
enum { ADD_PARTITIONS_VERSION = 5, QUESTIONS_PER_REQUEST_MAX = 500, PARTITIONS_ENOUGH = 10000 };

void txn_coordinator_ask(struct txn_coordinator *coordinator, struct verification *verification) {
    const struct image_topic *topic = image_topic_by_name(coordinator->runtime.replicas->image,
                                                          bytes_of_string(TRANSACTIONS_TOPIC_NAME));
    const struct image_partition *partition =
        image_partition(topic, coordinator_partition_for(topic, verification->transactional_id));
    couriers_send(&coordinator->questions, partition != NULL ? partition->leader : NO_LEADER,
                  &verification->link);
}

/* Kafka reads a transaction's topics as a map, so each is named once. */
static void request_add(struct add_partitions_to_txn_request *request, struct arena *arena,
                        const struct verification *verification) {
    struct add_partitions_to_txn_request_transaction *entry =
        ARENA_PUSH(arena, request->transactions);
    *entry = (struct add_partitions_to_txn_request_transaction){
        verification->transactional_id, verification->producer_id, verification->producer_epoch,
        .verify_only = !verification->adds};
    struct txn_partition_array asked = {0};
    FOR_EACH (item, verification->items)
        if (item->is_asked)
            *ARENA_PUSH(arena, asked) = (struct txn_partition){item->topic, item->key.index};
    ARRAY_SORT_UNIQUE(asked, txn_partition_compare);
    FOR_EACH (partition, asked) {
        if (partition == asked.items || !bytes_equal(partition[-1].topic, partition->topic))
            ARENA_PUSH(arena, entry->topics)->name = partition->topic;
        *ARENA_PUSH(arena, ARRAY_LAST(entry->topics).partitions) = partition->index;
    }
}

static void verification_fail(struct verification *verification, enum kafka_error error) {
    FOR_EACH (item, verification->items)
        if (item->is_asked) item->error = error;
}

struct result {
    struct txn_partition partition; /* First, so that results compare as partitions. */
    enum kafka_error error;
};

static void verification_take(struct verification *verification, struct arena *arena,
                              const struct add_partitions_to_txn_response_transaction *answer) {
    ARRAY(struct result) results = {0};
    FOR_EACH (topic, answer->topic_results)
        FOR_EACH (partition, topic->results_by_partition)
            *ARENA_PUSH(arena, results) =
                (struct result){{topic->name, partition->partition_index},
                                (enum kafka_error)partition->partition_error_code};
    ARRAY_SORT(results, txn_partition_compare);
    FOR_EACH (item, verification->items) {
        struct txn_partition wanted = {item->topic, item->key.index};
        const struct result *result = ARRAY_FIND(results, &wanted, txn_partition_compare);
        /* One is not attempted if the coordinator has yet to hear of another. */
        if (item->is_asked && result != NULL && result->error != KAFKA_OPERATION_NOT_ATTEMPTED)
            item->error = result->error;
    }
}

void questions_deliver(struct task *task, struct courier *courier) {
    struct arena arena = {.env = task->env};
    struct add_partitions_to_txn_request request = add_partitions_to_txn_request_default();
    struct map sent = {.env = task->env}; /* Answers go by the id, so a second one has to wait. */
    size_t partition_count = 0;
    LIST_FOR_EACH (struct verification, verification, &courier->queue, link) {
        if (map_count(&sent) == QUESTIONS_PER_REQUEST_MAX || partition_count >= PARTITIONS_ENOUGH)
            break;
        if (map_get(&sent, verification->transactional_id) != NULL) continue;
        list_remove(&verification->link);
        map_put(&sent, verification->transactional_id, verification);
        verification_fail(verification, KAFKA_COORDINATOR_NOT_AVAILABLE);
        request_add(&request, &arena, verification);
        partition_count += verification->items.count;
    }

    struct rpc rpc = {&add_partitions_to_txn_api, ADD_PARTITIONS_VERSION, &request};
    bool was_answered = courier_call(task, courier, &rpc) == STATUS_OK;
    if (was_answered) {
        const struct add_partitions_to_txn_response *response = rpc.response;
        FOR_EACH (answer, response->results_by_transaction) {
            struct verification *verification = map_get(&sent, answer->transactional_id);
            if (verification != NULL) verification_take(verification, &arena, answer);
        }
    }
    rpc_release(&rpc);
    arena_free(&arena);

    /* Those behind a call that failed fail with it, which bounds how long any has to wait. */
    size_t doomed_count = was_answered ? 0 : courier->queue.count;
    MAP_FOR_EACH (struct verification, verification, &sent) verification_answered(verification);
    map_free(&sent);
    for (; doomed_count > 0; doomed_count--) {
        struct verification *verification = LIST_POP(&courier->queue, struct verification, link);
        verification_fail(verification, KAFKA_COORDINATOR_NOT_AVAILABLE);
        verification_answered(verification);
    }
}
