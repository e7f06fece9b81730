/* election.h: who leads the quorum, as a state machine that does no I/O and reads no clock.
 *
 *     UNATTACHED --timeout--> PROSPECTIVE --pre-votes--> CANDIDATE --votes--> LEADER
 *                              ^   ^   ^------timeout-------'                   | majority silent,
 *     FOLLOWER ----timeout-----'   '-----------timeout------------ RESIGNED <---' or shutdown
 *
 * From any role, news of a later epoch leads to UNATTACHED and news of its leader to FOLLOWER. Only
 * becoming a candidate raises the epoch, and that takes a majority of pre-votes (KIP-996), so a
 * voter that is cut off disturbs nobody. An observer is only ever UNATTACHED or a FOLLOWER.
 *
 * Any node may be followed or given a vote, since our list of voters may be out of date. The owner
 * decides whose requests get here. Only our own majorities are counted by that list.
 *
 * The owner makes `ballot` durable before it sends or answers anything that follows from a step. */
#pragma once

#include "base/uuid.h"
#include "config/config.h"

enum { NO_NODE = -1 };

enum role {
    ROLE_UNATTACHED,
    ROLE_PROSPECTIVE,
    ROLE_CANDIDATE,
    ROLE_LEADER,
    ROLE_RESIGNED,
    ROLE_FOLLOWER,
};

/* What a node must never forget. Within an epoch, each id is set at most once. */
struct ballot {
    int32_t epoch;
    int32_t leader_id; /* Who won the epoch, alive or not. */
    int32_t voted_id;
    struct uuid voted_directory_id; /* Zero in a static quorum. */
};

/* The voters, and what this node is to them. */
struct electorate {
    int32_t ids[CONFIG_VOTERS_MAX];
    size_t count;
    bool is_member; /* Having a voter's id is not enough: it takes that voter's disk too. */
    bool stands;    /* A member does, and so does one whose removal may not be committed. */
};

struct election_voter {
    bool granted;       /* In this round. */
    int64_t fetched_ms; /* From us as leader. */
};

struct election {
    const struct config *config;
    struct electorate electorate;
    struct election_voter voters[CONFIG_VOTERS_MAX]; /* In the order of its ids. */
    struct ballot ballot;
    enum role role;
    uint64_t round;      /* Rises whenever a role is taken up, or taken up afresh. */
    int64_t deadline_ms; /* When EVENT_TIMEOUT is due, or FOREVER. */
    bool leader_answers; /* A follower has fetched, and has had no sign since that it cannot. */
    bool retiring;
};

enum election_event_kind {
    EVENT_TIMEOUT,
    EVENT_RETIRE,
    EVENT_VOTERS_CHANGED, /* To `electorate`. */

    /* These concern the present round, so they carry no epoch. */
    EVENT_GRANTED,         /* `from`, which may be this node, gave its vote or pre-vote. */
    EVENT_FETCHED_BY,      /* `from` fetched from us as leader. */
    EVENT_LEADER_ANSWERED, /* Our fetch succeeded. */
    EVENT_LEADER_GONE,     /* It refuses connections, or says that it leads no more. */

    EVENT_NEWS,           /* `from` is in `epoch`, led by `leader_id` or by nobody it knows. */
    EVENT_EPOCH_ENDED,    /* `from` gives up `epoch`; we have `rank` among its successors. */
    EVENT_PRE_VOTE_ASKED, /* By `from` in `epoch`, with `log_order`. */
    EVENT_VOTE_ASKED,     /* Likewise. */
};

/* Ids and epochs may be anything that a peer sent. */
struct election_event {
    enum election_event_kind kind;
    int32_t from;
    int32_t epoch;
    int32_t leader_id;
    int log_order; /* Above, at or below zero as its log is ahead of ours, level or behind. */
    size_t rank;
    struct uuid directory_id; /* Of a candidate. */
    const struct electorate *electorate;

    int64_t now_ms;
    uint64_t random;
};

/* `config` is borrowed. A sole voter starts out PROSPECTIVE and never has a deadline. */
void election_init(struct election *election, const struct config *config,
                   const struct electorate *electorate, struct ballot saved, int64_t now_ms,
                   uint64_t random);

/* True if the event asked for a vote or a pre-vote, and it is granted. */
bool election_step(struct election *election, const struct election_event *event);

/* The node that this one follows, or itself if it leads, or NO_NODE. */
int32_t election_leader(const struct election *election);
/* The same, for telling others: a follower vouches only for a leader that answers it. */
int32_t election_vouched_leader(const struct election *election);

static inline size_t election_majority(const struct election *election) {
    return election->electorate.count / 2 + 1;
}

/* Given a value for each voter, the largest that a majority has reached. */
int64_t election_majority_value(const struct election *election, const int64_t *values);
