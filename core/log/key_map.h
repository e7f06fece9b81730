/* key_map.h: the latest offset of each key in a stretch of a log, in bounded memory.
 *
 * A key is known by a 128-bit hash under a random secret, drawn anew for each map. Two of the five
 * million keys that fill the default size collide with a chance of about 2^-84.
 *
 * The table starts small and grows. Its old and new memory together never pass `size_max`. Only
 * key_map_make needs the core thread; the rest is for jobs. */
#pragma once

#include "base/env.h"

enum { KEY_MAP_SECRET_SIZE = 192, KEY_MAP_SLOT_SIZE = 20, KEY_MAP_SIZE_MIN = 64 };

struct key_map {
    struct key_slot *slots;
    size_t count, capacity, capacity_max;
    int64_t first_offset;
    uint8_t secret[KEY_MAP_SECRET_SIZE];
};

/* Allocates nothing. `size_max` is at least KEY_MAP_SIZE_MIN, which has room for a key. */
struct key_map key_map_make(struct env *env, size_t size_max);
/* A `size_max` that is sure to be enough. */
size_t key_map_size_for(int64_t key_count);
void key_map_free(struct key_map *map, struct io_scratch *scratch);

/* False if there is no room for the key, or its offset is below the first or 2^32 - 1 above it. */
bool key_map_put(struct key_map *map, struct bytes key, int64_t offset, struct io_scratch *scratch);
/* -1 if the key is absent. */
int64_t key_map_get(const struct key_map *map, struct bytes key);
