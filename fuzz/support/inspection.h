/* inspection.h: what `klamm check`, with and without --adopt, and `klamm dump` do, on the files
 * that a target has restored. */
#pragma once

#include "fuzz/support/sandbox.h"

/* Checks and dumps all under the path `root`, and requires that each line stays one line. */
void inspect_everything(struct task *task, void *root);
