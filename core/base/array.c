#include "base/array.h"

void *array_grow(struct env *env, void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count == *capacity) {
        *capacity = MAX(2 * count, 4);
        items = memory_resize(env, items, *capacity * item_size);
    }
    memset((char *)items + count * item_size, 0, item_size);
    return items;
}

void array_remove(void *items, size_t *count, size_t index, size_t number, size_t item_size) {
    assert(index + number <= *count);
    if (number == 0) return;
    char *hole = (char *)items + index * item_size;
    memmove(hole, hole + number * item_size, (*count - index - number) * item_size);
    *count -= number;
}
