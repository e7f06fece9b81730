#include "base/map.h"

#define XXH_INLINE_ALL /* Keys are short, so a call would cost as much as the hash. */
#include <xxhash.h>

enum { BUCKETS_MIN = 8 };

static uint64_t map_hash(const struct map *map, struct bytes key) {
    return XXH3_64bits_withSeed(key.data, key.size, map->secret);
}

/* Where the key's entry is linked, or would be. */
static struct map_entry **map_locate(const struct map *map, struct bytes key, uint64_t hash) {
    struct map_entry **at = &map->buckets[hash & (map->bucket_count - 1)];
    while (*at != NULL &&
           ((*at)->hash != hash || !bytes_equal(key, bytes_make((*at)->key, (*at)->key_size))))
        at = &(*at)->chain;
    return at;
}

static void map_grow(struct map *map) {
    if (map->bucket_count == 0) map->secret = map->env->io->random(map->env->io);
    map->bucket_count = MAX(2 * map->bucket_count, BUCKETS_MIN);
    memory_free(map->env, map->buckets);
    map->buckets = memory_zeroed(map->env, map->bucket_count * sizeof(struct map_entry *));
    LIST_FOR_EACH (struct map_entry, entry, &map->entries, link) {
        struct map_entry **bucket = &map->buckets[entry->hash & (map->bucket_count - 1)];
        entry->chain = *bucket;
        *bucket = entry;
    }
}

void *map_get(const struct map *map, struct bytes key) {
    if (map_count(map) == 0) return NULL;
    const struct map_entry *entry = *map_locate(map, key, map_hash(map, key));
    return entry != NULL ? entry->value : NULL;
}

void *map_put(struct map *map, struct bytes key, void *value) {
    assert(value != NULL);
    if (2 * map_count(map) >= map->bucket_count) map_grow(map);
    uint64_t hash = map_hash(map, key);
    struct map_entry **at = map_locate(map, key, hash);
    if (*at == NULL) {
        *at = memory_zeroed(map->env, sizeof **at + key.size);
        (*at)->hash = hash;
        (*at)->serial = ++map->last_serial;
        (*at)->key_size = key.size;
        if (key.size > 0) memcpy((*at)->key, key.data, key.size);
        list_push(&map->entries, &(*at)->link);
    }
    void *previous = (*at)->value;
    (*at)->value = value;
    return previous;
}

void *map_remove(struct map *map, struct bytes key) {
    if (map_count(map) == 0) return NULL;
    struct map_entry **at = map_locate(map, key, map_hash(map, key));
    struct map_entry *entry = *at;
    if (entry == NULL) return NULL;
    void *value = entry->value;
    *at = entry->chain;
    list_remove(&entry->link);
    memory_free(map->env, entry);
    return value;
}

void map_free(struct map *map) {
    LIST_FOR_EACH (struct map_entry, entry, &map->entries, link) memory_free(map->env, entry);
    memory_free(map->env, map->buckets);
    *map = (struct map){.env = map->env};
}

static const struct map_entry *entry_of(struct list_link *link) {
    return LIST_ELEMENT(link, struct map_entry, link);
}

/* The entry at which the walk paused or, if that has gone, the first that came after it. */
static const struct map_entry *map_walk_find(const struct map *map, const struct map_walk *walk) {
    if (map_count(map) == 0) return NULL;
    struct bytes key = bytes_make(walk->key, walk->key_size);
    const struct map_entry *entry = *map_locate(map, key, map_hash(map, key));
    if (entry != NULL && entry->serial == walk->serial) return entry;
    entry = entry_of(map->entries.first);
    while (entry != NULL && entry->serial < walk->serial) entry = entry_of(entry->link.next);
    return entry;
}

void *map_walk_next(const struct map *map, struct map_walk *walk) {
    const struct map_entry *entry = walk->has_begun ? walk->next : entry_of(map->entries.first);
    if (walk->is_paused) {
        entry = map_walk_find(map, walk);
        map_walk_free(map->env, walk);
    }
    *walk = (struct map_walk){entry != NULL ? entry_of(entry->link.next) : NULL, true};
    return entry != NULL ? entry->value : NULL;
}

void map_walk_pause(struct env *env, struct map_walk *walk) {
    const struct map_entry *entry = walk->next;
    if (entry == NULL) return;
    uint8_t *key = memcpy(memory_zeroed(env, entry->key_size), entry->key, entry->key_size);
    *walk = (struct map_walk){NULL, true, true, entry->serial, key, entry->key_size};
}

void map_walk_free(struct env *env, struct map_walk *walk) {
    memory_free(env, walk->key);
    *walk = (struct map_walk){0};
}
