/* repro.h: a run as a scenario of its own, with nothing left for the seed to pick but timing: each
 * setting has one value, and each fault an `at` line. */
#pragma once

#include "sim/outcome.h"
#include "sim/plan.h"

/* A hash of the sources that decide how a run goes. Compilers and sanitizers do not change it. */
extern const char build_id[];

/* Appends a scenario that runs exactly as this plan does. With `outcome`, it says how the run
 * failed, and leaves out the faults that would have come later. That and `bug` may be NULL. */
void repro_write(const struct plan *plan, const char *bug, const struct outcome *outcome,
                 struct writer *writer);

/* False, after saying why, if the file could not be written. */
bool repro_save(const char *path, struct bytes text);
