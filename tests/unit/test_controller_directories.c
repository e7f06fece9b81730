/* What the controller makes of a broker's directories (KIP-858). */
#include "tests/unit/support/controller_rig.h"

#include "metadata/directories.h"

enum { SECOND_DISK = 77 };

/* Broker 1 has two directories, and leads both partitions of "t". */
static struct rig *cluster(void) {
    struct rig *rig = rig_create("");
    struct broker_registration_request body = rig_registration(rig, 1);
    *ARENA_PUSH(&rig->arena, body.log_dirs) = test_uuid(SECOND_DISK);
    assert_int_equal(rig_register(rig, &body), KAFKA_NONE);
    rig_pass_time(rig, 0, "1");
    rig_start_brokers(rig, "234");
    rig_create_topic(rig, "123", 2);
    return rig;
}

static void report_failure(struct rig *rig, int directory) {
    struct broker_heartbeat_request body = rig_heartbeat(rig, 1);
    *ARENA_PUSH(&rig->arena, body.offline_log_dirs) = test_uuid(directory);
    const struct broker_heartbeat_response *response = rig_call(rig, &broker_heartbeat_api, &body);
    assert_int_equal(response->error_code, KAFKA_NONE);
    assert_false(response->is_fenced);
}

static void test_a_failed_directory_takes_only_its_replicas(void **state) {
    (void)state;
    struct rig *rig = cluster();
    assert_int_equal(rig_assign(rig, 1, 0, test_uuid(SECOND_DISK)), KAFKA_NONE);
    report_failure(rig, SECOND_DISK);
    assert_string_equal(rig_state(rig, 0), "2/23//");
    assert_string_equal(rig_state(rig, 1), "1/123//");

    /* Word of the failure may overtake that of an assignment. */
    assert_int_equal(rig_assign(rig, 1, 1, test_uuid(SECOND_DISK)), KAFKA_NONE);
    assert_string_equal(rig_state(rig, 1), "2/23//");

    report_failure(rig, SECOND_DISK);
    report_failure(rig, 1);
    assert_int_equal(image_broker(rig->image, 1)->directories.count, 1);
    rig_free(rig);
}

static void test_a_lost_replica_is_elected_by_no_route(void **state) {
    (void)state;
    struct rig *rig = cluster();
    assert_int_equal(rig_assign(rig, 1, 0, DIRECTORY_LOST), KAFKA_NONE);
    assert_string_equal(rig_state(rig, 0), "2/23//");
    assert_int_equal(rig_assign(rig, 3, 0, DIRECTORY_LOST), KAFKA_NONE);
    assert_string_equal(rig_state(rig, 0), "2/2//");
    assert_int_equal(rig_assign(rig, 2, 0, DIRECTORY_LOST), KAFKA_NONE);
    rig_fail_over(rig);
    rig_pass_time(rig, 0, "123");
    assert_string_equal(rig_state(rig, 0), "-///2");

    assert_int_equal(rig_assign(rig, 2, 0, test_uuid(2)), KAFKA_NONE);
    assert_string_equal(rig_state(rig, 0), "2/2//");
    assert_string_equal(rig_state(rig, 1), "1/123//");
    rig_free(rig);
}

static void test_assignments_that_are_refused(void **state) {
    (void)state;
    struct rig *rig = cluster();
    assert_int_equal(rig_assign(rig, 4, 0, test_uuid(4)), KAFKA_NOT_LEADER_OR_FOLLOWER);
    assert_int_equal(rig_assign(rig, 1, 2, test_uuid(1)), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    assert_int_equal(rig_assign(rig, 1, -1, test_uuid(1)), KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    rig->epochs[1]--;
    assert_int_equal(rig_assign(rig, 1, 0, DIRECTORY_LOST), KAFKA_STALE_BROKER_EPOCH);
    assert_string_equal(rig_state(rig, 0), "1/123//");
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_failed_directory_takes_only_its_replicas),
        cmocka_unit_test(test_a_lost_replica_is_elected_by_no_route),
        cmocka_unit_test(test_assignments_that_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
