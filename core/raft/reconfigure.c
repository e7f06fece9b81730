/* reconfigure.c: the leader's side of changing the voters (KIP-853).
 *
 * One voter comes or goes at a time, and only once the last change and a record of our own epoch
 * are committed. Without either rule, two sets whose majorities do not overlap could be in force.
 */
#include "base/probe.h"
#include "protocol/messages/add_raft_voter.h"
#include "protocol/messages/api_versions.h"
#include "protocol/messages/remove_raft_voter.h"
#include "protocol/messages/update_raft_voter.h"
#include "raft/quorum.h"

enum { CHANGE_TIMEOUT_MAX_MS = 60 * 1000 };

/* One request on its way. Each step is false once the request has failed. */
struct change {
    struct task *task;
    struct raft *raft;
    struct arena *arena;
    int32_t epoch;
    int64_t deadline_ms;
    bool has_turn;
    int16_t error_code;
    struct bytes message;
};

#define REFUSE(change, code, ...)                                                                  \
    ((change)->error_code = (code),                                                                \
     (change)->message = arena_format((change)->arena, __VA_ARGS__), false)

static struct change change_make(struct task *task, struct raft *raft, struct request *request,
                                 int64_t timeout_ms) {
    return (struct change){task, raft, &request->arena, raft_epoch(raft),
                           env_now_ms(raft->env) + MIN(timeout_ms, CHANGE_TIMEOUT_MAX_MS)};
}

static bool change_leads(struct change *change) {
    const struct raft *raft = change->raft;
    return (raft_leads(raft) && raft_epoch(raft) == change->epoch && !raft->tasks.cancelled) ||
           REFUSE(change, KAFKA_NOT_LEADER_OR_FOLLOWER, "This node does not lead the quorum.");
}

static bool change_check(struct change *change, struct bytes cluster_id, int32_t id,
                         struct uuid directory_id) {
    if (cluster_id.data != NULL && !bytes_equal_string(cluster_id, change->raft->cluster_id))
        return REFUSE(change, KAFKA_INCONSISTENT_CLUSTER_ID, "This is cluster %s.",
                      change->raft->cluster_id);
    return change_leads(change) &&
           ((id >= 0 && !uuid_is_zero(directory_id)) ||
            REFUSE(change, KAFKA_INVALID_REQUEST, "A voter needs a node id and a directory id."));
}

static bool change_check_listeners(struct change *change, const struct voters_record_voter *voter) {
    const char *name = change->raft->config->controller_listener_names.items[0];
    const struct voters_record_endpoint *endpoint = voter_endpoint(voter, name);
    return (voter_is_sound(voter) && endpoint != NULL && endpoint->port != 0) ||
           REFUSE(change, KAFKA_INVALID_REQUEST,
                  "A voter needs up to %d listeners with a host and a port, one of them named %s.",
                  CONFIG_LISTENERS_MAX, name);
}

static bool change_check_dynamic(struct change *change) {
    return raft_voters(change->raft)->is_dynamic ||
           REFUSE(change, KAFKA_UNSUPPORTED_VERSION,
                  "The quorum is static. Upgrade " RAFT_FEATURE " to 1 first.");
}

/* Until anything changes, and at the latest until `until_ms`. */
static bool change_wait(struct change *change, int64_t until_ms, const char *reason) {
    struct raft *raft = change->raft;
    int64_t left_ms = MIN(until_ms, change->deadline_ms) - env_now_ms(raft->env);
    if (left_ms <= 0) return REFUSE(change, KAFKA_REQUEST_TIMED_OUT, "%s", reason);
    signal_wait(change->task, &raft->changed, left_ms);
    return change_leads(change);
}

static bool is_settled(const struct raft *raft) {
    if (raft->is_reconfiguring || leader_high_watermark(raft) < 0) return false;
    return raft_voters(raft)->from <= raft->high_watermark;
}

static bool change_take_turn(struct change *change) {
    struct raft *raft = change->raft;
    while (!is_settled(raft) &&
           !(BUG(raft->env, "voter-changes-overlap") && !raft->is_reconfiguring)) {
        PROBE(raft->env, "raft-voter-change-waits");
        if (!change_wait(change, FOREVER, "An earlier change or election is not yet committed."))
            return false;
    }
    return change->has_turn = raft->is_reconfiguring = true;
}

static bool change_commit(struct change *change, struct voters_record_voter_array voters,
                          bool waits) {
    struct raft *raft = change->raft;
    leader_append_voters(raft, voters);
    int64_t end_offset = raft_end_offset(raft);
    while (waits && raft->high_watermark < end_offset)
        if (!change_leads(change) ||
            !change_wait(change, FOREVER, "The change is not yet committed, but may still be."))
            return false;
    return true;
}

/* After the reply, since a leader that has removed itself resigns here. */
static void change_end(struct change *change) {
    if (!change->has_turn) return;
    change->raft->is_reconfiguring = false;
    signal_raise(&change->raft->changed);
    members_review(change->raft);
}

static bool is_recent(const struct raft *raft, int64_t moment_ms) {
    return moment_ms >= 0 &&
           env_now_ms(raft->env) - moment_ms <= raft->config->controller_quorum_fetch_timeout_ms;
}

static bool is_alive(const struct raft *raft, const struct voters_record_voter *voter) {
    if (voter->voter_id == raft->config->node_id) return true;
    const struct progress *progress =
        leader_progress(raft, voter->voter_id, voter->voter_directory_id);
    return progress != NULL && is_recent(raft, progress->fetched_ms);
}

/* Kafka lets a change through that leaves the quorum without a majority, and so beyond repair. */
static bool change_check_majority(struct change *change, struct voters_record_voter_array voters) {
    size_t alive = 0;
    FOR_EACH (voter, voters) alive += is_alive(change->raft, voter);
    return alive > voters.count / 2 ||
           REFUSE(change, KAFKA_INVALID_REQUEST,
                  "Only %zu of the %zu voters after this change are running, which is no majority. "
                  "Remove or start those that are down first.",
                  alive, voters.count);
}

/* AddRaftVoter */

static bool check_is_new(struct change *change, const struct voters_record_voter *voter) {
    const struct voter_set *set = raft_voters(change->raft);
    const struct voters_record_voter *listed = voter_set_find(set, voter->voter_id);
    if (listed != NULL)
        return REFUSE(change, KAFKA_DUPLICATE_VOTER,
                      "Node %" PRId32 " is a voter already, with the directory id %s.",
                      voter->voter_id, uuid_format(listed->voter_directory_id).text);
    return set->voters.count < CONFIG_VOTERS_MAX ||
           REFUSE(change, KAFKA_INVALID_REQUEST, "There may be at most %d voters.",
                  CONFIG_VOTERS_MAX);
}

/* This also shows that the others will be able to ask for its vote. */
static bool ask_for_levels(struct change *change, struct voters_record_voter *voter) {
    struct raft *raft = change->raft;
    struct contact contact = members_contact_of(raft, voter, NULL);
    struct peer peer = peer_make(raft, &contact);
    struct api_versions_request request = {bytes_of_string("klamm"),
                                           bytes_of_string(KLAMM_VERSION)};
    const struct api_versions_response *response =
        peer_call(change->task, &peer, &api_versions_api, &request, 0);
    bool answers = response != NULL && response->error_code == KAFKA_NONE;
    for (size_t i = 0; answers && i < response->supported_features.count; i++) {
        struct api_versions_response_supported_feature found =
            response->supported_features.items[i];
        if (bytes_equal_string(found.name, RAFT_FEATURE))
            voter->kraft_version_feature =
                (struct voters_record_kraft_version){found.min_version, found.max_version};
    }
    peer_close(&peer);
    return change_leads(change) &&
           (answers || REFUSE(change, KAFKA_REQUEST_TIMED_OUT, "Nothing answers at %s:%d.",
                              contact.host, contact.port));
}

static bool can_be_dynamic(const struct voters_record_voter *voter) {
    struct voters_record_kraft_version levels = voter->kraft_version_feature;
    return levels.min_supported_version >= 0 &&
           levels.min_supported_version <= RAFT_VERSION_DYNAMIC &&
           levels.max_supported_version >= RAFT_VERSION_DYNAMIC;
}

static bool check_levels(struct change *change, const struct voters_record_voter *voter) {
    return can_be_dynamic(voter) ||
           REFUSE(change, KAFKA_INVALID_REQUEST, "Node %" PRId32 " lacks " RAFT_FEATURE " 1.",
                  voter->voter_id);
}

/* Commits would wait for a voter that is far behind. */
static bool await_catching_up(struct change *change, const struct voters_record_voter *voter) {
    struct raft *raft = change->raft;
    int64_t until_ms = env_now_ms(raft->env) + raft->config->controller_quorum_fetch_timeout_ms;
    for (;;) {
        const struct progress *progress =
            leader_progress(raft, voter->voter_id, voter->voter_directory_id);
        if (progress != NULL && is_recent(raft, progress->caught_up_ms)) return true;
        if (!change_wait(change, until_ms,
                         progress != NULL ? "That node has not caught up with the leader."
                                          : "No observer has that node id and directory id."))
            return false;
    }
}

static void serve_add(struct task *task, struct raft *raft, struct request *request) {
    const struct add_raft_voter_request *body = request->body;
    struct change change = change_make(task, raft, request, body->timeout_ms);
    struct voters_record_voter voter = {body->voter_id, body->voter_directory_id};
    FOR_EACH (listener, body->listeners)
        *ARENA_PUSH(change.arena, voter.endpoints) =
            (struct voters_record_endpoint){listener->name, listener->host, listener->port};

    if (change_check(&change, body->cluster_id, voter.voter_id, voter.voter_directory_id) &&
        change_check_listeners(&change, &voter) && change_check_dynamic(&change) &&
        change_take_turn(&change) && check_is_new(&change, &voter) &&
        ask_for_levels(&change, &voter) && check_levels(&change, &voter) &&
        await_catching_up(&change, &voter)) {
        struct voters_record_voter_array voters =
            voters_with(change.arena, raft_voters(raft), voter);
        if (change_check_majority(&change, voters) &&
            change_commit(&change, voters, body->ack_when_committed))
            PROBE(raft->env, "raft-voter-added");
    }
    request_reply(request, &(struct add_raft_voter_response){0, change.error_code, change.message});
    change_end(&change);
}

void raft_handle_add_voter(struct raft *raft, struct request *request) {
    serve_spawn(raft, request, false, serve_add);
}

const void *raft_fail_add_voter(struct request *request, enum kafka_error error) {
    struct add_raft_voter_response *response =
        ARENA_NEW(&request->arena, struct add_raft_voter_response);
    response->error_code = (int16_t)error;
    return response;
}

/* RemoveRaftVoter */

static bool check_is_voter(struct change *change, int32_t id, struct uuid directory_id) {
    return members_find(change->raft, id, directory_id) != NULL ||
           REFUSE(change, KAFKA_VOTER_NOT_FOUND,
                  "No voter has the node id %" PRId32 " and the directory id %s.", id,
                  uuid_format(directory_id).text);
}

static bool check_is_not_last(struct change *change) {
    return raft_voters(change->raft)->voters.count > 1 ||
           REFUSE(change, KAFKA_VOTER_NOT_FOUND, "The last voter cannot be removed.");
}

static void serve_remove(struct task *task, struct raft *raft, struct request *request) {
    const struct remove_raft_voter_request *body = request->body;
    struct change change =
        change_make(task, raft, request, raft->config->controller_quorum_request_timeout_ms);
    if (change_check(&change, body->cluster_id, body->voter_id, body->voter_directory_id) &&
        change_check_dynamic(&change) && change_take_turn(&change) &&
        check_is_voter(&change, body->voter_id, body->voter_directory_id) &&
        check_is_not_last(&change)) {
        struct voters_record_voter_array voters =
            voters_without(change.arena, raft_voters(raft), body->voter_id);
        if (change_check_majority(&change, voters) && change_commit(&change, voters, true)) {
            PROBE(raft->env, "raft-voter-removed");
            if (body->voter_id == raft->config->node_id) PROBE(raft->env, "raft-leader-removed");
        }
    }
    request_reply(request,
                  &(struct remove_raft_voter_response){0, change.error_code, change.message});
    change_end(&change);
}

void raft_handle_remove_voter(struct raft *raft, struct request *request) {
    serve_spawn(raft, request, false, serve_remove);
}

const void *raft_fail_remove_voter(struct request *request, enum kafka_error error) {
    struct remove_raft_voter_response *response =
        ARENA_NEW(&request->arena, struct remove_raft_voter_response);
    response->error_code = (int16_t)error;
    return response;
}

/* UpdateRaftVoter */

static void note_announcement(struct raft *raft, struct arena *arena,
                              struct voters_record_voter voter) {
    struct voter_set *announced = &raft->leadership.announced;
    struct voter_set grown = voter_set_copy(raft->env, voters_with(arena, announced, voter));
    voter_set_free(announced);
    *announced = grown;
}

static void update_voter(struct change *change, const struct voters_record_voter *voter) {
    struct raft *raft = change->raft;
    if (!raft_voters(raft)->is_dynamic) {
        if (check_is_voter(change, voter->voter_id, voter->voter_directory_id))
            note_announcement(raft, change->arena, *voter);
    } else if (check_levels(change, voter) && change_take_turn(change) &&
               check_is_voter(change, voter->voter_id, voter->voter_directory_id) &&
               !voter_equal(voter, voter_set_find(raft_voters(raft), voter->voter_id))) {
        PROBE(raft->env, "raft-voter-moved");
        change_commit(change, voters_with(change->arena, raft_voters(raft), *voter), false);
    }
}

static void serve_update(struct task *task, struct raft *raft, struct request *request) {
    const struct update_raft_voter_request *body = request->body;
    struct change change = change_make(task, raft, request, 0); /* The voter asks again. */
    struct voters_record_voter voter = {
        body->voter_id, body->voter_directory_id,
        .kraft_version_feature = {body->kraft_version_feature.min_supported_version,
                                  body->kraft_version_feature.max_supported_version}};
    FOR_EACH (listener, body->listeners)
        *ARENA_PUSH(change.arena, voter.endpoints) =
            (struct voters_record_endpoint){listener->name, listener->host, listener->port};

    bool is_sound =
        change_check(&change, body->cluster_id, voter.voter_id, voter.voter_directory_id);
    if (body->current_leader_epoch != change.epoch &&
        change.error_code != KAFKA_INCONSISTENT_CLUSTER_ID) {
        change.error_code = body->current_leader_epoch < change.epoch ? KAFKA_FENCED_LEADER_EPOCH
                                                                      : KAFKA_UNKNOWN_LEADER_EPOCH;
    } else if (is_sound && change_check_listeners(&change, &voter)) {
        update_voter(&change, &voter);
    }
    struct contact leader = serve_leader(raft, request);
    request_reply(request,
                  &(struct update_raft_voter_response){
                      0,
                      change.error_code,
                      {leader.id, raft_epoch(raft), bytes_of_string(leader.host), leader.port}});
    change_end(&change);
}

void raft_handle_update_voter(struct raft *raft, struct request *request) {
    serve_spawn(raft, request, true, serve_update);
}

/* From static to dynamic */

static const char *upgrade_voters(const struct raft *raft, struct arena *arena,
                                  struct voters_record_voter_array *voters) {
    if (!raft_leads(raft) || !is_settled(raft)) return "the quorum has no settled leader";
    struct voters_record_voter self = members_describe_self(raft, arena);
    if (!voter_is_sound(&self)) return "the controller's listener has no fixed port";
    FOR_EACH (listed, raft_voters(raft)->voters) {
        const struct voters_record_voter *voter =
            listed->voter_id == self.voter_id
                ? &self
                : voter_set_find(&raft->leadership.announced, listed->voter_id);
        if (voter == NULL || !is_alive(raft, voter))
            return "a voter is down, has only just started, or does not support that level";
        if (!can_be_dynamic(voter)) return "a voter does not support that level";
        *ARENA_PUSH(arena, *voters) = *voter;
    }
    return NULL;
}

const char *raft_upgrade_problem(const struct raft *raft) {
    struct arena arena = {.env = raft->env};
    const char *problem = upgrade_voters(raft, &arena, &(struct voters_record_voter_array){0});
    arena_free(&arena);
    return problem;
}

void raft_upgrade(struct raft *raft) {
    struct arena arena = {.env = raft->env};
    struct voters_record_voter_array voters = {0};
    const char *problem = upgrade_voters(raft, &arena, &voters);
    assert(problem == NULL && !raft_voters(raft)->is_dynamic);
    PROBE(raft->env, "raft-made-dynamic");
    leader_append_voters(raft, voters);
    arena_free(&arena);
}
