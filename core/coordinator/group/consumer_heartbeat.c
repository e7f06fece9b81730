/* ConsumerGroupHeartbeat. A field that is null, or -1, has not changed since the last one. */
#include "base/probe.h"
#include "coordinator/group/group.h"
#include "coordinator/group/group_coordinator.h"
#include "coordinator/group/migration.h"
#include "coordinator/java_string.h"
#include "coordinator/names.h"
#include "coordinator/pattern.h"
#include "protocol/messages/consumer_group_heartbeat.h"

enum { OWN_ID_VERSION = 1 }; /* From here on a member makes its own id (KIP-1082). */

static enum kafka_error refuse_group(struct call *call, const struct group *group) {
    return call_error(call, KAFKA_GROUP_ID_NOT_FOUND,
                      group == NULL ? "There is no such group." : "This is a classic group.");
}

/* Leaving */

static enum kafka_error heartbeat_leave(struct group *group, struct call *call) {
    const struct consumer_group_heartbeat_request *body = call->question;
    struct consumer_group_heartbeat_response *response = call->answer;
    enum kafka_error error;
    struct consumer_member *member =
        consumer_identify(group, body->member_id, body->instance_id, &error);
    if (member == NULL) return error;
    response->member_id = body->member_id;
    response->member_epoch = body->member_epoch;
    if (body->member_epoch == EPOCH_LEAVE) {
        member->is_leaving = true;
        return consumer_drop_leavers(
            group, arena_format(&call->request->arena, "member %.*s has left", ID_ARG(member->id)));
    }

    /* Its partitions wait for its successor, until the session ends. */
    struct progress progress = member->progress;
    progress.epoch = EPOCH_LEAVE_FOR_NOW;
    progress.revoking.count = 0;
    consumer_add_progress(group, member->id, &progress);
    timer_stop(&member->deadline);
    return shard_write(group->groups->shard);
}

/* Joining and staying */

static enum kafka_error group_make_consumer(struct groups *groups, struct call *call) {
    struct group *group = groups_find(groups, call->key);
    if (group != NULL && !group_is_empty(group)) return migration_upgrade(group, call);
    enum kafka_error error = foreign_check_id(groups, call, KAFKA_GROUP_ID_NOT_FOUND);
    if (error == KAFKA_NONE && group == NULL) error = groups_check_room(groups, call);
    if (error != KAFKA_NONE) return error;
    if (group != NULL) group_add_tombstones(group);
    groups_add_record(groups, (struct group_key){RECORD_GROUP_EPOCH, call->key},
                      &(struct consumer_group_metadata_value){0});
    return shard_write(groups->shard);
}

/* The previous epoch passes if the member may just have missed our last answer. */
static enum kafka_error member_check_epoch(const struct consumer_member *member, int32_t epoch,
                                           const struct partition_set *owned) {
    const struct progress *progress = &member->progress;
    if (epoch == progress->epoch) return KAFKA_NONE;
    if (epoch > progress->epoch || epoch != progress->previous_epoch || owned == NULL ||
        partition_set_count_shared(owned, &progress->assigned) < owned->count)
        return KAFKA_FENCED_MEMBER_EPOCH;
    PROBE(member->group->env, "heartbeat-in-the-previous-epoch");
    return KAFKA_NONE;
}

/* Starts the report from what is known of the member. */
static enum kafka_error report_identify(const struct group *group, struct call *call,
                                        struct report *report) {
    const struct consumer_group_heartbeat_request *body = call->question;
    const struct consumer_member *member = NULL;
    enum kafka_error error = KAFKA_NONE;
    if (body->member_epoch != EPOCH_JOIN) {
        member = consumer_identify(group, body->member_id, body->instance_id, &error);
        if (member != NULL) error = member_check_epoch(member, body->member_epoch, report->owned);
    } else {
        if (body->instance_id.data != NULL)
            report->predecessor = member = map_get(&group->consumer.instances, body->instance_id);
        if (member != NULL && member->progress.epoch != EPOCH_LEAVE_FOR_NOW &&
            !consumer_member_is_guest(member))
            error = KAFKA_UNRELEASED_INSTANCE_ID;
        if (member == NULL) member = map_get(&group->consumer.members, report->member_id);
    }
    report->profile = member != NULL ? member->profile : consumer_profile_default();
    return error;
}

static void profile_update(struct consumer_group_member_metadata_value *profile,
                           struct call *call) {
    const struct consumer_group_heartbeat_request *body = call->question;
    if (body->instance_id.data != NULL) profile->instance_id = body->instance_id;
    if (body->rack_id.data != NULL) profile->rack_id = body->rack_id;
    if (body->rebalance_timeout_ms != -1)
        profile->rebalance_timeout_ms = body->rebalance_timeout_ms;
    if (!body->subscribed_topic_names.is_null) {
        profile->subscribed_topic_names = body->subscribed_topic_names;
        names_sort(&profile->subscribed_topic_names);
    }
    if (body->subscribed_topic_regex.data != NULL)
        profile->subscribed_topic_regex = body->subscribed_topic_regex;
    if (body->server_assignor.data != NULL) profile->server_assignor = body->server_assignor;
    profile->client_id = call->request->client_id;
    profile->client_host = call_client_host(call);
    profile->classic_member_metadata.is_present = false;
}

/* A client sends every field when it starts, and again after any error or lost answer. */
static bool heartbeat_is_full(const struct consumer_group_heartbeat_request *body) {
    return body->rebalance_timeout_ms != -1 && !body->topic_partitions.is_null &&
           (!body->subscribed_topic_names.is_null || body->subscribed_topic_regex.data != NULL);
}

static void heartbeat_answer(const struct consumer_member *member, struct call *call,
                             bool with_assignment) {
    struct consumer_group_heartbeat_response *response = call->answer;
    struct arena *arena = &call->request->arena;
    response->member_id = call_copy(call, member->id);
    response->member_epoch = member->progress.epoch;
    response->heartbeat_interval_ms =
        (int32_t)member->group->groups->config->group_consumer_heartbeat_interval_ms;
    response->assignment.is_present = with_assignment;
    if (!with_assignment) return;
    struct partition_run_array runs = partition_set_runs(arena, &member->progress.assigned);
    FOR_EACH (run, runs)
        *ARENA_PUSH(arena, response->assignment.topic_partitions) =
            (struct consumer_group_heartbeat_response_topic_partitions){run->topic_id,
                                                                        run->indexes};
}

static enum kafka_error heartbeat_stay(struct group *group, struct call *call) {
    const struct consumer_group_heartbeat_request *body = call->question;
    struct arena *arena = &call->request->arena;
    struct partition_set owned = {0};
    FOR_EACH (topic, body->topic_partitions)
        partition_set_add(arena, &owned, topic->topic_id, &topic->partitions);
    partition_set_sort(&owned);
    struct report report = {.member_id = body->member_id,
                            .owned = body->topic_partitions.is_null ? NULL : &owned};
    if (report.member_id.size == 0) report.member_id = call_random_id(call);

    enum kafka_error error = consumer_check_room(group, report.member_id, call);
    if (error == KAFKA_NONE) error = report_identify(group, call, &report);
    if (error != KAFKA_NONE) return error;
    profile_update(&report.profile, call);
    bool is_reassigned;
    error = consumer_take_report(group, call, &report, &is_reassigned);
    if (error != KAFKA_NONE) return error;

    const struct consumer_member *member = map_get(&group->consumer.members, report.member_id);
    heartbeat_answer(member, call, is_reassigned || heartbeat_is_full(body));
    return KAFKA_NONE;
}

static bool pattern_is_valid(struct env *env, struct bytes text) {
    struct pattern *pattern = pattern_compile(env, text);
    bool is_valid = pattern != NULL;
    pattern_free(pattern);
    return is_valid;
}

static enum kafka_error heartbeat_decide(void *state, struct call *call) {
    struct groups *groups = state;
    const struct consumer_group_heartbeat_request *body = call->question;
    struct group *group = groups_find(groups, body->group_id);
    bool is_consumer = group != NULL && group->type == GROUP_CONSUMER;
    if (!is_consumer && body->member_epoch != EPOCH_JOIN) return refuse_group(call, group);
    if (body->member_epoch < 0) return heartbeat_leave(group, call);

    struct bytes pattern = body->subscribed_topic_regex;
    if (pattern.size > 0 && !pattern_is_valid(groups->env, pattern))
        return call_error(call, KAFKA_INVALID_REGULAR_EXPRESSION,
                          "The pattern is not a regular expression in RE2's syntax.");
    enum kafka_error error = is_consumer ? KAFKA_NONE : group_make_consumer(groups, call);
    return error != KAFKA_NONE ? error : heartbeat_stay(groups_find(groups, body->group_id), call);
}

static void heartbeat_fail(struct call *call, enum kafka_error error) {
    *(struct consumer_group_heartbeat_response *)call->answer =
        (struct consumer_group_heartbeat_response){.error_code = (int16_t)error,
                                                   .error_message = bytes_of_string(call->why)};
}

/* Checking */

static bool is_given_blank(struct bytes text) {
    return text.data != NULL && java_string_is_blank(text);
}

/* NULL if the request is well formed, or else a sentence for the client. */
static const char *heartbeat_problem(const struct request *request) {
    const struct consumer_group_heartbeat_request *body = request->body;
    int32_t epoch = body->member_epoch;
    size_t owned_count = 0;
    FOR_EACH (topic, body->topic_partitions) owned_count += topic->partitions.count;

    bool needs_id = request->version >= OWN_ID_VERSION || epoch > 0 || epoch == EPOCH_LEAVE;
    if (needs_id && is_given_blank(body->member_id)) return "The member id is empty.";
    if (is_given_blank(body->group_id)) return "The group id is empty.";
    if (is_given_blank(body->instance_id)) return "The instance id is empty.";
    if (is_given_blank(body->rack_id)) return "The rack id is empty.";
    if (owned_count > MEMBER_PARTITIONS_MAX) return "The member owns too many partitions.";
    if (epoch < EPOCH_LEAVE_FOR_NOW) return "The member epoch is below -2.";
    if (epoch == EPOCH_LEAVE_FOR_NOW && body->instance_id.data == NULL)
        return "Only a static member can leave for a while.";
    if (epoch == EPOCH_JOIN && (!heartbeat_is_full(body) || body->topic_partitions.count > 0))
        return "To join, give a rebalance timeout, a subscription and an empty list of partitions.";
    return NULL;
}

void group_handle_consumer_heartbeat(struct coordinator *coordinator, struct request *request) {
    const struct consumer_group_heartbeat_request *body = request->body;
    struct call call = {.key = body->group_id, .decide = heartbeat_decide, .fail = heartbeat_fail};
    const char *problem = heartbeat_problem(request);
    enum assignor assignor;
    if (!consumer_protocol_is_enabled(coordinator->replicas)) {
        call.objection = call_error(&call, KAFKA_UNSUPPORTED_VERSION,
                                    "The consumer protocol is switched off: use the classic one.");
    } else if (problem != NULL) {
        call.objection = call_error(&call, KAFKA_INVALID_REQUEST, problem);
    } else if (body->server_assignor.data != NULL &&
               !assignor_find(coordinator->replicas->config, body->server_assignor, &assignor)) {
        call.objection = call_error(&call, KAFKA_UNSUPPORTED_ASSIGNOR,
                                    "The broker's group.consumer.assignors lacks that assignor.");
    }
    coordinator_serve(coordinator, request, call);
}
