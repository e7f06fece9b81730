/* log_dir.h: a broker's data directory: its logs, their checkpoints and the clean-shutdown marker.
 * It runs its own periodic checkpoints and expires idle producers.
 *
 * Logs are opened with the default topic settings, before the real ones are known, so whatever
 * recovery keeps is synced before it is offered. */
#pragma once

#include "log/log.h"

/* Read-only. */
struct log_dir {
    struct uuid id;                /* The owner sets it. */
    int64_t previous_broker_epoch; /* From the clean-shutdown marker, or -1. */
    struct list logs;              /* Of struct log, through `link`. */
};

/* Loads and recovers every log under config->log_dir but the metadata log. The directory exists and
 * is locked, and `config` outlives the result. NULL if it failed or was cancelled. */
struct log_dir *log_dir_open(struct task *task, const struct config *config);

/* Starts to apply retention and compaction, until the directory is closed. */
void log_dir_start_upkeep(struct log_dir *dir);

struct log *log_dir_find(struct log_dir *dir, const char *topic, int32_t partition);

/* The next three are durable on return. Calls that name the same partition must not overlap. */

/* An empty log for a partition that has none. NULL if it failed. */
struct log *log_dir_create(struct task *task, struct log_dir *dir, const char *topic,
                           int32_t partition, struct uuid topic_id,
                           const struct topic_config *config);
/* Frees the log and removes its files. No task may be inside it; ranges may outlive it. on_progress
 * is not called again. */
void log_dir_delete(struct task *task, struct log_dir *dir, struct log *log);
/* The same, but the files are kept, in a directory whose name ends in "-stray". */
void log_dir_set_aside(struct task *task, struct log_dir *dir, struct log *log);

/* Flushes and frees every log, and writes the checkpoints and then the marker. No task may be
 * inside the directory or its logs, and on_progress is not called again. With `broker_epoch` -1
 * (never registered) the marker keeps previous_broker_epoch. */
void log_dir_close(struct task *task, struct log_dir *dir, int64_t broker_epoch);
