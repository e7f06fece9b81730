/* Metadata, DescribeCluster and FindCoordinator: where things are, from the committed image. */
#include "node/parts.h"

#include "protocol/messages/create_topics.h"
#include "protocol/messages/describe_cluster.h"
#include "protocol/messages/find_coordinator.h"
#include "protocol/messages/metadata.h"

enum {
    /* With no authorizer, anyone may do everything that applies. One bit for each operation. */
    ALL_TOPIC_OPERATIONS = 0x0df8,
    ALL_CLUSTER_OPERATIONS = 0x1fa0,

    ENDPOINT_BROKERS = 1,
    ENDPOINT_CONTROLLERS = 2,
    LISTENER_NOT_FOUND_VERSION = 6,

    CREATE_TOPICS_VERSION = 7,
    AUTO_CREATE_TOPICS_MAX = 1000, /* For one request. */
    AUTO_CREATE_WAIT_MS = 1000,
};

/* How a client on this listener reaches the broker; NULL if it is fenced or has no such listener.
 */
static const struct endpoint *live_endpoint(const struct image_broker *broker,
                                            const struct request *request) {
    return broker != NULL && !broker->fenced ? image_broker_endpoint(broker, request->listener)
                                             : NULL;
}

/* Clients send their administration to "the controller", and any broker will forward it. */
static int32_t any_live_broker(const struct node *node, const struct request *request) {
    int32_t chosen = -1;
    uint64_t seen = 0;
    MAP_FOR_EACH (const struct image_broker, broker, &node->image->brokers)
        if (live_endpoint(broker, request) != NULL && env_random_below(node->env, ++seen) == 0)
            chosen = broker->id;
    return chosen;
}

/* Metadata */

static bool topic_is_internal(struct bytes name) {
    return bytes_equal_string(name, "__consumer_offsets") ||
           bytes_equal_string(name, "__transaction_state");
}

static void describe_partition(const struct image *image, struct request *request,
                               const struct image_partition *state,
                               struct metadata_response_partition *out) {
    const struct image_broker *leader = image_broker(image, state->leader);
    out->leader_id = state->leader;
    out->leader_epoch = state->leader_epoch;
    out->replica_nodes = state->replicas;
    out->isr_nodes = state->isr;
    FOR_EACH (id, state->replicas)
        if (live_endpoint(image_broker(image, *id), request) == NULL)
            *ARENA_PUSH(&request->arena, out->offline_replicas) = *id;
    if (live_endpoint(leader, request) != NULL) return;

    bool lacks_listener =
        leader != NULL && !leader->fenced && request->version >= LISTENER_NOT_FOUND_VERSION;
    out->leader_id = NO_LEADER;
    out->error_code = lacks_listener ? KAFKA_LISTENER_NOT_FOUND : KAFKA_LEADER_NOT_AVAILABLE;
}

static void describe_topic(const struct image *image, struct request *request,
                           const struct image_topic *topic, struct metadata_response_topic *out) {
    const struct metadata_request *body = request->body;
    out->name = bytes_of_string(topic->name);
    out->topic_id = topic->id;
    out->is_internal = topic_is_internal(out->name);
    if (body->include_topic_authorized_operations)
        out->topic_authorized_operations = ALL_TOPIC_OPERATIONS;
    ARENA_RESERVE(&request->arena, out->partitions, topic->partitions.count);
    FOR_EACH (state, topic->partitions) {
        struct metadata_response_partition *partition =
            metadata_response_partition_add(&request->arena, &out->partitions);
        partition->partition_index = (int32_t)(state - topic->partitions.items);
        describe_partition(image, request, state, partition);
    }
}

static bool topic_is_asked_by_id(const struct metadata_request_topic *asked) {
    return !uuid_is_zero(asked->topic_id) || asked->name.data == NULL;
}

/* Each topic is made and described once, however often it is named. */
static void metadata_drop_repeats(struct request *request) {
    struct metadata_request *body = request->body;
    struct map seen = {.env = request->env};
    size_t count = 0;
    FOR_EACH (asked, body->topics) {
        struct bytes key = topic_is_asked_by_id(asked) ? BYTES_OF(asked->topic_id) : asked->name;
        if (map_put(&seen, key, request) == NULL) body->topics.items[count++] = *asked;
    }
    body->topics.count = count;
    map_free(&seen);
}

static void describe_named_topics(const struct node *node, struct request *request,
                                  struct metadata_response_topic_array *topics) {
    const struct metadata_request *body = request->body;
    metadata_drop_repeats(request);
    FOR_EACH (asked, body->topics) {
        bool by_id = topic_is_asked_by_id(asked);
        const struct image_topic *topic = by_id ? image_topic_by_id(node->image, asked->topic_id)
                                                : image_topic_by_name(node->image, asked->name);
        struct metadata_response_topic *out = metadata_response_topic_add(&request->arena, topics);
        if (topic != NULL) {
            describe_topic(node->image, request, topic, out);
        } else if (by_id) {
            out->topic_id = asked->topic_id;
            out->error_code = KAFKA_UNKNOWN_TOPIC_ID;
        } else {
            out->name = asked->name;
            out->is_internal = topic_is_internal(asked->name);
            out->error_code = topic_name_problem(asked->name) != NULL
                                  ? KAFKA_INVALID_TOPIC_EXCEPTION
                                  : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        }
    }
}

static void metadata_reply(struct node *node, struct request *request) {
    const struct metadata_request *body = request->body;
    struct metadata_response response = metadata_response_default();
    response.cluster_id = bytes_of_string(node->storage.cluster_id);
    response.controller_id = any_live_broker(node, request);
    if (body->include_cluster_authorized_operations)
        response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS;
    MAP_FOR_EACH (const struct image_broker, broker, &node->image->brokers) {
        const struct endpoint *endpoint = live_endpoint(broker, request);
        if (endpoint == NULL) continue;
        *ARENA_PUSH(&request->arena, response.brokers) =
            (struct metadata_response_broker){broker->id, bytes_of_string(endpoint->host),
                                              endpoint->port, bytes_of_string(broker->rack)};
    }

    if (body->topics.is_null || (request->version == 0 && body->topics.count == 0)) {
        MAP_FOR_EACH (const struct image_topic, topic, &node->image->topics)
            describe_topic(node->image, request, topic,
                           metadata_response_topic_add(&request->arena, &response.topics));
    } else {
        describe_named_topics(node, request, &response.topics);
    }
    request_reply(request, &response);
}

static bool topic_wants_creating(const struct node *node,
                                 const struct metadata_request_topic *asked) {
    return uuid_is_zero(asked->topic_id) && image_topic_by_name(node->image, asked->name) == NULL &&
           topic_name_problem(asked->name) == NULL && !topic_is_internal(asked->name);
}

static void await_topic(struct task *task, struct node *node, struct bytes name,
                        int64_t deadline_ms) {
    for (;;) {
        bool exists = image_topic_by_name(node->image, name) != NULL;
        int64_t left_ms = deadline_ms - env_now_ms(node->env);
        if ((exists && replicas_are_settled(&node->replicas)) || left_ms <= 0) return;
        struct signal *signal = exists ? &node->replicas.settled : &node->applied;
        if (signal_wait(task, signal, left_ms) != STATUS_OK) return;
    }
}

/* Waiting a moment for the new topics spares the client a round of backing off. */
static void metadata_create_topics(struct task *task, struct node *node, struct request *request) {
    const struct metadata_request *body = request->body;
    struct create_topics_request create = create_topics_request_default();
    FOR_EACH (asked, body->topics) {
        if (create.topics.count == AUTO_CREATE_TOPICS_MAX || !topic_wants_creating(node, asked))
            continue;
        struct create_topics_request_topic *topic =
            create_topics_request_topic_add(&request->arena, &create.topics);
        topic->name = asked->name;
        topic->num_partitions = (int32_t)node->config->num_partitions;
        topic->replication_factor = (int16_t)node->config->default_replication_factor;
    }

    int64_t deadline_ms = env_now_ms(node->env) + AUTO_CREATE_WAIT_MS;
    struct controller_channel channel = {.link = &node->link};
    struct rpc rpc = {&create_topics_api, CREATE_TOPICS_VERSION, &create, AUTO_CREATE_WAIT_MS};
    if (controller_call(task, &channel, &rpc) == STATUS_OK) {
        const struct create_topics_response *response = rpc.response;
        FOR_EACH (result, response->topics) {
            if (result->error_code == KAFKA_NONE ||
                result->error_code == KAFKA_TOPIC_ALREADY_EXISTS) {
                await_topic(task, node, result->name, deadline_ms);
            } else {
                log_warn(node->env, "Cannot create topic %.*s for %s: %s. %.*s",
                         BYTES_ARG(result->name), request->peer->text,
                         kafka_error_name(result->error_code), BYTES_ARG(result->error_message));
            }
        }
    }
    rpc_release(&rpc);
    controller_channel_close(&channel);
    metadata_reply(node, request);
}

void node_handle_metadata(struct node *node, struct request *request) {
    const struct metadata_request *body = request->body;
    if (body->allow_auto_topic_creation && node->config->auto_create_topics_enable) {
        FOR_EACH (asked, body->topics) {
            if (!topic_wants_creating(node, asked)) continue;
            metadata_drop_repeats(request);
            node_handle_in_task(node, request, metadata_create_topics);
            return;
        }
    }
    metadata_reply(node, request);
}

/* DescribeCluster */

static void describe_brokers(const struct node *node, struct request *request,
                             struct describe_cluster_response *response) {
    const struct describe_cluster_request *body = request->body;
    response->controller_id = any_live_broker(node, request);
    MAP_FOR_EACH (const struct image_broker, broker, &node->image->brokers) {
        const struct endpoint *endpoint = image_broker_endpoint(broker, request->listener);
        if (endpoint == NULL || (broker->fenced && !body->include_fenced_brokers)) continue;
        *ARENA_PUSH(&request->arena, response->brokers) = (struct describe_cluster_response_broker){
            broker->id, bytes_of_string(endpoint->host), endpoint->port,
            bytes_of_string(broker->rack), broker->fenced};
    }
}

static void describe_controllers(const struct node *node, struct request *request,
                                 struct describe_cluster_response *response) {
    response->controller_id = raft_leader(node->raft);
    FOR_EACH (voter, node->config->voters)
        *ARENA_PUSH(&request->arena, response->brokers) = (struct describe_cluster_response_broker){
            voter->id, bytes_of_string(voter->host),
            voter->port != 0 ? voter->port : node->link.own_port};
}

void node_handle_describe_cluster(struct node *node, struct request *request) {
    const struct describe_cluster_request *body = request->body;
    bool is_controller = config_is_controller_listener(node->config, request->listener);
    struct describe_cluster_response response = describe_cluster_response_default();
    if (body->endpoint_type != (is_controller ? ENDPOINT_CONTROLLERS : ENDPOINT_BROKERS)) {
        bool is_known =
            body->endpoint_type == ENDPOINT_BROKERS || body->endpoint_type == ENDPOINT_CONTROLLERS;
        response.error_code = request->version == 0 ? KAFKA_INVALID_REQUEST
                              : is_known            ? KAFKA_MISMATCHED_ENDPOINT_TYPE
                                                    : KAFKA_UNSUPPORTED_ENDPOINT_TYPE;
        response.error_message = bytes_of_string(is_controller ? "This is a controller's listener."
                                                               : "This is a broker's listener.");
        request_reply(request, &response);
        return;
    }
    response.endpoint_type = body->endpoint_type;
    response.cluster_id = bytes_of_string(node->storage.cluster_id);
    if (body->include_cluster_authorized_operations)
        response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS;
    (is_controller ? describe_controllers : describe_brokers)(node, request, &response);
    request_reply(request, &response);
}

/* FindCoordinator. No broker coordinates anything, but librdkafka compresses with lz4 only if this
 * API is served. */
void node_handle_find_coordinator(struct node *node, struct request *request) {
    (void)node;
    const struct find_coordinator_request *body = request->body;
    struct bytes message = bytes_of_string("klamm has no consumer groups or transactions.");
    struct find_coordinator_response response = {.error_code = KAFKA_COORDINATOR_NOT_AVAILABLE,
                                                 .error_message = message,
                                                 .node_id = -1,
                                                 .port = -1};
    FOR_EACH (key, body->coordinator_keys)
        *ARENA_PUSH(&request->arena, response.coordinators) =
            (struct find_coordinator_response_coordinator){.key = *key,
                                                           .node_id = -1,
                                                           .port = -1,
                                                           .error_code = response.error_code,
                                                           .error_message = message};
    request_reply(request, &response);
}
