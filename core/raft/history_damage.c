/* history_damage.c: finds damaged snapshots, and does without what the rest of the history covers.
 */
#include "base/probe.h"
#include "log/damage.h"
#include "raft/history.h"

struct log_end history_sound_snapshot(const struct history *history) {
    for (size_t i = history->snapshots.count; i-- > 0;)
        if (!history->snapshots.items[i].is_damaged) return history->snapshots.items[i].id;
    return (struct log_end){0};
}

int64_t history_snapshot_needed(const struct history *history) {
    const struct log *log = history->log;
    struct log_end latest = history_latest_snapshot(history);
    bool log_covers_latest = !log->is_unrecovered && history_log_continues(history, latest);
    return MAX(log->start_offset, log_covers_latest || log->is_unrecovered ? 0 : latest.offset);
}

bool history_is_whole(const struct history *history) {
    FOR_EACH (snapshot, history->snapshots)
        if (snapshot->is_damaged) return false;
    return !history->log->is_damaged &&
           history->log->start_offset <= history_latest_snapshot(history).offset;
}

void history_note_snapshot(struct history *history, struct log_end id, bool is_sound) {
    FOR_EACH (snapshot, history->snapshots) {
        if (log_end_compare(snapshot->id, id) != 0 || snapshot->is_damaged) continue;
        snapshot->is_checked = true;
        snapshot->is_damaged = !is_sound;
        if (is_sound) return;
        PROBE(history->env, "raft-snapshot-damaged");
        log_warn(history->env, "%s is damaged, and will be replaced. Check the disk.",
                 snapshot_path(history->directory.text, id).text);
    }
}

static void history_read_and_check(struct task *task, struct history *history,
                                   struct stored_snapshot snapshot) {
    struct writer contents = {.env = history->env};
    enum status status =
        fs_read_file(task, snapshot_path(history->directory.text, snapshot.id).text,
                     SNAPSHOT_SIZE_MAX, &contents);
    /* Whoever next needs the file reports any other error. */
    if (status == STATUS_OK || status == STATUS_NOT_FOUND || status == STATUS_TOO_LARGE)
        history_note_snapshot(history, snapshot.id, snapshot_is_sound(writer_bytes(&contents)));
    writer_free(&contents);
}

bool history_check_snapshot(struct task *task, struct history *history, struct log_end id) {
    const struct stored_snapshot *snapshot = history_find_snapshot(history, id);
    if (snapshot != NULL && !snapshot->is_checked) history_read_and_check(task, history, *snapshot);
    snapshot = history_find_snapshot(history, id);
    return snapshot != NULL && !snapshot->is_damaged;
}

void history_check_snapshots(struct task *task, struct history *history, bool checks_again) {
    for (size_t i = 0; i < history->snapshots.count && !task_is_cancelled(task); i++)
        if (checks_again || !history->snapshots.items[i].is_checked)
            history_read_and_check(task, history, history->snapshots.items[i]);
}

void history_check_at_start(struct task *task, struct history *history) {
    log_scrub(task, history->log, &(struct scrub_pace){.skips_trusted = true});
    for (size_t i = history->snapshots.count; i-- > 0;)
        if (history_check_snapshot(task, history, history->snapshots.items[i].id)) break;
}

/* Until the log is whole, a damaged snapshot may be the last trace of something. */
void history_drop_damaged_snapshots(struct task *task, struct history *history) {
    task_lock(task, &history->lock);
    for (size_t i = history->snapshots.count; i-- > 0;) {
        int64_t covered = history_sound_snapshot(history).offset;
        bool is_replayable =
            !history->log->is_damaged && covered >= history_snapshot_needed(history);
        const struct stored_snapshot *snapshot = &history->snapshots.items[i];
        if (snapshot->is_damaged && (snapshot->id.offset < covered || is_replayable) &&
            !history_remove_snapshot(task, history, i))
            break;
    }
    task_unlock(&history->lock);
}

void history_mend(struct task *task, struct history *history) {
    struct log *log = history->log;
    struct log_hole hole;
    task_lock(task, &history->lock);
    int64_t covered = history_sound_snapshot(history).offset;
    if (log_first_hole(log, &hole) && covered > MAX(hole.offset, log->start_offset)) {
        PROBE(history->env, "raft-hole-below-a-snapshot");
        log_give_up_before(task, log, covered);
    }
    if (log->is_damaged) log_patch(task, log, NULL);
    task_unlock(&history->lock);
    history_drop_damaged_snapshots(task, history);
}
