/* JoinGroup. */
#include "base/probe.h"
#include "coordinator/group/embedded.h"
#include "coordinator/group/group.h"
#include "coordinator/group/group_coordinator.h"
#include "coordinator/group/guest.h"
#include "coordinator/names.h"

enum { SKIP_ASSIGNMENT_VERSION = 9, ID_PREFIX_SIZE_MAX = 1024 };

/* The prefix is for people. The rest is shaped like a Java UUID, as Kafka's is. */
static struct bytes member_id_make(struct call *call, struct bytes prefix) {
    struct uuid random = uuid_random(call->request->env);
    const uint8_t *at = random.bytes;
    if (prefix.size > ID_PREFIX_SIZE_MAX) prefix = NULL_BYTES;
    return arena_format(&call->request->arena, "%.*s-%08x-%04x-%04x-%04x-%04x%08x",
                        BYTES_ARG(prefix), load_u32(at), load_u16(at + 4), load_u16(at + 6),
                        load_u16(at + 8), load_u16(at + 10), load_u32(at + 12));
}

/* The id stays in the answer even if the call fails. */
static void join_name_member(struct call *call, struct bytes id) {
    ((struct join_group_response *)call->answer)->member_id = id;
}

static bool group_has_room(const struct group *group, const struct join_group_request *body) {
    const struct classic *classic = &group->classic;
    const struct classic_member *member = map_get(&classic->members, body->member_id);
    size_t other_size =
        classic->metadata_size - (member != NULL ? protocols_size(&member->protocols) : 0);
    if (other_size + protocols_size(&body->protocols) > GROUP_METADATA_SIZE_MAX) return false;
    if (body->member_id.size == 0 &&
        map_count(&classic->members) + map_count(&classic->pending) >= GROUP_MEMBERS_MAX)
        return false;

    /* Counting those that have joined lets a group shrink to a lowered limit. */
    size_t size_max = (size_t)group->groups->config->group_max_size;
    if (classic->state == CLASSIC_JOINING)
        return (member != NULL && member->has_joined) || classic->joined_count < size_max;
    return member != NULL || map_count(&classic->members) < size_max;
}

static bool group_shares_protocol(const struct group *group,
                                  const struct join_group_request *body) {
    const struct classic *classic = &group->classic;
    if (classic->state == CLASSIC_EMPTY)
        return body->protocol_type.size > 0 && body->protocols.count > 0;
    if (!bytes_equal(body->protocol_type, classic->protocol_type)) return false;
    FOR_EACH (protocol, body->protocols)
        if (tally_count(&classic->protocols, protocol->name) == map_count(&classic->members))
            return true;
    return false;
}

static bool member_is_unchanged(const struct classic_member *member,
                                const struct join_group_request *body) {
    if (member->protocols.count != body->protocols.count) return false;
    for (size_t i = 0; i < body->protocols.count; i++) {
        const struct join_group_request_protocol *old = &member->protocols.items[i];
        if (!bytes_equal(old->name, body->protocols.items[i].name) ||
            !bytes_equal(old->metadata, body->protocols.items[i].metadata))
            return false;
    }
    return true;
}

static void member_update(struct classic_member *member, struct call *call) {
    const struct join_group_request *body = call->question;
    struct env *env = member->group->env;
    bytes_keep(env, &member->client_id, call->request->client_id);
    bytes_keep(env, &member->client_host, call_client_host(call));
    member->session_timeout_ms = body->session_timeout_ms;
    member->rebalance_timeout_ms = body->rebalance_timeout_ms;
    classic_member_set_protocols(member, &body->protocols);
}

/* The call is answered when the next generation begins. `deed` is what the member did. */
static enum kafka_error member_await_generation(struct classic_member *member, struct call *call,
                                                const char *deed) {
    const struct join_group_request *body = call->question;
    call_unpark(&member->join, KAFKA_REBALANCE_IN_PROGRESS);
    join_name_member(call, NULL_BYTES);
    call_park(call, &member->join);
    classic_member_set_joined(member, true);
    classic_rebalance(member->group, "member %.*s %s%s%.*s", ID_ARG(member->id), deed,
                      body->reason.size > 0 ? ", saying: " : "", ID_ARG(body->reason));
    return KAFKA_NONE;
}

static enum kafka_error join_as_new(struct group *group, struct call *call, struct bytes id) {
    const struct join_group_request *body = call->question;
    struct classic_member *member = classic_member_create(group, id);
    member->is_new = group->classic.has_grown = true;
    bytes_keep(group->env, &group->classic.protocol_type, body->protocol_type);
    classic_member_set_instance(member, body->group_instance_id);
    member_update(member, call);
    classic_member_renew(member);
    return member_await_generation(member, call, "has joined");
}

/* The new process of a static member takes the old one's place under a new id, which fences it. */
static void member_rename(struct classic_member *member, struct bytes id) {
    struct classic *classic = &member->group->classic;
    struct env *env = member->group->env;
    if (member->join != NULL) join_name_member(member->join, call_copy(member->join, member->id));
    call_unpark(&member->join, KAFKA_FENCED_INSTANCE_ID);
    call_unpark(&member->sync, KAFKA_FENCED_INSTANCE_ID);
    classic_member_set_owes_sync(member, false);
    if (bytes_equal(classic->leader_id, member->id)) bytes_keep(env, &classic->leader_id, id);
    map_remove(&classic->members, member->id);
    bytes_keep(env, &member->id, id);
    map_put(&classic->members, id, member);
}

static bool group_store(struct group *group, struct arena *arena) {
    struct group_metadata_value value = classic_snapshot(group, arena);
    group_add_record(group, RECORD_CLASSIC_GROUP, NULL_BYTES, &value);
    return shard_write(group->groups->shard) == KAFKA_NONE;
}

/* The assignment was made for the old topics, and nothing else would ever revise it. */
static bool member_changes_topics(const struct classic_member *member, struct call *call) {
    const struct join_group_request *body = call->question;
    const struct classic *classic = &member->group->classic;
    struct arena *arena = &call->request->arena;
    struct bytes_array before, after;
    if (!bytes_equal_string(classic->protocol_type, PROTOCOL_TYPE_CONSUMER) ||
        !embedded_parse_topics(classic_member_metadata(member, classic->protocol_name), arena,
                               &before))
        return false;
    FOR_EACH (protocol, body->protocols)
        if (bytes_equal(protocol->name, classic->protocol_name) &&
            embedded_parse_topics(protocol->metadata, arena, &after)) {
            names_sort(&before);
            names_sort(&after);
            return !names_equal(&before, &after);
        }
    return false;
}

/* A cooperative member that has been told to give up a partition must rejoin before anyone else is
 * given it (KIP-429). Its successor knows nothing of that, and the partition would lie unread. */
static bool member_owes_rejoin(const struct classic_member *member, struct arena *arena) {
    const struct classic *classic = &member->group->classic;
    const struct image *image = groups_image(member->group->groups);
    struct embedded_subscription subscription = {0};
    struct partition_set assigned = {0};
    return bytes_equal_string(classic->protocol_type, PROTOCOL_TYPE_CONSUMER) &&
           embedded_parse_subscription(classic_member_metadata(member, classic->protocol_name),
                                       image, arena, &subscription) &&
           embedded_parse_assignment(member->assignment, image, arena, &assigned) &&
           partition_set_count_shared(&subscription.owned, &assigned) < subscription.owned.count;
}

static enum kafka_error join_as_successor(struct classic_member *member, struct call *call,
                                          struct bytes id) {
    struct group *group = member->group;
    struct classic *classic = &group->classic;
    struct bytes old_leader_id = call_copy(call, classic->leader_id);
    bool owes_rejoin = member_owes_rejoin(member, &call->request->arena);
    bool is_outdated = owes_rejoin || member_changes_topics(member, call);
    if (owes_rejoin && classic->state == CLASSIC_STABLE)
        PROBE(group->env, "classic-successor-owes-a-rejoin");
    PROBE(group->env, "classic-static-member-replaced");
    member_rename(member, id);
    member_update(member, call);
    classic_member_renew(member);
    if (classic->state != CLASSIC_STABLE || is_outdated ||
        !bytes_equal(classic_elect_protocol(group), classic->protocol_name) ||
        !group_store(group, &call->request->arena))
        return member_await_generation(member, call, "has replaced a static member");

    log_info(group->env, "Group %.*s: instance %.*s is back as member %.*s, without a rebalance",
             ID_ARG(group->id), ID_ARG(member->instance_id), ID_ARG(id));
    struct join_group_response *response = call->answer;
    classic_answer_join(member, call);
    /* A leader must not assign now. One too old to be told so is not told that it leads (KIP-814).
     */
    response->skip_assignment = response->members.count > 0;
    if (call->request->version < SKIP_ASSIGNMENT_VERSION) {
        response->leader = old_leader_id;
        response->members.count = 0;
    }
    return KAFKA_NONE;
}

static enum kafka_error join_without_id(struct group *group, struct call *call) {
    const struct join_group_request *body = call->question;
    if (body->group_instance_id.data != NULL) {
        struct bytes id = member_id_make(call, body->group_instance_id);
        struct classic_member *member = map_get(&group->classic.instances, body->group_instance_id);
        return member != NULL ? join_as_successor(member, call, id) : join_as_new(group, call, id);
    }
    struct bytes id = member_id_make(call, call->request->client_id);
    if (call->request->version < JOIN_ID_REQUIRED_VERSION) return join_as_new(group, call, id);
    classic_add_pending(group, id, body->session_timeout_ms);
    join_name_member(call, id);
    return KAFKA_MEMBER_ID_REQUIRED;
}

static enum kafka_error join_with_id(struct group *group, struct call *call) {
    const struct join_group_request *body = call->question;
    const struct classic *classic = &group->classic;
    if (body->group_instance_id.data == NULL && classic_remove_pending(group, body->member_id))
        return join_as_new(group, call, body->member_id);
    enum kafka_error error;
    struct classic_member *member =
        classic_identify(group, body->member_id, body->group_instance_id, &error);
    if (member == NULL) return error;

    /* Most likely it missed our answer. But a leader rejoins to say that the topics have changed.
     */
    bool is_unchanged = member_is_unchanged(member, body);
    bool is_leader = bytes_equal(member->id, classic->leader_id);
    if (is_unchanged &&
        (classic->state == CLASSIC_SYNCING || (classic->state == CLASSIC_STABLE && !is_leader))) {
        classic_answer_join(member, call);
        return KAFKA_NONE;
    }
    member_update(member, call);
    return member_await_generation(
        member, call, is_unchanged ? "has rejoined as leader" : "has changed its metadata");
}

static enum kafka_error classic_join(struct group *group, struct call *call) {
    const struct join_group_request *body = call->question;
    if (!group_has_room(group, body)) {
        struct classic_member *member = map_get(&group->classic.members, body->member_id);
        if (member != NULL) {
            classic_member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
            classic_rebalance(group, "a member no longer fits");
        }
        return KAFKA_GROUP_MAX_SIZE_REACHED;
    }
    join_name_member(call, body->member_id);
    if (!group_shares_protocol(group, body)) return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    return body->member_id.size == 0 ? join_without_id(group, call) : join_with_id(group, call);
}

static enum kafka_error join_decide(void *state, struct call *call) {
    struct groups *groups = state;
    const struct join_group_request *body = call->question;
    enum kafka_error error = foreign_check_id(groups, call, KAFKA_INCONSISTENT_GROUP_PROTOCOL);
    if (error != KAFKA_NONE) return error;
    struct group *group = groups_find(groups, body->group_id);
    if (group != NULL && group->type == GROUP_CLASSIC) return classic_join(group, call);
    if (group != NULL && !group_is_empty(group)) return guest_join(group, call);
    if (body->member_id.size > 0) {
        join_name_member(call, body->member_id);
        return KAFKA_UNKNOWN_MEMBER_ID;
    }

    error = group == NULL ? groups_check_room(groups, call) : KAFKA_NONE;
    if (error != KAFKA_NONE) return error;
    if (group != NULL) group_add_tombstones(group);
    struct group_metadata_value empty = {.current_state_timestamp = env_wall_ms(groups->env)};
    groups_add_record(groups, (struct group_key){RECORD_CLASSIC_GROUP, body->group_id}, &empty);
    error = shard_write(groups->shard);
    return error != KAFKA_NONE ? error : classic_join(groups_find(groups, body->group_id), call);
}

static void join_fail(struct call *call, enum kafka_error error) {
    const struct join_group_request *body = call->question;
    struct join_group_response *response = call->answer;
    struct bytes id = call->objection != KAFKA_NONE ? body->member_id : response->member_id;
    *response = join_group_response_default();
    response->error_code = (int16_t)error;
    response->member_id = id;
}

static enum kafka_error join_check(const struct config *config,
                                   const struct join_group_request *body) {
    if (body->group_id.size == 0) return KAFKA_INVALID_GROUP_ID;
    if (body->session_timeout_ms < config->group_min_session_timeout_ms ||
        body->session_timeout_ms > config->group_max_session_timeout_ms)
        return KAFKA_INVALID_SESSION_TIMEOUT;
    if (body->protocols.count > MEMBER_PROTOCOLS_MAX ||
        protocols_size(&body->protocols) > MEMBER_METADATA_SIZE_MAX)
        return KAFKA_INVALID_REQUEST;
    return KAFKA_NONE;
}

void group_handle_join_group(struct coordinator *coordinator, struct request *request) {
    struct join_group_request *body = request->body;
    if (request->version == 0) body->rebalance_timeout_ms = body->session_timeout_ms;
    coordinator_serve(coordinator, request,
                      (struct call){.key = body->group_id,
                                    .decide = join_decide,
                                    .fail = join_fail,
                                    .objection = join_check(coordinator->replicas->config, body)});
}
