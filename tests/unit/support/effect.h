/* effect.h: shows that a setting does what it says, by measuring one thing under two of its values.
 * The second figure must be the larger, so a node that ignored the setting could not pass. */
#pragma once

#include "tests/unit/support/lab.h"

struct effect {
    const char *key; /* In server.properties. If topics have it too, it is tried there as well. */
    int64_t (*measure)(struct lab *lab);
    struct effect_trial {
        const char *value;
        int64_t least, most;
    } trials[2];
    const char *given; /* Further lines for server.properties, or NULL. */
};

#define EXACTLY(figure) (figure), (figure)
#define ANYTHING 0, INT64_MAX

/* A measure: 1 if a lone node starts, and 0 if it refuses its settings. */
int64_t effect_on_start(struct lab *lab);

/* Runs each as a cmocka test, and returns how many failed. */
int effects_run(struct effect *effects, size_t count);
