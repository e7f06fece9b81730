#include "inspect/audit.h"
#include "inspect/entries.h"

enum { INDEX_KINDS = ENTRY_ABORTED + 1 };

struct index_cursor {
    struct path path;
    struct entries entries;
    bool has_row, is_wrong;
};

struct index_audit {
    struct audit *audit;
    struct index_cursor cursors[INDEX_KINDS];
};

struct index_audit *index_audit_begin(struct audit *audit, const char *directory,
                                      int64_t base_offset) {
    struct index_audit *indexes = MEMORY_NEW(audit->task->env, struct index_audit);
    indexes->audit = audit;
    for (enum entry_kind kind = 0; kind <= ENTRY_ABORTED; kind++) {
        struct index_cursor *cursor = &indexes->cursors[kind];
        cursor->path =
            path_format("%s/%020" PRId64 "%s", directory, base_offset, entry_formats[kind].suffix);
        enum status status =
            entries_read(audit->task, cursor->path.text, kind, base_offset, &cursor->entries);
        cursor->has_row = status != STATUS_NOT_FOUND &&
                          audit_could_read(audit, cursor->path.text, status) &&
                          entries_next(&cursor->entries);
    }
    return indexes;
}

/* The offset of the batch that an entry speaks of. */
static int64_t entry_offset(enum entry_kind kind, const int64_t *row) {
    return row[kind == ENTRY_OFFSET ? 0 : kind == ENTRY_TIME ? 1 : 3];
}

static bool entry_fits(enum entry_kind kind, const int64_t *row, const struct batch *batch,
                       uint64_t position) {
    if (entry_offset(kind, row) < batch->base_offset) return false;
    if (kind == ENTRY_OFFSET) return row[0] == batch->last_offset && row[1] == (int64_t)position;
    if (kind == ENTRY_TIME) return row[0] == batch->max_timestamp;
    return row[0] == 0 && row[1] == batch->producer_id && row[2] <= row[3] &&
           batch_is_control(batch);
}

void index_audit_note(struct index_audit *indexes, const struct batch *batch, uint64_t position) {
    for (enum entry_kind kind = 0; kind <= ENTRY_ABORTED; kind++) {
        struct index_cursor *cursor = &indexes->cursors[kind];
        if (!cursor->has_row || entry_offset(kind, cursor->entries.row) > batch->last_offset)
            continue;
        cursor->is_wrong = !entry_fits(kind, cursor->entries.row, batch, position);
        cursor->has_row = !cursor->is_wrong && entries_next(&cursor->entries);
    }
}

void index_audit_end(struct index_audit *indexes, bool is_whole) {
    struct audit *audit = indexes->audit;
    for (enum entry_kind kind = 0; kind <= ENTRY_ABORTED; kind++) {
        struct index_cursor *cursor = &indexes->cursors[kind];
        if (is_whole && cursor->entries.rest.failed)
            audit_report(audit, FINDING_REBUILDABLE, cursor->path.text, "it ends inside an entry");
        else if (is_whole && (cursor->is_wrong || cursor->has_row))
            audit_report(audit, FINDING_REBUILDABLE, cursor->path.text,
                         "the segment does not bear out the entry for offset %" PRId64,
                         entry_offset(kind, cursor->entries.row));
        writer_free(&cursor->entries.file);
    }
    memory_free(audit->task->env, indexes);
}
