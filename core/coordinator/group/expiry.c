/* Removes offsets that have expired (KIP-211) or lost their topic, and groups left with nothing.
 *
 * An offset's topic was in its coordinator's image before the record that deposed that coordinator.
 * So if a later one lacks the topic, it is because of a deletion and never because it lags. */
#include "base/probe.h"
#include "coordinator/group/group.h"

enum { MINUTE_MS = 60 * 1000, OFFSETS_PER_SLICE = 2000 };

static bool offset_has_expired(const struct group *group, const struct committed *committed,
                               int64_t now_ms) {
    const struct offset_commit_value *value = &committed->value;
    if (value->expire_timestamp != -1) return now_ms >= value->expire_timestamp;
    /* A group that ran for long without committing still gets the whole period to come back. */
    int64_t since_ms = group_is_empty(group) ? MAX(value->commit_timestamp, group->changed_ms)
                                             : value->commit_timestamp;
    return now_ms >=
           saturating_add(since_ms, group->groups->config->offsets_retention_minutes * MINUTE_MS);
}

static bool group_is_rebalancing(const struct group *group) {
    return group->type == GROUP_CLASSIC
               ? group->classic.state == CLASSIC_JOINING || group->classic.state == CLASSIC_SYNCING
               : map_count(&group->consumer.patterns) > map_count(&group->consumer.matches);
}

static void group_sweep(struct group *group, bool expire) {
    const struct image *image = groups_image(group->groups);
    struct map subscribed = {.env = group->env};
    expire = expire && !group_is_rebalancing(group) && group_tally_topics(group, &subscribed);
    int64_t now_ms = env_wall_ms(group->env);
    size_t count = map_count(&group->offsets);
    MAP_FOR_EACH (const struct committed, committed, &group->offsets) {
        if (pending_find(group, committed->topic, committed->partition) != NULL) continue;
        bool is_due = offset_topic(image, committed) == NULL ||
                      (expire && tally_count(&subscribed, committed->topic) == 0 &&
                       offset_has_expired(group, committed, now_ms));
        if (is_due && offset_remove(group, committed) != KAFKA_NONE) break;
    }
    tally_free(&subscribed);
    shard_write(group->groups->shard);
    if (map_count(&group->offsets) < count) {
        PROBE(group->env, "offsets-swept");
        log_info(group->env, "Group %.*s loses %zu offsets that have expired or lost their topic",
                 ID_ARG(group->id), count - map_count(&group->offsets));
    }

    if (expire && group_is_empty(group) && !group_has_offsets(group) &&
        map_count(&group->classic.pending) == 0) {
        log_info(group->env, "Group %.*s is removed: it has neither members nor offsets",
                 ID_ARG(group->id));
        PROBE(group->env, "empty-group-removed");
        group_delete(group);
    }
}

static void sweep_once(struct task *task, struct groups *groups, bool expire) {
    struct arena arena = {.env = groups->env};
    struct bytes_array ids = {0};
    ARENA_RESERVE(&arena, ids, map_count(&groups->by_id));
    MAP_FOR_EACH (const struct group, group, &groups->by_id)
        ids.items[ids.count++] = arena_copy(&arena, group->id);

    size_t work = 0;
    FOR_EACH (id, ids) {
        if (shard_check(groups->shard) != KAFKA_NONE || !shard_can_commit(groups->shard)) break;
        struct group *group = groups_find(groups, *id);
        if (group == NULL) continue;
        work += 1 + map_count(&group->offsets);
        group_sweep(group, expire && !foreign_exists(groups, *id));
        if (work < OFFSETS_PER_SLICE) continue;
        work = 0;
        task_yield(task);
    }
    arena_free(&arena);
}

static void sweep_run(struct task *task, void *argument) {
    struct groups *groups = argument;
    while (groups->sweep_is_due && !task_is_cancelled(task)) {
        bool expire = groups->expiry_is_due;
        groups->sweep_is_due = groups->expiry_is_due = false;
        sweep_once(task, groups, expire);
    }
    groups->is_sweeping = false;
}

void expiry_request_sweep(struct groups *groups) {
    if (map_count(&groups->by_id) == 0 || shard_check(groups->shard) != KAFKA_NONE) return;
    groups->sweep_is_due = true;
    if (!groups->is_sweeping) task_spawn(groups->env, &groups->shard->tasks, sweep_run, groups);
    groups->is_sweeping = true;
}

static void sweep_on_timer(struct timer *timer) {
    struct groups *groups = CONTAINER_OF(timer, struct groups, expiry_timer);
    groups->expiry_is_due = map_count(&groups->by_id) > 0;
    expiry_start(groups);
}

void expiry_start(struct groups *groups) {
    timer_start(groups->env, &groups->expiry_timer,
                groups->config->offsets_retention_check_interval_ms, sweep_on_timer);
    expiry_request_sweep(groups);
}
