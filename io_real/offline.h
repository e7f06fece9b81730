/* offline.h: `klamm check` and `klamm dump`, which read a node's files without running it. */
#pragma once

#include "inspect/inspect.h"

struct offline_command {
    bool dumps; /* Otherwise it checks. */
    bool is_json;
    struct dump_options options;
    char **paths;
    int path_count;
};

/* `words` starts with the command's name. NULL, or the word that it does not take. */
const char *offline_parse(int count, char **words, struct offline_command *command);
/* One that prints to the standard output. The caller frees its line. */
struct printer offline_printer(struct env *env, bool is_json);
/* Prints to the standard output. False if anything was damaged or could not be read. */
bool offline_run(struct task *task, const struct offline_command *command);
