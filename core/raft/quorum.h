/* quorum.h: what the files of this folder share. Nothing outside includes it.
 *
 *     election.c   decides the role       raft.c      carries its decisions out
 *     campaign.c   asks other voters      serve.c     answers them
 *     follower.c   copies the log         feed.c      sends it
 *     leader.c     commits it             apply.c     gives it to the listener; takes snapshots
 *     mend.c       repairs it             members.c   knows who votes, and where
 *     enlist.c     asks to be listed      reconfigure.c  changes the list
 *     peer.c       calls another node     status.c    reports to the operator
 *
 * Whatever a role does by itself is a duty: a task that is cancelled as soon as the round ends, and
 * joined before those of the next round start. So a duty that is not cancelled is still in its role
 * and its epoch, and only one role at a time changes the log. */
#pragma once

#include "base/map.h"
#include "net/request.h"
#include "net/rpc.h"
#include "raft/election.h"
#include "raft/history.h"
#include "raft/voters.h"

/* Of the records or snapshot bytes in one reply, though a batch is never split. */
enum { RAFT_FETCH_SIZE = 1 * MIB };

/* The replica id of a fetch for a repair. It is Kafka's for a debugging consumer. */
enum { RAFT_MENDER_ID = -2 };

/* How far another node has come, as the leader knows it. */
struct progress {
    int32_t id;
    struct uuid directory_id;
    int64_t end_offset; /* Synced there, and a prefix of our log; -1 if unknown. */
    int64_t fetched_ms; /* Monotonic, or -1 for never. */
    int64_t caught_up_ms;
    int64_t leader_end_then; /* Our own end at its last fetch. */
    struct list_link link;   /* For an observer. */
};

struct leadership {
    int64_t epoch_start_offset;                /* Of our LeaderChange batch. */
    struct progress voters[CONFIG_VOTERS_MAX]; /* While we lead, in the order of raft_voters. */
    size_t voter_count;
    struct map observers;         /* By id and directory id. */
    struct list observers_by_age; /* The longest silent comes first. */
    struct voter_set announced;   /* What static voters have said of themselves, for an upgrade. */
};

struct raft {
    struct env *env;
    const struct config *config;
    const char *cluster_id;
    struct uuid directory_id;
    struct raft_listener listener;
    struct history history;
    struct roster roster;
    struct contact heard_leader; /* Where we were told that the leader of an epoch is... */
    int32_t heard_epoch;         /* ...and of which. */
    bool is_reconfiguring;       /* A request holds the right to change the voters. */
    bool has_joined;             /* It has been a voter since it started. */

    struct election election;
    struct timer deadline;
    struct ballot saved;
    struct task_lock saving;
    struct leadership leadership; /* Of the last epoch that we led. */

    int64_t high_watermark; /* All below it is committed, and is what our log holds. Only rises. */
    int64_t first_heard_watermark; /* The first that a leader told us of, or 0. */
    struct log_end applied;
    int64_t applied_timestamp;
    int64_t unsnapshotted_size;     /* Applied since the last snapshot... */
    int64_t unsnapshotted_since_ms; /* ...from this time on. */
    int32_t told_leader_id, told_epoch;
    bool owes_snapshot; /* For a repair, here or elsewhere. */
    bool is_mending; /* It started with damage, and neither votes nor follows until it is whole. */

    struct task_group duties;
    struct task_group tasks; /* All others. Cancelled means closing. */
    struct signal changed;   /* The round, the high watermark or what is written. */
    struct signal round_ended, snapshot_wanted, damage_found;
    size_t request_count;
    bool misfit_logged[2 * CONFIG_VOTERS_MAX]; /* By the remainder of a contact's id. */
};

/* raft.c */

/* Starts to vote, follow and apply, with a history that is whole. */
void raft_take_part(struct raft *raft);
/* Fills in the event's time and randomness, steps the election and acts on the outcome. */
bool raft_step(struct raft *raft, struct election_event event);
/* Returns once the ballot, as it was at the call or later, is durable. False after env_fail. */
bool raft_save(struct task *task, struct raft *raft);
/* Raises the high watermark, if `offset` is above it. */
void raft_commit(struct raft *raft, int64_t offset);
/* Tells the listener who leads, if that is news and it may know. */
void raft_tell_leader(struct raft *raft);

static inline bool raft_leads(const struct raft *raft) {
    return raft->election.role == ROLE_LEADER;
}

/* Valid until the next wait or append. */
static inline const struct voter_set *raft_voters(const struct raft *raft) {
    return &ARRAY_LAST(raft->roster.sets);
}

/* members.c */

struct contact_array {
    ARRAY_FIELDS(struct contact);
};

/* Reads the voters from the history, or from as much as is sound. False after env_fail. */
bool members_load(struct task *task, struct raft *raft);
struct electorate members_electorate(const struct raft *raft);
/* Tells the election, if the roster or the high watermark has changed who votes or stands. */
void members_review(struct raft *raft);
/* After the roster has changed. */
void members_adopt(struct raft *raft);
/* The voter with this id and disk, or NULL. */
const struct voters_record_voter *members_find(const struct raft *raft, int32_t id,
                                               struct uuid directory_id);
/* Whether the voters that our log names are the only ones that there can be. */
bool members_are_static(const struct raft *raft);

/* This node, as a Voters record should have it. */
struct voters_record_voter members_describe_self(const struct raft *raft, struct arena *arena);
/* Whether it is in a Voters record, which describes it otherwise. */
bool members_misdescribe_self(const struct raft *raft);

void members_note_leader(struct raft *raft, int32_t epoch, int32_t id, struct bytes host,
                         int32_t port);
/* The other voters, and then the other addresses in the settings. The caller frees the array. */
struct contact_array members_contacts(const struct raft *raft);
struct contact members_contact_of(const struct raft *raft, const struct voters_record_voter *voter,
                                  const char *listener);

/* peer.c */

/* A connection to one controller. */
struct peer {
    struct raft *raft;
    struct contact contact;
    struct rpc_client client;
    struct arena arena; /* For building a request; peer_call empties it. */
    struct rpc rpc;     /* Holds the last response until the next call. */
    int64_t backoff_ms;
};

typedef void peer_duty_fn(struct task *task, struct peer *peer);

struct peer peer_make(struct raft *raft, const struct contact *contact);
void peer_close(struct peer *peer);
void peer_spawn(struct raft *raft, const struct contact *contact, peer_duty_fn *duty);
/* Uses the api's latest version. The response, or NULL if there is none or the duty is over. */
const void *peer_call(struct task *task, struct peer *peer, const struct api_schema *api,
                      const void *request, int64_t wait_ms);
/* Takes the error code of a whole response. False for any error. */
bool peer_accepts(struct peer *peer, int16_t error_code);
/* Passes on what the peer says of the epoch and its leader. False if that ended the duty. */
bool peer_report(struct task *task, struct peer *peer, int32_t epoch, int32_t leader_id);
bool peer_report_as(struct task *task, struct peer *peer, int32_t from, int32_t epoch,
                    int32_t leader_id);
/* Before either, with the response's node_endpoints. */
#define PEER_NOTE_LEADER(peer, epoch, leader_id, endpoints)                                        \
    FOR_EACH (endpoint, endpoints)                                                                 \
        if (endpoint->node_id == (leader_id))                                                      \
    members_note_leader((peer)->raft, epoch, leader_id, endpoint->host, endpoint->port)
/* Sleeps longer each time, until `backoff_ms` is zeroed. */
void peer_back_off(struct task *task, struct peer *peer);

/* Every message of the quorum holds one topic with one partition. That partition, or NULL. */
#define SOLE_PARTITION(topics)                                                                     \
    ((topics).count == 1 && (topics).items[0].partitions.count == 1                                \
         ? &(topics).items[0].partitions.items[0]                                                  \
         : NULL)

/* campaign.c, follower.c and enlist.c: the duties. */

void campaign_canvass(struct task *task, struct peer *peer);
void campaign_canvass_stranger(struct task *task, struct peer *peer);
void campaign_begin_epoch(struct task *task, struct peer *peer);
void campaign_end_epoch(struct task *task, struct peer *peer);
void follower_follow(struct task *task, struct peer *peer);
void follower_search(struct task *task, struct peer *peer);
void enlist_run(struct task *task, struct peer *peer);

/* leader.c */

/* On winning: forgets all progress and appends the LeaderChange batch. */
void leader_begin(struct raft *raft);
void leader_forget_observers(struct raft *raft);
/* Forgets those that have long been silent, and those beyond the limit. */
void leader_expire_observers(struct raft *raft);
/* Appends the one batch that the writer holds. */
void leader_append(struct raft *raft, const struct writer *batch_writer);
/* Appends a Voters record, which is in force at once. `voters` is sound. */
void leader_append_voters(struct raft *raft, struct voters_record_voter_array voters);
/* Of a voter or an observer. NULL if there is none. Valid until the next wait. */
const struct progress *leader_progress(const struct raft *raft, int32_t id,
                                       struct uuid directory_id);
/* A node has fetched in our epoch. `end_offset` is -1 unless its log is a prefix of ours. */
void leader_on_fetch(struct raft *raft, int32_t id, struct uuid directory_id, int64_t end_offset);
void leader_advance(struct raft *raft);
/* -1 until a record of our own epoch is committed: before that, others may know a higher one. */
int64_t leader_high_watermark(const struct raft *raft);

/* serve.c */

/* Ends the request. If the task is cancelled, the quorum is closing. */
typedef void serve_fn(struct task *task, struct raft *raft, struct request *request);

/* Gives the request a task of its own. */
void serve_spawn(struct raft *raft, struct request *request, bool from_voter, serve_fn *serve);
/* The error code of a whole response. `partition` is what SOLE_PARTITION gave. */
int16_t serve_check_request(const struct raft *raft, struct bytes cluster_id,
                            const void *partition);
int16_t serve_check_partition(struct bytes topic, int32_t partition);
/* The node that we vouch for as leader, as the request's sender reaches it. Its id may be NO_NODE.
 */
struct contact serve_leader(const struct raft *raft, const struct request *request);

/* apply.c: both run for as long as the quorum is open. */

void apply_run(struct task *task, void *argument);
void apply_keep_snapshots(struct task *task, void *argument);
/* Has one taken at once. */
void apply_owe_snapshot(struct raft *raft);

/* mend.c: runs for as long as the quorum is open. */

void mend_run(struct task *task, void *argument);
