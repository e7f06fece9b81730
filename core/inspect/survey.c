#include "inspect/survey.h"

#include "inspect/walk.h"
#include "log/checkpoints.h"
#include "log/guarded.h"
#include "log/lines.h"
#include "log/marker.h"
#include "log/newer.h"
#include "metadata/features.h"
#include "metadata/record.h"
#include "metadata/topic_name.h"
#include "node/storage.h"
#include "raft/ballot_file.h"
#include "raft/snapshot.h"

enum { SNAPSHOT_START_SIZE = 4 * KIB };

struct survey {
    struct task *task;
    bool another_has_run; /* So klamm's checksums may be out of date. */
    struct path path;     /* Of the file in hand. */
    struct writer text;
};

/* Empty if the file cannot be read, which is for its reader to report. */
static struct bytes read_small(struct survey *survey, const char *directory, const char *name) {
    struct writer *text = &survey->text, sums = {.env = text->env};
    survey->path = path_format("%s/%s", directory, name);
    text->size = 0;
    if (fs_read_file(survey->task, survey->path.text, CHECKPOINT_SIZE_MAX, text) != STATUS_OK)
        return (struct bytes){0};
    if (!survey->another_has_run &&
        fs_read_file(survey->task, path_format("%s" GUARD_SUFFIX, survey->path.text).text,
                     GUARD_SIZE, &sums) == STATUS_OK)
        guarded_judge(writer_bytes(&sums), text->data, text->size);
    writer_free(&sums);
    return writer_bytes(text);
}

static bool text_is_newer(struct survey *survey, const char *directory, const char *name,
                          const char *key) {
    struct bytes text = read_small(survey, directory, name);
    if (!survey->another_has_run)
        return newer_refuses_text(survey->task, survey->path.text, text, key);
    int64_t version = newer_text_version(text, key);
    if (version > 0) newer_refuse(survey->task->env, survey->path.text, "its version", version);
    return version > 0;
}

static bool partitions_are_newer(struct survey *survey, const char *directory) {
    struct io_listing *listing;
    if (fs_list(survey->task, directory, &listing) != STATUS_OK) return false;
    bool is_newer = false;
    for (size_t i = 0; i < listing->count && !is_newer; i++) {
        const struct io_entry *entry = &listing->entries[i];
        struct path path = path_format("%s/%s", directory, entry->name);
        is_newer = entry->is_directory && storage_names_partition(entry->name) &&
                   (text_is_newer(survey, path.text, TOPIC_ID_FILE, "version: ") ||
                    text_is_newer(survey, path.text, EPOCHS_FILE, ""));
    }
    memory_free(survey->task->env, listing);
    return is_newer;
}

static bool directory_is_newer(struct survey *survey, const char *directory) {
    for (enum checkpoint_kind kind = 0; kind < CHECKPOINT_KINDS; kind++)
        if (text_is_newer(survey, directory, checkpoint_file_name(kind), "")) return true;
    struct bytes marker = read_small(survey, directory, MARKER_FILE);
    return marker_refuses_newer(survey->task->env, survey->path.text, marker) ||
           (survey->another_has_run && partitions_are_newer(survey, directory));
}

static bool record_is_newer(struct env *env, const char *path, const struct record *record) {
    struct arena arena = {.env = env};
    struct metadata_record decoded;
    enum status status = metadata_record_decode(record->value, &arena, &decoded);
    bool is_newer = status == STATUS_UNSUPPORTED;
    if (is_newer)
        newer_refuse(env, path, "the offset of a record of a later version", record->offset);
    if (status == STATUS_OK && decoded.schema == &feature_level_record_schema) {
        const struct feature_level_record *setting = decoded.body;
        const struct feature *known = feature_find(setting->name);
        is_newer = known != NULL && setting->feature_level > known->level_max;
        if (is_newer) newer_refuse(env, path, known->name, setting->feature_level);
    }
    arena_free(&arena);
    return is_newer;
}

static bool records_are_newer(struct task *task, const char *path) {
    struct walk walk = walk_begin(task, path);
    bool is_newer = false;
    for (struct stretch stretch; !is_newer && walk_next(&walk, &stretch);) {
        const struct batch *batch = &stretch.batch;
        if (stretch.problem != NULL || batch_is_control(batch) || batch_codec(batch) != CODEC_NONE)
            continue;
        struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
        for (struct record record; !is_newer && record_next(&cursor, &record);)
            is_newer = record_is_newer(task->env, path, &record);
    }
    walk_end(&walk);
    return is_newer;
}

static bool snapshot_is_newer(struct task *task, const char *path, uint64_t size) {
    uint8_t start[SNAPSHOT_START_SIZE];
    size = MIN(size, sizeof start);
    io_handle file;
    enum status status = fs_open(task, path, 0, &file, NULL);
    if (status == STATUS_OK) status = fs_read(task, file, 0, start, size);
    fs_close(task->env, &file);
    return status == STATUS_OK &&
           (newer_refuses_snapshot(task->env, path, bytes_make(start, size)) ||
            records_are_newer(task, path));
}

/* The newest snapshot, and the segments from the one that holds its offset. */
static bool metadata_is_newer(struct task *task, const char *directory) {
    struct io_listing *listing;
    if (fs_list(task, directory, &listing) != STATUS_OK) return false;
    bool is_newer = false;
    int64_t snapshot_offset = -1, base_offset = INT64_MAX;
    for (size_t i = listing->count; !is_newer && i-- > 0;) {
        const struct io_entry *entry = &listing->entries[i];
        struct path path = path_format("%s/%s", directory, entry->name);
        int64_t offset;
        struct log_end id;
        if (snapshot_offset < 0 && snapshot_parse_name(entry->name, &id)) {
            snapshot_offset = id.offset;
            is_newer = snapshot_is_newer(task, path.text, entry->size);
        } else if (base_offset > snapshot_offset && file_kind_of(entry, &offset) == FILE_SEGMENT) {
            is_newer = records_are_newer(task, path.text);
            base_offset = offset;
        }
    }
    memory_free(task->env, listing);
    return is_newer;
}

bool survey_formats(struct task *task, const struct config *config, bool another_has_run) {
    struct survey survey = {task, another_has_run, .text.env = task->env};
    struct path quorum = path_format("%s/" METADATA_TOPIC_NAME "-0", config->metadata_log_dir);
    struct bytes ballot = read_small(&survey, quorum.text, BALLOT_FILE_NAME);
    bool is_newer = ballot_refuses_newer(task->env, survey.path.text, ballot) ||
                    metadata_is_newer(task, quorum.text);
    FOR_EACH (directory, config->log_dirs)
        is_newer = is_newer || (config->is_broker && directory_is_newer(&survey, *directory));
    writer_free(&survey.text);
    return !is_newer;
}
