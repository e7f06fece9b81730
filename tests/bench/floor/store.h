/* store.h: the floor's data. A partition is one file of batches of one size, so an offset gives a
 * position without an index. Nothing is ever recovered, rolled or deleted. */
#ifndef KLAMM_FLOOR_STORE_H
#define KLAMM_FLOOR_STORE_H

#include <stdbool.h>

#include "tests/bench/load/plan.h"
#include "tests/bench/load/wire.h"

struct partition {
    int file; /* 0 before the first batch. */
    bool unsynced;
    int64_t batch_bytes;
    int64_t batch_records;
    int64_t written;   /* Batches. */
    int64_t committed; /* Those of them that readers may have. */
};

struct store {
    const char *directory;
    struct partition partitions[PLAN_PARTITIONS_MAX];
};

struct partition *store_partition(struct store *store, int64_t index);

/* Checks and unpacks the batch, gives it its offset in place, and writes it. Returns the offset. */
int64_t store_append(struct store *store, int64_t index, uint8_t *batch, size_t size);

/* Syncs every file that was written to, all at once, so that they share the journal's commits. */
void store_sync(struct store *store);

#endif
