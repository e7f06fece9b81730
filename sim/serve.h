/* serve.h: a scenario's cluster at the speed of the wall clock, behind real ports. Its topics,
 * faults and steps are there; its clients and expectations are not. */
#pragma once

#include "sim/options.h"
#include "sim/source.h"

/* Runs until an interrupt or a violation, and gives the exit code. `bug` may be NULL. */
int serve_run(const struct options *options, struct source *source, uint64_t seed, const char *bug);
