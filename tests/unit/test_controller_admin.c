/* What an operator can ask of the controller. Each case is a script for partition t-0. */
#include "tests/unit/support/controller_rig.h"

#include "controller/config_edits.h"
#include "metadata/features.h"

static const struct image_partition *the_partition(const struct rig *rig) {
    return image_partition(rig_topic(rig, "t"), 0);
}

/* NULL cancels. */
static int reassign(struct rig *rig, const char *digits) {
    struct alter_partition_reassignments_request_partition wish = {.replicas.is_null = true};
    if (digits != NULL) wish.replicas = test_ids(&rig->arena, digits);
    struct alter_partition_reassignments_request_topic topic = {bytes_of_string("t"), {&wish, 1}};
    const struct alter_partition_reassignments_request body = {0, true, {&topic, 1}};
    const struct alter_partition_reassignments_response *response =
        rig_call(rig, &alter_partition_reassignments_api, &body);
    return response->responses.items[0].partitions.items[0].error_code;
}

static int propose(struct rig *rig, const char *digits) {
    const struct image_partition *partition = the_partition(rig);
    struct alter_partition_request_partition proposal = {.leader_epoch = partition->leader_epoch,
                                                         .partition_epoch =
                                                             partition->partition_epoch,
                                                         .new_isr = test_ids(&rig->arena, digits)};
    struct alter_partition_request_topic topic = {rig_topic(rig, "t")->id, {&proposal, 1}};
    const struct alter_partition_request body = {
        partition->leader, rig->epochs[partition->leader], {&topic, 1}};
    const struct alter_partition_response *response =
        rig_await(rig_send(rig, &alter_partition_api, 2, &body));
    return response->topics.items[0].partitions.items[0].error_code;
}

static int elect(struct rig *rig, int8_t type) {
    struct elect_leaders_request_topic topic = {bytes_of_string("t"), test_ids(&rig->arena, "0")};
    const struct elect_leaders_request body = {type, {&topic, 1}};
    const struct elect_leaders_response *response = rig_call(rig, &elect_leaders_api, &body);
    return response->replica_election_results.items[0].partition_result.items[0].error_code;
}

static int edit(struct rig *rig, int8_t type, const char *name, int8_t operation, const char *key,
                const char *value) {
    struct incremental_alter_configs_request_config change = {bytes_of_string(key), operation,
                                                              bytes_of_string(value)};
    struct incremental_alter_configs_request_resource resource = {
        type, bytes_of_string(name), {&change, 1}};
    const struct incremental_alter_configs_request body = {{&resource, 1}};
    const struct incremental_alter_configs_response *response =
        rig_call(rig, &incremental_alter_configs_api, &body);
    return response->responses.items[0].error_code;
}

static int set_elr(struct rig *rig, int16_t level) {
    struct update_features_request_update update = {bytes_of_string(FEATURE_ELR_VERSION), level,
                                                    .upgrade_type = level == 0 ? 2 : 1};
    const struct update_features_request body = {.feature_updates = {&update, 1}};
    return ((const struct update_features_response *)rig_call(rig, &update_features_api, &body))
        ->error_code;
}

static int unregister(struct rig *rig, int32_t id) {
    const struct unregister_broker_request body = {id};
    return ((const struct unregister_broker_response *)rig_call(rig, &unregister_broker_api, &body))
        ->error_code;
}

static int fence(struct rig *rig, int32_t id, bool fenced) {
    struct broker_heartbeat_request body = rig_heartbeat(rig, id);
    body.want_fence = fenced;
    return ((const struct broker_heartbeat_response *)rig_call(rig, &broker_heartbeat_api, &body))
        ->error_code;
}

/* A step is a letter and its digits. */
static int take_step(struct rig *rig, char letter, const char *digits) {
    int8_t number = (int8_t)(digits[0] - '0');
    switch (letter) {
    case 'R': return reassign(rig, digits);
    case 'C': return reassign(rig, NULL);
    case 'I': return propose(rig, digits);
    case 'P': return elect(rig, 0);
    case 'U': return elect(rig, 1);
    case '-': return fence(rig, number, true);
    case '+': return fence(rig, number, false);
    case 'X': return unregister(rig, number);
    case 'E': return set_elr(rig, number);
    case 'm': return edit(rig, RESOURCE_TOPIC, "t", EDIT_SET, MIN_INSYNC_REPLICAS, digits);
    case 'M': return edit(rig, RESOURCE_BROKER, "", EDIT_SET, MIN_INSYNC_REPLICAS, digits);
    case 'u':
        return edit(rig, RESOURCE_TOPIC, "t", EDIT_SET, "unclean.leader.election.enable", "true");
    case 'W': rig_pass_time(rig, 61000, digits); return KAFKA_NONE;
    default: rig_fail_over(rig); return KAFKA_NONE;
    }
}

/* Gives the error of the last step. The others must succeed. */
static int follow_script(struct rig *rig, const char *script) {
    int error = KAFKA_NONE;
    for (const char *step = script; *step != '\0'; step += *step == ' ') {
        if (error != KAFKA_NONE) fail_msg("%s: error %d before %s", script, error, step);
        size_t size = strcspn(step, " ");
        struct bytes digits = arena_copy(&rig->arena, bytes_make(step + 1, size - 1));
        error = take_step(rig, step[0], (const char *)digits.data);
        step += size;
    }
    rig_pass_time(rig, 10, "");
    return error;
}

static void test_scripts(void **state) {
    (void)state;
    /* The replicas start as 123, of brokers 1 to 5, and min.insync.replicas is 2. The outcome is
     * "replicas+adding-removing leader/ISR/ELR/last known leader epoch". */
    static const struct {
        const char *script, *outcome;
        int error;
        const char *logged;
    } rows[] = {
        {"R124", "1243+4-3 1/123// 0"},
        {"R124 F I1234", "124+- 1/124// 1"},
        {"R1234 I1234", "1234+- 1/1234// 0"},
        {"R45 I1234", "45123+45-123 1/1234// 0"},
        {"R45 I1234 I12345", "45+- 4/45// 1", KAFKA_NEW_LEADER_ELECTED},
        {"R32", "32+- 3/23// 1"},
        {"R321", "321+- 1/123// 0"},
        {"R124 R125", "12543+5-43 1/123// 0"},
        {"R124 R123", "123+- 1/123// 1"},
        {"R9", "123+- 1/123// 0", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        /* A move waits until all of its target is in sync. */
        {"-2 R12", "123+-3 1/13// 0"},
        {"-2 R12 +2 I132", "12+- 1/12// 1"},
        {"-2 R124 I134", "1243+4-3 1/134// 0"},

        {"C", "123+- 1/123// 0", KAFKA_NO_REASSIGNMENT_IN_PROGRESS},
        {"R45 I1234 C", "123+- 1/123// 1"},
        {"R45 I1234 P C", "123+- 1/123// 2"},
        {"-2 -3 R45 C", "123+- 1/1/3/ 1"},
        {"R45 I14 C", "45123+45-123 1/14// 0", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"m1 R45 I14 -1 C", "45123+45-123 4/4// 1", KAFKA_INVALID_REPLICA_ASSIGNMENT},
        {"m1 R45 I14 -1 u C", "123+- 2/2// 2", KAFKA_NONE, "only brokers [4] hold"},

        {"P", "123+- 1/123// 0", KAFKA_ELECTION_NOT_NEEDED},
        {"-1 +1 P", "123+- 2/23// 1", KAFKA_PREFERRED_LEADER_NOT_AVAILABLE},
        {"-1 +1 I231 P", "123+- 1/231// 2"},
        {"-1 +1 I231 W12345", "123+- 1/231// 2", KAFKA_NONE, "auto.leader.rebalance.enable"},
        {"U", "123+- 1/123// 0", KAFKA_ELECTION_NOT_NEEDED},
        {"-3 -2 -1 U", "123+- -//12/1 1", KAFKA_ELIGIBLE_LEADERS_NOT_AVAILABLE},
        {"-3 -2 -1 +3 U", "123+- 3/3// 2", KAFKA_NONE, "only brokers [1,2] hold"},
        {"-3 -2 -1 +3 u", "123+- 3/3// 2", KAFKA_NONE, "only brokers [1,2] hold"},

        /* A new min.insync.replicas clears the ELR wherever a leader could leave it behind. */
        {"-3 -2", "123+- 1/1/2/ 0"},
        {"-3 -2 m3", "123+- 1/1// 0"},
        {"-3 -2 M1", "123+- 1/1// 0"},
        {"m2 -3 -2 M1", "123+- 1/1/2/ 0"},
        {"-3 -2 -1 m1 +2", "123+- 2/2// 2"},

        {"X1", "123+- 2/23// 1"},
        {"-3 -2 X2", "123+- 1/1// 0"},
        {"X1 X1", "123+- 2/23// 1", KAFKA_BROKER_ID_NOT_REGISTERED},
        {"-3 -2 E0", "123+- 1/1// 0"},
        {"-3 -2 -1 E0 +2", "123+- 2/2// 2"},
        {"E0 E1 -3 -2", "123+- 1/1/2/ 0"},
        {"E2", "123+- 1/123// 0", KAFKA_INVALID_UPDATE_VERSION},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig *rig = rig_create("leader.imbalance.check.interval.seconds=60");
        rig_start_brokers(rig, "12345");
        rig_create_topic(rig, "123", 1);
        int error = follow_script(rig, rows[i].script);
        const struct image_partition *partition = the_partition(rig);
        const char *leadership = rig_state(rig, 0);
        struct bytes outcome = arena_format(
            &rig->arena, "%s+%s-%s %s %d", test_digits(&partition->replicas),
            test_digits(&partition->adding_replicas), test_digits(&partition->removing_replicas),
            leadership, partition->leader_epoch);
        if (error != rows[i].error || !bytes_equal_string(outcome, rows[i].outcome))
            fail_msg("%s: error %d, %s", rows[i].script, error, outcome.data);
        if (rows[i].logged != NULL && !fixture_logged(rig->fixture, rows[i].logged))
            fail_msg("%s: the log lacks %s", rows[i].script, rows[i].logged);
        for (size_t j = 0; j < partition->replicas.count; j++)
            assert_true(uuid_equal(partition->directories.items[j],
                                   test_uuid(partition->replicas.items[j])));
        rig_free(rig);
    }
}

static void test_balancing_can_be_turned_off(void **state) {
    (void)state;
    struct rig *rig =
        rig_create("leader.imbalance.check.interval.seconds=1\nauto.leader.rebalance.enable=false");
    rig_start_brokers(rig, "123");
    rig_create_topic(rig, "123", 1);
    assert_int_equal(follow_script(rig, "R321 W123"), KAFKA_NONE);
    assert_int_equal(the_partition(rig)->leader, 1);
    rig_free(rig);
}

#define THROTTLED "leader.replication.throttled.replicas"

static void test_setting_edits(void **state) {
    (void)state;
    static const struct {
        int8_t type;
        const char *name;
        int8_t operation;
        const char *key, *value;
        int error;
        const char *stored;
    } rows[] = {
        {RESOURCE_TOPIC, "t", EDIT_SET, "segment.ms", "5", KAFKA_NONE, "5"},
        {RESOURCE_TOPIC, "t", EDIT_SET, "segment.ms", "0", KAFKA_INVALID_CONFIG, "5"},
        {RESOURCE_TOPIC, "t", EDIT_SET, "segment.ms", NULL, KAFKA_INVALID_REQUEST, "5"},
        {RESOURCE_TOPIC, "t", EDIT_APPEND, "segment.ms", "6", KAFKA_INVALID_CONFIG, "5"},
        {RESOURCE_TOPIC, "t", 4, "segment.ms", "6", KAFKA_INVALID_REQUEST, "5"},
        {RESOURCE_TOPIC, "t", EDIT_DELETE, "segment.ms"},
        {RESOURCE_TOPIC, "t", EDIT_APPEND, THROTTLED, "0:1, 0:2", KAFKA_NONE, "0:1,0:2"},
        {RESOURCE_TOPIC, "t", EDIT_APPEND, THROTTLED, "0:3,0:1", KAFKA_NONE, "0:1,0:2,0:3"},
        {RESOURCE_TOPIC, "t", EDIT_SUBTRACT, THROTTLED, "0:2,0:9", KAFKA_NONE, "0:1,0:3"},
        {RESOURCE_TOPIC, "t", EDIT_APPEND, THROTTLED, "*", KAFKA_INVALID_CONFIG, "0:1,0:3"},
        {RESOURCE_TOPIC, "t", EDIT_SET, "max.compaction.lag.ms", "5", KAFKA_NONE, "5"},
        {RESOURCE_TOPIC, "t", EDIT_SET, "min.compaction.lag.ms", "6", KAFKA_INVALID_CONFIG},
        {RESOURCE_TOPIC, "t", EDIT_APPEND, "cleanup.policy", "compact", KAFKA_NONE,
         "delete,compact"},
        {RESOURCE_TOPIC, "t", EDIT_SET, "nonsense", "1", KAFKA_INVALID_CONFIG},
        {RESOURCE_TOPIC, "u", EDIT_SET, "segment.ms", "5", KAFKA_UNKNOWN_TOPIC_OR_PARTITION},
        {RESOURCE_BROKER, "1", EDIT_SET, "log.roll.ms", "5", KAFKA_NONE, "5"},
        {RESOURCE_BROKER, "01", EDIT_SET, "log.roll.ms", "5", KAFKA_INVALID_REQUEST},
        {RESOURCE_BROKER, "7", EDIT_SET, "log.roll.ms", "5", KAFKA_BROKER_ID_NOT_REGISTERED},
        {RESOURCE_BROKER, "1", EDIT_SET, "log.roll.hours", "5", KAFKA_INVALID_REQUEST},
        {RESOURCE_BROKER, "1", EDIT_SET, "ssl.key.password", "x", KAFKA_INVALID_REQUEST},
        {RESOURCE_BROKER, "1", EDIT_SET, "num.replica.fetchers", "4", KAFKA_NONE, "4"},
        {RESOURCE_BROKER, "1", EDIT_SET, "plugin.password", "hush", KAFKA_NONE, "hush"},
        {RESOURCE_BROKER, "1", EDIT_SET, MIN_INSYNC_REPLICAS, "1", KAFKA_INVALID_CONFIG},
        {RESOURCE_BROKER, "", EDIT_DELETE, MIN_INSYNC_REPLICAS, NULL, KAFKA_INVALID_CONFIG, "2"},
    };
    struct rig *rig = rig_create("");
    rig_start_brokers(rig, "1");
    rig_create_topic(rig, "1", 1);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int error =
            edit(rig, rows[i].type, rows[i].name, rows[i].operation, rows[i].key, rows[i].value);
        int32_t id;
        const struct map *overrides = &rig_topic(rig, "t")->overrides;
        if (image_parse_broker_name(bytes_of_string(rows[i].name), &id))
            overrides = image_broker_overrides(rig->image, id);
        struct bytes stored = override_find(overrides, bytes_of_string(rows[i].key));
        if (error != rows[i].error || !bytes_equal_string(stored, rows[i].stored))
            fail_msg("row %zu: error %d, value %.*s", i, error, BYTES_ARG(stored));
    }
    assert_false(fixture_logged(rig->fixture, "hush"));
    rig_free(rig);
}

static void test_alter_configs_replaces_all_or_nothing(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    rig_start_brokers(rig, "1");
    rig_create_topic(rig, "1", 1);
    assert_int_equal(edit(rig, RESOURCE_TOPIC, "t", EDIT_SET, "segment.ms", "5"), KAFKA_NONE);
    struct alter_configs_request_config given[] = {
        {bytes_of_string("flush.ms"), bytes_of_string("7")},
        {bytes_of_string("segment.bytes"), bytes_of_string("1")}};
    static const struct {
        size_t count;
        bool validate_only;
        int error;
        const char *only;
    } rows[] = {{2, false, KAFKA_INVALID_CONFIG, "segment.ms"},
                {1, true, KAFKA_NONE, "segment.ms"},
                {1, false, KAFKA_NONE, "flush.ms"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct alter_configs_request_resource resource = {
            RESOURCE_TOPIC, bytes_of_string("t"), {given, rows[i].count}};
        const struct alter_configs_request body = {{&resource, 1}, rows[i].validate_only};
        const struct alter_configs_response *response = rig_call(rig, &alter_configs_api, &body);
        assert_int_equal(response->responses.items[0].error_code, rows[i].error);
        const struct map *overrides = &rig_topic(rig, "t")->overrides;
        assert_int_equal(map_count(overrides), 1);
        assert_non_null(map_get(overrides, bytes_of_string(rows[i].only)));
    }
    rig_free(rig);
}

static void test_settings_of_a_resource_are_bounded(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    char *large = memset(arena_allocate(&rig->arena, INT16_MAX + 1), 'x', INT16_MAX);
    int error = KAFKA_NONE, count = 0;
    for (; error == KAFKA_NONE && count < 100; count++) {
        const char *key = (const char *)arena_format(&rig->arena, "key%d", count).data;
        error = edit(rig, RESOURCE_BROKER, "", EDIT_SET, key, large);
    }
    assert_int_equal(error, KAFKA_POLICY_VIOLATION);
    assert_int_equal(count, 32);
    assert_int_equal(edit(rig, RESOURCE_BROKER, "", EDIT_DELETE, "key0", NULL), KAFKA_NONE);
    rig_free(rig);
}

static void test_create_partitions(void **state) {
    (void)state;
    static const struct {
        int32_t count;
        const char *assignment;
        int error;
        size_t count_after;
    } rows[] = {
        {1, NULL, KAFKA_INVALID_PARTITIONS, 1},
        {INT32_MAX, NULL, KAFKA_POLICY_VIOLATION, 1},
        {2, "1", KAFKA_INVALID_REPLICA_ASSIGNMENT, 1},
        {2, "19", KAFKA_INVALID_REPLICA_ASSIGNMENT, 1},
        {3, "32", KAFKA_INVALID_REPLICA_ASSIGNMENT, 1},
        {2, "32", KAFKA_NONE, 2},
        {5, NULL, KAFKA_NONE, 5},
    };
    struct rig *rig = rig_create("");
    rig_start_brokers(rig, "123");
    rig_create_topic(rig, "12", 1);
    assert_int_equal(reassign(rig, "13"), KAFKA_NONE); /* Its third replica must not count. */
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct create_partitions_request_topic topic = {bytes_of_string("t"), rows[i].count,
                                                        .assignments.is_null = true};
        if (rows[i].assignment != NULL)
            ARENA_PUSH(&rig->arena, topic.assignments)->broker_ids =
                test_ids(&rig->arena, rows[i].assignment);
        const struct create_partitions_request body = {{&topic, 1}};
        const struct create_partitions_response *response =
            rig_call(rig, &create_partitions_api, &body);
        if (response->results.items[0].error_code != rows[i].error ||
            rig_topic(rig, "t")->partitions.count != rows[i].count_after)
            fail_msg("row %zu: error %d", i, response->results.items[0].error_code);
    }
    assert_string_equal(rig_state(rig, 1), "3/32//");
    assert_int_equal(image_partition(rig_topic(rig, "t"), 4)->replicas.count, 2);
    rig_free(rig);
}

static void test_internal_topics_cannot_grow(void **state) {
    (void)state;
    struct rig *rig = rig_create("");
    rig_start_brokers(rig, "1");
    struct create_topics_request_topic topic = {bytes_of_string("__consumer_offsets"), 1, 1};
    rig_call(rig, &create_topics_api, &(struct create_topics_request){.topics = {&topic, 1}});
    struct create_partitions_request_topic wish = {topic.name, 2, .assignments.is_null = true};
    const struct create_partitions_response *response =
        rig_call(rig, &create_partitions_api, &(struct create_partitions_request){{&wish, 1}});
    assert_int_equal(response->results.items[0].error_code, KAFKA_INVALID_TOPIC_EXCEPTION);
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scripts),
        cmocka_unit_test(test_balancing_can_be_turned_off),
        cmocka_unit_test(test_setting_edits),
        cmocka_unit_test(test_alter_configs_replaces_all_or_nothing),
        cmocka_unit_test(test_settings_of_a_resource_are_bounded),
        cmocka_unit_test(test_create_partitions),
        cmocka_unit_test(test_internal_topics_cannot_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
