/* parts.h: what a node is made of. Private to this folder. */
#pragma once

#include "controller/controller.h"
#include "coordinator/call.h"
#include "coordinator/group/group_coordinator.h"
#include "coordinator/txn/txn_coordinator.h"
#include "monitor/monitor.h"
#include "net/server.h"
#include "node/node.h"
#include "node/storage.h"
#include "raft/raft.h"
#include "replica/replicas.h"
#include "security/bootstrap.h"
#include "security/security.h"

struct node {
    struct env *env;
    const struct config *config; /* Points to `live_config`. */
    const struct config *static_config;
    struct config live_config; /* The static one, under the dynamic settings. */
    const struct level_name *root_level, *request_level; /* As a client last set them, or NULL. */
    struct node_hooks hooks;
    struct storage storage;
    struct security security;
    struct admission admission;
    struct monitor monitor;

    struct task_group main_task, start_task;
    bool stopping;
    struct signal stop_requested;
    struct io_op free_op;

    /* Committed metadata, on every node. */
    struct raft *raft;
    struct image *image, *snapshot_image;
    int64_t applied_end_offset;
    struct signal applied;

    /* The controller role. */
    struct controller *controller; /* NULL without it. */
    struct server controller_server;
    struct image *first_image; /* As formatted, or NULL. */
    struct task_group enrolment_task;

    /* The broker role. */
    struct server broker_server;
    ARRAY(struct endpoint) advertised; /* With the ports that were really bound. */
    struct log_dirs log_dirs;
    struct replicas replicas;
    struct coordinator groups;
    struct txn_coordinator transactions;
    struct controller_link link;
    struct task_group lifecycle_task, request_tasks;
    struct uuid incarnation_id;
    int64_t broker_epoch; /* -1 until registered. */
    struct producer_ids {
        int64_t next, end;
        bool fetching;
        struct signal fetched;
    } producer_ids;
};

/* feed.c: takes the quorum's commits to the image, the replicas and the controller. */
struct raft_listener feed_listener(struct node *node);

/* enrolment.c: the task that keeps the node's controller registered. */
void enrolment_run(struct task *task, void *argument);

/* lifecycle.c: the task that registers the broker and keeps its session. */
void lifecycle_run(struct task *task, void *argument);
/* After that task has ended: asks the controller to move our leaders, for a bounded time. */
void lifecycle_leave(struct task *task, struct node *node);

/* Runs `handle` in a task that is cancelled when the broker stops. */
typedef void node_task_handler(struct task *task, struct node *node, struct request *request);
void node_handle_in_task(struct node *node, struct request *request, node_task_handler *handle);

/* configs.c */
/* Brings `live_config` up to date with the image. */
void node_apply_settings(struct node *node);
void node_handle_describe_configs(struct node *node, struct request *request);
void node_handle_list_config_resources(struct node *node, struct request *request);
/* These two serve IncrementalAlterConfigs as well. */
void node_handle_alter_configs(struct node *node, struct request *request);
void node_handle_alter_configs_as_controller(struct node *node, struct request *request);

/* limits.c */
struct server_limits node_server_limits(const struct config *config);
/* Before the servers listen, and after their last connection. */
void node_open_admission(struct node *node);
void node_close_admission(struct node *node);
/* After `live_config` has changed. */
void node_apply_limits(struct node *node);

/* log_dirs.c */
void node_handle_describe_log_dirs(struct node *node, struct request *request);
void node_handle_alter_replica_log_dirs(struct node *node, struct request *request);

/* topic_pages.c */
void node_handle_describe_topic_partitions(struct node *node, struct request *request);

/* describe.c */

/* With no authorizer, anyone may do everything that applies. One bit for each operation. */
enum { ALL_TOPIC_OPERATIONS = 0x0df8, ALL_CLUSTER_OPERATIONS = 0x1fa0 };

/* How the request's client reaches the broker; NULL if it is fenced or lacks that listener. */
const struct endpoint *live_endpoint(const struct image_broker *broker,
                                     const struct request *request);
void node_handle_metadata(struct node *node, struct request *request);
void node_handle_describe_cluster(struct node *node, struct request *request);

/* auto_create.c: asks the controller for these topics on behalf of the request's client, and waits
 * a moment for them, which spares the client a round of backing off. */
void node_create_topics(struct task *task, struct node *node, struct request *request,
                        const struct bytes_array *names);

/* find_coordinator.c */
void node_handle_find_coordinator(struct node *node, struct request *request);

/* forward.c */
void node_forward(struct node *node, struct request *request);
/* Calls the controller on behalf of the request's client. The response lives in the request's
 * arena.
 */
enum kafka_error node_call_as_client(struct task *task, struct node *node, struct request *request,
                                     struct rpc *rpc);
/* Forwards `body` in place of the request's own. The response, which is the API's failure if there
 * was none, lives in the request's arena. */
const void *node_forward_instead(struct task *task, struct node *node, struct request *request,
                                 const void *body);
const void *node_fail_describe_quorum(struct request *request, enum kafka_error error);
void node_handle_envelope(struct node *node, struct request *request);

/* transactions.c: ties the two coordinators to the replicas. Before replicas_init. */
void node_wire_transactions(struct node *node);

/* monitoring.c: after the servers have been set up. */
void node_wire_monitor(struct node *node);

/* producer_ids.c */
/* NO_PRODUCER_ID if none is at hand, in which case it sends for more. */
int64_t node_take_producer_id(void *context);
void node_handle_init_producer_id(struct node *node, struct request *request);
