/* journal.h: every event of a run in brief, so that two runs of one seed can be compared. */
#pragma once

#include "io_sim/world.h"
#include "sim/outcome.h"

/* Beyond this, only the final digests are compared. */
enum { JOURNAL_EVENTS_MAX = 4 * 1000 * 1000 };

/* Zeroed memory is an empty one. */
struct journal {
    struct journal_entry *entries; /* Event n is at index n - 1. */
    size_t count, capacity;
};

/* The world's hooks. `op` is NULL for an alarm. */
void journal_on_event(struct journal *journal, const struct world *world);
void journal_on_completion(struct journal *journal, const struct world *world,
                           struct process *process, const struct io_op *op,
                           struct io_result result);
void journal_free(struct journal *journal);

/* Fails the verdict, naming the first event that differs, unless the two runs were the same. */
void journal_compare(const struct journal journals[2], const struct outcome outcomes[2],
                     struct verdict *verdict);
