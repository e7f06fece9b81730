/* holes.h: the inside of damage.h, shared by the files of this folder. */
#pragma once

#include "log/damage.h"
#include "log/scan.h"

/* holes.c */

/* The first that ends after `offset`, or NULL. */
const struct hole *segment_next_hole(const struct segment *segment, int64_t offset);
/* The hole that has `number` others before it in the log, or NULL. */
struct hole *store_hole(const struct store *store, size_t number, struct segment **segment);
/* Forgets the holes that a truncation or a deletion has taken, and sets is_damaged by the rest. */
void store_count_holes(struct store *store);

/* Checks all of a segment, and replaces its holes with those that it finds. A segment that has no
 * index gets one, of its sound batches. */
enum status segment_survey(struct task *task, struct store *store, struct segment *segment);

/* quarantine.c */

/* Of a listing's entry: whether it is the index of a segment whose file should be there and is not.
 */
bool listing_misses_segment(const struct store *store, const struct io_listing *listing,
                            size_t number, const struct recovery_hints *hints);
/* Takes over from a recovery that has met a break at `offset`, inside synced data. The store has
 * its segments afresh from their names. False if it found no hole. */
bool store_quarantine(struct task *task, struct store *store, const struct recovery_hints *hints,
                      int64_t offset);
/* Recovers an unrecovered log again, in place. */
void store_recover_again(struct task *task, struct store *store);

/* recovery_point.c */

/* Saves the epochs if they hold the recovery point back. */
void store_secure_epochs(struct task *task, struct store *store);
/* As checkpoints_save, for any log. */
bool store_save_checkpoint(struct task *task, struct store *store);
/* Of a log on its own. */
bool store_load_own_checkpoint(struct task *task, struct store *store,
                               struct recovery_hints *hints);

/* scrub.c */

/* Takes a struct upkeep, and runs until it is cancelled. */
void scrubber_run(struct task *task, void *argument);
