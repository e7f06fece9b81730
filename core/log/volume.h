/* volume.h: the health of the disk under one log directory.
 *
 *     sound <---> full        Appends are refused. Reads, retention and deletion go on.
 *       \          /
 *        offline              After any other error, until a restart. Nothing is written or read.
 *
 * It counts as full while a reserve is still free, because making room takes some: a deletion is
 * first a metadata record and a checkpoint. Another process can take the reserve too, so any write
 * may still find no space. */
#pragma once

#include "base/task.h"

struct volume {
    struct env *env;
    const char *path;
    /* Told of the first error. False means that the node cannot go on without this directory. */
    bool (*on_failure)(struct volume *volume);

    /* Read-only. */
    bool is_offline, is_full;
    bool is_starved; /* Some work was put off for lack of space. Whoever resumes it clears this. */

    /* Private, and zero at first. */
    int64_t room, room_at_look; /* The bytes that appends may yet take. */
    int64_t room_needed;        /* By the largest write that has failed. */
    struct signal look_due;
};

/* True for STATUS_OK. Anything else stops the node with "cannot `action` `path`". */
bool disk_check(struct env *env, enum status status, const char *action, const char *path);
/* The same, but takes only the volume offline if the node can do without it. False from then on. */
bool volume_check(struct volume *volume, enum status status, const char *action, const char *path);
/* The same for a write that can be put off: lack of space gives false, and is no failure. */
bool volume_check_write(struct volume *volume, enum status status, const char *path);

/* A write of `size` bytes has found no space. */
void volume_starve(struct volume *volume, size_t size);
/* Counts an append against the free space. */
void volume_spend(struct volume *volume, size_t size);

/* Asks for the free space, and marks the volume full if that is within the reserve. True if there
 * is room, and then volume_reopen ends a spell of being full. */
bool volume_look(struct task *task, struct volume *volume, int64_t reserve_size);
void volume_reopen(struct volume *volume);
/* Waits until the next look is due. False if the task is cancelled or the volume is offline. */
bool volume_await_look(struct task *task, struct volume *volume);
