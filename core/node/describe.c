/* Metadata and DescribeCluster: where things are, from the committed image. */
#include "node/parts.h"

#include "metadata/directories.h"
#include "protocol/messages/describe_cluster.h"
#include "protocol/messages/metadata.h"
#include "security/screen.h"

enum {
    ENDPOINT_BROKERS = 1,
    ENDPOINT_CONTROLLERS = 2,
    LISTENER_NOT_FOUND_VERSION = 6,
    TOPIC_IDS_VERSION = 12,

    AUTO_CREATE_TOPICS_MAX = 1000, /* For one request. */
};

const struct endpoint *live_endpoint(const struct image_broker *broker,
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

static void keep_live(const struct image *image, struct request *request, struct int32_array *ids) {
    struct int32_array live = {0};
    FOR_EACH (id, *ids)
        if (live_endpoint(image_broker(image, *id), request) != NULL)
            *ARENA_PUSH(&request->arena, live) = *id;
    *ids = live;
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
        if (live_endpoint(image_broker(image, *id), request) == NULL ||
            image_replica_is_offline(image, state, *id))
            *ARENA_PUSH(&request->arena, out->offline_replicas) = *id;
    if (request->version == 0 && out->offline_replicas.count > 0) {
        /* The oldest clients expect an address for every replica that they are told of. */
        keep_live(image, request, &out->replica_nodes);
        keep_live(image, request, &out->isr_nodes);
        out->error_code = KAFKA_REPLICA_NOT_AVAILABLE;
    }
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
            if (body->include_topic_authorized_operations)
                out->topic_authorized_operations = ALL_TOPIC_OPERATIONS;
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

static bool topic_wants_creating(const struct node *node, const struct request *request,
                                 const struct metadata_request_topic *asked) {
    return uuid_is_zero(asked->topic_id) && image_topic_by_name(node->image, asked->name) == NULL &&
           topic_name_problem(asked->name) == NULL && request_may_create(request, asked->name) &&
           (!topic_is_internal(asked->name) ||
            bytes_equal_string(asked->name, OFFSETS_TOPIC_NAME) ||
            bytes_equal_string(asked->name, TRANSACTIONS_TOPIC_NAME));
}

static void metadata_create_topics(struct task *task, struct node *node, struct request *request) {
    const struct metadata_request *body = request->body;
    struct bytes_array names = {0};
    FOR_EACH (asked, body->topics) {
        if (names.count < AUTO_CREATE_TOPICS_MAX && topic_wants_creating(node, request, asked))
            *ARENA_PUSH(&request->arena, names) = asked->name;
    }
    node_create_topics(task, node, request, &names);
    metadata_reply(node, request);
}

/* Versions 10 and 11 can carry topic ids, but their reply cannot say that one is unknown. */
static void metadata_refuse_ids(struct request *request) {
    const struct metadata_request *body = request->body;
    struct metadata_response response = metadata_response_default();
    FOR_EACH (asked, body->topics) {
        struct metadata_response_topic *out =
            metadata_response_topic_add(&request->arena, &response.topics);
        out->name = asked->name;
        out->topic_id = asked->topic_id;
        out->error_code = KAFKA_INVALID_REQUEST;
    }
    request_reply(request, &response);
}

void node_handle_metadata(struct node *node, struct request *request) {
    const struct metadata_request *body = request->body;
    FOR_EACH (asked, body->topics) {
        if (request->version >= TOPIC_IDS_VERSION || !topic_is_asked_by_id(asked)) continue;
        metadata_refuse_ids(request);
        return;
    }
    if (body->allow_auto_topic_creation && node->config->auto_create_topics_enable) {
        FOR_EACH (asked, body->topics) {
            if (!topic_wants_creating(node, request, asked)) continue;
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
    struct contact voter;
    for (size_t i = 0; raft_voter_id(node->raft, i) >= 0; i++)
        if (raft_locate(node->raft, raft_voter_id(node->raft, i), request->listener, &voter))
            *ARENA_PUSH(&request->arena, response->brokers) =
                (struct describe_cluster_response_broker){
                    voter.id, arena_copy(&request->arena, bytes_of_string(voter.host)),
                    voter.port != 0 ? voter.port : node->link.own_port};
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
