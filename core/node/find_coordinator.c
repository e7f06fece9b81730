/* FindCoordinator: the leader of the partition that holds a key. */
#include "node/parts.h"

#include "protocol/messages/find_coordinator.h"

enum { KEY_GROUP = 0, KEY_TRANSACTION = 1, KEY_SHARE = 2, BATCH_VERSION = 4, SHARE_VERSION = 6 };

/* The topic that holds the request's keys; null if there is none for their type. */
static struct bytes topic_name_for(const struct request *request) {
    int8_t type = ((const struct find_coordinator_request *)request->body)->key_type;
    if (type == KEY_GROUP) return bytes_of_string(OFFSETS_TOPIC_NAME);
    return type == KEY_TRANSACTION ? bytes_of_string(TRANSACTIONS_TOPIC_NAME) : NULL_BYTES;
}

static struct find_coordinator_response_coordinator
coordinator_missing(struct bytes key, enum kafka_error error, const char *why) {
    return (struct find_coordinator_response_coordinator){.key = key,
                                                          .node_id = -1,
                                                          .port = -1,
                                                          .error_code = (int16_t)error,
                                                          .error_message = bytes_of_string(why)};
}

static struct find_coordinator_response_coordinator
coordinator_find(const struct node *node, const struct request *request, struct bytes key) {
    int8_t type = ((const struct find_coordinator_request *)request->body)->key_type;
    if (type == KEY_SHARE && request->version >= SHARE_VERSION)
        return coordinator_missing(key, KAFKA_COORDINATOR_NOT_AVAILABLE,
                                   "klamm has no share groups.");
    struct bytes name = topic_name_for(request);
    if (name.data == NULL)
        return coordinator_missing(key, KAFKA_INVALID_REQUEST, "The key's type is unknown.");

    const struct image_topic *topic = image_topic_by_name(node->image, name);
    const struct image_partition *state =
        image_partition(topic, coordinator_partition_for(topic, key));
    const struct endpoint *endpoint =
        state != NULL ? live_endpoint(image_broker(node->image, state->leader), request) : NULL;
    if (endpoint == NULL)
        return coordinator_missing(key, KAFKA_COORDINATOR_NOT_AVAILABLE,
                                   "The partition that holds this key has no leader.");
    return (struct find_coordinator_response_coordinator){
        key, state->leader, bytes_of_string(endpoint->host), endpoint->port};
}

static void find_reply(const struct node *node, struct request *request) {
    const struct find_coordinator_request *body = request->body;
    struct find_coordinator_response response = find_coordinator_response_default();
    ARENA_RESERVE(&request->arena, response.coordinators, body->coordinator_keys.count);
    FOR_EACH (key, body->coordinator_keys)
        *ARENA_PUSH(&request->arena, response.coordinators) = coordinator_find(node, request, *key);
    if (request->version < BATCH_VERSION) {
        struct find_coordinator_response_coordinator only =
            coordinator_find(node, request, body->key);
        response = (struct find_coordinator_response){.error_code = only.error_code,
                                                      .error_message = only.error_message,
                                                      .node_id = only.node_id,
                                                      .host = only.host,
                                                      .port = only.port};
    }
    request_reply(request, &response);
}

static void find_after_creating(struct task *task, struct node *node, struct request *request) {
    struct bytes name = topic_name_for(request);
    node_create_topics(task, node, request, &(struct bytes_array){&name, 1});
    find_reply(node, request);
}

void node_handle_find_coordinator(struct node *node, struct request *request) {
    const struct find_coordinator_request *body = request->body;
    struct bytes name = topic_name_for(request);
    if (body->coordinator_keys.count > CALLS_PER_REQUEST_MAX) {
        request_refuse(request, "its FindCoordinator names more than %d keys",
                       CALLS_PER_REQUEST_MAX);
    } else if (name.data != NULL && image_topic_by_name(node->image, name) == NULL) {
        node_handle_in_task(node, request, find_after_creating);
    } else {
        find_reply(node, request);
    }
}
