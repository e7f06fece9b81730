/* probes.h: the PROBE and BUG sites of core/, as the build finds them in its sources. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"

enum { PROBES_MAX = 512 };

/* Sorted, without repeats, and ended by NULL. */
extern const char *const probe_names[], *const bug_site_names[];
extern const int probe_count;

/* An index of probe_names, or -1. */
int probe_find(struct bytes name);

struct probe_set {
    uint64_t words[PROBES_MAX / 64];
};

static inline void probe_set_add(struct probe_set *set, int probe) {
    set->words[probe / 64] |= (uint64_t)1 << probe % 64;
}

static inline bool probe_set_has(const struct probe_set *set, int probe) {
    return (set->words[probe / 64] >> probe % 64 & 1) != 0;
}

void probe_set_merge(struct probe_set *set, const struct probe_set *other);

/* Prints how many probes are in the set, and names the others. */
void probes_report(const struct probe_set *reached, FILE *out);
