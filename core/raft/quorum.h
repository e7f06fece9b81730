/* quorum.h: what the files of this folder share. Nothing outside includes it.
 *
 *     election.c   decides the role       raft.c      carries its decisions out
 *     campaign.c   asks other voters      serve.c     answers them
 *     follower.c   copies the log         feed.c      sends it
 *     leader.c     commits it             apply.c     gives it to the listener; takes snapshots
 *     mend.c       repairs it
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
    struct progress voters[CONFIG_VOTERS_MAX]; /* In the order of config->voters. */
    struct map observers;                      /* By id. */
    struct list observers_by_age;              /* The longest silent comes first. */
};

struct raft {
    struct env *env;
    const struct config *config;
    const char *cluster_id;
    struct uuid directory_id;
    struct raft_listener listener;
    struct history history;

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
    bool misfit_logged[CONFIG_VOTERS_MAX];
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

static inline size_t raft_voter_index(const struct raft *raft, const struct voter *voter) {
    return (size_t)(voter - raft->config->voters.items);
}

/* peer.c */

/* A duty's connection to one voter. */
struct peer {
    struct raft *raft;
    const struct voter *voter;
    struct rpc_client client;
    struct arena arena; /* For building a request; peer_call empties it. */
    struct rpc rpc;     /* Holds the last response until the next call. */
    int64_t backoff_ms;
};

typedef void peer_duty_fn(struct task *task, struct peer *peer);

void peer_spawn(struct raft *raft, const struct voter *voter, peer_duty_fn *duty);
/* Uses the api's latest version. The response, or NULL if there is none or the duty is over. */
const void *peer_call(struct task *task, struct peer *peer, const struct api_schema *api,
                      const void *request, int64_t wait_ms);
/* Takes the error code of a whole response. False for any error. */
bool peer_accepts(struct peer *peer, int16_t error_code);
/* Passes on what the peer says of the epoch and its leader. False if that ended the duty. */
bool peer_report(struct task *task, struct peer *peer, int32_t epoch, int32_t leader_id);
/* Sleeps longer each time, until `backoff_ms` is zeroed. */
void peer_back_off(struct task *task, struct peer *peer);

/* Every message of the quorum holds one topic with one partition. That partition, or NULL. */
#define SOLE_PARTITION(topics)                                                                     \
    ((topics).count == 1 && (topics).items[0].partitions.count == 1                                \
         ? &(topics).items[0].partitions.items[0]                                                  \
         : NULL)

/* campaign.c and follower.c: the duties. */

void campaign_canvass(struct task *task, struct peer *peer);
void campaign_begin_epoch(struct task *task, struct peer *peer);
void campaign_end_epoch(struct task *task, struct peer *peer);
void follower_follow(struct task *task, struct peer *peer);
void follower_search(struct task *task, struct peer *peer);

/* leader.c */

/* On winning: forgets all progress and appends the LeaderChange batch. */
void leader_begin(struct raft *raft);
void leader_forget_observers(struct raft *raft);
/* Forgets those that have long been silent, and those beyond the limit. */
void leader_expire_observers(struct raft *raft);
/* Appends the one batch that the writer holds. */
void leader_append(struct raft *raft, const struct writer *batch_writer);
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
/* The voter that we vouch for as leader, or NULL. */
const struct voter *serve_leader_endpoint(const struct raft *raft);

/* apply.c: both run for as long as the quorum is open. */

void apply_run(struct task *task, void *argument);
void apply_keep_snapshots(struct task *task, void *argument);
/* Has one taken at once. */
void apply_owe_snapshot(struct raft *raft);

/* mend.c: runs for as long as the quorum is open. */

void mend_run(struct task *task, void *argument);
