/* create_partitions.c: grows topics, each in one batch. */
#include "controller/state.h"

#include "controller/reassignment.h"
#include "protocol/messages/create_partitions.h"
#include "security/quota.h"

/* One topic on its way through the checks. */
struct growth {
    const struct image *image;
    const struct create_partitions_request_topic *wish;
    const struct image_topic *topic;
    struct arena arena;
    size_t count, replica_count;  /* Of the new partitions. */
    struct int32_array *replicas; /* Of each. */
};

/* What a request may still add. */
struct allowance {
    size_t partitions, replicas;
};

static struct refusal measure(struct growth *growth, struct allowance *allowance) {
    const struct image_partition *first = image_partition(growth->topic, 0);
    if (first == NULL) return (struct refusal){KAFKA_UNKNOWN_TOPIC_OR_PARTITION};
    size_t present = growth->topic->partitions.count;
    if (growth->wish->count <= (int64_t)present)
        return REFUSAL(KAFKA_INVALID_PARTITIONS, &growth->arena,
                       "The topic has %zu partitions, and their number can only rise.", present);

    if (topic_is_internal(growth->wish->name))
        return (struct refusal){KAFKA_INVALID_TOPIC_EXCEPTION,
                                "An internal topic cannot grow: its keys would hash to other "
                                "partitions, and their state would be lost."};

    growth->count = (size_t)growth->wish->count - present;
    growth->replica_count = MAX(reassignment_target_count(first), 1);
    if (growth->count > allowance->partitions ||
        growth->count * growth->replica_count > allowance->replicas)
        return REFUSAL(KAFKA_POLICY_VIOLATION, &growth->arena,
                       "One request can create at most %d partitions and %d replicas.",
                       NEW_PARTITIONS_MAX, NEW_REPLICAS_MAX);
    allowance->partitions -= growth->count;
    allowance->replicas -= growth->count * growth->replica_count;
    return new_partitions_check_room(growth->image, growth->count, &growth->arena);
}

static struct refusal assign(struct growth *growth) {
    struct arena *arena = &growth->arena;
    const struct create_partitions_request_assignment_array *asked = &growth->wish->assignments;
    growth->replicas = arena_allocate(arena, growth->count * sizeof(struct int32_array));
    if (asked->is_null)
        return new_partitions_place(growth->image, growth->count, growth->replica_count,
                                    growth->replicas, arena);
    if (asked->count != growth->count)
        return REFUSAL(KAFKA_INVALID_REPLICA_ASSIGNMENT, arena,
                       "There are %zu assignments for %zu new partitions.", asked->count,
                       growth->count);
    for (size_t i = 0; i < growth->count; i++) {
        growth->replicas[i] = asked->items[i].broker_ids;
        const char *problem =
            new_replicas_problem(growth->image, &growth->replicas[i], growth->replica_count, arena);
        if (problem != NULL)
            return REFUSAL(KAFKA_INVALID_REPLICA_ASSIGNMENT, arena,
                           "Cannot assign partition %zu: %s.", growth->topic->partitions.count + i,
                           problem);
    }
    return (struct refusal){KAFKA_NONE};
}

static void write_partitions(struct controller *controller, struct growth *growth) {
    const struct image_topic *topic = growth->topic;
    size_t present = topic->partitions.count;
    log_info(controller->env, "Growing topic %s from %zu to %zu partitions.", topic->name, present,
             present + growth->count);
    for (size_t i = 0; i < growth->count; i++)
        new_partition_write(controller, topic->id, present + i, &growth->replicas[i],
                            &growth->arena);
    journal_flush(controller);
}

static void grow(struct controller *controller, struct request *request,
                 const struct create_partitions_request_topic *wish, struct allowance *allowance,
                 struct create_partitions_response_result *result) {
    const struct create_partitions_request *body = request->body;
    struct growth growth = {.image = controller->image,
                            .wish = wish,
                            .topic = image_topic_by_name(controller->image, wish->name),
                            .arena = {.env = controller->env}};
    struct refusal refusal = measure(&growth, allowance);
    if (refusal.error == KAFKA_NONE) refusal = assign(&growth);
    if (refusal.error == KAFKA_NONE && !quota_admits_mutation(request, growth.count))
        refusal = (struct refusal){KAFKA_THROTTLING_QUOTA_EXCEEDED, QUOTA_EXCEEDED};
    if (refusal.error == KAFKA_NONE && !body->validate_only) write_partitions(controller, &growth);
    result->error_code = (int16_t)refusal.error;
    result->error_message = arena_copy(&request->arena, bytes_of_string(refusal.reason));
    arena_free(&growth.arena);
}

const void *controller_fail_create_partitions(struct request *request, enum kafka_error error) {
    const struct create_partitions_request *body = request->body;
    struct create_partitions_response *response =
        ARENA_NEW(&request->arena, struct create_partitions_response);
    FOR_EACH (wish, body->topics)
        *ARENA_PUSH(&request->arena, response->results) =
            (struct create_partitions_response_result){wish->name, (int16_t)error};
    return response;
}

static const void *decide(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    const struct create_partitions_request *body = request->body;
    struct create_partitions_response *response =
        ARENA_NEW(&request->arena, struct create_partitions_response);
    struct allowance allowance = {NEW_PARTITIONS_MAX, NEW_REPLICAS_MAX};

    /* A name gets one result, at its first mention. */
    struct map last_mentions = {.env = controller->env};
    FOR_EACH (wish, body->topics) map_put(&last_mentions, wish->name, wish);
    FOR_EACH (wish, body->topics) {
        const void *last = map_remove(&last_mentions, wish->name);
        if (last == NULL) continue;
        struct create_partitions_response_result *result =
            ARENA_PUSH(&request->arena, response->results);
        *result = (struct create_partitions_response_result){
            wish->name, KAFKA_INVALID_REQUEST,
            bytes_of_string("The request names this topic twice.")};
        if (last == wish) grow(controller, request, wish, &allowance, result);
    }
    map_free(&last_mentions);
    return response;
}

void controller_handle_create_partitions(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_create_partitions};
    const struct create_partitions_request *body = request->body;
    controller_submit(controller, request, &handler, body->timeout_ms);
}
