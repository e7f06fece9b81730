/* The target assignment: when it is out of date, and putting the question to an assignor. */
#include "base/sort.h"
#include "coordinator/group/assignor.h"
#include "coordinator/group/group.h"
#include "coordinator/names.h"

#include <xxhash.h>

/* Pairs of a member and a topic that it reads. This bounds the time that one target takes. */
enum { SUBSCRIPTIONS_MAX = 4000000 };

const char *const assignor_names[ASSIGNOR_COUNT] = {
    [ASSIGNOR_UNIFORM] = "uniform", [ASSIGNOR_RANGE] = "range"};

bool assignor_find(const struct config *config, struct bytes name, enum assignor *assignor) {
    for (enum assignor each = 0; each < ASSIGNOR_COUNT; each++) {
        if ((config->group_consumer_assignors >> each & 1) == 0 ||
            !bytes_equal_string(name, assignor_names[each]))
            continue;
        *assignor = each;
        return true;
    }
    return false;
}

enum assignor consumer_assignor(const struct group *group) {
    const struct config *config = group->groups->config;
    enum assignor assignor = config->group_consumer_default_assignor;
    assignor_find(config, tally_winner(&group->consumer.assignors), &assignor);
    return assignor;
}

/* Not Kafka's hash, so a group rebalances once when it moves between the two. */
static int64_t group_hash_topics(const struct group *group) {
    struct map names = {.env = group->env};
    consumer_tally_topics(group, &names);
    uint64_t hash = 0;
    MAP_FOR_EACH (const struct tally_entry, name, &names) {
        const struct image_topic *topic =
            image_topic_by_name(groups_image(group->groups), name->key);
        if (topic != NULL)
            hash += XXH3_64bits_withSeed(&topic->id, sizeof topic->id, topic->partitions.count);
    }
    tally_free(&names);
    return (int64_t)hash;
}

struct seat {
    const struct consumer_member *member;
    struct partition_set target;
};

struct plan {
    const struct group *group;
    struct arena arena;
    ARRAY(struct seat) seats; /* The assignor's members. */
    struct assignor_topic_array topics;
    struct map topics_by_id;
    size_t subscription_count;
};

/* By instance id first, so that under `range` a restart does not move a static member's stretch. */
static int seat_compare(const void *left, const void *right) {
    const struct consumer_member *a = ((const struct seat *)left)->member;
    const struct consumer_member *b = ((const struct seat *)right)->member;
    struct bytes a_instance = a->profile.instance_id, b_instance = b->profile.instance_id;
    int order = (a_instance.data == NULL) - (b_instance.data == NULL);
    if (order == 0) order = name_compare(a_instance, b_instance);
    return order != 0 ? order : name_compare(a->id, b->id);
}

static void plan_subscribe(struct plan *plan, int32_t seat, const struct bytes_array *names) {
    plan->subscription_count += names->count;
    if (plan->subscription_count > SUBSCRIPTIONS_MAX) return;
    FOR_EACH (name, *names) {
        const struct image_topic *known =
            image_topic_by_name(groups_image(plan->group->groups), *name);
        if (known == NULL) continue;
        struct assignor_topic *topic = map_get(&plan->topics_by_id, BYTES_OF(known->id));
        if (topic == NULL) {
            topic = ARENA_NEW(&plan->arena, struct assignor_topic);
            topic->id = known->id;
            ARENA_RESERVE(&plan->arena, topic->owners, known->partitions.count);
            while (topic->owners.count < known->partitions.count)
                topic->owners.items[topic->owners.count++] = NO_OWNER;
            map_put(&plan->topics_by_id, BYTES_OF(known->id), topic);
        }
        if (topic->subscribers.count == 0 || ARRAY_LAST(topic->subscribers) != seat)
            *ARENA_PUSH(&plan->arena, topic->subscribers) = seat;
    }
}

static void plan_add_member(struct plan *plan, int32_t seat) {
    const struct consumer_member *member = plan->seats.items[seat].member;
    const struct matches *matches =
        map_get(&plan->group->consumer.matches, member->profile.subscribed_topic_regex);
    plan_subscribe(plan, seat, &member->profile.subscribed_topic_names);
    if (matches != NULL) plan_subscribe(plan, seat, &matches->topics);
    FOR_EACH (key, member->target) {
        struct assignor_topic *topic = map_get(&plan->topics_by_id, BYTES_OF(key->topic_id));
        if (topic != NULL && ARRAY_LAST(topic->subscribers) == seat &&
            (size_t)key->index < topic->owners.count)
            topic->owners.items[key->index] = seat;
    }
}

static bool plan_make(struct plan *plan) {
    const struct map *members = &plan->group->consumer.members;
    ARENA_RESERVE(&plan->arena, plan->seats, map_count(members));
    MAP_FOR_EACH (const struct consumer_member, member, members)
        plan->seats.items[plan->seats.count++].member = member;
    ARRAY_SORT(plan->seats, seat_compare);
    for (size_t i = 0; i < plan->seats.count; i++) plan_add_member(plan, (int32_t)i);
    if (plan->subscription_count > SUBSCRIPTIONS_MAX) return false;
    MAP_FOR_EACH (const struct assignor_topic, topic, &plan->topics_by_id)
        *ARENA_PUSH(&plan->arena, plan->topics) = *topic;

    if (consumer_assignor(plan->group) == ASSIGNOR_RANGE) {
        assign_range(&plan->topics);
    } else {
        assign_uniform(&plan->topics, plan->seats.count, &plan->arena);
    }
    FOR_EACH (topic, plan->topics) {
        for (size_t i = 0; i < topic->owners.count; i++) {
            struct partition_set *target = &plan->seats.items[topic->owners.items[i]].target;
            *ARENA_PUSH(&plan->arena, *target) = (struct partition_key){topic->id, (int32_t)i};
        }
    }
    return true;
}

/* The epoch comes last. If only some batches survive, nobody acts on them before the next target.
 */
static enum kafka_error plan_write(struct plan *plan) {
    const struct group *group = plan->group;
    FOR_EACH (seat, plan->seats) {
        partition_set_sort(&seat->target);
        if (partition_set_equal(&seat->target, &seat->member->target)) continue;
        consumer_add_target(group, seat->member->id, &seat->target);
        enum kafka_error error = shard_write_if_large(group->groups->shard);
        if (error != KAFKA_NONE) return error;
    }
    int32_t epoch = group->consumer.epoch;
    int64_t hash = group_hash_topics(group);
    if (hash != group->consumer.topics_hash) consumer_add_epoch(group, epoch, hash);
    group_add_record(group, RECORD_TARGET_EPOCH, NULL_BYTES,
                     &(struct consumer_group_target_assignment_metadata_value){epoch});
    return shard_write(group->groups->shard);
}

static enum kafka_error group_assign(struct group *group) {
    struct plan plan = {.group = group, .arena.env = group->env, .topics_by_id.env = group->env};
    enum kafka_error error = KAFKA_GROUP_MAX_SIZE_REACHED;
    if (plan_make(&plan)) {
        error = plan_write(&plan);
    } else {
        log_warn(group->env,
                 "Group %.*s gets no assignment: its members have more than %d subscriptions "
                 "between them. Split it into smaller groups.",
                 ID_ARG(group->id), SUBSCRIPTIONS_MAX);
    }
    map_free(&plan.topics_by_id);
    arena_free(&plan.arena);
    return error;
}

enum kafka_error consumer_notice_topics(struct group *group) {
    struct consumer *consumer = &group->consumer;
    if (consumer->hashed_version == group->groups->topics_version ||
        consumer->epoch != consumer->target_epoch)
        return KAFKA_NONE;
    if (consumer->topics_hash == group_hash_topics(group)) {
        consumer->hashed_version = group->groups->topics_version;
        return KAFKA_NONE;
    }
    consumer_add_rebalance(group, "its topics or their partitions have changed");
    return shard_write(group->groups->shard);
}

enum kafka_error consumer_update_target(struct group *group) {
    enum kafka_error error = consumer_notice_topics(group);
    if (error != KAFKA_NONE || group->consumer.epoch == group->consumer.target_epoch) return error;
    return group_assign(group);
}
