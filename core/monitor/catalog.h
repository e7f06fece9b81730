/* catalog.h: every metric that a node reports. `./build.sh docs` copies them into the manual. */
#pragma once

#include "base/base.h"

struct metric_family {
    const char *name;
    const char *type;   /* "counter", "gauge" or "histogram" */
    const char *labels; /* Their names, for the manual. */
    const char *help;
};

extern const struct metric_family metric_families[];
extern const size_t metric_family_count;

/* The catalog must have it. */
const struct metric_family *metric_family_named(const char *name);
