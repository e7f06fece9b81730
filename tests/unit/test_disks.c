/* Whole nodes on disks that are slow to sync, lose power, fill up and fail. */
#include "tests/unit/support/lab.h"

#include "metadata/image.h"
#include "protocol/errors.h"

#define TWO_DIRECTORIES "log.dirs=/data,/second\n"
#define SYNCED "log.flush.interval.messages=1\n"
#define PLEDGE "/data/klamm-synced-epoch"

enum { SYNC_MS = 100, VALUE_SIZE = 1000, WRITERS = 20 };

static struct lab *lab_open(const char *settings, int32_t node_count, int32_t voter_count) {
    struct lab *lab = lab_create();
    lab->settings = settings;
    lab_launch(lab, node_count, voter_count);
    return lab;
}

static void lab_restart(struct lab *lab, int32_t id) {
    host_lose_power(lab->nodes[id].host);
    assert_true(lab_start(lab, id));
}

static const struct image_partition *partition_of(const struct lab *lab) {
    return image_partition(lab_topic(lab, "t"), 0);
}

/* With an end of -1 if the node has no such replica. */
static struct replica_view view_of(const struct lab *lab, int32_t id) {
    struct replica_view view = {.end_offset = -1};
    const struct image_topic *topic = lab_topic(lab, "t");
    if (topic != NULL) node_view_replica(lab->nodes[id].node, topic->id, 0, &view);
    return view;
}

static bool first_leads(struct lab *lab) {
    return lab->nodes[1].is_ready && view_of(lab, 1).is_leader;
}

static int16_t move_to(struct lab *lab, int32_t id, const char *path) {
    struct alter_replica_log_dirs_request_topic topic = {bytes_of_string("t"), ONE(&(int32_t){0})};
    struct alter_replica_log_dirs_request_dir dir = {bytes_of_string(path), ONE(&topic)};
    const struct alter_replica_log_dirs_response *response =
        lab_call(lab, id, &alter_replica_log_dirs_api, 2,
                 &(struct alter_replica_log_dirs_request){ONE(&dir)});
    return response->results.items[0].partitions.items[0].error_code;
}

/* Syncing */

static void slow_down_syncs(struct lab *lab) {
    for (int32_t id = 1; id <= lab->node_count; id++)
        disk_settings(lab->nodes[id].host)->sync_latency =
            (struct latency){SYNC_MS * 1000, SYNC_MS * 1000};
}

static void test_leader_and_followers_sync_side_by_side(void **state) {
    (void)state;
    struct lab *lab = lab_open(SYNCED, 3, 3);
    lab_create_topic(lab, 1, "123");
    slow_down_syncs(lab);
    int64_t began_ms = lab_now_ms(lab);
    lab_produce_many(lab, 1, (struct lab_batch){.awaits_all = true});
    assert_in_range(lab_now_ms(lab) - began_ms, SYNC_MS, SYNC_MS * 3 / 2);
    lab_free(lab);
}

static void write_one(struct task *task, void *argument) {
    struct lab *lab = argument;
    task_sleep(task, (int64_t)env_random_below(task->env, SYNC_MS));
    struct produce_request_partition partition = {.records.bytes =
                                                      lab_build(lab, (struct lab_batch){0})};
    struct produce_request_topic topic = {.name = bytes_of_string("t"),
                                          .partition_data = ONE(&partition)};
    struct produce_request request = {.acks = 1, .topic_data = ONE(&topic)};
    struct rpc_client client = {.env = task->env, .client_id = "writer"};
    struct rpc rpc = {&produce_api, 9, &request, LAB_NEVER_MS};
    rpc_client_aim(&client, "n1", LAB_BROKER_PORT);
    lab->due -= rpc_call(task, &client, &rpc) == STATUS_OK;
    rpc_release(&rpc);
    rpc_client_close(&client);
}

static bool all_are_answered(struct lab *lab) {
    return lab->due == 0;
}

static void test_requests_share_a_sync(void **state) {
    (void)state;
    struct lab *lab = lab_open(SYNCED, 1, 1);
    lab_create_topic(lab, 1, "1");
    slow_down_syncs(lab);
    lab->due = WRITERS;
    for (int i = 0; i < WRITERS; i++) fixture_spawn(lab->fixture, write_one, lab);
    assert_in_range(lab_await(lab, all_are_answered), SYNC_MS, 3 * SYNC_MS + 20);
    assert_int_equal(view_of(lab, 1).high_watermark, WRITERS);
    lab_free(lab);
}

static bool has_leader(struct lab *lab) {
    return view_of(lab, 1).is_leader || view_of(lab, 2).is_leader;
}

/* Node 3 led, and does not return. Only its pledge can vouch for another replica. */
static void test_outage_does_not_wait_for_the_last_leader(void **state) {
    (void)state;
    for (int pledges = 0; pledges <= 1; pledges++) {
        struct lab *lab =
            lab_open(pledges ? "min.insync.replicas=2\n" SYNCED : "min.insync.replicas=2\n", 3, 3);
        lab_create_topic(lab, 1, "312");
        for (int32_t id = 1; id <= 3; id++) host_lose_power(lab->nodes[id].host);
        for (int32_t id = 1; id <= 2; id++) assert_true(lab_start(lab, id));
        assert_int_equal(lab_await(lab, has_leader) < LAB_NEVER_MS, pledges);
        lab_free(lab);
    }
}

static void test_pledge_ends_before_a_log_stops_syncing(void **state) {
    (void)state;
    struct lab *lab = lab_open(SYNCED, 1, 1);
    lab_advance(lab, 1000);
    assert_non_null(disk_read(lab->nodes[1].host, PLEDGE).data);
    lab->topic_key = "flush.messages";
    lab->topic_value = "1000";
    lab_create_topic(lab, 1, "1");
    lab_produce_many(lab, 1, (struct lab_batch){0});
    assert_int_equal(
        disk_read_synced(lab->nodes[1].host, "/data/t-0/00000000000000000000.log").size, 0);
    host_lose_power(lab->nodes[1].host);
    assert_null(disk_read(lab->nodes[1].host, PLEDGE).data);
    lab_free(lab);
}

/* A full disk */

static void leave_room(struct lab *lab, uint64_t size) {
    disk_settings(lab->nodes[1].host)->capacity = disk_used(lab->nodes[1].host) + size;
}

static int16_t offer(struct lab *lab) {
    struct lab_batch batch = {
        .value_size = VALUE_SIZE, .producer_id = 7, .sequence = (int32_t)lab->due};
    const struct produce_response_partition *answer = lab_produce(lab, batch);
    if (answer->error_code == KAFKA_NONE) assert_int_equal(answer->base_offset, lab->due++);
    return answer->error_code;
}

static bool takes_a_write(struct lab *lab) {
    return offer(lab) == KAFKA_NONE;
}

/* With no room at all and with room for half a batch, inside a segment and at a roll. */
static void test_failed_write_leaves_nothing_behind(void **state) {
    (void)state;
    struct lab *lab = lab_open("log.segment.bytes=2500\n", 1, 1);
    lab_create_topic(lab, 1, "1");
    for (uint64_t round = 0; round < 4; round++) {
        int64_t size = lab_files(lab, 1, "/data/t-0", ".log").size;
        leave_room(lab, round < 2 ? 0 : VALUE_SIZE / 2);
        assert_int_equal(offer(lab), KAFKA_KAFKA_STORAGE_ERROR);
        assert_int_equal(lab_files(lab, 1, "/data/t-0", ".log").size, size);
        leave_room(lab, 100 * MIB);
        assert_in_range(lab_await(lab, takes_a_write), 0, 1100);
        assert_int_equal(view_of(lab, 1).end_offset, round + 1);
    }
    lab_free(lab);
}

static void test_reserve_lets_retention_make_room(void **state) {
    (void)state;
    struct lab *lab = lab_open("klamm.disk.reserve.bytes=20000\nlog.segment.bytes=20000\n"
                               "log.retention.ms=20000\nlog.retention.check.interval.ms=1000\n"
                               "metadata.max.idle.interval.ms=0\n",
                               1, 1);
    lab_create_topic(lab, 1, "1");
    leave_room(lab, 300 * 1000);
    lab_advance(lab, 1100);
    while (takes_a_write(lab)) continue;
    struct host *host = lab->nodes[1].host;
    assert_in_range(disk_settings(host)->capacity - disk_used(host), 15000, 20000);
    assert_in_range(lab_await(lab, takes_a_write), 15000, 23000);
    lab_free(lab);
}

static bool start_has_risen(struct lab *lab) {
    return lab_files(lab, 1, "/data/t-0", ".log").count <= 2;
}

static void test_retention_needs_no_free_byte(void **state) {
    (void)state;
    struct lab *lab = lab_open("log.segment.bytes=2500\nlog.retention.ms=5000\n"
                               "log.retention.check.interval.ms=1000\n",
                               1, 1);
    lab_create_topic(lab, 1, "1");
    for (int i = 0; i < 10; i++) assert_true(takes_a_write(lab));
    lab_advance(lab, 1000);
    leave_room(lab, 0);
    assert_int_equal(offer(lab), KAFKA_KAFKA_STORAGE_ERROR);
    assert_in_range(lab_await(lab, start_has_risen), 3000, 6000);
    assert_true(lab_await(lab, takes_a_write) < LAB_NEVER_MS);
    lab_free(lab);
}

/* Directories */

static void test_node_stops_only_with_its_metadata_or_its_last_directory(void **state) {
    (void)state;
    static const struct {
        const char *settings, *dead[2];
        bool stops;
    } rows[] = {
        {TWO_DIRECTORIES, {"/second"}, false},
        {TWO_DIRECTORIES, {"/data"}, true},
        {TWO_DIRECTORIES "metadata.log.dir=/meta\n", {"/data"}, false},
        {TWO_DIRECTORIES "metadata.log.dir=/meta\n", {"/data", "/second"}, true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct lab *lab = lab_open(rows[i].settings, 1, 1);
        for (size_t n = 0; n < 2 && rows[i].dead[n] != NULL; n++) {
            disk_kill_directory(lab->nodes[1].host, rows[i].dead[n]);
            lab_advance(lab, 2000);
        }
        assert_int_equal(process_is_running(lab->nodes[1].process), !rows[i].stops);
        lab_free(lab);
    }
}

static bool is_in_second(struct lab *lab) {
    return lab_files(lab, 1, "/data/t-0", ".log").count == 0 && first_leads(lab);
}

static void test_move_keeps_to_its_rate_and_outlasts_a_restart(void **state) {
    (void)state;
    struct lab *lab =
        lab_open(TWO_DIRECTORIES "replica.alter.log.dirs.io.max.bytes.per.second=10000\n", 1, 1);
    lab_create_topic(lab, 1, "1");
    for (int i = 0; i < 100; i++) assert_true(takes_a_write(lab));
    assert_int_equal(move_to(lab, 1, "/second"), KAFKA_NONE);
    lab_advance(lab, 5000);
    assert_int_equal(lab_files(lab, 1, "/second", "-future").count, 1);

    process_crash(lab->nodes[1].process);
    assert_true(lab_start(lab, 1));
    assert_in_range(lab_await(lab, is_in_second), 4500, 7000);
    lab->due--; /* The producer's last batch is still known. */
    assert_true(takes_a_write(lab));
    assert_int_equal(view_of(lab, 1).end_offset, 100);
    lab_free(lab);
}

static bool second_is_ready(struct lab *lab) {
    return lab->nodes[2].is_ready;
}

/* Node 2 leads alone in the ISR, and then its disk is replaced. Node 3 has every record. */
static void test_empty_replica_is_not_elected(void **state) {
    (void)state;
    struct lab *lab = lab_open(TWO_DIRECTORIES, 3, 1);
    lab_create_topic(lab, 1, "23");
    assert_int_equal(move_to(lab, 2, "/second"), KAFKA_NONE);
    host_lose_power(lab->nodes[3].host);
    lab_advance(lab, 15000);

    host_lose_power(lab->nodes[2].host);
    disk_remove(lab->nodes[2].host, "/second");
    disk_write(lab->nodes[2].host, "/second/meta.properties",
               bytes_of_string("version=1\ncluster.id=labLabLabLabLabLabLabA\nnode.id=2\n"));
    lab_restart(lab, 2);
    lab_restart(lab, 3);
    assert_true(lab_await(lab, second_is_ready) < LAB_NEVER_MS);
    lab_advance(lab, 15000);
    assert_int_equal(partition_of(lab)->leader, NO_LEADER);
    assert_int_equal(view_of(lab, 2).end_offset, -1);

    struct elect_leaders_request request = {
        .election_type = 1, .topic_partitions.is_null = true, .timeout_ms = LAB_NEVER_MS};
    lab_call(lab, 1, &elect_leaders_api, 2, &request);
    lab_advance(lab, 5000);
    assert_int_equal(partition_of(lab)->leader, 3);
    assert_int_equal(partition_of(lab)->isr.count, 2);
    lab_free(lab);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_leader_and_followers_sync_side_by_side),
        cmocka_unit_test(test_requests_share_a_sync),
        cmocka_unit_test(test_outage_does_not_wait_for_the_last_leader),
        cmocka_unit_test(test_pledge_ends_before_a_log_stops_syncing),
        cmocka_unit_test(test_failed_write_leaves_nothing_behind),
        cmocka_unit_test(test_reserve_lets_retention_make_room),
        cmocka_unit_test(test_retention_needs_no_free_byte),
        cmocka_unit_test(test_node_stops_only_with_its_metadata_or_its_last_directory),
        cmocka_unit_test(test_move_keeps_to_its_rate_and_outlasts_a_restart),
        cmocka_unit_test(test_empty_replica_is_not_elected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
