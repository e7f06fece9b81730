/* outcomes.h: what a log remembers of the transactions that have ended in it: which were aborted,
 * for as long as their markers stay, and which still hold the last stable offset back. */
#pragma once

#include "base/writer.h"
#include "log/transactions.h"

/* What one batch did to its producer's transaction. */
struct outcome {
    enum { OUTCOME_NONE, OUTCOME_COMMITTED, OUTCOME_ABORTED } kind;
    struct txn_span span;
};

struct txn_spans {
    ARRAY_FIELDS(struct txn_span);
};

/* Both are in the order of their markers. Zeroed memory is an empty one. */
struct outcomes {
    struct txn_spans aborted;
    /* Those that were the oldest when they ended, until the high watermark passes their markers. */
    struct txn_spans holding;
};

void outcomes_free(struct env *env, struct outcomes *outcomes);
void outcomes_note(struct env *env, struct outcomes *outcomes, struct outcome outcome,
                   int64_t high_watermark);
/* Keeps those whose markers are in [start_offset, end_offset), and have not been disowned. */
void outcomes_trim(struct outcomes *outcomes, int64_t start_offset, int64_t end_offset);
/* Forgets the aborted transactions whose markers are in that range. Their memory goes at the next
 * trim. */
void outcomes_disown(struct outcomes *outcomes, int64_t start_offset, int64_t end_offset);

/* The start of the oldest transaction that had not ended below `high_watermark` and has since, or
 * INT64_MAX. */
int64_t outcomes_held_offset(const struct outcomes *outcomes, int64_t high_watermark);

/* The next aborted transaction that overlaps [start_offset, end_offset), or NULL. `previous` is
 * NULL for the first. */
const struct txn_span *outcomes_next_aborted(const struct outcomes *outcomes,
                                             const struct txn_span *previous, int64_t start_offset,
                                             int64_t end_offset);

/* Kafka's .txnindex, for the markers in [start_offset, end_offset). An entry is
 *     version = 0 (2) | producer id (8) | first offset (8) | marker (8) | last stable offset (8) */
enum { TXN_INDEX_ENTRY_SIZE = 34 };
void outcomes_encode(const struct outcomes *outcomes, int64_t start_offset, int64_t end_offset,
                     struct writer *file);
/* Adds the entries below `end_offset`, or if the file is malformed none. All that `outcomes` has so
 * far is below `start_offset`. */
bool outcomes_decode(struct env *env, struct outcomes *outcomes, struct bytes file,
                     int64_t start_offset, int64_t end_offset);
