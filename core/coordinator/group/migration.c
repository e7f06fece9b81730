#include "coordinator/group/migration.h"

#include "base/probe.h"
#include "coordinator/group/guest.h"

/* Upgrading */

struct convert {
    const struct classic_member *member;
    struct embedded_subscription subscription;
    struct partition_set held;
};

struct convert_array {
    ARRAY_FIELDS(struct convert);
};

static bool converts_parse(const struct group *group, struct arena *arena,
                           struct convert_array *converts) {
    const struct image *image = groups_image(group->groups);
    MAP_FOR_EACH (const struct classic_member, member, &group->classic.members) {
        struct convert *convert = ARENA_PUSH(arena, *converts);
        convert->member = member;
        struct bytes metadata = classic_member_metadata(member, group->classic.protocol_name);
        if (metadata.data == NULL) metadata = member->protocols.items[0].metadata;
        if (!embedded_parse_subscription(metadata, image, arena, &convert->subscription) ||
            !embedded_parse_assignment(member->assignment, image, arena, &convert->held))
            return false;
    }
    return true;
}

/* A cooperative member may still be giving up partitions that the last assignment gave nobody. */
static void converts_add_unrevoked(struct convert_array *converts, struct arena *arena) {
    struct map claimed = {.env = arena->env};
    FOR_EACH (convert, *converts)
        FOR_EACH (key, convert->held) tally_add(&claimed, BYTES_OF(*key));
    FOR_EACH (convert, *converts) {
        FOR_EACH (key, convert->subscription.owned)
            if (tally_add(&claimed, BYTES_OF(*key))) *ARENA_PUSH(arena, convert->held) = *key;
        partition_set_sort(&convert->held);
    }
    tally_free(&claimed);
}

static void convert_add_records(const struct convert *convert, struct arena *arena) {
    const struct classic_member *member = convert->member;
    const struct group *group = member->group;
    struct consumer_group_member_metadata_value profile = guest_profile(
        &convert->subscription, &member->protocols, member->session_timeout_ms, arena);
    profile.instance_id = member->instance_id;
    profile.client_id = member->client_id;
    profile.client_host = member->client_host;
    profile.rebalance_timeout_ms = member->rebalance_timeout_ms;
    int32_t epoch = group->classic.generation;
    group_add_record(group, RECORD_MEMBER, member->id, &profile);
    consumer_add_target(group, member->id, &convert->held);
    consumer_add_progress(group, member->id,
                          &(struct progress){PROGRESS_STABLE, epoch, epoch, convert->held});
}

static const char *upgrade_obstacle(const struct group *group) {
    const struct config *config = group->groups->config;
    if ((config->group_consumer_migration_policy & MIGRATION_UPGRADE) == 0)
        return "This is a classic group, and group.consumer.migration.policy allows no upgrade.";
    if (!bytes_equal_string(group->classic.protocol_type, PROTOCOL_TYPE_CONSUMER))
        return "This is a classic group whose members are not consumers.";
    if ((int64_t)map_count(&group->classic.members) > config->group_consumer_max_size)
        return "This is a classic group that is larger than group.consumer.max.size.";
    return NULL;
}

enum kafka_error migration_upgrade(struct group *group, struct call *call) {
    struct groups *groups = group->groups;
    struct arena *arena = &call->request->arena;
    struct convert_array converts = {0};
    const char *obstacle = upgrade_obstacle(group);
    if (obstacle == NULL && !converts_parse(group, arena, &converts))
        obstacle = "This is a classic group whose assignor has data of its own.";
    if (obstacle != NULL) return call_error(call, KAFKA_GROUP_ID_NOT_FOUND, obstacle);

    /* The empty hash has the assignment revised, since a rebalance may have been under way. */
    int32_t epoch = group->classic.generation;
    converts_add_unrevoked(&converts, arena);
    group_add_tombstones(group);
    consumer_add_epoch(group, epoch, 0);
    FOR_EACH (convert, converts) convert_add_records(convert, arena);
    group_add_record(group, RECORD_TARGET_EPOCH, NULL_BYTES,
                     &(struct consumer_group_target_assignment_metadata_value){epoch});
    enum kafka_error error = shard_write(groups->shard);
    if (error != KAFKA_NONE) return error;

    PROBE(groups->env, "group-upgraded");
    log_info(groups->env, "Group %.*s changes to the consumer protocol with %zu members",
             ID_ARG(call->key), converts.count);
    consumer_start_sessions(groups_find(groups, call->key));
    return KAFKA_NONE;
}

/* Downgrading */

/* Null if the guests have none in common. */
static struct bytes guests_protocol(const struct consumer *consumer) {
    MAP_FOR_EACH (const struct consumer_member, member, &consumer->members)
        FOR_EACH (protocol, member->profile.classic_member_metadata.supported_protocols)
            if (tally_count(&consumer->guest_protocols, protocol->name) == consumer->guest_count)
                return protocol->name;
    return NULL_BYTES;
}

static bool downgrade_is_allowed(const struct group *group) {
    const struct config *config = group->groups->config;
    if ((config->group_consumer_migration_policy & MIGRATION_DOWNGRADE) == 0) return false;
    int64_t staying = 0;
    MAP_FOR_EACH (const struct consumer_member, member, &group->consumer.members) {
        if (!member->is_leaving && !consumer_member_is_guest(member)) return false;
        staying += !member->is_leaving;
    }
    return staying > 0 && staying <= config->group_max_size &&
           guests_protocol(&group->consumer).data != NULL;
}

static struct group_metadata_value_member_metadata
member_as_classic(const struct consumer_member *member, struct bytes protocol_name,
                  struct arena *arena) {
    const struct groups *groups = member->group->groups;
    const struct consumer_group_member_metadata_value *profile = &member->profile;
    struct group_metadata_value_member_metadata stored = {
        .member_id = member->id,
        .group_instance_id = member->is_leaving ? NULL_BYTES : profile->instance_id,
        .client_id = profile->client_id,
        .client_host = profile->client_host,
        .rebalance_timeout = profile->rebalance_timeout_ms,
        .session_timeout = profile->classic_member_metadata.session_timeout_ms};
    FOR_EACH (protocol, profile->classic_member_metadata.supported_protocols)
        if (bytes_equal(protocol->name, protocol_name)) stored.subscription = protocol->metadata;
    if (!consumer_member_is_guest(member)) {
        stored.session_timeout = (int32_t)groups->config->group_consumer_session_timeout_ms;
        stored.subscription = embedded_format_subscription(&profile->subscribed_topic_names, arena);
    }
    stored.assignment = embedded_format_assignment(&member->progress.assigned, stored.subscription,
                                                   groups_image(groups), arena);
    return stored;
}

/* Those that are leaving are stored too. A classic rebalance is not, so if the coordinator changes
 * before it ends, their expiry is what gets their partitions an owner. They are stored under new
 * ids, which go to `leavers`, and without instance ids, so that neither they nor a successor can
 * take that place without a rebalance. */
static struct group *group_downgrade(struct group *group, struct arena *arena,
                                     struct bytes_array *leavers) {
    struct groups *groups = group->groups;
    struct bytes id = arena_copy(arena, group->id);
    struct group_metadata_value value = {.protocol_type = bytes_of_string(PROTOCOL_TYPE_CONSUMER),
                                         .generation = group->consumer.epoch,
                                         .protocol = guests_protocol(&group->consumer),
                                         .current_state_timestamp = env_wall_ms(group->env)};
    MAP_FOR_EACH (const struct consumer_member, member, &group->consumer.members) {
        struct group_metadata_value_member_metadata stored =
            member_as_classic(member, value.protocol, arena);
        if (member->is_leaving) {
            PROBE(group->env, "downgrade-stores-a-leaver");
            stored.member_id = arena_format(arena, "%s", uuid_format(uuid_random(group->env)).text);
            *ARENA_PUSH(arena, *leavers) = stored.member_id;
        }
        *ARENA_PUSH(arena, value.members) = stored;
        if (value.leader.data == NULL && !member->is_leaving) value.leader = member->id;
    }
    group_add_tombstones(group);
    group_add_record(group, RECORD_CLASSIC_GROUP, NULL_BYTES, &value);
    if (shard_write(groups->shard) != KAFKA_NONE) return NULL;

    PROBE(groups->env, "group-downgraded");
    log_info(groups->env, "Group %.*s changes back to the classic protocol", ID_ARG(id));
    return groups_find(groups, id);
}

bool migration_downgrade(struct group *group, struct bytes cause) {
    if (!downgrade_is_allowed(group)) return false;
    struct arena arena = {.env = group->env};
    struct bytes_array leavers = {0};
    group = group_downgrade(group, &arena, &leavers);
    if (group != NULL) {
        FOR_EACH (id, leavers)
            classic_member_free(map_get(&group->classic.members, *id), KAFKA_UNKNOWN_MEMBER_ID);
        classic_start_sessions(group);
        classic_rebalance(group, "%.*s", BYTES_ARG(cause));
    }
    arena_free(&arena);
    return group != NULL;
}

bool migration_downgrade_at_rest(struct group *group) {
    if (!downgrade_is_allowed(group) || !consumer_is_stable(group)) return false;
    MAP_FOR_EACH (const struct consumer_member, member, &group->consumer.members)
        if (timer_is_running(&member->deadline)) return false;
    struct arena arena = {.env = group->env};
    group = group_downgrade(group, &arena, &(struct bytes_array){0});
    arena_free(&arena);
    if (group != NULL) classic_start_sessions(group);
    return group != NULL;
}
