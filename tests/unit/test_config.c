#include "tests/unit/support/fixture.h"

#include <stdio.h>

#include "base/writer.h"
#include "config/config.h"
#include "config/keys.h"
#include "config/properties.h"
#include "config/setting.h"

#define VOTERS "controller.quorum.voters=1@a:9093,2@b:9093,3@[::1]:9093\n"

static int set_up(void **state) {
    *state = fixture_create(1);
    return 0;
}

static int tear_down(void **state) {
    fixture_free(*state);
    return 0;
}

static struct config *load(struct fixture *fixture, const char *text, struct config_error *error) {
    fixture_restart(fixture);
    struct config_source source = {
        .file_name = "server.properties", .text = bytes_of_string(text), .host_name = "box"};
    return config_load(fixture->env, &source, error);
}

static struct config *load_surely(struct fixture *fixture, const char *text) {
    struct config_error error;
    struct config *config = load(fixture, text, &error);
    if (config == NULL) fail_msg("%s: %s", text, error.text);
    return config;
}

static void test_properties_syntax(void **state) {
    static const struct {
        const char *text, *expected; /* Each property as line<key|value>, or line!. */
    } rows[] = {
        {"", ""},
        {"a=1\nb:2\nc 3\nd\n=e", "1<a|1>2<b|2>3<c|3>4<d|>5<|e>"},
        {" \t\fa \t= \t1 2 \n", "1<a|1 2 >"},
        {"a = = 1\nb:=2", "1<a|= 1>2<b|=2>"},
        {"a=1\r\n\r\nb=2\rc=3\r\n", "1<a|1>3<b|2>4<c|3>"},
        {"\xef\xbb\xbfk=1", "1<k|1>"},
        {"# a=1\\\nb=2 # kept\n  ! c", "2<b|2 # kept>"},
        {"a=1,\\\r\n   2,\\\n\t#3\nb=4", "1<a|1,2,#3>4<b|4>"},
        {"ke\\\n  y\\\n =1", "1<key|1>"},
        {"a=1\\\n\nb=2\\", "1<a|1>3<b|2>"},
        {"a=1\\\\\nb=2\\\\\\\n3", "1<a|1\\>2<b|2\\3>"},
        {"a\\=\\:\\ b=\\ \\t\\n\\q", "1<a=: b| \t\nq>"},
        {"a=\\u0041\\u00e9\\u20AC\xc3\xa9", "1<a|A\xc3\xa9\xe2\x82\xac\xc3\xa9>"},
        {"a=\\ud83d\\ude00\\ud83d\\u0041", "1<a|\xf0\x9f\x98\x80\xef\xbf\xbd\x41>"},
        {"a\nb\nc", "1<a|>2<b|>3<c|>"},
        {"a=1\nb=c:\\users", "2!"},
        {"a=\\u12", "1!"},
        {"a=\\u0000", "1!"},
    };
    struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct arena arena = {.env = fixture->env};
        struct writer seen = {.env = fixture->env};
        struct properties properties;
        write_text(&seen, "%s", "");
        if (!properties_parse(&arena, bytes_of_string(rows[i].text), &properties))
            write_text(&seen, "%d!", properties.problem_line);
        FOR_EACH (property, properties)
            write_text(&seen, "%d<%s|%s>", property->line, property->key, property->value);
        assert_string_equal((const char *)seen.data, rows[i].expected);
        writer_free(&seen);
        arena_free(&arena);
    }
}

static void write_endpoints(struct writer *writer, const struct endpoint_array *endpoints) {
    FOR_EACH (endpoint, *endpoints)
        write_text(writer, "%s/%s/%d ", endpoint->name, endpoint->host, endpoint->port);
    write_text(writer, "| ");
}

static void test_clusters(void **state) {
    static const struct {
        const char *text, *expected; /* Id, listeners | advertised | inter-broker, voters. */
    } rows[] = {
        {"", "1 PLAINTEXT/127.0.0.1/9092 CONTROLLER/127.0.0.1/0 | PLAINTEXT/127.0.0.1/9092 | "
             "PLAINTEXT 1@127.0.0.1/0"},
        {"broker.id=7\nlisteners=plaintext://:1",
         "7 PLAINTEXT//1 CONTROLLER/127.0.0.1/0 | PLAINTEXT/box/1 | PLAINTEXT 7@127.0.0.1/0"},
        {"advertised.listeners=PLAINTEXT://out:5",
         "1 PLAINTEXT//9092 CONTROLLER/127.0.0.1/0 | PLAINTEXT/out/5 | PLAINTEXT 1@127.0.0.1/0"},
        {"controller.quorum.voters=4@h:2\nlisteners=PLAINTEXT://[::1]:1",
         "4 PLAINTEXT/::1/1 CONTROLLER/h/2 | PLAINTEXT/::1/1 | PLAINTEXT 4@h/2"},
        {"listeners=A://h:1, B://0.0.0.0:2, C://0.0.0.0:3\ncontroller.listener.names=c\n"
         "advertised.listeners=B://out:0\nlistener.security.protocol.map=a:plaintext,B:PLAINTEXT\n"
         "inter.broker.listener.name=b",
         "1 A/h/1 B/0.0.0.0/2 C/0.0.0.0/3 | A/h/1 B/out/2 | B 1@127.0.0.1/3"},
        {"listeners=PLAINTEXT://:1,CONTROLLER://"
         ":2\ncontroller.quorum.bootstrap.servers=localhost:2\n"
         "advertised.listeners=PLAINTEXT://localhost:1,CONTROLLER://localhost:2\n"
         "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL",
         "1 PLAINTEXT//1 CONTROLLER//2 | PLAINTEXT/localhost/1 | PLAINTEXT 1@127.0.0.1/2"},
        {VOTERS "node.id=2\nprocess.roles=controller\nlisteners=CONTROLLER://:9093",
         "2 CONTROLLER//9093 | | - 1@a/9093 2@b/9093 3@::1/9093"},
        {VOTERS "node.id=4\nprocess.roles=broker",
         "4 PLAINTEXT//9092 | PLAINTEXT/box/9092 | PLAINTEXT 1@a/9093 2@b/9093 3@::1/9093"},
    };
    struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct config *config = load_surely(fixture, rows[i].text);
        struct writer seen = {.env = fixture->env};
        write_text(&seen, "%d ", config->node_id);
        write_endpoints(&seen, &config->listeners);
        write_endpoints(&seen, &config->advertised_listeners);
        write_text(&seen, "%s", config->is_broker ? config->inter_broker_listener_name : "-");
        FOR_EACH (voter, config->voters)
            write_text(&seen, " %d@%s/%d", voter->id, voter->host, voter->port);
        assert_string_equal((const char *)seen.data, rows[i].expected);
        assert_int_equal(config_is_lone(config), strstr(rows[i].text, VOTERS) == NULL);
        writer_free(&seen);
        config_free(config);
    }
}

static void test_values_synonyms_and_overrides(void **state) {
    struct fixture *fixture = *state;
    const char *overrides[] = {"num.partitions=5", "broker.rack = a\\b=c "};
    struct config_source source = {
        .text = bytes_of_string("num.partitions=nonsense\n"
                                "auto.create.topics.enable = FaLsE \r\n"
                                "log.roll.hours=2\n"
                                "log.roll.jitter.ms=7\n"
                                "log.roll.jitter.hours=1\n"
                                "log.retention.hours=1\n"
                                "log.retention.minutes=-1\n"
                                "log.dir=/other\n"
                                "log.dirs=/data//,\n"
                                "log.segment.bytes=100\n"
                                "klamm.allow.small.segments=true\n"
                                "klamm.log.level=WARN\n"
                                "log.message.timestamp.type=LogAppendTime\n"),
        .overrides = overrides,
        .override_count = COUNT_OF(overrides),
    };
    struct config_error error;
    struct config *config = config_load(fixture->env, &source, &error);
    assert_non_null(config);
    assert_true(config->num_partitions == 5 && !config->auto_create_topics_enable);
    assert_true(config->delete_topic_enable && config->replica_lag_time_max_ms == 30000);
    assert_true(config->klamm_log_level == LOG_WARN && config->num_io_threads == 0);
    assert_string_equal(config->broker_rack, "a\\b=c");
    assert_string_equal(config->log_dir, "/data");
    assert_string_equal(config->metadata_log_dir, "/data");
    const struct topic_config *topic = &config->topic_defaults;
    assert_true(topic->segment_ms == 7200000 && topic->segment_jitter_ms == 7);
    assert_true(topic->segment_bytes == 100 && topic->allow_small_segments);
    assert_true(topic->log_append_time && topic->flush_messages == INT64_MAX);
    config_free(config);

    overrides[0] = "num.partitions=0";
    assert_null(config_load(fixture->env, &source, &error));
    assert_non_null(strstr(error.text, "--override num.partitions=0: it must be"));
}

static void test_refusals(void **state) {
    static const struct {
        const char *text, *expected;
    } rows[] = {
        {"\r\n# x\r\nlog.segment.bytes=1048575",
         "server.properties:3: log.segment.bytes=1048575: it must be a whole number from 1048576 "
         "to 2147483647."},
        {"message.max.bytes=2147483648", "from 0 to 2147483647"},
        {"log.roll.ms=99999999999999999999", "whole number"},
        {"log.roll.ms=1\nlog.roll.hours=x", ":2: log.roll.hours=x"},
        {"num.partitions=", "whole number"},
        {"delete.topic.enable=yes", "true or false"},
        {"log.cleaner.min.cleanable.ratio=1.5", "from 0 to 1"},
        {"compression.type=brotli", "one of producer, uncompressed"},
        {"a=\\ux", "server.properties:1: \\u must be"},
        {"node.id=1\nbroker.id=2", "must equal node.id"},
        {"replica.lag.time.max.ms=499", "at least replica.fetch.wait.max.ms"},
        {"queued.max.request.bytes=1000", "at least socket.request.max.bytes"},

        {"compression.gzip.level=0", "must not be 0"},
        {"log.cleaner.min.compaction.lag.ms=2\nlog.cleaner.max.compaction.lag.ms=1", "at least"},
        {"log.dirs=/a,/b,/a/", "names /a twice"},
        {"log.dirs=", "must be a path"},
        {"ssl.client.auht=required", "Did you mean ssl.client.auth?"},
        {"authorizer.classname=a", "would protect nothing"},
        {"ssl.truststore.filename=a.p12", "takes a store by its .location"},
        {"max.connections.per.ip=0", "nobody could connect"},
        {"max.connections.per.ip.overrides=one:5", "not host names"},
        {"max.connections.per.ip.overrides=10.0.0.1:-1", "ADDRESS:COUNT"},
        {"listener.name.none.max.connections=5", "no listener of that name"},
        {"listener.name.plaintext.max.connections=x", "whole number"},
        {"authorizer.class.name=x", "must be empty or org.apache.kafka"},
        {"super.users=User:a", "everyone may do everything"},
        {"ssl.key.password=secret", ":1: ssl.key.password=[hidden]: it would protect nothing"},
        {"listener.name.a.plain.sasl.jaas.config=secret", "no listener (and mechanism) of that"},
        {"listeners=SASL_SSL://a:1\nlistener.name.sasl_ssl.gssapi.sasl.jaas.config=secret",
         "would protect nothing"},
        {"listeners=SSL://a:1\nlistener.name.ssl.ssl.client.auth=yes", "one of none, requested"},
        {"sasl.kerberos.service.name=kafka", "no Kerberos"},
        {"quota.producer.default=1", "only from kafka-configs"},
        {"replica.selector.class=org.example.Mine", "RackAwareReplicaSelector"},
        {"zookeeper.connect=a:1", "KRaft"},
        {"security.inter.broker.protocol=SSL", "protocol=SSL: it must name a listener"},
        {"security.inter.broker.protocol=SSL\ninter.broker.listener.name=PLAINTEXT", "either"},
        {"listener.security.protocol.map=PLAINTEXT:SSL,PLAINTEXT:PLAINTEXT", "two protocols"},

        {"listeners=localhost:9092", "NAME://host:port"},
        {"listeners=PLAINTEXT://a:65536", "NAME://host:port"},
        {"listeners=PLAINTEXT://a:1,plaintext://a:2", "appears twice"},
        {"listeners=PLAINTEXT://a:1,CONTROLLER://b:1", "different ports"},
        {"listeners=CONTROLLER://a:1", "a broker needs a listener"},
        {"listeners=OUTSIDE://a:1", "OUTSIDE needs an entry"},
        {"listeners=PLAINTEXT://0.0.0.0:1", "cannot connect to 0.0.0.0"},
        {"advertised.listeners=PLAINTEXT://[::]:1", "cannot connect to ::"},
        {"advertised.listeners=OTHER://a:1", "not among the listeners"},
        {"inter.broker.listener.name=CONTROLLER", "must name a listener"},
        {"process.roles=", "broker, controller or both"},
        {"process.roles=zookeeper", "drawn from broker, controller"},
        {"process.roles=broker", "controller.quorum.voters is not set"},
        {"controller.quorum.voters=a:1", "id@host:port"},
        {"controller.quorum.voters=1@a:1,1@b:1", "repeats"},
        {"controller.quorum.voters=1@0.0.0.0:1", "can be reached"},
        {"controller.quorum.bootstrap.servers=a:1,b:1", "needs one named CONTROLLER"},
        {"controller.quorum.bootstrap.servers=a:1\nprocess.roles=broker", "needs its own"},
        {"controller.quorum.bootstrap.servers=a", "each server must be host:port"},
        {VOTERS, "node.id is not set"},
        {VOTERS "node.id=4", "must be among"},
        {VOTERS "node.id=1\nprocess.roles=broker", "lacks controller"},
        {VOTERS "node.id=1", "needs one named CONTROLLER"},
        {VOTERS "node.id=1\nprocess.roles=controller\nlisteners=PLAINTEXT://:1,CONTROLLER://:2",
         "needs broker in process.roles"},
        {VOTERS "node.id=4\nprocess.roles=broker\nlisteners=PLAINTEXT://:1,CONTROLLER://:2",
         "needs controller in process.roles"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct config_error error;
        if (load(*state, rows[i].text, &error) != NULL) fail_msg("%s: accepted", rows[i].text);
        if (strstr(error.text, rows[i].expected) == NULL || strstr(error.text, "secret") != NULL)
            fail_msg("%s: %s", rows[i].text, error.text);
    }
}

static void test_each_remark_is_made_once(void **state) {
    static const struct {
        const char *text, *expected;
    } rows[] = {
        {"background.threads=3\nbackground.threads=4", ":2: background.threads is ignored"},
        {"group.share.enable=true", "ignored: klamm has neither share groups"},
        {"log.local.retention.ms=4", "log.local.retention.ms is ignored"},
        {"ssl.provider=", "ssl.provider is ignored"},
        {"num.partitions=2\nnum.partitions=3", ":1: num.partitions is set again on line 2"},
        {"num.partitons=3", "Did you mean num.partitions?"},
        {"LOG_DIRS=/a", "Did you mean log.dirs?"},
        {"keystore.pasword=secret", "Did you mean ssl.keystore.password?"},
        {"flush.messages=1", "Did you mean log.flush.interval.messages?"},
        {"MC4CAQAwBQYDK2VwBCIEIAAAAAAAAAAAAAAA", "1: this is not a broker setting."},
        {"xyzzy=1", "xyzzy is not a broker setting."},
        {"broker.heartbeat.interval.ms=9000", "will be fenced"},
    };
    struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        config_free(load_surely(fixture, rows[i].text));
        if (!fixture_logged(fixture, rows[i].expected) || fixture_logged(fixture, "secret") ||
            strchr(fixture->log, '\n') != strrchr(fixture->log, '\n'))
            fail_msg("%s: %s", rows[i].text, fixture->log);
    }
    config_free(load_surely(fixture, "log.retention.ms=-1\nmax.connections=2147483647"));
    assert_string_equal(fixture->log, "");
}

static void test_topic_settings(void **state) {
    static const struct {
        const char *key, *value, *refusal;
    } rows[] = {
        {"flush.messages", " 1 "},
        {"segment.bytes", "1048576"},
        {"retention.ms", "-1"},
        {"retention.bytes", "9223372036854775807"},
        {"cleanup.policy", ""},
        {"min.cleanable.dirty.ratio", ".25"},
        {"segment.bytes", "1048575", "segment.bytes=1048575 is not allowed: it must be a whole"},
        {"flush.messages", NULL, "null"},
        {"cleanup.policy", "compact,shred", "drawn from delete, compact"},
        {"min.cleanable.dirty.ratio", "1.0000001", "from 0 to 1"},
        {"min.cleanable.dirty.ratio", "1E1", "from 0 to 1"},
        {"min.cleanable.dirty.ratio", ".", "from 0 to 1"},
        {"remote.storage.enable", "true", "no tiered storage"},
        {"leader.replication.throttled.replicas", "0:1, 1:2"},
        {"leader.replication.throttled.replicas", "0:1,*", "PARTITION:BROKER"},
        {"message.timestamp.type", "createtime", "must be one of"},
        {"segment.byte", "1", "Did you mean segment.bytes?"},
        {"log.roll.ms", "1", "Did you mean segment.ms?"},
        {"klamm.allow.small.segments", "true", "not a topic setting"},
    };
    (void)state;
    struct topic_config config = topic_config_default();
    struct config_error error;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        bool accepted = topic_config_set(&config, bytes_of_string(rows[i].key),
                                         bytes_of_string(rows[i].value), &error);
        if (accepted != (rows[i].refusal == NULL) ||
            (!accepted && strstr(error.text, rows[i].refusal) == NULL))
            fail_msg("%s: %s", rows[i].key, accepted ? "accepted" : error.text);
    }
    assert_true(config.flush_messages == 1 && config.segment_bytes == MIB);

    struct bytes three = bytes_of_string("3");
    assert_true(
        topic_config_set_default(&config, bytes_of_string("log.roll.hours"), three, &error));
    assert_int_equal(config.segment_ms, 3 * 3600000);
    assert_false(topic_config_set_default(&config, bytes_of_string("node.id"), three, &error));
}

static void test_ratios(void **state) {
    static const struct {
        const char *text;
        int64_t ratio;
    } rows[] = {{"1", RATIO_WHOLE}, {"0", 0}, {".010", 10000}, {"25e-2", 250000}, {"1.0E-7", 0}};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct topic_config config = topic_config_default();
        struct config_error error;
        assert_true(topic_config_set(&config, bytes_of_string("min.cleanable.dirty.ratio"),
                                     bytes_of_string(rows[i].text), &error));
        assert_int_equal(config.min_cleanable_dirty_ratio, rows[i].ratio);
    }
}

static void test_rows_are_sound(void **state) {
    (void)state;
    for (const struct setting *row = settings; row < settings + setting_count; row++) {
        const char *reason;
        assert_true((row->field.size != 0) + (row->lack != NULL) + (row->idle != NULL) +
                        (row->synonym_of != NULL) <=
                    1);
        assert_non_null(setting_principal(row));
        if (row->topic_key != NULL)
            assert_ptr_equal(setting_find_for_topic(bytes_of_string(row->topic_key)), row);
        if (row->key == NULL) continue;
        assert_ptr_equal(setting_find(bytes_of_string(row->key)), row);
        assert_int_equal(key_judge(bytes_of_string(row->key), &reason), KEY_UNKNOWN);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_properties_syntax),
        TEST(test_clusters),
        TEST(test_values_synonyms_and_overrides),
        TEST(test_refusals),
        TEST(test_each_remark_is_made_once),
        TEST(test_topic_settings),
        TEST(test_ratios),
        TEST(test_rows_are_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
