/* memory.h: gives free memory back to the system once a load has ebbed. While it lasts, malloc
 * keeps what is freed, since faulting a buffer's pages in again costs more than filling them. */
#pragma once

#include "base/base.h"

/* Bytes asked for, window by window. Zeroed memory is a valid one. */
struct memory_tide {
    int64_t window_end_ns;
    uint64_t asked;
    uint64_t asked_max; /* In any window since memory was last given back. */
};

/* At every turn of the loop. */
void memory_tide_watch(struct memory_tide *tide, int64_t now_ns);
