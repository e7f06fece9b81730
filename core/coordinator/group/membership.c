/* Coming to, staying in and leaving a consumer group, in either protocol. */
#include "base/probe.h"
#include "coordinator/group/group.h"
#include "coordinator/group/migration.h"
#include "coordinator/names.h"

/* Going */

enum kafka_error consumer_drop_leavers(struct group *group, struct bytes cause) {
    struct shard *shard = group->groups->shard;
    if (migration_downgrade(group, cause)) return KAFKA_NONE;

    /* The epoch comes first, so that no batch removes a member without it. */
    consumer_add_rebalance(group, "%.*s", BYTES_ARG(cause));
    enum kafka_error error = KAFKA_NONE;
    MAP_FOR_EACH (struct consumer_member, member, &group->consumer.members) {
        bool goes = member->is_leaving && error == KAFKA_NONE;
        member->is_leaving = false;
        if (!goes) continue;
        consumer_add_member_tombstones(member);
        error = shard_write_if_large(shard);
    }
    if (error == KAFKA_NONE) error = shard_write(shard);
    consumer_review_patterns(group);
    return error;
}

static void member_expel(struct consumer_member *member, const char *why) {
    struct arena arena = {.env = member->group->env};
    consumer_member_renew(member); /* For another try, should the write be refused. */
    member->is_leaving = true;
    consumer_drop_leavers(member->group,
                          arena_format(&arena, "member %.*s %s", ID_ARG(member->id), why));
    arena_free(&arena);
}

/* Staying */

static void member_on_session_expired(struct timer *timer) {
    struct consumer_member *member = CONTAINER_OF(timer, struct consumer_member, session);
    PROBE(member->group->env, "consumer-session-expired");
    member_expel(member, "has let its session expire");
}

static void member_on_deadline(struct timer *timer) {
    member_expel(CONTAINER_OF(timer, struct consumer_member, deadline),
                 "has not kept up with a rebalance");
}

void consumer_member_renew(struct consumer_member *member) {
    int64_t timeout_ms = consumer_member_is_guest(member)
                             ? member->profile.classic_member_metadata.session_timeout_ms
                             : member->group->groups->config->group_consumer_session_timeout_ms;
    timer_start(member->group->env, &member->session, timeout_ms, member_on_session_expired);
}

void consumer_member_hurry(struct consumer_member *member) {
    timer_start(member->group->env, &member->deadline, member->profile.rebalance_timeout_ms,
                member_on_deadline);
}

void consumer_start_sessions(struct group *group) {
    MAP_FOR_EACH (struct consumer_member, member, &group->consumer.members) {
        consumer_member_renew(member);
        if (member->progress.state == PROGRESS_REVOKING) consumer_member_hurry(member);
    }
}

struct consumer_member *consumer_identify(const struct group *group, struct bytes id,
                                          struct bytes instance_id, enum kafka_error *error) {
    struct consumer_member *member = instance_id.data != NULL
                                         ? map_get(&group->consumer.instances, instance_id)
                                         : map_get(&group->consumer.members, id);
    *error = member == NULL                 ? KAFKA_UNKNOWN_MEMBER_ID
             : !bytes_equal(member->id, id) ? KAFKA_FENCED_INSTANCE_ID
                                            : KAFKA_NONE;
    return *error == KAFKA_NONE ? member : NULL;
}

/* Coming, and reporting */

enum kafka_error consumer_check_room(const struct group *group, struct bytes member_id,
                                     struct call *call) {
    const struct map *members = &group->consumer.members;
    int64_t size_max = MIN(group->groups->config->group_consumer_max_size, GROUP_MEMBERS_MAX);
    if ((int64_t)map_count(members) < size_max || map_get(members, member_id) != NULL)
        return KAFKA_NONE;
    return call_error(call, KAFKA_GROUP_MAX_SIZE_REACHED, "The group is full.");
}

/* A pattern that has yet to be matched starts its rebalance when it has been. */
static bool subscription_changes(const struct group *group,
                                 const struct consumer_group_member_metadata_value *before,
                                 const struct consumer_group_member_metadata_value *after) {
    if (!names_equal(&before->subscribed_topic_names, &after->subscribed_topic_names)) return true;
    return !bytes_equal(before->subscribed_topic_regex, after->subscribed_topic_regex) &&
           (before->subscribed_topic_regex.size > 0 ||
            map_get(&group->consumer.matches, after->subscribed_topic_regex) != NULL);
}

static void report_add_records(const struct group *group, const struct report *report,
                               const struct consumer_member *known) {
    const struct consumer_member *predecessor = report->predecessor;
    if (predecessor != NULL) consumer_add_member_tombstones(predecessor);
    group_add_record(group, RECORD_MEMBER, report->member_id, &report->profile);
    if (predecessor != NULL) {
        PROBE(group->env, "consumer-static-member-replaced");
        struct progress progress = predecessor->progress;
        progress.epoch = progress.previous_epoch = EPOCH_JOIN;
        consumer_add_target(group, report->member_id, &predecessor->target);
        consumer_add_progress(group, report->member_id, &progress);
    }

    const struct consumer_member *former = predecessor != NULL ? predecessor : known;
    struct consumer_group_member_metadata_value before =
        former != NULL ? former->profile : consumer_profile_default();
    /* One id that takes two places leaves a target without a member. */
    bool merges = predecessor != NULL && known != NULL && known != predecessor;
    if (group->consumer.epoch == 0 || merges ||
        subscription_changes(group, &before, &report->profile))
        consumer_add_rebalance(group, "member %.*s has %s", ID_ARG(report->member_id),
                               former != NULL ? "changed its subscription" : "joined");
}

static enum kafka_error report_store(struct group *group, struct call *call,
                                     struct report *report) {
    const struct consumer_member *known = map_get(&group->consumer.members, report->member_id);
    struct bytes stored = known != NULL ? known->encoded_profile : NULL_BYTES;
    struct writer encoded = {.env = group->env};
    group_value_encode(RECORD_MEMBER, &report->profile, &encoded);
    bool is_same = bytes_equal(writer_bytes(&encoded), stored);
    size_t size = encoded.size;
    writer_free(&encoded);

    if (is_same && report->predecessor == NULL) return KAFKA_NONE;
    if (size > MEMBER_METADATA_SIZE_MAX ||
        report->profile.subscribed_topic_names.count > MEMBER_TOPICS_MAX)
        return call_error(call, KAFKA_INVALID_REQUEST, "The subscription is too large.");
    if (group->consumer.metadata_size - stored.size + size > GROUP_METADATA_SIZE_MAX)
        return call_error(call, KAFKA_GROUP_MAX_SIZE_REACHED,
                          "The group's subscriptions are too large.");
    report_add_records(group, report, known);
    return shard_write(group->groups->shard);
}

enum kafka_error consumer_take_report(struct group *group, struct call *call, struct report *report,
                                      bool *is_reassigned) {
    *is_reassigned = false;
    enum kafka_error error = report_store(group, call, report);
    if (error != KAFKA_NONE) return error;
    struct consumer_member *member = map_get(&group->consumer.members, report->member_id);
    consumer_member_renew(member);
    if (member->profile.subscribed_topic_regex.size > 0)
        consumer_note_matcher(group, call->request);
    consumer_review_patterns(group);

    error = consumer_update_target(group);
    struct progress next;
    if (error != KAFKA_NONE || !reconcile(member, report->owned, &call->request->arena, &next))
        return error;
    *is_reassigned = !partition_set_equal(&next.assigned, &member->progress.assigned);
    consumer_add_progress(group, member->id, &next);
    error = shard_write(group->groups->shard);
    timer_stop(&member->deadline);
    if (member->progress.state == PROGRESS_REVOKING) consumer_member_hurry(member);
    return error;
}
