/* Membership in both protocols, and moving between them. */
#include "base/fs.h"
#include "tests/unit/support/group_client.h"

/* Sends a heartbeat. A macro, so that a failure names the caller's line. */
#define assert_owns(client, member_epoch, digits)                                                  \
    do {                                                                                           \
        assert_int_equal(consumer_client_heartbeat(client), KAFKA_NONE);                           \
        assert_int_equal((client)->epoch, member_epoch);                                           \
        assert_string_equal((client)->owned, digits);                                              \
    } while (0)

/* The classic protocol */

/* Leaves them in generation 2, with the first as leader. */
static void form_pair(struct group_rig *rig, struct classic_client pair[2],
                      const char *instance_id) {
    pair[0] = (struct classic_client){rig, "", instance_id, "01"};
    pair[1] = (struct classic_client){rig, "", NULL, "23"};
    classic_client_join(&pair[0]);
    classic_client_join(&pair[1]);
    assert_null(classic_client_joined(&pair[1]));
    assert_int_equal(classic_client_heartbeat(&pair[0]), KAFKA_REBALANCE_IN_PROGRESS);
    classic_client_join(&pair[0]);
    assert_int_equal(classic_client_joined(&pair[0])->members.count, 2);
    assert_int_equal(classic_client_joined(&pair[1])->generation_id, 2);

    const struct group_exchange *follower = classic_client_sync(&pair[1], NULL, 0);
    assert_null(follower->response);
    assert_string_equal(classic_synced_partitions(classic_client_sync(&pair[0], pair, 2)), "01");
    assert_string_equal(classic_synced_partitions(follower), "23");
}

static void classic_keep_alive(struct classic_client *client, int64_t duration_ms) {
    for (; duration_ms > 0; duration_ms -= 1000) {
        classic_client_heartbeat(client);
        task_sleep(client->rig->task, 900);
    }
}

static void a_generation_survives_its_coordinator(struct group_rig *rig) {
    struct classic_client pair[2];
    form_pair(rig, pair, NULL);
    group_fail_over(rig);
    assert_string_equal(classic_synced_partitions(classic_client_sync(&pair[1], NULL, 0)), "23");
    assert_int_equal(offset_commit_as(rig, pair[0].id, 2, 7), KAFKA_NONE);
    assert_int_equal(offset_commit_as(rig, pair[0].id, 1, 8), KAFKA_ILLEGAL_GENERATION);
    assert_int_equal(offset_commit_as(rig, "", -1, 8), KAFKA_UNKNOWN_MEMBER_ID);

    classic_keep_alive(&pair[0], CLASSIC_SESSION_MS);
    assert_int_equal(classic_client_heartbeat(&pair[1]), KAFKA_UNKNOWN_MEMBER_ID);
    assert_true(group_logged("rebalances after generation 2: a member's session has expired"));
}

static void a_held_join_ends_with_its_coordinator(struct group_rig *rig) {
    struct classic_client pair[2];
    form_pair(rig, pair, NULL);
    classic_client_join(&pair[0]);
    group_fail_over(rig);
    assert_int_equal(classic_client_joined(&pair[0])->error_code, KAFKA_NOT_COORDINATOR);
    assert_string_equal(group_listed(rig), "classic Stable");
}

static void the_first_rebalance_waits_while_members_come(struct group_rig *rig) {
    struct classic_client first = {rig, ""}, second = {rig, ""};
    classic_client_join(&first);
    classic_client_join(&second);
    task_sleep(rig->task, 1500);
    assert_null(classic_client_joined(&first));
    task_sleep(rig->task, 500);
    assert_int_equal(classic_client_joined(&first)->members.count, 2);
    assert_int_equal(classic_client_joined(&second)->generation_id, 1);
}

static void an_unclaimed_id_holds_a_rebalance_for_one_session(struct group_rig *rig) {
    struct classic_client member = {rig, ""};
    classic_client_join(&member);
    struct join_group_request_protocol protocol = {bytes_of_string("range")};
    struct join_group_request request = {bytes_of_string("g"), CLASSIC_SESSION_MS,
                                         .protocol_type = bytes_of_string("consumer"),
                                         .protocols = {&protocol, 1}};
    const struct join_group_response *response = group_rig_call(rig, &join_group_api, 4, &request);
    assert_int_equal(response->error_code, KAFKA_MEMBER_ID_REQUIRED);

    member.owned = "0";
    classic_client_join(&member);
    task_sleep(rig->task, CLASSIC_SESSION_MS - 1000);
    assert_null(classic_client_joined(&member));
    task_sleep(rig->task, 1000);
    assert_int_equal(classic_client_joined(&member)->members.count, 1);
}

static void members_that_stall_a_rebalance_are_dropped(struct group_rig *rig) {
    struct classic_client pair[2];
    form_pair(rig, pair, NULL);
    classic_client_join(&pair[0]);
    classic_keep_alive(&pair[1], CLASSIC_REBALANCE_MS);
    assert_int_equal(classic_client_joined(&pair[0])->members.count, 1);
    assert_true(group_logged("it did not rejoin in time"));

    classic_keep_alive(&pair[0], CLASSIC_REBALANCE_MS);
    assert_true(group_logged("it sent no SyncGroup in time"));
    assert_string_equal(group_listed(rig), "classic Empty");
}

static void a_static_member_returns_without_a_rebalance(struct group_rig *rig) {
    struct classic_client pair[2], successor = {rig, "", "i"};
    form_pair(rig, pair, "i");
    classic_client_join(&successor);
    assert_true(classic_client_joined(&successor)->skip_assignment);
    group_fail_over(rig);
    assert_string_equal(classic_synced_partitions(classic_client_sync(&successor, NULL, 0)), "01");
    assert_int_equal(classic_client_heartbeat(&pair[0]), KAFKA_FENCED_INSTANCE_ID);
    assert_int_equal(classic_client_heartbeat(&pair[1]), KAFKA_NONE);
}

static void limits_refuse_newcomers(struct group_rig *rig) {
    struct classic_client first = {rig, ""}, second = {rig, ""};
    classic_client_join(&first);
    classic_client_join(&second);
    assert_int_equal(classic_client_joined(&second)->error_code, KAFKA_GROUP_MAX_SIZE_REACHED);
    classic_client_leave(&first);

    struct consumer_client third = {rig, "3"}, fourth = {rig, "4"};
    assert_owns(&third, 1, "0123");
    assert_int_equal(consumer_client_heartbeat(&fourth), KAFKA_GROUP_MAX_SIZE_REACHED);
}

static void sessions_have_bounds(struct group_rig *rig) {
    struct classic_client member = {rig, ""};
    classic_client_join(&member);
    assert_int_equal(classic_client_joined(&member)->error_code, KAFKA_INVALID_SESSION_TIMEOUT);
}

/* The consumer protocol */

static void a_partition_moves_only_once_it_is_released(struct group_rig *rig) {
    struct consumer_client first = {rig, "1"}, second = {rig, "2"};
    assert_owns(&first, 1, "0123");
    assert_owns(&second, 2, "");
    assert_owns(&first, 1, "01");
    group_fail_over(rig);
    assert_owns(&second, 2, "");
    assert_string_equal(group_listed(rig), "consumer Reconciling");
    assert_owns(&first, 2, "01");
    assert_owns(&second, 2, "23");
    assert_string_equal(group_listed(rig), "consumer Stable");
    assert_int_equal(offset_commit_as(rig, "1", 1, 7), KAFKA_STALE_MEMBER_EPOCH);

    first.epoch = 1; /* As if it had missed our answer. */
    assert_owns(&first, 2, "01");
    first.epoch = 1;
    first.owned = "012";
    assert_int_equal(consumer_client_heartbeat(&first), KAFKA_FENCED_MEMBER_EPOCH);
}

static void a_member_that_will_not_revoke_is_dropped(struct group_rig *rig) {
    struct consumer_client first = {rig, "1"}, second = {rig, "2"};
    assert_owns(&first, 1, "0123");
    assert_owns(&second, 2, "");
    assert_owns(&first, 1, "01");
    task_sleep(rig->task, CLASSIC_REBALANCE_MS);
    assert_owns(&second, 3, "0123");
    assert_int_equal(consumer_client_heartbeat(&first), KAFKA_UNKNOWN_MEMBER_ID);
    assert_true(group_logged("member 1 has not kept up with a rebalance"));
}

static void a_static_members_partitions_wait_for_one_session(struct group_rig *rig) {
    struct consumer_client first = {rig, "1", "i"}, second = {rig, "2", "i"};
    assert_owns(&first, 1, "0123");
    assert_int_equal(consumer_client_heartbeat(&second), KAFKA_UNRELEASED_INSTANCE_ID);
    first.epoch = -2;
    assert_owns(&first, -2, "");
    group_fail_over(rig);
    assert_owns(&second, 1, "0123");
    task_sleep(rig->task, 49000);
    assert_string_equal(group_listed(rig), "consumer Stable");
    task_sleep(rig->task, 1000);
    assert_string_equal(group_listed(rig), "consumer Empty");
}

static void patterns_follow_the_topics(struct group_rig *rig) {
    struct consumer_client member = {rig, "1", .pattern = "("};
    assert_int_equal(consumer_client_heartbeat(&member), KAFKA_INVALID_REGULAR_EXPRESSION);
    member.pattern = "[b-z]";
    assert_owns(&member, 1, "");
    assert_owns(&member, 2, "01");
    group_fail_over(rig);
    assert_owns(&member, 2, "01");
    group_rig_add_topic(rig, "c", "sixteen bytes: c", 1);
    assert_owns(&member, 2, "01");
    assert_owns(&member, 3, "010");
    group_rig_remove_topic(rig, "b");
    assert_owns(&member, 4, "0");
}

static void a_large_group_does_not_wait_for_its_target(struct group_rig *rig) {
    enum { TOPICS = 500, MEMBERS = 20 };
    for (int i = 0; i < TOPICS; i++) {
        struct path name = path_format("many-%011d", i);
        group_rig_add_topic(rig, name.text, name.text, 1);
    }
    struct consumer_client members[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        const char *id = (const char *)arena_format(&rig->arena, "%d", i).data;
        members[i] = (struct consumer_client){rig, id, NULL, "many-.*"};
        assert_int_equal(consumer_client_heartbeat(&members[i]), KAFKA_NONE);
        task_sleep(rig->task, 50);
    }
    struct consumer_client *last = &members[MEMBERS - 1];
    int32_t epoch_on_joining = last->epoch;
    assert_true(epoch_on_joining > 0);
    assert_int_equal(consumer_client_heartbeat(last), KAFKA_NONE);
    assert_int_equal(last->epoch, epoch_on_joining + 1);
}

static void the_first_assignor_is_the_default(struct group_rig *rig) {
    struct consumer_client first = {rig, "2"}, second = {rig, "1"};
    assert_owns(&first, 1, "0123");
    assert_owns(&second, 2, "");
    assert_owns(&first, 1, "23");
}

static void the_consumer_protocol_can_be_switched_off(struct group_rig *rig) {
    struct consumer_client member = {rig, "1"};
    assert_int_equal(consumer_client_heartbeat(&member), KAFKA_UNSUPPORTED_VERSION);
}

/* Migration */

static const char *guest_rejoin(struct classic_client *guest) {
    assert_int_equal(classic_client_heartbeat(guest), KAFKA_REBALANCE_IN_PROGRESS);
    classic_client_join(guest);
    return guest->owned = classic_synced_partitions(classic_client_sync(guest, NULL, 0));
}

static void a_live_group_changes_protocol_both_ways(struct group_rig *rig) {
    struct classic_client old = {rig, "", NULL, "0123"};
    struct consumer_client new = {rig, "new"};
    classic_client_join(&old);
    classic_client_sync(&old, &old, 1);
    assert_int_equal(offset_commit_as(rig, old.id, 1, 7), KAFKA_NONE);

    assert_owns(&new, 2, "");
    group_fail_over(rig);
    assert_string_equal(guest_rejoin(&old), "01");
    assert_owns(&new, 2, "");
    assert_string_equal(guest_rejoin(&old), "01");
    assert_owns(&new, 2, "23");
    assert_int_equal(classic_client_heartbeat(&old), KAFKA_NONE);
    assert_string_equal(group_listed(rig), "consumer Stable");

    new.epoch = -1;
    assert_owns(&new, -1, "");
    assert_string_equal(group_listed(rig), "classic PreparingRebalance");
    /* The rebalance is forgotten, but the partitions of the one that left are not. */
    group_fail_over(rig);
    classic_keep_alive(&old, 46000);
    assert_int_equal(classic_client_heartbeat(&old), KAFKA_REBALANCE_IN_PROGRESS);
    classic_client_join(&old);
    assert_int_equal(classic_client_joined(&old)->generation_id, 3);
    assert_int_equal(offset_committed(rig), 7);
}

static void a_static_member_that_left_at_a_downgrade_returns_as_a_new_one(struct group_rig *rig) {
    struct classic_client old = {rig, "", NULL, "0123"}, successor = {rig, "", "seat"};
    struct consumer_client new = {rig, "new", "seat"};
    classic_client_join(&old);
    classic_client_sync(&old, &old, 1);
    assert_owns(&new, 2, "");
    assert_string_equal(guest_rejoin(&old), "01");
    assert_string_equal(guest_rejoin(&old), "01");
    new.epoch = -1;
    assert_owns(&new, -1, "");

    group_fail_over(rig);
    struct classic_client itself = {rig, "new", .generation = old.generation};
    assert_int_equal(classic_client_heartbeat(&itself), KAFKA_UNKNOWN_MEMBER_ID);
    classic_client_join(&successor);
    assert_int_equal(classic_client_heartbeat(&old), KAFKA_REBALANCE_IN_PROGRESS);
}

static void an_upgrade_respects_what_is_still_being_revoked(struct group_rig *rig) {
    struct classic_client old = {rig, "", NULL, "0123"};
    struct consumer_client new = {rig, "new"};
    classic_client_join(&old);
    old.owned = "01";
    classic_client_sync(&old, &old, 1);
    assert_owns(&new, 2, "");
}

static void the_policy_can_forbid_an_upgrade(struct group_rig *rig) {
    struct classic_client old = {rig, ""};
    struct consumer_client new = {rig, "new"};
    classic_client_join(&old);
    assert_int_equal(consumer_client_heartbeat(&new), KAFKA_GROUP_ID_NOT_FOUND);
    classic_client_leave(&old);
    assert_owns(&new, 1, "0123");
}

int main(void) {
    static struct group_case cases[] = {
        GROUP_CASE(a_generation_survives_its_coordinator, ""),
        GROUP_CASE(a_held_join_ends_with_its_coordinator, ""),
        GROUP_CASE(the_first_rebalance_waits_while_members_come,
                   "group.initial.rebalance.delay.ms=1000"),
        GROUP_CASE(an_unclaimed_id_holds_a_rebalance_for_one_session, ""),
        GROUP_CASE(members_that_stall_a_rebalance_are_dropped, ""),
        GROUP_CASE(a_static_member_returns_without_a_rebalance, ""),
        GROUP_CASE(limits_refuse_newcomers, "group.max.size=1\ngroup.consumer.max.size=1"),
        GROUP_CASE(sessions_have_bounds, "group.min.session.timeout.ms=10001"),
        GROUP_CASE(sessions_have_bounds, "group.max.session.timeout.ms=9999"),
        GROUP_CASE(a_partition_moves_only_once_it_is_released, ""),
        GROUP_CASE(a_member_that_will_not_revoke_is_dropped, ""),
        GROUP_CASE(a_static_members_partitions_wait_for_one_session,
                   "group.consumer.session.timeout.ms=50000"),
        GROUP_CASE(patterns_follow_the_topics, ""),
        GROUP_CASE(a_large_group_does_not_wait_for_its_target, ""),
        GROUP_CASE(the_first_assignor_is_the_default, "group.consumer.assignors=range,uniform"),
        GROUP_CASE(the_consumer_protocol_can_be_switched_off,
                   "group.coordinator.rebalance.protocols=classic"),
        GROUP_CASE(a_live_group_changes_protocol_both_ways, ""),
        GROUP_CASE(a_static_member_that_left_at_a_downgrade_returns_as_a_new_one, ""),
        GROUP_CASE(an_upgrade_respects_what_is_still_being_revoked, ""),
        GROUP_CASE(the_policy_can_forbid_an_upgrade, "group.consumer.migration.policy=downgrade"),
    };
    return group_cases_run(cases, COUNT_OF(cases));
}
