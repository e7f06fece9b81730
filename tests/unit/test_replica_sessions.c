#include "replica/fetch_session.h"
#include "tests/unit/support/fixture.h"

struct bench {
    struct fixture *fixture;
    struct fetch_sessions sessions;
    struct arena arena;
    struct fetch_plan plan;
};

static int bench_open(void **state) {
    static struct bench bench;
    bench = (struct bench){.fixture = fixture_create(1)};
    bench.arena.env = bench.fixture->env;
    fetch_sessions_init(&bench.sessions, bench.fixture->env, 1);
    *state = &bench;
    return 0;
}

static int bench_close(void **state) {
    struct bench *bench = *state;
    fetch_sessions_free(&bench->sessions);
    arena_free(&bench->arena);
    fixture_free(bench->fixture);
    return 0;
}

/* `added` and `forgotten` list partitions as digits. */
static enum kafka_error ask(struct bench *bench, int32_t id, int32_t epoch, const char *added,
                            const char *forgotten, bool is_follower) {
    struct fetch_request request = {.session_id = id, .session_epoch = epoch};
    struct fetch_request_topic *topic = fetch_request_topic_add(&bench->arena, &request.topics);
    struct fetch_request_forgotten_topic *gone =
        fetch_request_forgotten_topic_add(&bench->arena, &request.forgotten_topics_data);
    topic->topic = gone->topic = bytes_of_string("events");
    for (; *added != '\0'; added++)
        fetch_request_partition_add(&bench->arena, &topic->partitions)->partition = *added - '0';
    for (; *forgotten != '\0'; forgotten++)
        *ARENA_PUSH(&bench->arena, gone->partitions) = *forgotten - '0';
    return fetch_plan_make(&bench->sessions, &request, false, is_follower, &bench->arena,
                           &bench->plan);
}

static void test_a_session_follows_its_requests(void **state) {
    static const struct {
        const char *added, *forgotten, *read;
        int32_t epoch;
        enum kafka_error error;
    } steps[] = {
        {"01", "", "01", 0, KAFKA_NONE},
        {"", "", "01", 1, KAFKA_NONE},
        {"3", "", "", 1, KAFKA_INVALID_FETCH_SESSION_EPOCH},
        {"12", "0", "12", 2, KAFKA_NONE},
        {"5", "", "5", -1, KAFKA_NONE},
        {"", "", "", 3, KAFKA_FETCH_SESSION_ID_NOT_FOUND},
    };
    struct bench *bench = *state;
    int32_t id = 0;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        enum kafka_error error =
            ask(bench, id, steps[i].epoch, steps[i].added, steps[i].forgotten, false);
        if (i == 0) id = bench->plan.session_id;
        char read[8] = {0}, *next = read;
        FOR_EACH (target, bench->plan.targets) *next++ = (char)('0' + target->name.key.index);
        if (error != steps[i].error || strcmp(read, steps[i].read) != 0)
            fail_msg("step %zu: %s, reads \"%s\"", i, kafka_error_name(error), read);
    }
}

static void test_only_news_is_repeated(void **state) {
    static const struct {
        const char *name;
        int64_t watermark;
        int16_t error;
        bool sent;
    } steps[] = {
        {"first answer", 5, KAFKA_NONE, true},
        {"unchanged", 5, KAFKA_NONE, false},
        {"watermark moved", 6, KAFKA_NONE, true},
        {"error", -1, KAFKA_NOT_LEADER_OR_FOLLOWER, true},
        {"same error", -1, KAFKA_NOT_LEADER_OR_FOLLOWER, true},
        {"recovered", 6, KAFKA_NONE, true},
    };
    struct bench *bench = *state;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_int_equal(ask(bench, bench->plan.session_id, (int32_t)i, "0", "", false),
                         KAFKA_NONE);
        struct fetch_response_partition answer = fetch_response_partition_default();
        answer.high_watermark = steps[i].watermark;
        answer.error_code = steps[i].error;
        if (fetch_plan_note(&bench->sessions, &bench->plan, bench->plan.targets.items, &answer) !=
            steps[i].sent)
            fail_msg("%s", steps[i].name);
    }
}

static void test_the_last_slot_goes_to_a_follower_or_after_idling(void **state) {
    static const struct {
        const char *name;
        int64_t wait_ms;
        bool is_follower, granted;
    } steps[] = {
        {"free slot", 0, false, true},
        {"consumer against consumer", 0, false, false},
        {"follower against consumer", 0, true, true},
        {"follower against follower", FETCH_SESSION_IDLE_MS - 1, true, false},
        {"consumer against idle follower", 2, false, true},
    };
    struct bench *bench = *state;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        fixture_advance(bench->fixture, steps[i].wait_ms);
        assert_int_equal(ask(bench, 0, 0, "0", "", steps[i].is_follower), KAFKA_NONE);
        if ((bench->plan.session_id != 0) != steps[i].granted) fail_msg("%s", steps[i].name);
    }
}

static void test_all_sessions_together_have_a_limit(void **state) {
    struct bench *bench = *state;
    const size_t of_others = FETCH_SESSIONS_PARTITIONS_MAX - 2;
    bench->sessions.partition_count += of_others;
    assert_int_equal(ask(bench, 0, 0, "012", "", false), KAFKA_NONE);
    assert_int_equal(bench->plan.session_id, 0);
    assert_int_equal(ask(bench, 0, 0, "01", "", false), KAFKA_NONE);
    assert_int_not_equal(bench->plan.session_id, 0);
    assert_int_equal(ask(bench, bench->plan.session_id, 1, "2", "", false),
                     KAFKA_FETCH_SESSION_ID_NOT_FOUND);
    assert_int_equal(bench->sessions.partition_count, of_others);
}

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, bench_open, bench_close)

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(test_a_session_follows_its_requests),
        BENCH_TEST(test_all_sessions_together_have_a_limit),
        BENCH_TEST(test_only_news_is_repeated),
        BENCH_TEST(test_the_last_slot_goes_to_a_follower_or_after_idling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
