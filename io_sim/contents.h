/* contents.h: the bytes of a simulated file, twice: as written (the page cache) and as synced (the
 * disk). A sync costs only as much as is dirty. Zeroed memory is an empty file. */
#pragma once

#include "io_sim/disk.h"

struct contents_copy {
    uint8_t *data;
    size_t size, capacity;
};

struct contents {
    struct contents_copy written, synced;
    size_t lowest_size; /* The least that written.size has been since the last sync. */
    uint64_t rewrites;  /* Rises whenever bytes that were readable change or go. */

    uint32_t *dirty; /* The sectors written since the last sync, each once. */
    size_t dirty_count, dirty_capacity;
    bool *is_dirty; /* By sector. */
    size_t is_dirty_capacity;
};

/* Decides, piece by piece, what outlives a fault. */
struct fate {
    struct rng *rng;
    uint32_t survival_chance;
};

static inline bool fate_spares(struct fate fate) {
    return rng_chance(fate.rng, fate.survival_chance);
}

static inline struct bytes contents_view(const struct contents_copy *copy) {
    return bytes_make(copy->data != NULL ? copy->data : (const uint8_t *)"", copy->size);
}

void contents_write(struct contents *contents, size_t position, struct bytes data);
void contents_truncate(struct contents *contents, size_t size);
/* Within the written size. What is dirty stays so. */
void contents_spoil(struct contents *contents, size_t position, struct bytes data);
void contents_sync(struct contents *contents);
/* Lets fate pick which unsynced sectors, and unless `keep_size` which changes of size, reach the
 * disk, and empties the cache. Returns how many sectors now read differently. */
size_t contents_lose_unsynced(struct contents *contents, struct fate fate, bool keep_size);
void contents_free(struct contents *contents);
