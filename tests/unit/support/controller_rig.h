/* controller_rig.h: a controller on a real quorum of one, with the test playing brokers 1 to 9. */
#pragma once

#include "tests/unit/support/metadata.h"

#include "controller/controller.h"
#include "protocol/errors.h"
#include "protocol/messages/all.h"

#define RIG_CLUSTER_ID "MkU3OEVBNTcwNTJENDM2Qg"

enum { RIG_NODE_ID = 9, RIG_SESSION_MS = 9000 };

struct rig {
    struct fixture *fixture;
    struct arena arena; /* Holds all requests and responses. */
    struct config *config;
    struct raft *raft;
    struct controller *controller;
    struct image *image; /* What has committed. */
    int64_t applied_end;
    bool hides_commits; /* From the controller. */
    int32_t incarnations;
    int64_t epochs[10]; /* Of each broker's latest registration. */
};

struct exchange {
    struct request request;
    struct rig *rig;
    const void *response; /* NULL until it is answered. */
};

/* min.insync.replicas is 2 unless `settings`, which are lines of a properties file, say otherwise.
 */
struct rig *rig_create(const char *settings);
void rig_free(struct rig *rig);
/* The controller loses the lead and regains it, knowing only what the log holds. */
void rig_fail_over(struct rig *rig);

/* Both bodies pass through their encoding in `version`. */
struct exchange *rig_send(struct rig *rig, const struct api_schema *api, int16_t version,
                          const void *body);
const void *rig_await(struct exchange *exchange);
/* Sends the newest version, and waits. */
const void *rig_call(struct rig *rig, const struct api_schema *api, const void *body);

/* For a new incarnation after an unclean shutdown. */
struct broker_registration_request rig_registration(struct rig *rig, int32_t id);
enum kafka_error rig_register(struct rig *rig, const struct broker_registration_request *body);
/* For a broker that has applied everything. */
struct broker_heartbeat_request rig_heartbeat(const struct rig *rig, int32_t id);
/* Registers and unfences each of these brokers. */
void rig_start_brokers(struct rig *rig, const char *digits);
/* Lets time pass, in which only these brokers send heartbeats. */
void rig_pass_time(struct rig *rig, int64_t duration_ms, const char *digits);

/* Topic "t", each of whose partitions has these replicas. */
void rig_create_topic(struct rig *rig, const char *digits, int32_t partition_count);
const struct image_topic *rig_topic(const struct rig *rig, const char *name);
/* A committed partition of "t" as "leader/ISR/ELR/last known leader", with "-" for no leader. The
 * text lasts as long as the rig. */
const char *rig_state(struct rig *rig, int32_t index);
/* The broker says that it has that partition of "t" in that directory. */
enum kafka_error rig_assign(struct rig *rig, int32_t id, int32_t index, struct uuid directory);
