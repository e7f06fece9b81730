#include "log/progress.h"
#include "log/transactions.h"
#include "node/parts.h"

#include "node/api.h"
#include "replica/partition.h"

/* Looking in */

static struct replica_view replica_view_make(const struct partition *partition) {
    const struct log *log = partition->log;
    return (struct replica_view){.topic = log->topic,
                                 .topic_id = partition->key.topic_id,
                                 .partition = partition->key.index,
                                 .is_leader = partition->role == ROLE_LEADER,
                                 .is_damaged = log->is_damaged,
                                 .leader_epoch = partition->leader_epoch,
                                 .start_offset = log->start_offset,
                                 .last_stable_offset = log_stable_offset(log),
                                 .high_watermark = log->high_watermark,
                                 .end_offset = log->written_end};
}

static void node_on_partition_led(void *context, const struct partition *partition) {
    struct node *node = context;
    coordinator_on_led(&node->groups, partition);
    coordinator_on_led(&node->transactions.runtime, partition);
    if (node->hooks.partition_led == NULL) return;
    struct replica_view view = replica_view_make(partition);
    node->hooks.partition_led(node->hooks.context, &view);
}

static void node_on_watermark_raised(void *context, const struct partition *partition) {
    const struct node *node = context;
    struct replica_view view = replica_view_make(partition);
    if (view.is_leader) {
        node->hooks.watermark_raised(node->hooks.context, &view);
    } else if (node->hooks.watermark_copied != NULL) {
        node->hooks.watermark_copied(node->hooks.context, &view);
    }
}

static void node_on_directories_changed(void *context) {
    signal_raise(&((struct node *)context)->applied); /* Wakes the heartbeats. */
}

const struct image *node_image(const struct node *node) {
    return node->image;
}

int64_t node_metadata_end(const struct node *node) {
    return node->applied_end_offset;
}

int32_t node_quorum_epoch(const struct node *node) {
    return node->raft != NULL ? raft_epoch(node->raft) : -1;
}

static const struct partition *node_find_replica(const struct node *node, struct uuid topic_id,
                                                 int32_t partition) {
    if (node->replicas.stopped) return NULL;
    return replicas_find(&node->replicas, (struct partition_key){topic_id, partition});
}

bool node_view_replica(const struct node *node, struct uuid topic_id, int32_t partition,
                       struct replica_view *view) {
    const struct partition *found = node_find_replica(node, topic_id, partition);
    if (found != NULL && found->log->is_unrecovered) return false;
    if (found != NULL) *view = replica_view_make(found);
    return found != NULL;
}

int32_t node_epoch_at(const struct node *node, struct uuid topic_id, int32_t partition,
                      int64_t offset) {
    const struct partition *found = node_find_replica(node, topic_id, partition);
    return found != NULL ? log_epoch_at(found->log, offset) : -1;
}

/* Requests that wait */

struct request_task {
    struct node *node;
    struct request *request;
    node_task_handler *handle;
};

static void request_task_run(struct task *task, void *argument) {
    const struct request_task *work = argument;
    work->handle(task, work->node, work->request);
}

void node_handle_in_task(struct node *node, struct request *request, node_task_handler *handle) {
    struct request_task *work = ARENA_NEW(&request->arena, struct request_task);
    *work = (struct request_task){node, request, handle};
    task_spawn(node->env, &node->request_tasks, request_task_run, work);
}

/* Starting */

static bool node_listen(struct task *task, struct node *node, const struct endpoint *listener) {
    const struct config *config = node->config;
    bool is_controller = config_is_controller_listener(config, listener->name);
    struct server *server = is_controller ? &node->controller_server : &node->broker_server;
    uint16_t port = listener->port;
    enum status status =
        server_listen(task, server, listener->name, security_gate(&node->security, listener->name),
                      listener->host, &port);
    if (status != STATUS_OK) {
        env_fail(node->env,
                 "Cannot listen on %s:%d for %s: %s. Choose another address in `listeners`.",
                 listener->host, listener->port, listener->name, status_text(status));
        return false;
    }
    log_info(node->env, "Listening on %s://%s:%d", listener->name, listener->host, port);

    if (strcmp(listener->name, config->controller_listener_names.items[0]) == 0)
        node->link.own_port = port;
    FOR_EACH (advertised, node->advertised)
        if (advertised->port == 0 && strcmp(advertised->name, listener->name) == 0)
            advertised->port = port;
    return true;
}

/* Each step that fails has halted the node. A shutdown cancels this at any step. */
static void node_open(struct task *task, void *argument) {
    struct node *node = argument;
    const struct config *config = node->config;
    struct config_error error;
    if (node->hooks.may_open != NULL && !node->hooks.may_open(node->hooks.context, task)) {
        node->env->io->halt(node->env->io, 1);
        return;
    }
    if (!security_open(task, &node->security, &error)) {
        env_fail(node->env, "%s", error.text);
        return;
    }
    if (!storage_open(task, config, &node->storage) ||
        (node->hooks.claimed != NULL && !node->hooks.claimed(node->hooks.context, task)) ||
        (config->is_controller && !bootstrap_read(task, config, &node->first_image))) {
        node->env->io->halt(node->env->io, 1);
        return;
    }
    log_info(node->env,
             "klamm " KLAMM_VERSION " starts as node %d of cluster %s, with data in %s%s",
             config->node_id, node->storage.cluster_id, config->log_dir,
             config->log_dirs.count > 1 ? " and others" : "");
    if (!monitor_open(task, &node->monitor)) return;
    FOR_EACH (listener, config->listeners)
        if (!node_listen(task, node, listener)) return;

    progress_begin(node->env);
    progress_expect_log(node->env);
    struct raft_listener listener = feed_listener(node);
    node->raft = raft_open(task, config, node->storage.cluster_id,
                           node->storage.metadata_directory_id, &listener);
    if (node->raft == NULL) return;
    progress_note_log(node->env);
    node->link.raft = node->security.raft = node->raft;
    if (config->is_controller) {
        node->controller =
            controller_create(node->env, config, node->storage.cluster_id, node->raft);
        controller_set_first_image(node->controller, node->first_image);
        server_accept(&node->controller_server);
        task_spawn(node->env, &node->enrolment_task, enrolment_run, node);
    }
    if (!config->is_broker) {
        progress_end(node->env);
        log_info(node->env, "Controller %d is ready", config->node_id);
        if (node->hooks.ready != NULL) node->hooks.ready(node->hooks.context);
        return;
    }
    bool is_loaded = log_dirs_open(task, config, node->storage.directory_ids, &node->log_dirs);
    progress_end(node->env);
    if (is_loaded && !node->stopping)
        task_spawn(node->env, &node->lifecycle_task, lifecycle_run, node);
}

/* Stopping */

static void node_close_broker(struct task *task, struct node *node) {
    task_group_stop(task, &node->lifecycle_task);
    if (node->broker_epoch >= 0 && node->config->controlled_shutdown_enable)
        lifecycle_leave(task, node);
    node->env->is_stopping = true;

    server_close(task, &node->broker_server);
    replicas_stop(&node->replicas);
    txn_coordinator_stop(&node->transactions);
    task_group_cancel(&node->request_tasks);
    server_join(task, &node->broker_server);
    task_group_join(task, &node->request_tasks);
    txn_coordinator_free(task, &node->transactions);
    coordinator_free(task, &node->groups);
    replicas_free(task, &node->replicas);
    log_dirs_close(task, &node->log_dirs, node->broker_epoch);
}

static void node_close_quorum(struct task *task, struct node *node) {
    task_group_stop(task, &node->enrolment_task);
    if (node->raft != NULL) raft_resign(task, node->raft);
    server_close(task, &node->controller_server);
    controller_free(node->controller);
    node->controller = NULL;
    node->security.raft = NULL;
    if (node->raft != NULL) raft_close(task, node->raft);
    server_join(task, &node->controller_server);
}

static void node_free(struct io_op *op, struct io_result result) {
    (void)result;
    struct node *node = CONTAINER_OF(op, struct node, free_op);
    struct node_hooks hooks = node->hooks;
    image_free(node->image);
    image_free(node->snapshot_image);
    image_free(node->first_image);
    ARRAY_FREE(node->env, node->advertised);
    memory_free(node->env, node);
    if (hooks.stopped != NULL) hooks.stopped(hooks.context);
}

static void node_main(struct task *task, void *argument) {
    struct node *node = argument;
    task_spawn(node->env, &node->start_task, node_open, node);
    while (!node->stopping) signal_wait_surely(task, &node->stop_requested);

    log_info(node->env, "Shutting down");
    /* A start may be waiting for disk space. Otherwise that can go on until our leaders have moved.
     */
    node->env->is_stopping = !task_group_is_empty(&node->start_task);
    task_group_stop(task, &node->start_task);
    node_close_broker(task, node);
    node_close_quorum(task, node);
    node_close_admission(node);
    monitor_close(task, &node->monitor);
    storage_close(node->env, &node->storage);
    security_close(task, &node->security);
    log_info(node->env, "Stopped cleanly");
    env_post(node->env, &node->free_op, node_free); /* A task cannot free its own group. */
}

void node_shutdown(struct node *node) {
    node->stopping = true;
    signal_raise(&node->stop_requested);
}

struct node *node_start(struct env *env, const struct config *config,
                        const struct node_hooks *hooks) {
    struct node *node = MEMORY_NEW(env, struct node);
    node->env = env;
    node->static_config = config;
    node->live_config = *config;
    node->config = config = &node->live_config;
    node->hooks = *hooks;
    node->image = image_create(env);
    node->security = (struct security){env, config, &node->image};
    node->broker_epoch = -1;
    node->link = (struct controller_link){.env = env, .config = config, .leader = -1};
    FOR_EACH (endpoint, config->advertised_listeners)
        *ARRAY_PUSH(env, node->advertised) = *endpoint;

    struct server_limits limits = node_server_limits(config);
    node->broker_server = (struct server){env, api_broker_service(node), limits};
    node->controller_server = (struct server){env, api_controller_service(node), limits};
    node_open_admission(node);
    node->replicas = (struct replicas){
        .env = env,
        .config = config,
        .image = node->image,
        .log_dirs = &node->log_dirs,
        .controller = &node->link,
        .observer = {node, node_on_partition_led,
                     hooks->watermark_raised != NULL ? node_on_watermark_raised : NULL,
                     node_on_directories_changed}};
    node_wire_transactions(node);
    replicas_init(&node->replicas);
    group_coordinator_init(&node->groups, &node->replicas);
    node_wire_monitor(node);
    task_spawn(env, &node->main_task, node_main, node);
    return node;
}
