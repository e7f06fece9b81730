/* map.h: a hash table from bytes to pointers. It copies its keys, hashes them with a secret so that
 * a client cannot aim at one bucket, and iterates in order of insertion so that runs replay.
 * `struct map map = {.env = env}` is an empty one. Once it holds something it must not be moved. */
#pragma once

#include "base/env.h"

struct map_entry {
    struct list_link link;
    struct map_entry *chain;
    uint64_t hash;
    void *value;
    size_t key_size;
    uint8_t key[];
};

struct map {
    struct env *env;
    struct list entries;
    struct map_entry **buckets;
    size_t bucket_count;
    uint64_t secret;
};

/* Each gives the value that the key had before, or NULL. Values are never NULL. */
void *map_get(const struct map *map, struct bytes key);
void *map_put(struct map *map, struct bytes key, void *value);
void *map_remove(struct map *map, struct bytes key);

static inline size_t map_count(const struct map *map) {
    return map->entries.count;
}

/* Frees the keys, not the values. The map can be used again. */
void map_free(struct map *map);

/* For MAP_FOR_EACH, whose cursor is a link that has to be declared with the values' type. */
static inline void *map_cursor_value(const void *cursor) {
    return LIST_ELEMENT((struct list_link *)cursor, struct map_entry, link)->value;
}

static inline void *map_cursor_next(const void *cursor) {
    return ((const struct list_link *)cursor)->next;
}

/* `value` is a `type *`. The body may remove that entry, but no other. */
#define MAP_FOR_EACH(type, value, map)                                                             \
    for (__typeof__(type) *value##_at = (void *)(map)->entries.first, *value;                      \
         value##_at != NULL && ((value) = map_cursor_value(value##_at),                            \
                               value##_at = map_cursor_next(value##_at), true);)
