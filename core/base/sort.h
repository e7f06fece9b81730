/* sort.h: sorts an array in place, without allocating. The C library's qsort may call malloc, and
 * differs from one library to the next in how it orders equals. */
#pragma once

#include "base/base.h"

#define ARRAY_SORT(array, compare)                                                                 \
    sort((array).items, (array).count, sizeof(__typeof__(*(array).items)), compare)

/* Also drops repeats. */
#define ARRAY_SORT_UNIQUE(array, compare)                                                          \
    ((array).count =                                                                               \
         sort_unique((array).items, (array).count, sizeof(__typeof__(*(array).items)), compare))
/* For a sorted array. */
#define ARRAY_HAS(array, wanted, compare)                                                          \
    sorted_have((array).items, (array).count, sizeof(__typeof__(*(array).items)), wanted, compare)

/* `compare` is as for qsort. Not stable. */
void sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));
/* Returns how many are left. */
size_t sort_unique(void *items, size_t count, size_t item_size,
                   int (*compare)(const void *, const void *));
bool sorted_have(const void *items, size_t count, size_t item_size, const void *wanted,
                 int (*compare)(const void *, const void *));
