/* sort.h: sorts an array in place, without allocating. The C library's qsort may call malloc, and
 * differs from one library to the next in how it orders equals. */
#pragma once

#include "base/base.h"

#define ARRAY_SORT(array, compare)                                                                 \
    sort((array).items, (array).count, sizeof(__typeof__(*(array).items)), compare)

/* `compare` is as for qsort. Not stable. */
void sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));
