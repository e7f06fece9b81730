/* The members of a classic group, and its record. */
#include "coordinator/group/embedded.h"
#include "coordinator/group/group.h"

/* Members */

struct classic_member *classic_member_create(struct group *group, struct bytes id) {
    struct classic_member *member = MEMORY_NEW(group->env, struct classic_member);
    member->group = group;
    member->protocols_arena.env = group->env;
    bytes_keep(group->env, &member->id, id);
    map_put(&group->classic.members, id, member);
    return member;
}

void classic_member_set_instance(struct classic_member *member, struct bytes instance_id) {
    struct map *instances = &member->group->classic.instances;
    if (member->instance_id.data != NULL && map_get(instances, member->instance_id) == member)
        map_remove(instances, member->instance_id);
    bytes_keep(instances->env, &member->instance_id, instance_id);
    if (instance_id.data != NULL) map_put(instances, member->instance_id, member);
}

size_t protocols_size(const struct join_group_request_protocol_array *protocols) {
    size_t size = 0;
    FOR_EACH (protocol, *protocols) size += protocol->name.size + protocol->metadata.size;
    return size;
}

struct bytes classic_member_metadata(const struct classic_member *member, struct bytes protocol) {
    FOR_EACH (known, member->protocols)
        if (bytes_equal(known->name, protocol)) return known->metadata;
    return NULL_BYTES;
}

void classic_member_set_protocols(struct classic_member *member,
                                  const struct join_group_request_protocol_array *protocols) {
    struct classic *classic = &member->group->classic;
    struct arena *arena = &member->protocols_arena;
    FOR_EACH (old, member->protocols) tally_change(&classic->protocols, old->name, false);
    classic->metadata_size -= protocols_size(&member->protocols);
    arena_free(arena);

    member->protocols = (struct join_group_request_protocol_array){0};
    FOR_EACH (protocol, *protocols) {
        if (classic_member_metadata(member, protocol->name).data != NULL) continue;
        struct join_group_request_protocol *copy = ARENA_PUSH(arena, member->protocols);
        copy->name = arena_copy(arena, protocol->name);
        copy->metadata = arena_copy(arena, protocol->metadata);
        tally_add(&classic->protocols, protocol->name);
    }
    classic->metadata_size += protocols_size(&member->protocols);
}

void classic_member_set_joined(struct classic_member *member, bool has_joined) {
    member->group->classic.joined_count += (size_t)has_joined - member->has_joined;
    member->has_joined = has_joined;
}

void classic_member_set_owes_sync(struct classic_member *member, bool owes_sync) {
    member->group->classic.owed_sync_count += (size_t)owes_sync - member->owes_sync;
    member->owes_sync = owes_sync;
}

void classic_member_free(struct classic_member *member, enum kafka_error error) {
    struct env *env = member->group->env;
    call_unpark(&member->join, error);
    call_unpark(&member->sync, error);
    timer_stop(&member->session);
    classic_member_set_joined(member, false);
    classic_member_set_owes_sync(member, false);
    classic_member_set_instance(member, NULL_BYTES);
    classic_member_set_protocols(member, &(struct join_group_request_protocol_array){0});
    map_remove(&member->group->classic.members, member->id);
    bytes_keep(env, &member->id, NULL_BYTES);
    bytes_keep(env, &member->client_id, NULL_BYTES);
    bytes_keep(env, &member->client_host, NULL_BYTES);
    bytes_keep(env, &member->assignment, NULL_BYTES);
    memory_free(env, member);
}

struct classic_member *classic_identify(const struct group *group, struct bytes id,
                                        struct bytes instance_id, enum kafka_error *error) {
    struct classic_member *member = instance_id.data != NULL
                                        ? map_get(&group->classic.instances, instance_id)
                                        : map_get(&group->classic.members, id);
    *error = member == NULL                 ? KAFKA_UNKNOWN_MEMBER_ID
             : !bytes_equal(member->id, id) ? KAFKA_FENCED_INSTANCE_ID
                                            : KAFKA_NONE;
    return *error == KAFKA_NONE ? member : NULL;
}

/* Ids that were handed out */

struct pending {
    struct group *group;
    struct bytes id;
    struct timer timer;
};

bool classic_remove_pending(struct group *group, struct bytes id) {
    struct pending *pending = map_remove(&group->classic.pending, id);
    if (pending == NULL) return false;
    timer_stop(&pending->timer);
    bytes_keep(group->env, &pending->id, NULL_BYTES);
    memory_free(group->env, pending);
    return true;
}

static void pending_on_expired(struct timer *timer) {
    struct pending *pending = CONTAINER_OF(timer, struct pending, timer);
    struct group *group = pending->group;
    classic_remove_pending(group, pending->id);
    classic_check_joined(group);
}

void classic_add_pending(struct group *group, struct bytes id, int32_t timeout_ms) {
    struct pending *pending = MEMORY_NEW(group->env, struct pending);
    pending->group = group;
    bytes_keep(group->env, &pending->id, id);
    map_put(&group->classic.pending, id, pending);
    timer_start(group->env, &pending->timer, timeout_ms, pending_on_expired);
}

/* The group */

void classic_clear(struct group *group) {
    struct classic *classic = &group->classic;
    struct env *env = group->env;
    MAP_FOR_EACH (struct classic_member, member, &classic->members)
        classic_member_free(member, KAFKA_REBALANCE_IN_PROGRESS);
    MAP_FOR_EACH (struct pending, pending, &classic->pending)
        classic_remove_pending(group, pending->id);
    timer_stop(&classic->deadline);
    bytes_keep(env, &classic->protocol_type, NULL_BYTES);
    bytes_keep(env, &classic->protocol_name, NULL_BYTES);
    bytes_keep(env, &classic->leader_id, NULL_BYTES);
    struct map *maps[] = {&classic->members, &classic->instances, &classic->pending,
                          &classic->protocols};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (maps[i]->env != NULL) map_free(maps[i]);
    *classic = (struct classic){0};
    for (size_t i = 0; i < COUNT_OF(maps); i++) maps[i]->env = env;
}

/* A member that is here already keeps its session, its parked calls and its other protocols. */
static struct classic_member *
member_replay(struct group *group, const struct group_metadata_value_member_metadata *stored) {
    struct classic_member *member = map_get(&group->classic.members, stored->member_id);
    if (member == NULL) member = classic_member_create(group, stored->member_id);
    classic_member_set_instance(member, stored->group_instance_id);
    bytes_keep(group->env, &member->client_id, stored->client_id);
    bytes_keep(group->env, &member->client_host, stored->client_host);
    bytes_keep(group->env, &member->assignment, stored->assignment);
    member->session_timeout_ms = stored->session_timeout;
    member->rebalance_timeout_ms =
        stored->rebalance_timeout != -1 ? stored->rebalance_timeout : stored->session_timeout;

    struct join_group_request_protocol only = {group->classic.protocol_name, stored->subscription};
    struct bytes known = classic_member_metadata(member, only.name);
    if (known.data == NULL || !bytes_equal(known, only.metadata))
        classic_member_set_protocols(member, &(struct join_group_request_protocol_array){&only, 1});
    return member;
}

void classic_replay(struct group *group, const struct group_metadata_value *value) {
    struct classic *classic = &group->classic;
    classic->state = value->members.count > 0 ? CLASSIC_STABLE : CLASSIC_EMPTY;
    classic->generation = value->generation;
    bytes_keep(group->env, &classic->protocol_type, value->protocol_type);
    bytes_keep(group->env, &classic->protocol_name, value->protocol);
    bytes_keep(group->env, &classic->leader_id, value->leader);

    struct map listed = {.env = group->env};
    FOR_EACH (stored, value->members)
        map_put(&listed, stored->member_id, member_replay(group, stored));
    MAP_FOR_EACH (struct classic_member, member, &classic->members)
        if (map_get(&listed, member->id) == NULL)
            classic_member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
    map_free(&listed);
}

struct group_metadata_value classic_snapshot(const struct group *group, struct arena *arena) {
    const struct classic *classic = &group->classic;
    struct group_metadata_value value = {.protocol_type = classic->protocol_type,
                                         .generation = classic->generation,
                                         .protocol = classic->protocol_name,
                                         .leader = classic->leader_id,
                                         .current_state_timestamp = env_wall_ms(group->env)};
    ARENA_RESERVE(arena, value.members, map_count(&classic->members));
    MAP_FOR_EACH (const struct classic_member, member, &classic->members)
        *ARENA_PUSH(arena, value.members) = (struct group_metadata_value_member_metadata){
            .member_id = member->id,
            .group_instance_id = member->instance_id,
            .client_id = member->client_id,
            .client_host = member->client_host,
            .rebalance_timeout = member->rebalance_timeout_ms,
            .session_timeout = member->session_timeout_ms,
            .subscription = classic_member_metadata(member, classic->protocol_name),
            .assignment = member->assignment};
    return value;
}

bool classic_tally_topics(const struct group *group, struct map *topics) {
    const struct classic *classic = &group->classic;
    if (map_count(&classic->members) == 0) return true;
    bool is_known = bytes_equal_string(classic->protocol_type, PROTOCOL_TYPE_CONSUMER);
    MAP_FOR_EACH (const struct classic_member, member, &classic->members) {
        struct arena arena = {.env = group->env};
        struct bytes_array names = {0};
        struct bytes metadata = classic_member_metadata(member, classic->protocol_name);
        is_known = is_known && embedded_parse_topics(metadata, &arena, &names);
        FOR_EACH (name, names) tally_add(topics, *name);
        arena_free(&arena);
    }
    return is_known;
}
