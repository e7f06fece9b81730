/* ids.h: short lists of broker ids, such as a partition's replicas. */
#pragma once

#include "protocol/codec.h"

enum { REPLICAS_MAX = 256 };

/* "[1,2,3]", cut short if it does not fit: printf("%s", ids_format(&isr).text). */
struct ids_text {
    char text[96];
};

static inline bool ids_contain(const struct int32_array *ids, int32_t id) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id) return true;
    return false;
}

/* At most REPLICAS_MAX ids, none negative, none twice, and all in `within` unless that is NULL. */
bool ids_are_valid(const struct int32_array *ids, const struct int32_array *within);
/* Those of `ids` that are in `others`, or those that are not, in their order. */
struct int32_array ids_within(const struct int32_array *ids, const struct int32_array *others,
                              struct arena *arena);
struct int32_array ids_without(const struct int32_array *ids, const struct int32_array *others,
                               struct arena *arena);
struct int32_array ids_copy(const struct int32_array *ids, struct arena *arena);
struct ids_text ids_format(const struct int32_array *ids);
