#include "coordinator/group/census.h"

#include "coordinator/group/group.h"

enum { CENSUS_SLICE = 256 }; /* Groups and offsets between two yields. */

struct shard_name {
    int32_t index, leader_epoch;
};

static const struct groups *census_find(const struct coordinator *coordinator,
                                        struct shard_name name) {
    const struct shard *shard = map_get(&coordinator->shards, BYTES_OF(name.index));
    bool is_serving = shard != NULL && shard->leader_epoch == name.leader_epoch &&
                      shard_check(shard) == KAFKA_NONE;
    return is_serving ? shard->state : NULL;
}

static void census_visit(const struct census *census, const struct group *group) {
    census->on_group(census->context, group->id, group_state_name(group));
    MAP_FOR_EACH (const struct committed, committed, &group->offsets) {
        const struct image_topic *topic = offset_topic(groups_image(group->groups), committed);
        if (image_partition(topic, committed->partition) != NULL && committed->value.offset >= 0)
            census->on_offset(census->context, topic, committed->partition,
                              committed->value.offset);
    }
}

static void census_walk(struct task *task, const struct coordinator *coordinator,
                        struct shard_name name, const struct census *census) {
    struct map_walk walk = {0};
    const struct groups *groups = census_find(coordinator, name);
    size_t steps = 0;
    for (const struct group *group;
         groups != NULL && (group = map_walk_next(&groups->by_id, &walk)) != NULL;) {
        census_visit(census, group);
        steps += 1 + map_count(&group->offsets);
        if (steps < CENSUS_SLICE) continue;
        steps = 0;
        map_walk_pause(task->env, &walk);
        task_yield(task);
        groups = census_find(coordinator, name);
    }
    map_walk_free(task->env, &walk);
}

void groups_take_census(struct task *task, const struct coordinator *coordinator,
                        const struct census *census) {
    ARRAY(struct shard_name) names = {0};
    MAP_FOR_EACH (const struct shard, shard, &coordinator->shards)
        *ARRAY_PUSH(task->env, names) =
            (struct shard_name){shard->partition->key.index, shard->leader_epoch};
    FOR_EACH (name, names) {
        census_walk(task, coordinator, *name, census);
        task_yield(task);
    }
    ARRAY_FREE(task->env, names);
}
