/* adopt_files.c: what an adoption reads from the disk. A running Kafka may remove a file or write
 * half a batch at any moment, so neither is a finding. */
#include "config/properties.h"
#include "inspect/adopt.h"
#include "inspect/walk.h"
#include "log/store.h"
#include "node/storage.h"
#include "raft/snapshot.h"
#include "record/compression.h"

/* The directories */

static bool could_read(struct adoption *adoption, enum severity severity, const char *path,
                       enum status status) {
    if (status != STATUS_OK && status != STATUS_NOT_FOUND)
        adoption_report(adoption, severity, path, "It cannot be read.",
                        "The error is: %s. Run klamm as the user that runs Kafka, or check the "
                        "disk.",
                        status_text(status));
    return status == STATUS_OK;
}

/* Only its first message is read: a log changed its format at a roll, or from old to new. */
static bool segment_is_old(struct adoption *adoption, const char *path) {
    uint8_t head[BATCH_MAGIC_AT + 1];
    io_handle file;
    enum status status = fs_open(adoption->task, path, 0, &file, NULL);
    if (status == STATUS_OK) status = fs_read(adoption->task, file, 0, head, sizeof head);
    fs_close(adoption->task->env, &file);
    if (status == STATUS_CLOSED || !could_read(adoption, SEVERITY_CAUTION, path, status))
        return false;
    /* A segment that was preallocated, or torn, may start with zeros. */
    return head[BATCH_MAGIC_AT] < BATCH_MAGIC && load_u32(head + sizeof(int64_t)) != 0;
}

static void check_formats(struct adoption *adoption, const char *directory) {
    struct io_listing *listing;
    if (!could_read(adoption, SEVERITY_CAUTION, directory,
                    fs_list(adoption->task, directory, &listing)))
        return;
    int64_t new_from = -1; /* Where the last old segment ends. */
    bool last_is_old = false;
    for (size_t i = 0; i < listing->count; i++) {
        int64_t offset;
        if (file_kind_of(&listing->entries[i], &offset) != FILE_SEGMENT) continue;
        if (last_is_old) new_from = offset;
        last_is_old = segment_is_old(
            adoption, path_format("%s/%s", directory, listing->entries[i].name).text);
    }
    memory_free(adoption->task->env, listing);

    static const char problem[] =
        "It holds messages in a format from before Kafka 0.11, which klamm does not store.";
    if (last_is_old)
        adoption_report(adoption, SEVERITY_OBSTACLE, directory, problem,
                        "They reach into its last segment. Wait for retention to remove them, or "
                        "copy the records to a new topic and delete this one.");
    else if (new_from >= 0)
        adoption_report(adoption, SEVERITY_OBSTACLE, directory, problem,
                        "They end before offset %" PRId64 ". Wait for retention to remove them, "
                        "delete them with kafka-delete-records.sh, or copy the records to a new "
                        "topic and delete this one.",
                        new_from);
}

static void check_partitions(struct adoption *adoption, const char *directory) {
    struct io_listing *listing;
    if (!could_read(adoption, SEVERITY_CAUTION, directory,
                    fs_list(adoption->task, directory, &listing)))
        return;
    for (const struct io_entry *entry = listing->entries; entry < listing->entries + listing->count;
         entry++)
        if (entry->is_directory && storage_names_partition(entry->name))
            check_formats(adoption, path_format("%s/%s", directory, entry->name).text);
    memory_free(adoption->task->env, listing);
}

/* `first` is what the earlier directories said, or zeroed. A broker can do without one log
 * directory among several, so failing to read that is only a caution. */
static bool check_identity(struct adoption *adoption, const char *directory, bool is_needed,
                           struct storage_identity *first) {
    struct path path = path_format("%s/meta.properties", directory);
    struct writer text = {.env = adoption->task->env};
    struct arena arena = {.env = text.env};
    struct storage_identity found = {0};
    enum status status = fs_read_file(adoption->task, path.text, PROPERTIES_SIZE_MAX, &text);
    const char *problem =
        status == STATUS_OK ? storage_parse_identity(&arena, writer_bytes(&text), &found) : NULL;
    arena_free(&arena);
    writer_free(&text);

    if (status == STATUS_NOT_FOUND)
        adoption_report(adoption, SEVERITY_OBSTACLE, path.text, "It is missing.",
                        "Give log.dirs and metadata.log.dir the values that Kafka runs with, its "
                        "default included, and see that the disk is mounted.");
    if (!could_read(adoption, is_needed ? SEVERITY_OBSTACLE : SEVERITY_CAUTION, path.text, status))
        return false;
    if (problem != NULL)
        adoption_report(adoption, SEVERITY_OBSTACLE, path.text, "klamm cannot use it.",
                        "Its fault: %s. Version 0 means ZooKeeper, and such a cluster must "
                        "first move to KRaft.",
                        problem);
    else if (found.node_id != adoption->config->node_id)
        adoption_report(adoption, SEVERITY_OBSTACLE, path.text, "It belongs to another node.",
                        "Correct node.id or log.dirs: the directory belongs to node.id %" PRId64
                        ", but this node's is %" PRId32 ".",
                        found.node_id, adoption->config->node_id);
    else if (first->cluster_id[0] != '\0' && strcmp(first->cluster_id, found.cluster_id) != 0)
        adoption_report(adoption, SEVERITY_OBSTACLE, path.text, "It belongs to another cluster.",
                        "Correct log.dirs: the directory belongs to cluster %s, not to %s.",
                        found.cluster_id, first->cluster_id);
    else
        *first = found;
    return true;
}

void adoption_check_directories(struct adoption *adoption) {
    const struct config *config = adoption->config;
    struct storage_identity first = {0};
    bool has_metadata = check_identity(adoption, config->metadata_log_dir, true, &first);
    if (!config->is_broker) return;
    FOR_EACH (directory, config->log_dirs)
        if (strcmp(*directory, config->metadata_log_dir) == 0
                ? has_metadata
                : check_identity(adoption, *directory, config->log_dirs.count == 1, &first))
            check_partitions(adoption, *directory);
}

/* The metadata */

struct reading {
    struct adoption *adoption;
    struct env_scratch codecs;
    int64_t end_offset; /* Of what the image holds. */
    int64_t record_count;
    bool has_stopped;
};

static void reading_stop(struct reading *reading, const char *path, enum status status) {
    reading->has_stopped = true;
    if (status == STATUS_UNSUPPORTED)
        adoption_report(reading->adoption, SEVERITY_OBSTACLE, path,
                        "It has a record in a newer format, from a later Kafka than klamm knows.",
                        "Use a newer klamm. `klamm dump` shows the record.");
    else
        adoption_report(reading->adoption, SEVERITY_CAUTION, path,
                        "It could not be read to its end, so the checks know the cluster only as "
                        "it was before.",
                        "Check again. If this stays, `klamm check` on the stopped node says more.");
}

static enum status replay_batch(struct reading *reading, const struct batch *batch) {
    if (batch_is_control(batch) || batch->record_count == 0) return STATUS_OK;
    struct bytes records;
    if (batch_decompress(batch, &reading->codecs.scratch, &records) != STATUS_OK)
        return STATUS_MALFORMED;
    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record); reading->record_count++) {
        enum status status =
            image_replay(reading->adoption->image, record.value, &(struct image_change){0});
        if (status != STATUS_OK) return status;
    }
    return cursor.failed ? STATUS_MALFORMED : STATUS_OK;
}

/* A segment's batches must go on from `end_offset`, and its end may be torn. */
static void replay_file(struct reading *reading, const char *path, bool is_segment) {
    struct walk walk = walk_begin(reading->adoption->task, path);
    enum status status = STATUS_OK;
    for (struct stretch stretch; status == STATUS_OK && walk_next(&walk, &stretch);) {
        const struct batch *batch = &stretch.batch;
        if (stretch.problem != NULL) {
            if (!is_segment) status = STATUS_MALFORMED;
        } else if (!is_segment) {
            status = replay_batch(reading, batch);
        } else if (batch->last_offset >= reading->end_offset) {
            status = batch->base_offset == reading->end_offset ? replay_batch(reading, batch)
                                                               : STATUS_MALFORMED;
            reading->end_offset = saturating_add(batch->last_offset, 1);
        }
    }
    if (!walk_end(&walk)) status = STATUS_IO_ERROR;
    if (status != STATUS_OK) reading_stop(reading, path, status);
}

static void replay_directory(struct reading *reading, const char *directory,
                             const struct io_listing *listing) {
    struct log_end newest = {0}, id;
    for (size_t i = 0; i < listing->count; i++)
        if (snapshot_parse_name(listing->entries[i].name, &id) && id.offset > newest.offset)
            newest = id;
    if (newest.offset > 0) replay_file(reading, snapshot_path(directory, newest).text, false);
    reading->end_offset = newest.offset;

    size_t first = 0;
    int64_t offset;
    for (size_t i = 0; i < listing->count; i++)
        if (file_kind_of(&listing->entries[i], &offset) == FILE_SEGMENT && offset <= newest.offset)
            first = i;
    for (size_t i = first; i < listing->count && !reading->has_stopped; i++)
        if (file_kind_of(&listing->entries[i], &offset) == FILE_SEGMENT)
            replay_file(reading, path_format("%s/%s", directory, listing->entries[i].name).text,
                        true);
}

/* What a new quorum would start from. Kafka's releases keep it in one place or the other. */
static void replay_bootstrap(struct reading *reading, const char *directory) {
    const struct path paths[] = {
        path_format("%s/bootstrap.checkpoint", reading->adoption->config->metadata_log_dir),
        snapshot_path(directory, (struct log_end){0})};
    for (size_t i = 0; i < COUNT_OF(paths) && reading->record_count == 0; i++)
        if (fs_stat(reading->adoption->task, paths[i].text, &(uint64_t){0}) == STATUS_OK)
            replay_file(reading, paths[i].text, false);
}

void adoption_read_metadata(struct adoption *adoption) {
    struct env *env = adoption->task->env;
    struct reading reading = {.adoption = adoption, .codecs = env_scratch_make(env)};
    struct path directory =
        path_format("%s/" METADATA_TOPIC_NAME "-0", adoption->config->metadata_log_dir);
    struct io_listing *listing;
    if (could_read(adoption, SEVERITY_OBSTACLE, directory.text,
                   fs_list(adoption->task, directory.text, &listing))) {
        replay_directory(&reading, directory.text, listing);
        memory_free(env, listing);
    }
    if (adoption->config->is_controller && !reading.has_stopped)
        replay_bootstrap(&reading, directory.text);
    if (reading.record_count == 0 && !reading.has_stopped && adoption->printer != NULL)
        adoption_report(adoption, SEVERITY_CAUTION, directory.text,
                        "It has no metadata yet, so nothing is known of the cluster.",
                        "Check a node that has been running too.");
    env_scratch_free(&reading.codecs);
}
