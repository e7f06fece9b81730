/* A broker's life as the controller sees it: register, catch up with the metadata, ask to be
 * unfenced, send heartbeats, and hand over its leaders before it leaves. */
#include "base/probe.h"
#include "node/parts.h"

#include "config/cordon.h"
#include "config/listener.h"
#include "metadata/features.h"
#include "node/tiers.h"
#include "protocol/messages/broker_heartbeat.h"
#include "protocol/messages/broker_registration.h"

enum { REGISTRATION_VERSION = 4, LEAVING_POLL_MS = 20 };

/* Short enough that a dead connection is replaced before the session runs out. */
static int64_t call_timeout_ms(const struct config *config) {
    return MAX(config->broker_session_timeout_ms / 2, config->broker_heartbeat_interval_ms);
}

static struct broker_registration_request registration_make(struct node *node,
                                                            struct arena *arena) {
    struct broker_registration_request request = broker_registration_request_default();
    request.broker_id = node->config->node_id;
    request.cluster_id = bytes_of_string(node->storage.cluster_id);
    request.incarnation_id = node->incarnation_id;
    request.rack = bytes_of_string(node->config->broker_rack);
    request.previous_broker_epoch =
        node->broker_epoch >= 0 ? node->broker_epoch : log_dirs_previous_epoch(&node->log_dirs);
    FOR_EACH (dir, node->log_dirs)
        if (!(*dir)->volume.is_offline) *ARENA_PUSH(arena, request.log_dirs) = (*dir)->id;
    FOR_EACH (endpoint, node->advertised)
        *ARENA_PUSH(arena, request.listeners) = (struct broker_registration_request_listener){
            bytes_of_string(endpoint->name), bytes_of_string(endpoint->host), endpoint->port,
            (int16_t)config_listener_protocol(node->config, endpoint->name)};
    for (const struct feature *feature = features_supported;
         feature < features_supported + FEATURE_COUNT; feature++)
        *ARENA_PUSH(arena, request.features) = (struct broker_registration_request_feature){
            bytes_of_string(feature->name), feature->level_min, feature->level_max};
    *ARENA_PUSH(arena, request.features) = (struct broker_registration_request_feature){
        bytes_of_string(RAFT_FEATURE), RAFT_VERSION_STATIC, RAFT_VERSION_DYNAMIC};
    return request;
}

static void registration_explain(struct node *node, int16_t error) {
    int32_t id = node->config->node_id;
    if (error == KAFKA_DUPLICATE_BROKER_REGISTRATION) {
        log_info(node->env,
                 "The controller still has a session with broker %d; waiting for it to run out. If "
                 "it never does, another process is using this node.id.",
                 id);
    } else if (error == KAFKA_CLUSTER_AUTHORIZATION_FAILED) {
        env_fail(node->env,
                 "The controller refused to register broker %d, whose principal lacks "
                 "ClusterAction on the cluster. Add it to super.users; the controller's log has "
                 "its name.",
                 id);
    } else if (error == KAFKA_UNSUPPORTED_VERSION) {
        log_warn(node->env,
                 "The cluster has a feature level that klamm lacks, so broker %d cannot register. "
                 "The metadata log will tell which.",
                 id);
    } else if (error != KAFKA_NONE && !kafka_error_is_retriable(error)) {
        env_fail(node->env,
                 "The controller refused to register broker %d of cluster %s: %s. Check "
                 "controller.quorum.voters or controller.quorum.bootstrap.servers, and that all "
                 "nodes were formatted with one cluster id.",
                 id, node->storage.cluster_id, kafka_error_name(error));
    }
}

/* Tries until it works. False if the task was cancelled. */
static bool lifecycle_register(struct task *task, struct node *node,
                               struct controller_channel *channel) {
    const struct config *config = node->config;
    struct arena arena = {.env = node->env};
    node->incarnation_id = uuid_random(node->env);
    struct broker_registration_request request = registration_make(node, &arena);
    int64_t overdue_ms = env_now_ms(node->env) + config->initial_broker_registration_timeout_ms;
    int16_t error = KAFKA_NETWORK_EXCEPTION;
    do {
        struct rpc rpc = {&broker_registration_api, REGISTRATION_VERSION, &request,
                          call_timeout_ms(config)};
        if (controller_call(task, channel, &rpc) == STATUS_OK) {
            const struct broker_registration_response *response = rpc.response;
            if (response->error_code != error) registration_explain(node, response->error_code);
            error = response->error_code;
            if (error == KAFKA_NONE) node->broker_epoch = response->broker_epoch;
        }
        rpc_release(&rpc);
        if (error != KAFKA_NONE && env_now_ms(node->env) >= overdue_ms) {
            log_error(node->env,
                      "Still not registered after initial.broker.registration.timeout.ms, and "
                      "still trying. Is a majority of the voters running, and does "
                      "controller.quorum.voters or controller.quorum.bootstrap.servers name them?");
            overdue_ms = FOREVER;
        }
    } while (error != KAFKA_NONE && controller_back_off(task, channel));
    arena_free(&arena);

    if (error == KAFKA_NONE)
        log_info(node->env, "Registered as broker %d with epoch %" PRId64, config->node_id,
                 node->broker_epoch);
    return !task_is_cancelled(task);
}

/* A failure to get an answer is given as NETWORK_EXCEPTION. */
static struct broker_heartbeat_response heartbeat(struct task *task, struct node *node,
                                                  struct controller_channel *channel,
                                                  bool is_leaving, int64_t timeout_ms) {
    struct broker_heartbeat_request request = broker_heartbeat_request_default();
    request.broker_id = node->config->node_id;
    request.broker_epoch = node->broker_epoch;
    request.current_metadata_offset = node->applied_end_offset - 1;
    request.want_fence = node->replicas.broker_epoch != node->broker_epoch;
    request.want_shut_down = is_leaving;
    struct uuid offline[CONFIG_LOG_DIRS_MAX];
    request.offline_log_dirs.items = offline;
    FOR_EACH (dir, node->log_dirs)
        if ((*dir)->volume.is_offline && !uuid_is_zero((*dir)->id))
            offline[request.offline_log_dirs.count++] = (*dir)->id;

    /* Until it has caught up, the broker may be going by a setting that has changed since. */
    struct uuid cordoned[CONFIG_LOG_DIRS_MAX];
    request.cordoned_log_dirs = (struct uuid_array){cordoned, .is_null = request.want_fence};
    FOR_EACH (dir, node->log_dirs)
        if (!request.want_fence && config_is_cordoned(node->config, (*dir)->volume.path) &&
            !uuid_is_zero((*dir)->id))
            cordoned[request.cordoned_log_dirs.count++] = (*dir)->id;

    struct broker_heartbeat_response response = {.error_code = KAFKA_NETWORK_EXCEPTION};
    int16_t version = node->image->metadata_level >= METADATA_CORDONS ? 2 : 1;
    struct rpc rpc = {&broker_heartbeat_api, version, &request, timeout_ms};
    if (controller_call(task, channel, &rpc) == STATUS_OK)
        response = *(struct broker_heartbeat_response *)rpc.response;
    rpc_release(&rpc);
    return response;
}

static bool heartbeat_was_disowned(const struct broker_heartbeat_response *response) {
    return response->error_code == KAFKA_STALE_BROKER_EPOCH ||
           response->error_code == KAFKA_BROKER_ID_NOT_REGISTERED;
}

static void warn_of_weaker_min_isr(struct node *node) {
    int64_t own = node->config->topic_defaults.min_insync_replicas;
    int64_t in_force = image_topic_config(node->image, NULL, node->config).min_insync_replicas;
    if (in_force < own)
        log_warn(node->env,
                 "This broker was given min.insync.replicas=%" PRId64 ", but the cluster's %" PRId64
                 " is in force. To change that, use kafka-configs.sh with --entity-type brokers "
                 "--entity-default.",
                 own, in_force);
}

/* The next step towards serving, if the metadata now allows it. True if a heartbeat should follow
 * at once. */
static bool lifecycle_advance(struct node *node) {
    const struct image_broker *self = image_broker(node->image, node->config->node_id);
    if (self == NULL || self->epoch != node->broker_epoch) return false;
    if (node->replicas.broker_epoch != node->broker_epoch) {
        if (node->replicas.broker_epoch < 0 && !tiers_allow_start(node)) return false;
        warn_of_weaker_min_isr(node);
        PROBE(node->env, "broker-starts-its-replicas");
        replicas_start(&node->replicas, node->broker_epoch);
        return true;
    }
    if (!self->fenced && task_group_is_empty(&node->broker_server.acceptors)) {
        server_accept(&node->broker_server);
        log_info(node->env, "Broker %d is ready", self->id);
        if (node->hooks.ready != NULL) node->hooks.ready(node->hooks.context);
    }
    return false;
}

/* Returns when the task is cancelled or the controller has dropped our registration. */
static void lifecycle_keep_session(struct task *task, struct node *node,
                                   struct controller_channel *channel) {
    const struct config *config = node->config;
    int64_t due_ms = env_now_ms(node->env) + config->broker_heartbeat_interval_ms;
    uint64_t told_changes = 0; /* A failed directory is news that cannot wait. */
    while (!task_is_cancelled(task)) {
        int64_t now_ms = env_now_ms(node->env);
        if (!lifecycle_advance(node) && now_ms < due_ms && told_changes == node->log_dirs.changes) {
            signal_wait(task, &node->applied, due_ms - now_ms);
            continue;
        }
        told_changes = node->log_dirs.changes;
        struct broker_heartbeat_response response =
            heartbeat(task, node, channel, false, call_timeout_ms(config));
        if (heartbeat_was_disowned(&response)) return;
        if (BUGGIFY(node->env, "heartbeat-changes-connection")) controller_channel_close(channel);
        due_ms = now_ms;
        if (response.error_code == KAFKA_NONE) {
            due_ms += config->broker_heartbeat_interval_ms;
        } else {
            controller_back_off(task, channel);
        }
    }
}

void lifecycle_run(struct task *task, void *argument) {
    struct node *node = argument;
    struct controller_channel channel = {.link = &node->link};
    while (lifecycle_register(task, node, &channel)) {
        lifecycle_keep_session(task, node, &channel);
        if (task_is_cancelled(task)) break;
        log_warn(node->env,
                 "The controller no longer knows broker epoch %" PRId64
                 ", so this broker registers again.",
                 node->broker_epoch);
    }
    controller_channel_close(&channel);
}

void lifecycle_leave(struct task *task, struct node *node) {
    /* By then the controller would have fenced us anyway. */
    int64_t deadline_ms = env_now_ms(node->env) + node->config->broker_session_timeout_ms;
    struct controller_channel channel = {.link = &node->link};
    for (;;) {
        int64_t left_ms = deadline_ms - env_now_ms(node->env);
        if (left_ms <= 0) {
            PROBE(node->env, "broker-stops-without-handover");
            log_warn(node->env, "No controller has confirmed that this broker's leaders have "
                                "moved. Stopping anyway; the data is safe.");
            break;
        }
        struct broker_heartbeat_response response =
            heartbeat(task, node, &channel, true, MIN(left_ms, call_timeout_ms(node->config)));
        if (response.should_shut_down || heartbeat_was_disowned(&response)) break;
        task_sleep(task, LEAVING_POLL_MS);
    }
    controller_channel_close(&channel);
}
