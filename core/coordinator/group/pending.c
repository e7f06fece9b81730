/* Offsets that wait for their transaction's marker. Each is in two lists: that of its producer,
 * which a marker empties, and that of its partition in its group. No list is left empty. */
#include "base/probe.h"
#include "coordinator/group/group.h"

struct pending_offset {
    struct list_link producer_link, partition_link;
    struct group *group;
    int64_t producer_id;
    struct committed *committed;
};

static void index_add(struct map *index, struct bytes key, struct list_link *link) {
    struct list *list = map_get(index, key);
    if (list == NULL) {
        list = MEMORY_NEW(index->env, struct list);
        map_put(index, key, list);
    }
    list_push(list, link);
}

static void index_remove(struct map *index, struct bytes key, struct list_link *link) {
    const struct list *list = link->list;
    list_remove(link);
    if (list->count == 0) memory_free(index->env, map_remove(index, key));
}

/* Frees all but the offset itself. */
static struct committed *pending_take(struct pending_offset *pending) {
    struct group *group = pending->group;
    struct committed *committed = pending->committed;
    index_remove(&group->groups->pending_by_producer, BYTES_OF(pending->producer_id),
                 &pending->producer_link);
    index_remove(&group->pending, offset_key(group, committed->topic, committed->partition),
                 &pending->partition_link);
    memory_free(group->env, pending);
    return committed;
}

/* A producer that commits a partition twice has two entries, which its marker applies in order. */
void pending_replay(struct group *group, int64_t producer_id, struct committed *committed) {
    struct pending_offset *pending = MEMORY_NEW(group->env, struct pending_offset);
    *pending =
        (struct pending_offset){.group = group, .producer_id = producer_id, .committed = committed};
    index_add(&group->groups->pending_by_producer, BYTES_OF(producer_id), &pending->producer_link);
    index_add(&group->pending, offset_key(group, committed->topic, committed->partition),
              &pending->partition_link);
}

void pending_replay_marker(void *state, struct txn_marker marker) {
    struct groups *groups = state;
    const struct list *list = map_get(&groups->pending_by_producer, BYTES_OF(marker.producer_id));
    if (list == NULL) return;
    if (shard_check(groups->shard) != KAFKA_NONE) PROBE(groups->env, "txn-offsets-loaded");
    LIST_FOR_EACH (struct pending_offset, pending, list, producer_link) {
        struct group *group = pending->group;
        struct committed *committed = pending_take(pending);
        if (marker.commits) {
            offsets_put(group, committed);
        } else {
            memory_free(groups->env, committed);
        }
    }
}

static const struct list *partition_list(const struct group *group, struct bytes topic,
                                         int32_t partition) {
    if (map_count(&group->pending) == 0) return NULL;
    return map_get(&group->pending, offset_key(group, topic, partition));
}

static const struct committed *first_of(const struct list *list) {
    return LIST_FIRST(list, struct pending_offset, partition_link)->committed;
}

const struct committed *pending_find(const struct group *group, struct bytes topic,
                                     int32_t partition) {
    const struct list *list = partition_list(group, topic, partition);
    return list != NULL ? first_of(list) : NULL;
}

static void forget_all_in(struct env *env, const struct list *list) {
    LIST_FOR_EACH (struct pending_offset, pending, list, partition_link)
        memory_free(env, pending_take(pending));
}

void pending_forget(struct group *group, struct bytes topic, int32_t partition) {
    const struct list *list = partition_list(group, topic, partition);
    if (list != NULL) forget_all_in(group->env, list);
}

void pending_free(struct group *group) {
    MAP_FOR_EACH (const struct list, list, &group->pending) forget_all_in(group->env, list);
    map_free(&group->pending);
}

enum kafka_error pending_delete(struct group *group) {
    MAP_FOR_EACH (const struct list, list, &group->pending) {
        enum kafka_error error = offset_remove(group, first_of(list));
        if (error != KAFKA_NONE) return error;
    }
    return shard_write(group->groups->shard);
}
