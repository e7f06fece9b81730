/* damage.h: what a log's owner does about damage inside synced data.
 *
 *     | sound batches | hole | sound batches |
 *
 * A hole is a run of bytes in one segment that should hold certain offsets and does not. Reads stop
 * before it and start again after it; one that begins inside gives STATUS_MALFORMED. Holes live in
 * memory only. Until one is patched its bytes stay as they are, and nothing is compacted or removed
 * by retention.
 *
 * A log whose recovery met a hole is unrecovered: it shows what lies below its recovery point, for
 * other replicas to patch from, and takes no appends. It is recovered again when it is whole. */
#pragma once

#include "log/log.h"

/* Where a hole lies, for messages. The path lasts until the next wait. */
struct log_hole {
    const char *path;
    uint32_t position;
    int64_t offset, end_offset;
};

/* False if there is none. */
bool log_first_hole(const struct log *log, struct log_hole *hole);

/* What another replica answered to a fetch. */
struct donation {
    struct bytes batches;                 /* Any bytes. They last until the next call. */
    int64_t start_offset, high_watermark; /* Or -1. */
};

struct donor {
    /* STATUS_NOT_FOUND if the offset is outside its log. Any other failure says nothing of it. */
    enum status (*fetch)(struct task *task, struct donor *donor, int64_t offset,
                         struct donation *donation);

    /* Results of log_patch, about the first hole that is left. */
    bool is_unfit;        /* It answered, but what it has there cannot stand for what we had. */
    bool has_diverged;    /* Unfit, as its log ends before the hole or has another epoch there. */
    int64_t start_offset; /* If the hole starts below its log; else -1. */
};

/* Overwrites each hole for which the donor has the batches that belong there, durably. The rest of
 * the file is not touched, so a crash leaves at worst the same hole. Holes below the start offset
 * need no donor, which may be NULL. Appends may go on. True if the log is whole and recovered. */
bool log_patch(struct task *task, struct log *log, struct donor *donor);

/* Whether the donor can send every batch from `offset` up to `end_offset` or its own end. */
bool donor_has_range(struct task *task, struct donor *donor, int64_t offset, int64_t end_offset);

/* Whether compaction may have made its batches differ from those of other replicas. */
bool log_may_be_compacted(const struct log *log);

/* The next three also work on an unrecovered log. The caller appends nothing during the last two.
 */

/* As log_delete_before. */
void log_give_up_before(struct task *task, struct log *log, int64_t offset);
/* Removes the first hole and all after it. */
void log_give_up_from_hole(struct task *task, struct log *log);
/* As log_reset. */
void log_give_up_all(struct task *task, struct log *log, int64_t start_offset);

/* Shared by the logs that one task scrubs. */
struct scrub_pace {
    int64_t bytes_per_second; /* Or 0 for no limit. */
    bool skips_trusted;       /* Passes over segments that this process has written or checked. */
    int64_t unpaid_size;      /* Private, and zero at first. */
};

/* Checks every batch and index of the log, quarantines holes and rebuilds bad indexes. */
void log_scrub(struct task *task, struct log *log, struct scrub_pace *pace);
/* Sleeps until the next pass is due, and sets its pace. False if the task was cancelled. */
bool scrub_await_pass(struct task *task, const struct config *config, bool is_first,
                      struct scrub_pace *pace);

#define OWN_RECOVERY_POINT_FILE "klamm-recovery-point"

/* For a log on its own: notes durably that all below high_watermark is synced, so that a later
 * recovery takes a break there for damage. */
void log_save_recovery_point(struct task *task, struct log *log);
