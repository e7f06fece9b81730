/* consumer.h: a group whose partitions the coordinator shares out (KIP-848).
 *
 * A change of members, subscriptions or topics raises the group's epoch. The next heartbeat
 * computes a target for that epoch. Then each member moves towards it at its own pace: it gives up
 * what it has lost, enters the epoch, and takes each new partition once nobody else holds it.
 * All of this is stored, and only replay changes it. */
#pragma once

#include "coordinator/call.h"
#include "coordinator/group/partition_set.h"
#include "coordinator/group/records.h"

struct group;

/* What a heartbeat gives as its epoch, to do something other than stay. */
enum { EPOCH_JOIN = 0, EPOCH_LEAVE = -1, EPOCH_LEAVE_FOR_NOW = -2 };

/* As stored. */
enum progress_state { PROGRESS_STABLE, PROGRESS_REVOKING, PROGRESS_AWAITING_RELEASE };

/* How far a member has come. It holds both sets. */
struct progress {
    enum progress_state state;
    int32_t epoch, previous_epoch;
    struct partition_set assigned, revoking;
};

struct consumer_member {
    struct group *group;
    struct bytes id;
    struct consumer_group_member_metadata_value profile;
    struct bytes encoded_profile;
    struct arena profile_arena;
    struct partition_set target;
    struct progress progress;

    struct timer session;
    struct timer deadline; /* For revoking; or for a guest's next JoinGroup or SyncGroup. */
    bool is_leaving;       /* Only on the way to consumer_drop_leavers. */
};

/* The topics that a pattern matched. */
struct matches {
    struct bytes pattern;
    struct bytes_array topics;
    struct arena arena;
};

struct consumer {
    int32_t epoch, target_epoch;
    int64_t topics_hash;  /* Of the topics that the target was computed for. */
    struct map members;   /* struct consumer_member, by id. */
    struct map instances; /* The static ones, by instance id. */
    struct map matches;   /* struct matches, by pattern. */

    /* Tallies of the members' profiles, and of the partitions that they hold. */
    struct map topics, patterns, assignors, guest_protocols, held;
    size_t guest_count, metadata_size;

    /* The shard's topics_version when the hash and the matches were last checked, or 0. */
    uint64_t hashed_version, matched_version;
    struct list_link unresolved_link;
    const struct plan *plan; /* The target that a task is working out, or NULL. */
    bool is_oversubscribed;  /* The last one had too many subscriptions. */
    /* Patterns match only the topics that the last member with one may describe. */
    bool knows_matcher;
    struct subject *matcher; /* NULL if that is all of them. */
};

/* It speaks the classic protocol: see guest.h. */
static inline bool consumer_member_is_guest(const struct consumer_member *member) {
    return member->profile.classic_member_metadata.is_present;
}

/* consumer.c: the state and its records. */

bool consumer_protocol_is_enabled(const struct replicas *replicas);
/* Frees everything. Zeroed memory is accepted. */
void consumer_clear(struct group *group);
/* `value` is NULL for a tombstone, and otherwise what `encoded` decodes to. */
void consumer_replay(struct group *group, const struct group_key *key,
                     const union group_value *value, struct bytes encoded);

void consumer_add_epoch(const struct group *group, int32_t epoch, int64_t topics_hash);
/* Adds the record that starts a rebalance, and logs the cause. */
void consumer_add_rebalance(const struct group *group, const char *format, ...) PRINTF_LIKE(2, 3);
void consumer_add_target(const struct group *group, struct bytes member_id,
                         const struct partition_set *target);
void consumer_add_progress(const struct group *group, struct bytes member_id,
                           const struct progress *progress);
void consumer_add_member_tombstones(const struct consumer_member *member);
void consumer_add_tombstones(const struct group *group);

/* Whether every member has reached its target. */
bool consumer_is_stable(const struct group *group);
void consumer_tally_topics(const struct group *group, struct map *topics);
/* For OffsetCommit and OffsetFetch. */
enum kafka_error consumer_member_check_epoch(const struct consumer_member *member, int32_t epoch);

/* membership.c: coming, staying and going, for members of both protocols. */

/* Starts the sessions of members that came from records. */
void consumer_start_sessions(struct group *group);
void consumer_member_renew(struct consumer_member *member);
/* Starts the member's rebalance timeout, at the end of which it is dropped. */
void consumer_member_hurry(struct consumer_member *member);
/* The member that a request claims to be, or NULL and the error. `instance_id` may be null. */
struct consumer_member *consumer_identify(const struct group *group, struct bytes id,
                                          struct bytes instance_id, enum kafka_error *error);
enum kafka_error consumer_check_room(const struct group *group, struct bytes member_id,
                                     struct call *call);
/* What a member starts with. */
struct consumer_group_member_metadata_value consumer_profile_default(void);

/* What a member, new or not, has just said. */
struct report {
    struct bytes member_id;
    struct consumer_group_member_metadata_value profile;
    const struct partition_set *owned; /* NULL if it did not say. */
    /* A static member whose place and partitions it takes, or NULL. */
    const struct consumer_member *predecessor;
};

/* Stores the report, brings the target up to date and moves the member a step towards it.
 * `is_reassigned` says whether its partitions changed. */
enum kafka_error consumer_take_report(struct group *group, struct call *call, struct report *report,
                                      bool *is_reassigned);
/* Removes the members that are marked. It may turn the group into a classic one. */
enum kafka_error consumer_drop_leavers(struct group *group, struct bytes cause);

/* target.c */

extern const char *const assignor_names[ASSIGNOR_COUNT];
/* False if no assignor of that name is switched on. */
bool assignor_find(const struct config *config, struct bytes name, enum assignor *assignor);
/* The one that most members ask for. */
enum assignor consumer_assignor(const struct group *group);
/* Starts a rebalance if the topics are no longer those that the target was computed for. */
enum kafka_error consumer_notice_topics(struct group *group);
/* Does that, and writes a target for the group's epoch if there is none. A large group's follows a
 * moment later, and until then its members go by the one before. */
enum kafka_error consumer_update_target(struct group *group);

/* reconcile.c */

/* The member's next step, with its sets in the arena. False if it stays where it is. */
bool reconcile(const struct consumer_member *member, const struct partition_set *owned,
               struct arena *arena, struct progress *next);
/* Whether another member still holds a partition of its target. */
bool reconcile_is_blocked(const struct consumer_member *member);

/* resolve.c: a member with a pattern has sent this request. */
void consumer_note_matcher(struct group *group, const struct request *request);
/* resolve.c: if patterns or topics have changed, has them matched again in the background. */
void consumer_review_patterns(struct group *group);
