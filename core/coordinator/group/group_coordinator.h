/* group_coordinator.h: groups and their committed offsets, kept in __consumer_offsets in Kafka's
 * formats. docs/groups.md describes what clients see. */
#pragma once

#include "coordinator/coordinator.h"

void group_coordinator_init(struct coordinator *coordinator, const struct replicas *replicas);
/* After the image has changed. */
void group_coordinator_on_change(struct coordinator *coordinator,
                                 const struct image_change *change);

void group_handle_join_group(struct coordinator *coordinator, struct request *request);
void group_handle_sync_group(struct coordinator *coordinator, struct request *request);
void group_handle_heartbeat(struct coordinator *coordinator, struct request *request);
void group_handle_leave_group(struct coordinator *coordinator, struct request *request);
void group_handle_consumer_heartbeat(struct coordinator *coordinator, struct request *request);

void group_handle_offset_commit(struct coordinator *coordinator, struct request *request);
void group_handle_txn_offset_commit(struct coordinator *coordinator, struct request *request);
void group_handle_offset_fetch(struct coordinator *coordinator, struct request *request);
void group_handle_offset_delete(struct coordinator *coordinator, struct request *request);

void group_handle_list_groups(struct coordinator *coordinator, struct request *request);
void group_handle_describe_groups(struct coordinator *coordinator, struct request *request);
void group_handle_consumer_describe(struct coordinator *coordinator, struct request *request);
void group_handle_delete_groups(struct coordinator *coordinator, struct request *request);
