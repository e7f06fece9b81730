/* check_log.c: reads all of one partition. It judges as recovery does, but takes nothing on trust,
 * and goes on after what it finds. */
#include "inspect/audit.h"
#include "inspect/contents.h"
#include "inspect/walk.h"
#include "log/damage.h"
#include "log/lines.h"
#include "raft/ballot_file.h"
#include "raft/snapshot.h"
#include "record/compression.h"

enum { SMALL_FILE_SIZE_MAX = 64 * KIB };

struct log_audit {
    struct audit *audit;
    const char *directory;
    struct recovery_hints hints;
    enum contents contents;
    struct env_scratch codecs;
    struct writer text;

    struct epochs epochs;
    int64_t sealed_end; /* The epoch file speaks for the offsets below this. */

    struct path segment; /* The latest, or empty. */
    int64_t end_offset;
    int32_t epoch;
    bool has_lost_track; /* Since the last finding no batch has shown where the log is. */
};

static void report_break(struct log_audit *log, uint64_t position, const char *problem) {
    bool is_synced = log->hints.clean || log->end_offset < log->hints.recovery_point;
    audit_report(log->audit, is_synced ? FINDING_DAMAGED : FINDING_UNSYNCED, log->segment.text,
                 "%s at byte %" PRIu64 " (offset %" PRId64 ")", problem, position, log->end_offset);
    log->has_lost_track = true;
}

static bool records_are_sound(struct log_audit *log, const struct batch *batch) {
    struct bytes records;
    /* What a repair leaves in the place of deleted records is padded. */
    if (batch->record_count == 0) return true;
    if (batch_decompress(batch, &log->codecs.scratch, &records) != STATUS_OK) return false;
    struct record_cursor cursor = record_cursor_make(batch, records);
    bool are_sound = true;
    for (struct record record; are_sound && record_next(&cursor, &record);) {
        struct arena arena = {.env = log->audit->task->env};
        are_sound = contents_decode(log->contents, batch, &record, &arena, &(struct meaning){0});
        arena_free(&arena);
    }
    return are_sound && !cursor.failed;
}

/* The base offset and the leader epoch are outside the CRC. */
static const char *batch_problem(struct log_audit *log, const struct batch *batch) {
    if (batch->base_offset < log->end_offset) return "offsets that go back";
    if (batch->leader_epoch < log->epoch) return "a leader epoch that goes back";
    int32_t epoch = epochs_at(&log->epochs, batch->last_offset); /* A filler may span several. */
    if (batch->base_offset < log->sealed_end && epoch >= 0 && epoch != batch->leader_epoch)
        return "a leader epoch that " EPOCHS_FILE " contradicts";
    return records_are_sound(log, batch) ? NULL : "records that cannot be decoded";
}

/* Whether it is whole. */
static bool check_batches(struct log_audit *log, struct index_audit *indexes) {
    struct audit *audit = log->audit;
    struct walk walk = walk_begin(audit->task, log->segment.text);
    bool is_whole = true;
    for (struct stretch stretch; walk_next(&walk, &stretch);) {
        const struct batch *batch = &stretch.batch;
        const char *problem = stretch.problem != NULL ? stretch.problem : batch_problem(log, batch);
        audit->bytes += (int64_t)stretch.size;
        if (problem != NULL) report_break(log, stretch.position, problem);
        is_whole &= problem == NULL;
        if (stretch.problem != NULL) continue;
        /* Even if it is out of order: the fault may lie with the batch before. */
        log->end_offset = batch->last_offset + 1;
        log->epoch = batch->leader_epoch;
        log->has_lost_track = problem != NULL;
        audit->batches++;
        audit->records += batch->record_count;
        index_audit_note(indexes, batch, stretch.position);
    }
    walk_end(&walk);
    return audit_could_read(audit, log->segment.text, walk.status) && is_whole;
}

/* Apache Kafka writes no checksum, so an index without one is no finding. Nor is one of a segment
 * that was being sealed at a crash, since the two files are replaced one after the other. */
static void check_txn_index(struct log_audit *log, int64_t offset) {
    if (!log->hints.clean && log->end_offset > log->sealed_end) return;
    struct path path = path_format("%s/%020" PRId64 ".txncrc", log->directory, offset);
    if (!audit_read(log->audit, path.text, SMALL_FILE_SIZE_MAX, &log->text)) return;
    struct reader checksum = reader_make(writer_bytes(&log->text));
    uint32_t expected = (uint32_t)read_int32(&checksum);
    path = path_format("%s/%020" PRId64 ".txnindex", log->directory, offset);
    if (audit_read(log->audit, path.text, SEGMENT_SIZE_MAX, &log->text) &&
        (checksum.failed || checksum.remaining > 0 || crc32c(writer_bytes(&log->text)) != expected))
        audit_report(log->audit, FINDING_REBUILDABLE, path.text, "it does not match its .txncrc");
}

static void check_segment(struct log_audit *log, const char *name, int64_t base_offset) {
    bool may_end_early = base_offset <= log->hints.clean_end && log->end_offset < base_offset;
    bool is_first = log->segment.text[0] == '\0';
    log->segment = path_format("%s/%s", log->directory, name);
    if (!is_first && !log->has_lost_track && !may_end_early && log->end_offset != base_offset)
        report_break(log, 0, "a segment that does not start where the last one ended");
    log->end_offset = base_offset;
    log->audit->segments++;

    struct index_audit *indexes = index_audit_begin(log->audit, log->directory, base_offset);
    index_audit_end(indexes, check_batches(log, indexes));
    check_txn_index(log, base_offset);
}

static void check_end(struct log_audit *log) {
    int64_t synced_end = log->hints.recovery_point;
    bool is_too_long = log->hints.clean && synced_end > 0 && log->end_offset > synced_end;
    if (log->has_lost_track || (log->end_offset >= synced_end && !is_too_long)) return;
    audit_report(log->audit, FINDING_DAMAGED, log->directory,
                 "the log ends at offset %" PRId64 ", but was synced up to %" PRId64,
                 log->end_offset, synced_end);
}

static void check_producers(struct log_audit *log, const char *path, int64_t offset) {
    if (!audit_read(log->audit, path, PRODUCER_SNAPSHOT_SIZE_MAX, &log->text)) return;
    struct producers *producers = producers_decode(log->text.env, writer_bytes(&log->text), offset);
    if (producers == NULL)
        audit_report(log->audit, FINDING_REBUILDABLE, path, "a bad checksum or entry");
    /* The metadata log has no checkpoint, but a snapshot proves that all below it is synced. */
    if (producers != NULL && log->contents == CONTENTS_METADATA)
        log->hints.recovery_point = MAX(log->hints.recovery_point, offset);
    if (producers != NULL && offset <= log->hints.recovery_point) log->sealed_end = offset;
    producers_free(producers);
}

static void check_side_file(struct log_audit *log, const struct io_entry *entry) {
    struct audit *audit = log->audit;
    struct path path = path_format("%s/%s", log->directory, entry->name);
    int64_t offset;
    if (file_kind_of(entry, &offset) == FILE_SNAPSHOT) {
        check_producers(log, path.text, offset);
    } else if (file_kind_of(entry, &offset) == FILE_GAPS) {
        log->hints.clean_end = MAX(log->hints.clean_end, offset);
    } else if (strcmp(entry->name, EPOCHS_FILE) == 0) {
        if (audit_read(audit, path.text, CHECKPOINT_SIZE_MAX, &log->text) && log->text.size > 0 &&
            !epochs_decode(log->text.env, &log->epochs, writer_bytes(&log->text)))
            audit_report(audit, FINDING_REBUILDABLE, path.text, "it is malformed");
    } else if (strcmp(entry->name, OWN_RECOVERY_POINT_FILE) == 0) {
        if (!audit_read(audit, path.text, SMALL_FILE_SIZE_MAX, &log->text)) return;
        int64_t point = lines_number(&(struct lines){writer_bytes(&log->text)}, ' ', INT64_MAX);
        log->hints.recovery_point = MAX(log->hints.recovery_point, point);
    } else if (strcmp(entry->name, "partition.metadata") == 0) {
        if (audit_read(audit, path.text, SMALL_FILE_SIZE_MAX, &log->text) &&
            !topic_id_decode(writer_bytes(&log->text), &(struct uuid){0}))
            audit_report(audit, FINDING_DAMAGED, path.text, "it names no topic id");
    } else if (strcmp(entry->name, "quorum-state") == 0) {
        if (audit_read(audit, path.text, SMALL_FILE_SIZE_MAX, &log->text) &&
            !ballot_parse(writer_bytes(&log->text), &(struct ballot){0}))
            audit_report(audit, FINDING_DAMAGED, path.text, "it holds no epoch and vote");
    } else if (snapshot_parse_name(entry->name, &(struct log_end){0})) {
        if (audit_read(audit, path.text, SNAPSHOT_SIZE_MAX, &log->text) &&
            !snapshot_is_sound(writer_bytes(&log->text)))
            audit_report(audit, FINDING_DAMAGED, path.text, "a bad batch, header or footer");
    }
}

static bool has_swap(const struct io_listing *listing) {
    int64_t offset;
    for (size_t i = 0; i < listing->count; i++)
        if (file_kind_of(&listing->entries[i], &offset) == FILE_SWAP) return true;
    return false;
}

void audit_partition(struct audit *audit, const char *directory, struct recovery_hints hints) {
    struct env *env = audit->task->env;
    struct io_listing *listing;
    if (!audit_could_read(audit, directory, fs_list(audit->task, directory, &listing))) return;
    struct log_audit log = {.audit = audit,
                            .directory = directory,
                            .hints = hints,
                            .contents = contents_of(strrchr(directory, '/') + 1),
                            .codecs = env_scratch_make(env),
                            .text.env = env,
                            .epoch = -1};
    audit->partitions++;
    for (size_t i = 0; i < listing->count; i++) check_side_file(&log, &listing->entries[i]);

    /* While the cleaner exchanges files, a gap between segments is filled by its ".swap" file. */
    if (has_swap(listing)) log.hints.clean_end = INT64_MAX;
    for (size_t i = 0; i < listing->count; i++) {
        int64_t offset;
        if (file_kind_of(&listing->entries[i], &offset) == FILE_SEGMENT)
            check_segment(&log, listing->entries[i].name, offset);
    }
    check_end(&log);

    ARRAY_FREE(env, log.epochs);
    writer_free(&log.text);
    env_scratch_free(&log.codecs);
    memory_free(env, listing);
}
