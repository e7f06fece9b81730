/* map.h: a hash table from bytes to pointers. It copies its keys, hashes them with a secret so that
 * a client cannot aim at one bucket, and iterates in order of insertion so that runs replay.
 * `struct map map = {.env = env}` is an empty one. Once it holds something it must not be moved. */
#pragma once

#include "base/env.h"

struct map_entry {
    struct list_link link;
    struct map_entry *chain;
    uint64_t hash;
    uint64_t serial; /* Rises in order of insertion. */
    void *value;
    size_t key_size;
    uint8_t key[];
};

struct map {
    struct env *env;
    struct list entries;
    struct map_entry **buckets;
    size_t bucket_count;
    uint64_t secret, last_serial;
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

/* For a walk that waits between its steps. It meets each entry that stays in the map exactly once,
 * whatever comes and goes meanwhile. Zeroed memory stands at the start. */
struct map_walk {
    const struct map_entry *next;
    bool has_begun, is_paused;
    uint64_t serial; /* Of `next`, while it is paused. */
    uint8_t *key;
    size_t key_size;
};

/* The next value, or NULL at the end. */
void *map_walk_next(const struct map *map, struct map_walk *walk);
/* Before the map may change. A walk that is not taken up again then needs map_walk_free. */
void map_walk_pause(struct env *env, struct map_walk *walk);
void map_walk_free(struct env *env, struct map_walk *walk);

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
