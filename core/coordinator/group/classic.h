/* classic.h: a group whose members share out the work themselves, one generation at a time.
 *
 *     EMPTY -> JOINING -> SYNCING -> STABLE      JOINING: waits for every member's JoinGroup
 *       ^------'  ^---------+----------'         SYNCING: waits for the leader's assignment
 *
 * Only EMPTY and STABLE are stored, and only replay enters them. A rebalance lives in memory: a new
 * coordinator starts from the last generation that had an assignment, and the members or their
 * absence start another. */
#pragma once

#include "coordinator/call.h"
#include "protocol/messages/group_records.h"
#include "protocol/messages/join_group.h"

struct group;

enum { JOIN_ID_REQUIRED_VERSION = 4 }; /* From here on a newcomer is first sent its id. */

enum classic_state { CLASSIC_EMPTY, CLASSIC_JOINING, CLASSIC_SYNCING, CLASSIC_STABLE };

struct classic_member {
    struct group *group;
    struct bytes id, instance_id, client_id, client_host, assignment;
    int32_t session_timeout_ms, rebalance_timeout_ms;
    struct join_group_request_protocol_array protocols; /* The favourite first; no name twice. */
    struct arena protocols_arena;

    bool is_new;     /* It has been in no generation yet. */
    bool has_joined; /* In this rebalance, even if its client has since hung up. */
    bool owes_sync;
    struct call *join, *sync;
    struct timer session;
};

struct classic {
    enum classic_state state;
    int32_t generation;
    struct bytes protocol_type, protocol_name, leader_id;
    struct map members;   /* struct classic_member, by id. */
    struct map instances; /* The static ones, by instance id (KIP-345). */
    struct map pending;   /* Ids that were handed out and have yet to come back (KIP-394). */
    struct map protocols; /* A tally of the members' protocols. */
    size_t metadata_size, joined_count, owed_sync_count;

    struct timer deadline; /* For joining, and then for syncing. */
    /* The first rebalance of an empty group waits for as long as members keep coming (KIP-134). */
    bool is_gathering, has_grown;
    int64_t gathering_left_ms;
};

/* classic.c: the members. */

/* Frees everything, and leaves it EMPTY. Zeroed memory is accepted. */
void classic_clear(struct group *group);
void classic_replay(struct group *group, const struct group_metadata_value *value);
/* The group as it stands, for a record. The members are in the map's order. */
struct group_metadata_value classic_snapshot(const struct group *group, struct arena *arena);
bool classic_tally_topics(const struct group *group, struct map *topics);

struct classic_member *classic_member_create(struct group *group, struct bytes id);
/* Its parked calls fail with `error`. */
void classic_member_free(struct classic_member *member, enum kafka_error error);
void classic_member_set_instance(struct classic_member *member, struct bytes instance_id);
void classic_member_set_protocols(struct classic_member *member,
                                  const struct join_group_request_protocol_array *protocols);
void classic_member_set_joined(struct classic_member *member, bool has_joined);
void classic_member_set_owes_sync(struct classic_member *member, bool owes_sync);
/* Null if it lacks that protocol. */
struct bytes classic_member_metadata(const struct classic_member *member, struct bytes protocol);
/* The member that a request claims to be, or NULL and the error. `instance_id` may be null. */
struct classic_member *classic_identify(const struct group *group, struct bytes id,
                                        struct bytes instance_id, enum kafka_error *error);
size_t protocols_size(const struct join_group_request_protocol_array *protocols);

void classic_add_pending(struct group *group, struct bytes id, int32_t timeout_ms);
/* False if the id was not pending. */
bool classic_remove_pending(struct group *group, struct bytes id);

/* rebalance.c: the phases and their timers. */

/* Starts the sessions of members that came from a record. */
void classic_start_sessions(struct group *group);
void classic_member_renew(struct classic_member *member);
/* Starts a rebalance and logs its cause; or, if one is under way, sees whether all have joined. */
void classic_rebalance(struct group *group, const char *format, ...) PRINTF_LIKE(2, 3);
/* Ends the JOINING phase, if that is where the group is and nobody is missing. */
void classic_check_joined(struct group *group);
/* The favourite among the protocols that every member has. It is a view into the tally. */
struct bytes classic_elect_protocol(const struct group *group);
/* Fills in the answer to a JoinGroup with the current generation. */
void classic_answer_join(const struct classic_member *member, struct call *call);
