/* log_dir.h: a broker's data directory: its logs, their checkpoints and the clean-shutdown marker.
 * It runs its own periodic checkpoints and expires idle producers.
 *
 * Logs are opened with the default topic settings, before the real ones are known, so whatever
 * recovery keeps is synced before it is offered. */
#pragma once

#include "log/log.h"
#include "log/volume.h"

/* Read-only, but for what the owner sets. */
struct log_dir {
    struct volume volume;
    bool is_loaded;
    int64_t previous_broker_epoch; /* As marker.h has it, if nothing is missing; or -1. */
    struct list logs;              /* Of struct log, through `link`. */

    /* The owner sets these. `on_change` hears that the directory has gone offline or has room
     * again, and gives whether the node can do without it. With none, it cannot. */
    struct uuid id;
    bool (*on_change)(struct log_dir *dir);
    void *owner;
};

/* The directory exists and is locked. `config` and `path` outlive the result. */
struct log_dir *log_dir_make(struct env *env, const struct config *config, const char *path);
/* Loads and recovers every log in it but the metadata log. It is left with none, and not loaded, if
 * that failed or `owner` was cancelled. */
void log_dir_load(struct task *task, struct log_dir *dir, const struct task *owner);
/* Both of those, for config->log_dir. NULL if it is not loaded. */
struct log_dir *log_dir_open(struct task *task, const struct config *config);

/* Of a log that is not on its own. */
struct log_dir *log_dir_of(const struct log *log);

static inline bool log_dir_takes_writes(const struct log_dir *dir) {
    return !dir->volume.is_offline && !dir->volume.is_full;
}

/* Starts to apply retention and compaction, until the directory is closed. */
void log_dir_start_upkeep(struct log_dir *dir);

struct log *log_dir_find(struct log_dir *dir, const char *topic, int32_t partition);

/* These are durable on return. Calls that name the same partition must not overlap. In a directory
 * that is offline they change no file. */

/* An empty log for a partition that has none here. NULL if the disk is full or has failed. */
struct log *log_dir_create(struct task *task, struct log_dir *dir, const char *topic,
                           int32_t partition, struct uuid topic_id,
                           const struct topic_config *config);
/* The same for a copy of `source`, which is in another directory. Its name ends in "-future". */
struct log *log_dir_create_future(struct task *task, struct log_dir *dir, const struct log *source);
/* Gives a future log its partition's own name. False if it is still a future one. */
bool log_dir_promote(struct task *task, struct log *future);
/* Frees the log and removes its files. No task may be inside it; ranges may outlive it. on_progress
 * is not called again. */
void log_dir_delete(struct task *task, struct log_dir *dir, struct log *log);
/* The same, but the files are kept, in a directory whose name ends in "-stray". */
void log_dir_set_aside(struct task *task, struct log_dir *dir, struct log *log);

/* One step towards making a future log equal to `source`. It copies about `*size` bytes at most,
 * and says how many. STATUS_OK, without having waited, if the two are equal; STATUS_CANCELLED if it
 * takes another step; STATUS_NO_SPACE if that has to wait; anything else if it cannot be done. */
enum status log_copy(struct task *task, struct log *future, struct log *source, size_t *size);

/* Flushes and frees every log, and writes the checkpoints and then the marker. No task may be
 * inside the directory or its logs, and on_progress is not called again. With `broker_epoch` -1
 * (never registered) the marker keeps previous_broker_epoch. */
void log_dir_close(struct task *task, struct log_dir *dir, int64_t broker_epoch);
