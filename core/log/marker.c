#include "log/marker.h"

#include "log/lines.h"
#include "log/store.h"

#define MARKER_FILE ".kafka_cleanshutdown"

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

bool marker_take(struct task *task, struct volume *volume, struct marker *marker) {
    const char *directory = volume->path;
    struct path path = path_format("%s/" MARKER_FILE, directory);
    struct writer text = {.env = task->env};
    enum status status = fs_read_file(task, path.text, MARKER_SIZE_MAX, &text);
    marker->present = status == STATUS_OK;
    marker->broker_epoch = marker->present ? marker_decode(writer_bytes(&text)) : -1;
    writer_free(&text);

    if (status == STATUS_OK || status == STATUS_TOO_LARGE) status = fs_unlink(task, path.text);
    /* Even if there is none: a process that crashed may have left that, or a rename, unsynced. */
    if (status == STATUS_OK || status == STATUS_NOT_FOUND)
        status = fs_sync_directory(task, directory);
    return volume_check(volume, status, "read and remove", path.text);
}

bool marker_write(struct task *task, struct volume *volume, int64_t broker_epoch) {
    struct writer text = {.env = task->env};
    write_text(&text, "{\"version\":0,\"brokerEpoch\":%" PRId64 "}", broker_epoch);
    enum status status = fs_replace_file(task, volume->path, MARKER_FILE, writer_bytes(&text));
    writer_free(&text);
    return volume_check_write(volume, status, path_format("%s/" MARKER_FILE, volume->path).text);
}
