/* campaign.c: the requests with which a voter wins an epoch, announces it and ends it. */
#include "base/probe.h"
#include "protocol/messages/begin_quorum_epoch.h"
#include "protocol/messages/end_quorum_epoch.h"
#include "protocol/messages/vote.h"
#include "raft/quorum.h"

static bool ask_for_vote(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    struct vote_request request = vote_request_default();
    request.cluster_id = bytes_of_string(raft->cluster_id);
    request.voter_id = peer->contact.id;
    struct vote_request_topic *topic = vote_request_topic_add(&peer->arena, &request.topics);
    topic->topic_name = bytes_of_string(METADATA_TOPIC_NAME);
    struct log_end end = history_end(&raft->history);
    *vote_request_partition_add(&peer->arena, &topic->partitions) = (struct vote_request_partition){
        .replica_epoch = raft_epoch(raft),
        .replica_id = raft->config->node_id,
        .replica_directory_id = raft->directory_id,
        .voter_directory_id = peer->contact.directory_id,
        .last_offset_epoch = end.epoch,
        .last_offset = end.offset,
        .pre_vote = raft->election.role == ROLE_PROSPECTIVE,
    };

    const struct vote_response *response = peer_call(task, peer, &vote_api, &request, 0);
    if (response == NULL || !peer_accepts(peer, response->error_code)) return false;
    const struct vote_response_partition *answer = SOLE_PARTITION(response->topics);
    if (answer == NULL) return false;
    PEER_NOTE_LEADER(peer, answer->leader_epoch, answer->leader_id, response->node_endpoints);
    /* What another node says in a voter's place must not pass for that voter's own word. */
    int32_t from = answer->error_code != KAFKA_INVALID_VOTER_KEY ? peer->contact.id : NO_NODE;
    return peer_report_as(task, peer, from, answer->leader_epoch, answer->leader_id) &&
           answer->error_code == KAFKA_NONE && answer->leader_epoch == raft_epoch(raft) &&
           answer->vote_granted;
}

static void count_vote(struct peer *peer) {
    raft_step(peer->raft, (struct election_event){.kind = EVENT_GRANTED, .from = peer->contact.id});
}

/* A refusal is not final: the voter may be about to notice that the leader has gone, or to hear of
 * a new one and tell us. */
void campaign_canvass(struct task *task, struct peer *peer) {
    while (!task_is_cancelled(task) && !ask_for_vote(task, peer)) peer_back_off(task, peer);
    if (!task_is_cancelled(task)) count_vote(peer);
}

/* An address that is in the settings but not among the voters. A voter may have moved there, which
 * cannot be recorded until there is a leader, so it is asked as each of them in turn. Whoever it
 * is, its refusal names the leader, even if all the voters that we know have been replaced. */
void campaign_canvass_stranger(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    for (size_t turn = 0; !task_is_cancelled(task); turn++) {
        const struct voter_set *set = raft_voters(raft);
        const struct voters_record_voter *voter = &set->voters.items[turn % set->voters.count];
        peer->contact.id = voter->voter_id;
        peer->contact.directory_id = voter->voter_directory_id;
        if (voter->voter_id != raft->config->node_id && ask_for_vote(task, peer)) {
            PROBE(raft->env, "raft-vote-from-a-new-address");
            count_vote(peer);
            return;
        }
        if ((turn + 1) % raft->election.electorate.count == 0) peer_back_off(task, peer);
    }
}

static bool send_begin_epoch(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    struct arena *arena = &peer->arena;
    struct begin_quorum_epoch_request request = begin_quorum_epoch_request_default();
    request.cluster_id = bytes_of_string(raft->cluster_id);
    request.voter_id = peer->contact.id;
    FOR_EACH (own, raft->config->controller_endpoints)
        *begin_quorum_epoch_request_leader_endpoint_add(arena, &request.leader_endpoints) =
            (struct begin_quorum_epoch_request_leader_endpoint){
                bytes_of_string(own->name), bytes_of_string(own->host), own->port};
    struct begin_quorum_epoch_request_topic *topic =
        begin_quorum_epoch_request_topic_add(arena, &request.topics);
    topic->topic_name = bytes_of_string(METADATA_TOPIC_NAME);
    struct begin_quorum_epoch_request_partition *partition =
        begin_quorum_epoch_request_partition_add(arena, &topic->partitions);
    partition->voter_directory_id = peer->contact.directory_id;
    partition->leader_id = raft->config->node_id;
    partition->leader_epoch = raft_epoch(raft);

    const struct begin_quorum_epoch_response *response =
        peer_call(task, peer, &begin_quorum_epoch_api, &request, 0);
    if (response == NULL || !peer_accepts(peer, response->error_code)) return false;
    const struct begin_quorum_epoch_response_partition *answer = SOLE_PARTITION(response->topics);
    if (answer == NULL) return false;
    PEER_NOTE_LEADER(peer, answer->leader_epoch, answer->leader_id, response->node_endpoints);
    return peer_report(task, peer, answer->leader_epoch, answer->leader_id) &&
           answer->error_code == KAFKA_NONE;
}

/* Repeated whenever the voter is not fetching. That is also how we learn that it has moved on to a
 * later epoch, from which it could never come back to us. */
void campaign_begin_epoch(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    int64_t interval_ms = raft->config->controller_quorum_fetch_timeout_ms / 2;
    while (!task_is_cancelled(task)) {
        const struct progress *progress =
            leader_progress(raft, peer->contact.id, peer->contact.directory_id);
        if (progress == NULL) return; /* It has just been removed. */
        bool fetching =
            progress->fetched_ms >= 0 && env_now_ms(raft->env) - progress->fetched_ms < interval_ms;
        if (fetching || send_begin_epoch(task, peer)) {
            peer->backoff_ms = 0;
            task_sleep(task, interval_ms);
        } else {
            peer_back_off(task, peer);
        }
    }
}

/* The other voters, those with the longest logs first. */
static void add_successors(struct peer *peer,
                           struct end_quorum_epoch_request_candidate_array *out) {
    const struct raft *raft = peer->raft;
    int64_t ends[CONFIG_VOTERS_MAX];
    FOR_EACH (voter, raft_voters(raft)->voters) {
        if (voter->voter_id == raft->config->node_id) continue;
        const struct progress *progress =
            leader_progress(raft, voter->voter_id, voter->voter_directory_id);
        int64_t end_offset = progress != NULL ? progress->end_offset : -1;
        size_t at = out->count;
        end_quorum_epoch_request_candidate_add(&peer->arena, out);
        for (; at > 0 && ends[at - 1] < end_offset; at--) {
            ends[at] = ends[at - 1];
            out->items[at] = out->items[at - 1];
        }
        ends[at] = end_offset;
        out->items[at] =
            (struct end_quorum_epoch_request_candidate){voter->voter_id, voter->voter_directory_id};
    }
}

static bool send_end_epoch(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    struct arena *arena = &peer->arena;
    struct end_quorum_epoch_request request = end_quorum_epoch_request_default();
    request.cluster_id = bytes_of_string(raft->cluster_id);
    FOR_EACH (own, raft->config->controller_endpoints)
        *end_quorum_epoch_request_leader_endpoint_add(arena, &request.leader_endpoints) =
            (struct end_quorum_epoch_request_leader_endpoint){
                bytes_of_string(own->name), bytes_of_string(own->host), own->port};
    struct end_quorum_epoch_request_topic *topic =
        end_quorum_epoch_request_topic_add(arena, &request.topics);
    topic->topic_name = bytes_of_string(METADATA_TOPIC_NAME);
    struct end_quorum_epoch_request_partition *partition =
        end_quorum_epoch_request_partition_add(arena, &topic->partitions);
    partition->leader_id = raft->config->node_id;
    partition->leader_epoch = raft_epoch(raft);
    add_successors(peer, &partition->preferred_candidates);

    const struct end_quorum_epoch_response *response =
        peer_call(task, peer, &end_quorum_epoch_api, &request, 0);
    if (response == NULL || !peer_accepts(peer, response->error_code)) return false;
    const struct end_quorum_epoch_response_partition *answer = SOLE_PARTITION(response->topics);
    if (answer == NULL) return false;
    PEER_NOTE_LEADER(peer, answer->leader_epoch, answer->leader_id, response->node_endpoints);
    return peer_report(task, peer, answer->leader_epoch, answer->leader_id) &&
           answer->error_code == KAFKA_NONE;
}

void campaign_end_epoch(struct task *task, struct peer *peer) {
    while (!task_is_cancelled(task) && !send_end_epoch(task, peer)) peer_back_off(task, peer);
}
