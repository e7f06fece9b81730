/* Dynamic settings: how they are applied and described, and the throttles that they drive. */
#include "tests/unit/support/fixture.h"

#include "base/writer.h"
#include "config/describe.h"
#include "replica/throttle.h"

struct scene {
    struct fixture *fixture;
    struct arena arena;
    struct config *config;
    struct map topic, broker, cluster;
};

static void put(struct scene *scene, struct map *overrides, const char *name, const char *value) {
    struct override *override = ARENA_NEW(&scene->arena, struct override);
    *override = (struct override){bytes_of_string(name), bytes_of_string(value)};
    map_put(overrides, override->name, override);
}

static int set_up(void **state) {
    static struct scene scene;
    struct fixture *fixture = fixture_create(1);
    const struct map empty = {.env = fixture->env};
    scene = (struct scene){fixture, {.env = fixture->env}, NULL, empty, empty, empty};
    struct config_error error;
    const struct config_source source = {
        .text =
            bytes_of_string("log.roll.hours=2\nmessage.max.bytes=100\nlog.roll.jitter.hours=1")};
    scene.config = config_load(fixture->env, &source, &error);
    put(&scene, &scene.topic, "max.message.bytes", " 0400");
    put(&scene, &scene.topic, "min.cleanable.dirty.ratio", ".10");
    put(&scene, &scene.broker, "message.max.bytes", "300");
    put(&scene, &scene.broker, "plugin.password", "hush");
    put(&scene, &scene.broker, "producer.id.expiration.ms", "5");
    put(&scene, &scene.cluster, "message.max.bytes", "200");
    put(&scene, &scene.cluster, "log.roll.jitter.ms", "9");
    put(&scene, &scene.cluster, "leader.replication.throttled.rate", "7");
    put(&scene, &scene.cluster, "request.timeout.ms", "1");
    *state = &scene;
    return 0;
}

static int tear_down(void **state) {
    struct scene *scene = *state;
    map_free(&scene->topic);
    map_free(&scene->broker);
    map_free(&scene->cluster);
    arena_free(&scene->arena);
    config_free(scene->config);
    fixture_free(scene->fixture);
    return 0;
}

/* "value@origin [value@origin...]", with "-" for null. Nothing if there is no such entry. */
static void write_entry(struct writer *text, struct config_entries entries, const char *name) {
    FOR_EACH (entry, entries) {
        if (!bytes_equal_string(entry->name, name)) continue;
        struct bytes value = entry->value.data != NULL ? entry->value : bytes_of_string("-");
        write_text(text, "%.*s@%d [", BYTES_ARG(value), entry->origin);
        FOR_EACH (synonym, entry->synonyms)
            write_text(text, "%s%.*s@%d", synonym == entry->synonyms.items ? "" : " ",
                       BYTES_ARG(synonym->value), synonym->origin);
        write_text(text, "]");
    }
}

static void test_descriptions(void **state) {
    enum { TOPIC, BROKER, CLUSTER };
    static const struct {
        int resource;
        const char *name, *text;
    } rows[] = {
        {TOPIC, "max.message.bytes", "400@1 [400@1 300@2 200@3 100@4 1048588@5]"},
        {TOPIC, "min.cleanable.dirty.ratio", "0.1@1 [0.1@1 0.5@5]"},
        {TOPIC, "segment.jitter.ms", "9@3 [9@3 1@4 0@5]"},
        {TOPIC, "segment.ms", "7200000@5 []"}, /* Kafka too loses the hours here. */
        {TOPIC, "leader.replication.throttled.replicas", "@5 []"},
        {BROKER, "message.max.bytes", "300@2 [300@2 200@3 100@4 1048588@5]"},
        {BROKER, "log.roll.ms", "-@5 []"},
        {BROKER, "log.roll.hours", "2@4 [2@4 168@5]"},
        {BROKER, "broker.rack", "-@5 []"},
        {BROKER, "leader.replication.throttled.rate", "7@3 [7@3]"},
        {BROKER, "follower.replication.throttled.rate", ""},
        {BROKER, "plugin.password", "-@2 [@2]"},
        {CLUSTER, "message.max.bytes", "200@3 [200@3]"},
        {CLUSTER, "log.roll.hours", ""},
    };
    struct scene *scene = *state;
    const struct config_layers layers = {&scene->topic, &scene->broker, &scene->cluster,
                                         scene->config};
    struct config_entries entries[3];
    entries[TOPIC] = config_describe_topic(&layers, &scene->arena);
    entries[BROKER] = config_describe_broker(&layers, &scene->arena);
    entries[CLUSTER] = config_describe_cluster(&scene->cluster, &scene->arena);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct writer text = {.env = scene->arena.env};
        write_entry(&text, entries[rows[i].resource], rows[i].name);
        if (!bytes_equal_string(writer_bytes(&text), rows[i].text))
            fail_msg("%s: %.*s", rows[i].name, BYTES_ARG(writer_bytes(&text)));
        writer_free(&text);
    }

    /* A tool may copy a topic by giving another all that it was shown. */
    assert_int_equal(entries[TOPIC].count, 33);
    struct topic_config copy = topic_config_default();
    struct config_error error;
    FOR_EACH (entry, entries[TOPIC])
        if (!topic_config_set(&copy, entry->name, entry->value, &error)) fail_msg("%s", error.text);
}

static void test_only_dynamic_settings_are_applied(void **state) {
    struct scene *scene = *state;
    struct config live = *scene->config;
    config_apply_overrides(&live, &scene->cluster);
    config_apply_overrides(&live, &scene->broker);
    assert_int_equal(live.leader_replication_throttled_rate, 7);
    assert_int_equal(live.producer_id_expiration_ms, 5);
    assert_int_equal(live.request_timeout_ms, scene->config->request_timeout_ms);
}

static void test_throttled_replicas(void **state) {
    (void)state;
    static const struct {
        const char *list;
        bool contains; /* Partition 1 on broker 2. */
    } rows[] = {{NULL}, {""}, {"2:1,1:20,11:2"}, {"*", true}, {"0:1, 1:2", true}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_int_equal(throttled_replicas_contain(bytes_of_string(rows[i].list), 1, 2),
                         rows[i].contains);
}

static void test_throttle_holds_its_rate_whatever_the_batches(void **state) {
    (void)state;
    enum { DURATION_MS = 100000 };
    static const struct {
        int64_t rate, batch_size;
    } rows[] = {{0, 100}, {10, 1}, {1000, 5000}, {100000, 25000}, {100000000, MIB}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct throttle throttle = {0};
        int64_t moved = 0, rate = rows[i].rate, expected = rate * (DURATION_MS / 1000);
        for (int64_t now_ms = 0; now_ms < DURATION_MS; now_ms += 2) {
            int64_t wait_ms = throttle_wait_ms(&throttle, now_ms, rate);
            now_ms += wait_ms;
            if (wait_ms > 0) continue;
            throttle_charge(&throttle, now_ms, rate, (size_t)rows[i].batch_size);
            moved += rows[i].batch_size;
        }
        assert_in_range(moved, expected - expected / 20, expected + expected / 20);
        assert_int_equal(throttle_wait_ms(&throttle, DURATION_MS + 1000, INT64_MAX), 0);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_descriptions),
        TEST(test_only_dynamic_settings_are_applied),
        cmocka_unit_test(test_throttled_replicas),
        cmocka_unit_test(test_throttle_holds_its_rate_whatever_the_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
