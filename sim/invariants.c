#include "sim/invariants.h"

void invariants_init(struct invariants *invariants, struct env *env, struct verdict *verdict) {
    *invariants = (struct invariants){.env = env, .verdict = verdict, .leaders.env = env};
}

void invariants_free(struct invariants *invariants) {
    MAP_FOR_EACH (int32_t, leader, &invariants->leaders) memory_free(invariants->env, leader);
    map_free(&invariants->leaders);
    ARRAY_FREE(invariants->env, invariants->metadata);
}

static void invariants_forget_oldest_leader(struct invariants *invariants) {
    const struct map_entry *oldest =
        LIST_FIRST(&invariants->leaders.entries, struct map_entry, link);
    memory_free(invariants->env,
                map_remove(&invariants->leaders, bytes_make(oldest->key, oldest->key_size)));
}

void invariants_on_leader(struct invariants *invariants, const char *topic, struct uuid topic_id,
                          int32_t partition, int32_t epoch, int32_t node_id) {
    struct {
        struct uuid topic_id;
        int32_t partition, epoch;
    } key = {topic_id, partition, epoch};
    if (map_count(&invariants->leaders) > INVARIANTS_KEPT_MAX)
        invariants_forget_oldest_leader(invariants);
    int32_t *leader = map_get(&invariants->leaders, BYTES_OF(key));
    if (leader == NULL) {
        leader = MEMORY_NEW(invariants->env, int32_t);
        *leader = node_id;
        map_put(&invariants->leaders, BYTES_OF(key), leader);
    }
    if (*leader != node_id)
        verdict_fail(invariants->verdict, "two-leaders",
                     "nodes %d and %d both led %s-%d in epoch %d", *leader, node_id, topic,
                     partition, epoch);
}

static bool digest_agrees(uint64_t *known, uint64_t seen) {
    if (*known == 0) *known = seen;
    return seen == 0 || seen == *known;
}

bool invariants_on_metadata(struct invariants *invariants, int64_t offset,
                            struct metadata_digests digests, int32_t node_id) {
    assert(offset >= 0);
    if (invariants->metadata.count >= 2 * INVARIANTS_KEPT_MAX) {
        ARRAY_REMOVE(invariants->metadata, 0, INVARIANTS_KEPT_MAX);
        invariants->metadata_start += INVARIANTS_KEPT_MAX;
    }
    if (offset < invariants->metadata_start) return false;
    bool is_newest = invariants_metadata_end(invariants) <= offset;
    while (invariants_metadata_end(invariants) <= offset)
        *ARRAY_PUSH(invariants->env, invariants->metadata) = (struct metadata_digests){0};

    struct metadata_digests *known =
        &invariants->metadata.items[offset - invariants->metadata_start];
    /* An offset that the first node to pass it skipped held a control record. */
    if ((!is_newest && known->record == 0) || !digest_agrees(&known->record, digests.record))
        verdict_fail(invariants->verdict, "metadata-differs",
                     "node %d committed another metadata record at offset %" PRId64
                     " than a node before it",
                     node_id, offset);
    if (!digest_agrees(&known->image, digests.image))
        verdict_fail(invariants->verdict, "metadata-differs",
                     "node %d has another image at metadata offset %" PRId64
                     " than a node before it",
                     node_id, offset);
    return is_newest;
}
