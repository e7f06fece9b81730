#include "raft/history.h"

#include "base/probe.h"
#include "log/names.h"
#include "log/newer.h"

enum { SNAPSHOT_HEADER_SIZE_MAX = 4 * KIB };

static bool history_check(struct history *history, enum status status, const char *path,
                          const char *action) {
    if (status != STATUS_OK)
        env_fail(history->env, "%s: cannot %s: %s. Check the disk and start the node again.", path,
                 action, status_text(status));
    return status == STATUS_OK;
}

static bool history_list(struct task *task, struct history *history, struct io_listing **listing) {
    const char *directory = history->directory.text;
    return history_check(history, fs_list(task, directory, listing), directory,
                         "list the directory");
}

/* Positions */

struct log_end history_latest_snapshot(const struct history *history) {
    return history->snapshots.count > 0 ? ARRAY_LAST(history->snapshots).id : (struct log_end){0};
}

const struct stored_snapshot *history_find_snapshot(const struct history *history,
                                                    struct log_end id) {
    FOR_EACH (snapshot, history->snapshots)
        if (log_end_compare(snapshot->id, id) == 0) return snapshot;
    return NULL;
}

struct log_end history_end(const struct history *history) {
    const struct log *log = history->log;
    struct log_end snapshot = history_latest_snapshot(history);
    if (log->assigned_end <= log->start_offset) return snapshot;
    /* The snapshot is ahead only while it is being installed. */
    struct log_end end = {log->assigned_end, log_epoch_at(log, log->assigned_end - 1)};
    return log_end_compare(end, snapshot) > 0 ? end : snapshot;
}

/* The earliest point from which the log can be sent: the epoch before it has to be known. */
static struct log_end history_base(const struct history *history) {
    if (history->log->start_offset == 0) return (struct log_end){0};
    FOR_EACH (snapshot, history->snapshots)
        if (snapshot->id.offset >= history->log->start_offset) return snapshot->id;
    return history_latest_snapshot(history);
}

enum history_match history_compare(const struct history *history, struct log_end other,
                                   struct log_end *shared) {
    if (other.offset == 0) return history->snapshots.count > 0 ? HISTORY_BEYOND : HISTORY_PREFIX;
    struct log_end base = history_base(history);
    if (base.offset > 0 && (other.offset <= base.offset || other.epoch < base.epoch))
        return log_end_compare(other, base) == 0 ? HISTORY_PREFIX : HISTORY_BEYOND;

    int32_t last_epoch = log_last_epoch(history->log);
    struct epoch_end end = log_epoch_end(history->log, MIN(other.epoch, last_epoch));
    *shared = end.end_offset > base.offset ? (struct log_end){end.end_offset, end.epoch} : base;
    bool prefix = shared->epoch == other.epoch && shared->offset >= other.offset;
    return prefix ? HISTORY_PREFIX : HISTORY_DIVERGED;
}

/* Reading */

/* A copy, not a file range: a range is read late, when a deposed leader may have put other records
 * of an earlier epoch in the same place, and the follower could not tell. */
enum status history_read_log(struct task *task, struct history *history, int64_t offset,
                             int64_t end_offset, size_t size_max, struct writer *batches) {
    struct log_read read = {
        .offset = offset, .end_offset = end_offset, .size_max = size_max, .at_least_one = true};
    enum status status =
        log_read_recent(history->log, &read) ? STATUS_OK : log_read(task, history->log, &read);
    if (status != STATUS_OK || read.range == NULL) return status;

    struct file_range *range = read.range;
    status = fs_read(task, range->file, range->position, writer_extend(batches, range->size),
                     range->size);
    if (range->revoked) status = STATUS_CANCELLED;
    if (status != STATUS_OK) batches->size -= range->size;
    file_range_release(range);
    if (status != STATUS_CANCELLED)
        history_check(history, status, history->directory.text, "read the metadata log");
    return status;
}

enum status history_read_snapshot(struct task *task, struct history *history, struct log_end id,
                                  uint64_t position, size_t size, struct writer *contents) {
    struct path path = snapshot_path(history->directory.text, id);
    io_handle file;
    enum status status = fs_open(task, path.text, 0, &file, NULL);
    if (status == STATUS_NOT_FOUND && history_find_snapshot(history, id) == NULL) return status;
    if (status == STATUS_OK)
        status = fs_read(task, file, position, writer_extend(contents, size), size);
    fs_close(history->env, &file);
    history_check(history, status, path.text, "read the snapshot");
    return status;
}

/* Changing */

void history_truncate(struct task *task, struct history *history, int64_t end_offset) {
    task_lock(task, &history->lock);
    log_truncate(task, history->log, end_offset);
    task_unlock(&history->lock);
}

bool history_remove_snapshot(struct task *task, struct history *history, size_t number) {
    struct path path = snapshot_path(history->directory.text, history->snapshots.items[number].id);
    ARRAY_REMOVE(history->snapshots, number, 1);
    enum status status = fs_unlink(task, path.text);
    return status == STATUS_NOT_FOUND ||
           history_check(history, status, path.text, "remove the old snapshot");
}

bool history_log_continues(const struct history *history, struct log_end snapshot) {
    const struct log *log = history->log;
    if (log->assigned_end < snapshot.offset) return false;
    if (log->start_offset < snapshot.offset)
        return log_epoch_at(log, snapshot.offset - 1) == snapshot.epoch;
    return log->assigned_end == log->start_offset ||
           log_epoch_at(log, log->start_offset) >= snapshot.epoch;
}

bool history_reconcile(struct task *task, struct history *history) {
    if (history->log->is_unrecovered) return true;
    struct log_end latest = history_latest_snapshot(history);
    if (!history_log_continues(history, latest)) {
        PROBE(history->env, "raft-log-replaced-by-snapshot");
        log_reset(task, history->log, latest.offset);
    }
    while (history->snapshots.count > 1 &&
           history->snapshots.items[0].id.offset < history->log->start_offset) {
        if (!history_remove_snapshot(task, history, 0)) return false;
    }
    return true;
}

static enum status snapshot_write_file(struct task *task, const char *path, struct bytes contents) {
    struct path part = path_format("%s.part", path);
    io_handle file;
    enum status status =
        fs_open(task, part.text, IO_OPEN_WRITE | IO_OPEN_CREATE | IO_OPEN_TRUNCATE, &file, NULL);
    if (status == STATUS_OK) status = fs_write(task, file, 0, contents);
    if (status == STATUS_OK) status = fs_sync(task, file);
    fs_close(task->env, &file);
    if (status == STATUS_OK) status = fs_rename(task, part.text, path);
    if (status == STATUS_NO_SPACE) fs_unlink(task, part.text);
    return status;
}

static bool history_write_snapshot(struct task *task, struct history *history, struct log_end id,
                                   struct bytes contents) {
    struct path path = snapshot_path(history->directory.text, id);
    enum status status;
    do status = snapshot_write_file(task, path.text, contents);
    while (fs_await_space(task, status, path.text));
    if (status == STATUS_OK) status = fs_sync_directory(task, history->directory.text);
    if (!history_check(history, status, path.text, "write the snapshot")) return false;

    struct stored_snapshot snapshot = {.id = id, .size = contents.size, .is_checked = true};
    snapshot_read_timestamp(contents, &snapshot.timestamp);
    /* Any that is as late is damaged. */
    size_t at = history->snapshots.count;
    while (at > 0 && history->snapshots.items[at - 1].id.offset >= id.offset) at--;
    if (history_find_snapshot(history, id) == NULL) {
        ARRAY_PUSH(history->env, history->snapshots);
        struct stored_snapshot *place = history->snapshots.items + at;
        memmove(place + 1, place, (history->snapshots.count - 1 - at) * sizeof *place);
    }
    history->snapshots.items[at] = snapshot;
    return true;
}

bool history_add_snapshot(struct task *task, struct history *history, struct log_end id,
                          struct bytes contents) {
    task_lock(task, &history->lock);
    bool done =
        id.offset <= history_sound_snapshot(history).offset ||
        (history_write_snapshot(task, history, id, contents) && history_reconcile(task, history));
    task_unlock(&history->lock);
    return done;
}

static bool history_is_too_old(struct history *history) {
    int64_t limit_ms = history->config->metadata_max_retention_ms;
    return limit_ms >= 0 && saturating_add(history->snapshots.items[0].timestamp, limit_ms) <
                                env_wall_ms(history->env);
}

static bool history_is_too_large(struct task *task, struct history *history) {
    int64_t limit = history->config->metadata_max_retention_bytes;
    struct io_listing *listing;
    if (limit < 0 || !history_list(task, history, &listing)) return false;
    uint64_t size = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const struct io_entry *entry = &listing->entries[i];
        if (name_has_suffix(entry->name, ".log") || name_has_suffix(entry->name, ".checkpoint"))
            size += entry->size;
    }
    memory_free(history->env, listing);
    return size > (uint64_t)limit;
}

void history_retain(struct task *task, struct history *history) {
    task_lock(task, &history->lock);
    while (history->snapshots.count > 1 && !task_is_cancelled(task) && history_is_whole(history) &&
           (history_is_too_old(history) || history_is_too_large(task, history))) {
        log_delete_before(task, history->log, history->snapshots.items[1].id.offset);
        if (!history_remove_snapshot(task, history, 0)) break;
    }
    task_unlock(&history->lock);
}

void history_drop_seed(struct task *task, struct history *history) {
    if (!history->has_seed) return;
    history->has_seed = false;
    log_flush(task, history->log);
    if (log_has_failed(history->log)) return;
    struct path path = snapshot_path(history->directory.text, (struct log_end){0});
    enum status status = fs_unlink(task, path.text);
    if (status != STATUS_NOT_FOUND) history_check(history, status, path.text, "remove it");
}

/* Opening */

static bool history_adopt_file(struct task *task, struct history *history,
                               const struct io_entry *entry) {
    if (name_has_suffix(entry->name, ".checkpoint.part")) {
        struct path path = path_format("%s/%s", history->directory.text, entry->name);
        return history_check(history, fs_unlink(task, path.text), path.text,
                             "remove the unfinished snapshot");
    }
    struct stored_snapshot snapshot = {.size = entry->size};
    if (!snapshot_parse_name(entry->name, &snapshot.id)) return true;
    if (snapshot.id.offset == 0) { /* It stands for no records. */
        history->has_seed |= snapshot.id.epoch == 0;
        return true;
    }

    /* One with a damaged header counts as old. */
    struct writer start = {.env = history->env};
    size_t size = MIN(entry->size, SNAPSHOT_HEADER_SIZE_MAX);
    bool read = history_read_snapshot(task, history, snapshot.id, 0, size, &start) == STATUS_OK;
    if (read) snapshot_read_timestamp(writer_bytes(&start), &snapshot.timestamp);
    read = read && !newer_refuses_snapshot(history->env,
                                           snapshot_path(history->directory.text, snapshot.id).text,
                                           writer_bytes(&start));
    writer_free(&start);
    *ARRAY_PUSH(history->env, history->snapshots) = snapshot;
    return read;
}

static bool history_find_snapshots(struct task *task, struct history *history) {
    /* The last process may have died between a rename and its sync, for a vote as well. */
    const char *directory = history->directory.text;
    if (!history_check(history, fs_sync_directory(task, directory), directory,
                       "sync the directory"))
        return false;

    struct io_listing *listing;
    if (!history_list(task, history, &listing)) return false;
    bool found = true;
    for (size_t i = 0; found && i < listing->count; i++)
        found = history_adopt_file(task, history, &listing->entries[i]);
    memory_free(history->env, listing);
    return found;
}

bool history_open(struct task *task, const struct config *config, struct history *history) {
    *history = (struct history){
        .env = task->env,
        .config = config,
        .directory = path_format("%s/" METADATA_TOPIC_NAME "-0", config->metadata_log_dir),
    };
    struct topic_config settings = topic_config_default();
    settings.segment_bytes = config->metadata_log_segment_bytes;
    settings.segment_ms = config->metadata_log_segment_ms;
    settings.max_message_bytes = RAFT_BATCH_SIZE_MAX;
    settings.flush_messages = 1;
    history->log = log_open_alone(task, config->metadata_log_dir, METADATA_TOPIC_NAME, 0,
                                  METADATA_TOPIC_ID, &settings);
    if (history->log == NULL || !history_find_snapshots(task, history)) return false;
    history_check_at_start(task, history);
    return !history_is_whole(history) || history_reconcile(task, history);
}

void history_close(struct task *task, struct history *history) {
    if (history->log != NULL) log_close(task, history->log);
    history->log = NULL;
    ARRAY_FREE(history->env, history->snapshots);
}
