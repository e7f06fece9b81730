/* controller.h: decides who is in the cluster, which topics exist and who leads each partition.
 *
 * Every voter has a controller, and the one on the quorum's leader is active. It keeps an image of
 * its own, which runs ahead of the committed one: it appends records, replays them at once, and
 * holds every reply until all that it had appended by then has committed. When the lead is lost,
 * that image is thrown away. docs/controller.md gives the rules.
 *
 * No function here waits. The controller borrows the env, the config and the quorum. */
#pragma once

#include "metadata/image.h"
#include "net/request.h"
#include "protocol/errors.h"

struct raft;

struct controller *controller_create(struct env *env, const struct config *config,
                                     const char *cluster_id, struct raft *raft);
/* What it writes if it is the cluster's first controller, or NULL for the defaults. Borrowed. */
void controller_set_first_image(struct controller *controller, const struct image *first);
/* Deactivates first. Ignores NULL. */
void controller_free(struct controller *controller);

/* This node leads the quorum in `epoch`, and `committed`, which is copied, reflects the whole log.
 * Appends to the quorum's log before it returns. */
void controller_activate(struct controller *controller, const struct image *committed,
                         int32_t epoch);
/* Answers all that it holds with NOT_CONTROLLER. Harmless if the controller is not active. */
void controller_deactivate(struct controller *controller);
bool controller_is_active(const struct controller *controller);

/* Everything below `end_offset` has committed. Harmless if the controller is not active. */
void controller_on_commit(struct controller *controller, int64_t end_offset);

/* Each takes over the request, and answers NOT_CONTROLLER if the controller is not active. */
void controller_handle_broker_registration(struct controller *controller, struct request *request);
void controller_handle_broker_heartbeat(struct controller *controller, struct request *request);
void controller_handle_assign_replicas_to_dirs(struct controller *controller,
                                               struct request *request);
void controller_handle_alter_partition(struct controller *controller, struct request *request);
void controller_handle_allocate_producer_ids(struct controller *controller,
                                             struct request *request);
void controller_handle_create_topics(struct controller *controller, struct request *request);
void controller_handle_delete_topics(struct controller *controller, struct request *request);
void controller_handle_create_partitions(struct controller *controller, struct request *request);
void controller_handle_alter_configs(struct controller *controller,
                                     struct request *request); /* Or incremental. */
void controller_handle_elect_leaders(struct controller *controller, struct request *request);
void controller_handle_alter_reassignments(struct controller *controller, struct request *request);
void controller_handle_list_reassignments(struct controller *controller, struct request *request);
void controller_handle_unregister_broker(struct controller *controller, struct request *request);
void controller_handle_controller_registration(struct controller *controller,
                                               struct request *request);
void controller_handle_unregister_controller(struct controller *controller,
                                             struct request *request);
void controller_handle_update_features(struct controller *controller, struct request *request);
void controller_handle_create_acls(struct controller *controller, struct request *request);
void controller_handle_delete_acls(struct controller *controller, struct request *request);
void controller_handle_alter_users(struct controller *controller, struct request *request);
void controller_handle_alter_quotas(struct controller *controller, struct request *request);

/* Each builds, in the request's arena, the response that fails all of the request. */
const void *controller_fail_create_topics(struct request *request, enum kafka_error error);
const void *controller_fail_delete_topics(struct request *request, enum kafka_error error);
const void *controller_fail_create_partitions(struct request *request, enum kafka_error error);
const void *controller_fail_alter_configs(struct request *request, enum kafka_error error);
const void *controller_fail_elect_leaders(struct request *request, enum kafka_error error);
const void *controller_fail_alter_reassignments(struct request *request, enum kafka_error error);
const void *controller_fail_list_reassignments(struct request *request, enum kafka_error error);
const void *controller_fail_unregister_broker(struct request *request, enum kafka_error error);
const void *controller_fail_unregister_controller(struct request *request, enum kafka_error error);
const void *controller_fail_update_features(struct request *request, enum kafka_error error);
const void *controller_fail_create_acls(struct request *request, enum kafka_error error);
const void *controller_fail_delete_acls(struct request *request, enum kafka_error error);
const void *controller_fail_alter_users(struct request *request, enum kafka_error error);
const void *controller_fail_alter_quotas(struct request *request, enum kafka_error error);
