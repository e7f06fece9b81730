/* upkeep.h: the two tasks that shorten the logs of a directory, retention and the cleaner, and the
 * way in which they visit a log that may be closed or deleted meanwhile. */
#pragma once

#include "log/store.h"

struct upkeep {
    const struct config *config;
    const struct list *logs;
};

/* Each takes a struct upkeep, and runs until it is cancelled. */
void retention_run(struct task *task, void *argument);
void cleaner_run(struct task *task, void *argument);

/* Rewrites the segments that start below `end_offset`, as far as a map of `map_size_max` bytes
 * takes it. They are sealed and committed. False if it was interrupted or has given up. */
bool store_clean(struct task *task, struct store *store, int64_t end_offset, size_t map_size_max);

/* A log stays in the directory between these two. */
void upkeep_enter(struct store *store);
void upkeep_leave(struct store *store);
/* Enters each log in turn, if it has its settings. */
void upkeep_visit_all(struct task *task, const struct upkeep *upkeep,
                      void (*visit)(struct task *task, struct store *store));
/* Waits for the visitors to leave and for the start offset to stand still, and keeps it so. */
void upkeep_stop(struct task *task, struct store *store);

static inline bool upkeep_may_go_on(const struct task *task, const struct store *store) {
    return !task_is_cancelled(task) && !store->upkeep_is_over && !store->failed &&
           !store->log.is_damaged;
}

static inline bool store_keeps_tombstones(const struct store *store) {
    return env_now_ms(store->env) < store->log.keeps_tombstones_until_ms;
}

/* Reads the timestamps of a segment that has not been opened since the start. False if the log's
 * segments changed meanwhile. */
bool upkeep_learn_times(struct task *task, struct store *store, struct segment *segment);

/* The time from which a segment's age counts, once its peak is known. */
static inline int64_t segment_newest_ms(const struct segment *segment) {
    return segment->index.peak.timestamp >= 0 ? segment->index.peak.timestamp
                                              : segment->modified_ms;
}
