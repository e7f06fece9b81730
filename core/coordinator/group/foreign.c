#include "coordinator/group/foreign.h"

#include "coordinator/group/group.h"

/* Their record types, in the order in which Kafka must meet their tombstones: the members' current
 * and target assignments, the members, what belongs to the whole group, and last its epoch. */
static const int16_t types[] = {14, 22, 13, 21, 10, 19, 12, 20, 9, 15, 18, 23, 11, 17};

struct foreign_group {
    struct map keys; /* Of its records. The values are the group. */
};

static bool is_foreign(int16_t type) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i] == type) return true;
    return false;
}

static void foreign_group_free(struct env *env, struct foreign_group *group) {
    map_free(&group->keys);
    memory_free(env, group);
}

void foreign_replay(struct groups *groups, const struct record *record) {
    struct reader key = reader_make(record->key);
    int16_t type = read_int16(&key);
    struct bytes id = read_bytes(&key, (uint16_t)read_int16(&key));
    if (key.failed || !is_foreign(type)) return;

    struct foreign_group *group = map_get(&groups->foreign, id);
    if (record->value.data == NULL) {
        if (group != NULL && map_remove(&group->keys, record->key) != NULL &&
            map_count(&group->keys) == 0)
            foreign_group_free(groups->env, map_remove(&groups->foreign, id));
        return;
    }
    if (group == NULL) {
        group = MEMORY_NEW(groups->env, struct foreign_group);
        group->keys.env = groups->env;
        map_put(&groups->foreign, id, group);
    }
    map_put(&group->keys, record->key, group);
}

/* Kafka leaves some records behind when it deletes a group, so only the epoch's tells. */
bool foreign_exists(const struct groups *groups, struct bytes group_id) {
    enum { SHARE_EPOCH = 11, STREAMS_EPOCH = 17 };
    const struct foreign_group *group = map_get(&groups->foreign, group_id);
    if (group == NULL) return false;
    LIST_FOR_EACH (struct map_entry, entry, &group->keys.entries, link)
        if (load_u16(entry->key) == SHARE_EPOCH || load_u16(entry->key) == STREAMS_EPOCH)
            return true;
    return false;
}

enum kafka_error foreign_check_id(const struct groups *groups, struct call *call,
                                  enum kafka_error error) {
    if (!foreign_exists(groups, call->key)) return KAFKA_NONE;
    log_warn(groups->env,
             "Group %.*s is a share or streams group from Apache Kafka, so %s cannot join it. Use "
             "another id, or delete the group, and its offsets, with kafka-consumer-groups.",
             ID_ARG(call->key), call->request->peer->text);
    return call_error(call, error, "The id belongs to a share or streams group.");
}

enum kafka_error foreign_delete(struct groups *groups, struct bytes group_id) {
    const struct foreign_group *group = map_get(&groups->foreign, group_id);
    if (group == NULL) return KAFKA_NONE;
    struct arena arena = {.env = groups->env};
    struct bytes_array keys = {0}; /* Copies, since each write takes keys out of the map. */
    for (size_t i = 0; i < COUNT_OF(types); i++)
        LIST_FOR_EACH (struct map_entry, entry, &group->keys.entries, link)
            if (load_u16(entry->key) == types[i])
                *ARENA_PUSH(&arena, keys) =
                    arena_copy(&arena, bytes_make(entry->key, entry->key_size));

    enum kafka_error error = KAFKA_NONE;
    for (size_t i = 0; i < keys.count && error == KAFKA_NONE; i++) {
        shard_add(groups->shard, keys.items[i], NULL_BYTES);
        error = shard_write_if_large(groups->shard);
    }
    arena_free(&arena);
    return error != KAFKA_NONE ? error : shard_write(groups->shard);
}

void foreign_free(struct groups *groups) {
    MAP_FOR_EACH (struct foreign_group, group, &groups->foreign)
        foreign_group_free(groups->env, group);
    map_free(&groups->foreign);
}
