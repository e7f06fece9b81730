/* CreateTopics and DeleteTopics, through the controller's handlers. */
#include "tests/unit/support/controller_rig.h"

#include "controller/state.h"

static const struct create_topics_response_topic *create(struct rig *rig,
                                                         struct create_topics_request_topic topic) {
    const struct create_topics_request body = {.topics = {&topic, 1}};
    const struct create_topics_response *response = rig_call(rig, &create_topics_api, &body);
    assert_int_equal(response->topics.count, 1);
    return response->topics.items;
}

static struct create_topics_request_topic plain(const char *name) {
    return (struct create_topics_request_topic){bytes_of_string(name), -1, -1};
}

static void add_setting(struct rig *rig, struct create_topics_request_topic *topic,
                        const char *name, const char *value) {
    *ARENA_PUSH(&rig->arena, topic->configs) =
        (struct create_topics_request_config){bytes_of_string(name), bytes_of_string(value)};
}

/* "0:12 1:21" */
static void add_assignments(struct rig *rig, struct create_topics_request_topic *topic,
                            const char *text) {
    while (*text != '\0') {
        struct create_topics_request_assignment *assignment =
            ARENA_PUSH(&rig->arena, topic->assignments);
        assignment->partition_index = text[0] - '0';
        for (text += 2; *text >= '0'; text++)
            *ARENA_PUSH(&rig->arena, assignment->broker_ids) = *text - '0';
        text += *text == ' ';
    }
}

/* Brokers 1 to 3 are active, and 4 is fenced. */
static struct rig *cluster(const char *settings) {
    struct rig *rig = rig_create(settings);
    rig_start_brokers(rig, "123");
    const struct broker_registration_request fenced = rig_registration(rig, 4);
    assert_int_equal(rig_register(rig, &fenced), KAFKA_NONE);
    return rig;
}

static void test_bad_topics_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int32_t partitions;
        int16_t replicas;
        const char *assignments;
        enum kafka_error error;
        const char *key, *value;
    } rows[] = {
        {"", 1, 1, "", KAFKA_INVALID_TOPIC_EXCEPTION},
        {"a/b", 1, 1, "", KAFKA_INVALID_TOPIC_EXCEPTION},
        {METADATA_TOPIC_NAME, 1, 1, "", KAFKA_INVALID_REQUEST},
        {"a.b", 1, 1, "", KAFKA_TOPIC_ALREADY_EXISTS},
        {"a_b", 1, 1, "", KAFKA_INVALID_TOPIC_EXCEPTION},
        {"no-partitions", 0, 1, "", KAFKA_INVALID_PARTITIONS},
        {"negative-partitions", -2, 1, "", KAFKA_INVALID_PARTITIONS},
        {"too-many", 10001, 1, "", KAFKA_POLICY_VIOLATION},
        {"far-too-many", INT32_MAX, INT16_MAX, "", KAFKA_POLICY_VIOLATION},
        {"no-replicas", 1, 0, "", KAFKA_INVALID_REPLICATION_FACTOR},
        {"negative-replicas", 1, -2, "", KAFKA_INVALID_REPLICATION_FACTOR},
        {"more-than-brokers", 1, 5, "", KAFKA_INVALID_REPLICATION_FACTOR},
        {"most-replicas", 10000, INT16_MAX, "", KAFKA_INVALID_REPLICATION_FACTOR},
        {"count-and-manual", 1, -1, "0:1", KAFKA_INVALID_REQUEST},
        {"factor-and-manual", -1, 1, "0:1", KAFKA_INVALID_REQUEST},
        {"gap", -1, -1, "0:1 2:1", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"partition-twice", -1, -1, "0:1 0:2", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"empty-list", -1, -1, "0:", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"uneven", -1, -1, "0:12 1:1", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"broker-twice", -1, -1, "0:11", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"stranger", -1, -1, "0:15", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"all-fenced", -1, -1, "0:4", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"unknown-key", 1, 1, "", KAFKA_INVALID_CONFIG, "colour", "red"},
        {"bad-value", 1, 1, "", KAFKA_INVALID_CONFIG, MIN_INSYNC_REPLICAS, "0"},
        {"null-value", 1, 1, "", KAFKA_INVALID_CONFIG, MIN_INSYNC_REPLICAS, NULL},
    };
    struct rig *rig = cluster("");
    assert_int_equal(create(rig, plain("a.b"))->error_code, KAFKA_NONE);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct create_topics_request_topic topic = {bytes_of_string(rows[i].name),
                                                    rows[i].partitions, rows[i].replicas};
        add_assignments(rig, &topic, rows[i].assignments);
        if (rows[i].key != NULL) add_setting(rig, &topic, rows[i].key, rows[i].value);
        const struct create_topics_response_topic *result = create(rig, topic);
        if (result->error_code != (int16_t)rows[i].error || result->error_message.size == 0)
            fail_msg("%s: %s", rows[i].name, kafka_error_name(result->error_code));
    }
    assert_int_equal(map_count(&rig->image->topics), 1);
    rig_free(rig);
}

static void test_a_cluster_holds_a_million_partitions(void **state) {
    (void)state;
    struct rig *rig = cluster("");
    rig->controller->image->partition_count += 1000000 - 1;
    assert_int_equal(create(rig, plain("last"))->error_code, KAFKA_NONE);
    assert_int_equal(create(rig, plain("one-more"))->error_code, KAFKA_POLICY_VIOLATION);
    rig_free(rig);
}

static void test_no_active_broker(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    assert_int_equal(create(rig, plain("t"))->error_code, KAFKA_INVALID_REPLICATION_FACTOR);
    rig_free(rig);
}

static void expect_setting(const struct create_topics_response_topic *result, const char *name,
                           const char *value, int8_t source) {
    FOR_EACH (setting, result->configs)
        if (bytes_equal_string(setting->name, name) && bytes_equal_string(setting->value, value) &&
            setting->config_source == source)
            return;
    fail_msg("the reply lacks %s=%s from source %d", name, value, source);
}

static void test_reply_describes_the_topic(void **state) {
    (void)state;
    struct rig *rig =
        cluster("num.partitions=4\ndefault.replication.factor=3\nmessage.max.bytes=5000");
    struct create_topics_request_topic wish = plain("t");
    add_setting(rig, &wish, "flush.messages", "5");
    add_setting(rig, &wish, "flush.messages", "1");
    const struct create_topics_response_topic *result = create(rig, wish);
    assert_int_equal(result->error_code, KAFKA_NONE);
    assert_null(result->error_message.data);
    assert_true(result->num_partitions == 4 && result->replication_factor == 3);
    expect_setting(result, "flush.messages", "1", 1);
    expect_setting(result, MIN_INSYNC_REPLICAS, "2", 3);
    expect_setting(result, "max.message.bytes", "5000", 4);
    expect_setting(result, "index.interval.bytes", "4096", 5);

    const struct image_topic *topic = rig_topic(rig, "t");
    assert_true(uuid_equal(topic->id, result->topic_id));
    assert_int_equal(topic->partitions.count, 4);
    assert_int_equal(image_topic_config(rig->image, topic, rig->config).flush_messages, 1);
    assert_true(uuid_equal(image_partition(topic, 0)->directories.items[1], test_uuid(2)));
    assert_string_equal(rig_state(rig, 0), "1/123//");
    rig_free(rig);
}

static void test_manual_assignment_and_unclean_election(void **state) {
    (void)state;
    struct rig *rig = cluster("");
    struct create_topics_request_topic wish = plain("t");
    add_assignments(rig, &wish, "1:31 0:42");
    add_setting(rig, &wish, "unclean.leader.election.enable", "true");
    assert_int_equal(create(rig, wish)->replication_factor, 2);
    assert_string_equal(rig_state(rig, 0), "2/2//");
    assert_string_equal(rig_state(rig, 1), "3/31//");

    rig_pass_time(rig, RIG_SESSION_MS + 500, "134");
    assert_string_equal(rig_state(rig, 0), "4/4//");
    assert_true(fixture_logged(rig->fixture, "an unclean election"));
    rig_free(rig);
}

static void test_one_request_with_many_topics(void **state) {
    (void)state;
    struct rig *rig = cluster("");
    struct create_topics_request_topic topics[] = {plain("twice"), plain("a.b"), plain("twice"),
                                                   plain("a_b"),   plain("c"),   plain("d")};
    struct create_topics_request body = {.topics = {topics, COUNT_OF(topics)},
                                         .validate_only = true};
    const struct create_topics_response *response = rig_call(rig, &create_topics_api, &body);
    assert_int_equal(response->topics.items[1].num_partitions, 1);
    rig_pass_time(rig, 100, "");
    assert_int_equal(map_count(&rig->image->topics), 0);

    body.validate_only = false;
    response = rig_await(rig_send(rig, &create_topics_api, 2, &body));
    static const enum kafka_error errors[] = {
        KAFKA_INVALID_REQUEST, KAFKA_NONE, KAFKA_INVALID_TOPIC_EXCEPTION, KAFKA_NONE, KAFKA_NONE};
    assert_int_equal(response->topics.count, COUNT_OF(errors));
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        assert_int_equal(response->topics.items[i].error_code, errors[i]);

    int32_t leader = 1;
    assert_int_equal(map_count(&rig->image->topics), 3);
    MAP_FOR_EACH (const struct image_topic, topic, &rig->image->topics)
        assert_int_equal(image_partition(topic, 0)->leader, leader++);
    rig_free(rig);
}

static void test_topic_with_the_most_partitions(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    rig_start_brokers(rig, "123456789");
    const struct create_topics_request_topic wish = {bytes_of_string("t"), 10000, 9};
    assert_int_equal(create(rig, wish)->error_code, KAFKA_NONE);
    assert_int_equal(rig->image->partition_count, 10000);

    rig_pass_time(rig, RIG_SESSION_MS + 500, "23456789");
    FOR_EACH (partition, rig_topic(rig, "t")->partitions)
        assert_true(partition->leader > 1 && partition->isr.count == 8);
    rig_free(rig);
}

static void test_timeout_keeps_the_topic(void **state) {
    (void)state;
    struct rig *rig = cluster("");
    struct create_topics_request_topic topic = plain("t");
    const struct create_topics_request body = {.topics = {&topic, 1}, .timeout_ms = 300};
    rig->hides_commits = true;
    const struct create_topics_response *response = rig_call(rig, &create_topics_api, &body);
    assert_int_equal(response->topics.items[0].error_code, KAFKA_REQUEST_TIMED_OUT);
    rig->hides_commits = false;
    assert_int_equal(create(rig, topic)->error_code, KAFKA_TOPIC_ALREADY_EXISTS);
    rig_free(rig);
}

static void test_deletion(void **state) {
    (void)state;
    struct rig *rig = cluster("");
    static const char *const names[] = {"by-name", "by-id", "twice", "both-ways", "overdone"};
    struct uuid ids[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) ids[i] = create(rig, plain(names[i]))->topic_id;

    enum { MERGED = -100 };
    const struct {
        const char *name;
        struct uuid id;
        int error;
    } rows[] = {
        {"by-name", {{0}}, KAFKA_NONE},
        {NULL, ids[1], KAFKA_NONE},
        {"twice", {{0}}, KAFKA_INVALID_REQUEST},
        {"twice", {{0}}, MERGED},
        {"both-ways", {{0}}, KAFKA_INVALID_REQUEST},
        {NULL, ids[3], MERGED},
        {"overdone", ids[4], KAFKA_INVALID_REQUEST},
        {NULL, {{0}}, KAFKA_INVALID_REQUEST},
        {"unknown", {{0}}, KAFKA_UNKNOWN_TOPIC_OR_PARTITION},
        {NULL, test_uuid(1), KAFKA_UNKNOWN_TOPIC_ID},
    };
    struct delete_topics_request body = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        *ARENA_PUSH(&rig->arena, body.topics) =
            (struct delete_topics_request_topic){bytes_of_string(rows[i].name), rows[i].id};
    const struct delete_topics_response *response = rig_call(rig, &delete_topics_api, &body);
    const struct delete_topics_response_topic *results = response->responses.items;
    assert_int_equal(response->responses.count, COUNT_OF(rows) - 2);
    for (size_t i = 0, next = 0; i < COUNT_OF(rows); i++)
        if (rows[i].error != MERGED && results[next++].error_code != rows[i].error)
            fail_msg("row %zu", i);
    assert_true(uuid_equal(results[0].topic_id, ids[0]));
    assert_true(bytes_equal_string(results[1].name, "by-id"));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(rig_topic(rig, names[i]) == NULL, i < 2);

    *ARENA_PUSH(&rig->arena, body.topic_names) = bytes_of_string("twice");
    response = rig_await(rig_send(rig, &delete_topics_api, 1, &body));
    assert_int_equal(response->responses.items[0].error_code, KAFKA_NONE);
    assert_null(rig_topic(rig, "twice"));
    rig_free(rig);
}

static void test_deletion_can_be_disabled(void **state) {
    (void)state;
    struct rig *rig = cluster("delete.topic.enable=false");
    rig_create_topic(rig, "1", 1);
    struct bytes name = bytes_of_string("t");
    const struct delete_topics_request body = {.topic_names = {&name, 1}};
    for (int16_t version = 2; version <= 3; version++) {
        const struct delete_topics_response *response =
            rig_await(rig_send(rig, &delete_topics_api, version, &body));
        assert_int_equal(response->responses.items[0].error_code,
                         version == 2 ? KAFKA_INVALID_REQUEST : KAFKA_TOPIC_DELETION_DISABLED);
    }
    assert_non_null(rig_topic(rig, "t"));
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bad_topics_are_refused),
        cmocka_unit_test(test_a_cluster_holds_a_million_partitions),
        cmocka_unit_test(test_no_active_broker),
        cmocka_unit_test(test_reply_describes_the_topic),
        cmocka_unit_test(test_manual_assignment_and_unclean_election),
        cmocka_unit_test(test_one_request_with_many_topics),
        cmocka_unit_test(test_topic_with_the_most_partitions),
        cmocka_unit_test(test_timeout_keeps_the_topic),
        cmocka_unit_test(test_deletion),
        cmocka_unit_test(test_deletion_can_be_disabled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
