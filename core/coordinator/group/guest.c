#include "coordinator/group/guest.h"

#include "base/probe.h"
#include "coordinator/group/migration.h"
#include "coordinator/names.h"
#include "protocol/messages/heartbeat.h"
#include "protocol/messages/sync_group.h"

struct consumer_group_member_metadata_value
guest_profile(const struct embedded_subscription *subscription,
              const struct join_group_request_protocol_array *protocols, int32_t session_timeout_ms,
              struct arena *arena) {
    struct consumer_group_member_metadata_value profile = consumer_profile_default();
    profile.rack_id = subscription->rack_id;
    profile.subscribed_topic_names = subscription->topics;
    names_sort(&profile.subscribed_topic_names);

    struct consumer_group_member_metadata_value_classic_member_metadata *classic =
        &profile.classic_member_metadata;
    classic->is_present = true;
    classic->session_timeout_ms = session_timeout_ms;
    FOR_EACH (protocol, *protocols) {
        bool is_repeated = false;
        FOR_EACH (earlier, classic->supported_protocols)
            is_repeated |= bytes_equal(earlier->name, protocol->name);
        if (is_repeated) continue;
        *ARENA_PUSH(arena, classic->supported_protocols) =
            (struct consumer_group_member_metadata_value_supported_protocol){protocol->name,
                                                                             protocol->metadata};
    }
    return profile;
}

/* The protocol that it is told to use. Only a damaged record leaves it none. */
static struct consumer_group_member_metadata_value_supported_protocol
guest_favourite(const struct consumer_member *member) {
    FOR_EACH (protocol, member->profile.classic_member_metadata.supported_protocols)
        return *protocol;
    return (struct consumer_group_member_metadata_value_supported_protocol){0};
}

/* JoinGroup */

/* The guests keep a protocol in common, so that the group can become a classic one again. */
static bool guests_share_protocol(const struct consumer *consumer,
                                  const struct join_group_request *body) {
    if (!bytes_equal_string(body->protocol_type, PROTOCOL_TYPE_CONSUMER)) return false;
    FOR_EACH (protocol, body->protocols)
        if (tally_count(&consumer->guest_protocols, protocol->name) == consumer->guest_count)
            return true;
    return false;
}

static enum kafka_error join_identify(const struct group *group, struct call *call,
                                      struct report *report) {
    const struct join_group_request *body = call->question;
    bool is_static = body->group_instance_id.data != NULL;
    enum kafka_error error = KAFKA_NONE;
    report->member_id = body->member_id.size > 0 ? body->member_id : call_random_id(call);
    if (is_static) {
        const struct consumer_member *holder =
            map_get(&group->consumer.instances, body->group_instance_id);
        if (body->member_id.size == 0) report->predecessor = holder;
        if (body->member_id.size > 0 && holder != NULL && !bytes_equal(holder->id, body->member_id))
            error = KAFKA_FENCED_INSTANCE_ID;
    } else if (body->member_id.size == 0 && call->request->version >= JOIN_ID_REQUIRED_VERSION) {
        ((struct join_group_response *)call->answer)->member_id = report->member_id;
        error = KAFKA_MEMBER_ID_REQUIRED;
    }
    return error;
}

enum kafka_error guest_join(struct group *group, struct call *call) {
    const struct join_group_request *body = call->question;
    struct arena *arena = &call->request->arena;
    enum kafka_error error = consumer_check_room(group, body->member_id, call);
    if (error != KAFKA_NONE) return error;
    if (!guests_share_protocol(&group->consumer, body)) return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    struct embedded_subscription subscription;
    struct report report = {.owned = &subscription.owned};
    error = join_identify(group, call, &report);
    if (error != KAFKA_NONE) return error;
    if (!embedded_parse_subscription(body->protocols.items[0].metadata, groups_image(group->groups),
                                     arena, &subscription))
        return KAFKA_UNKNOWN_SERVER_ERROR;

    PROBE(group->env, "classic-member-in-a-consumer-group");
    report.profile =
        guest_profile(&subscription, &body->protocols, body->session_timeout_ms, arena);
    report.profile.instance_id = body->group_instance_id;
    report.profile.client_id = call->request->client_id;
    report.profile.client_host = call_client_host(call);
    report.profile.rebalance_timeout_ms = body->rebalance_timeout_ms;
    bool is_reassigned;
    error = consumer_take_report(group, call, &report, &is_reassigned);
    if (error != KAFKA_NONE) return error;

    struct consumer_member *member = map_get(&group->consumer.members, report.member_id);
    struct join_group_response *response = call->answer;
    response->generation_id = member->progress.epoch;
    response->protocol_type = body->protocol_type;
    response->protocol_name = body->protocols.items[0].name;
    response->member_id = report.member_id;
    /* It may have replaced the last member that spoke the newer protocol. */
    struct groups *groups = group->groups;
    if (body->group_instance_id.data != NULL && migration_downgrade_at_rest(group)) {
        response->protocol_name =
            call_copy(call, groups_find(groups, body->group_id)->classic.protocol_name);
    } else {
        consumer_member_hurry(member);
    }
    return KAFKA_NONE;
}

/* The rest */

static struct consumer_member *guest_identify(const struct group *group, struct bytes id,
                                              struct bytes instance_id, int32_t generation,
                                              enum kafka_error *error) {
    struct consumer_member *member = consumer_identify(group, id, instance_id, error);
    if (member == NULL) return NULL;
    *error = consumer_member_is_guest(member) ? consumer_member_check_epoch(member, generation)
                                              : KAFKA_UNKNOWN_MEMBER_ID;
    return *error == KAFKA_NONE ? member : NULL;
}

static enum kafka_error guest_summon(struct consumer_member *member) {
    if (!timer_is_running(&member->deadline)) consumer_member_hurry(member);
    return KAFKA_REBALANCE_IN_PROGRESS;
}

enum kafka_error guest_sync(struct group *group, struct call *call) {
    const struct sync_group_request *body = call->question;
    enum kafka_error error;
    struct consumer_member *member = guest_identify(group, body->member_id, body->group_instance_id,
                                                    body->generation_id, &error);
    if (member == NULL) return error;
    if (!claim_holds(body->protocol_type, bytes_of_string(PROTOCOL_TYPE_CONSUMER)) ||
        !claim_holds(body->protocol_name, guest_favourite(member).name))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    /* One that is revoking stays in its old epoch, and has to hear what it may keep. */
    if (member->progress.epoch != group->consumer.target_epoch &&
        member->progress.state != PROGRESS_REVOKING)
        return guest_summon(member);

    timer_stop(&member->deadline);
    consumer_member_renew(member);
    struct sync_group_response *response = call->answer;
    response->protocol_type = body->protocol_type;
    response->protocol_name = body->protocol_name;
    response->assignment =
        embedded_format_assignment(&member->progress.assigned, guest_favourite(member).metadata,
                                   groups_image(group->groups), &call->request->arena);
    return KAFKA_NONE;
}

enum kafka_error guest_heartbeat(struct group *group, struct call *call) {
    const struct heartbeat_request *body = call->question;
    enum kafka_error error;
    struct consumer_member *member = guest_identify(group, body->member_id, body->group_instance_id,
                                                    body->generation_id, &error);
    if (member == NULL) return error;
    consumer_member_renew(member);
    /* No guest leads, so none of them watches the topics. */
    error = consumer_notice_topics(group);
    if (error != KAFKA_NONE) return error;

    const struct progress *progress = &member->progress;
    bool has_a_step =
        progress->epoch != group->consumer.epoch || progress->state == PROGRESS_REVOKING ||
        (progress->state == PROGRESS_AWAITING_RELEASE && !reconcile_is_blocked(member));
    return has_a_step ? guest_summon(member) : KAFKA_NONE;
}

enum kafka_error guest_leave(struct group *group, const struct leave_group_request_member *leaver) {
    enum kafka_error error = KAFKA_UNKNOWN_MEMBER_ID;
    struct consumer_member *member = NULL;
    if (leaver->member_id.size > 0) {
        member = consumer_identify(group, leaver->member_id, leaver->group_instance_id, &error);
    } else if (leaver->group_instance_id.data != NULL) {
        member = map_get(&group->consumer.instances, leaver->group_instance_id);
    }
    if (member == NULL) return error;
    member->is_leaving = true;
    return KAFKA_NONE;
}
