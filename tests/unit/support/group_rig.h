/* group_rig.h: a group coordinator on one real log, with its user playing the rest of the broker.
 * Everything is called from the task that opened it. It needs no cmocka, so a fuzzer can use it. */
#pragma once

#include "coordinator/group/group_coordinator.h"

/* The ids of topic "a", which has four partitions, and of "b", which has two. */
#define GROUP_RIG_TOPIC_A "sixteen bytes: a"
#define GROUP_RIG_TOPIC_B "sixteen bytes: b"

struct group_rig {
    struct task *task;
    struct arena arena; /* Holds all requests and responses. */
    struct config *config;
    struct image *image;
    struct replicas replicas;
    struct partition *partition;
    struct coordinator coordinator;
    size_t unanswered_count;
};

struct group_exchange {
    struct request request;
    struct group_rig *rig;
    const void *response; /* NULL until it is answered, and if the connection was closed instead. */
};

/* `settings` are lines of a properties file. Nobody leads the log yet. */
void group_rig_open(struct group_rig *rig, struct task *task, const char *settings);
void group_rig_close(struct group_rig *rig);

/* Lets the disk and the coordinator catch up. It takes a simulated tenth of a second. */
void group_rig_settle(struct group_rig *rig);
/* Starts a new leader epoch, without waiting for the coordinator to load. */
void group_rig_lead(struct group_rig *rig);
void group_rig_resign(struct group_rig *rig);
/* While a follower lags, the high watermark stands still. */
void group_rig_set_lagging(struct group_rig *rig, bool is_lagging);

/* A batch of one record, behind the coordinator's back. */
void group_rig_append(struct group_rig *rig, struct bytes key, struct bytes value);
/* `id` is 16 characters. */
void group_rig_add_topic(struct group_rig *rig, const char *name, const char *id,
                         int32_t partition_count);
void group_rig_remove_topic(struct group_rig *rig, const char *name);

/* `frame` lacks its size. NULL unless it is a well-formed request to the group coordinator. */
struct group_exchange *group_rig_send_frame(struct group_rig *rig, struct bytes frame);
struct group_exchange *group_rig_send(struct group_rig *rig, const struct api_schema *api,
                                      int16_t version, const void *body);
/* Sends, settles and gives the response so far. */
const void *group_rig_call(struct group_rig *rig, const struct api_schema *api, int16_t version,
                           const void *body);
