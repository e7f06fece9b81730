#include "coordinator/group/partition_set.h"

#include "base/sort.h"

static int key_compare(const void *left, const void *right) {
    const struct partition_key *a = left, *b = right;
    int order = memcmp(&a->topic_id, &b->topic_id, sizeof a->topic_id);
    return order != 0 ? order : (a->index > b->index) - (a->index < b->index);
}

void partition_set_add(struct arena *arena, struct partition_set *set, struct uuid topic_id,
                       const struct int32_array *indexes) {
    FOR_EACH (index, *indexes) *ARENA_PUSH(arena, *set) = (struct partition_key){topic_id, *index};
}

void partition_set_sort(struct partition_set *set) {
    ARRAY_SORT_UNIQUE(*set, key_compare);
}

bool partition_set_has(const struct partition_set *set, struct partition_key key) {
    return ARRAY_HAS(*set, &key, key_compare);
}

bool partition_set_equal(const struct partition_set *a, const struct partition_set *b) {
    return bytes_equal(bytes_make(a->items, a->count * sizeof *a->items),
                       bytes_make(b->items, b->count * sizeof *b->items));
}

size_t partition_set_count_shared(const struct partition_set *a, const struct partition_set *b) {
    size_t count = 0;
    FOR_EACH (key, *a) count += partition_set_has(b, *key);
    return count;
}

struct partition_run_array partition_set_runs(struct arena *arena,
                                              const struct partition_set *set) {
    struct partition_run_array runs = {0};
    struct partition_run *run = NULL;
    FOR_EACH (key, *set) {
        if (run == NULL || !uuid_equal(run->topic_id, key->topic_id)) {
            run = ARENA_PUSH(arena, runs);
            run->topic_id = key->topic_id;
        }
        *ARENA_PUSH(arena, run->indexes) = key->index;
    }
    return runs;
}

void partition_set_keep(struct env *env, struct partition_set *kept,
                        const struct partition_set *set) {
    ARRAY_FREE(env, *kept);
    if (set->count == 0) return;
    size_t size = set->count * sizeof *set->items;
    kept->items = memcpy(memory_resize(env, NULL, size), set->items, size);
    kept->count = kept->capacity = set->count;
}
