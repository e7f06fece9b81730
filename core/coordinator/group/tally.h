/* tally.h: how often each key has been added. It is a map whose values are struct tally_entry. */
#pragma once

#include "base/map.h"

struct tally_entry {
    struct bytes key;
    size_t count; /* Above 0. */
};

/* Adds one or takes one away, and says whether that made the key appear or disappear. Only what
 * was added may be taken. */
bool tally_change(struct map *tally, struct bytes key, bool add);

static inline bool tally_add(struct map *tally, struct bytes key) {
    return tally_change(tally, key, true);
}

size_t tally_count(const struct map *tally, struct bytes key);
/* The key with the highest count, the first added among equals; or null. */
struct bytes tally_winner(const struct map *tally);
/* The map can be used again. */
void tally_free(struct map *tally);
