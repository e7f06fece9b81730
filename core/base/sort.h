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
/* For a sorted array. The first gives an element, or NULL. */
#define ARRAY_FIND(array, wanted, compare)                                                         \
    sorted_find((array).items, (array).count, sizeof(__typeof__(*(array).items)), wanted, compare)
#define ARRAY_HAS(array, wanted, compare) (ARRAY_FIND(array, wanted, compare) != NULL)

/* `compare` is as for qsort. Not stable. */
void sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));
/* Returns how many are left. */
size_t sort_unique(void *items, size_t count, size_t item_size,
                   int (*compare)(const void *, const void *));
const void *sorted_find(const void *items, size_t count, size_t item_size, const void *wanted,
                        int (*compare)(const void *, const void *));
