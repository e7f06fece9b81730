/* memory.h: gives memory back to the system. What a load frees goes only once that has ebbed,
 * since faulting a buffer's pages in again costs more than filling them. */
#pragma once

#include "base/base.h"

/* Bytes asked for, window by window. Zeroed memory is a valid one. */
struct memory_tide {
    int64_t window_end_ns;
    uint64_t asked;
    uint64_t asked_max; /* In any window since memory was last given back. */
};

/* Unmaps the tables of symbols and relocations, which only the loader has read. They are clean, so
 * a page that is needed again comes back. */
void memory_drop_loader_tables(void);

/* At every turn of the loop. */
void memory_tide_watch(struct memory_tide *tide, int64_t now_ns);
