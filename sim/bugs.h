/* bugs.h: the rules that `--bug NAME` takes out of the simulator's build of core/. No check knows
 * which is on. */
#pragma once

#include "base/base.h"

struct bug {
    const char *name;
    const char *scenario; /* Whose seeds from 1 to `seed_count` catch it. NULL if none is known. */
    int seed_count;
    const char *story;
};

/* The last entry has no name. */
extern const struct bug bugs[];

/* NULL if there is none of that name. */
const struct bug *bug_find(const char *name);
