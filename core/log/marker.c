#include "log/marker.h"

#include "log/lines.h"
#include "log/newer.h"
#include "log/store.h"

#define PLEDGE_FILE "klamm-synced-epoch"

enum { MARKER_SIZE_MAX = KIB };

#define VERSION_KEY "{\"version\":"

/* Kafka writes {"version":0,"brokerEpoch":N} and nothing else. This reads what follows the version.
 */
static bool marker_parse(struct bytes text, int64_t *broker_epoch) {
    struct lines lines = {.rest = text};
    lines_word(&lines, ',');
    return bytes_equal_string(lines_word(&lines, ':'), "\"brokerEpoch\"") &&
           bytes_parse_int64(lines_word(&lines, '}'), broker_epoch);
}

static int64_t marker_decode(struct bytes text) {
    int64_t epoch;
    return newer_text_version(text, VERSION_KEY) == 0 && marker_parse(text, &epoch) && epoch >= 0
               ? epoch
               : -1;
}

bool marker_refuses_newer(struct env *env, const char *path, struct bytes text) {
    int64_t version = newer_text_version(text, VERSION_KEY);
    if (version <= 0 || (newer_is_one_bit_from(version, 0) && marker_parse(text, &(int64_t){0})))
        return false;
    newer_refuse(env, path, "its version", version);
    return true;
}

static bool file_take(struct task *task, struct volume *volume, const char *name,
                      struct marker *marker) {
    struct path path = path_format("%s/%s", volume->path, name);
    struct writer text = {.env = task->env};
    enum status status = fs_read_file(task, path.text, MARKER_SIZE_MAX, &text);
    marker->present = status == STATUS_OK;
    marker->broker_epoch = marker->present ? marker_decode(writer_bytes(&text)) : -1;
    bool is_newer =
        marker->present && marker_refuses_newer(task->env, path.text, writer_bytes(&text));
    writer_free(&text);
    if (is_newer) return false;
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
