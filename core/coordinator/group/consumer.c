/* The state of a consumer group, and its records. */
#include "coordinator/group/group.h"
#include "coordinator/names.h"
#include "metadata/features.h"

#include <stdio.h>

bool consumer_protocol_is_enabled(const struct replicas *replicas) {
    return (replicas->config->group_coordinator_rebalance_protocols & PROTOCOL_CONSUMER) != 0 &&
           image_feature_level(replicas->image, FEATURE_GROUP_VERSION) > 0;
}

/* Replaying. The tallies count what is there, so they come out right in whatever order compaction
 * has left the records. */

static void member_count_profile(struct consumer_member *member, bool add) {
    struct consumer *consumer = &member->group->consumer;
    const struct consumer_group_member_metadata_value *profile = &member->profile;
    FOR_EACH (name, profile->subscribed_topic_names) tally_change(&consumer->topics, *name, add);
    FOR_EACH (protocol, profile->classic_member_metadata.supported_protocols)
        tally_change(&consumer->guest_protocols, protocol->name, add);
    if (profile->server_assignor.data != NULL)
        tally_change(&consumer->assignors, profile->server_assignor, add);
    if (profile->subscribed_topic_regex.size > 0 &&
        tally_change(&consumer->patterns, profile->subscribed_topic_regex, add))
        consumer->matched_version = 0;

    if (add) {
        consumer->guest_count += consumer_member_is_guest(member);
        consumer->metadata_size += member->encoded_profile.size;
        if (profile->instance_id.data != NULL)
            map_put(&consumer->instances, profile->instance_id, member);
    } else {
        consumer->guest_count -= consumer_member_is_guest(member);
        consumer->metadata_size -= member->encoded_profile.size;
        if (profile->instance_id.data != NULL &&
            map_get(&consumer->instances, profile->instance_id) == member)
            map_remove(&consumer->instances, profile->instance_id);
    }
}

static void member_set_profile(struct consumer_member *member, struct bytes encoded) {
    struct arena *arena = &member->profile_arena;
    member_count_profile(member, false);
    arena_free(arena);
    member->encoded_profile = arena_copy(arena, encoded);
    group_value_decode(RECORD_MEMBER, member->encoded_profile, arena, &member->profile);
    names_sort(&member->profile.subscribed_topic_names);
    member_count_profile(member, true);
}

static void member_count_held(struct consumer_member *member, bool add) {
    struct map *held = &member->group->consumer.held;
    FOR_EACH (key, member->progress.assigned) tally_change(held, BYTES_OF(*key), add);
    FOR_EACH (key, member->progress.revoking) tally_change(held, BYTES_OF(*key), add);
}

static void keep_stored_set(
    struct env *env, struct partition_set *kept,
    const struct consumer_group_current_member_assignment_value_topic_partitions_array *topics) {
    struct arena arena = {.env = env};
    struct partition_set set = {0};
    FOR_EACH (topic, *topics) partition_set_add(&arena, &set, topic->topic_id, &topic->partitions);
    partition_set_sort(&set);
    partition_set_keep(env, kept, &set);
    arena_free(&arena);
}

static void
member_set_progress(struct consumer_member *member,
                    const struct consumer_group_current_member_assignment_value *value) {
    struct env *env = member->group->env;
    struct progress *progress = &member->progress;
    member_count_held(member, false);
    progress->epoch = value->member_epoch;
    progress->previous_epoch = value->previous_member_epoch;
    keep_stored_set(env, &progress->assigned, &value->assigned_partitions);
    keep_stored_set(env, &progress->revoking, &value->partitions_pending_revocation);
    /* A state that we do not know becomes the one that has everything worked out again. */
    progress->state = progress->revoking.count > 0      ? PROGRESS_REVOKING
                      : value->state == PROGRESS_STABLE ? PROGRESS_STABLE
                                                        : PROGRESS_AWAITING_RELEASE;
    member_count_held(member, true);
}

static void member_set_target(struct consumer_member *member,
                              const struct consumer_group_target_assignment_member_value *value) {
    struct arena arena = {.env = member->group->env};
    struct partition_set set = {0};
    FOR_EACH (topic, value->topic_partitions)
        partition_set_add(&arena, &set, topic->topic_id, &topic->partitions);
    partition_set_sort(&set);
    partition_set_keep(arena.env, &member->target, &set);
    arena_free(&arena);
}

static struct consumer_member *member_create(struct group *group, struct bytes id) {
    struct consumer_member *member = MEMORY_NEW(group->env, struct consumer_member);
    member->group = group;
    member->profile = consumer_profile_default();
    member->profile_arena.env = group->env;
    member->progress.previous_epoch = -1;
    bytes_keep(group->env, &member->id, id);
    map_put(&group->consumer.members, id, member);
    return member;
}

static void member_free(struct consumer_member *member) {
    struct env *env = member->group->env;
    timer_stop(&member->session);
    timer_stop(&member->deadline);
    member_count_profile(member, false);
    member_count_held(member, false);
    arena_free(&member->profile_arena);
    ARRAY_FREE(env, member->target);
    ARRAY_FREE(env, member->progress.assigned);
    ARRAY_FREE(env, member->progress.revoking);
    map_remove(&member->group->consumer.members, member->id);
    bytes_keep(env, &member->id, NULL_BYTES);
    memory_free(env, member);
}

static void member_replay(struct group *group, const struct group_key *key,
                          const union group_value *value, struct bytes encoded) {
    struct consumer_member *member = map_get(&group->consumer.members, key->name);
    if (member == NULL && value == NULL) return;
    if (member == NULL) member = member_create(group, key->name);
    if (key->type == RECORD_TARGET) {
        member_set_target(member, value != NULL
                                      ? &value->target
                                      : &(struct consumer_group_target_assignment_member_value){0});
    } else if (key->type == RECORD_ASSIGNMENT) {
        member_set_progress(
            member, value != NULL ? &value->assignment
                                  : &(struct consumer_group_current_member_assignment_value){0});
    } else if (value != NULL) {
        member_set_profile(member, encoded);
    } else {
        member_free(member);
    }
}

static void matches_replay(struct group *group, struct bytes pattern,
                           const struct consumer_group_regular_expression_value *value) {
    struct matches *matches = map_remove(&group->consumer.matches, pattern);
    if (matches != NULL) arena_free(&matches->arena);
    memory_free(group->env, matches);
    if (value == NULL) return;

    matches = MEMORY_NEW(group->env, struct matches);
    matches->arena.env = group->env;
    matches->pattern = arena_copy(&matches->arena, pattern);
    ARENA_RESERVE(&matches->arena, matches->topics, value->topics.count);
    FOR_EACH (name, value->topics)
        matches->topics.items[matches->topics.count++] = arena_copy(&matches->arena, *name);
    names_sort(&matches->topics);
    map_put(&group->consumer.matches, pattern, matches);
}

void consumer_replay(struct group *group, const struct group_key *key,
                     const union group_value *value, struct bytes encoded) {
    struct consumer *consumer = &group->consumer;
    if (key->type == RECORD_GROUP_EPOCH) {
        consumer->epoch = value->group_epoch.epoch;
        consumer->topics_hash = value->group_epoch.metadata_hash;
    } else if (key->type == RECORD_TARGET_EPOCH) {
        consumer->target_epoch = value != NULL ? value->target_epoch.assignment_epoch : -1;
    } else if (key->type == RECORD_PATTERN) {
        matches_replay(group, key->name, value != NULL ? &value->pattern : NULL);
    } else {
        member_replay(group, key, value, encoded);
    }
}

void consumer_clear(struct group *group) {
    struct consumer *consumer = &group->consumer;
    MAP_FOR_EACH (struct consumer_member, member, &consumer->members) member_free(member);
    MAP_FOR_EACH (struct matches, matches, &consumer->matches)
        matches_replay(group, matches->pattern, NULL);
    list_remove(&consumer->unresolved_link);
    memory_free(group->env, consumer->matcher);
    struct map *maps[] = {&consumer->members,         &consumer->instances, &consumer->matches,
                          &consumer->topics,          &consumer->patterns,  &consumer->assignors,
                          &consumer->guest_protocols, &consumer->held};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (maps[i]->env != NULL) map_free(maps[i]);
    *consumer = (struct consumer){0};
    for (size_t i = 0; i < COUNT_OF(maps); i++) maps[i]->env = group->env;
}

/* Writing */

void consumer_add_epoch(const struct group *group, int32_t epoch, int64_t topics_hash) {
    group_add_record(group, RECORD_GROUP_EPOCH, NULL_BYTES,
                     &(struct consumer_group_metadata_value){epoch, topics_hash});
}

void consumer_add_rebalance(const struct group *group, const char *format, ...) {
    char cause[LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    log_info(group->env, "Group %.*s rebalances after epoch %d: %s", ID_ARG(group->id),
             group->consumer.epoch, cause);
    consumer_add_epoch(group, epoch_after(group->consumer.epoch), group->consumer.topics_hash);
}

void consumer_add_target(const struct group *group, struct bytes member_id,
                         const struct partition_set *target) {
    struct arena arena = {.env = group->env};
    struct consumer_group_target_assignment_member_value value = {0};
    struct partition_run_array runs = partition_set_runs(&arena, target);
    FOR_EACH (run, runs)
        *ARENA_PUSH(&arena, value.topic_partitions) =
            (struct consumer_group_target_assignment_member_value_topic_partition){run->topic_id,
                                                                                   run->indexes};
    group_add_record(group, RECORD_TARGET, member_id, &value);
    arena_free(&arena);
}

static struct consumer_group_current_member_assignment_value_topic_partitions_array
stored_set_make(struct arena *arena, const struct partition_set *set) {
    struct consumer_group_current_member_assignment_value_topic_partitions_array topics = {0};
    struct partition_run_array runs = partition_set_runs(arena, set);
    FOR_EACH (run, runs)
        *ARENA_PUSH(arena, topics) =
            (struct consumer_group_current_member_assignment_value_topic_partitions){run->topic_id,
                                                                                     run->indexes};
    return topics;
}

void consumer_add_progress(const struct group *group, struct bytes member_id,
                           const struct progress *progress) {
    struct arena arena = {.env = group->env};
    struct consumer_group_current_member_assignment_value value = {
        progress->epoch, progress->previous_epoch, (int8_t)progress->state};
    value.assigned_partitions = stored_set_make(&arena, &progress->assigned);
    value.partitions_pending_revocation = stored_set_make(&arena, &progress->revoking);
    group_add_record(group, RECORD_ASSIGNMENT, member_id, &value);
    arena_free(&arena);
}

/* Here and below, Kafka insists on this order when it replays. */
void consumer_add_member_tombstones(const struct consumer_member *member) {
    group_add_record(member->group, RECORD_ASSIGNMENT, member->id, NULL);
    group_add_record(member->group, RECORD_TARGET, member->id, NULL);
    group_add_record(member->group, RECORD_MEMBER, member->id, NULL);
}

void consumer_add_tombstones(const struct group *group) {
    MAP_FOR_EACH (const struct consumer_member, member, &group->consumer.members)
        consumer_add_member_tombstones(member);
    MAP_FOR_EACH (const struct matches, matches, &group->consumer.matches)
        group_add_record(group, RECORD_PATTERN, matches->pattern, NULL);
    group_add_record(group, RECORD_TARGET_EPOCH, NULL_BYTES, NULL);
    group_add_record(group, RECORD_LEGACY_TOPICS, NULL_BYTES, NULL);
    group_add_record(group, RECORD_GROUP_EPOCH, NULL_BYTES, NULL);
}

/* Looking */

struct consumer_group_member_metadata_value consumer_profile_default(void) {
    struct consumer_group_member_metadata_value profile =
        consumer_group_member_metadata_value_default();
    profile.subscribed_topic_regex = bytes_of_string("");
    return profile;
}

bool consumer_is_stable(const struct group *group) {
    const struct consumer *consumer = &group->consumer;
    MAP_FOR_EACH (const struct consumer_member, member, &consumer->members)
        if (member->progress.state != PROGRESS_STABLE || member->progress.epoch != consumer->epoch)
            return false;
    return true;
}

void consumer_tally_topics(const struct group *group, struct map *topics) {
    const struct consumer *consumer = &group->consumer;
    MAP_FOR_EACH (const struct tally_entry, topic, &consumer->topics) tally_add(topics, topic->key);
    MAP_FOR_EACH (const struct matches, matches, &consumer->matches)
        if (tally_count(&consumer->patterns, matches->pattern) > 0)
            FOR_EACH (name, matches->topics) tally_add(topics, *name);
}

enum kafka_error consumer_member_check_epoch(const struct consumer_member *member, int32_t epoch) {
    if (epoch == member->progress.epoch) return KAFKA_NONE;
    return consumer_member_is_guest(member) ? KAFKA_ILLEGAL_GENERATION : KAFKA_STALE_MEMBER_EPOCH;
}
