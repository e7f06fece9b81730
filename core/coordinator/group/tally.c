#include "coordinator/group/tally.h"

bool tally_change(struct map *tally, struct bytes key, bool add) {
    struct tally_entry *entry = map_get(tally, key);
    if (!add) {
        assert(entry != NULL);
        if (--entry->count > 0) return false;
        memory_free(tally->env, map_remove(tally, key));
        return true;
    }
    if (entry == NULL) {
        entry = memory_zeroed(tally->env, sizeof *entry + key.size);
        if (key.size > 0) memcpy(entry + 1, key.data, key.size);
        entry->key = bytes_make(entry + 1, key.size);
        map_put(tally, key, entry);
    }
    return entry->count++ == 0;
}

size_t tally_count(const struct map *tally, struct bytes key) {
    const struct tally_entry *entry = map_get(tally, key);
    return entry != NULL ? entry->count : 0;
}

struct bytes tally_winner(const struct map *tally) {
    struct tally_entry best = {0};
    MAP_FOR_EACH (const struct tally_entry, entry, tally)
        if (entry->count > best.count) best = *entry;
    return best.key;
}

void tally_free(struct map *tally) {
    MAP_FOR_EACH (struct tally_entry, entry, tally) memory_free(tally->env, entry);
    map_free(tally);
}
