/* ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups. */
#include "config/text.h"
#include "coordinator/group/embedded.h"
#include "coordinator/group/group.h"
#include "coordinator/group/group_coordinator.h"
#include "protocol/messages/consumer_group_describe.h"
#include "protocol/messages/delete_groups.h"
#include "protocol/messages/describe_groups.h"
#include "protocol/messages/list_groups.h"

enum {
    /* With no authorizer, anyone may do everything that applies. One bit for each operation. */
    ALL_GROUP_OPERATIONS = 0x0d48,
    NOT_FOUND_VERSION = 6, /* Before it, DescribeGroups calls an unknown group Dead (KIP-1043). */
    FILTER_SIZE_MAX = 100,
    MEMBER_TYPE_CLASSIC = 0,
    MEMBER_TYPE_CONSUMER = 1,
};

/* ListGroups */

/* `name` is all letters. */
static bool filter_admits(const struct bytes_array *filter, const char *name) {
    FOR_EACH (wanted, *filter)
        if (text_equal_any_case(text_trim(*wanted), bytes_of_string(name))) return true;
    return filter->count == 0;
}

static enum kafka_error list_decide(void *state, struct call *call) {
    const struct groups *groups = state;
    const struct list_groups_request *body = call->question;
    struct list_groups_response *response = call->answer;
    if (response->error_code != KAFKA_NONE) return KAFKA_NONE;
    MAP_FOR_EACH (const struct group, group, &groups->by_id) {
        bool is_classic = group->type == GROUP_CLASSIC;
        const char *state_name = group_state_name(group);
        const char *type_name = is_classic ? "classic" : "consumer";
        if (!filter_admits(&body->states_filter, state_name) ||
            !filter_admits(&body->types_filter, type_name))
            continue;
        struct list_groups_response_group *listed =
            ARENA_PUSH(&call->request->arena, response->groups);
        listed->group_id = call_copy(call, group->id);
        listed->protocol_type = is_classic ? call_copy(call, group->classic.protocol_type)
                                           : bytes_of_string(PROTOCOL_TYPE_CONSUMER);
        listed->group_state = bytes_of_string(state_name);
        listed->group_type = bytes_of_string(type_name);
    }
    return KAFKA_NONE;
}

/* A client retries on LOAD_IN_PROGRESS, and would give up on NOT_COORDINATOR. */
static void list_fail(struct call *call, enum kafka_error error) {
    if (error == KAFKA_NOT_COORDINATOR) error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    *(struct list_groups_response *)call->answer =
        (struct list_groups_response){.error_code = (int16_t)error};
}

void group_handle_list_groups(struct coordinator *coordinator, struct request *request) {
    const struct list_groups_request *body = request->body;
    struct reply *reply = reply_begin(request, 1);
    struct call call = {NULL_BYTES, body, reply->response, list_decide, list_fail};
    if (body->states_filter.count + body->types_filter.count > FILTER_SIZE_MAX)
        call.objection = KAFKA_INVALID_REQUEST;
    MAP_FOR_EACH (struct shard, shard, &coordinator->shards)
        if (shard_check(shard) != KAFKA_NOT_COORDINATOR) shard_call(shard, reply, call);
    reply_end(reply);
}

/* DescribeGroups */

static enum kafka_error describe_classic_decide(void *state, struct call *call) {
    const struct describe_groups_request *body = call->question;
    struct describe_groups_response_group *answer = call->answer;
    const struct group *group = groups_find(state, call->key);
    bool is_classic = group != NULL && group->type == GROUP_CLASSIC;
    if (!is_classic && call->request->version >= NOT_FOUND_VERSION)
        return call_error(call, KAFKA_GROUP_ID_NOT_FOUND,
                          group == NULL ? "There is no such group."
                                        : "This is not a classic group.");
    answer->group_state = bytes_of_string(is_classic ? group_state_name(group) : "Dead");
    if (body->include_authorized_operations) answer->authorized_operations = ALL_GROUP_OPERATIONS;
    if (!is_classic) return KAFKA_NONE;

    const struct classic *classic = &group->classic;
    answer->protocol_type = call_copy(call, classic->protocol_type);
    if (classic->state == CLASSIC_STABLE)
        answer->protocol_data = call_copy(call, classic->protocol_name);
    MAP_FOR_EACH (const struct classic_member, member, &classic->members) {
        struct describe_groups_response_member *out =
            ARENA_PUSH(&call->request->arena, answer->members);
        out->member_id = call_copy(call, member->id);
        out->group_instance_id = call_copy(call, member->instance_id);
        out->client_id = call_copy(call, member->client_id);
        out->client_host = call_copy(call, member->client_host);
        out->member_assignment = call_copy(call, member->assignment);
        if (classic->state == CLASSIC_STABLE)
            out->member_metadata =
                call_copy(call, classic_member_metadata(member, classic->protocol_name));
    }
    return KAFKA_NONE;
}

static void describe_classic_fail(struct call *call, enum kafka_error error) {
    struct describe_groups_response_group *answer = call->answer;
    *answer = describe_groups_response_group_default();
    answer->group_id = call->key;
    answer->error_code = (int16_t)error;
    answer->error_message = bytes_of_string(call->why);
    if (error == KAFKA_GROUP_ID_NOT_FOUND) answer->group_state = bytes_of_string("Dead");
}

void group_handle_describe_groups(struct coordinator *coordinator, struct request *request) {
    const struct describe_groups_request *body = request->body;
    struct reply *reply = reply_begin(request, body->groups.count);
    if (reply == NULL) return;
    struct describe_groups_response *response = reply->response;
    ARENA_RESERVE(&request->arena, response->groups, body->groups.count);
    FOR_EACH (id, body->groups) {
        struct describe_groups_response_group *answer =
            describe_groups_response_group_add(&request->arena, &response->groups);
        answer->group_id = *id;
        coordinator_call(
            coordinator, reply,
            (struct call){*id, body, answer, describe_classic_decide, describe_classic_fail});
    }
    reply_end(reply);
}

/* ConsumerGroupDescribe */

static struct consumer_group_describe_response_assignment
describe_partitions(const struct image *image, struct call *call, const struct partition_set *set) {
    struct consumer_group_describe_response_assignment out = {0};
    struct partition_run_array runs = partition_set_runs(&call->request->arena, set);
    FOR_EACH (run, runs) {
        const struct image_topic *topic = image_topic_by_id(image, run->topic_id);
        if (topic == NULL) continue;
        struct bytes name = call_copy(call, bytes_of_string(topic->name));
        *ARENA_PUSH(&call->request->arena, out.topic_partitions) =
            (struct consumer_group_describe_response_topic_partitions){topic->id, name,
                                                                       run->indexes};
    }
    return out;
}

static void describe_member(const struct consumer_member *member, struct call *call,
                            struct consumer_group_describe_response_member *out) {
    const struct image *image = groups_image(member->group->groups);
    const struct consumer_group_member_metadata_value *profile = &member->profile;
    out->member_id = call_copy(call, member->id);
    out->instance_id = call_copy(call, profile->instance_id);
    out->rack_id = call_copy(call, profile->rack_id);
    out->member_epoch = member->progress.epoch;
    out->client_id = call_copy(call, profile->client_id);
    out->client_host = call_copy(call, profile->client_host);
    FOR_EACH (name, profile->subscribed_topic_names) {
        struct bytes copy = call_copy(call, *name);
        *ARENA_PUSH(&call->request->arena, out->subscribed_topic_names) = copy;
    }
    out->subscribed_topic_regex = call_copy(call, profile->subscribed_topic_regex);
    out->assignment = describe_partitions(image, call, &member->progress.assigned);
    out->target_assignment = describe_partitions(image, call, &member->target);
    out->member_type =
        consumer_member_is_guest(member) ? MEMBER_TYPE_CLASSIC : MEMBER_TYPE_CONSUMER;
}

static enum kafka_error describe_consumer_decide(void *state, struct call *call) {
    const struct consumer_group_describe_request *body = call->question;
    struct consumer_group_describe_response_group *answer = call->answer;
    const struct group *group = groups_find(state, call->key);
    if (group == NULL || group->type != GROUP_CONSUMER)
        return call_error(call, KAFKA_GROUP_ID_NOT_FOUND,
                          group == NULL ? "There is no such group." : "This is a classic group.");
    answer->group_state = bytes_of_string(group_state_name(group));
    answer->group_epoch = group->consumer.epoch;
    answer->assignment_epoch = group->consumer.target_epoch;
    answer->assignor_name = bytes_of_string(assignor_names[consumer_assignor(group)]);
    if (body->include_authorized_operations) answer->authorized_operations = ALL_GROUP_OPERATIONS;
    MAP_FOR_EACH (const struct consumer_member, member, &group->consumer.members)
        describe_member(member, call, ARENA_PUSH(&call->request->arena, answer->members));
    return KAFKA_NONE;
}

static void describe_consumer_fail(struct call *call, enum kafka_error error) {
    struct consumer_group_describe_response_group *answer = call->answer;
    *answer = consumer_group_describe_response_group_default();
    answer->group_id = call->key;
    answer->error_code = (int16_t)error;
    answer->error_message = bytes_of_string(call->why);
}

void group_handle_consumer_describe(struct coordinator *coordinator, struct request *request) {
    const struct consumer_group_describe_request *body = request->body;
    struct reply *reply = reply_begin(request, body->group_ids.count);
    if (reply == NULL) return;
    struct consumer_group_describe_response *response = reply->response;
    ARENA_RESERVE(&request->arena, response->groups, body->group_ids.count);
    FOR_EACH (id, body->group_ids) {
        struct consumer_group_describe_response_group *answer =
            consumer_group_describe_response_group_add(&request->arena, &response->groups);
        answer->group_id = *id;
        enum kafka_error objection = consumer_protocol_is_enabled(coordinator->replicas)
                                         ? group_id_check(*id)
                                         : KAFKA_UNSUPPORTED_VERSION;
        coordinator_call(coordinator, reply,
                         (struct call){*id, body, answer, describe_consumer_decide,
                                       describe_consumer_fail, objection});
    }
    reply_end(reply);
}

/* DeleteGroups */

static enum kafka_error delete_decide(void *state, struct call *call) {
    struct groups *groups = state;
    struct group *group = groups_find(groups, call->key);
    if (group == NULL && !foreign_exists(groups, call->key)) return KAFKA_GROUP_ID_NOT_FOUND;
    if (group != NULL && !group_is_empty(group)) return KAFKA_NON_EMPTY_GROUP;
    if (!shard_can_commit(groups->shard)) return KAFKA_COORDINATOR_NOT_AVAILABLE;
    log_info(groups->env, "Group %.*s is deleted by %s", ID_ARG(call->key),
             call->request->peer->text);
    enum kafka_error error = foreign_delete(groups, call->key);
    return error == KAFKA_NONE && group != NULL ? group_delete(group) : error;
}

static void delete_fail(struct call *call, enum kafka_error error) {
    ((struct delete_groups_response_result *)call->answer)->error_code = (int16_t)error;
}

void group_handle_delete_groups(struct coordinator *coordinator, struct request *request) {
    const struct delete_groups_request *body = request->body;
    struct reply *reply = reply_begin(request, body->groups_names.count);
    if (reply == NULL) return;
    struct delete_groups_response *response = reply->response;
    struct map seen = {.env = request->env};
    ARENA_RESERVE(&request->arena, response->results, body->groups_names.count);
    FOR_EACH (id, body->groups_names) {
        if (map_put(&seen, *id, id) != NULL) continue;
        struct delete_groups_response_result *answer =
            ARENA_PUSH(&request->arena, response->results);
        answer->group_id = *id;
        coordinator_call(coordinator, reply,
                         (struct call){*id, body, answer, delete_decide, delete_fail});
    }
    map_free(&seen);
    reply_end(reply);
}
