#include "log/checkpoints.h"

#include "log/guarded.h"
#include "log/lines.h"
#include "log/newer.h"

static const char file_names[CHECKPOINT_KINDS][40] = {
    [CHECKPOINT_RECOVERY_POINT] = RECOVERY_POINTS_FILE,
    [CHECKPOINT_HIGH_WATERMARK] = "replication-offset-checkpoint",
    [CHECKPOINT_START_OFFSET] = "log-start-offset-checkpoint",
    [CHECKPOINT_CLEAN_END] = "cleaner-offset-checkpoint",
};

static void hints_set(struct map *all, const char *name, enum checkpoint_kind kind,
                      int64_t offset) {
    struct recovery_hints *hints = map_get(all, bytes_of_string(name));
    if (hints == NULL) {
        hints = MEMORY_NEW(all->env, struct recovery_hints);
        map_put(all, bytes_of_string(name), hints);
    }
    if (kind == CHECKPOINT_RECOVERY_POINT) hints->recovery_point = offset;
    if (kind == CHECKPOINT_HIGH_WATERMARK) hints->high_watermark = offset;
    if (kind == CHECKPOINT_START_OFFSET) hints->start_offset = offset;
    if (kind == CHECKPOINT_CLEAN_END) hints->clean_end = offset;
}

/* Without `hints` it only checks the text. */
static bool checkpoint_decode(struct bytes text, enum checkpoint_kind kind, struct map *hints) {
    struct lines lines = {.rest = text};
    for (int64_t left = lines_checkpoint_count(&lines); left > 0 && !lines.failed; left--) {
        struct bytes topic = lines_word(&lines, ' ');
        int64_t partition = lines_number(&lines, ' ', INT32_MAX);
        int64_t offset = lines_number(&lines, '\n', INT64_MAX);
        if (hints != NULL)
            hints_set(hints, path_format("%.*s-%" PRId64, BYTES_ARG(topic), partition).text, kind,
                      offset);
    }
    return lines_ended_well(&lines);
}

const char *checkpoint_file_name(enum checkpoint_kind kind) {
    return file_names[kind];
}

bool checkpoint_read(struct bytes text, enum checkpoint_kind kind, struct map *hints) {
    return checkpoint_decode(text, kind, NULL) && checkpoint_decode(text, kind, hints);
}

bool checkpoints_load(struct task *task, struct checkpoints *checkpoints, struct map *hints) {
    for (enum checkpoint_kind kind = 0; kind < CHECKPOINT_KINDS; kind++) {
        struct path path = path_format("%s/%s", checkpoints->volume->path, file_names[kind]);
        struct writer *text = &checkpoints->saved[kind];
        text->env = checkpoints->env;
        enum status status = guarded_read(task, checkpoints->volume->path, file_names[kind],
                                          CHECKPOINT_SIZE_MAX, text, NULL);
        if (status == STATUS_NOT_FOUND) continue;
        if (status != STATUS_TOO_LARGE &&
            !volume_check(checkpoints->volume, status, "read", path.text))
            return false;
        checkpoints->was_damaged[kind] = !checkpoint_read(writer_bytes(text), kind, hints);
        if (checkpoints->was_damaged[kind] &&
            newer_refuses_text(task, path.text, writer_bytes(text), ""))
            return false;
        if (checkpoints->was_damaged[kind])
            log_warn(checkpoints->env, "%s is damaged; rebuilding it from the logs.", path.text);
    }
    return true;
}

void checkpoints_free(struct checkpoints *checkpoints) {
    for (size_t kind = 0; kind < CHECKPOINT_KINDS; kind++)
        if (checkpoints->saved[kind].env != NULL) writer_free(&checkpoints->saved[kind]);
}

static int64_t checkpoint_offset(const struct store *store, enum checkpoint_kind kind) {
    const struct log *log = &store->log;
    if (store->resetting) return 0;
    if (kind == CHECKPOINT_RECOVERY_POINT) return seal_recovery_point(store);
    if (kind == CHECKPOINT_START_OFFSET) return log->start_offset;
    if (kind == CHECKPOINT_CLEAN_END) return store->clean_end;
    return MAX(0, MIN(log->high_watermark, log->written_end));
}

/* As in Kafka, the cleaner's file names only the logs that it has cleaned. */
static bool checkpoint_names(const struct log *log, enum checkpoint_kind kind) {
    return kind != CHECKPOINT_CLEAN_END || store_of(log)->clean_end > 0;
}

/* There is a line for every log every few seconds, and printf would take ten times as long. */
static void write_number(struct writer *text, int64_t number, char end) {
    assert(number >= 0);
    uint8_t digits[20];
    size_t start = sizeof digits - 1;
    digits[start] = (uint8_t)end;
    do digits[--start] = (uint8_t)('0' + number % 10);
    while ((number /= 10) > 0);
    write_bytes(text, bytes_make(digits + start, sizeof digits - start));
}

static bool checkpoint_save(struct task *task, struct checkpoints *checkpoints,
                            enum checkpoint_kind kind) {
    size_t count = 0;
    LIST_FOR_EACH (struct log, log, checkpoints->logs, link) count += checkpoint_names(log, kind);
    if (kind == CHECKPOINT_CLEAN_END && count == 0 && checkpoints->saved[kind].size == 0)
        return true;

    struct writer text = {.env = checkpoints->env};
    write_text(&text, "0\n%zu\n", count);
    LIST_FOR_EACH (struct log, log, checkpoints->logs, link) {
        if (!checkpoint_names(log, kind)) continue;
        struct store *store = store_of(log);
        int64_t offset = checkpoint_offset(store, kind);
        store->checkpointed_max = MAX(store->checkpointed_max, offset);
        write_bytes(&text, bytes_of_string(log->topic));
        write_int8(&text, ' ');
        write_number(&text, log->partition, ' ');
        write_number(&text, offset, '\n');
    }
    struct writer *saved = &checkpoints->saved[kind];
    bool changed = !bytes_equal(writer_bytes(&text), writer_bytes(saved));
    writer_free(saved);
    *saved = text;
    if (!changed) return true;
    enum status status =
        guarded_write(task, checkpoints->volume->path, file_names[kind], writer_bytes(saved));
    if (status != STATUS_OK) write_int8(saved, '?'); /* So that the next text differs. */
    return volume_check_write(
        checkpoints->volume, status,
        path_format("%s/%s", checkpoints->volume->path, file_names[kind]).text);
}

bool checkpoints_await(struct task *task, struct checkpoints *checkpoints, uint64_t ticket) {
    if (checkpoints->completed >= ticket) return true;
    task_lock(task, &checkpoints->lock);
    bool saved = !checkpoints->volume->is_offline;
    if (checkpoints->completed < ticket) {
        uint64_t covered = checkpoints->requested;
        for (enum checkpoint_kind kind = 0; saved && kind < CHECKPOINT_KINDS; kind++)
            saved = checkpoint_save(task, checkpoints, kind);
        if (saved) checkpoints->completed = covered;
    }
    task_unlock(&checkpoints->lock);
    return saved;
}
