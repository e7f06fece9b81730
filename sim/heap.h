/* heap.h: an env on the C heap, so that the harness can use core's arrays, maps and writers outside
 * any simulated process. It has no network, disk, tasks or timers. */
#pragma once

#include "base/env.h"
#include "io_sim/world.h"

struct heap {
    struct io io;
    struct env env;
    const struct world *world;  /* Whose wall clock it shows, or NULL. */
    char warning[LOG_LINE_MAX]; /* The first that was logged. */
};

/* The heap must not move afterwards. It holds nothing that needs freeing. */
struct env *heap_init(struct heap *heap);
