#include "coordinator/group/names.h"

#include "base/sort.h"

int name_compare(struct bytes a, struct bytes b) {
    size_t shared = MIN(a.size, b.size);
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static int element_compare(const void *a, const void *b) {
    return name_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

void names_sort(struct bytes_array *names) {
    if (names->count == 0) return;
    ARRAY_SORT(*names, element_compare);
    size_t count = 1;
    for (size_t i = 1; i < names->count; i++)
        if (!bytes_equal(names->items[i], names->items[count - 1]))
            names->items[count++] = names->items[i];
    names->count = count;
}

bool names_equal(const struct bytes_array *a, const struct bytes_array *b) {
    if (a->count != b->count) return false;
    for (size_t i = 0; i < a->count; i++)
        if (!bytes_equal(a->items[i], b->items[i])) return false;
    return true;
}
