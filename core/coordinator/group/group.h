/* group.h: the state of one shard of the group coordinator. Private to this folder and its tests.
 *
 * A group is its offsets and one of two kinds of membership. Any write may free a member that its
 * records remove, and one that deletes or converts a group may free the group: look it up again. */
#pragma once

#include "coordinator/call.h"
#include "coordinator/group/classic.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/foreign.h"
#include "coordinator/group/records.h"
#include "coordinator/group/tally.h"

enum {
    GROUPS_PER_SHARD_MAX = 250000,
    GROUP_MEMBERS_MAX = 32768, /* Whatever the settings allow. Ids that were handed out count. */
    GROUP_METADATA_SIZE_MAX = 64 * MIB, /* What all its members have said of themselves. */
    MEMBER_METADATA_SIZE_MAX = 4 * MIB,
    MEMBER_PROTOCOLS_MAX = 64,
    MEMBER_TOPICS_MAX = 100000,
    MEMBER_PARTITIONS_MAX = 1000000,
};

struct groups {
    struct env *env;
    const struct config *config;
    struct shard *shard;
    struct map by_id;
    struct map foreign;             /* See foreign.h. */
    struct map pending_by_producer; /* See pending.c. */
    uint64_t topics_version;        /* From 1. Rises when a topic or a partition comes or goes. */
    struct writer offset_key;       /* Scratch. */

    struct timer expiry_timer;
    bool is_sweeping, sweep_is_due, expiry_is_due;
    struct list unresolved; /* Groups whose patterns wait to be matched. */
    bool is_resolving;
};

enum group_type { GROUP_CLASSIC, GROUP_CONSUMER };

struct group {
    struct groups *groups;
    struct env *env;
    struct bytes id;
    struct map offsets; /* struct committed */
    struct map pending; /* Offsets that wait for a transaction to end, under the same keys. */
    int64_t changed_ms; /* When its membership was last stored, on the wall clock; or -1. */

    /* The other kind is empty. A group that only has offsets counts as classic. */
    enum group_type type;
    struct classic classic;
    struct consumer consumer;
};

struct committed {
    struct bytes topic;
    int32_t partition;
    struct offset_commit_value value;
    int64_t record_offset;
};

static inline const struct image *groups_image(const struct groups *groups) {
    return groups->shard->coordinator->replicas->image;
}

static inline struct group *groups_find(const struct groups *groups, struct bytes id) {
    return map_get(&groups->by_id, id);
}

static inline bool group_has_offsets(const struct group *group) {
    return map_count(&group->offsets) + map_count(&group->pending) > 0;
}

static inline enum kafka_error group_id_check(struct bytes id) {
    return id.size > 0 ? KAFKA_NONE : KAFKA_INVALID_GROUP_ID;
}

/* Whether a request may create one more group. */
enum kafka_error groups_check_room(const struct groups *groups, struct call *call);

/* shard_add for a value of the key's type, or for a tombstone if `value` is NULL. */
void groups_add_record(struct groups *groups, struct group_key key, const void *value);

static inline void group_add_record(const struct group *group, enum group_record_type type,
                                    struct bytes name, const void *value) {
    groups_add_record(group->groups, (struct group_key){type, group->id, name}, value);
}

/* Adds the tombstones of its membership, which leave its offsets alone. */
void group_add_tombstones(const struct group *group);
/* Writes the end of an empty group and of its offsets. */
enum kafka_error group_delete(struct group *group);

bool group_is_empty(const struct group *group);
/* As Kafka's tools show it. */
const char *group_state_name(const struct group *group);
/* Tallies the topics that its members read. False if the broker cannot tell. */
bool group_tally_topics(const struct group *group, struct map *topics);

/* Generations and epochs can come from the log, so even the largest has a successor. */
static inline int32_t epoch_after(int32_t epoch) {
    return epoch == INT32_MAX ? 1 : epoch + 1;
}

/* For a field that older versions of a request leave null. */
static inline bool claim_holds(struct bytes claim, struct bytes truth) {
    return claim.data == NULL || truth.data == NULL || bytes_equal(claim, truth);
}

/* Frees what `*kept` holds and makes it a copy of `view`, which may be null or lie within it. */
void bytes_keep(struct env *env, struct bytes *kept, struct bytes view);
/* In the request's arena: the client's address as Java prints it, and a fresh member id. */
struct bytes call_client_host(struct call *call);
struct bytes call_random_id(struct call *call);

/* offsets.c */
/* Lasts until the next call. */
struct bytes offset_key(const struct group *group, struct bytes topic, int32_t partition);
/* One allocation, for memory_free. */
struct committed *committed_create(struct env *env, const struct group_key *key,
                                   const struct offset_commit_value *value, int64_t record_offset);
/* Takes `committed` over. The later record wins, as it does in compaction. */
void offsets_put(struct group *group, struct committed *committed);
void offsets_replay(struct group *group, const struct group_key *key,
                    const struct offset_commit_value *value, int64_t record_offset);
/* Adds the record of a commit, unless `*error` is set or this sets it. */
void offset_add(struct groups *groups, struct bytes group_id, const struct image_topic *topic,
                int32_t partition, struct offset_commit_value value, int16_t *error);
/* Adds a tombstone, and writes the batch if it has grown large. */
enum kafka_error offset_remove(const struct group *group, const struct committed *committed);
const struct committed *offset_find(const struct group *group, struct bytes topic,
                                    int32_t partition);
/* The topic that it was committed for, or NULL if that has been deleted. */
const struct image_topic *offset_topic(const struct image *image,
                                       const struct committed *committed);

/* pending.c: offsets in open transactions. */
void pending_replay(struct group *group, int64_t producer_id, struct committed *committed);
void pending_replay_marker(void *state, struct txn_marker marker);
/* One of those that wait for this partition, or NULL. */
const struct committed *pending_find(const struct group *group, struct bytes topic,
                                     int32_t partition);
/* Drops those of one partition, or of the whole group, from memory. */
void pending_forget(struct group *group, struct bytes topic, int32_t partition);
void pending_free(struct group *group);
/* Writes a tombstone for each. */
enum kafka_error pending_delete(struct group *group);

/* expiry.c: removes offsets that have expired or lost their topic, and groups left with nothing. */
void expiry_start(struct groups *groups);
void expiry_request_sweep(struct groups *groups);
