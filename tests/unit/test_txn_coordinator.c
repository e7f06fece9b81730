/* The transaction coordinator, in whole nodes. */
#include "tests/unit/support/txn_client.h"

#include "metadata/acls.h"
#include "metadata/features.h"
#include "metadata/image.h"

enum { PLANTED_ID = 5000, HOUR_MS = 3600 * 1000 };

static struct txn_status planted(struct lab *lab, enum txn_state state, int16_t epoch) {
    static struct txn_partition partition = {{(const uint8_t *)"t", 1}, 0};
    int64_t now_ms = world_wall_ms(lab->fixture->world);
    return (struct txn_status){state,
                               {PLANTED_ID, epoch},
                               NO_PRODUCER_ID,
                               NO_PRODUCER_ID,
                               .timeout_ms = TXN_TIMEOUT_MS,
                               .started_ms = now_ms,
                               .updated_ms = now_ms,
                               .partitions = {&partition, txn_state_is_idle(state) ? 0 : 1}};
}

static struct txn_client plant(struct lab *lab, struct txn_status status, bool is_v2) {
    txn_lab_open(lab, 1);
    txn_lab_plant(lab, "x", status);
    struct txn_client client = txn_client_make(lab, "x", is_v2);
    client.producer = status.producer;
    return client;
}

/* The next transaction starts at once, and waits for the markers instead of being refused. */
static void transactions_follow_each_other_in_both_flows(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 3);
    int64_t end = 0;
    for (int is_v2 = 0; is_v2 <= 1; is_v2++) {
        struct txn_client client = txn_client_start(lab, is_v2 ? "new" : "old", is_v2);
        int64_t began_ms = lab_now_ms(lab);
        for (int i = 0; i < 10; i++, end += 2) {
            txn_write(&client, 0);
            txn_write(&client, 1);
            assert_int_equal(txn_lab_stable_end(lab, 0), end);
            OK(txn_end(&client, i % 2 == 0));
            assert_int_equal(client.producer.epoch, is_v2 ? i + 1 : 0);
        }
        assert_in_range(lab_now_ms(lab) - began_ms, 0, 1000);
        lab_advance(lab, TXN_SETTLE_MS);
        assert_true(txn_is(&client, "CompleteAbort"));
        assert_int_equal(txn_lab_stable_end(lab, 1), end);
    }
}

static void a_lone_node_needs_no_settings_and_no_socket_to_itself(void **state) {
    struct lab *lab = *state;
    lab->settings = "advertised.listeners=PLAINTEXT://nowhere:1";
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", true);
    txn_write(&client, 0);
    OK(txn_end(&client, true));
    lab_advance(lab, TXN_SETTLE_MS);
    assert_int_equal(txn_lab_stable_end(lab, 0), 2);
}

static void no_acl_comes_between_a_broker_and_itself(void **state) {
    struct lab *lab = *state;
    lab->settings =
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n"
        "allow.everyone.if.no.acl.found=true";
    txn_lab_open(lab, 1);
    /* First, because the rule also cuts the node off from its controller, which has the ids. */
    struct txn_client client = txn_client_start(lab, "x", true);
    struct create_acls_request_creation acls[2] = {{ACL_CLUSTER, bytes_of_string(ACL_CLUSTER_NAME),
                                                    ACL_LITERAL, bytes_of_string("User:*"),
                                                    bytes_of_string("*"), ACL_ALL, ACL_ALLOW}};
    acls[1] = acls[0];
    acls[1].host = bytes_of_string("127.0.0.1");
    acls[1].permission_type = ACL_DENY;
    const struct create_acls_response *response = lab_call(
        lab, 1, &create_acls_api, 3, &(struct create_acls_request){{acls, COUNT_OF(acls)}});
    OK(response->results.items[1].error_code);
    lab_advance(lab, TXN_SETTLE_MS);
    txn_write(&client, 0);
    OK(txn_end(&client, true));
    lab_advance(lab, TXN_SETTLE_MS);
    assert_int_equal(txn_lab_stable_end(lab, 0), 2);
}

static void a_new_producer_aborts_and_fences_the_old(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    for (int is_v2 = 0; is_v2 <= 1; is_v2++) {
        struct txn_client zombie = txn_client_start(lab, "x", is_v2);
        txn_write(&zombie, is_v2);
        struct txn_client heir = txn_client_start(lab, "x", is_v2);
        assert_int_equal(heir.producer.epoch, zombie.producer.epoch + 2);
        assert_int_equal(txn_lab_stable_end(lab, is_v2), 2);

        OK(txn_add(&heir, 0));
        assert_int_equal(txn_produce(&zombie, is_v2), KAFKA_INVALID_PRODUCER_EPOCH);
        assert_int_equal(txn_add(&zombie, 0), KAFKA_PRODUCER_FENCED);
        assert_int_equal(txn_end(&zombie, true), KAFKA_PRODUCER_FENCED);
        assert_int_equal(txn_end(&zombie, false), KAFKA_PRODUCER_FENCED);
        assert_int_equal(txn_init(&zombie), KAFKA_PRODUCER_FENCED);
        assert_true(txn_is(&heir, "Ongoing"));
    }
}

static void a_retried_bump_gets_the_same_answer_from_a_new_coordinator(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", false), retry = client, late = client;
    OK(txn_init(&client));
    txn_lab_restart(lab, 1);
    OK(txn_init(&retry));
    assert_int_equal(client.producer.epoch, 1);
    assert_int_equal(retry.producer.epoch, 1);

    txn_client_start(lab, "x", false);
    txn_lab_restart(lab, 1);
    assert_int_equal(txn_init(&client), KAFKA_PRODUCER_FENCED);
    assert_int_equal(txn_init(&late), KAFKA_PRODUCER_FENCED);
}

static void a_late_end_reaches_the_next_transaction_only_in_the_old_flow(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    for (int is_v2 = 0; is_v2 <= 1; is_v2++) {
        struct txn_client client = txn_client_start(lab, "x", is_v2);
        txn_write(&client, 0);
        struct txn_client retry = client, late = client;
        OK(txn_end(&client, true));
        OK(txn_end(&retry, true));
        assert_int_equal(retry.producer.epoch, client.producer.epoch);
        assert_int_equal(txn_end(&late, false), KAFKA_INVALID_TXN_STATE);

        txn_write(&client, 0);
        assert_int_equal(txn_end(&late, true), is_v2 ? KAFKA_PRODUCER_FENCED : KAFKA_NONE);
        assert_int_equal(txn_is(&client, "Ongoing"), is_v2);
    }
}

/* Kafka takes any EndTxn of the epoch before for a retry, and tells it the current one. */
static void a_zombie_cannot_learn_the_epoch_of_an_old_flow_heir(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client zombie = txn_client_start(lab, "x", true);
    struct txn_client heir = txn_client_start(lab, "x", false);
    txn_write(&heir, 0);
    OK(txn_end(&heir, true));
    assert_int_equal(txn_end(&zombie, true), KAFKA_PRODUCER_FENCED);
}

static void a_write_outside_the_transaction_is_refused(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 3);
    struct txn_client client = txn_client_start(lab, "x", false);
    txn_write(&client, 0);
    assert_int_equal(txn_produce(&client, 1), KAFKA_TRANSACTION_ABORTABLE);
    assert_int_equal(txn_commit_offset(&client, 1, NULL, -1), KAFKA_TRANSACTION_ABORTABLE);
    OK(txn_end(&client, false));
    lab_advance(lab, TXN_SETTLE_MS);
    assert_int_equal(txn_produce(&client, 0), KAFKA_TRANSACTION_ABORTABLE);
    assert_int_equal(txn_lab_stable_end(lab, 0), 2);
}

static void a_transaction_times_out_and_its_producer_can_resume(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", true);
    txn_write(&client, 0);
    lab_advance(lab, TXN_TIMEOUT_MS / 2);
    txn_write(&client, 1);
    txn_lab_restart(lab, 1);
    assert_true(txn_is(&client, "Ongoing"));
    lab_advance(lab, TXN_TIMEOUT_MS / 2);
    assert_int_equal(txn_lab_stable_end(lab, 0), 2);
    assert_int_equal(txn_end(&client, true), KAFKA_PRODUCER_FENCED);
    OK(txn_end(&client, false));
    txn_write(&client, 0);
}

static void a_clock_that_steps_back_holds_nothing_up(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", false);
    txn_write(&client, 0);
    host_step_wall_clock(lab->nodes[1].host, -HOUR_MS / 2);
    txn_lab_restart(lab, 1);
    lab_advance(lab, TXN_TIMEOUT_MS);
    assert_true(txn_is(&client, "CompleteAbort"));
}

static void a_new_coordinator_finishes_what_was_prepared(void **state) {
    struct lab *lab = *state;
    struct txn_client client = plant(lab, planted(lab, TXN_PREPARE_COMMIT, 3), false);
    assert_true(txn_is(&client, "CompleteCommit"));
    assert_int_equal(txn_lab_stable_end(lab, 0), 1);
}

static void markers_wait_until_the_decision_has_committed(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 3);
    struct txn_client client = txn_client_start(lab, "x", true);
    txn_write(&client, 0);
    int32_t follower = txn_lab_leader(lab, TRANSACTIONS_TOPIC_NAME) == 2 ? 3 : 2;
    disk_stall(lab->nodes[follower].host, lab_now_ms(lab) + 6000);
    assert_int_equal(txn_end(&client, true), KAFKA_COORDINATOR_NOT_AVAILABLE);
    assert_int_equal(txn_lab_stable_end(lab, 0), 0);
    lab_advance(lab, 2000);
    assert_int_equal(txn_lab_stable_end(lab, 0), 2);
    OK(txn_end(&client, true));
}

static void a_deleted_topic_needs_no_marker(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", false);
    txn_write(&client, 0);
    struct delete_topics_request_topic topic = {bytes_of_string("t")};
    lab_call(lab, 1, &delete_topics_api, 6,
             &(struct delete_topics_request){ONE(&topic), .timeout_ms = 1000});
    lab_advance(lab, TXN_SETTLE_MS);
    OK(txn_end(&client, true));
    assert_true(txn_is(&client, "CompleteCommit"));
}

/* When the epochs run out */

static void assert_rotated(struct txn_client *client, const struct txn_client *retry) {
    assert_int_not_equal(client->producer.id, PLANTED_ID);
    assert_int_equal(client->producer.epoch, 0);
    assert_int_equal(retry->producer.id, client->producer.id);
    assert_int_equal(retry->producer.epoch, 0);
    txn_write(client, 0);
    OK(txn_end(client, true));
}

static void the_last_epoch_gives_way_to_a_new_id_at_a_bump(void **state) {
    struct lab *lab = *state;
    struct txn_client client = plant(lab, planted(lab, TXN_EMPTY, PRODUCER_EPOCH_LAST), false);
    struct txn_client retry = client;
    OK(txn_init(&client));
    txn_lab_restart(lab, 1);
    OK(txn_init(&retry));
    assert_rotated(&client, &retry);
}

static void the_last_epoch_gives_way_to_a_new_id_at_a_commit(void **state) {
    struct lab *lab = *state;
    struct txn_client client = plant(lab, planted(lab, TXN_EMPTY, PRODUCER_EPOCH_LAST), true);
    txn_write(&client, 0);
    struct txn_client retry = client;
    assert_int_equal(txn_end(&client, true), KAFKA_COORDINATOR_LOAD_IN_PROGRESS); /* No ids yet. */
    lab_advance(lab, TXN_SETTLE_MS);
    OK(txn_end(&client, true));
    txn_lab_restart(lab, 1);
    assert_true(txn_lab_stable_end(lab, 0) >= 2);
    OK(txn_end(&retry, true));
    assert_rotated(&client, &retry);
}

static void the_last_epoch_gives_way_to_a_new_id_after_a_timeout(void **state) {
    struct lab *lab = *state;
    struct txn_client client = plant(lab, planted(lab, TXN_ONGOING, PRODUCER_EPOCH_LAST), true);
    txn_client_start(lab, "another", true);
    lab_advance(lab, TXN_TIMEOUT_MS);
    assert_int_equal(txn_describe(&client)->producer_epoch, INT16_MAX);
    struct txn_client retry = client;
    OK(txn_end(&client, false));
    OK(txn_end(&retry, false));
    assert_rotated(&client, &retry);
}

/* Limits and the feature */

static void a_transaction_stops_growing_while_its_end_still_fits(void **state) {
    struct lab *lab = *state;
    lab->settings = "message.max.bytes=300";
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, 30, "1");
    struct bytes name = bytes_of_string(TRANSACTIONS_TOPIC_NAME);
    lab_call(lab, 1, &find_coordinator_api, 3, &(struct find_coordinator_request){name, 1});
    lab_advance(lab, TXN_SETTLE_MS);
    struct txn_client client = txn_client_start(lab, "x", true);
    int32_t count = 0;
    while (txn_add(&client, count) == KAFKA_NONE) count++;
    assert_in_range(count, 5, 25);
    assert_int_equal(txn_add(&client, count), KAFKA_UNKNOWN_SERVER_ERROR);
    OK(txn_end(&client, true));
    lab_advance(lab, TXN_SETTLE_MS);
    assert_int_equal(txn_lab_stable_end(lab, count - 1), 1);
}

static void below_version_2_a_timeout_fences_for_good(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    const struct image *image = node_image(lab->nodes[1].node);
    assert_int_equal(image_feature_level(image, FEATURE_TRANSACTION_VERSION), 2);
    struct update_features_request_update update = {bytes_of_string(FEATURE_TRANSACTION_VERSION), 0,
                                                    .upgrade_type = 2};
    const struct update_features_response *response = lab_call(
        lab, 1, &update_features_api, 2, &(struct update_features_request){1000, ONE(&update)});
    OK(response->error_code);
    struct txn_client client = txn_client_start(lab, "x", false);
    txn_write(&client, 0);
    lab_advance(lab, TXN_TIMEOUT_MS + TXN_SETTLE_MS);
    assert_int_equal(txn_lab_stable_end(lab, 0), 2);
    assert_int_equal(txn_init(&client), KAFKA_PRODUCER_FENCED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TXN_TEST(transactions_follow_each_other_in_both_flows),
        TXN_TEST(a_lone_node_needs_no_settings_and_no_socket_to_itself),
        TXN_TEST(no_acl_comes_between_a_broker_and_itself),
        TXN_TEST(a_new_producer_aborts_and_fences_the_old),
        TXN_TEST(a_retried_bump_gets_the_same_answer_from_a_new_coordinator),
        TXN_TEST(a_late_end_reaches_the_next_transaction_only_in_the_old_flow),
        TXN_TEST(a_zombie_cannot_learn_the_epoch_of_an_old_flow_heir),
        TXN_TEST(a_write_outside_the_transaction_is_refused),
        TXN_TEST(a_transaction_times_out_and_its_producer_can_resume),
        TXN_TEST(a_clock_that_steps_back_holds_nothing_up),
        TXN_TEST(a_new_coordinator_finishes_what_was_prepared),
        TXN_TEST(markers_wait_until_the_decision_has_committed),
        TXN_TEST(a_deleted_topic_needs_no_marker),
        TXN_TEST(the_last_epoch_gives_way_to_a_new_id_at_a_bump),
        TXN_TEST(the_last_epoch_gives_way_to_a_new_id_at_a_commit),
        TXN_TEST(the_last_epoch_gives_way_to_a_new_id_after_a_timeout),
        TXN_TEST(a_transaction_stops_growing_while_its_end_still_fits),
        TXN_TEST(below_version_2_a_timeout_fences_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
