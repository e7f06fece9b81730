#include "coordinator/names.h"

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
    ARRAY_SORT_UNIQUE(*names, element_compare);
}

bool names_have(const struct bytes_array *names, struct bytes name) {
    return ARRAY_HAS(*names, &name, element_compare);
}

bool names_equal(const struct bytes_array *a, const struct bytes_array *b) {
    if (a->count != b->count) return false;
    for (size_t i = 0; i < a->count; i++)
        if (!bytes_equal(a->items[i], b->items[i])) return false;
    return true;
}
