/* Topics that come into being because a client asked after them. */
#include "node/parts.h"

#include "protocol/messages/create_topics.h"

enum { CREATE_TOPICS_VERSION = 7, WAIT_MS = 1000, INTERNAL_REPLICATION_FACTOR_DEFAULT = 3 };

/* A lone node has to work with no settings. Any other cluster waits for enough brokers, rather than
 * keep its offsets and transactions on fewer for ever. */
static int16_t internal_replication_factor(const struct node *node, int64_t setting) {
    if (setting > 0) return (int16_t)setting;
    if (!config_is_lone(node->config)) return INTERNAL_REPLICATION_FACTOR_DEFAULT;
    return (int16_t)MIN(map_count(&node->image->brokers), INTERNAL_REPLICATION_FACTOR_DEFAULT);
}

static void topic_set(struct create_topics_request_topic *topic, struct arena *arena,
                      const char *name, struct bytes value) {
    *ARENA_PUSH(arena, topic->configs) =
        (struct create_topics_request_config){bytes_of_string(name), value};
}

static void describe_offsets(const struct node *node, struct arena *arena,
                             struct create_topics_request_topic *topic) {
    const struct config *config = node->config;
    topic->num_partitions = (int32_t)config->offsets_topic_num_partitions;
    topic->replication_factor =
        internal_replication_factor(node, config->offsets_topic_replication_factor);
    topic_set(topic, arena, "cleanup.policy", bytes_of_string("compact"));
    topic_set(topic, arena, "compression.type", bytes_of_string("producer"));
    topic_set(topic, arena, "segment.bytes",
              arena_format(arena, "%" PRId64, config->offsets_topic_segment_bytes));
}

static void describe_transactions(const struct node *node, struct arena *arena,
                                  struct create_topics_request_topic *topic) {
    const struct config *config = node->config;
    topic->num_partitions = (int32_t)config->transaction_state_log_num_partitions;
    topic->replication_factor =
        internal_replication_factor(node, config->transaction_state_log_replication_factor);
    topic_set(topic, arena, "cleanup.policy", bytes_of_string("compact"));
    topic_set(topic, arena, "compression.type", bytes_of_string("uncompressed"));
    topic_set(topic, arena, "unclean.leader.election.enable", bytes_of_string("false"));
    topic_set(topic, arena, MIN_INSYNC_REPLICAS,
              arena_format(arena, "%" PRId64, config->transaction_state_log_min_isr));
    topic_set(topic, arena, "segment.bytes",
              arena_format(arena, "%" PRId64, config->transaction_state_log_segment_bytes));
}

static void topic_describe(const struct node *node, struct arena *arena,
                           struct create_topics_request_topic *topic) {
    if (bytes_equal_string(topic->name, OFFSETS_TOPIC_NAME)) {
        describe_offsets(node, arena, topic);
    } else if (bytes_equal_string(topic->name, TRANSACTIONS_TOPIC_NAME)) {
        describe_transactions(node, arena, topic);
    } else {
        topic->num_partitions = (int32_t)node->config->num_partitions;
        topic->replication_factor = (int16_t)node->config->default_replication_factor;
    }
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

void node_create_topics(struct task *task, struct node *node, struct request *request,
                        const struct bytes_array *names) {
    struct create_topics_request create = create_topics_request_default();
    bool is_clients = false; /* Such a topic counts against the client's quota, if it has one. */
    FOR_EACH (name, *names) {
        is_clients |= !topic_is_internal(*name) && map_count(&node->image->quotas) > 0;
        struct create_topics_request_topic *topic =
            create_topics_request_topic_add(&request->arena, &create.topics);
        topic->name = *name;
        topic_describe(node, &request->arena, topic);
    }

    int64_t deadline_ms = env_now_ms(node->env) + WAIT_MS;
    struct controller_channel channel = {.link = &node->link};
    struct rpc rpc = {&create_topics_api, CREATE_TOPICS_VERSION, &create, WAIT_MS};
    if (is_clients ? node_call_as_client(task, node, request, &rpc) == KAFKA_NONE
                   : controller_call(task, &channel, &rpc) == STATUS_OK) {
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
}
