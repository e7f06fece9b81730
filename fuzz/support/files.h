/* files.h: an input that is a directory tree. Each piece is | relative path | 0 | contents |. */
#pragma once

#include "fuzz/support/workshop.h"
#include "io_sim/world.h"

/* Adds what is under `root` on the host's disk as a seed. */
void files_add_seed(struct workshop *workshop, struct host *host, const char *root);
/* Writes the files under `root`, leaving out those that no file system could hold. */
void files_restore(struct host *host, const char *root, struct bytes input);

/* Renames a file, or changes it in the way that its name suggests and mends its checksums. */
struct bytes mutate_file(struct workshop *workshop, struct bytes piece, mutate_fn *mutate_value);
