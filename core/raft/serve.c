/* serve.c: answers the requests of an election, and DescribeQuorum. */
#include "base/probe.h"
#include "protocol/messages/begin_quorum_epoch.h"
#include "protocol/messages/describe_quorum.h"
#include "protocol/messages/end_quorum_epoch.h"
#include "protocol/messages/vote.h"
#include "raft/quorum.h"

/* Each has a task, and so a stack. As many again are kept for voters. */
enum { HELD_REQUESTS_MAX = 4096 };

struct served {
    struct raft *raft;
    struct request *request;
    serve_fn *serve;
};

static void serve_run(struct task *task, void *argument) {
    struct served served = *(struct served *)argument;
    task->lane = IO_LANE_METADATA;
    served.serve(task, served.raft, served.request);
    served.raft->request_count--;
}

void serve_spawn(struct raft *raft, struct request *request, bool from_voter, serve_fn *serve) {
    if (raft->request_count >= (from_voter ? 2 * HELD_REQUESTS_MAX : HELD_REQUESTS_MAX)) {
        request_refuse(request, "the quorum already holds %zu requests", raft->request_count);
        return;
    }
    struct served *served = ARENA_NEW(&request->arena, struct served);
    *served = (struct served){raft, request, serve};
    raft->request_count++;
    task_spawn(raft->env, &raft->tasks, serve_run, served);
}

int16_t serve_check_request(const struct raft *raft, struct bytes cluster_id,
                            const void *partition) {
    if (raft->tasks.cancelled) return KAFKA_BROKER_NOT_AVAILABLE;
    if (cluster_id.data != NULL && !bytes_equal_string(cluster_id, raft->cluster_id))
        return KAFKA_INCONSISTENT_CLUSTER_ID;
    return partition != NULL ? KAFKA_NONE : KAFKA_INVALID_REQUEST;
}

int16_t serve_check_partition(struct bytes topic, int32_t partition) {
    bool ours = bytes_equal_string(topic, METADATA_TOPIC_NAME) && partition == 0;
    return ours ? KAFKA_NONE : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

struct contact serve_leader(const struct raft *raft, const struct request *request) {
    struct contact leader = {.id = NO_NODE};
    raft_locate(raft, election_vouched_leader(&raft->election), request->listener, &leader);
    return leader;
}

/* Elections */

/* What the three requests of an election have in common, and their answers too. */
struct question {
    struct bytes topic;
    int32_t partition;
    struct election_event event;
    int32_t addressee;     /* Or negative. */
    struct uuid directory; /* The addressee's. Zero unless the sender's quorum is dynamic. */
    struct bytes host;     /* Of a sender that leads, or null. */
    uint16_t port;
};

struct verdict {
    int16_t error_code;
    int32_t epoch;
    struct contact leader;
    bool granted;
};

/* Whoever names our disk has it among its voters, which may be newer than ours. Whoever names none
 * cannot tell us from a voter whose disk we replace, so then we must be sure ourselves. */
static int16_t check_voters(const struct raft *raft, const struct question *question) {
    if (!uuid_is_zero(question->directory)) {
        if (uuid_equal(question->directory, raft->directory_id)) return KAFKA_NONE;
        PROBE(raft->env, "raft-request-for-another-disk");
        return BUG(raft->env, "wiped-voter-votes") ? KAFKA_NONE : KAFKA_INVALID_VOTER_KEY;
    }
    enum election_event_kind kind = question->event.kind;
    bool is_vote = kind == EVENT_VOTE_ASKED || kind == EVENT_PRE_VOTE_ASKED;
    bool is_static = members_are_static(raft);
    if ((is_vote || is_static) && !raft->election.electorate.is_member)
        return KAFKA_INCONSISTENT_VOTER_SET;
    return !is_static || voter_set_find(raft_voters(raft), question->event.from) != NULL
               ? KAFKA_NONE
               : KAFKA_INCONSISTENT_VOTER_SET;
}

static int16_t check_question(const struct raft *raft, const struct question *question) {
    int32_t own_id = raft->config->node_id;
    int32_t from = question->event.from;
    if (serve_check_partition(question->topic, question->partition) != KAFKA_NONE)
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (question->event.epoch < raft_epoch(raft)) return KAFKA_FENCED_LEADER_EPOCH;
    if (from < 0 || from == own_id) return KAFKA_INVALID_REQUEST;
    /* There could be no epoch after it. */
    if (question->event.epoch == INT32_MAX) return KAFKA_INVALID_REQUEST;
    if (question->addressee >= 0 && question->addressee != own_id) return KAFKA_INVALID_VOTER_KEY;
    return check_voters(raft, question);
}

/* Returns once the verdict is durable. It describes the moment of the decision. */
static struct verdict decide(struct task *task, struct raft *raft, const struct request *request,
                             struct question question) {
    struct verdict verdict = {.error_code = check_question(raft, &question)};
    if (verdict.error_code == KAFKA_NONE) {
        members_note_leader(raft, question.event.epoch, question.event.from, question.host,
                            question.port);
        verdict.granted = raft_step(raft, question.event);
    }
    verdict.epoch = raft_epoch(raft);
    verdict.leader = serve_leader(raft, request);
    if (!BUG(raft->env, "raft-vote-unsynced") && !raft_save(task, raft)) verdict.granted = false;
    return verdict;
}

static bool vote_is_plausible(const struct vote_request_partition *asked) {
    /* A candidate has no records of the epoch that it has yet to win. */
    return asked->last_offset >= 0 && asked->last_offset_epoch >= 0 &&
           (asked->pre_vote ? asked->last_offset_epoch <= asked->replica_epoch
                            : asked->last_offset_epoch < asked->replica_epoch);
}

static void serve_vote(struct task *task, struct raft *raft, struct request *request) {
    const struct vote_request *body = request->body;
    const struct vote_request_partition *asked = SOLE_PARTITION(body->topics);
    struct vote_response response = vote_response_default();
    response.error_code = serve_check_request(raft, body->cluster_id, asked);
    if (response.error_code == KAFKA_NONE && !vote_is_plausible(asked))
        response.error_code = KAFKA_INVALID_REQUEST;
    if (response.error_code != KAFKA_NONE) {
        request_reply(request, &response);
        return;
    }

    struct bytes name = body->topics.items[0].topic_name;
    struct log_end end = {asked->last_offset, asked->last_offset_epoch};
    struct election_event event = {
        .kind = asked->pre_vote ? EVENT_PRE_VOTE_ASKED : EVENT_VOTE_ASKED,
        .from = asked->replica_id,
        .epoch = asked->replica_epoch,
        .log_order = log_end_compare(end, history_end(&raft->history)),
    };
    if (!uuid_is_zero(asked->voter_directory_id)) event.directory_id = asked->replica_directory_id;
    struct question question = {name, asked->partition_index, event, body->voter_id,
                                asked->voter_directory_id};
    struct verdict verdict = decide(task, raft, request, question);

    struct arena *arena = &request->arena;
    struct vote_response_topic *topic = vote_response_topic_add(arena, &response.topics);
    topic->topic_name = name;
    *vote_response_partition_add(arena, &topic->partitions) =
        (struct vote_response_partition){asked->partition_index, verdict.error_code,
                                         verdict.leader.id, verdict.epoch, verdict.granted};
    if (verdict.leader.id != NO_NODE)
        *vote_response_node_endpoint_add(arena, &response.node_endpoints) =
            (struct vote_response_node_endpoint){
                verdict.leader.id, bytes_of_string(verdict.leader.host), verdict.leader.port};
    request_reply(request, &response);
}

static void serve_begin_epoch(struct task *task, struct raft *raft, struct request *request) {
    const struct begin_quorum_epoch_request *body = request->body;
    const struct begin_quorum_epoch_request_partition *told = SOLE_PARTITION(body->topics);
    struct begin_quorum_epoch_response response = begin_quorum_epoch_response_default();
    response.error_code = serve_check_request(raft, body->cluster_id, told);
    if (response.error_code != KAFKA_NONE) {
        request_reply(request, &response);
        return;
    }

    struct bytes name = body->topics.items[0].topic_name;
    struct election_event event = {.kind = EVENT_NEWS,
                                   .from = told->leader_id,
                                   .epoch = told->leader_epoch,
                                   .leader_id = told->leader_id};
    struct question question = {name, told->partition_index, event, body->voter_id,
                                told->voter_directory_id};
    FOR_EACH (endpoint, body->leader_endpoints) {
        if (!bytes_equal_string(endpoint->name, raft->config->controller_listener_names.items[0]))
            continue;
        question.host = endpoint->host;
        question.port = endpoint->port;
    }
    struct verdict verdict = decide(task, raft, request, question);

    struct arena *arena = &request->arena;
    struct begin_quorum_epoch_response_topic *topic =
        begin_quorum_epoch_response_topic_add(arena, &response.topics);
    topic->topic_name = name;
    *begin_quorum_epoch_response_partition_add(arena, &topic->partitions) =
        (struct begin_quorum_epoch_response_partition){told->partition_index, verdict.error_code,
                                                       verdict.leader.id, verdict.epoch};
    if (verdict.leader.id != NO_NODE)
        *begin_quorum_epoch_response_node_endpoint_add(arena, &response.node_endpoints) =
            (struct begin_quorum_epoch_response_node_endpoint){
                verdict.leader.id, bytes_of_string(verdict.leader.host), verdict.leader.port};
    request_reply(request, &response);
}

/* A version has one list or the other. A voter that is not named comes after all that are. */
static size_t successor_rank(const struct end_quorum_epoch_request_partition *told, int32_t id) {
    size_t rank = 0;
    FOR_EACH (successor, told->preferred_successors) {
        if (*successor == id) return rank;
        rank++;
    }
    FOR_EACH (candidate, told->preferred_candidates) {
        if (candidate->candidate_id == id) return rank;
        rank++;
    }
    return rank;
}

static void serve_end_epoch(struct task *task, struct raft *raft, struct request *request) {
    const struct end_quorum_epoch_request *body = request->body;
    const struct end_quorum_epoch_request_partition *told = SOLE_PARTITION(body->topics);
    struct end_quorum_epoch_response response = end_quorum_epoch_response_default();
    response.error_code = serve_check_request(raft, body->cluster_id, told);
    if (response.error_code != KAFKA_NONE) {
        request_reply(request, &response);
        return;
    }

    struct bytes name = body->topics.items[0].topic_name;
    struct election_event event = {.kind = EVENT_EPOCH_ENDED,
                                   .from = told->leader_id,
                                   .epoch = told->leader_epoch,
                                   .rank = successor_rank(told, raft->config->node_id)};
    struct verdict verdict =
        decide(task, raft, request, (struct question){name, told->partition_index, event, NO_NODE});

    struct arena *arena = &request->arena;
    struct end_quorum_epoch_response_topic *topic =
        end_quorum_epoch_response_topic_add(arena, &response.topics);
    topic->topic_name = name;
    *end_quorum_epoch_response_partition_add(arena, &topic->partitions) =
        (struct end_quorum_epoch_response_partition){told->partition_index, verdict.error_code,
                                                     verdict.leader.id, verdict.epoch};
    if (verdict.leader.id != NO_NODE)
        *end_quorum_epoch_response_node_endpoint_add(arena, &response.node_endpoints) =
            (struct end_quorum_epoch_response_node_endpoint){
                verdict.leader.id, bytes_of_string(verdict.leader.host), verdict.leader.port};
    request_reply(request, &response);
}

void raft_handle_vote(struct raft *raft, struct request *request) {
    serve_spawn(raft, request, true, serve_vote);
}

void raft_handle_begin_quorum_epoch(struct raft *raft, struct request *request) {
    serve_spawn(raft, request, true, serve_begin_epoch);
}

void raft_handle_end_quorum_epoch(struct raft *raft, struct request *request) {
    serve_spawn(raft, request, true, serve_end_epoch);
}

/* DescribeQuorum */

static int64_t wall_time_of(struct env *env, int64_t moment_ms) {
    return moment_ms < 0 ? -1 : env_wall_ms(env) - (env_now_ms(env) - moment_ms);
}

static struct describe_quorum_response_replica describe_replica(struct raft *raft,
                                                                struct progress progress) {
    bool own = progress.id == raft->config->node_id;
    if (own) {
        progress.end_offset = raft->history.log->synced_end;
        progress.fetched_ms = progress.caught_up_ms = env_now_ms(raft->env);
    }
    return (struct describe_quorum_response_replica){
        .replica_id = progress.id,
        .replica_directory_id = progress.directory_id,
        .log_end_offset = progress.end_offset,
        .last_fetch_timestamp = wall_time_of(raft->env, progress.fetched_ms),
        .last_caught_up_timestamp = wall_time_of(raft->env, progress.caught_up_ms),
    };
}

static void describe_leadership(struct raft *raft, struct arena *arena,
                                struct describe_quorum_response_partition *answer) {
    answer->leader_id = raft->config->node_id;
    answer->leader_epoch = raft_epoch(raft);
    answer->high_watermark = leader_high_watermark(raft);
    for (size_t i = 0; i < raft->leadership.voter_count; i++) {
        struct progress voter = raft->leadership.voters[i];
        /* Zero in a static quorum. */
        voter.directory_id = raft_voters(raft)->voters.items[i].voter_directory_id;
        *describe_quorum_response_replica_add(arena, &answer->current_voters) =
            describe_replica(raft, voter);
    }
    leader_expire_observers(raft);
    MAP_FOR_EACH (struct progress, observer, &raft->leadership.observers)
        *describe_quorum_response_replica_add(arena, &answer->observers) =
            describe_replica(raft, *observer);
}

static void describe_nodes(const struct voter_set *set, struct arena *arena,
                           struct describe_quorum_response_node_array *nodes) {
    FOR_EACH (voter, set->voters) {
        struct describe_quorum_response_node *node =
            describe_quorum_response_node_add(arena, nodes);
        node->node_id = voter->voter_id;
        FOR_EACH (endpoint, voter->endpoints)
            *describe_quorum_response_listener_add(arena, &node->listeners) =
                (struct describe_quorum_response_listener){endpoint->name, endpoint->host,
                                                           endpoint->port};
    }
}

void raft_handle_describe_quorum(struct raft *raft, struct request *request) {
    const struct describe_quorum_request *body = request->body;
    const struct describe_quorum_request_partition *sole = SOLE_PARTITION(body->topics);
    enum kafka_error error = sole == NULL ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                                          : serve_check_partition(body->topics.items[0].topic_name,
                                                                  sole->partition_index);
    if (error == KAFKA_NONE && !raft_leads(raft)) error = KAFKA_NOT_LEADER_OR_FOLLOWER;

    struct arena *arena = &request->arena;
    struct describe_quorum_response response = describe_quorum_response_default();
    FOR_EACH (asked_topic, body->topics) {
        struct describe_quorum_response_topic *topic =
            describe_quorum_response_topic_add(arena, &response.topics);
        topic->topic_name = asked_topic->topic_name;
        FOR_EACH (asked, asked_topic->partitions) {
            struct describe_quorum_response_partition *answer =
                describe_quorum_response_partition_add(arena, &topic->partitions);
            answer->partition_index = asked->partition_index;
            answer->error_code = (int16_t)error;
            if (error == KAFKA_NONE) describe_leadership(raft, arena, answer);
        }
    }
    if (error == KAFKA_NONE) describe_nodes(raft_voters(raft), arena, &response.nodes);
    request_reply(request, &response);
}
