/* group_client.h: requests about group "g" and topic "a", for tests on a group_rig. Partitions are
 * written as digits: "02" is partitions 0 and 2. Texts last as long as the rig. */
#pragma once

#include "tests/unit/support/fixture.h"
#include "tests/unit/support/group_rig.h"

#include "protocol/messages/all.h"

/* `check` runs in a task, on a rig that leads and has no initial rebalance delay unless `settings`
 * give one. */
struct group_case {
    const char *name;
    void (*check)(struct group_rig *rig);
    const char *settings;
};

#define GROUP_CASE(check, settings)                                                                \
    { #check, check, settings }

/* Runs each as a cmocka test, and returns how many failed. */
int group_cases_run(struct group_case *cases, size_t count);
bool group_logged(const char *text);
/* Starts a new leader epoch and lets the coordinator load. */
void group_fail_over(struct group_rig *rig);

/* Offsets of one partition. An outsider commits as "" in generation -1. */
struct group_exchange *offset_send_commit(struct group_rig *rig, const char *member_id,
                                          int32_t generation, int32_t partition, int64_t offset);
int16_t offset_commit_error(const struct group_exchange *exchange);
int16_t offset_commit_as(struct group_rig *rig, const char *member_id, int32_t generation,
                         int64_t offset);
struct group_exchange *offset_send_fetch(struct group_rig *rig);
/* Of partition 0. */
int64_t offset_committed(struct group_rig *rig);

/* "classic Stable", or "" if there is no group. */
const char *group_listed(struct group_rig *rig);

enum { CLASSIC_SESSION_MS = 10000, CLASSIC_REBALANCE_MS = 20000 };

/* A consumer of the classic protocol. `{.rig = rig, .id = ""}` is a new one. */
struct classic_client {
    struct group_rig *rig;
    const char *id, *instance_id, *owned;
    int32_t generation;
    const struct group_exchange *joining;
};

/* Sends a JoinGroup, first asking for an id if it needs one, and settles. */
void classic_client_join(struct classic_client *client);
/* NULL while the join is held. On success the client takes the id and generation. */
const struct join_group_response *classic_client_joined(struct classic_client *client);
/* A leader passes its `count` members, who get what their `owned` says. */
struct group_exchange *classic_client_sync(struct classic_client *client,
                                           const struct classic_client *members, size_t count);
const char *classic_synced_partitions(const struct group_exchange *exchange);
int16_t classic_client_heartbeat(struct classic_client *client);
int16_t classic_client_leave(struct classic_client *client);

/* A member of a consumer group. `{.rig = rig, .id = "m"}` is a new one, subscribed to "a". */
struct consumer_client {
    struct group_rig *rig;
    const char *id, *instance_id, *pattern;
    int32_t epoch;
    const char *owned; /* What it was last assigned, of all topics; it reports them as of "a". */
};

int16_t consumer_client_heartbeat(struct consumer_client *client);
