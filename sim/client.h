/* client.h: what all simulated clients share: a host of their own, connections, and a view of who
 * leads each partition of their topic, which they keep up as Kafka's clients do.
 *
 * A client learns about the cluster only over the wire. It reaches into the run to report to the
 * model, and to see that the faults have ended and it should finish its work. */
#pragma once

#include "protocol/errors.h"
#include "sim/run.h"
#include "sim/wire.h"

enum { NO_BROKER = 0, CLIENT_BACKOFF_MS = 100, RELEASE_NEWEST = 100 };
enum coordinator_type { COORDINATOR_OF_GROUP, COORDINATOR_OF_TRANSACTION };

struct route {
    int32_t leader; /* Or NO_BROKER. */
    int32_t epoch;  /* The newest heard of, or NO_LEADER_EPOCH. */
};

struct client {
    struct run *run;
    const struct workload *workload; /* NULL for the admin. */
    size_t index;
    struct name name;
    struct process *process;
    struct env env;
    struct task_group tasks;
    struct rng rng;
    /* What it has yet to do for the run to count as settled ("has ..."), or NULL. */
    const char *(*unfinished)(const struct client *client);

    int64_t timeout_ms;
    struct wire *wires[NODES_MAX + 1];

    /* After client_follow_topic. */
    struct bytes topic;
    struct uuid topic_id;
    int32_t partition_count;
    struct replica_set *replica_sets;
    int16_t metadata_version;
    struct route routes[PARTITIONS_MAX];
    struct signal routes_found, routes_lost;
    host_set silent; /* Brokers that have failed it since it last knew every leader. */
};

/* Starts the admin, and a client for each of the scenario's workloads. */
void clients_start(struct run *run);

/* Each kind embeds a client as its first member, in `size` zeroed bytes. */
void *client_create(struct run *run, const struct workload *workload, const char *kind,
                    size_t size);
void producer_start(struct run *run, const struct workload *workload);
void consumer_start(struct run *run, const struct workload *workload);
void watcher_start(struct run *run, const struct workload *workload);
void mover_start(struct run *run, const struct workload *workload);
void deleter_start(struct run *run, const struct workload *workload);
void participant_start(struct run *run, const struct workload *workload);
void transactor_start(struct run *run, const struct workload *workload);
void pipeline_start(struct run *run, const struct workload *workload);
void admin_start(struct run *run);
void churn_start(struct run *run, const struct workload *workload);
void operator_start(struct run *run, const struct workload *workload);
void tenant_start(struct run *run, const struct workload *workload);
void crowd_start(struct run *run, const struct workload *workload);
void surveyor_start(struct run *run, const struct workload *workload);
void steward_start(struct run *run, const struct workload *workload);
void scraper_start(struct run *run, const struct workload *workload);
void upgrader_start(struct run *run, const struct workload *workload);
void grower_start(struct run *run, const struct workload *workload);

/* The newest half of the time, and otherwise any. */
int16_t client_pick_version(struct client *client, int16_t oldest, int16_t newest);

/* What a client library speaks, whose age is `release`: from 0 to RELEASE_NEWEST. */
static inline int16_t release_version(uint32_t release, int16_t oldest, int16_t newest) {
    return (int16_t)(oldest + (newest - oldest + 1) * (int)release / (RELEASE_NEWEST + 1));
}

int32_t client_pick_broker(struct client *client);
void client_back_off(struct task *task, struct client *client);
/* Backs off and asks, again and again. Each try has an arena of its own. */
void client_wait_until(struct task *task, struct client *client,
                       bool (*holds)(struct task *, struct client *, struct arena *));

/* Keeps `routes` up from now on. */
void client_follow_topic(struct client *client, int16_t metadata_version);

static inline bool client_knows_epochs(const struct client *client) {
    return client->metadata_version >= 7;
}

static inline bool client_knows_topic_ids(const struct client *client) {
    return client->metadata_version >= 10;
}

/* Asks the partition's leader, once. NO_OFFSET if that fails. */
int64_t client_list_offset(struct task *task, struct client *client, int32_t partition,
                           int64_t timestamp);

/* Asks any broker, once. NO_BROKER if that fails. */
int32_t client_find_coordinator(struct task *task, struct client *client,
                                enum coordinator_type type, struct bytes key, int16_t version);

/* False, and a violation, if an answer names a partition that the topic does not have. */
bool client_check_partition(struct client *client, int32_t partition);
/* False, and a violation, for an error that no fault can explain. */
bool client_check_error(struct client *client, const struct api_schema *api, int16_t error);
/* After `broker` refused a request about the partition. `hint` is the leader that it named. */
void client_on_refusal(struct client *client, int32_t broker, int32_t partition, struct route hint);
void client_on_disconnect(struct client *client, int32_t broker);

#define NO_ROUTE ((struct route){NO_BROKER, NO_LEADER_EPOCH})
#define CLIENT_TRACE(client, ...) TRACE((client)->run, (client)->name.text, __VA_ARGS__)
#define CLIENT_FAIL(client, violation, format, ...)                                                \
    verdict_fail((client)->run->verdict, violation, "%s: " format, (client)->name.text, __VA_ARGS__)
