/* Quotas on a whole node, in virtual time. The lab's client is "lab", and its user ANONYMOUS. */
#include "tests/unit/support/lab.h"

#include "metadata/quotas.h"
#include "protocol/errors.h"

enum { RATE = 10000, BATCH_SIZE = 5000, BATCH_COUNT = 40 };

static int16_t alter_quota(struct lab *lab, const char *const names[QUOTA_PART_COUNT],
                           enum quota_kind kind, double rate) {
    struct alter_client_quotas_request_op change = {bytes_of_string(quota_kind_names[kind]),
                                                    bits_of_float(rate), rate == 0};
    struct alter_client_quotas_request_entry entry = {.ops = ONE(&change)};
    for (size_t part = 0; part < QUOTA_PART_COUNT; part++)
        if (names[part] != NULL)
            *ARENA_PUSH(&lab->arena, entry.entity) = (struct alter_client_quotas_request_entity){
                bytes_of_string(quota_part_names[part]),
                bytes_of_string(names[part][0] != '\0' ? names[part] : NULL)};
    const struct alter_client_quotas_response *response =
        lab_call(lab, 1, &alter_client_quotas_api, 1,
                 &(struct alter_client_quotas_request){.entries = ONE(&entry)});
    return response->entries.items[0].error_code;
}

/* A name of "" is the default, and NULL leaves the part out. A rate of 0 removes the quota. */
static void set_quota(struct lab *lab, const char *user, const char *client_id,
                      enum quota_kind kind, double rate) {
    assert_int_equal(alter_quota(lab, (const char *[]){user, client_id, NULL}, kind, rate), 0);
}

static struct lab *lab_with_topic(const char *settings) {
    struct lab *lab = lab_create();
    lab->settings = settings;
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, 1, "1");
    return lab;
}

/* The time that `count` calls take, in seconds, must be that of their bytes less the first burst.
 * The last call's debt is not waited for. */
static void expect_paced(int64_t took_ms, int64_t burst_s) {
    int64_t due_ms = 1000 * ((int64_t)(BATCH_COUNT - 1) * BATCH_SIZE / RATE - burst_s);
    assert_in_range(took_ms, due_ms, due_ms + 2000);
}

static void a_producer_is_held_to_its_rate(void **state) {
    (void)state;
    struct lab *lab = lab_with_topic("quota.window.num=2\nquota.window.size.seconds=3\n");
    set_quota(lab, "", NULL, QUOTA_PRODUCE, RATE);
    int64_t began_ms = lab_now_ms(lab);
    lab_produce_many(lab, BATCH_COUNT, (struct lab_batch){.value_size = BATCH_SIZE});
    expect_paced(lab_now_ms(lab) - began_ms, 6);
    assert_in_range(((struct produce_response *)lab->rpc.response)->throttle_time_ms, 400, 600);

    set_quota(lab, "", NULL, QUOTA_PRODUCE, 0);
    began_ms = lab_now_ms(lab);
    lab_produce_many(lab, BATCH_COUNT, (struct lab_batch){.value_size = BATCH_SIZE});
    assert_in_range(lab_now_ms(lab) - began_ms, 0, 1000);
    lab_free(lab);
}

static void a_consumer_is_held_to_its_rate(void **state) {
    (void)state;
    struct lab *lab = lab_with_topic("quota.window.num=1\n");
    lab_produce_many(lab, 1, (struct lab_batch){.value_size = BATCH_SIZE});
    set_quota(lab, NULL, "lab", QUOTA_FETCH, RATE);
    struct fetch_request request = fetch_request_default();
    struct fetch_request_topic *topic = fetch_request_topic_add(&lab->arena, &request.topics);
    topic->topic = bytes_of_string("t");
    fetch_request_partition_add(&lab->arena, &topic->partitions)->partition_max_bytes = MIB;
    int64_t began_ms = lab_now_ms(lab);
    for (int i = 0; i < BATCH_COUNT; i++)
        assert_non_null(lab_call(lab, 1, &fetch_api, 12, &request));
    expect_paced(lab_now_ms(lab) - began_ms, 1);

    /* A new connection is not mute, but it gets no more than a window ahead. */
    size_t served = 0;
    for (int i = 0; i < BATCH_COUNT; i++) {
        rpc_client_close(&lab->nodes[1].client);
        const struct fetch_response *response = lab_call(lab, 1, &fetch_api, 12, &request);
        assert_true(response->throttle_time_ms > 0);
        served += response->responses.count;
    }
    assert_in_range(served, 1, RATE / BATCH_SIZE + 1);
    lab_free(lab);
}

/* Each row outranks those before it, so a tight quota there must be the one that bites. */
static void the_narrowest_quota_counts(void **state) {
    (void)state;
    static const char *const entities[][2] = {
        {NULL, ""},  {NULL, "lab"},       {"", NULL},        {"", ""},
        {"", "lab"}, {"ANONYMOUS", NULL}, {"ANONYMOUS", ""}, {"ANONYMOUS", "lab"}};
    struct lab *lab = lab_with_topic("quota.window.num=1\n");
    set_quota(lab, "another", NULL, QUOTA_PRODUCE, 1);
    set_quota(lab, "ANONYMOUS", "another", QUOTA_PRODUCE, 1);
    for (size_t i = 0; i < COUNT_OF(entities); i++) {
        bool is_tight = i % 2 == 0;
        set_quota(lab, entities[i][0], entities[i][1], QUOTA_PRODUCE, is_tight ? 1000 : 1e9);
        lab_produce_many(lab, 1, (struct lab_batch){.value_size = BATCH_SIZE});
        const struct produce_response *response = lab->rpc.response;
        if ((response->throttle_time_ms > 0) != is_tight) fail_msg("row %zu", i);
    }
    lab_free(lab);
}

static const struct create_topics_response *create(struct lab *lab, const char *name,
                                                   int32_t partition_count, int16_t version) {
    struct create_topics_request_topic topic = {bytes_of_string(name), partition_count, 1};
    return lab_call(lab, 1, &create_topics_api, version,
                    &(struct create_topics_request){.topics = ONE(&topic), .timeout_ms = 5000});
}

static void partitions_are_rationed(void **state) {
    (void)state;
    struct lab *lab =
        lab_with_topic("controller.quota.window.num=2\ncontroller.quota.window.size.seconds=2\n");
    set_quota(lab, "ANONYMOUS", NULL, QUOTA_MUTATIONS, 0.5);
    const struct create_topics_response *response = create(lab, "overdraws", 7, 7);
    assert_int_equal(response->topics.items[0].error_code, KAFKA_NONE);
    assert_in_range(response->throttle_time_ms, 9500, 10001);
    assert_int_equal(create(lab, "refused", 1, 7)->topics.items[0].error_code,
                     KAFKA_THROTTLING_QUOTA_EXCEEDED);
    assert_int_equal(create(lab, "old-client", 1, 5)->topics.items[0].error_code, KAFKA_NONE);

    struct bytes name = bytes_of_string("t");
    const struct delete_topics_request deletion = {.topic_names = ONE(&name), .timeout_ms = 5000};
    const struct delete_topics_response *deleted =
        lab_call(lab, 1, &delete_topics_api, 5, &deletion);
    assert_int_equal(deleted->responses.items[0].error_code, KAFKA_THROTTLING_QUOTA_EXCEEDED);
    struct create_partitions_request_topic wish = {name, 2, .assignments.is_null = true};
    const struct create_partitions_request growth = {.topics = ONE(&wish), .timeout_ms = 5000};
    const struct create_partitions_response *grown =
        lab_call(lab, 1, &create_partitions_api, 3, &growth);
    assert_int_equal(grown->results.items[0].error_code, KAFKA_THROTTLING_QUOTA_EXCEEDED);

    int32_t throttle_ms = grown->throttle_time_ms;
    set_quota(lab, "ANONYMOUS", "lab", QUOTA_MUTATIONS, 0.01);
    static const char *const mentioned[] = {"first", "second"};
    for (size_t i = 0; i < COUNT_OF(mentioned); i++) {
        struct metadata_request_topic topic = {.name = bytes_of_string(mentioned[i])};
        lab_call(lab, 1, &metadata_api, 12, &(struct metadata_request){ONE(&topic), true});
        assert_int_equal(lab_topic(lab, mentioned[i]) != NULL, i == 0);
        lab_advance(lab, throttle_ms);
    }
    set_quota(lab, "ANONYMOUS", "lab", QUOTA_MUTATIONS, 0);
    assert_int_equal(create(lab, "refused", 1, 7)->topics.items[0].error_code, KAFKA_NONE);
    lab_free(lab);
}

/* In the simulator a small request takes 50 microseconds, so 0.1% pays for 20 a second. */
static void a_client_is_held_to_its_share_of_time(void **state) {
    (void)state;
    struct lab *lab = lab_with_topic("quota.window.num=1\n");
    set_quota(lab, NULL, "lab", QUOTA_REQUEST_TIME, 0.1);
    int64_t began_ms = lab_now_ms(lab);
    const struct api_versions_response *response = NULL;
    for (int i = 0; i < 122; i++)
        response = lab_call(lab, 1, &api_versions_api, 2, &(struct api_versions_request){0});
    assert_in_range(lab_now_ms(lab) - began_ms, 4900, 5100);
    assert_in_range(response->throttle_time_ms, 1, 100);

    /* However deep the debt, a throttle lasts a second. A forwarded request is told of it too. */
    set_quota(lab, NULL, "lab", QUOTA_REQUEST_TIME, 0.0001);
    lab_produce_many(lab, 2, (struct lab_batch){0});
    assert_int_equal(((struct produce_response *)lab->rpc.response)->throttle_time_ms, 1000);
    assert_int_equal(create(lab, "forwarded", 1, 7)->throttle_time_ms, 1000);
    lab_free(lab);
}

static void followers_have_no_quota(void **state) {
    (void)state;
    struct lab *lab = lab_create();
    lab_launch(lab, 2, 1);
    lab_create_topic(lab, 1, "12");
    set_quota(lab, NULL, "lab", QUOTA_REQUEST_TIME, 100);
    set_quota(lab, NULL, "", QUOTA_REQUEST_TIME, 0.0001);
    set_quota(lab, NULL, "", QUOTA_FETCH, 1);
    int64_t began_ms = lab_now_ms(lab);
    lab_produce_many(lab, BATCH_COUNT, (struct lab_batch){.value_size = 100, .awaits_all = true});
    assert_in_range(lab_now_ms(lab) - began_ms, 0, 900);
    lab_free(lab);
}

static int64_t connections_served(struct lab *lab, int count) {
    int64_t served = 0;
    for (int i = 0; i < count; i++) {
        rpc_client_close(&lab->nodes[1].client);
        served += lab_call(lab, 1, &api_versions_api, 0, &(struct api_versions_request){0}) != NULL;
    }
    return served;
}

/* One that comes too early is kept until the next would be in time, and then closed. */
static void an_address_is_held_to_its_rate_of_connections(void **state) {
    (void)state;
    struct lab *lab = lab_with_topic("quota.window.num=1\n");
    static const struct {
        const char *name;
        double rate;
        int16_t error;
    } rows[] = {{"", 1000},
                {"::1", 1},
                {"0:0:0:0:0:0:0:2", 1},
                {"0::3", 1, KAFKA_INVALID_REQUEST},
                {"n1", 1, KAFKA_INVALID_REQUEST},
                {"10.0.0.1", 1.5, KAFKA_INVALID_REQUEST},
                {"10.0.0.1", 4}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (alter_quota(lab, (const char *[]){NULL, NULL, rows[i].name}, QUOTA_CONNECTIONS,
                        rows[i].rate) != rows[i].error)
            fail_msg("row %zu", i);
    int64_t began_ms = lab_now_ms(lab);
    assert_int_equal(connections_served(lab, 4 + 2 * 8), 4 + 8);
    assert_in_range(lab_now_ms(lab) - began_ms, 2000, 2100);
    lab_free(lab);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_producer_is_held_to_its_rate),
        cmocka_unit_test(a_consumer_is_held_to_its_rate),
        cmocka_unit_test(the_narrowest_quota_counts),
        cmocka_unit_test(partitions_are_rationed),
        cmocka_unit_test(a_client_is_held_to_its_share_of_time),
        cmocka_unit_test(followers_have_no_quota),
        cmocka_unit_test(an_address_is_held_to_its_rate_of_connections),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
