/* Offsets that are committed in transactions. */
#include "tests/unit/support/txn_client.h"

enum { NONE = -1, MINUTE_MS = 60 * 1000 };

static void commit_in_transaction(struct txn_client *client, int64_t offset) {
    if (!client->is_v2) OK(txn_add_offsets(client));
    OK(txn_commit_offset(client, offset, NULL, -1));
}

static void end(struct txn_client *client, bool commits) {
    OK(txn_end(client, commits));
    lab_advance(client->lab, TXN_SETTLE_MS);
}

static void commit_plainly(struct lab *lab, int64_t offset) {
    struct offset_commit_request_partition partition = {0, offset};
    struct offset_commit_request_topic topic = {bytes_of_string("t"),
                                                .partitions = ONE(&partition)};
    const struct offset_commit_response *response =
        lab_call(lab, 1, &offset_commit_api, 8,
                 &(struct offset_commit_request){bytes_of_string("g"), -1, .topics = ONE(&topic)});
    OK(response->topics.items[0].partitions.items[0].error_code);
}

static void offsets_take_effect_at_the_commit_and_survive_loading(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    int64_t stable = NONE;
    for (int round = 0; round < 8; round++) {
        bool is_v2 = round & 1, commits = round & 2, restarts = round & 4;
        struct txn_client client = txn_client_start(lab, "x", is_v2);
        commit_in_transaction(&client, 100);
        commit_in_transaction(&client, round);
        if (restarts) txn_lab_restart(lab, 1);
        assert_int_equal(txn_lab_offset(lab, false), stable);
        assert_int_equal(txn_lab_offset(lab, true), TXN_LAB_UNSTABLE);
        end(&client, commits);
        if (commits) stable = round;
        if (restarts) txn_lab_restart(lab, 1);
        assert_int_equal(txn_lab_offset(lab, true), stable);
    }
}

/* Compaction keeps the later record, so a coordinator that has not loaded since must agree. */
static void the_later_record_wins_whichever_commits_last(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client first = txn_client_start(lab, "x", true);
    struct txn_client second = txn_client_start(lab, "y", true);
    commit_in_transaction(&first, 1);
    commit_in_transaction(&second, 2);
    end(&second, true);
    assert_int_equal(txn_lab_offset(lab, true), TXN_LAB_UNSTABLE);
    end(&first, true);
    assert_int_equal(txn_lab_offset(lab, true), 2);

    commit_in_transaction(&first, 3);
    commit_plainly(lab, 4);
    end(&first, true);
    assert_int_equal(txn_lab_offset(lab, true), 4);
}

static void only_a_current_member_commits(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", true);
    assert_int_equal(txn_commit_offset(&client, 1, "m", 1), KAFKA_ILLEGAL_GENERATION);

    struct bytes topic = bytes_of_string("t");
    const struct consumer_group_heartbeat_response *joined =
        lab_call(lab, 1, &consumer_group_heartbeat_api, 1,
                 &(struct consumer_group_heartbeat_request){
                     bytes_of_string("g"), bytes_of_string("m"), .rebalance_timeout_ms = MINUTE_MS,
                     .subscribed_topic_names = ONE(&topic)});
    OK(joined->error_code);
    int32_t epoch = joined->member_epoch;
    assert_int_equal(txn_commit_offset(&client, 1, "m", epoch + 1), KAFKA_ILLEGAL_GENERATION);
    assert_int_equal(txn_commit_offset(&client, 1, "n", epoch), KAFKA_UNKNOWN_MEMBER_ID);
    assert_int_equal(txn_lab_offset(lab, true), NONE);
    OK(txn_commit_offset(&client, 1, "m", epoch));
    OK(txn_commit_offset(&client, 2, NULL, -1));
}

static void a_deleted_group_loses_its_pending_offsets(void **state) {
    struct lab *lab = *state;
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", true);
    commit_plainly(lab, 1);
    commit_in_transaction(&client, 2);
    struct bytes group = bytes_of_string("g");
    const struct delete_groups_response *response =
        lab_call(lab, 1, &delete_groups_api, 2, &(struct delete_groups_request){ONE(&group)});
    OK(response->results.items[0].error_code);
    end(&client, true);
    assert_int_equal(txn_lab_offset(lab, true), NONE);
    txn_lab_restart(lab, 1);
    assert_int_equal(txn_lab_offset(lab, true), NONE);
}

static void expiry_spares_a_partition_with_a_pending_offset(void **state) {
    struct lab *lab = *state;
    lab->settings = "offsets.retention.minutes=1\noffsets.retention.check.interval.ms=1000";
    txn_lab_open(lab, 1);
    struct txn_client client = txn_client_start(lab, "x", true);
    commit_plainly(lab, 1);
    lab_advance(lab, MINUTE_MS - 5000);
    commit_in_transaction(&client, 2);
    lab_advance(lab, 10000);
    end(&client, true);
    assert_int_equal(txn_lab_offset(lab, true), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TXN_TEST(offsets_take_effect_at_the_commit_and_survive_loading),
        TXN_TEST(the_later_record_wins_whichever_commits_last),
        TXN_TEST(only_a_current_member_commits),
        TXN_TEST(a_deleted_group_loses_its_pending_offsets),
        TXN_TEST(expiry_spares_a_partition_with_a_pending_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
