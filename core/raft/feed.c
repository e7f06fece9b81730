/* feed.c: the leader's side of Fetch and FetchSnapshot. */
#include "protocol/messages/fetch.h"
#include "protocol/messages/fetch_snapshot.h"
#include "raft/quorum.h"

enum {
    /* We do not watch for a client that leaves, so this bounds how long its request lingers. */
    FETCH_HOLD_MAX_MS = 5000,
    FETCH_TOPIC_ID_VERSION = 13,
    FETCH_REPLICA_STATE_VERSION = 15,
};

static int16_t check_leads(const struct raft *raft, int32_t epoch) {
    if (epoch < raft_epoch(raft)) return KAFKA_FENCED_LEADER_EPOCH;
    if (epoch > raft_epoch(raft)) return KAFKA_UNKNOWN_LEADER_EPOCH;
    return raft_leads(raft) && !raft->tasks.cancelled ? KAFKA_NONE : KAFKA_NOT_LEADER_OR_FOLLOWER;
}

static size_t reply_size_max(int32_t max_bytes) {
    return (size_t)MAX(1, MIN(max_bytes, RAFT_FETCH_SIZE));
}

/* Fetch */

static int32_t fetch_sender(const struct request *request) {
    const struct fetch_request *body = request->body;
    return request->version >= FETCH_REPLICA_STATE_VERSION ? body->replica_state.replica_id
                                                           : body->replica_id;
}

static int16_t check_fetch(const struct raft *raft, const struct request *request,
                           const struct fetch_request_partition *asked) {
    const struct fetch_request *body = request->body;
    const struct fetch_request_topic *topic = &body->topics.items[0];
    struct bytes name = topic->topic;
    if (request->version >= FETCH_TOPIC_ID_VERSION) {
        if (!uuid_equal(topic->topic_id, METADATA_TOPIC_ID)) return KAFKA_UNKNOWN_TOPIC_ID;
        name = bytes_of_string(METADATA_TOPIC_NAME);
    }
    if (serve_check_partition(name, asked->partition) != KAFKA_NONE)
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (fetch_sender(request) == RAFT_MENDER_ID) return KAFKA_NONE;
    if (body->max_wait_ms < 0 || asked->fetch_offset < 0 || asked->last_fetched_epoch < 0 ||
        asked->last_fetched_epoch > asked->current_leader_epoch)
        return KAFKA_INVALID_REQUEST;
    return check_leads(raft, asked->current_leader_epoch);
}

/* Waits for records, or for a high watermark that the follower does not know (KIP-1166). */
static void hold_fetch(struct task *task, struct raft *raft,
                       const struct fetch_request_partition *asked, int64_t known_watermark,
                       int64_t wait_ms) {
    int64_t deadline_ms = env_now_ms(raft->env) + MIN(wait_ms, FETCH_HOLD_MAX_MS);
    while (check_leads(raft, asked->current_leader_epoch) == KAFKA_NONE &&
           raft->history.log->written_end <= asked->fetch_offset &&
           leader_high_watermark(raft) <= known_watermark && env_now_ms(raft->env) < deadline_ms)
        signal_wait(task, &raft->changed, deadline_ms - env_now_ms(raft->env));
}

static void answer_fetch(struct task *task, struct raft *raft, const struct request *request,
                         struct fetch_response_partition *answer, struct writer *batches) {
    const struct fetch_request *body = request->body;
    const struct fetch_request_partition *asked = SOLE_PARTITION(body->topics);
    struct log_end end = {asked->fetch_offset, asked->last_fetched_epoch};
    struct log_end shared;
    enum history_match match = history_compare(&raft->history, end, &shared);
    enum status status = STATUS_OK;
    int64_t known_watermark = MIN(asked->high_watermark, leader_high_watermark(raft));
    /* KAFKA-13141: the end of a log that is no prefix of ours is no progress. */
    leader_on_fetch(raft, fetch_sender(request), asked->replica_directory_id,
                    match == HISTORY_PREFIX ? end.offset : -1);

    if (match == HISTORY_DIVERGED) {
        answer->diverging_epoch =
            (struct fetch_response_diverging_epoch){shared.epoch, shared.offset};
    } else if (match == HISTORY_BEYOND) {
        struct log_end id = history_latest_snapshot(&raft->history);
        answer->snapshot_id = (struct fetch_response_snapshot_id){id.offset, id.epoch};
    } else {
        /* Records that we have only written go out too, so that the syncs overlap. */
        hold_fetch(task, raft, asked, known_watermark, body->max_wait_ms);
        if (check_leads(raft, asked->current_leader_epoch) == KAFKA_NONE)
            status =
                history_read_log(task, &raft->history, end.offset, raft->history.log->written_end,
                                 reply_size_max(body->max_bytes), batches);
    }

    answer->error_code = check_leads(raft, asked->current_leader_epoch);
    if (answer->error_code == KAFKA_NONE && status == STATUS_MALFORMED)
        answer->error_code = KAFKA_KAFKA_STORAGE_ERROR;
    if (answer->error_code != KAFKA_NONE) return;
    answer->records.bytes = writer_bytes(batches);
    answer->high_watermark = leader_high_watermark(raft);
    answer->log_start_offset = raft->history.log->start_offset;
}

/* In any role. The asker judges by the epochs whether the records are those that it had. */
static void answer_mender(struct task *task, struct raft *raft, const struct fetch_request *body,
                          struct fetch_response_partition *answer, struct writer *batches) {
    const struct log *log = raft->history.log;
    const struct fetch_request_partition *asked = SOLE_PARTITION(body->topics);
    uint64_t round = raft->election.round;
    answer->high_watermark = raft->high_watermark;
    enum status status =
        history_read_log(task, &raft->history, asked->fetch_offset, log->written_end,
                         reply_size_max(body->max_bytes), batches);
    struct log_end id = history_sound_snapshot(&raft->history);
    if (id.offset > 0)
        answer->snapshot_id = (struct fetch_response_snapshot_id){id.offset, id.epoch};
    answer->records.bytes = writer_bytes(batches);
    /* An answer without records means that the log has none, which a leader must be sure of. */
    if (status != STATUS_OK || round != raft->election.round)
        answer->error_code = KAFKA_KAFKA_STORAGE_ERROR;
}

/* Any node may be asked for its vote, and so be drawn into an epoch that then comes to nothing. A
 * voter would tell us of it when we announce ours, but an observer can only fetch. */
static void follow_observer_into_its_epoch(struct raft *raft, int32_t id, int32_t epoch) {
    if (!raft_leads(raft) || !raft_voters(raft)->is_dynamic || id < 0 || epoch == INT32_MAX) return;
    raft_step(raft, (struct election_event){EVENT_NEWS, id, epoch, NO_NODE});
}

static void serve_fetch(struct task *task, struct raft *raft, struct request *request) {
    const struct fetch_request *body = request->body;
    const struct fetch_request_partition *asked = SOLE_PARTITION(body->topics);
    struct fetch_response response = fetch_response_default();
    response.error_code = serve_check_request(raft, body->cluster_id, asked);
    if (response.error_code != KAFKA_NONE) {
        request_reply(request, &response);
        return;
    }

    struct arena *arena = &request->arena;
    struct fetch_response_topic *topic = fetch_response_topic_add(arena, &response.responses);
    topic->topic = body->topics.items[0].topic;
    topic->topic_id = body->topics.items[0].topic_id;
    struct fetch_response_partition *answer =
        fetch_response_partition_add(arena, &topic->partitions);
    answer->partition_index = asked->partition;
    answer->high_watermark = -1;
    answer->error_code = check_fetch(raft, request, asked);
    if (answer->error_code == KAFKA_UNKNOWN_LEADER_EPOCH)
        follow_observer_into_its_epoch(raft, fetch_sender(request), asked->current_leader_epoch);
    struct writer batches = {.env = raft->env};
    if (answer->error_code == KAFKA_NONE && fetch_sender(request) == RAFT_MENDER_ID) {
        answer_mender(task, raft, body, answer, &batches);
    } else if (answer->error_code == KAFKA_NONE) {
        answer_fetch(task, raft, request, answer, &batches);
    }

    struct contact leader = serve_leader(raft, request);
    answer->current_leader.leader_id = leader.id;
    answer->current_leader.leader_epoch = raft_epoch(raft);
    if (leader.id != NO_NODE)
        *fetch_response_node_endpoint_add(arena, &response.node_endpoints) =
            (struct fetch_response_node_endpoint){leader.id, bytes_of_string(leader.host),
                                                  leader.port};
    request_reply(request, &response);
    writer_free(&batches);
}

void raft_handle_fetch(struct raft *raft, struct request *request) {
    bool from_voter = voter_set_find(raft_voters(raft), fetch_sender(request)) != NULL;
    serve_spawn(raft, request, from_voter, serve_fetch);
}

/* FetchSnapshot */

static int16_t answer_fetch_snapshot(struct task *task, struct raft *raft,
                                     const struct fetch_snapshot_request *body,
                                     struct fetch_snapshot_response_partition *answer,
                                     struct writer *contents) {
    const struct fetch_snapshot_request_partition *asked = SOLE_PARTITION(body->topics);
    int16_t error_code = serve_check_partition(body->topics.items[0].name, asked->partition);
    bool is_for_mender = body->replica_id == RAFT_MENDER_ID;
    if (error_code == KAFKA_NONE && !is_for_mender)
        error_code = check_leads(raft, asked->current_leader_epoch);
    if (error_code != KAFKA_NONE) return error_code;
    leader_on_fetch(raft, body->replica_id, asked->replica_directory_id, -1);

    struct log_end id = {asked->snapshot_id.end_offset, asked->snapshot_id.epoch};
    if (!history_check_snapshot(task, &raft->history, id)) {
        bool could_take = history_sound_snapshot(&raft->history).offset < id.offset &&
                          id.offset <= raft->applied.offset;
        if (is_for_mender && could_take) apply_owe_snapshot(raft);
        signal_raise(&raft->damage_found);
        return KAFKA_SNAPSHOT_NOT_FOUND;
    }
    const struct stored_snapshot *snapshot = history_find_snapshot(&raft->history, id);
    uint64_t position = (uint64_t)asked->position;
    if (position >= snapshot->size) return KAFKA_POSITION_OUT_OF_RANGE;

    answer->size = (int64_t)snapshot->size;
    answer->position = asked->position;
    size_t size = MIN(snapshot->size - position, reply_size_max(body->max_bytes));
    if (history_read_snapshot(task, &raft->history, id, position, size, contents) != STATUS_OK)
        return KAFKA_SNAPSHOT_NOT_FOUND;
    answer->unaligned_records.bytes = writer_bytes(contents);
    return KAFKA_NONE;
}

static void serve_fetch_snapshot(struct task *task, struct raft *raft, struct request *request) {
    const struct fetch_snapshot_request *body = request->body;
    const struct fetch_snapshot_request_partition *asked = SOLE_PARTITION(body->topics);
    struct fetch_snapshot_response response = fetch_snapshot_response_default();
    response.error_code = serve_check_request(raft, body->cluster_id, asked);
    if (response.error_code != KAFKA_NONE) {
        request_reply(request, &response);
        return;
    }

    struct arena *arena = &request->arena;
    struct fetch_snapshot_response_topic *topic =
        fetch_snapshot_response_topic_add(arena, &response.topics);
    topic->name = body->topics.items[0].name;
    struct fetch_snapshot_response_partition *answer =
        fetch_snapshot_response_partition_add(arena, &topic->partitions);
    answer->index = asked->partition;
    answer->snapshot_id.end_offset = asked->snapshot_id.end_offset;
    answer->snapshot_id.epoch = asked->snapshot_id.epoch;
    struct writer contents = {.env = raft->env};
    answer->error_code = answer_fetch_snapshot(task, raft, body, answer, &contents);

    struct contact leader = serve_leader(raft, request);
    answer->current_leader.leader_id = leader.id;
    answer->current_leader.leader_epoch = raft_epoch(raft);
    if (leader.id != NO_NODE)
        *fetch_snapshot_response_node_endpoint_add(arena, &response.node_endpoints) =
            (struct fetch_snapshot_response_node_endpoint){leader.id, bytes_of_string(leader.host),
                                                           leader.port};
    request_reply(request, &response);
    writer_free(&contents);
}

void raft_handle_fetch_snapshot(struct raft *raft, struct request *request) {
    const struct fetch_snapshot_request *body = request->body;
    bool from_voter = voter_set_find(raft_voters(raft), body->replica_id) != NULL;
    serve_spawn(raft, request, from_voter, serve_fetch_snapshot);
}
