#include "log/key_map.h"

#include <xxhash.h>

enum { CAPACITY_FIRST = 1024, GROWTH_FACTOR = 2, LOAD_MAX_PERCENT = 90 };

/* In 32-bit words, so that it needs no padding. */
struct key_slot {
    uint32_t hash[4];
    uint32_t place; /* One more than the distance from first_offset, or 0 if the slot is free. */
};
static_assert(sizeof(struct key_slot) == KEY_MAP_SLOT_SIZE, "the manual gives this size");

struct key_map key_map_make(struct env *env, size_t size_max) {
    assert(size_max >= KEY_MAP_SIZE_MIN);
    struct key_map map = {.capacity_max = MIN(size_max / KEY_MAP_SLOT_SIZE, (size_t)UINT32_MAX)};
    for (size_t at = 0; at < sizeof map.secret; at += sizeof(uint64_t))
        store_u64(map.secret + at, env->io->random(env->io));
    return map;
}

size_t key_map_size_for(int64_t key_count) {
    /* Allows for the load, and for the eighth that the last table does not get. */
    enum { SIZE_PER_KEY = 26 };
    return KEY_MAP_SIZE_MIN + (size_t)MIN(MAX(key_count, 0), UINT32_MAX) * SIZE_PER_KEY;
}

void key_map_free(struct key_map *map, struct io_scratch *scratch) {
    if (map->slots != NULL) scratch->free(scratch, map->slots);
    map->slots = NULL;
    map->count = map->capacity = 0;
}

static struct key_slot slot_make(const struct key_map *map, struct bytes key) {
    XXH128_hash_t hash =
        XXH3_128bits_withSecret(key.data, key.size, map->secret, sizeof map->secret);
    return (struct key_slot){.hash = {(uint32_t)hash.low64, (uint32_t)(hash.low64 >> 32),
                                      (uint32_t)hash.high64, (uint32_t)(hash.high64 >> 32)}};
}

/* The slot with this hash, or the free one where it belongs. One is always free. */
static struct key_slot *key_map_probe(const struct key_map *map, const struct key_slot *wanted) {
    size_t at = (size_t)((uint64_t)wanted->hash[0] * map->capacity >> 32);
    while (map->slots[at].place != 0 &&
           memcmp(map->slots[at].hash, wanted->hash, sizeof wanted->hash) != 0)
        if (++at == map->capacity) at = 0;
    return &map->slots[at];
}

/* The last table but one is at most an eighth of the limit, which leaves the rest to the last. */
static size_t key_map_next_capacity(const struct key_map *map) {
    size_t capacity = MAX(map->capacity * GROWTH_FACTOR, (size_t)CAPACITY_FIRST);
    return capacity <= map->capacity_max / 8 ? capacity : map->capacity_max - map->capacity;
}

static bool key_map_grow(struct key_map *map, struct io_scratch *scratch) {
    size_t capacity = key_map_next_capacity(map);
    if (capacity <= map->capacity) return false;
    struct key_map old = *map;
    map->capacity = capacity;
    map->slots = scratch->allocate(scratch, capacity * sizeof *map->slots);
    memset(map->slots, 0, capacity * sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].place != 0) *key_map_probe(map, &old.slots[i]) = old.slots[i];
    key_map_free(&old, scratch);
    return true;
}

bool key_map_put(struct key_map *map, struct bytes key, int64_t offset,
                 struct io_scratch *scratch) {
    if (map->count == 0) map->first_offset = offset;
    if (offset < map->first_offset || offset - map->first_offset >= UINT32_MAX) return false;
    struct key_slot entry = slot_make(map, key);
    entry.place = (uint32_t)(offset - map->first_offset + 1);

    struct key_slot *slot = map->count > 0 ? key_map_probe(map, &entry) : NULL;
    if (slot == NULL || slot->place == 0) {
        if (map->count >= map->capacity * LOAD_MAX_PERCENT / 100 && !key_map_grow(map, scratch))
            return false;
        slot = key_map_probe(map, &entry);
        map->count++;
    }
    *slot = entry;
    return true;
}

int64_t key_map_get(const struct key_map *map, struct bytes key) {
    if (map->count == 0) return -1;
    struct key_slot wanted = slot_make(map, key);
    const struct key_slot *slot = key_map_probe(map, &wanted);
    return slot->place != 0 ? map->first_offset + (slot->place - 1) : -1;
}
