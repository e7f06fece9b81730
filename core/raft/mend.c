/* mend.c: repairs the metadata log and its snapshots from the voters.
 *
 * A voter must not shorten its log and go on voting, so holes are patched in place. A node that
 * finds damage as it starts takes no part in the quorum until it is whole. Any klamm voter, in any
 * role, answers the fetches for this, so they can help each other when none of them is whole. */
#include "base/probe.h"
#include "log/damage.h"
#include "protocol/messages/fetch.h"
#include "protocol/messages/fetch_snapshot.h"
#include "raft/quorum.h"

enum { BACKOFF_MIN_MS = 20, BACKOFF_MAX_MS = 1000, EXPLAIN_AFTER_MS = 10 * 1000 };

struct mending {
    struct donor donor;
    struct peer peer;
    int32_t epoch;           /* The peer's, as far as we know. */
    bool leads;              /* In an epoch no earlier than ours. */
    struct log_end snapshot; /* Its latest, or zero. */
};

/* Asking */

static const struct fetch_response_partition *
mending_call(struct task *task, struct mending *mending, int64_t offset) {
    struct raft *raft = mending->peer.raft;
    struct fetch_request_partition asked = fetch_request_partition_default();
    asked.current_leader_epoch = mending->epoch;
    asked.fetch_offset = offset;
    asked.last_fetched_epoch = MAX(log_epoch_at(raft->history.log, offset - 1), 0);
    asked.partition_max_bytes = RAFT_FETCH_SIZE;
    struct fetch_request_topic topic = {.topic_id = METADATA_TOPIC_ID, .partitions = {&asked, 1}};
    struct fetch_request request = fetch_request_default();
    request.cluster_id = bytes_of_string(raft->cluster_id);
    request.replica_state.replica_id = RAFT_MENDER_ID;
    request.max_bytes = RAFT_FETCH_SIZE;
    request.topics = (struct fetch_request_topic_array){&topic, 1};

    const struct fetch_response *response =
        peer_call(task, &mending->peer, &fetch_api, &request, 0);
    if (response == NULL || !peer_accepts(&mending->peer, response->error_code)) return NULL;
    const struct fetch_response_partition *answer = SOLE_PARTITION(response->responses);
    if (answer != NULL) mending->epoch = answer->current_leader.leader_epoch;
    /* Only as the leader does a bootstrap server tell who it is. */
    struct contact *contact = &mending->peer.contact;
    FOR_EACH (endpoint, response->node_endpoints)
        if (contact->id < 0 && endpoint->port == contact->port &&
            bytes_equal_string(endpoint->host, contact->host))
            contact->id = endpoint->node_id;
    return answer;
}

static enum status mending_fetch(struct task *task, struct donor *donor, int64_t offset,
                                 struct donation *donation) {
    struct mending *mending = CONTAINER_OF(donor, struct mending, donor);
    const struct fetch_response_partition *answer = mending_call(task, mending, offset);
    /* Of Apache Kafka's voters only the leader answers, and only in its own epoch. */
    if (answer != NULL && answer->error_code == KAFKA_FENCED_LEADER_EPOCH)
        answer = mending_call(task, mending, offset);
    if (answer == NULL) return STATUS_UNREACHABLE;
    if (answer->snapshot_id.end_offset > 0)
        mending->snapshot =
            (struct log_end){answer->snapshot_id.end_offset, answer->snapshot_id.epoch};
    if (answer->error_code != KAFKA_NONE) return STATUS_REFUSED;

    mending->leads = answer->current_leader.leader_id == mending->peer.contact.id &&
                     mending->epoch >= raft_epoch(mending->peer.raft);
    *donation =
        (struct donation){answer->records.bytes, mending->snapshot.offset, answer->high_watermark};
    return donation->batches.size > 0 ? STATUS_OK : STATUS_NOT_FOUND;
}

static bool mending_download(struct task *task, struct mending *mending, struct log_end id,
                             struct writer *contents) {
    struct fetch_snapshot_request_partition asked = {.current_leader_epoch = mending->epoch,
                                                     .snapshot_id = {id.offset, id.epoch}};
    struct fetch_snapshot_request_topic topic = {bytes_of_string(METADATA_TOPIC_NAME), {&asked, 1}};
    struct fetch_snapshot_request request = fetch_snapshot_request_default();
    request.cluster_id = bytes_of_string(mending->peer.raft->cluster_id);
    request.replica_id = RAFT_MENDER_ID;
    request.max_bytes = RAFT_FETCH_SIZE;
    request.topics = (struct fetch_snapshot_request_topic_array){&topic, 1};
    for (;; asked.position = (int64_t)contents->size) {
        const struct fetch_snapshot_response *response =
            peer_call(task, &mending->peer, &fetch_snapshot_api, &request, 0);
        const struct fetch_snapshot_response_partition *answer =
            response != NULL ? SOLE_PARTITION(response->topics) : NULL;
        if (answer == NULL || answer->error_code != KAFKA_NONE ||
            answer->size > SNAPSHOT_SIZE_MAX || answer->position != asked.position ||
            answer->unaligned_records.bytes.size == 0)
            return false;
        write_bytes(contents, answer->unaligned_records.bytes);
        if ((int64_t)contents->size >= answer->size)
            return snapshot_is_sound(writer_bytes(contents));
    }
}

/* Asking for a snapshot that a voter lacks has it take one, for the next round. */
static void mending_get_snapshot(struct task *task, struct mending *mending, int64_t offset_min) {
    struct raft *raft = mending->peer.raft;
    struct donation donation;
    if (mending->snapshot.offset == 0) mending_fetch(task, &mending->donor, 0, &donation);
    struct log_end id = mending->snapshot;
    if (id.offset < offset_min) id = (struct log_end){offset_min, 0};
    /* A later one could replace the log under a follower's appends. */
    if (id.offset > INT64_MAX / 2 || (!raft->is_mending && id.offset > raft->high_watermark))
        return;

    struct writer contents = {.env = raft->env};
    if (mending_download(task, mending, id, &contents) &&
        history_add_snapshot(task, &raft->history, id, writer_bytes(&contents))) {
        PROBE(raft->env, "raft-snapshot-copied-for-repair");
        raft->env->meters.snapshots_copied++;
        log_info(raft->env, "quorum: copied the snapshot of node %" PRId32 " at offset %" PRId64,
                 mending->peer.contact.id, id.offset);
    }
    writer_free(&contents);
}

static void mend_from(struct task *task, struct raft *raft, const struct contact *contact) {
    struct history *history = &raft->history;
    struct mending mending = {
        .donor = {mending_fetch, .start_offset = -1},
        .peer = peer_make(raft, contact),
        .epoch = raft_epoch(raft),
    };
    mending.peer.client.client_id = "klamm-repair";
    if (history->log->is_damaged) log_patch(task, history->log, &mending.donor);

    int64_t offset_min = MAX(history_snapshot_needed(history), mending.donor.start_offset);
    if (offset_min > history_sound_snapshot(history).offset) {
        mending_get_snapshot(task, &mending, offset_min);
    } else if (raft->is_mending && mending.leads && mending.donor.has_diverged) {
        /* A leader has all that is committed. */
        PROBE(raft->env, "raft-hole-was-never-committed");
        log_give_up_from_hole(task, history->log);
    }
    peer_close(&mending.peer);
}

/* Deciding */

static void mend_explain(struct raft *raft, bool is_alone) {
    struct history *history = &raft->history;
    struct writer text = {.env = raft->env};
    struct log_hole hole;
    if (log_first_hole(history->log, &hole)) {
        write_text(&text,
                   "%s is damaged at byte %" PRIu32 " (offset %" PRId64 "), inside synced data",
                   hole.path, hole.position, hole.offset);
    } else {
        write_text(&text,
                   "%s: cannot load the snapshot that reaches offset %" PRId64
                   ", since its file is damaged or a file is missing",
                   history->directory.text, history_snapshot_needed(history));
    }
    if (is_alone && raft->is_mending) {
        env_fail(
            raft->env,
            "%s, and there is no other voter. This node is stopping and the files are "
            "untouched. Restore the directory from a backup, or from a broker that has a copy.",
            (const char *)text.data);
    } else {
        log_error(raft->env,
                  "%s, and no voter has supplied it. The files are untouched and this node keeps "
                  "asking. Start a voter that has a good copy, or stop this node and restore the "
                  "directory from a backup.",
                  (const char *)text.data);
    }
    writer_free(&text);
}

/* The state that has been applied can stand for all below it. */
static void mend_locally(struct task *task, struct raft *raft) {
    struct history *history = &raft->history;
    struct log_hole hole = {0};
    log_first_hole(history->log, &hole);
    int64_t needed = MAX(history_snapshot_needed(history), hole.end_offset);
    if (needed > history_sound_snapshot(history).offset && needed <= raft->applied.offset)
        apply_owe_snapshot(raft);
    history_mend(task, history);
}

static void mend_until_whole(struct task *task, struct raft *raft) {
    struct history *history = &raft->history;
    struct contact_array contacts = members_contacts(raft);
    bool is_alone = contacts.count == 0;
    int64_t explain_ms =
        env_now_ms(raft->env) + (is_alone && raft->is_mending ? 0 : EXPLAIN_AFTER_MS);
    for (int64_t wait_ms = 0; !history_is_whole(history) && task_sleep(task, wait_ms) == STATUS_OK;
         wait_ms = MIN(MAX(2 * wait_ms, BACKOFF_MIN_MS), BACKOFF_MAX_MS)) {
        history_drop_damaged_snapshots(task, history);
        ARRAY_FREE(raft->env, contacts);
        contacts = members_contacts(raft);
        FOR_EACH (contact, contacts)
            if (!history_is_whole(history) && !task_is_cancelled(task))
                mend_from(task, raft, contact);
        mend_locally(task, raft);
        if (raft->is_mending && history_is_whole(history)) history_check_at_start(task, history);
        if (history_is_whole(history) || env_now_ms(raft->env) < explain_ms) continue;
        mend_explain(raft, is_alone);
        explain_ms = FOREVER;
    }
    ARRAY_FREE(raft->env, contacts);
    signal_raise(&raft->changed);
}

static void mend_scrub(struct task *task, void *argument) {
    struct raft *raft = argument;
    task->lane = IO_LANE_METADATA;
    struct scrub_pace pace;
    for (bool is_first = true; scrub_await_pass(task, raft->config, is_first, &pace);
         is_first = false) {
        log_scrub(task, raft->history.log, &pace);
        history_check_snapshots(task, &raft->history, !is_first);
        signal_raise(&raft->damage_found);
    }
}

static void mend_on_damage(void *owner) {
    struct raft *raft = owner;
    signal_raise(&raft->damage_found);
}

void mend_run(struct task *task, void *argument) {
    struct raft *raft = argument;
    struct log *log = raft->history.log;
    task->lane = IO_LANE_METADATA;
    log->on_damage = mend_on_damage;
    if (raft->is_mending) {
        PROBE(raft->env, "raft-starts-damaged");
        do {
            mend_until_whole(task, raft);
            if (task_is_cancelled(task) || !history_reconcile(task, &raft->history) ||
                !members_load(task, raft))
                return;
        } while (!history_is_whole(&raft->history));
        raft_take_part(raft);
    }
    task_spawn(raft->env, &raft->tasks, mend_scrub, raft);
    int64_t interval_ms = raft->config->replica_high_watermark_checkpoint_interval_ms;
    while (!task_is_cancelled(task)) {
        if (history_is_whole(&raft->history)) signal_wait(task, &raft->damage_found, interval_ms);
        if (!history_is_whole(&raft->history)) mend_until_whole(task, raft);
        log->high_watermark = MAX(log->high_watermark, MIN(raft->high_watermark, log->synced_end));
        log_save_recovery_point(task, log);
    }
}
