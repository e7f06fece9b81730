#include "raft/election.h"

static int32_t own_id(const struct election *election) {
    return election->config->node_id;
}

static bool is_voter(const struct election *election, int32_t id) {
    for (size_t i = 0; i < election->electorate.count; i++)
        if (election->electorate.ids[i] == id) return true;
    return false;
}

static bool is_peer(const struct election *election, int32_t id) {
    return id >= 0 && id != own_id(election);
}

static bool is_alone(const struct election *election) {
    return election->electorate.count == 1 && election->electorate.is_member;
}

static bool may_stand(const struct election *election) {
    return election->electorate.stands && !election->retiring && election->ballot.epoch < INT32_MAX;
}

static struct election_voter *find_voter(struct election *election, int32_t id) {
    if (id == own_id(election) && !election->electorate.is_member) return NULL;
    for (size_t i = 0; i < election->electorate.count; i++)
        if (election->electorate.ids[i] == id) return &election->voters[i];
    return NULL;
}

/* Time */

/* In [0, election timeout / divisor]. */
static int64_t jitter_ms(const struct election *election, const struct election_event *event,
                         int64_t divisor) {
    int64_t span_ms = election->config->controller_quorum_election_timeout_ms / divisor;
    return (int64_t)(event->random % (uint64_t)(span_ms + 1));
}

static int64_t election_wait_ms(const struct election *election,
                                const struct election_event *event) {
    return election->config->controller_quorum_election_timeout_ms + jitter_ms(election, event, 1);
}

/* Kafka's figure: by then every follower that is cut off has given up on us. */
static int64_t check_quorum_ms(const struct election *election) {
    return election->config->controller_quorum_fetch_timeout_ms * 3 / 2;
}

/* Roles */

static void become(struct election *election, enum role role, const struct election_event *event,
                   int64_t wait_ms) {
    election->role = role;
    election->round++;
    election->leader_answers = false;
    bool idle = role == ROLE_UNATTACHED && !may_stand(election);
    bool is_sure = is_alone(election) &&
                   (role == ROLE_PROSPECTIVE || role == ROLE_CANDIDATE || role == ROLE_LEADER);
    election->deadline_ms = idle || is_sure ? FOREVER : event->now_ms + wait_ms;
}

static void become_canvasser(struct election *election, enum role role,
                             const struct election_event *event) {
    for (size_t i = 0; i < election->electorate.count; i++) election->voters[i].granted = false;
    become(election, role, event, election_wait_ms(election, event));
}

static void become_candidate(struct election *election, const struct election_event *event) {
    election->ballot = (struct ballot){election->ballot.epoch + 1, NO_NODE, own_id(election)};
    become_canvasser(election, ROLE_CANDIDATE, event);
}

static void become_leader(struct election *election, const struct election_event *event) {
    election->ballot.leader_id = own_id(election);
    for (size_t i = 0; i < election->electorate.count; i++)
        election->voters[i].fetched_ms = event->now_ms;
    become(election, ROLE_LEADER, event, check_quorum_ms(election));
}

static void become_follower(struct election *election, const struct election_event *event) {
    become(election, ROLE_FOLLOWER, event, election->config->controller_quorum_fetch_timeout_ms);
}

static void become_resigned(struct election *election, const struct election_event *event) {
    become(election, ROLE_RESIGNED, event, election_wait_ms(election, event));
}

static void seek_leader(struct election *election, const struct election_event *event) {
    if (may_stand(election)) {
        become_canvasser(election, ROLE_PROSPECTIVE, event);
    } else {
        become(election, ROLE_UNATTACHED, event, 0);
    }
}

/* False if the event's epoch is over. */
static bool join_epoch(struct election *election, const struct election_event *event) {
    if (event->epoch > election->ballot.epoch) {
        election->ballot = (struct ballot){event->epoch, NO_NODE, NO_NODE};
        become(election, ROLE_UNATTACHED, event, election_wait_ms(election, event));
    }
    return event->epoch == election->ballot.epoch;
}

/* False if the epoch is known to have another. */
static bool accept_winner(struct election *election, int32_t id) {
    if (election->ballot.leader_id == NO_NODE) election->ballot.leader_id = id;
    return election->ballot.leader_id == id;
}

/* Events */

static void on_timeout(struct election *election, const struct election_event *event) {
    if (election->role == ROLE_LEADER) {
        become_resigned(election, event); /* KAFKA-15489 */
    } else {
        seek_leader(election, event);
    }
}

static void on_retire(struct election *election, const struct election_event *event) {
    if (is_alone(election)) return;
    election->retiring = true;
    if (election->role == ROLE_LEADER) become_resigned(election, event);
    if (election->role == ROLE_PROSPECTIVE || election->role == ROLE_CANDIDATE)
        become(election, ROLE_UNATTACHED, event, 0);
}

static void on_granted(struct election *election, const struct election_event *event) {
    struct election_voter *voter = find_voter(election, event->from);
    if (voter == NULL) return;
    if (election->role != ROLE_PROSPECTIVE && election->role != ROLE_CANDIDATE) return;
    voter->granted = true;

    size_t granted = 0;
    for (size_t i = 0; i < election->electorate.count; i++) granted += election->voters[i].granted;
    if (granted < election_majority(election)) return;
    if (election->role == ROLE_PROSPECTIVE) {
        become_candidate(election, event);
    } else {
        become_leader(election, event);
    }
}

static void extend_term(struct election *election, const struct election_event *event) {
    struct election_voter *own = find_voter(election, own_id(election));
    if (own != NULL) own->fetched_ms = event->now_ms;

    int64_t fetched_ms[CONFIG_VOTERS_MAX] = {0};
    for (size_t i = 0; i < election->electorate.count; i++)
        fetched_ms[i] = election->voters[i].fetched_ms;
    int64_t heard_ms = election_majority_value(election, fetched_ms);
    election->deadline_ms = is_alone(election) ? FOREVER : heard_ms + check_quorum_ms(election);
}

static void on_fetched_by(struct election *election, const struct election_event *event) {
    struct election_voter *voter = find_voter(election, event->from);
    if (election->role != ROLE_LEADER || voter == NULL) return;
    voter->fetched_ms = event->now_ms;
    extend_term(election, event);
}

static void on_voters_changed(struct election *election, const struct election_event *event) {
    struct election_voter voters[CONFIG_VOTERS_MAX] = {0};
    for (size_t i = 0; i < event->electorate->count; i++) {
        const struct election_voter *former = find_voter(election, event->electorate->ids[i]);
        voters[i].fetched_ms = former != NULL ? former->fetched_ms : event->now_ms;
    }
    memcpy(election->voters, voters, sizeof voters);
    election->electorate = *event->electorate;

    if (election->role == ROLE_LEADER && election->electorate.stands) {
        extend_term(election, event);
    } else if (election->role == ROLE_LEADER) {
        become_resigned(election, event);
    } else if (election->role != ROLE_FOLLOWER && election->role != ROLE_RESIGNED) {
        seek_leader(election, event);
    }
}

static void on_leader_answered(struct election *election, const struct election_event *event) {
    if (election->role != ROLE_FOLLOWER) return;
    election->leader_answers = true;
    election->deadline_ms = event->now_ms + election->config->controller_quorum_fetch_timeout_ms;
}

/* Acting early is safe: if the others still hear the leader, they refuse the pre-vote. */
static void on_leader_gone(struct election *election, const struct election_event *event) {
    if (election->role != ROLE_FOLLOWER) return;
    int64_t soon_ms = event->now_ms + election->config->controller_quorum_retry_backoff_ms +
                      jitter_ms(election, event, 20);
    election->leader_answers = false;
    election->deadline_ms = MIN(election->deadline_ms, soon_ms);
}

static void on_news(struct election *election, const struct election_event *event) {
    bool voting = election->electorate.stands;
    bool names_leader = is_peer(election, event->leader_id);
    /* An observer in an epoch that a majority never reaches could fetch from nobody. */
    if (!voting && !names_leader) return;
    if (!join_epoch(election, event) || !names_leader) return;

    bool known = election->ballot.leader_id != NO_NODE;
    if (!accept_winner(election, event->leader_id) || election->role == ROLE_FOLLOWER) return;
    /* A voter that has given up on a leader returns to it only on that leader's own word, which it
     * gets by asking for its pre-vote. */
    bool can_ask = voting && is_voter(election, event->leader_id);
    if (!can_ask || !known || event->from == event->leader_id) become_follower(election, event);
}

static void on_epoch_ended(struct election *election, const struct election_event *event) {
    if (!join_epoch(election, event) || !accept_winner(election, event->from)) return;
    if (election->role == ROLE_PROSPECTIVE) return;
    const struct config *config = election->config;
    int64_t turn_ms = (int64_t)event->rank * (config->controller_quorum_election_timeout_ms / 10);
    become(election, ROLE_UNATTACHED, event,
           MIN(turn_ms, config->controller_quorum_election_backoff_max_ms));
}

static bool on_pre_vote_asked(struct election *election, const struct election_event *event) {
    if (!join_epoch(election, event) || event->log_order < 0) return false;
    if (election->role == ROLE_LEADER || election->leader_answers) return false;

    /* Two that grant each other's pre-vote would split the vote, so one of them waits a little. */
    bool outranked = event->log_order > 0 || event->from < own_id(election);
    if (election->role == ROLE_PROSPECTIVE && outranked)
        become(election, ROLE_UNATTACHED, event, election_wait_ms(election, event) / 4);
    return true;
}

static bool on_vote_asked(struct election *election, const struct election_event *event) {
    struct ballot *ballot = &election->ballot;
    if (!join_epoch(election, event) || ballot->leader_id != NO_NODE) return false;
    if (ballot->voted_id != NO_NODE)
        return ballot->voted_id == event->from &&
               uuid_equal(ballot->voted_directory_id, event->directory_id);
    if (event->log_order < 0) return false;
    ballot->voted_id = event->from;
    ballot->voted_directory_id = event->directory_id;
    become(election, ROLE_UNATTACHED, event, election_wait_ms(election, event));
    return true;
}

bool election_step(struct election *election, const struct election_event *event) {
    bool from_peer = is_peer(election, event->from);
    switch (event->kind) {
    case EVENT_TIMEOUT: on_timeout(election, event); break;
    case EVENT_RETIRE: on_retire(election, event); break;
    case EVENT_VOTERS_CHANGED: on_voters_changed(election, event); break;
    case EVENT_GRANTED: on_granted(election, event); break;
    case EVENT_FETCHED_BY: on_fetched_by(election, event); break;
    case EVENT_LEADER_ANSWERED: on_leader_answered(election, event); break;
    case EVENT_LEADER_GONE: on_leader_gone(election, event); break;
    case EVENT_NEWS: on_news(election, event); break;
    case EVENT_EPOCH_ENDED:
        if (from_peer) on_epoch_ended(election, event);
        break;
    case EVENT_PRE_VOTE_ASKED: return from_peer && on_pre_vote_asked(election, event);
    case EVENT_VOTE_ASKED: return from_peer && on_vote_asked(election, event);
    }
    return false;
}

void election_init(struct election *election, const struct config *config,
                   const struct electorate *electorate, struct ballot saved, int64_t now_ms,
                   uint64_t random) {
    *election = (struct election){.config = config, .electorate = *electorate, .ballot = saved};
    struct election_event start = {.now_ms = now_ms, .random = random};
    if (is_alone(election)) {
        seek_leader(election, &start);
    } else if (is_peer(election, saved.leader_id) && is_voter(election, saved.leader_id)) {
        become_follower(election, &start);
    } else if (saved.leader_id == own_id(election) && electorate->stands) {
        /* We led, and may have sent records that we then lost: the epoch cannot be resumed. */
        become(election, ROLE_RESIGNED, &start, election_wait_ms(election, &start) / 4);
    } else {
        become(election, ROLE_UNATTACHED, &start, jitter_ms(election, &start, 10));
    }
}

int32_t election_leader(const struct election *election) {
    bool attached = election->role == ROLE_LEADER || election->role == ROLE_FOLLOWER;
    return attached ? election->ballot.leader_id : NO_NODE;
}

int32_t election_vouched_leader(const struct election *election) {
    bool vouched = election->role == ROLE_LEADER || election->leader_answers;
    return vouched ? election->ballot.leader_id : NO_NODE;
}

int64_t election_majority_value(const struct election *election, const int64_t *values) {
    size_t count = election->electorate.count;
    int64_t best = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        size_t reached = 0;
        for (size_t j = 0; j < count; j++) reached += values[j] >= values[i];
        if (reached >= election_majority(election)) best = MAX(best, values[i]);
    }
    return best;
}
