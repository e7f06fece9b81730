/* reassign.c: the requests that start, cancel and list the moves of reassignment.h. */
#include "controller/state.h"

#include "base/probe.h"
#include "controller/reassignment.h"
#include "protocol/messages/alter_partition_reassignments.h"
#include "protocol/messages/list_partition_reassignments.h"

/* Partitions that one request may name. */
enum { NAMED_PARTITIONS_MAX = 100000 };

/* AlterPartitionReassignments */

/* One partition of the request. */
struct move {
    struct controller *controller;
    const struct election_rules *rules;
    const struct image_topic *topic;
    int32_t index;
    const struct image_partition *partition;
    struct arena arena;
};

static void move_write(struct move *move, const struct image_partition *next, const char *cause) {
    const struct election election = election_hold(move->rules, next, &next->isr, &move->arena);
    journal_write_election(move->controller, &election, move->topic, move->index, cause);
}

static struct refusal move_start(struct move *move, const struct int32_array *target,
                                 bool may_resize) {
    const struct image *image = move->controller->image;
    const char *problem = replicas_problem(image, target, &move->arena);
    if (problem != NULL)
        return REFUSAL(KAFKA_INVALID_REPLICA_ASSIGNMENT, &move->arena,
                       "Cannot move the partition there: %s.", problem);
    size_t count = reassignment_target_count(move->partition);
    if (!may_resize && count != target->count)
        return REFUSAL(KAFKA_INVALID_REPLICATION_FACTOR, &move->arena,
                       "That would change the replication factor from %zu to %zu.", count,
                       target->count);

    const struct image_partition next =
        reassignment_start(image, move->partition, target, &move->arena);
    if (next.replicas.count > REPLICAS_MAX)
        return (struct refusal){KAFKA_INVALID_REPLICA_ASSIGNMENT,
                                "The old and new replicas together are too many. Move in steps."};
    move_write(move, &next, "of a reassignment");
    return (struct refusal){KAFKA_NONE};
}

static int64_t complete_count(const struct image_partition *partition) {
    return (int64_t)(partition->isr.count + partition->elr.count);
}

/* Kafka asks only for one replica in sync. But records may have been acknowledged on the strength
 * of the new replicas, whose copies a cancellation deletes. */
static bool cancelling_is_safe(const struct move *move, const struct image_partition *next) {
    int64_t needed = MIN(move->rules->min_isr, (int64_t)next->replicas.count);
    return next->isr.count > 0 &&
           complete_count(next) >= MIN(needed, complete_count(move->partition));
}

static struct refusal move_cancel(struct move *move) {
    if (!reassignment_is_running(move->partition))
        return (struct refusal){KAFKA_NO_REASSIGNMENT_IN_PROGRESS};
    const struct image_partition next =
        reassignment_cancel(move->controller->image, move->partition, &move->arena);
    if (next.replicas.count == 0 ||
        !(move->rules->unclean_enabled || cancelling_is_safe(move, &next))) {
        PROBE(move->controller->env, "reassignment-cancel-refused");
        return (struct refusal){KAFKA_INVALID_REPLICA_ASSIGNMENT,
                                "Too few of the old replicas are in sync to do without the new "
                                "ones. Try again once they have caught up."};
    }
    PROBE(move->controller->env, "reassignment-cancelled");
    move_write(move, &next, "its reassignment was cancelled");
    return (struct refusal){KAFKA_NONE};
}

static struct refusal move_decide(struct move *move, const struct int32_array *target,
                                  bool may_resize) {
    if (move->partition == NULL)
        return (struct refusal){KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "There is no such partition."};
    return target->is_null ? move_cancel(move) : move_start(move, target, may_resize);
}

static void move_topic(struct controller *controller, struct request *request, struct map *seen,
                       const struct alter_partition_reassignments_request_topic *wishes,
                       struct alter_partition_reassignments_response_topic *results) {
    const struct alter_partition_reassignments_request *body = request->body;
    const struct image_topic *topic = image_topic_by_name(controller->image, wishes->name);
    const struct election_rules rules =
        election_rules_make(controller->image, topic, controller->config);
    results->name = wishes->name;
    FOR_EACH (wish, wishes->partitions) {
        int32_t index = wish->partition_index;
        if (topic != NULL) journal_flush_if_repeated(controller, seen, topic->id, index);
        struct move move = {controller,
                            &rules,
                            topic,
                            index,
                            image_partition(topic, index),
                            .arena = {.env = controller->env}};
        struct refusal refusal =
            move_decide(&move, &wish->replicas, body->allow_replication_factor_change);
        struct bytes message = arena_copy(&request->arena, bytes_of_string(refusal.reason));
        *ARENA_PUSH(&request->arena, results->partitions) =
            (struct alter_partition_reassignments_response_partition){index, (int16_t)refusal.error,
                                                                      message};
        arena_free(&move.arena);
    }
}

static struct alter_partition_reassignments_response *alter_response(struct request *request) {
    const struct alter_partition_reassignments_request *body = request->body;
    struct alter_partition_reassignments_response *response =
        ARENA_NEW(&request->arena, struct alter_partition_reassignments_response);
    response->allow_replication_factor_change = body->allow_replication_factor_change;
    return response;
}

const void *controller_fail_alter_reassignments(struct request *request, enum kafka_error error) {
    const struct alter_partition_reassignments_request *body = request->body;
    struct alter_partition_reassignments_response *response = alter_response(request);
    response->error_code = (int16_t)error;
    FOR_EACH (wishes, body->topics) {
        struct alter_partition_reassignments_response_topic *results =
            ARENA_PUSH(&request->arena, response->responses);
        results->name = wishes->name;
        FOR_EACH (wish, wishes->partitions)
            *ARENA_PUSH(&request->arena, results->partitions) =
                (struct alter_partition_reassignments_response_partition){wish->partition_index,
                                                                          (int16_t)error};
    }
    return response;
}

static const void *decide_alter(struct controller *controller, struct call *call) {
    struct request *request = call->request;
    const struct alter_partition_reassignments_request *body = request->body;
    size_t count = 0;
    FOR_EACH (wishes, body->topics) count += MAX(wishes->partitions.count, 1);
    if (count > NAMED_PARTITIONS_MAX)
        return controller_fail_alter_reassignments(request, KAFKA_POLICY_VIOLATION);

    struct alter_partition_reassignments_response *response = alter_response(request);
    struct map seen = {.env = controller->env};
    FOR_EACH (wishes, body->topics)
        move_topic(controller, request, &seen, wishes,
                   ARENA_PUSH(&request->arena, response->responses));
    map_free(&seen);
    return response;
}

void controller_handle_alter_reassignments(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide_alter, controller_fail_alter_reassignments};
    const struct alter_partition_reassignments_request *body = request->body;
    controller_submit(controller, request, &handler, body->timeout_ms);
}

/* ListPartitionReassignments. The reply may outlive the image, so it borrows nothing from it. */

static void list_partition(const struct image_topic *topic, int32_t index, struct arena *arena,
                           struct list_partition_reassignments_response *response) {
    const struct image_partition *partition = image_partition(topic, index);
    if (partition == NULL || !reassignment_is_running(partition)) return;
    struct bytes name = bytes_of_string(topic->name);
    if (response->topics.count == 0 || !bytes_equal(ARRAY_LAST(response->topics).name, name))
        list_partition_reassignments_response_topic_add(arena, &response->topics)->name =
            arena_copy(arena, name);
    struct list_partition_reassignments_response_partition *listed =
        list_partition_reassignments_response_partition_add(
            arena, &ARRAY_LAST(response->topics).partitions);
    listed->partition_index = index;
    listed->replicas = ids_copy(&partition->replicas, arena);
    listed->adding_replicas = ids_copy(&partition->adding_replicas, arena);
    listed->removing_replicas = ids_copy(&partition->removing_replicas, arena);
}

const void *controller_fail_list_reassignments(struct request *request, enum kafka_error error) {
    struct list_partition_reassignments_response *response =
        ARENA_NEW(&request->arena, struct list_partition_reassignments_response);
    response->error_code = (int16_t)error;
    return response;
}

static const void *decide_list(struct controller *controller, struct call *call) {
    const struct list_partition_reassignments_request *body = call->request->body;
    size_t count = 0;
    FOR_EACH (asked, body->topics) count += asked->partition_indexes.count;
    if (count > NAMED_PARTITIONS_MAX)
        return controller_fail_list_reassignments(call->request, KAFKA_POLICY_VIOLATION);

    struct arena *arena = &call->request->arena;
    struct list_partition_reassignments_response *response =
        ARENA_NEW(arena, struct list_partition_reassignments_response);
    FOR_EACH (asked, body->topics) {
        const struct image_topic *topic = image_topic_by_name(controller->image, asked->name);
        FOR_EACH (index, asked->partition_indexes) list_partition(topic, *index, arena, response);
    }
    if (!body->topics.is_null) return response;
    MAP_FOR_EACH (const struct image_topic, topic, &controller->image->topics)
        for (size_t i = 0; i < topic->partitions.count; i++)
            list_partition(topic, (int32_t)i, arena, response);
    return response;
}

void controller_handle_list_reassignments(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide_list, controller_fail_list_reassignments};
    const struct list_partition_reassignments_request *body = request->body;
    controller_submit(controller, request, &handler, body->timeout_ms);
}
