/* SyncGroup, Heartbeat and LeaveGroup: what a member says after it has joined. */
#include "coordinator/group/group.h"
#include "coordinator/group/group_coordinator.h"
#include "coordinator/group/guest.h"
#include "protocol/messages/heartbeat.h"
#include "protocol/messages/leave_group.h"
#include "protocol/messages/sync_group.h"

enum { SYNC_PROTOCOL_VERSION = 5, LEAVE_BATCH_VERSION = 3 };

/* SyncGroup */

static void member_answer_sync(struct classic_member *member, struct call *call) {
    const struct classic *classic = &member->group->classic;
    struct sync_group_response *response = call->answer;
    response->protocol_type = call_copy(call, classic->protocol_type);
    response->protocol_name = call_copy(call, classic->protocol_name);
    response->assignment = call_copy(call, member->assignment);
    classic_member_renew(member);
}

/* A member that the leader left out gets an empty assignment. */
static void group_take_assignment(struct group *group, struct call *call) {
    const struct sync_group_request *body = call->question;
    struct group_metadata_value value = classic_snapshot(group, &call->request->arena);
    struct map by_id = {.env = group->env};
    FOR_EACH (stored, value.members) {
        stored->assignment = NULL_BYTES;
        map_put(&by_id, stored->member_id, stored);
    }
    FOR_EACH (given, body->assignments) {
        struct group_metadata_value_member_metadata *stored = map_get(&by_id, given->member_id);
        if (stored != NULL) stored->assignment = given->assignment;
    }
    map_free(&by_id);

    group_add_record(group, RECORD_CLASSIC_GROUP, NULL_BYTES, &value);
    enum kafka_error error = shard_write(group->groups->shard);
    MAP_FOR_EACH (struct classic_member, member, &group->classic.members) {
        if (member->sync != NULL) member_answer_sync(member, member->sync);
        call_unpark(&member->sync, error);
    }
    if (error != KAFKA_NONE) classic_rebalance(group, "its assignment could not be stored");
}

static enum kafka_error sync_decide(void *state, struct call *call) {
    const struct sync_group_request *body = call->question;
    struct group *group = groups_find(state, body->group_id);
    if (group == NULL) return KAFKA_UNKNOWN_MEMBER_ID;
    if (group->type == GROUP_CONSUMER) return guest_sync(group, call);

    const struct classic *classic = &group->classic;
    enum kafka_error error;
    struct classic_member *member =
        classic_identify(group, body->member_id, body->group_instance_id, &error);
    if (member == NULL) return error;
    if (body->generation_id != classic->generation) return KAFKA_ILLEGAL_GENERATION;
    if (!claim_holds(body->protocol_type, classic->protocol_type) ||
        !claim_holds(body->protocol_name, classic->protocol_name))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (classic->state == CLASSIC_JOINING) return KAFKA_REBALANCE_IN_PROGRESS;

    classic_member_set_owes_sync(member, false);
    if (classic->state == CLASSIC_STABLE) {
        member_answer_sync(member, call);
        return KAFKA_NONE;
    }
    call_unpark(&member->sync, KAFKA_REBALANCE_IN_PROGRESS);
    call_park(call, &member->sync);
    if (bytes_equal(member->id, classic->leader_id)) group_take_assignment(group, call);
    return KAFKA_NONE;
}

/* The rebalance did not survive the change of coordinator, so there is no use in waiting. */
static void sync_fail(struct call *call, enum kafka_error error) {
    if (error == KAFKA_COORDINATOR_LOAD_IN_PROGRESS) error = KAFKA_REBALANCE_IN_PROGRESS;
    *(struct sync_group_response *)call->answer =
        (struct sync_group_response){.error_code = (int16_t)error};
}

void group_handle_sync_group(struct coordinator *coordinator, struct request *request) {
    const struct sync_group_request *body = request->body;
    bool lacks_protocol = request->version >= SYNC_PROTOCOL_VERSION &&
                          (body->protocol_type.data == NULL || body->protocol_name.data == NULL);
    coordinator_serve(coordinator, request,
                      (struct call){.key = body->group_id,
                                    .decide = sync_decide,
                                    .fail = sync_fail,
                                    .objection = lacks_protocol ? KAFKA_INCONSISTENT_GROUP_PROTOCOL
                                                                : group_id_check(body->group_id)});
}

/* Heartbeat */

static enum kafka_error heartbeat_decide(void *state, struct call *call) {
    const struct heartbeat_request *body = call->question;
    struct group *group = groups_find(state, body->group_id);
    if (group == NULL) return KAFKA_UNKNOWN_MEMBER_ID;
    if (group->type == GROUP_CONSUMER) return guest_heartbeat(group, call);

    enum kafka_error error;
    struct classic_member *member =
        classic_identify(group, body->member_id, body->group_instance_id, &error);
    if (member == NULL) return error;
    if (body->generation_id != group->classic.generation) return KAFKA_ILLEGAL_GENERATION;
    classic_member_renew(member);
    return group->classic.state == CLASSIC_JOINING ? KAFKA_REBALANCE_IN_PROGRESS : KAFKA_NONE;
}

/* Sessions start afresh after loading, and clients do not expect that error here. */
static void heartbeat_fail(struct call *call, enum kafka_error error) {
    if (error == KAFKA_COORDINATOR_LOAD_IN_PROGRESS) error = KAFKA_NONE;
    ((struct heartbeat_response *)call->answer)->error_code = (int16_t)error;
}

void group_handle_heartbeat(struct coordinator *coordinator, struct request *request) {
    const struct heartbeat_request *body = request->body;
    coordinator_serve(coordinator, request,
                      (struct call){.key = body->group_id,
                                    .decide = heartbeat_decide,
                                    .fail = heartbeat_fail,
                                    .objection = group_id_check(body->group_id)});
}

/* LeaveGroup. An administrator names a static member by its instance id alone. */

static enum kafka_error classic_leave(struct group *group,
                                      const struct leave_group_request_member *leaver) {
    if (classic_remove_pending(group, leaver->member_id)) return KAFKA_NONE;
    enum kafka_error error = KAFKA_UNKNOWN_MEMBER_ID;
    struct classic_member *member = NULL;
    if (leaver->member_id.size > 0) {
        member = classic_identify(group, leaver->member_id, leaver->group_instance_id, &error);
    } else if (leaver->group_instance_id.data != NULL) {
        member = map_get(&group->classic.instances, leaver->group_instance_id);
    }
    if (member == NULL) return error;
    classic_member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
    return KAFKA_NONE;
}

static enum kafka_error leave_decide(void *state, struct call *call) {
    const struct leave_group_request *body = call->question;
    struct leave_group_response *response = call->answer;
    struct group *group = groups_find(state, body->group_id);
    const struct leave_group_request_member *first = NULL;
    FOR_EACH (leaver, body->members) {
        enum kafka_error error = group == NULL                  ? KAFKA_UNKNOWN_MEMBER_ID
                                 : group->type == GROUP_CLASSIC ? classic_leave(group, leaver)
                                                                : guest_leave(group, leaver);
        *ARENA_PUSH(&call->request->arena, response->members) =
            (struct leave_group_response_member){leaver->member_id, leaver->group_instance_id,
                                                 (int16_t)error};
        if (call->request->version < LEAVE_BATCH_VERSION) response->error_code = (int16_t)error;
        if (error == KAFKA_NONE && first == NULL) first = leaver;
    }
    if (first == NULL || group_is_empty(group)) return KAFKA_NONE;

    struct bytes name = first->member_id.size > 0 ? first->member_id : first->group_instance_id;
    struct bytes cause =
        arena_format(&call->request->arena, "member %.*s has left%s%.*s", ID_ARG(name),
                     first->reason.size > 0 ? ", saying: " : "", ID_ARG(first->reason));
    if (group->type == GROUP_CONSUMER) return consumer_drop_leavers(group, cause);
    classic_rebalance(group, "%.*s", BYTES_ARG(cause));
    return KAFKA_NONE;
}

static void leave_fail(struct call *call, enum kafka_error error) {
    *(struct leave_group_response *)call->answer =
        (struct leave_group_response){.error_code = (int16_t)error};
}

void group_handle_leave_group(struct coordinator *coordinator, struct request *request) {
    struct leave_group_request *body = request->body;
    if (request->version < LEAVE_BATCH_VERSION)
        leave_group_request_member_add(&request->arena, &body->members)->member_id =
            body->member_id;
    coordinator_serve(coordinator, request,
                      (struct call){.key = body->group_id,
                                    .decide = leave_decide,
                                    .fail = leave_fail,
                                    .objection = group_id_check(body->group_id)});
}
