/* Matches the patterns of consumer groups against the topics, in a task that yields often. */
#include "base/probe.h"
#include "coordinator/group/group.h"
#include "coordinator/names.h"
#include "coordinator/pattern.h"
#include "security/screen.h"

enum { NAMES_PER_SLICE = 16 };

static struct bytes_array match_all(struct task *task, struct bytes text,
                                    const struct bytes_array *names, struct arena *arena) {
    struct bytes_array matched = {0};
    struct pattern *pattern = pattern_compile(task->env, text);
    for (size_t i = 0; pattern != NULL && i < names->count && !task_is_cancelled(task); i++) {
        if (pattern_matches(pattern, names->items[i]))
            *ARENA_PUSH(arena, matched) = names->items[i];
        if (i % NAMES_PER_SLICE == NAMES_PER_SLICE - 1) task_yield(task);
    }
    pattern_free(pattern);
    names_sort(&matched);
    return matched;
}

static void group_store_matches(struct group *group, struct bytes pattern,
                                const struct bytes_array *topics) {
    const struct matches *old = map_get(&group->consumer.matches, pattern);
    if (old != NULL && names_equal(&old->topics, topics)) return;
    /* Kafka matches again if the version is below the metadata offset of its newest topic. */
    struct consumer_group_regular_expression_value value = {*topics, 0, env_wall_ms(group->env)};
    group_add_record(group, RECORD_PATTERN, pattern, &value);
    if (old != NULL || topics->count > 0) {
        PROBE(group->env, "pattern-matched-other-topics");
        consumer_add_rebalance(group, "the pattern %.*s now matches %zu topics", ID_ARG(pattern),
                               topics->count);
    }
    shard_write(group->groups->shard);
}

static void group_forget_unused_matches(struct group *group) {
    MAP_FOR_EACH (const struct matches, matches, &group->consumer.matches) {
        if (tally_count(&group->consumer.patterns, matches->pattern) > 0) continue;
        group_add_record(group, RECORD_PATTERN, matches->pattern, NULL);
        shard_write(group->groups->shard);
    }
}

/* Works on copies, since the group and the image may change or go at any yield. */
static void group_resolve(struct task *task, struct group *group) {
    struct groups *groups = group->groups;
    struct arena arena = {.env = task->env};
    struct bytes id = arena_copy(&arena, group->id);
    struct bytes_array patterns = {0}, names = {0};
    group->consumer.matched_version = groups->topics_version;
    group_forget_unused_matches(group);
    MAP_FOR_EACH (const struct tally_entry, pattern, &group->consumer.patterns) {
        struct bytes copy = arena_copy(&arena, pattern->key);
        *ARENA_PUSH(&arena, patterns) = copy;
    }
    MAP_FOR_EACH (const struct image_topic, topic, &groups_image(groups)->topics) {
        struct bytes copy = arena_copy(&arena, bytes_of_string(topic->name));
        const struct subject *matcher = group->consumer.matcher;
        if (matcher != NULL &&
            !acls_allow(groups_image(groups)->acls, matcher, ACL_DESCRIBE, ACL_TOPIC, copy))
            continue;
        *ARENA_PUSH(&arena, names) = copy;
    }

    FOR_EACH (pattern, patterns) {
        struct arena results = {.env = task->env};
        struct bytes_array topics = match_all(task, *pattern, &names, &results);
        group = task_is_cancelled(task) ? NULL : groups_find(groups, id);
        if (group != NULL && tally_count(&group->consumer.patterns, *pattern) > 0)
            group_store_matches(group, *pattern, &topics);
        arena_free(&results);
        task_yield(task);
    }
    arena_free(&arena);
}

static void groups_resolve(struct task *task, void *argument) {
    struct groups *groups = argument;
    while (groups->unresolved.count > 0 && !task_is_cancelled(task))
        group_resolve(task, LIST_POP(&groups->unresolved, struct group, consumer.unresolved_link));
    groups->is_resolving = false;
}

void consumer_note_matcher(struct group *group, const struct request *request) {
    struct consumer *consumer = &group->consumer;
    memory_free(group->env, consumer->matcher);
    consumer->matcher = NULL;
    consumer->knows_matcher = true;
    if (request->screen == NULL) return;
    const struct subject *subject = &request->screen->subject;
    struct subject *copy = memory_zeroed(group->env, sizeof *copy + subject->principal.size);
    *copy = *subject;
    copy->principal.data = memcpy(copy + 1, subject->principal.data, subject->principal.size);
    consumer->matcher = copy;
}

void consumer_review_patterns(struct group *group) {
    struct groups *groups = group->groups;
    struct consumer *consumer = &group->consumer;
    if (groups->config->has_authorizer && !consumer->knows_matcher &&
        map_count(&consumer->patterns) > 0)
        return;
    if (map_count(&consumer->patterns) + map_count(&consumer->matches) == 0 ||
        consumer->matched_version == groups->topics_version ||
        consumer->unresolved_link.list != NULL || shard_check(groups->shard) != KAFKA_NONE)
        return;
    list_push(&groups->unresolved, &consumer->unresolved_link);
    if (!groups->is_resolving)
        task_spawn(groups->env, &groups->shard->tasks, groups_resolve, groups);
    groups->is_resolving = true;
}
