#include "tests/unit/support/metadata.h"

#include "metadata/features.h"

/* Brokers 1 to 3, and topic "a.b" with one partition on them, led by 1. */
struct scene {
    struct fixture *fixture;
    struct arena arena;
    struct image *image;
};

static struct partition_record first_partition(struct scene *scene) {
    struct partition_record record = partition_record_default();
    record.topic_id = test_uuid(1);
    record.partition_id = record.leader_epoch = record.partition_epoch = 0;
    record.replicas = record.isr = test_ids(&scene->arena, "123");
    record.leader = 1;
    FOR_EACH (id, record.replicas) *ARENA_PUSH(&scene->arena, record.directories) = test_uuid(*id);
    return record;
}

static void apply(struct scene *scene, const struct schema *schema, const void *record) {
    assert_int_equal(test_replay(scene->image, schema, record), STATUS_OK);
}

static int set_up(void **state) {
    static struct scene scene;
    scene.fixture = fixture_create(1);
    scene.arena = (struct arena){.env = scene.fixture->env};
    scene.image = image_create(scene.fixture->env);
    for (int32_t id = 1; id <= 3; id++)
        test_add_broker(scene.image, id, id == 1 ? "r" : NULL, false);
    apply(&scene, &topic_record_schema,
          &(struct topic_record){bytes_of_string("a.b"), test_uuid(1)});
    const struct partition_record partition = first_partition(&scene);
    apply(&scene, &partition_record_schema, &partition);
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

static const struct image_topic *the_topic(const struct scene *scene) {
    return image_topic_by_id(scene->image, test_uuid(1));
}

static bool images_equal(const struct image *a, const struct image *b) {
    struct writer first = {.env = a->env};
    struct writer second = {.env = a->env};
    test_dump(a, &first);
    test_dump(b, &second);
    bool equal = bytes_equal(writer_bytes(&first), writer_bytes(&second));
    writer_free(&first);
    writer_free(&second);
    return equal;
}

static void expect_refusal(struct scene *scene, const char *name, const struct schema *schema,
                           const void *record, enum status expected) {
    struct image *before = image_clone(scene->image);
    enum status status = test_replay(scene->image, schema, record);
    if (status != expected) fail_msg("%s: %s", name, status_text(status));
    if (!images_equal(before, scene->image)) fail_msg("%s: the image changed", name);
    image_free(before);
}

/* NULL leaves a list as it is. */
static struct partition_change_record make_change(struct scene *scene, int32_t leader,
                                                  const char *isr, const char *elr) {
    struct partition_change_record record = partition_change_record_default();
    record.topic_id = test_uuid(1);
    record.partition_id = 0;
    record.leader = leader;
    if (isr != NULL) record.isr = test_ids(&scene->arena, isr);
    if (elr != NULL) record.eligible_leader_replicas = test_ids(&scene->arena, elr);
    return record;
}

static void test_changes_move_epochs(void **state) {
    static const struct {
        const char *name;
        int32_t leader;
        const char *isr, *elr, *isr_after, *elr_after;
        int32_t leader_after, leader_epoch;
    } rows[] = {
        {"shrink", LEADER_UNCHANGED, "12", NULL, "12", "", 1, 0},
        {"same leader named", 1, NULL, NULL, "12", "", 1, 1},
        {"election", 2, "2", "1", "2", "1", 2, 2},
        {"empty is not null", NO_LEADER, "", "12", "", "12", NO_LEADER, 3},
        {"nothing", LEADER_UNCHANGED, NULL, NULL, "", "12", NO_LEADER, 3},
    };
    struct scene *scene = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct partition_change_record record =
            make_change(scene, rows[i].leader, rows[i].isr, rows[i].elr);
        apply(scene, &partition_change_record_schema, &record);
        const struct image_partition *partition = image_partition(the_topic(scene), 0);
        if (strcmp(test_digits(&partition->isr), rows[i].isr_after) != 0 ||
            strcmp(test_digits(&partition->elr), rows[i].elr_after) != 0 ||
            partition->leader != rows[i].leader_after ||
            partition->leader_epoch != rows[i].leader_epoch ||
            partition->partition_epoch != (int32_t)i + 1)
            fail_msg("%s", rows[i].name);
    }

    /* Only the first ClearElr alters the partition. */
    for (int i = 0; i < 2; i++)
        apply(scene, &clear_elr_record_schema, &(struct clear_elr_record){0});
    assert_int_equal(image_partition(the_topic(scene), 0)->elr.count, 0);
    assert_int_equal(image_partition(the_topic(scene), 0)->partition_epoch, COUNT_OF(rows) + 1);
}

static void test_bad_partitions_are_refused(void **state) {
    static const struct {
        const char *name;
        int32_t topic, index;
        const char *replicas, *isr;
        int32_t leader, leader_epoch;
    } rows[] = {
        {"unknown topic", 2, 0, "123", "1", 1, 0},
        {"negative index", 1, -1, "123", "1", 1, 0},
        {"gap", 1, 2, "123", "1", 1, 0},
        {"huge index", 1, INT32_MAX, "123", "1", 1, 0},
        {"no replicas", 1, 1, "", "", NO_LEADER, 0},
        {"replica twice", 1, 1, "121", "1", 1, 0},
        {"negative replica", 1, 1, "12/", "1", 1, 0},
        {"a directory too many", 1, 1, "12", "1", 1, 0},
        {"stranger in the ISR", 1, 1, "123", "14", 1, 0},
        {"leader outside the ISR", 1, 1, "123", "1", 2, 0},
        {"negative epoch", 1, 1, "123", "1", 1, -1},
    };
    struct scene *scene = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct partition_record record = first_partition(scene);
        record.topic_id = test_uuid(rows[i].topic);
        record.partition_id = rows[i].index;
        record.replicas = test_ids(&scene->arena, rows[i].replicas);
        record.isr = test_ids(&scene->arena, rows[i].isr);
        record.leader = rows[i].leader;
        record.leader_epoch = rows[i].leader_epoch;
        expect_refusal(scene, rows[i].name, &partition_record_schema, &record, STATUS_MALFORMED);
    }

    struct partition_change_record change = make_change(scene, LEADER_UNCHANGED, "23", NULL);
    expect_refusal(scene, "leader dropped", &partition_change_record_schema, &change,
                   STATUS_MALFORMED);
    struct partition_record last = first_partition(scene);
    last.partition_epoch = INT32_MAX;
    apply(scene, &partition_record_schema, &last);
    change = make_change(scene, 2, NULL, NULL);
    expect_refusal(scene, "last epoch", &partition_change_record_schema, &change, STATUS_MALFORMED);
}

static void test_inconsistent_records_are_refused(void **state) {
    const struct bytes taken = bytes_of_string("a.b");
    const struct bytes other = bytes_of_string("other");
    const struct {
        const char *name;
        const struct schema *schema;
        const void *record;
    } rows[] = {
        {"name taken", &topic_record_schema, &(struct topic_record){taken, test_uuid(2)}},
        {"id taken", &topic_record_schema, &(struct topic_record){other, test_uuid(1)}},
        {"zero id", &topic_record_schema, &(struct topic_record){other}},
        {"path", &topic_record_schema,
         &(struct topic_record){bytes_of_string("../x"), test_uuid(2)}},
        {"metadata log", &topic_record_schema,
         &(struct topic_record){bytes_of_string(METADATA_TOPIC_NAME), test_uuid(2)}},
        {"remove unknown", &remove_topic_record_schema,
         &(struct remove_topic_record){test_uuid(2)}},
        {"clear unknown", &clear_elr_record_schema, &(struct clear_elr_record){other}},
        {"configure unknown", &config_record_schema,
         &(struct config_record){RESOURCE_TOPIC, other, other, other}},
        {"negative broker", &register_broker_record_schema,
         &(struct register_broker_record){.broker_id = -1}},
        {"fence old epoch", &fence_broker_record_schema, &(struct fence_broker_record){1, 9}},
        {"unregister unknown", &unregister_broker_record_schema,
         &(struct unregister_broker_record){4, 40}},
        {"odd flag", &broker_registration_change_record_schema,
         &(struct broker_registration_change_record){1, 10, 2}},
        {"shutdown undone", &broker_registration_change_record_schema,
         &(struct broker_registration_change_record){1, 10, FLAG_SET, FLAG_CLEAR}},
        {"ids do not rise", &producer_ids_record_schema, &(struct producer_ids_record){1, 10, 0}},
        {"negative level", &feature_level_record_schema, &(struct feature_level_record){other, -1}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_refusal(*state, rows[i].name, rows[i].schema, rows[i].record, STATUS_MALFORMED);
    const struct feature_level_record newer = {bytes_of_string(FEATURE_METADATA_VERSION),
                                               METADATA_NEWEST + 1};
    expect_refusal(*state, "newer", &feature_level_record_schema, &newer, STATUS_UNSUPPORTED);
}

static void test_frames(void **state) {
    static const struct {
        const char *name, *bytes;
        size_t size;
        enum status status;
    } rows[] = {
        {"NoOp", "\1\24\0\0", 4, STATUS_OK},
        {"empty", "", 0, STATUS_MALFORMED},
        {"no body", "\1\24\0", 3, STATUS_MALFORMED},
        {"trailing byte", "\1\24\0\0\0", 5, STATUS_MALFORMED},
        {"frame version 0", "\0\24\0\0", 4, STATUS_MALFORMED},
        {"frame version 2", "\2\24\0\0", 4, STATUS_UNSUPPORTED},
        {"unknown version", "\1\24\1\0", 4, STATUS_UNSUPPORTED},
        {"EndTransaction alone", "\1\30\0\0", 4, STATUS_MALFORMED},
    };
    struct scene *scene = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct image_change change;
        enum status status =
            image_replay(scene->image, bytes_make(rows[i].bytes, rows[i].size), &change);
        if (status != rows[i].status) fail_msg("%s: %s", rows[i].name, status_text(status));
    }
}

static void enrich(struct scene *scene) {
    apply(scene, &feature_level_record_schema,
          &(struct feature_level_record){bytes_of_string(FEATURE_ELR_VERSION), 1});
    apply(scene, &feature_level_record_schema,
          &(struct feature_level_record){bytes_of_string(FEATURE_METADATA_VERSION), 29});
    apply(scene, &broker_registration_change_record_schema,
          &(struct broker_registration_change_record){1, 10, FLAG_SET, FLAG_SET});
    apply(scene, &producer_ids_record_schema, &(struct producer_ids_record){1, 10, 2000});
    struct partition_change_record change = make_change(scene, NO_LEADER, "", "31");
    change.last_known_elr = test_ids(&scene->arena, "3");
    apply(scene, &partition_change_record_schema, &change);
    test_add_setting(scene->image, NULL, MIN_INSYNC_REPLICAS, "2");
    test_add_setting(scene->image, "a.b", "flush.messages", "1");
}

static void test_snapshot_round_trip(void **state) {
    struct scene *scene = *state;
    enrich(scene);
    struct image *copy = image_clone(scene->image);
    assert_true(images_equal(copy, scene->image));

    const struct image_feature *first = map_cursor_value(copy->features.entries.first);
    assert_string_equal((const char *)first->name.data, FEATURE_METADATA_VERSION);
    assert_int_equal(image_feature_level(copy, FEATURE_ELR_VERSION), 1);
    assert_int_equal(copy->next_producer_id, 2000);
    assert_int_equal(image_min_insync_replicas(copy, NULL), 2);

    const struct image_broker *broker = image_broker(copy, 1);
    assert_true(broker->fenced && broker->in_controlled_shutdown && broker->epoch == 10);
    assert_string_equal(broker->rack, "r");
    assert_null(image_broker(copy, 2)->rack);
    assert_int_equal(image_broker_endpoint(broker, "PLAINTEXT")->port, 9092);
    assert_null(image_broker_endpoint(broker, "OTHER"));
    assert_int_equal(broker->registration.end_points.items[0].security_protocol, 1);

    const struct image_topic *topic = image_topic_by_name(copy, bytes_of_string("a.b"));
    const struct image_partition *partition = image_partition(topic, 0);
    assert_int_equal(map_count(&topic->overrides), 1);
    assert_string_equal(test_digits(&partition->elr), "31");
    assert_string_equal(test_digits(&partition->last_known_elr), "3");
    assert_true(partition->leader_epoch == 1 && partition->partition_epoch == 1);
    assert_true(uuid_equal(partition->directories.items[2], test_uuid(3)));
    image_free(copy);
}

/* Whatever a damaged record does to an image, the image can still be written and read back. */
static void test_damaged_records_leave_a_sound_image(void **state) {
    struct scene *scene = *state;
    struct env *env = scene->fixture->env;
    enrich(scene);
    struct writer dump = {.env = env};
    test_dump(scene->image, &dump);

    size_t accepted = 0;
    for (int round = 0; round < 300; round++) {
        struct image *image = image_create(env);
        for (struct reader reader = reader_make(writer_bytes(&dump)); reader.remaining > 0;) {
            size_t size = (size_t)read_int32(&reader);
            struct bytes record = read_bytes(&reader, size);
            uint8_t *damaged = (uint8_t *)arena_copy(&scene->arena, record).data;
            size_t at = env_random_below(env, MAX(size, 1));
            damaged[at] = (uint8_t)env_random_below(env, 256);
            struct image_change change;
            if (image_replay(image, bytes_make(damaged, size), &change) == STATUS_OK) accepted++;
            (void)image_replay(image, record, &change);
        }
        struct image *copy = image_clone(image);
        assert_true(images_equal(copy, image));
        image_free(copy);
        image_free(image);
    }
    assert_true(accepted > 300);
    writer_free(&dump);
}

static void test_collision_outlasts_the_removal_of_a_twin(void **state) {
    struct scene *scene = *state;
    apply(scene, &topic_record_schema,
          &(struct topic_record){bytes_of_string("a_b"), test_uuid(9)});
    apply(scene, &remove_topic_record_schema, &(struct remove_topic_record){test_uuid(9)});
    assert_ptr_equal(image_topic_colliding(scene->image, bytes_of_string("a_b")), the_topic(scene));
}

static void test_removal_frees_the_name(void **state) {
    struct scene *scene = *state;
    test_add_setting(scene->image, "a.b", "flush.messages", "1");
    assert_ptr_equal(image_topic_colliding(scene->image, bytes_of_string("a_b")), the_topic(scene));
    apply(scene, &remove_topic_record_schema, &(struct remove_topic_record){test_uuid(1)});
    assert_null(the_topic(scene));
    assert_null(image_topic_colliding(scene->image, bytes_of_string("a_b")));
    assert_int_equal(scene->image->partition_count, 0);

    apply(scene, &topic_record_schema,
          &(struct topic_record){bytes_of_string("a.b"), test_uuid(2)});
    assert_int_equal(map_count(&image_topic_by_id(scene->image, test_uuid(2))->overrides), 0);
}

static void test_leader_never_uses_a_lower_min_isr_than_the_controller(void **state) {
    static const struct {
        int64_t node;
        const char *cluster, *topic;
        int64_t controller, leader;
    } rows[] = {
        {1, NULL, NULL, 1, 1}, {2, "1", NULL, 1, 1}, {2, NULL, NULL, 1, 2},  {1, "2", NULL, 2, 2},
        {3, "2", "1", 1, 1},   {1, "1", "3", 3, 3},  {1, "2", "junk", 2, 2},
    };
    struct scene *scene = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct config config = {.topic_defaults = topic_config_default()};
        config.topic_defaults.min_insync_replicas = rows[i].node;
        test_add_setting(scene->image, NULL, MIN_INSYNC_REPLICAS, rows[i].cluster);
        test_add_setting(scene->image, "a.b", MIN_INSYNC_REPLICAS, rows[i].topic);
        const struct image_topic *topic = the_topic(scene);
        if (image_min_insync_replicas(scene->image, topic) != rows[i].controller ||
            image_topic_config(scene->image, topic, &config).min_insync_replicas != rows[i].leader)
            fail_msg("row %zu", i);
    }
}

static void test_topic_names(void **state) {
    (void)state;
    static const char *const illegal[] = {"", ".", "..", "a/b", "a b", "caf\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(illegal); i++)
        assert_non_null(topic_name_problem(bytes_of_string(illegal[i])));
    assert_non_null(topic_name_problem(bytes_make("a\0b", 3)));
    assert_null(topic_name_problem(bytes_of_string("...Az09_-")));

    char name[TOPIC_NAME_SIZE_MAX + 1];
    memset(name, 'x', sizeof name);
    assert_null(topic_name_problem(bytes_make(name, TOPIC_NAME_SIZE_MAX)));
    assert_non_null(topic_name_problem(bytes_make(name, sizeof name)));
}

static void test_long_id_lists_are_cut(void **state) {
    struct scene *scene = *state;
    struct int32_array ids = {0};
    assert_string_equal(ids_format(&ids).text, "[]");
    ids = test_ids(&scene->arena, "312");
    assert_string_equal(ids_format(&ids).text, "[3,1,2]");
    while (ids.count < 50) *ARENA_PUSH(&scene->arena, ids) = INT32_MIN;
    assert_non_null(strstr(ids_format(&ids).text, ",-2147483648,...]"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_changes_move_epochs, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_bad_partitions_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_inconsistent_records_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_frames, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_snapshot_round_trip, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_damaged_records_leave_a_sound_image, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_collision_outlasts_the_removal_of_a_twin, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_removal_frees_the_name, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_leader_never_uses_a_lower_min_isr_than_the_controller,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_long_id_lists_are_cut, set_up, tear_down),
        cmocka_unit_test(test_topic_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
