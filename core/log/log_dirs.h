/* log_dirs.h: all of a broker's data directories (KIP-858). Each fails on its own. The node stops
 * only with the last of them, or with the one that holds the metadata log. */
#pragma once

#include "log/log_dir.h"

/* Read-only. */
struct log_dirs {
    ARRAY_FIELDS(struct log_dir *); /* In the order of config->log_dirs. */
    const struct config *config;
    /* Raised when a directory has gone offline, or has room again. The owner sets it. */
    struct signal *changed;
    uint64_t changes; /* Counts those events. */
};

/* Loads the directories side by side. `ids` has one for each; zero stands for a directory that
 * could not be read. False if it failed or was cancelled. Close them either way. */
bool log_dirs_open(struct task *task, const struct config *config, const struct uuid *ids,
                   struct log_dirs *dirs);
/* As log_dir_close. Harmless on zeroed memory. */
void log_dirs_close(struct task *task, struct log_dirs *dirs, int64_t broker_epoch);

/* Writes the pledge of marker.h in every directory that has room, or with -1 removes it. */
void log_dirs_pledge(struct task *task, struct log_dirs *dirs, int64_t broker_epoch);
/* The epoch under which every directory has kept all that was acknowledged, or -1. */
int64_t log_dirs_previous_epoch(const struct log_dirs *dirs);
/* Whether one has been offline from the start, so that nobody knows which logs it holds. */
bool log_dirs_hide_logs(const struct log_dirs *dirs);

/* Each gives NULL if there is none. */
struct log_dir *log_dirs_by_id(const struct log_dirs *dirs, struct uuid id);
struct log_dir *log_dirs_by_path(const struct log_dirs *dirs, struct bytes path);
/* The place for a new log: of the directories that take writes, the one with the fewest logs. A
 * cordoned one is the last resort. */
struct log_dir *log_dirs_pick(const struct log_dirs *dirs, const struct config *config);
/* A crash in the middle of a move leaves two logs of one partition. This is the later one. */
struct log *log_dirs_find(const struct log_dirs *dirs, const char *topic, int32_t partition,
                          struct uuid topic_id);
