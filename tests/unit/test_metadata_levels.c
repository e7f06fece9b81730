/* The image under the metadata of other releases: their levels, and what klamm does not know. */
#include "tests/unit/support/metadata.h"

#include "metadata/features.h"
#include "metadata/subnet.h"
#include "protocol/messages/security_records.h"

#define LITERAL(text) bytes_make(text, sizeof(text) - 1)

struct scene {
    struct fixture *fixture;
    struct arena arena;
    struct image *image;
    struct bytes_array snapshot;
};

static int set_up(void **state) {
    static struct scene scene;
    scene = (struct scene){fixture_create(1)};
    scene.arena.env = scene.fixture->env;
    scene.image = image_create(scene.fixture->env);
    *state = &scene;
    return 0;
}

static int tear_down(void **state) {
    struct scene *scene = *state;
    image_free(scene->image);
    arena_free(&scene->arena);
    fixture_free(scene->fixture);
    return 0;
}

static void apply(struct scene *scene, const struct schema *schema, const void *record) {
    assert_int_equal(test_replay(scene->image, schema, record), STATUS_OK);
}

static void apply_bytes(struct scene *scene, struct bytes record) {
    assert_int_equal(image_replay(scene->image, record, &(struct image_change){0}), STATUS_OK);
}

static enum status set_level(struct scene *scene, const char *name, int16_t level) {
    return test_replay(scene->image, &feature_level_record_schema,
                       &(struct feature_level_record){bytes_of_string(name), level});
}

static void collect(void *context, struct bytes record) {
    struct scene *scene = context;
    *ARENA_PUSH(&scene->arena, scene->snapshot) = arena_copy(&scene->arena, record);
}

/* Of a clone, so that each record has been through a snapshot before. */
static void take_snapshot(struct scene *scene) {
    struct image *clone = image_clone(scene->image);
    scene->snapshot.count = 0;
    image_write(clone, collect, scene);
    image_free(clone);
}

static bool snapshot_has(struct scene *scene, struct bytes wanted) {
    take_snapshot(scene);
    FOR_EACH (record, scene->snapshot)
        if (bytes_equal(*record, wanted)) return true;
    return false;
}

static int snapshot_version(const struct scene *scene, int type_id) {
    FOR_EACH (record, scene->snapshot)
        if (record->data[1] == type_id) return record->data[2];
    return -1;
}

static void add_topic(struct scene *scene, const char *name, int32_t number) {
    apply(scene, &topic_record_schema,
          &(struct topic_record){bytes_of_string(name), test_uuid(number)});
}

static void test_snapshots_are_written_at_the_level_in_force(void **state) {
    static const struct {
        int16_t level;
        int broker, partition;
    } rows[] = {{7, 1, 0}, {16, 2, 0}, {22, 3, 1}, {23, 3, 2}, {29, 3, 2}, {30, 4, 2}, {33, 4, 2}};
    struct scene *scene = *state;
    test_add_broker(scene->image, 1, NULL, false);
    add_topic(scene, "t", 1);
    const struct int32_array ids = test_ids(&scene->arena, "1");
    apply(scene, &partition_record_schema,
          &(struct partition_record){0, test_uuid(1), ids, ids, .leader = 1});
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_int_equal(set_level(scene, FEATURE_METADATA_VERSION, rows[i].level), STATUS_OK);
        take_snapshot(scene);
        assert_int_equal(snapshot_version(scene, REGISTER_BROKER_RECORD_TYPE_ID), rows[i].broker);
        assert_int_equal(snapshot_version(scene, PARTITION_RECORD_TYPE_ID), rows[i].partition);
    }
}

static void test_only_the_levels_in_force_are_judged(void **state) {
    struct scene *scene = *state;
    assert_int_equal(set_level(scene, FEATURE_METADATA_VERSION, 21), STATUS_OK);
    assert_non_null(strstr(features_problem(scene->image, &scene->arena), "--release-version 4.0"));
    assert_int_equal(set_level(scene, FEATURE_METADATA_VERSION, 22), STATUS_OK);
    assert_int_equal(set_level(scene, "share.version", 2), STATUS_OK);
    assert_non_null(
        strstr(features_problem(scene->image, &scene->arena), "disable --feature share.version`"));
    assert_int_equal(set_level(scene, "share.version", 0), STATUS_OK);
    assert_null(features_problem(scene->image, &scene->arena));
    assert_int_equal(set_level(scene, FEATURE_METADATA_VERSION, 34), STATUS_UNSUPPORTED);
}

static void test_a_transaction_shows_only_at_its_end(void **state) {
    struct scene *scene = *state;
    const struct begin_transaction_record begin = {0};
    const struct end_transaction_record end = end_transaction_record_default();
    apply(scene, &begin_transaction_record_schema, &begin);
    add_topic(scene, "aborted", 1);
    apply(scene, &abort_transaction_record_schema, &(struct abort_transaction_record){0});
    apply(scene, &begin_transaction_record_schema, &begin);
    add_topic(scene, "kept", 2);
    assert_int_equal(map_count(&scene->image->topics), 0);
    assert_int_equal(test_replay(scene->image, &begin_transaction_record_schema, &begin),
                     STATUS_MALFORMED);
    apply(scene, &end_transaction_record_schema, &end);
    assert_int_equal(map_count(&scene->image->topics), 1);
    assert_non_null(image_topic_by_name(scene->image, LITERAL("kept")));

    apply(scene, &begin_transaction_record_schema, &begin);
    add_topic(scene, "sound", 3);
    add_topic(scene, "kept", 4);
    assert_int_equal(test_replay(scene->image, &end_transaction_record_schema, &end),
                     STATUS_MALFORMED);
    assert_int_equal(map_count(&scene->image->topics), 1);
}

static struct bytes encode(struct scene *scene, const struct schema *schema, const void *body) {
    struct writer writer = {.env = scene->fixture->env};
    metadata_record_encode(schema, body, &writer);
    struct bytes record = arena_copy(&scene->arena, writer_bytes(&writer));
    writer_free(&writer);
    return record;
}

static void test_unused_records_last_until_they_are_removed(void **state) {
    struct scene *scene = *state;
    const struct bytes unknown = LITERAL("\1\143\7 anything");
    const struct bytes token = encode(scene, &delegation_token_record_schema,
                                      &(struct delegation_token_record){.token_id = LITERAL("k")});
    struct client_quota_record_entity user = {LITERAL("user"), LITERAL("u")};
    struct client_quota_record limit = {{&user, 1}, LITERAL("future_rate"), 1};
    const struct bytes quota = encode(scene, &client_quota_record_schema, &limit);
    const struct bytes password = encode(scene, &user_scram_credential_record_schema,
                                         &(struct user_scram_credential_record){LITERAL("u"), 9});
    const struct bytes all[] = {unknown, token, quota, password};
    for (size_t i = 0; i < COUNT_OF(all); i++) apply_bytes(scene, all[i]);
    for (size_t i = 0; i < COUNT_OF(all); i++) assert_true(snapshot_has(scene, all[i]));
    assert_int_equal(image_count_unused(scene->image, DELEGATION_TOKEN_RECORD_TYPE_ID), 1);

    limit.remove = true;
    apply(scene, &client_quota_record_schema, &limit);
    apply(scene, &remove_delegation_token_record_schema,
          &(struct remove_delegation_token_record){LITERAL("k")});
    apply(scene, &remove_user_scram_credential_record_schema,
          &(struct remove_user_scram_credential_record){LITERAL("u"), 9});
    assert_true(snapshot_has(scene, unknown));
    assert_int_equal(scene->snapshot.count, 1);
}

/* Broker 1 at epoch 0, with tag 5 in its endpoint and tag 9 after its directories. */
#define BROKER(fenced)                                                                             \
    LITERAL("\1\0\3\0\0\0\1\0incarnation-id-1\0\0\0\0\0\0\0\0"                                     \
            "\2\2N\2h\0\1\0\0\1\5\1x"                                                              \
            "\1\0" fenced "\0"                                                                     \
            "\2\0\21\2directory-id-one\11\2yz")

static void test_unknown_tags_outlast_changes_but_not_their_record(void **state) {
    struct scene *scene = *state;
    assert_int_equal(set_level(scene, FEATURE_METADATA_VERSION, 29), STATUS_OK);
    apply_bytes(scene, BROKER("\1"));
    assert_true(snapshot_has(scene, BROKER("\1")));
    apply(scene, &broker_registration_change_record_schema,
          &(struct broker_registration_change_record){1, 0, FLAG_CLEAR});
    assert_true(snapshot_has(scene, BROKER("\0")));

    const struct bytes tagged = LITERAL("\1\4\0\4\1\2k\2v\1\3\1x");
    const struct bytes plain = LITERAL("\1\4\0\4\1\2k\2w\0");
    apply_bytes(scene, tagged);
    assert_true(snapshot_has(scene, tagged));
    apply_bytes(scene, plain);
    assert_true(snapshot_has(scene, plain));
}

static void test_releases_have_kafkas_levels(void **state) {
    (void)state;
    static const struct {
        const char *release;
        int16_t levels[4]; /* metadata, ELR, group, transaction */
    } rows[] = {{"4.0-IV0", {22, 0, 1, 0}}, {"4.0", {25, 0, 1, 2}}, {"4.1.2", {27, 1, 1, 2}},
                {"4.2", {29, 1, 1, 2}},     {"4.3", {30, 1, 1, 2}}, {"4.4", {33, 1, 1, 2}}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct feature_levels levels =
            feature_levels_default(metadata_level_parse(bytes_of_string(rows[i].release)));
        assert_memory_equal(levels.of, rows[i].levels, sizeof rows[i].levels);
    }
    static const char *const unknown[] = {"", "4", "3.9", "4.5", "4.10", "4.3-IV1"};
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        assert_int_equal(metadata_level_parse(bytes_of_string(unknown[i])), 0);
}

static void test_ranges_of_hosts(void **state) {
    (void)state;
    static const struct {
        const char *range, *host;
        bool is_valid, covers;
    } rows[] = {
        {"10.0.0.0/8", "10.255.255.255", true, true},
        {"10.0.0.0/8", "11.0.0.0", true, false},
        {"10.1.2.3/23", "10.1.3.0", true, true},
        {"10.1.2.3/23", "10.1.4.0", true, false},
        {"010.1.2.3/32", "10.1.2.3", true, true},
        {"0.0.0.0/0", "1.2.3.4", true, true},
        {"0.0.0.0/0", "0:0:0:0:0:0:0:1", true, false},
        {"2001:db8::/32", "2001:db8:ffff:0:0:0:0:1", true, true},
        {"::1/128", "0:0:0:0:0:0:0:1", true, true},
        {"10.0.0.0/33", "10.0.0.0"},
        {"10.0.0/8", "10.0.0.0"},
        {"10.0.0.0.0/8", "10.0.0.0"},
        {"10..0.0/8", "10.0.0.0"},
        {"256.0.0.0/0", "10.0.0.0"},
        {"::/129", "0:0:0:0:0:0:0:0"},
        {"10.0.0.0/", "10.0.0.0"},
        {"/", "10.0.0.0"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct bytes range = bytes_of_string(rows[i].range);
        if (subnet_parse(range, &(struct subnet){0}) != rows[i].is_valid ||
            subnet_covers(range, rows[i].host) != rows[i].covers)
            fail_msg("%s and %s", rows[i].range, rows[i].host);
    }
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(test_snapshots_are_written_at_the_level_in_force),
        SCENE_TEST(test_only_the_levels_in_force_are_judged),
        SCENE_TEST(test_a_transaction_shows_only_at_its_end),
        SCENE_TEST(test_unused_records_last_until_they_are_removed),
        SCENE_TEST(test_unknown_tags_outlast_changes_but_not_their_record),
        cmocka_unit_test(test_releases_have_kafkas_levels),
        cmocka_unit_test(test_ranges_of_hosts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
