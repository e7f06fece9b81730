/* DescribeTopicPartitions (KIP-966): topics in order of name, a page of partitions at a time. */
#include "node/parts.h"

#include "protocol/messages/describe_topic_partitions.h"

/* A binary heap, least first, so that a page costs no sorting of the names beyond it. */
struct names {
    ARRAY_FIELDS(struct bytes);
};

static bool name_precedes(struct bytes a, struct bytes b) {
    size_t size = MIN(a.size, b.size);
    int order = size > 0 ? memcmp(a.data, b.data, size) : 0;
    return order != 0 ? order < 0 : a.size < b.size;
}

static void names_push(struct names *names, struct bytes name, struct arena *arena) {
    (void)ARENA_PUSH(arena, *names);
    size_t hole = names->count - 1;
    for (; hole > 0 && name_precedes(name, names->items[(hole - 1) / 2]); hole = (hole - 1) / 2)
        names->items[hole] = names->items[(hole - 1) / 2];
    names->items[hole] = name;
}

static struct bytes names_pop(struct names *names) {
    struct bytes *items = names->items;
    struct bytes least = items[0], last = items[--names->count];
    size_t hole = 0;
    for (size_t child = 1; child < names->count; hole = child, child = 2 * hole + 1) {
        if (child + 1 < names->count && name_precedes(items[child + 1], items[child])) child++;
        if (!name_precedes(items[child], last)) break;
        items[hole] = items[child];
    }
    items[hole] = last;
    return least;
}

/* Those that are asked for, from the cursor on. */
static struct names names_wanted(const struct image *image, struct request *request) {
    const struct describe_topic_partitions_request *body = request->body;
    struct names names = {0};
    FOR_EACH (asked, body->topics)
        if (!name_precedes(asked->name, body->cursor.topic_name))
            names_push(&names, asked->name, &request->arena);
    if (body->topics.count > 0) return names;
    MAP_FOR_EACH (const struct image_topic, topic, &image->topics)
        if (!name_precedes(bytes_of_string(topic->name), body->cursor.topic_name))
            names_push(&names, bytes_of_string(topic->name), &request->arena);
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
        if (live_endpoint(image_broker(image, *id), request) == NULL)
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
    struct names names = names_wanted(node->image, request);
    while (names.count > 0 && !response->next_cursor.is_present) {
        struct bytes name = names_pop(&names);
        if (names.count > 0 && bytes_equal(name, names.items[0])) continue;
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
