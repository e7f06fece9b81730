/* enlist.c: what a controller asks its leader to list about it: its addresses and, under
 * controller.quorum.auto.join.enable, itself. */
#include "base/probe.h"
#include "protocol/messages/add_raft_voter.h"
#include "protocol/messages/remove_raft_voter.h"
#include "protocol/messages/update_raft_voter.h"
#include "raft/quorum.h"

/* A leader that is too old for these requests hangs up, and logs that each time. */
enum { UNANSWERED_PAUSE_MAX_MS = 5 * 60 * 1000 };

/* Each gives the leader's error, or NETWORK_EXCEPTION. */

static int16_t ask_to_update(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    struct voters_record_voter self = members_describe_self(raft, &peer->arena);
    struct update_raft_voter_request request = {
        .cluster_id = bytes_of_string(raft->cluster_id),
        .current_leader_epoch = raft_epoch(raft),
        .voter_id = self.voter_id,
        .voter_directory_id = self.voter_directory_id,
        .kraft_version_feature = {RAFT_VERSION_STATIC, RAFT_VERSION_DYNAMIC},
    };
    FOR_EACH (own, self.endpoints)
        *ARENA_PUSH(&peer->arena, request.listeners) =
            (struct update_raft_voter_request_listener){own->name, own->host, own->port};
    const struct update_raft_voter_response *response =
        peer_call(task, peer, &update_raft_voter_api, &request, 0);
    return (int16_t)(response != NULL ? response->error_code : KAFKA_NETWORK_EXCEPTION);
}

/* The answer does not wait for the commit, which may need our own fetch. */
static int16_t ask_to_add(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    struct voters_record_voter self = members_describe_self(raft, &peer->arena);
    struct add_raft_voter_request request = {
        .cluster_id = bytes_of_string(raft->cluster_id),
        .timeout_ms = (int32_t)raft->config->controller_quorum_request_timeout_ms,
        .voter_id = self.voter_id,
        .voter_directory_id = self.voter_directory_id,
    };
    FOR_EACH (own, self.endpoints)
        *ARENA_PUSH(&peer->arena, request.listeners) =
            (struct add_raft_voter_request_listener){own->name, own->host, own->port};
    const struct add_raft_voter_response *response =
        peer_call(task, peer, &add_raft_voter_api, &request, request.timeout_ms);
    return (int16_t)(response != NULL ? response->error_code : KAFKA_NETWORK_EXCEPTION);
}

static int16_t ask_to_remove(struct task *task, struct peer *peer,
                             const struct voters_record_voter *voter) {
    struct raft *raft = peer->raft;
    struct remove_raft_voter_request request = {bytes_of_string(raft->cluster_id), voter->voter_id,
                                                voter->voter_directory_id};
    const struct remove_raft_voter_response *response =
        peer_call(task, peer, &remove_raft_voter_api, &request,
                  raft->config->controller_quorum_request_timeout_ms);
    return (int16_t)(response != NULL ? response->error_code : KAFKA_NETWORK_EXCEPTION);
}

static int16_t ask_to_join(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    const struct voters_record_voter *former =
        voter_set_find(raft_voters(raft), raft->config->node_id);
    PROBE(raft->env, "raft-asks-to-join");
    return former != NULL ? ask_to_remove(task, peer, former) : ask_to_add(task, peer);
}

static bool is_passing(int16_t error) {
    return kafka_error_is_retriable(error) || error == KAFKA_VOTER_NOT_FOUND ||
           error == KAFKA_DUPLICATE_VOTER;
}

/* A static voter introduces itself to each leader, which then knows enough for an upgrade. */
void enlist_run(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    int64_t interval_ms = MAX(raft->config->controller_quorum_fetch_timeout_ms / 4, 1);
    int16_t logged = KAFKA_NONE;
    for (int64_t pause_ms = interval_ms; task_sleep(task, pause_ms) == STATUS_OK;) {
        if (!raft->election.leader_answers || !raft_has_caught_up(raft)) continue;
        bool is_dynamic = raft_voters(raft)->is_dynamic;
        bool is_member = raft->election.electorate.is_member;
        /* One that the operator removes stays out, until it is restarted. */
        raft->has_joined |= is_member && raft_voters(raft)->from <= raft->high_watermark;
        bool joins = is_dynamic && !is_member && !raft->has_joined &&
                     raft->config->controller_quorum_auto_join_enable;
        if (!joins && !(is_dynamic ? members_misdescribe_self(raft) : is_member)) continue;

        raft_locate(raft, peer->contact.id, NULL, &peer->contact);
        int16_t error = joins ? ask_to_join(task, peer) : ask_to_update(task, peer);
        rpc_client_close(&peer->client);
        if (error == KAFKA_NONE && !is_dynamic) return;
        bool is_unanswered = error == KAFKA_NETWORK_EXCEPTION && !is_dynamic;
        pause_ms = is_unanswered ? MIN(2 * pause_ms, UNANSWERED_PAUSE_MAX_MS) : interval_ms;
        if (error == KAFKA_NONE || error == logged || is_passing(error)) continue;
        logged = error;
        log_warn(raft->env,
                 "quorum: the leader, node %" PRId32 ", refuses to list %s: %s. Check this node's "
                 "controller listeners and its principal's ACLs; it keeps asking.",
                 peer->contact.id, joins ? "this node as a voter" : "this voter's addresses",
                 kafka_error_name(error));
    }
}
