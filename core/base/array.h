/* array.h: growable arrays of any type. Zeroed memory is an empty array, and growing one moves its
 * items. The macros evaluate `array` more than once. arena.h grows the same shape in an arena. */
#pragma once

#include "base/env.h"

#define ARRAY_FIELDS(type)                                                                         \
    __typeof__(type) *items;                                                                       \
    size_t count;                                                                                  \
    size_t capacity
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        ARRAY_FIELDS(type);                                                                        \
    }

/* `item` points to each element in turn. The body must not grow the array. */
#define FOR_EACH(item, array)                                                                      \
    for (__typeof__(*(array).items) *item = (array).items;                                         \
         (item) != NULL && (item) != (array).items + (array).count; (item)++)

/* Appends a zeroed element and returns its address. In `*ARRAY_PUSH(...) = value`, the value must
 * not depend on the array. */
#define ARRAY_PUSH(env, array)                                                                     \
    ((array).items = array_grow(env, (array).items, (array).count, &(array).capacity,              \
                                sizeof(__typeof__(*(array).items))),                               \
     &(array).items[(array).count++])

/* Removes `number` elements from `index` on, keeping the order of the rest. */
#define ARRAY_REMOVE(array, index, number)                                                         \
    array_remove((array).items, &(array).count, index, number, sizeof(__typeof__(*(array).items)))

#define ARRAY_FREE(env, array)                                                                     \
    (memory_free(env, (array).items), (array).items = NULL, (array).count = (array).capacity = 0)

#define ARRAY_LAST(array) ((array).items[(array).count - 1])

void *array_grow(struct env *env, void *items, size_t count, size_t *capacity, size_t item_size);
void array_remove(void *items, size_t *count, size_t index, size_t number, size_t item_size);
