/* The coordinator runtime, seen through committed offsets; and how those end. */
#include "tests/unit/support/group_client.h"

enum { MINUTE_MS = 60 * 1000 };

static int16_t fetch_error(const struct group_exchange *exchange) {
    assert(exchange->response != NULL);
    return ((const struct offset_fetch_response *)exchange->response)->error_code;
}

static void answers_wait_for_the_watermark(struct group_rig *rig) {
    group_rig_set_lagging(rig, true);
    const struct group_exchange *commit = offset_send_commit(rig, "", -1, 0, 7);
    const struct group_exchange *fetch = offset_send_fetch(rig);
    group_rig_settle(rig);
    assert_null(commit->response);
    assert_null(fetch->response);
    group_rig_set_lagging(rig, false);
    group_rig_settle(rig);
    assert_int_equal(offset_commit_error(commit), KAFKA_NONE);
    assert_int_equal(fetch_error(fetch), KAFKA_NONE);
}

static void a_timeout_keeps_the_state(struct group_rig *rig) {
    group_rig_set_lagging(rig, true);
    const struct group_exchange *commit = offset_send_commit(rig, "", -1, 0, 7);
    task_sleep(rig->task, 400);
    assert_int_equal(offset_commit_error(commit), KAFKA_COORDINATOR_NOT_AVAILABLE);
    group_rig_set_lagging(rig, false);
    assert_int_equal(offset_committed(rig), 7);
}

static void too_few_replicas_refuse_commits_but_not_reads(struct group_rig *rig) {
    assert_int_equal(offset_commit_as(rig, "", -1, 7), KAFKA_NONE);
    rig->partition->isr_size_min = 1;
    assert_int_equal(offset_commit_as(rig, "", -1, 8), KAFKA_COORDINATOR_NOT_AVAILABLE);
    assert_int_equal(offset_committed(rig), 7);
}

/* KAFKA-10614 */
static void an_old_epoch_cannot_unload_a_new_one(struct group_rig *rig) {
    group_rig_set_lagging(rig, true);
    const struct group_exchange *commit = offset_send_commit(rig, "", -1, 0, 7);
    for (int i = 0; i < 3; i++) {
        group_rig_resign(rig);
        assert_int_equal(fetch_error(offset_send_fetch(rig)), KAFKA_NOT_COORDINATOR);
        group_rig_lead(rig);
        assert_int_equal(fetch_error(offset_send_fetch(rig)), KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
        task_yield(rig->task);
    }
    group_rig_settle(rig);
    assert_int_equal(offset_commit_error(commit), KAFKA_NOT_COORDINATOR);

    const struct group_exchange *fetch = offset_send_fetch(rig);
    group_rig_settle(rig);
    assert_null(fetch->response); /* What it loaded has not committed either. */
    group_rig_set_lagging(rig, false);
    assert_int_equal(offset_committed(rig), 7);
}

static void loading_takes_many_reads(struct group_rig *rig) {
    for (int64_t offset = 0; offset <= 3000; offset++) offset_send_commit(rig, "", -1, 0, offset);
    group_rig_settle(rig);
    group_rig_lead(rig);
    task_sleep(rig->task, MINUTE_MS);
    assert_int_equal(offset_committed(rig), 3000);
    assert_true(group_logged("after loading 3001 records"));
}

static void only_unknown_types_are_skipped(struct group_rig *rig) {
    static const uint8_t share_key[] = {0, 11, 0, 1, 'g'}, group_key[] = {0, 2, 0, 1, 'g'};
    static const uint8_t future_value[] = {0, 99};
    assert_int_equal(offset_commit_as(rig, "", -1, 7), KAFKA_NONE);
    group_rig_append(rig, BYTES_OF(share_key), BYTES_OF(future_value));
    group_fail_over(rig);
    assert_int_equal(offset_committed(rig), 7);

    group_rig_append(rig, BYTES_OF(group_key), BYTES_OF(future_value));
    group_fail_over(rig);
    assert_int_equal(fetch_error(offset_send_fetch(rig)), KAFKA_NOT_COORDINATOR);
    assert_true(group_logged("cannot load the batch at offset 2"));
}

static int16_t commit_with(struct group_rig *rig, size_t metadata_size, int64_t retention_ms) {
    struct offset_commit_request_partition partition = {
        0, 7, -1,
        .committed_metadata =
            bytes_make(arena_allocate(&rig->arena, metadata_size), metadata_size)};
    struct offset_commit_request_topic topic = {bytes_of_string("a"),
                                                .partitions = {&partition, 1}};
    struct offset_commit_request request = {
        bytes_of_string("g"), -1, .retention_time_ms = retention_ms, {&topic, 1}};
    const struct group_exchange *exchange = group_rig_send(rig, &offset_commit_api, 2, &request);
    group_rig_settle(rig);
    return offset_commit_error(exchange);
}

static void large_commits_change_nothing(struct group_rig *rig) {
    assert_int_equal(commit_with(rig, 1001, -1), KAFKA_OFFSET_METADATA_TOO_LARGE);
    assert_int_equal(commit_with(rig, 1000, -1), KAFKA_INVALID_COMMIT_OFFSET_SIZE);
    assert_string_equal(group_listed(rig), "");
    assert_int_equal(commit_with(rig, 100, -1), KAFKA_NONE);
}

static void offsets_outlive_their_group_by_the_retention(struct group_rig *rig) {
    struct consumer_client member = {.rig = rig, .id = "m"};
    consumer_client_heartbeat(&member);
    assert_int_equal(offset_commit_as(rig, "m", member.epoch, 7), KAFKA_NONE);
    for (int i = 0; i < 6; i++) {
        task_sleep(rig->task, MINUTE_MS / 2);
        consumer_client_heartbeat(&member);
    }
    member.epoch = -1;
    consumer_client_heartbeat(&member);
    group_fail_over(rig);
    task_sleep(rig->task, MINUTE_MS - 2000);
    assert_int_equal(offset_committed(rig), 7);
    task_sleep(rig->task, 4000);
    assert_int_equal(offset_committed(rig), -1);
    assert_string_equal(group_listed(rig), "");
}

static void a_commit_may_bring_its_own_retention(struct group_rig *rig) {
    assert_int_equal(commit_with(rig, 0, 5000), KAFKA_NONE);
    group_fail_over(rig);
    assert_int_equal(offset_committed(rig), 7);
    task_sleep(rig->task, 6000);
    assert_int_equal(offset_committed(rig), -1);
}

static void offsets_go_with_their_topic(struct group_rig *rig) {
    assert_int_equal(offset_commit_as(rig, "", -1, 7), KAFKA_NONE);
    group_rig_resign(rig);
    group_rig_remove_topic(rig, "a");
    group_rig_add_topic(rig, "a", "another topic a.", 1);
    group_fail_over(rig);
    assert_int_equal(offset_committed(rig), -1);
    assert_true(group_logged("loses 1 offsets"));

    assert_int_equal(offset_commit_as(rig, "", -1, 8), KAFKA_NONE);
    int64_t end_offset = rig->partition->log->assigned_end;
    group_rig_remove_topic(rig, "a");
    assert_int_equal(offset_committed(rig), -1);
    assert_int_equal(rig->partition->log->assigned_end, end_offset + 1);
}

static int16_t delete_group(struct group_rig *rig) {
    struct bytes id = bytes_of_string("g");
    const struct delete_groups_response *response =
        group_rig_call(rig, &delete_groups_api, 2, &(struct delete_groups_request){{&id, 1}});
    return response->results.items[0].error_code;
}

static int16_t delete_offset(struct group_rig *rig) {
    struct offset_delete_request_partition partition = {0};
    struct offset_delete_request_topic topic = {bytes_of_string("a"), {&partition, 1}};
    const struct offset_delete_response *response =
        group_rig_call(rig, &offset_delete_api, 0,
                       &(struct offset_delete_request){bytes_of_string("g"), {&topic, 1}});
    return response->topics.items[0].partitions.items[0].error_code;
}

static void what_is_deleted_stays_deleted(struct group_rig *rig) {
    struct classic_client member = {.rig = rig, .id = "", .owned = "0"};
    classic_client_join(&member);
    classic_client_sync(&member, &member, 1);
    assert_int_equal(offset_commit_as(rig, member.id, member.generation, 7), KAFKA_NONE);
    assert_int_equal(delete_offset(rig), KAFKA_GROUP_SUBSCRIBED_TO_TOPIC);
    assert_int_equal(delete_group(rig), KAFKA_NON_EMPTY_GROUP);

    classic_client_leave(&member);
    assert_int_equal(delete_offset(rig), KAFKA_NONE);
    assert_int_equal(offset_committed(rig), -1);
    assert_int_equal(offset_commit_as(rig, "", -1, 8), KAFKA_NONE);
    assert_int_equal(delete_group(rig), KAFKA_NONE);
    group_fail_over(rig);
    assert_int_equal(delete_group(rig), KAFKA_GROUP_ID_NOT_FOUND);
    assert_int_equal(offset_committed(rig), -1);
}

static void a_streams_group_keeps_its_id_until_it_is_deleted(struct group_rig *rig) {
    static const uint8_t keys[][8] = {{0, 17, 0, 1, 'g'}, {0, 19, 0, 1, 'g', 0, 1, 'm'}};
    static const uint8_t value[] = {0, 0};
    group_rig_append(rig, bytes_make(keys[0], 5), BYTES_OF(value));
    group_rig_append(rig, BYTES_OF(keys[1]), BYTES_OF(value));
    group_fail_over(rig);
    assert_int_equal(offset_commit_as(rig, "", -1, 7), KAFKA_NONE);
    task_sleep(rig->task, 3 * MINUTE_MS);
    assert_int_equal(offset_committed(rig), 7);

    struct consumer_client consumer = {.rig = rig, .id = "m"};
    struct classic_client classic = {.rig = rig, .id = ""};
    assert_int_equal(consumer_client_heartbeat(&consumer), KAFKA_GROUP_ID_NOT_FOUND);
    classic_client_join(&classic);
    assert_int_equal(classic_client_joined(&classic)->error_code,
                     KAFKA_INCONSISTENT_GROUP_PROTOCOL);

    assert_int_equal(delete_group(rig), KAFKA_NONE);
    group_fail_over(rig);
    assert_int_equal(offset_committed(rig), -1);
    assert_int_equal(consumer_client_heartbeat(&consumer), KAFKA_NONE);
}

#define QUICK_EXPIRY "offsets.retention.minutes=1\noffsets.retention.check.interval.ms=1000"

int main(void) {
    static struct group_case cases[] = {
        GROUP_CASE(answers_wait_for_the_watermark, ""),
        GROUP_CASE(a_timeout_keeps_the_state, "offsets.commit.timeout.ms=300"),
        GROUP_CASE(too_few_replicas_refuse_commits_but_not_reads, ""),
        GROUP_CASE(an_old_epoch_cannot_unload_a_new_one, ""),
        GROUP_CASE(loading_takes_many_reads, "offsets.load.buffer.size=1000"),
        GROUP_CASE(only_unknown_types_are_skipped, ""),
        GROUP_CASE(a_streams_group_keeps_its_id_until_it_is_deleted, QUICK_EXPIRY),
        GROUP_CASE(large_commits_change_nothing,
                   "offset.metadata.max.bytes=1000\nmessage.max.bytes=1000"),
        GROUP_CASE(offsets_outlive_their_group_by_the_retention, QUICK_EXPIRY),
        GROUP_CASE(a_commit_may_bring_its_own_retention, QUICK_EXPIRY),
        GROUP_CASE(offsets_go_with_their_topic, ""),
        GROUP_CASE(what_is_deleted_stays_deleted, ""),
    };
    return group_cases_run(cases, COUNT_OF(cases));
}
