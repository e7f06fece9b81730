/* follower.c: copies the leader's log, or first its snapshot, for voters and observers alike. */
#include "base/probe.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/fetch_snapshot.h"
#include "raft/quorum.h"

enum { FETCH_WAIT_MAX_MS = 500, AWKWARD_FETCH_SIZE = 100 };

static int32_t fetch_size(struct raft *raft) {
    return BUGGIFY(raft->env, "raft-small-fetch") ? AWKWARD_FETCH_SIZE : RAFT_FETCH_SIZE;
}

/* Draws from an answer what it says about the leader. True if the rest of it can be used. */
static bool heed(struct task *task, struct peer *peer, int16_t error_code, int32_t epoch,
                 int32_t leader_id) {
    if (!peer_report(task, peer, epoch, leader_id)) return false;
    if (error_code == KAFKA_NONE)
        raft_step(peer->raft, (struct election_event){.kind = EVENT_LEADER_ANSWERED});
    if (error_code == KAFKA_NOT_LEADER_OR_FOLLOWER || error_code == KAFKA_FENCED_LEADER_EPOCH)
        raft_step(peer->raft, (struct election_event){.kind = EVENT_LEADER_GONE});
    return error_code == KAFKA_NONE;
}

/* For an answer that no sound leader gives. The caller's retries repeat it, so wait a while. */
static bool complain(struct task *task, struct peer *peer, const char *problem) {
    struct raft *raft = peer->raft;
    log_error(raft->env,
              "quorum: the leader, node %" PRId32 ", %s. This node stays at offset %" PRId64
              " and asks again. Check the leader's disk, and whether a voter has lost its data.",
              peer->contact.id, problem, raft_end_offset(raft));
    task_sleep(task, raft->config->controller_quorum_fetch_timeout_ms / 2);
    return false;
}

/* Snapshots */

static const struct fetch_snapshot_response_partition *
fetch_snapshot_part(struct task *task, struct peer *peer, struct log_end id, size_t position) {
    struct raft *raft = peer->raft;
    struct fetch_snapshot_request request = fetch_snapshot_request_default();
    request.cluster_id = bytes_of_string(raft->cluster_id);
    request.replica_id = raft->config->node_id;
    request.max_bytes = fetch_size(raft);
    struct fetch_snapshot_request_topic *topic =
        fetch_snapshot_request_topic_add(&peer->arena, &request.topics);
    topic->name = bytes_of_string(METADATA_TOPIC_NAME);
    *fetch_snapshot_request_partition_add(&peer->arena, &topic->partitions) =
        (struct fetch_snapshot_request_partition){
            .current_leader_epoch = raft_epoch(raft),
            .snapshot_id = {.end_offset = id.offset, .epoch = id.epoch},
            .position = (int64_t)position,
            .replica_directory_id = raft->directory_id,
        };

    const struct fetch_snapshot_response *response =
        peer_call(task, peer, &fetch_snapshot_api, &request, 0);
    if (response == NULL || !peer_accepts(peer, response->error_code)) return NULL;
    const struct fetch_snapshot_response_partition *answer = SOLE_PARTITION(response->topics);
    if (answer == NULL) return NULL;
    struct fetch_snapshot_response_current_leader leader = answer->current_leader;
    PEER_NOTE_LEADER(peer, leader.leader_epoch, leader.leader_id, response->node_endpoints);
    return heed(task, peer, answer->error_code, leader.leader_epoch, leader.leader_id) ? answer
                                                                                       : NULL;
}

static bool download_snapshot(struct task *task, struct peer *peer, struct log_end id,
                              struct writer *contents) {
    for (;;) {
        const struct fetch_snapshot_response_partition *answer =
            fetch_snapshot_part(task, peer, id, contents->size);
        if (answer == NULL) return false;
        struct bytes part = answer->unaligned_records.bytes;
        if (answer->size > SNAPSHOT_SIZE_MAX)
            return complain(task, peer, "offers a snapshot larger than 1 GiB");
        if (part.size == 0 || answer->position != (int64_t)contents->size ||
            answer->size < (int64_t)(contents->size + part.size))
            return complain(task, peer, "sent the wrong part of a snapshot");
        write_bytes(contents, part);
        if ((int64_t)contents->size == answer->size) return true;
    }
}

static bool keep_snapshot(struct task *task, struct peer *peer, struct log_end id,
                          struct bytes contents) {
    struct raft *raft = peer->raft;
    if (!snapshot_is_sound(contents)) return complain(task, peer, "sent a damaged snapshot");
    struct voter_set voters;
    if (voter_set_of_snapshot(raft->env, raft->config, contents, &voters) != STATUS_OK)
        return complain(task, peer, "lists its voters in a form that this version cannot read");
    if (!history_add_snapshot(task, &raft->history, id, contents)) {
        voter_set_free(&voters);
        return false;
    }
    roster_rebase(&raft->roster, voters, id.offset);
    roster_truncate(&raft->roster, raft_end_offset(raft));
    members_adopt(raft);
    return true;
}

static bool install_snapshot(struct task *task, struct peer *peer, struct log_end id) {
    struct raft *raft = peer->raft;
    /* Half the range of offsets is kept free, so that no append can overflow. */
    if (id.offset <= raft->high_watermark || id.offset > INT64_MAX / 2 ||
        id.epoch < history_latest_snapshot(&raft->history).epoch || id.epoch > raft_epoch(raft))
        return complain(task, peer, "offers a snapshot that contradicts committed records");

    struct writer contents = {.env = raft->env};
    bool installed = download_snapshot(task, peer, id, &contents) &&
                     keep_snapshot(task, peer, id, writer_bytes(&contents));
    writer_free(&contents);
    if (!installed) return false;

    PROBE(raft->env, "raft-snapshot-installed");
    log_info(raft->env, "quorum: installed the snapshot of node %" PRId32 " at offset %" PRId64,
             peer->contact.id, id.offset);
    raft_commit(raft, id.offset);
    return true;
}

/* The log */

/* KIP-279: the leader's epoch may end earlier here than there, or be one that we never had. */
static bool truncate_to(struct task *task, struct peer *peer, struct log_end shared) {
    struct raft *raft = peer->raft;
    const struct log *log = raft->history.log;
    int32_t last_epoch = log_last_epoch(log);
    struct epoch_end own = log_epoch_end(log, MIN(shared.epoch, last_epoch));
    int64_t end_offset = own.end_offset >= 0 ? MIN(own.end_offset, shared.offset) : shared.offset;
    if (end_offset < raft->high_watermark) return complain(task, peer, "lacks committed records");
    if (end_offset >= log->assigned_end)
        return complain(task, peer, "reports a divergence beyond the end of the log");

    PROBE(raft->env, "raft-truncated");
    log_info(raft->env,
             "quorum: dropping offsets %" PRId64 " to %" PRId64 ", which were never committed",
             end_offset, log->assigned_end - 1);
    history_truncate(task, &raft->history, end_offset);
    if (roster_truncate(&raft->roster, log->assigned_end)) {
        PROBE(raft->env, "raft-voter-change-undone");
        members_adopt(raft);
    }
    return log->assigned_end <= end_offset; /* Damage before the cut has to be repaired first. */
}

static bool append_records(struct task *task, struct peer *peer,
                           const struct fetch_response_partition *answer) {
    struct raft *raft = peer->raft;
    struct log *log = raft->history.log;
    int64_t former_end = log->assigned_end;
    struct bytes batches = answer->records.bytes;
    if (batches.size > 0) {
        size_t set_count = raft->roster.sets.count;
        bool is_legible = roster_read(&raft->roster, batches, &(int64_t){former_end}) == STATUS_OK;
        bool is_taken = is_legible && log_append_as_follower(log, peer->rpc.buffer, batches,
                                                             raft_epoch(raft)) == STATUS_OK;
        if (raft->roster.sets.count > set_count) roster_truncate(&raft->roster, log->assigned_end);
        if (raft->roster.sets.count > set_count) members_adopt(raft);
        if (!is_legible)
            return complain(task, peer, "lists its voters in a form that this version cannot read");
        if (!is_taken || log->assigned_end == former_end)
            return complain(task, peer, "sent a damaged batch");
    }
    if (raft->first_heard_watermark <= 0) raft->first_heard_watermark = answer->high_watermark;
    raft_commit(raft, MIN(answer->high_watermark, log->assigned_end));
    return true;
}

static const struct fetch_response_partition *fetch(struct task *task, struct peer *peer,
                                                    int64_t wait_ms, int32_t size_max) {
    struct raft *raft = peer->raft;
    struct fetch_request request = fetch_request_default();
    request.cluster_id = bytes_of_string(raft->cluster_id);
    request.replica_state.replica_id = raft->config->node_id;
    request.max_wait_ms = (int32_t)wait_ms;
    request.max_bytes = size_max;
    struct fetch_request_topic *topic = fetch_request_topic_add(&peer->arena, &request.topics);
    topic->topic_id = METADATA_TOPIC_ID;
    struct fetch_request_partition *partition =
        fetch_request_partition_add(&peer->arena, &topic->partitions);
    struct log_end end = history_end(&raft->history);
    partition->current_leader_epoch = raft_epoch(raft);
    partition->fetch_offset = end.offset;
    partition->last_fetched_epoch = end.epoch;
    partition->partition_max_bytes = size_max;
    partition->replica_directory_id = raft->directory_id;
    partition->high_watermark = raft->high_watermark;

    const struct fetch_response *response = peer_call(task, peer, &fetch_api, &request, wait_ms);
    if (response == NULL || !peer_accepts(peer, response->error_code)) return NULL;
    const struct fetch_response_partition *answer = SOLE_PARTITION(response->responses);
    if (answer == NULL) return NULL;
    struct fetch_response_current_leader leader = answer->current_leader;
    PEER_NOTE_LEADER(peer, leader.leader_epoch, leader.leader_id, response->node_endpoints);
    return heed(task, peer, answer->error_code, leader.leader_epoch, leader.leader_id) ? answer
                                                                                       : NULL;
}

static bool follow_once(struct task *task, struct peer *peer) {
    struct raft *raft = peer->raft;
    /* The offset that we fetch from acknowledges all before it. */
    if (!BUG(raft->env, "raft-acknowledge-unsynced")) log_flush(task, raft->history.log);
    if (task_is_cancelled(task)) return false;

    int64_t wait_ms = MIN(FETCH_WAIT_MAX_MS, raft->config->controller_quorum_fetch_timeout_ms / 4);
    const struct fetch_response_partition *answer = fetch(task, peer, wait_ms, fetch_size(raft));
    if (answer == NULL) return false;

    struct log_end shared = {answer->diverging_epoch.end_offset, answer->diverging_epoch.epoch};
    struct log_end snapshot = {answer->snapshot_id.end_offset, answer->snapshot_id.epoch};
    if (shared.epoch >= 0) return truncate_to(task, peer, shared);
    if (snapshot.offset >= 0) return install_snapshot(task, peer, snapshot);
    return append_records(task, peer, answer);
}

void follower_follow(struct task *task, struct peer *peer) {
    while (!task_is_cancelled(task)) {
        if (follow_once(task, peer)) {
            peer->backoff_ms = 0;
        } else {
            raft_locate(peer->raft, peer->contact.id, NULL, &peer->contact);
            peer_back_off(task, peer);
        }
    }
}

/* Any voter answers a fetch with the leader that it knows. */
void follower_search(struct task *task, struct peer *peer) {
    log_flush(task, peer->raft->history.log);
    while (!task_is_cancelled(task)) {
        fetch(task, peer, 0, 0);
        peer_back_off(task, peer);
    }
}
