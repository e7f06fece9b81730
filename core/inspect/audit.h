/* audit.h: what the parts of `klamm check` share. */
#pragma once

#include "inspect/inspect.h"
#include "log/store.h"

enum finding {
    FINDING_DAMAGED,     /* Something that this node cannot make again by itself. */
    FINDING_REBUILDABLE, /* A damaged file that follows from the segments. */
    FINDING_UNSYNCED,    /* What a crash may leave. The next start cuts it off. */
    FINDING_KINDS,
};

struct audit {
    struct task *task;
    struct printer *printer;
    int64_t findings[FINDING_KINDS];
    int64_t partitions, segments, batches, records, bytes;
};

void audit_report(struct audit *audit, enum finding finding, const char *path, const char *format,
                  ...) PRINTF_LIKE(4, 5);
/* True for STATUS_OK. Anything else is a finding. */
bool audit_could_read(struct audit *audit, const char *path, enum status status);
/* Replaces `text` with a small file. False if it is missing, which is no finding, or unreadable. */
bool audit_read(struct audit *audit, const char *path, size_t size_max, struct writer *text);

/* check_log.c. `hints.clean` says that the log ended exactly at its recovery point. */
void audit_partition(struct audit *audit, const char *directory, struct recovery_hints hints);

/* check_indexes.c: compares a segment's indexes with its batches, as those go by. */

struct index_audit;

struct index_audit *index_audit_begin(struct audit *audit, const char *directory,
                                      int64_t base_offset);
void index_audit_note(struct index_audit *indexes, const struct batch *batch, uint64_t position);
/* An index cannot be judged by a segment that is not whole. */
void index_audit_end(struct index_audit *indexes, bool is_whole);
