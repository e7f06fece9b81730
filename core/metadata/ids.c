#include "metadata/ids.h"

#include <stdio.h>

bool ids_are_valid(const struct int32_array *ids, const struct int32_array *within) {
    if (ids->count > REPLICAS_MAX) return false;
    for (size_t i = 0; i < ids->count; i++) {
        const struct int32_array earlier = {.items = ids->items, .count = i};
        int32_t id = ids->items[i];
        if (id < 0 || ids_contain(&earlier, id)) return false;
        if (within != NULL && !ids_contain(within, id)) return false;
    }
    return true;
}

struct int32_array ids_within(const struct int32_array *ids, const struct int32_array *others,
                              struct arena *arena) {
    struct int32_array kept = {0};
    FOR_EACH (id, *ids)
        if (ids_contain(others, *id)) *ARENA_PUSH(arena, kept) = *id;
    return kept;
}

struct int32_array ids_without(const struct int32_array *ids, const struct int32_array *others,
                               struct arena *arena) {
    struct int32_array kept = {0};
    FOR_EACH (id, *ids)
        if (!ids_contain(others, *id)) *ARENA_PUSH(arena, kept) = *id;
    return kept;
}

struct int32_array ids_copy(const struct int32_array *ids, struct arena *arena) {
    return ids_without(ids, &(struct int32_array){0}, arena);
}

struct ids_text ids_format(const struct int32_array *ids) {
    struct ids_text out = {"["};
    size_t size = 1;
    size_t i = 0;
    for (; i < ids->count && size + sizeof ",-2147483648,...]" <= sizeof out.text; i++)
        size += (size_t)snprintf(out.text + size, sizeof out.text - size, "%s%" PRId32,
                                 i > 0 ? "," : "", ids->items[i]);
    snprintf(out.text + size, sizeof out.text - size, "%s", i < ids->count ? ",...]" : "]");
    return out;
}
