/* walk.h: takes a file of batches apart into sound batches and the stretches between them. Unlike a
 * log's scan it needs no open log, and goes on after damage. */
#pragma once

#include "base/fs.h"
#include "record/batch.h"

struct walk {
    enum status status; /* Why it ended early. It has been logged. */

    /* Private. */
    struct task *task;
    const char *path;
    io_handle file;
    uint64_t position, size;
    uint64_t patience; /* Bytes left for checksums that fail, which bounds the search. */
    struct writer window;
    uint64_t window_position;
};

struct stretch {
    uint64_t position, size;
    const char *problem; /* Or NULL, and then it is... */
    struct batch batch;  /* ...this, whose CRC matches. Its bytes last until the next step. */
};

struct walk walk_begin(struct task *task, const char *path);
/* False at the end. */
bool walk_next(struct walk *walk, struct stretch *stretch);
/* False if the file could not be read. */
bool walk_end(struct walk *walk);

/* True for STATUS_OK. Anything else is logged. */
bool inspect_could_read(struct env *env, const char *path, enum status status);
