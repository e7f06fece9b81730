/* fetch_session.h: incremental fetches (KIP-227). A session remembers which partitions a client
 * reads, from where, and what it was last told, so that both sides send only what has changed.
 * A broker may always decline or forget a session, which is how the limits here are kept.
 *
 * A partition that the client has read to its end rests: fetches leave it out, and so spend nothing
 * on it, until something happens to it. */
#pragma once

#include "base/map.h"
#include "protocol/errors.h"
#include "protocol/messages/fetch.h"
#include "purgatory/purgatory.h"
#include "replica/key.h"

struct partition;

enum {
    FETCH_SESSIONS_PARTITIONS_MAX = 1000000, /* In all sessions together. */
    FETCH_SESSION_IDLE_MS = 120000,          /* After this, a new session may take its slot. */
};

/* One partition that a fetch reads. */
struct fetch_target {
    struct partition_name name;
    int32_t leader_epoch, last_fetched_epoch;
    int64_t offset;
    int64_t start_offset; /* Of a follower's own log. */
    int32_t size_max;
};

struct fetch_sessions {
    struct env *env;
    size_t slots, partition_count;
    struct map by_id;
    struct list consumers, followers; /* Least recently used first. */
    uint64_t rules_version; /* The owner raises it when the ACLs change, which ends rests. */
};

/* What one request asks for, once its session has added the partitions that do not rest. */
struct fetch_plan {
    int32_t session_id; /* 0 for none. */
    int32_t session_epoch;
    bool is_incremental;
    ARRAY(struct fetch_target) targets; /* In the arena, with their names. */
};

/* Negative for a consumer. */
static inline int32_t fetch_replica_id(const struct fetch_request *request) {
    return request->replica_id != -1 ? request->replica_id : request->replica_state.replica_id;
}

void fetch_sessions_init(struct fetch_sessions *sessions, struct env *env, size_t slots);
void fetch_sessions_free(struct fetch_sessions *sessions);

/* Opens, continues or closes the session that the request names. */
enum kafka_error fetch_plan_make(struct fetch_sessions *sessions,
                                 const struct fetch_request *request, bool uses_topic_ids,
                                 bool is_follower, struct arena *arena, struct fetch_plan *plan);

/* Notes the answer for one target, and says whether the response must carry it. */
bool fetch_plan_note(struct fetch_sessions *sessions, const struct fetch_plan *plan,
                     const struct fetch_target *target,
                     const struct fetch_response_partition *answer);
/* After that has said no: the answer stays the same until the partition's waiters are checked. */
void fetch_plan_rest(struct fetch_sessions *sessions, const struct fetch_plan *plan,
                     const struct fetch_target *target, struct partition *partition);

/* Adds the targets whose rest has ended since the plan was made; the earlier ones stay where they
 * are. False if the plan has lost its session, and so would never hear of them. */
bool fetch_plan_extend(struct fetch_sessions *sessions, struct fetch_plan *plan,
                       struct arena *arena);
/* A key that is checked when fetch_plan_extend has something to say, or NULL if it has already. The
 * plan is incremental, and a watch must always be ready. */
struct purgatory_key *fetch_plan_key(struct fetch_sessions *sessions,
                                     const struct fetch_plan *plan);
