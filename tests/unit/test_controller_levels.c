/* The controller among nodes of other releases. */
#include "tests/unit/support/controller_rig.h"

#include "metadata/features.h"
#include "raft/raft.h"

static int upgrade(struct rig *rig, int16_t level) {
    struct update_features_request_update update = {bytes_of_string(FEATURE_METADATA_VERSION),
                                                    level, .upgrade_type = 1};
    const struct update_features_request body = {.feature_updates = {&update, 1}};
    return ((const struct update_features_response *)rig_call(rig, &update_features_api, &body))
        ->error_code;
}

static void register_controller(struct rig *rig, int32_t id, int16_t level_max) {
    struct controller_registration_request_feature feature = {
        bytes_of_string(FEATURE_METADATA_VERSION), 7, level_max};
    const struct controller_registration_request body = {id, test_uuid(id),
                                                         .features = {&feature, 1}};
    const struct controller_registration_response *response =
        rig_call(rig, &controller_registration_api, &body);
    assert_int_equal(response->error_code, KAFKA_NONE);
}

static int unregister_controller(struct rig *rig, int32_t id) {
    const struct unregister_controller_response *response =
        rig_call(rig, &unregister_controller_api, &(struct unregister_controller_request){id});
    return response->error_code;
}

static void test_the_oldest_node_holds_an_upgrade_back(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    struct broker_registration_request broker = rig_registration(rig, 1);
    broker.features.items[0].max_supported_version = 31;
    assert_int_equal(rig_register(rig, &broker), KAFKA_NONE);
    register_controller(rig, 5, 29);
    assert_int_equal(upgrade(rig, 30), KAFKA_INVALID_UPDATE_VERSION);
    register_controller(rig, 5, 40);
    rig_fail_over(rig);
    assert_int_equal(upgrade(rig, 32), KAFKA_INVALID_UPDATE_VERSION);
    assert_int_equal(upgrade(rig, 31), KAFKA_NONE);

    broker.features.items[0].max_supported_version = 40;
    assert_int_equal(rig_register(rig, &broker), KAFKA_NONE);
    assert_int_equal(upgrade(rig, METADATA_NEWEST + 1), KAFKA_INVALID_UPDATE_VERSION);
    assert_int_equal(rig->image->metadata_level, 31);
    rig_free(rig);
}

static void test_a_controller_is_unregistered_from_the_level_that_has_it(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    register_controller(rig, 5, 33);
    assert_int_equal(unregister_controller(rig, 5), KAFKA_UNSUPPORTED_VERSION);
    assert_int_equal(upgrade(rig, 33), KAFKA_NONE);
    assert_int_equal(unregister_controller(rig, RIG_NODE_ID), KAFKA_INVALID_REQUEST);
    assert_int_equal(unregister_controller(rig, 5), KAFKA_NONE);
    assert_null(image_controller(rig->image, 5));
    assert_int_equal(unregister_controller(rig, 5), KAFKA_CONTROLLER_ID_NOT_REGISTERED);
    rig_free(rig);
}

static void append(struct rig *rig, const struct schema *schema, const void *body) {
    struct writer writer = {.env = rig->fixture->env};
    metadata_record_encode(schema, body, &writer);
    struct bytes record = writer_bytes(&writer);
    assert_true(raft_append(rig->raft, raft_epoch(rig->raft), &record, 1));
    writer_free(&writer);
}

static void test_a_transaction_that_a_predecessor_left_open_is_aborted(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    append(rig, &begin_transaction_record_schema, &(struct begin_transaction_record){0});
    append(rig, &topic_record_schema, &(struct topic_record){bytes_of_string("t"), test_uuid(1)});
    rig_fail_over(rig);
    assert_true(rig->image->is_in_transaction);
    rig_start_brokers(rig, "1");
    assert_false(rig->image->is_in_transaction);
    assert_int_equal(map_count(&rig->image->topics), 0);
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_oldest_node_holds_an_upgrade_back),
        cmocka_unit_test(test_a_controller_is_unregistered_from_the_level_that_has_it),
        cmocka_unit_test(test_a_transaction_that_a_predecessor_left_open_is_aborted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
