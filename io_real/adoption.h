/* adoption.h: the program's side of taking over a node of Apache Kafka. */
#pragma once

#include "inspect/adopt.h"

/* `klamm check --adopt`. Prints to the standard output. False if there is an obstacle. */
bool adoption_command(struct task *task, const struct config_source *source, bool is_json);

/* The same checks in a start, unless klamm was the last to run on the directories: by then only a
 * start can bring the node's metadata up to date. The caller sets `config` and zeroes the rest. */
struct adoption_start {
    const struct config *config;
    bool is_due;
    struct image *image;
};

/* For the node's hooks of the same names. */
bool adoption_may_open(struct task *task, struct adoption_start *start);
bool adoption_claimed(struct task *task, struct adoption_start *start);
