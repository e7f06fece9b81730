#include "log/marker.h"

#include "log/lines.h"
#include "log/store.h"

#define MARKER_FILE ".kafka_cleanshutdown"
#define PLEDGE_FILE "klamm-synced-epoch"

enum { MARKER_SIZE_MAX = KIB };

/* Kafka writes {"version":0,"brokerEpoch":N} and nothing else. */
static int64_t marker_decode(struct bytes text) {
    struct lines lines = {.rest = text};
    if (!bytes_equal_string(lines_word(&lines, ','), "{\"version\":0") ||
        !bytes_equal_string(lines_word(&lines, ':'), "\"brokerEpoch\""))
        return -1;
    int64_t epoch = lines_number(&lines, '}', INT64_MAX);
    return lines.failed ? -1 : epoch;
}

static bool file_take(struct task *task, struct volume *volume, const char *name,
                      struct marker *marker) {
    struct path path = path_format("%s/%s", volume->path, name);
    struct writer text = {.env = task->env};
    enum status status = fs_read_file(task, path.text, MARKER_SIZE_MAX, &text);
    marker->present = status == STATUS_OK;
    marker->broker_epoch = marker->present ? marker_decode(writer_bytes(&text)) : -1;
    writer_free(&text);
    if (status == STATUS_OK || status == STATUS_TOO_LARGE) status = fs_unlink(task, path.text);
    return status == STATUS_NOT_FOUND || volume_check(volume, status, "read and remove", path.text);
}

static bool volume_sync(struct task *task, struct volume *volume) {
    return volume_check(volume, fs_sync_directory(task, volume->path), "sync", volume->path);
}

bool marker_take(struct task *task, struct volume *volume, struct marker *marker) {
    struct marker pledge;
    if (!file_take(task, volume, PLEDGE_FILE, &pledge) ||
        !file_take(task, volume, MARKER_FILE, marker))
        return false;
    if (!marker->present) marker->broker_epoch = pledge.broker_epoch;
    /* Even if there is none: a process that crashed may have left that, or a rename, unsynced. */
    return volume_sync(task, volume);
}

static bool file_write(struct task *task, struct volume *volume, const char *name,
                       int64_t broker_epoch) {
    if (volume->is_offline) return false;
    struct writer text = {.env = task->env};
    write_text(&text, "{\"version\":0,\"brokerEpoch\":%" PRId64 "}", broker_epoch);
    enum status status = fs_replace_file(task, volume->path, name, writer_bytes(&text));
    writer_free(&text);
    return volume_check_write(volume, status, path_format("%s/%s", volume->path, name).text);
}

bool marker_write(struct task *task, struct volume *volume, int64_t broker_epoch) {
    return file_write(task, volume, MARKER_FILE, broker_epoch);
}

bool pledge_write(struct task *task, struct volume *volume, int64_t broker_epoch) {
    return file_write(task, volume, PLEDGE_FILE, broker_epoch);
}

bool pledge_remove(struct task *task, struct volume *volume) {
    return !volume->is_offline && file_take(task, volume, PLEDGE_FILE, &(struct marker){0}) &&
           volume_sync(task, volume);
}
