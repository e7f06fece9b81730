#include "raft/store.h"

#include "base/probe.h"

enum { SNAPSHOT_HEADER_SIZE_MAX = 4 * KIB };

static bool store_check(struct store *store, enum status status, const char *path,
                        const char *action) {
    if (status != STATUS_OK)
        env_fail(store->env, "%s: cannot %s: %s. Check the disk and start the node again.", path,
                 action, status_text(status));
    return status == STATUS_OK;
}

static bool has_suffix(const char *name, const char *suffix) {
    size_t name_size = strlen(name), suffix_size = strlen(suffix);
    return name_size >= suffix_size && strcmp(name + name_size - suffix_size, suffix) == 0;
}

static bool store_list(struct task *task, struct store *store, struct io_listing **listing) {
    const char *directory = store->directory.text;
    return store_check(store, fs_list(task, directory, listing), directory, "list the directory");
}

/* Positions */

struct log_end store_latest_snapshot(const struct store *store) {
    return store->snapshots.count > 0 ? ARRAY_LAST(store->snapshots).id : (struct log_end){0};
}

const struct stored_snapshot *store_find_snapshot(const struct store *store, struct log_end id) {
    FOR_EACH (snapshot, store->snapshots)
        if (log_end_compare(snapshot->id, id) == 0) return snapshot;
    return NULL;
}

struct log_end store_end(const struct store *store) {
    const struct log *log = store->log;
    struct log_end snapshot = store_latest_snapshot(store);
    if (log->assigned_end <= log->start_offset) return snapshot;
    /* The snapshot is ahead only while it is being installed. */
    struct log_end end = {log->assigned_end, log_epoch_at(log, log->assigned_end - 1)};
    return log_end_compare(end, snapshot) > 0 ? end : snapshot;
}

/* The earliest point from which the log can be sent: the epoch before it has to be known. */
static struct log_end store_base(const struct store *store) {
    if (store->log->start_offset == 0) return (struct log_end){0};
    FOR_EACH (snapshot, store->snapshots)
        if (snapshot->id.offset >= store->log->start_offset) return snapshot->id;
    return store_latest_snapshot(store);
}

enum store_match store_compare(const struct store *store, struct log_end other,
                               struct log_end *shared) {
    if (other.offset == 0) return store->snapshots.count > 0 ? STORE_BEYOND : STORE_PREFIX;
    struct log_end base = store_base(store);
    if (base.offset > 0 && (other.offset <= base.offset || other.epoch < base.epoch))
        return log_end_compare(other, base) == 0 ? STORE_PREFIX : STORE_BEYOND;

    int32_t last_epoch = log_last_epoch(store->log);
    struct epoch_end end = log_epoch_end(store->log, MIN(other.epoch, last_epoch));
    *shared = end.end_offset > base.offset ? (struct log_end){end.end_offset, end.epoch} : base;
    bool prefix = shared->epoch == other.epoch && shared->offset >= other.offset;
    return prefix ? STORE_PREFIX : STORE_DIVERGED;
}

/* Reading */

/* A copy, not a file range: a range is read late, when a deposed leader may have put other records
 * of an earlier epoch in the same place, and the follower could not tell. */
enum status store_read_log(struct task *task, struct store *store, int64_t offset,
                           int64_t end_offset, size_t size_max, struct writer *batches) {
    struct log_read read = {
        .offset = offset, .end_offset = end_offset, .size_max = size_max, .at_least_one = true};
    enum status status =
        log_read_recent(store->log, &read) ? STATUS_OK : log_read(task, store->log, &read);
    if (status != STATUS_OK || read.range == NULL) return status;

    struct file_range *range = read.range;
    status = fs_read(task, range->file, range->position, writer_extend(batches, range->size),
                     range->size);
    if (range->revoked) status = STATUS_CANCELLED;
    if (status != STATUS_OK) batches->size -= range->size;
    file_range_release(range);
    if (status != STATUS_CANCELLED)
        store_check(store, status, store->directory.text, "read the metadata log");
    return status;
}

enum status store_read_snapshot(struct task *task, struct store *store, struct log_end id,
                                uint64_t position, size_t size, struct writer *contents) {
    struct path path = snapshot_path(store->directory.text, id);
    io_handle file;
    enum status status = fs_open(task, path.text, 0, &file, NULL);
    if (status == STATUS_NOT_FOUND && store_find_snapshot(store, id) == NULL) return status;
    if (status == STATUS_OK)
        status = fs_read(task, file, position, writer_extend(contents, size), size);
    fs_close(store->env, &file);
    store_check(store, status, path.text, "read the snapshot");
    return status;
}

/* Changing */

void store_truncate(struct task *task, struct store *store, int64_t end_offset) {
    task_lock(task, &store->lock);
    log_truncate(task, store->log, end_offset);
    task_unlock(&store->lock);
}

static bool store_remove_oldest(struct task *task, struct store *store) {
    struct path path = snapshot_path(store->directory.text, store->snapshots.items[0].id);
    ARRAY_REMOVE(store->snapshots, 0, 1);
    return store_check(store, fs_unlink(task, path.text), path.text, "remove the old snapshot");
}

/* Whether every record that the log holds is on the same branch of history as the snapshot. */
static bool log_continues(const struct log *log, struct log_end snapshot) {
    if (log->assigned_end < snapshot.offset) return false;
    if (log->start_offset < snapshot.offset)
        return log_epoch_at(log, snapshot.offset - 1) == snapshot.epoch;
    return log->assigned_end == log->start_offset ||
           log_epoch_at(log, log->start_offset) >= snapshot.epoch;
}

/* Makes the log agree with the latest snapshot, and drops those that it no longer reaches. */
static bool store_reconcile(struct task *task, struct store *store) {
    struct log_end latest = store_latest_snapshot(store);
    if (!log_continues(store->log, latest)) {
        PROBE(store->env, "raft-log-replaced-by-snapshot");
        log_reset(task, store->log, latest.offset);
    }
    while (store->snapshots.count > 1 &&
           store->snapshots.items[0].id.offset < store->log->start_offset) {
        if (!store_remove_oldest(task, store)) return false;
    }
    return true;
}

static bool store_write_snapshot(struct task *task, struct store *store, struct log_end id,
                                 struct bytes contents) {
    struct path path = snapshot_path(store->directory.text, id);
    struct path part = path_format("%s.part", path.text);
    io_handle file;
    enum status status =
        fs_open(task, part.text, IO_OPEN_WRITE | IO_OPEN_CREATE | IO_OPEN_TRUNCATE, &file, NULL);
    if (status == STATUS_OK) status = fs_write(task, file, 0, contents);
    if (status == STATUS_OK) status = fs_sync(task, file);
    fs_close(store->env, &file);
    if (status == STATUS_OK) status = fs_rename(task, part.text, path.text);
    if (status == STATUS_OK) status = fs_sync_directory(task, store->directory.text);
    if (!store_check(store, status, path.text, "write the snapshot")) return false;

    struct stored_snapshot snapshot = {.id = id, .size = contents.size};
    snapshot_read_timestamp(contents, &snapshot.timestamp);
    *ARRAY_PUSH(store->env, store->snapshots) = snapshot;
    return true;
}

bool store_add_snapshot(struct task *task, struct store *store, struct log_end id,
                        struct bytes contents) {
    task_lock(task, &store->lock);
    bool done = id.offset <= store_latest_snapshot(store).offset ||
                (store_write_snapshot(task, store, id, contents) && store_reconcile(task, store));
    task_unlock(&store->lock);
    return done;
}

static bool store_is_too_old(struct store *store) {
    int64_t limit_ms = store->config->metadata_max_retention_ms;
    return limit_ms >= 0 &&
           saturating_add(store->snapshots.items[0].timestamp, limit_ms) < env_wall_ms(store->env);
}

static bool store_is_too_large(struct task *task, struct store *store) {
    int64_t limit = store->config->metadata_max_retention_bytes;
    struct io_listing *listing;
    if (limit < 0 || !store_list(task, store, &listing)) return false;
    uint64_t size = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const struct io_entry *entry = &listing->entries[i];
        if (has_suffix(entry->name, ".log") || has_suffix(entry->name, ".checkpoint"))
            size += entry->size;
    }
    memory_free(store->env, listing);
    return size > (uint64_t)limit;
}

void store_retain(struct task *task, struct store *store) {
    task_lock(task, &store->lock);
    while (store->snapshots.count > 1 && !task_is_cancelled(task) &&
           (store_is_too_old(store) || store_is_too_large(task, store))) {
        log_delete_before(task, store->log, store->snapshots.items[1].id.offset);
        if (!store_remove_oldest(task, store)) break;
    }
    task_unlock(&store->lock);
}

/* Opening */

static bool store_adopt_file(struct task *task, struct store *store, const struct io_entry *entry) {
    if (has_suffix(entry->name, ".checkpoint.part")) {
        struct path path = path_format("%s/%s", store->directory.text, entry->name);
        return store_check(store, fs_unlink(task, path.text), path.text,
                           "remove the unfinished snapshot");
    }
    /* One at offset 0 is Kafka's seed for a dynamic quorum, and stands for no records. */
    struct stored_snapshot snapshot = {.size = entry->size};
    if (!snapshot_parse_name(entry->name, &snapshot.id) || snapshot.id.offset == 0) return true;

    /* One with a damaged header counts as old. If it is the latest, loading it reports that. */
    struct writer start = {.env = store->env};
    size_t size = MIN(entry->size, SNAPSHOT_HEADER_SIZE_MAX);
    bool read = store_read_snapshot(task, store, snapshot.id, 0, size, &start) == STATUS_OK;
    if (read) snapshot_read_timestamp(writer_bytes(&start), &snapshot.timestamp);
    writer_free(&start);
    *ARRAY_PUSH(store->env, store->snapshots) = snapshot;
    return read;
}

static bool store_find_snapshots(struct task *task, struct store *store) {
    /* The last process may have died between a rename and its sync, for a vote as well. */
    const char *directory = store->directory.text;
    if (!store_check(store, fs_sync_directory(task, directory), directory, "sync the directory"))
        return false;

    struct io_listing *listing;
    if (!store_list(task, store, &listing)) return false;
    bool found = true;
    for (size_t i = 0; found && i < listing->count; i++)
        found = store_adopt_file(task, store, &listing->entries[i]);
    memory_free(store->env, listing);
    return found;
}

static bool store_check_no_gap(struct store *store) {
    int64_t covered = store_latest_snapshot(store).offset;
    if (store->log->start_offset <= covered) return true;
    env_fail(store->env,
             "%s: the log starts at offset %" PRId64 ", but snapshots reach only %" PRId64
             ", so a file is missing. Copy the latest .checkpoint file from another node into "
             "this directory and start again.",
             store->directory.text, store->log->start_offset, covered);
    return false;
}

bool store_open(struct task *task, const struct config *config, struct store *store) {
    *store = (struct store){
        .env = task->env,
        .config = config,
        .directory = path_format("%s/" METADATA_TOPIC "-0", config->metadata_log_dir),
    };
    struct topic_config settings = topic_config_default();
    settings.segment_bytes = config->metadata_log_segment_bytes;
    settings.segment_ms = config->metadata_log_segment_ms;
    settings.max_message_bytes = RAFT_BATCH_SIZE_MAX;
    settings.flush_messages = 1;
    store->log = log_open_alone(task, config->metadata_log_dir, METADATA_TOPIC, 0,
                                METADATA_TOPIC_ID, &settings);
    return store->log != NULL && store_find_snapshots(task, store) &&
           store_reconcile(task, store) && store_check_no_gap(store);
}

void store_close(struct task *task, struct store *store) {
    if (store->log != NULL) log_close(task, store->log);
    store->log = NULL;
    ARRAY_FREE(store->env, store->snapshots);
}
