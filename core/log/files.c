/* files.c: reads, writes and removes the files in a log's directory. */
#include "base/probe.h"
#include "log/guarded.h"
#include "log/lines.h"
#include "log/newer.h"
#include "log/store.h"

enum { TOPIC_ID_FILE_SIZE_MAX = KIB };

void store_fail(struct store *store) {
    if (store->failed) return;
    store->failed = true;
    signal_raise(&store->progressed);
    /* A failed sync may have left holes in what was written. */
    FOR_EACH (segment, store->segments) segment_revoke_ranges(*segment, 0);
}

bool store_check(struct store *store, enum status status, const char *action, const char *path) {
    if (store->failed) return false;
    if (!(store->volume != NULL ? volume_check(store->volume, status, action, path)
                                : disk_check(store->env, status, action, path)))
        store_fail(store);
    return !store->failed;
}

/* For a write that can be put off. */
static bool store_check_write(struct store *store, enum status status, const char *path) {
    if (status != STATUS_NO_SPACE) return store_check(store, status, "write", path);
    PROBE(store->env, "log-file-put-off");
    store->is_starved = true;
    if (store->volume != NULL) volume_starve(store->volume, 0);
    return false;
}

void store_report_damage(struct store *store, const char *path, uint64_t position, int64_t offset) {
    const char *advice =
        store->checkpoints != NULL
            ? "If another replica is in sync, move the partition's directory out of the log "
              "directory and restart to copy it back. To give up every record from there on "
              "instead, delete " RECOVERY_POINTS_FILE " and restart."
            : "Restore the directory from a node that has a sound copy.";
    store_fail(store);
    env_fail(store->env,
             "%s: damaged or missing data at byte %" PRIu64 " (offset %" PRId64 "), inside synced "
             "data. This node is stopping and the file is untouched. Check the disk. %s",
             path, position, offset, advice);
}

struct path store_path(const struct store *store, int64_t offset, const char *suffix) {
    return path_format("%s/%020" PRId64 "%s", store->directory, offset, suffix);
}

bool store_read_file(struct task *task, struct store *store, const char *path, size_t size_max,
                     struct writer *contents) {
    enum status status = fs_read_file(task, path, size_max, contents);
    if (status == STATUS_NOT_FOUND || status == STATUS_TOO_LARGE) return true;
    return store_check(store, status, "read", path);
}

bool store_write_file(struct task *task, struct store *store, const char *path,
                      struct bytes contents) {
    struct path temporary = path_format("%s.tmp", path);
    io_handle file;
    enum status status = fs_open(task, temporary.text,
                                 IO_OPEN_WRITE | IO_OPEN_CREATE | IO_OPEN_TRUNCATE, &file, NULL);
    if (status == STATUS_OK) status = fs_write(task, file, 0, contents);
    if (status == STATUS_OK && contents.size > 0 && !BUG(store->env, "unsynced-side-files"))
        status = fs_sync(task, file);
    fs_close(store->env, &file);
    if (status == STATUS_OK) status = fs_rename(task, temporary.text, path);
    if (status == STATUS_NO_SPACE) store_unlink(task, store, temporary.text);
    return store_check_write(store, status, path);
}

bool store_unlink(struct task *task, struct store *store, const char *path) {
    enum status status = fs_unlink(task, path);
    return status == STATUS_NOT_FOUND || store_check(store, status, "remove", path);
}

bool store_sync_directory(struct task *task, struct store *store) {
    if (BUG(store->env, "no-directory-sync")) return true;
    return store_check(store, fs_sync_directory(task, store->directory), "sync", store->directory);
}

bool topic_id_decode(struct bytes text, struct uuid *id) {
    struct lines lines = {.rest = text};
    return bytes_equal_string(lines_word(&lines, '\n'), "version: 0") &&
           bytes_equal_string(lines_word(&lines, ' '), "topic_id:") &&
           uuid_parse(memchr(lines.rest.data, '\n', lines.rest.size) != NULL
                          ? lines_word(&lines, '\n')
                          : lines.rest,
                      id);
}

bool store_load_topic_id(struct task *task, struct store *store) {
    struct path path = path_format("%s/" TOPIC_ID_FILE, store->directory);
    struct writer text = {.env = store->env};
    enum status status =
        guarded_read(task, store->directory, TOPIC_ID_FILE, TOPIC_ID_FILE_SIZE_MAX, &text, NULL);
    if (status == STATUS_OK && !topic_id_decode(writer_bytes(&text), &store->log.topic_id))
        status = STATUS_MALFORMED;
    bool is_newer = status == STATUS_MALFORMED &&
                    newer_refuses_text(task, path.text, writer_bytes(&text), "version: ");
    writer_free(&text);
    if (is_newer) return false;
    if (status != STATUS_MALFORMED && status != STATUS_TOO_LARGE)
        return status == STATUS_NOT_FOUND || store_check(store, status, "read", path.text);
    env_fail(store->env,
             "%s is damaged, so the topic that these records belong to is unknown. Copy the file "
             "from another partition or replica of the topic, and restart.",
             path.text);
    return false;
}

bool store_save_topic_id(struct task *task, struct store *store, struct uuid topic_id) {
    struct writer text = {.env = store->env};
    write_text(&text, "version: 0\ntopic_id: %s", uuid_format(topic_id).text);
    enum status status;
    do status = guarded_write(task, store->directory, TOPIC_ID_FILE, writer_bytes(&text));
    while (store->volume == NULL && fs_await_space(task, status, store->directory));
    writer_free(&text);
    store->log.topic_id = topic_id;
    return store_check_write(store, status,
                             path_format("%s/" TOPIC_ID_FILE, store->directory).text);
}

bool store_save_index(struct task *task, struct store *store, struct segment *segment) {
    if (!segment->index_is_dirty) return true;
    segment->index_is_dirty = false;
    struct writer offsets = {.env = store->env}, times = {.env = store->env};
    index_encode(&segment->index, &offsets, &times);

    /* Kafka rebuilds them all when .index is missing, so that one goes last. */
    int64_t base = segment->base_offset;
    bool saved = txn_index_save(task, store, segment) &&
                 store_write_file(task, store, store_path(store, base, ".timeindex").text,
                                  writer_bytes(&times)) &&
                 store_write_file(task, store, store_path(store, base, ".index").text,
                                  writer_bytes(&offsets));
    writer_free(&offsets);
    writer_free(&times);
    segment->index_is_dirty |= !saved && segment->index_is_loaded;
    return saved;
}

bool store_unlink_index(struct task *task, struct store *store, int64_t base_offset) {
    return store_unlink(task, store, store_path(store, base_offset, ".index").text) &&
           store_unlink(task, store, store_path(store, base_offset, ".timeindex").text) &&
           txn_index_unlink(task, store, base_offset);
}

bool store_save_epochs(struct task *task, struct store *store) {
    if (!store->epochs.dirty) return true;
    store->epochs.dirty = false;
    struct writer text = {.env = store->env};
    epochs_encode(&store->epochs, &text);
    struct path path = path_format("%s/" EPOCHS_FILE, store->directory);
    enum status status = STATUS_OK;
    if (BUG(store->env, "unsynced-side-files")) {
        store_write_file(task, store, path.text, writer_bytes(&text));
    } else {
        status = guarded_write(task, store->directory, EPOCHS_FILE, writer_bytes(&text));
    }
    writer_free(&text);
    store->epochs.dirty |= status != STATUS_OK;
    if (!store->epochs.dirty) store->epochs.end_is_unsaved = false;
    return store_check_write(store, status, path.text);
}

bool store_save_snapshot(struct task *task, struct store *store, int64_t offset,
                         struct bytes snapshot) {
    /* A seal that ran out of space got further than this. */
    if (store->snapshots.count > 0 && ARRAY_LAST(store->snapshots) > offset) return true;
    if (!store_write_file(task, store, store_path(store, offset, ".snapshot").text, snapshot))
        return false;
    int64_t previous = store->snapshots.count > 0 ? ARRAY_LAST(store->snapshots) : -1;
    assert(previous <= offset);
    if (previous == offset) return true;
    if (previous < 0 || store_segment(store, previous)->base_offset == previous) {
        *ARRAY_PUSH(store->env, store->snapshots) = offset;
        return true;
    }

    /* Truncation needs one at the start of each segment. This one is from a shutdown. */
    ARRAY_LAST(store->snapshots) = offset;
    return store_sync_directory(task, store) &&
           store_unlink(task, store, store_path(store, previous, ".snapshot").text);
}

struct producers *store_load_snapshot(struct task *task, struct store *store, int64_t *offset) {
    int64_t first = store->segments.items[0]->base_offset;
    for (size_t i = store->snapshots.count; i-- > 0 && !store->failed;) {
        int64_t candidate = store->snapshots.items[i];
        if (candidate > *offset || candidate < first) continue;
        struct path path = store_path(store, candidate, ".snapshot");
        struct writer contents = {.env = store->env};
        struct producers *producers = NULL;
        if (store_read_file(task, store, path.text, PRODUCER_SNAPSHOT_SIZE_MAX, &contents))
            producers = producers_decode(store->env, writer_bytes(&contents), candidate);
        if (producers == NULL &&
            newer_refuses_producers(store->env, path.text, writer_bytes(&contents)))
            store_fail(store);
        writer_free(&contents);
        if (store->failed && producers == NULL) break;
        if (producers != NULL) {
            *offset = candidate;
            return producers;
        }
        PROBE(store->env, "log-producers-rebuilt");
        log_warn(store->env, "%s is damaged; rebuilding producer state from the log.", path.text);
    }
    *offset = first;
    return producers_create(store->env);
}

bool store_prune_snapshots(struct task *task, struct store *store, int64_t first, int64_t last) {
    for (size_t i = store->snapshots.count; i-- > 0;) {
        int64_t offset = store->snapshots.items[i];
        if (offset >= first && offset <= last) continue;
        ARRAY_REMOVE(store->snapshots, i, 1);
        if (!store_unlink(task, store, store_path(store, offset, ".snapshot").text)) return false;
    }
    return true;
}

bool store_create_active_file(struct task *task, struct store *store) {
    struct segment *segment = store_active(store);
    io_handle file;
    unsigned flags = IO_OPEN_WRITE | IO_OPEN_CREATE | IO_OPEN_TRUNCATE;
    enum status status;
    do status = fs_open(task, segment->path, flags, &file, NULL);
    while (fs_await_space(task, status, segment->path));
    fs_close(store->env, &file);
    segment->exists = segment->name_is_durable = true;
    return store_check(store, status, "create", segment->path) && store_sync_directory(task, store);
}

bool store_restore_file(struct task *task, struct store *store, struct segment *segment) {
    io_handle file;
    enum status status = fs_open(task, segment->path, IO_OPEN_WRITE | IO_OPEN_CREATE, &file, NULL);
    fs_close(store->env, &file);
    segment->exists = status == STATUS_OK;
    return status != STATUS_NO_SPACE && store_check(store, status, "create", segment->path) &&
           store_sync_directory(task, store);
}

bool store_remove_segments(struct task *task, struct store *store, struct segments *segments) {
    bool removed = !store->failed;
    FOR_EACH (slot, *segments) {
        int64_t base = (*slot)->base_offset;
        segment_drop(*slot);
        removed = removed && store_unlink_index(task, store, base) &&
                  store_unlink(task, store, store_path(store, base, ".log").text) &&
                  store_sync_directory(task, store);
    }
    ARRAY_FREE(store->env, *segments);
    return removed;
}

static bool store_trim_active_file(struct task *task, struct store *store) {
    const struct segment *segment = store_active(store);
    if (!segment->exists) return true;
    io_handle file;
    uint64_t size = 0;
    enum status status = fs_open(task, segment->path, IO_OPEN_WRITE, &file, &size);
    if (status == STATUS_OK && size > segment->size)
        status = fs_truncate(task, file, segment->size);
    if (status == STATUS_OK) status = fs_sync(task, file);
    fs_close(store->env, &file);
    return store_check(store, status, "truncate and sync", segment->path);
}

bool store_cut_files(struct task *task, struct store *store, int64_t snapshot_max,
                     struct segments *removed) {
    bool ready =
        store_prune_snapshots(task, store, store->segments.items[0]->base_offset, snapshot_max) &&
        store_unlink_index(task, store, store_active(store)->base_offset) &&
        store_sync_directory(task, store);
    return store_remove_segments(task, store, removed) && ready &&
           store_trim_active_file(task, store);
}
