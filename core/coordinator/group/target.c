/* The target assignment: when it is out of date, and putting the question to an assignor. */
#include "base/probe.h"
#include "base/sort.h"
#include "coordinator/group/assignor.h"
#include "coordinator/group/group.h"
#include "coordinator/names.h"

#include <xxhash.h>

/* Pairs of a member and a topic that it reads. This bounds the time that one target takes. */
enum { SUBSCRIPTIONS_MAX = 4000000 };

/* Work is counted in members, subscriptions and partitions. */
enum {
    SLICE_WORK = 8192,
    WORK_COST = 256,       /* Of one unit in a job. */
    SLOW_TARGET_MS = 1500, /* Under BUGGIFY. */
};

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

/* A plan keeps only copies, since in a task the group may change or go between two slices. */
struct seat {
    struct bytes id, instance_id;
    struct partition_set target;
};

struct plan {
    struct groups *groups;
    struct task *task; /* NULL if it is made in one go. */
    size_t work;       /* Since the task last yielded. */
    bool is_slowed;    /* Under BUGGIFY. */
    struct arena arena;
    struct bytes group_id;
    int32_t epoch;
    int64_t topics_hash;
    enum assignor assignor;

    ARRAY(struct seat) seats; /* The assignor's members. */
    size_t *loads;
    struct assignor_topic_array topics;
    struct map topics_by_id;
    size_t subscription_count, partition_count;
};

/* NULL if the plan is no longer wanted. */
static struct group *plan_group(const struct plan *plan) {
    struct group *group = groups_find(plan->groups, plan->group_id);
    return group != NULL && group->type == GROUP_CONSUMER && group->consumer.plan == plan ? group
                                                                                          : NULL;
}

static void plan_spend(struct plan *plan, size_t work) {
    plan->work += work;
    if (plan->task == NULL) return;
    if (plan->work < SLICE_WORK && !BUGGIFY(plan->groups->env, "target-in-thin-slices")) return;
    plan->work = 0;
    task_yield(plan->task);
}

/* By instance id first, so that under `range` a restart does not move a static member's stretch. */
static int seat_compare(const void *left, const void *right) {
    const struct seat *a = left, *b = right;
    int order = (a->instance_id.data == NULL) - (b->instance_id.data == NULL);
    if (order == 0) order = name_compare(a->instance_id, b->instance_id);
    return order != 0 ? order : name_compare(a->id, b->id);
}

static struct plan *plan_create(struct group *group) {
    struct plan *plan = MEMORY_NEW(group->env, struct plan);
    *plan = (struct plan){.groups = group->groups,
                          .arena.env = group->env,
                          .epoch = group->consumer.epoch,
                          .topics_hash = group_hash_topics(group),
                          .assignor = consumer_assignor(group),
                          .topics_by_id.env = group->env};
    struct arena *arena = &plan->arena;
    plan->group_id = arena_copy(arena, group->id);
    ARENA_RESERVE(arena, plan->seats, map_count(&group->consumer.members));
    MAP_FOR_EACH (const struct consumer_member, member, &group->consumer.members)
        plan->seats.items[plan->seats.count++] = (struct seat){
            arena_copy(arena, member->id), arena_copy(arena, member->profile.instance_id)};
    plan->loads = arena_allocate(arena, plan->seats.count * sizeof *plan->loads);
    group->consumer.plan = plan;
    return plan;
}

static void plan_free(struct plan *plan) {
    struct group *group = plan_group(plan);
    if (group != NULL) group->consumer.plan = NULL;
    map_free(&plan->topics_by_id);
    arena_free(&plan->arena);
    memory_free(plan->groups->env, plan);
}

static void plan_subscribe(struct plan *plan, int32_t seat, const struct bytes_array *names) {
    plan->subscription_count += names->count;
    if (plan->subscription_count > SUBSCRIPTIONS_MAX) return;
    FOR_EACH (name, *names) {
        const struct image_topic *known = image_topic_by_name(groups_image(plan->groups), *name);
        if (known == NULL) continue;
        struct assignor_topic *topic = map_get(&plan->topics_by_id, BYTES_OF(known->id));
        if (topic == NULL) {
            topic = ARENA_NEW(&plan->arena, struct assignor_topic);
            topic->id = known->id;
            ARENA_RESERVE(&plan->arena, topic->owners, known->partitions.count);
            while (topic->owners.count < known->partitions.count)
                topic->owners.items[topic->owners.count++] = NO_OWNER;
            plan->partition_count += known->partitions.count;
            map_put(&plan->topics_by_id, BYTES_OF(known->id), topic);
        }
        if (topic->subscribers.count == 0 || ARRAY_LAST(topic->subscribers) != seat)
            *ARENA_PUSH(&plan->arena, topic->subscribers) = seat;
    }
}

static void plan_add_member(struct plan *plan, int32_t seat) {
    const struct group *group = plan_group(plan);
    const struct consumer_member *member =
        group != NULL ? map_get(&group->consumer.members, plan->seats.items[seat].id) : NULL;
    if (member == NULL) return;
    size_t count_before = plan->subscription_count;
    const struct matches *matches =
        map_get(&group->consumer.matches, member->profile.subscribed_topic_regex);
    plan_subscribe(plan, seat, &member->profile.subscribed_topic_names);
    if (matches != NULL) plan_subscribe(plan, seat, &matches->topics);
    FOR_EACH (key, member->target) {
        struct assignor_topic *topic = map_get(&plan->topics_by_id, BYTES_OF(key->topic_id));
        if (topic != NULL && ARRAY_LAST(topic->subscribers) == seat &&
            (size_t)key->index < topic->owners.count)
            topic->owners.items[key->index] = seat;
    }
    plan_spend(plan, 1 + plan->subscription_count - count_before + member->target.count);
}

static void plan_sort_seats(void *argument, struct io_scratch *scratch) {
    (void)scratch;
    struct plan *plan = argument;
    ARRAY_SORT(plan->seats, seat_compare);
}

static void plan_assign(void *argument, struct io_scratch *scratch) {
    (void)scratch;
    struct plan *plan = argument;
    if (plan->assignor == ASSIGNOR_RANGE) {
        assign_range(&plan->topics);
    } else {
        assign_uniform(&plan->topics, plan->seats.count, plan->loads);
    }
}

static void plan_run_job(struct plan *plan, io_job_fn *run, size_t work) {
    if (plan->task == NULL) {
        run(plan, NULL);
    } else {
        task_await(plan->task,
                   (struct io_op){.kind = IO_JOB, .job = {run, plan, work * WORK_COST}});
    }
}

static bool plan_make(struct plan *plan) {
    plan_run_job(plan, plan_sort_seats, plan->seats.count);
    for (size_t i = 0; i < plan->seats.count; i++) plan_add_member(plan, (int32_t)i);
    if (plan->subscription_count > SUBSCRIPTIONS_MAX) return false;
    MAP_FOR_EACH (const struct assignor_topic, topic, &plan->topics_by_id)
        *ARENA_PUSH(&plan->arena, plan->topics) = *topic;

    plan_run_job(plan, plan_assign, plan->subscription_count + plan->partition_count);
    FOR_EACH (topic, plan->topics) {
        for (size_t i = 0; i < topic->owners.count; i++) {
            struct partition_set *target = &plan->seats.items[topic->owners.items[i]].target;
            *ARENA_PUSH(&plan->arena, *target) = (struct partition_key){topic->id, (int32_t)i};
        }
        plan_spend(plan, topic->owners.count);
    }
    FOR_EACH (seat, plan->seats) {
        partition_set_sort(&seat->target);
        plan_spend(plan, seat->target.count);
    }
    return true;
}

/* A static member's successor takes over a target without a new epoch. */
static bool plan_misses_a_successor(const struct plan *plan, const struct group *group) {
    FOR_EACH (seat, plan->seats)
        if (map_get(&group->consumer.members, seat->id) == NULL &&
            (seat->instance_id.data != NULL || plan->epoch == group->consumer.epoch))
            return true;
    return false;
}

/* The epoch comes last, so that members who have reached the old target wait for all of the new.
 * It is written even if the group has moved on, or steady arrivals would leave it without any. */
static enum kafka_error plan_write(const struct plan *plan, const struct group *group) {
    FOR_EACH (seat, plan->seats) {
        const struct consumer_member *member = map_get(&group->consumer.members, seat->id);
        if (member == NULL || partition_set_equal(&seat->target, &member->target)) continue;
        consumer_add_target(group, member->id, &seat->target);
        enum kafka_error error = shard_write_if_large(group->groups->shard);
        if (error != KAFKA_NONE) return error;
    }
    if (plan->epoch == group->consumer.epoch && plan->topics_hash != group->consumer.topics_hash)
        consumer_add_epoch(group, plan->epoch, plan->topics_hash);
    group_add_record(group, RECORD_TARGET_EPOCH, NULL_BYTES,
                     &(struct consumer_group_target_assignment_metadata_value){plan->epoch});
    return shard_write(group->groups->shard);
}

/* Frees the plan. After one that is dropped, the next heartbeat starts another. */
static enum kafka_error plan_carry_out(struct plan *plan) {
    enum kafka_error error = plan_make(plan) ? KAFKA_NONE : KAFKA_GROUP_MAX_SIZE_REACHED;
    struct group *group = plan_group(plan);
    if (group != NULL) group->consumer.is_oversubscribed = error != KAFKA_NONE;
    if (error != KAFKA_NONE) {
        log_warn(plan->groups->env,
                 "Group %.*s gets no assignment: its members have more than %d subscriptions "
                 "between them. Split it into smaller groups.",
                 ID_ARG(plan->group_id), SUBSCRIPTIONS_MAX);
    } else if (group != NULL && shard_check(plan->groups->shard) == KAFKA_NONE &&
               !plan_misses_a_successor(plan, group)) {
        if (plan->epoch != group->consumer.epoch) PROBE(group->env, "target-for-a-past-epoch");
        error = plan_write(plan, group);
    }
    plan_free(plan);
    return error;
}

static void plan_carry_out_in_task(struct task *task, void *argument) {
    struct plan *plan = argument;
    plan->task = task;
    if (plan->is_slowed) task_sleep(task, (int64_t)env_random_below(task->env, SLOW_TARGET_MS));
    plan_carry_out(plan);
}

static bool group_is_large(const struct group *group) {
    const struct consumer *consumer = &group->consumer;
    size_t topic_count = map_count(&consumer->topics);
    MAP_FOR_EACH (const struct matches, matches, &consumer->matches)
        topic_count += matches->topics.count;
    return map_count(&consumer->members) * (topic_count + 1) + map_count(&consumer->held) >
           SLICE_WORK;
}

/* The first target cannot wait: until there is one, a member has no epoch to be given. */
static enum kafka_error group_assign(struct group *group) {
    struct consumer *consumer = &group->consumer;
    if (consumer->plan == NULL) {
        struct plan *plan = plan_create(group);
        plan->is_slowed = BUGGIFY(group->env, "target-is-slow");
        if (consumer->target_epoch <= 0 || !(plan->is_slowed || group_is_large(group)))
            return plan_carry_out(plan);
        task_spawn(group->env, &group->groups->shard->tasks, plan_carry_out_in_task, plan);
    }
    return consumer->is_oversubscribed ? KAFKA_GROUP_MAX_SIZE_REACHED : KAFKA_NONE;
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
