/* DescribeProducers (KIP-664): what any replica remembers of its producers, which is how an
 * operator finds a hung transaction. */
#include "protocol/messages/describe_producers.h"
#include "log/transactions.h"
#include "metadata/topic_name.h"
#include "replica/partition.h"

/* Once a response lists this many, its other partitions are refused. */
enum { RESPONSE_PRODUCERS_MAX = 1000000 };

struct description {
    struct arena *arena;
    struct describe_producers_response_partition *answer;
    size_t producer_count;
};

static void description_add(void *context, struct log_producer producer) {
    struct description *description = context;
    description->producer_count++;
    *ARENA_PUSH(description->arena, description->answer->active_producers) =
        (struct describe_producers_response_producer){
            .producer_id = producer.id,
            .producer_epoch = producer.epoch,
            .last_sequence = producer.last_sequence,
            .last_timestamp = producer.last_timestamp,
            .coordinator_epoch = producer.coordinator_epoch,
            .current_txn_start_offset = producer.txn_first_offset,
        };
}

static enum kafka_error description_fill(struct description *description,
                                         const struct replicas *replicas, struct bytes topic) {
    struct describe_producers_response_partition *answer = description->answer;
    const char *fault = topic_name_problem(topic);
    answer->error_message = bytes_of_string(fault);
    if (fault != NULL) return KAFKA_INVALID_TOPIC_EXCEPTION;

    struct partition_name name = {.topic = topic, .key.index = answer->partition_index};
    enum kafka_error error;
    const struct partition *partition = partition_resolve(replicas, &name, &error);
    if (partition == NULL) return error;
    if (description->producer_count >= RESPONSE_PRODUCERS_MAX) {
        answer->error_message = bytes_of_string("The response is full. Ask for fewer partitions.");
        return KAFKA_INVALID_REQUEST;
    }
    log_visit_producers(partition->log, description_add, description);
    return KAFKA_NONE;
}

void replicas_handle_describe_producers(struct replicas *replicas, struct request *request) {
    const struct describe_producers_request *body = request->body;
    size_t count = 0;
    FOR_EACH (topic, body->topics) count += topic->partition_indexes.count;
    if (replicas_refuse_if_too_wide(request, count)) return;

    struct description description = {.arena = &request->arena};
    struct describe_producers_response response = describe_producers_response_default();
    FOR_EACH (topic, body->topics) {
        struct describe_producers_response_topic *answers =
            describe_producers_response_topic_add(&request->arena, &response.topics);
        answers->name = topic->name;
        FOR_EACH (index, topic->partition_indexes) {
            description.answer =
                describe_producers_response_partition_add(&request->arena, &answers->partitions);
            description.answer->partition_index = *index;
            description.answer->error_code =
                (int16_t)description_fill(&description, replicas, topic->name);
        }
    }
    request_reply(request, &response);
}
