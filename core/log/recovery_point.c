/* recovery_point.c: keeps what a recovery needs in order to tell damage from a torn write: an
 * offset below which all is synced, and the leader epochs up to there, which no batch's CRC covers.
 */
#include "log/checkpoints.h"
#include "log/guarded.h"
#include "log/holes.h"
#include "log/lines.h"

enum { OWN_CHECKPOINT_SIZE_MAX = 64 };

void store_secure_epochs(struct task *task, struct store *store) {
    const struct log *log = &store->log;
    if (epochs_saved_end(&store->epochs) >= log->synced_end || log->synced_end == log->start_offset)
        return;
    task_lock(task, &store->files_lock);
    store_save_epochs(task, store);
    task_unlock(&store->files_lock);
}

/* Only committed records count, since Kafka could truncate the others and leave this file be. */
static bool store_save_own_checkpoint(struct task *task, struct store *store) {
    const struct log *log = &store->log;
    int64_t point = store->resetting ? 0 : MIN(seal_recovery_point(store), log->high_watermark);
    struct writer text = {.env = store->env};
    write_text(&text, "%" PRId64 " %" PRId64 "\n", point, store->resetting ? 0 : log->start_offset);
    store->checkpointed_max = MAX(store->checkpointed_max, MAX(point, log->start_offset));
    enum status status;
    do status = guarded_write(task, store->directory, OWN_RECOVERY_POINT_FILE, writer_bytes(&text));
    while (fs_await_space(task, status, store->directory));
    writer_free(&text);
    return store_check(store, status, "write " OWN_RECOVERY_POINT_FILE " in", store->directory);
}

bool store_save_checkpoint(struct task *task, struct store *store) {
    return store->checkpoints != NULL ? checkpoints_save(task, store->checkpoints)
                                      : store_save_own_checkpoint(task, store);
}

bool store_load_own_checkpoint(struct task *task, struct store *store,
                               struct recovery_hints *hints) {
    struct writer text = {.env = store->env};
    enum status status = guarded_read(task, store->directory, OWN_RECOVERY_POINT_FILE,
                                      OWN_CHECKPOINT_SIZE_MAX, &text, NULL);
    struct lines lines = {.rest = writer_bytes(&text)};
    int64_t point = lines_number(&lines, ' ', INT64_MAX);
    int64_t start = lines_number(&lines, '\n', INT64_MAX);
    writer_free(&text);
    if (lines_ended_well(&lines)) {
        hints->recovery_point = hints->high_watermark = point;
        hints->start_offset = start;
        store->checkpointed_max = MAX(point, start);
    }
    return status == STATUS_NOT_FOUND || status == STATUS_TOO_LARGE ||
           store_check(store, status, "read " OWN_RECOVERY_POINT_FILE " in", store->directory);
}

void log_save_recovery_point(struct task *task, struct log *log) {
    struct store *store = store_of(log);
    if (log->is_unrecovered || MIN(log->high_watermark, log->synced_end) <= store->checkpointed_max)
        return;
    store_secure_epochs(task, store);
    task_lock(task, &store->files_lock);
    if (!store->failed) store_save_own_checkpoint(task, store);
    task_unlock(&store->files_lock);
}
