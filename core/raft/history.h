/* history.h: the metadata log together with its snapshots.
 *
 *     | base snapshot | log ........ later snapshots ........ | end
 *
 * The log starts at 0, or at or before the end of a snapshot that it agrees with. A snapshot is
 * durable before any record that it replaces goes, and opening finishes what a crash interrupted.
 * Every function that waits reports a disk error to env_fail. */
#pragma once

#include "log/log.h"
#include "metadata/topic_name.h"
#include "raft/snapshot.h"

#define METADATA_TOPIC_ID ((struct uuid){.bytes[15] = 1})

struct stored_snapshot {
    struct log_end id;
    uint64_t size;
    int64_t timestamp; /* Of the last batch that it covers. */
    bool is_checked;   /* This process has written or read all of it. */
    bool is_damaged;
};

struct history {
    struct env *env;
    const struct config *config;
    struct path directory;
    struct log *log;
    ARRAY(struct stored_snapshot) snapshots; /* Oldest first. */
    bool has_seed;                           /* See seed.h. */
    struct task_lock lock;                   /* Held to add or remove snapshots, or cut the log. */
};

/* False if it failed or was cancelled. Close it either way. One that is not whole needs
 * history_reconcile once it is. */
bool history_open(struct task *task, const struct config *config, struct history *history);
void history_close(struct task *task, struct history *history);

/* Counts records that are not yet written. */
struct log_end history_end(const struct history *history);
/* {0, 0} if there is none. */
struct log_end history_latest_snapshot(const struct history *history);
/* NULL if there is none. Valid until the next wait. */
const struct stored_snapshot *history_find_snapshot(const struct history *history,
                                                    struct log_end id);

enum history_match {
    HISTORY_PREFIX,   /* The other log is a prefix of ours. */
    HISTORY_DIVERGED, /* It can agree with ours no further than `shared`. */
    HISTORY_BEYOND,   /* It agrees with nothing that our log still holds, and needs a snapshot. */
};

/* How a log that ends at `other`, which may be anything, stands to ours. */
enum history_match history_compare(const struct history *history, struct log_end other,
                                   struct log_end *shared);

/* Appends copies of whole batches from `offset` to below `end_offset`: at least one, if there is
 * one. STATUS_CANCELLED, with nothing appended, if they were removed meanwhile; STATUS_MALFORMED
 * if the first is damaged. */
enum status history_read_log(struct task *task, struct history *history, int64_t offset,
                             int64_t end_offset, size_t size_max, struct writer *batches);
/* Appends a part of a snapshot, within its size. STATUS_NOT_FOUND if it has just been removed. */
enum status history_read_snapshot(struct task *task, struct history *history, struct log_end id,
                                  uint64_t position, size_t size, struct writer *contents);

/* The caller appends nothing meanwhile. */
void history_truncate(struct task *task, struct history *history, int64_t end_offset);
/* Keeps a sound snapshot, unless there is a sound one as late. A log that does not lead up to it is
 * emptied, and in that case the caller appends nothing meanwhile. False after env_fail. */
bool history_add_snapshot(struct task *task, struct history *history, struct log_end id,
                          struct bytes contents);
/* Removes the oldest snapshots and segments that metadata.max.retention.* no longer keep. */
void history_retain(struct task *task, struct history *history);
/* Removes the seed, if there is one, after syncing the log that has taken its place. */
void history_drop_seed(struct task *task, struct history *history);
/* Makes the log agree with the latest snapshot, and drops those that it no longer reaches. */
bool history_reconcile(struct task *task, struct history *history);
/* Whether every record that the log holds is on the same branch of history as the snapshot. */
bool history_log_continues(const struct history *history, struct log_end snapshot);
/* With the lock held. */
bool history_remove_snapshot(struct task *task, struct history *history, size_t number);

/* history_damage.c */

/* Nothing is known to be damaged or missing. */
bool history_is_whole(const struct history *history);
/* The latest that is not known to be damaged, or {0, 0}. */
struct log_end history_sound_snapshot(const struct history *history);
/* How far a snapshot has to reach for the log to take over from it. */
int64_t history_snapshot_needed(const struct history *history);

void history_note_snapshot(struct history *history, struct log_end id, bool is_sound);
/* Reads it, unless that has been done. False if it is damaged or gone. */
bool history_check_snapshot(struct task *task, struct history *history, struct log_end id);
void history_check_snapshots(struct task *task, struct history *history, bool checks_again);
/* Checks all of the log, and the snapshots back to the latest that is sound. */
void history_check_at_start(struct task *task, struct history *history);

/* Removes those that the log or a later one can stand for. */
void history_drop_damaged_snapshots(struct task *task, struct history *history);
/* The same, and gives up the log below the latest snapshot if there is a hole in it. */
void history_mend(struct task *task, struct history *history);
