/* apply.c: gives the listener what is committed, and takes snapshots of what it has been given. */
#include "base/probe.h"
#include "log/newer.h"
#include "raft/quorum.h"

enum {
    APPLY_SLICE_SIZE = 256 * KIB, /* Between two waits, so that a long replay starves nothing. */
    RETENTION_INTERVAL_MS = 60 * 1000,
};

/* Applying */

static int64_t apply_limit(const struct raft *raft) {
    return MIN(raft->high_watermark, raft->history.log->written_end);
}

static enum status apply_batch(struct raft *raft, const struct batch *batch) {
    if (batch->base_offset != raft->applied.offset || !batch_crc_matches(batch))
        return STATUS_MALFORMED;
    if (batch_codec(batch) != CODEC_NONE) return STATUS_UNSUPPORTED;

    struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
    struct record record;
    while (!batch_is_control(batch) && record_next(&cursor, &record)) {
        enum status status =
            raft->listener.apply(raft->listener.context, record.offset, record.value);
        if (status != STATUS_OK) return status;
    }
    if (cursor.failed) return STATUS_MALFORMED;

    raft->applied = (struct log_end){batch->last_offset + 1, batch->leader_epoch};
    raft->applied_timestamp = batch->max_timestamp;
    raft->unsnapshotted_size += (int64_t)batch->size;
    return STATUS_OK;
}

static bool apply_batches(struct raft *raft, struct bytes batches) {
    bool first = raft->unsnapshotted_size == 0;
    enum status status = STATUS_OK;
    while (status == STATUS_OK && batches.size > 0) {
        struct batch batch;
        status = batch_next(&batches, &batch) == STATUS_OK ? apply_batch(raft, &batch)
                                                           : STATUS_MALFORMED;
    }
    if (status == STATUS_UNSUPPORTED) {
        newer_refuse(raft->env, raft->history.directory.text,
                     "the offset of a later record or feature level", raft->applied.offset);
        return false;
    }
    if (status != STATUS_OK) {
        env_fail(raft->env,
                 "%s: cannot apply the committed batch at offset %" PRId64 ": %s. Check the disk, "
                 "and that no other node runs a later version.",
                 raft->history.directory.text, raft->applied.offset, status_text(status));
        return false;
    }

    if (first) raft->unsnapshotted_since_ms = env_now_ms(raft->env);
    if (first || raft->history.has_seed ||
        raft->unsnapshotted_size >= raft->config->metadata_log_max_record_bytes_between_snapshots)
        signal_raise(&raft->snapshot_wanted);
    roster_forget_before(&raft->roster, raft->applied.offset);
    raft->listener.applied(raft->listener.context, raft->applied.offset);
    raft_tell_leader(raft);
    return true;
}

static bool apply_from_log(struct task *task, struct raft *raft) {
    if (BUGGIFY(raft->env, "raft-slow-apply"))
        return task_sleep(task, (int64_t)env_random_below(raft->env, 200)) == STATUS_OK;
    size_t size_max = BUGGIFY(raft->env, "raft-apply-one-batch") ? 1 : APPLY_SLICE_SIZE;
    struct writer batches = {.env = raft->env};
    enum status status = history_read_log(task, &raft->history, raft->applied.offset,
                                          apply_limit(raft), size_max, &batches);
    bool going = status == STATUS_OK || status == STATUS_CANCELLED || status == STATUS_MALFORMED;
    if (batches.size > 0 && !task_is_cancelled(task)) {
        going = apply_batches(raft, writer_bytes(&batches));
    } else if (status == STATUS_OK || status == STATUS_MALFORMED) {
        /* The log is being replaced or repaired, or a peer's high watermark lies inside a batch. */
        signal_wait(task, &raft->changed, raft->config->controller_quorum_retry_backoff_ms);
    }
    writer_free(&batches);
    return going;
}

static enum status replay_snapshot(struct raft *raft, struct stored_snapshot snapshot,
                                   struct bytes contents) {
    if (!snapshot_is_sound(contents)) {
        history_note_snapshot(&raft->history, snapshot.id, false);
        signal_raise(&raft->damage_found);
        return STATUS_OK;
    }
    enum status status = snapshot_replay(contents, &raft->listener);
    if (status != STATUS_OK) return status;
    raft->applied = snapshot.id;
    raft->applied_timestamp = snapshot.timestamp;
    raft->unsnapshotted_size = 0;
    raft->listener.applied(raft->listener.context, snapshot.id.offset);
    return STATUS_OK;
}

static bool apply_from_snapshot(struct task *task, struct raft *raft) {
    struct stored_snapshot snapshot = ARRAY_LAST(raft->history.snapshots);
    struct writer contents = {.env = raft->env};
    enum status status = STATUS_TOO_LARGE;
    if (snapshot.size <= SNAPSHOT_SIZE_MAX) {
        status =
            history_read_snapshot(task, &raft->history, snapshot.id, 0, snapshot.size, &contents);
        if (status != STATUS_OK || task_is_cancelled(task)) {
            writer_free(&contents);
            return status == STATUS_NOT_FOUND; /* A later one has taken its place. */
        }
        status = replay_snapshot(raft, snapshot, writer_bytes(&contents));
    }
    writer_free(&contents);
    if (status == STATUS_UNSUPPORTED)
        newer_refuse(raft->env, snapshot_path(raft->history.directory.text, snapshot.id).text,
                     "it has a later record or feature level, and its offset", snapshot.id.offset);
    else if (status != STATUS_OK)
        env_fail(raft->env,
                 "%s: cannot load the snapshot: %s. Check the disk. Put the latest .checkpoint "
                 "file of another node in its place and start again.",
                 snapshot_path(raft->history.directory.text, snapshot.id).text,
                 status_text(status));
    return status == STATUS_OK;
}

void apply_run(struct task *task, void *argument) {
    struct raft *raft = argument;
    task->lane = IO_LANE_METADATA;
    for (bool going = true; going && !task_is_cancelled(task);) {
        bool needs_snapshot = raft->applied.offset < history_latest_snapshot(&raft->history).offset;
        if (needs_snapshot && !ARRAY_LAST(raft->history.snapshots).is_damaged) {
            going = apply_from_snapshot(task, raft);
        } else if (!needs_snapshot && raft->applied.offset < apply_limit(raft)) {
            going = apply_from_log(task, raft);
        } else {
            signal_wait(task, &raft->changed, FOREVER);
        }
    }
}

/* Taking snapshots */

/* How long until one is due. */
static int64_t snapshot_wait_ms(struct raft *raft) {
    const struct config *config = raft->config;
    int64_t interval_ms = config->metadata_log_max_snapshot_interval_ms;
    if (raft->listener.may_snapshot != NULL && !raft->listener.may_snapshot(raft->listener.context))
        return config->controller_quorum_fetch_timeout_ms;
    if (roster_at(&raft->roster, raft->applied.offset) == NULL) return FOREVER;
    if (raft->owes_snapshot) return 0;
    if (raft->unsnapshotted_size == 0) return FOREVER;
    if (raft->unsnapshotted_size >= config->metadata_log_max_record_bytes_between_snapshots)
        return 0;
    if (interval_ms == 0) return FOREVER;
    return interval_ms - (env_now_ms(raft->env) - raft->unsnapshotted_since_ms);
}

static bool take_snapshot(struct task *task, struct raft *raft) {
    struct log_end id = raft->applied;
    struct writer contents = {.env = raft->env};
    const struct voter_set *set = roster_at(&raft->roster, id.offset);
    struct voters_record voters = {.voters = set->voters};
    snapshot_build_with(&contents, &raft->listener, set->is_dynamic ? &voters : NULL, id.epoch,
                        raft->applied_timestamp);
    raft->unsnapshotted_size = 0;
    raft->owes_snapshot = false;

    bool going = true;
    if (contents.size > SNAPSHOT_SIZE_MAX) {
        log_error(raft->env, "quorum: the metadata has outgrown a snapshot's 1 GiB, so its log "
                             "keeps growing. Delete topics.");
    } else {
        going = history_add_snapshot(task, &raft->history, id, writer_bytes(&contents));
        PROBE(raft->env, "raft-snapshot-taken");
        log_debug(raft->env, "quorum: took a snapshot at offset %" PRId64, id.offset);
    }
    writer_free(&contents);
    return going;
}

void apply_owe_snapshot(struct raft *raft) {
    raft->owes_snapshot = raft->applied.offset > history_sound_snapshot(&raft->history).offset;
    signal_raise(&raft->snapshot_wanted);
}

void apply_keep_snapshots(struct task *task, void *argument) {
    struct raft *raft = argument;
    task->lane = IO_LANE_METADATA;
    while (!task_is_cancelled(task)) {
        int64_t wait_ms = snapshot_wait_ms(raft);
        if (wait_ms > 0) {
            signal_wait(task, &raft->snapshot_wanted, MIN(wait_ms, RETENTION_INTERVAL_MS));
        } else if (!take_snapshot(task, raft)) {
            return;
        }
        history_retain(task, &raft->history);
        const struct voter_set *applied = roster_at(&raft->roster, raft->applied.offset);
        if (applied != NULL && applied->is_dynamic && applied->from > 0)
            history_drop_seed(task, &raft->history);
    }
}
