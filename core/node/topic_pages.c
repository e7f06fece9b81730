/* DescribeTopicPartitions (KIP-966): topics in order of name, a page of partitions at a time. */
#include "node/parts.h"

#include "base/sort.h"
#include "metadata/directories.h"
#include "protocol/messages/describe_topic_partitions.h"
#include "security/screen.h"

static int name_compare(const void *left, const void *right) {
    const struct bytes *a = left, *b = right;
    size_t size = MIN(a->size, b->size);
    int order = size > 0 ? memcmp(a->data, b->data, size) : 0;
    return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

static void want(struct request *request, struct bytes name, struct bytes_array *names) {
    const struct describe_topic_partitions_request *body = request->body;
    if (name_compare(&name, &body->cursor.topic_name) >= 0 &&
        request_may(request, ACL_DESCRIBE, ACL_TOPIC, name))
        *ARENA_PUSH(&request->arena, *names) = name;
}

/* Those that are asked for, in order, from the cursor on. */
static struct bytes_array names_wanted(const struct image *image, struct request *request) {
    const struct describe_topic_partitions_request *body = request->body;
    struct bytes_array names = {0};
    FOR_EACH (asked, body->topics) want(request, asked->name, &names);
    if (body->topics.count == 0) {
        MAP_FOR_EACH (const struct image_topic, topic, &image->topics)
            want(request, bytes_of_string(topic->name), &names);
    }
    ARRAY_SORT_UNIQUE(names, name_compare);
    return names;
}

static bool cursor_is_valid(const struct describe_topic_partitions_request *body) {
    if (!body->cursor.is_present) return true;
    if (body->cursor.partition_index < 0) return false;
    FOR_EACH (asked, body->topics)
        if (bytes_equal(asked->name, body->cursor.topic_name)) return true;
    return body->topics.count == 0;
}

static void describe_partition(const struct image *image, struct request *request,
                               const struct image_partition *state,
                               struct describe_topic_partitions_response_partition *out) {
    bool is_reachable = live_endpoint(image_broker(image, state->leader), request) != NULL;
    out->leader_id = is_reachable ? state->leader : NO_LEADER;
    out->leader_epoch = state->leader_epoch;
    out->replica_nodes = state->replicas;
    out->isr_nodes = state->isr;
    out->eligible_leader_replicas = state->elr;
    out->last_known_elr = state->last_known_elr;
    FOR_EACH (id, state->replicas)
        if (live_endpoint(image_broker(image, *id), request) == NULL ||
            image_replica_is_offline(image, state, *id))
            *ARENA_PUSH(&request->arena, out->offline_replicas) = *id;
}

/* Describes as much of the topic as `room` allows, from `index` on, and returns what is left. */
static int64_t describe_topic(const struct image *image, struct request *request, struct bytes name,
                              int32_t index, int64_t room,
                              struct describe_topic_partitions_response *response) {
    const struct image_topic *topic = image_topic_by_name(image, name);
    struct describe_topic_partitions_response_topic *out =
        describe_topic_partitions_response_topic_add(&request->arena, &response->topics);
    out->name = name;
    out->is_internal = topic_is_internal(name);
    out->topic_authorized_operations = ALL_TOPIC_OPERATIONS;
    if (topic == NULL) {
        out->error_code = topic_name_problem(name) != NULL ? KAFKA_INVALID_TOPIC_EXCEPTION
                                                           : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        return room;
    }
    out->topic_id = topic->id;
    for (; image_partition(topic, index) != NULL && room > 0; index++, room--) {
        struct describe_topic_partitions_response_partition *partition =
            describe_topic_partitions_response_partition_add(&request->arena, &out->partitions);
        partition->partition_index = index;
        describe_partition(image, request, image_partition(topic, index), partition);
    }
    if (image_partition(topic, index) != NULL)
        response->next_cursor =
            (struct describe_topic_partitions_response_cursor){true, name, index};
    return room;
}

static void describe_page(const struct node *node, struct request *request,
                          struct describe_topic_partitions_response *response) {
    const struct describe_topic_partitions_request *body = request->body;
    int64_t room =
        MIN(MAX(body->response_partition_limit, 1), node->config->max_request_partition_size_limit);
    const struct bytes_array names = names_wanted(node->image, request);
    FOR_EACH (wanted, names) {
        if (response->next_cursor.is_present) break;
        struct bytes name = *wanted;
        bool is_resumed = bytes_equal(name, body->cursor.topic_name);
        if (room > 0)
            room = describe_topic(node->image, request, name,
                                  is_resumed ? body->cursor.partition_index : 0, room, response);
        else
            response->next_cursor = (struct describe_topic_partitions_response_cursor){true, name};
    }
}

void node_handle_describe_topic_partitions(struct node *node, struct request *request) {
    const struct describe_topic_partitions_request *body = request->body;
    struct describe_topic_partitions_response response =
        describe_topic_partitions_response_default();
    if (cursor_is_valid(body)) {
        describe_page(node, request, &response);
    } else {
        FOR_EACH (asked, body->topics) {
            struct describe_topic_partitions_response_topic *out =
                describe_topic_partitions_response_topic_add(&request->arena, &response.topics);
            out->name = asked->name;
            out->error_code = KAFKA_INVALID_REQUEST;
        }
    }
    request_reply(request, &response);
}
