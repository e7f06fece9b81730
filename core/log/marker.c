#include "log/marker.h"

#include "log/lines.h"
#include "log/newer.h"
#include "log/store.h"

#define MARKER_FILE ".kafka_cleanshutdown"
#define PLEDGE_FILE "klamm-synced-epoch"

enum { MARKER_SIZE_MAX = KIB };

/* Kafka writes {"version":0,"brokerEpoch":N} and nothing else. False if it has a later version. */
static bool marker_decode(struct bytes text, int64_t *version, int64_t *broker_epoch) {
    *version = newer_text_version(text, "{\"version\":");
    struct lines lines = {.rest = text};
    lines_word(&lines, ',');
    int64_t epoch = -1;
    bool is_familiar = bytes_equal_string(lines_word(&lines, ':'), "\"brokerEpoch\"") &&
                       bytes_parse_int64(lines_word(&lines, '}'), &epoch);
    *broker_epoch = *version == 0 && is_familiar && epoch >= 0 ? epoch : -1;
    return *version <= 0 || (is_familiar && newer_is_one_bit_from(*version, 0));
}

static bool file_take(struct task *task, struct volume *volume, const char *name,
                      struct marker *marker) {
    struct path path = path_format("%s/%s", volume->path, name);
    struct writer text = {.env = task->env};
    enum status status = fs_read_file(task, path.text, MARKER_SIZE_MAX, &text);
    marker->present = status == STATUS_OK;
    int64_t version;
    bool is_known = marker_decode(marker->present ? writer_bytes(&text) : (struct bytes){0},
                                  &version, &marker->broker_epoch);
    writer_free(&text);
    if (!is_known) {
        newer_refuse(task->env, path.text, "its version", version);
        return false;
    }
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
