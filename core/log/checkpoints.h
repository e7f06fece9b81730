/* checkpoints.h: the four files in which a log directory notes each log's recovery point, high
 * watermark, start offset and clean end. They may lag behind a log, but never run ahead of it. */
#pragma once

#include "base/map.h"
#include "log/store.h"

enum checkpoint_kind {
    CHECKPOINT_RECOVERY_POINT,
    CHECKPOINT_HIGH_WATERMARK,
    CHECKPOINT_START_OFFSET,
    CHECKPOINT_CLEAN_END,
    CHECKPOINT_KINDS,
};

struct checkpoints {
    struct env *env;
    struct volume *volume;
    const struct list *logs;
    bool was_damaged[CHECKPOINT_KINDS]; /* When it was loaded. */

    /* Private, and zero at first. */
    struct writer saved[CHECKPOINT_KINDS]; /* What each file holds. */
    struct task_lock lock;
    uint64_t requested, completed;
};

const char *checkpoint_file_name(enum checkpoint_kind kind);
/* Adds one file's offsets to `hints`, or gives false and adds none. */
bool checkpoint_read(struct bytes text, enum checkpoint_kind kind, struct map *hints);

/* Fills `hints`, from "topic-partition" to a struct recovery_hints that the caller frees. A file
 * that is missing or damaged tells nothing. False after a disk error. */
bool checkpoints_load(struct task *task, struct checkpoints *checkpoints, struct map *hints);
void checkpoints_free(struct checkpoints *checkpoints);

/* A ticket for a change that has just been made to the logs. */
static inline uint64_t checkpoints_request(struct checkpoints *checkpoints) {
    return ++checkpoints->requested;
}

/* Returns once the files durably show that change. Callers that wait together share one save.
 * False if the volume is full or offline. */
bool checkpoints_await(struct task *task, struct checkpoints *checkpoints, uint64_t ticket);

static inline bool checkpoints_save(struct task *task, struct checkpoints *checkpoints) {
    return checkpoints_await(task, checkpoints, checkpoints_request(checkpoints));
}
