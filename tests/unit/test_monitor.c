/* The metrics listener of whole nodes in a simulated world, where time and disks can be bent. */
#include "tests/unit/support/lab.h"

#include "base/log_entry.h"
#include "metadata/image.h"
#include "monitor/reports.h"
#include "sim/scrape.h"

#define SETTINGS                                                                                   \
    "klamm.metrics.listener=:9404\noffsets.topic.num.partitions=1\n"                               \
    "offsets.topic.replication.factor=1\n"

static int set_up(void **state) {
    struct lab *lab = *state = lab_create();
    lab->settings = SETTINGS;
    return 0;
}

static int tear_down(void **state) {
    lab_free(*state);
    return 0;
}

/* The client */

struct visit {
    const char *host;
    struct bytes request;
    io_handle socket;
    struct http_answer answer;
};

static void visit_ask(struct task *task, void *argument) {
    struct visit *visit = argument;
    visit->socket = http_ask(task, visit->host, visit->request, FOREVER);
}

static void visit_await(struct task *task, void *argument) {
    struct visit *visit = argument;
    visit->answer = http_await(task, visit->socket, env_now_ms(task->env) + LAB_NEVER_MS);
}

static struct visit ask(struct lab *lab, int32_t id, struct bytes request) {
    struct visit visit = {host_name(lab->nodes[id].host), request};
    fixture_run(lab->fixture, visit_ask, &visit);
    return visit;
}

static struct http_answer await(struct lab *lab, struct visit visit) {
    fixture_run(lab->fixture, visit_await, &visit);
    return visit.answer;
}

static struct http_answer get(struct lab *lab, int32_t id, struct bytes request) {
    return await(lab, ask(lab, id, request));
}

static const struct map *scrape(struct lab *lab, int32_t id) {
    struct http_answer answer = get(lab, id, HTTP_GET("/metrics"));
    assert_int_equal(answer.status, HTTP_OK);
    struct map *samples = ARENA_NEW(&lab->arena, struct map);
    samples->env = lab->fixture->env;
    const char *line = samples_read(samples, answer.body);
    if (line != NULL) fail_msg("malformed: %.200s", line);
    return samples;
}

#define assert_sample(samples, series, expected)                                                   \
    assert_int_equal((int64_t)sample_value(samples, series), expected)

static int16_t try_commit(struct lab *lab, int32_t id, struct bytes group, int32_t partition_count,
                          int64_t offset) {
    struct offset_commit_request request = offset_commit_request_default();
    request.group_id = group;
    struct offset_commit_request_topic *topic =
        offset_commit_request_topic_add(&lab->arena, &request.topics);
    topic->name = bytes_of_string("t");
    for (int32_t i = 0; i < partition_count; i++) {
        struct offset_commit_request_partition *partition =
            offset_commit_request_partition_add(&lab->arena, &topic->partitions);
        partition->partition_index = i;
        partition->committed_offset = offset;
    }
    const struct offset_commit_response *response =
        lab_call(lab, id, &offset_commit_api, 8, &request);
    return response->topics.items[0].partitions.items[0].error_code;
}

static int32_t find_coordinator(struct lab *lab) {
    struct find_coordinator_request request = {.key = bytes_of_string("g")};
    for (int i = 0; i < 2; i++) {
        lab_call(lab, 1, &find_coordinator_api, 3, &request);
        lab_advance(lab, 500);
    }
    return lab_topic(lab, "__consumer_offsets")->partitions.items[0].leader;
}

/* HTTP */

static void test_requests_get_their_status(void **state) {
    struct lab *lab = *state;
    const struct {
        const char *request;
        int status;
    } rows[] = {
        {"GET /healthz HTTP/1.0\n\n", 200},
        {"GET /readyz?verbose HTTP/1.1\r\nHost: n1\r\n\r\n", 200},
        {"GET http://n1:9404/healthz HTTP/1.1\r\n\r\n", 200},
        {"GET /healthz HTTP/1.1\r\n\r\nGET /healthz HTTP/1.1\r\n\r\n", 200},
        {LAB_TEXT(lab, "GET /healthz HTTP/1.1\nA:%*s\n\n", HTTP_HEAD_SIZE_MAX - 26, ""), 200},
        {LAB_TEXT(lab, "GET /healthz HTTP/1.1\nA:%*s\n\n", HTTP_HEAD_SIZE_MAX - 25, ""), 431},
        {"GET /healthz/ HTTP/1.1\r\n\r\n", 404},
        {"GET http://n1 HTTP/1.1\r\n\r\n", 404},
        {"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}", 405},
        {"PRI * HTTP/2.0\r\n\r\n", 505},
        {"GET /healthz\r\n\r\n", 400},
        {"GET /healthz HTTP/1.1 more\r\n\r\n", 400},
        {"\n\n", 400},
        {"GET /healthz HTTP/1.1\r\n", 408},
    };
    lab_launch(lab, 1, 1);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int status = get(lab, 1, bytes_of_string(rows[i].request)).status;
        if (status != rows[i].status) fail_msg("row %zu: %d", i, status);
    }
    struct http_answer answer = get(lab, 1, bytes_of_string("HEAD /healthz HTTP/1.1\r\n\r\n"));
    assert_non_null(strstr((const char *)answer.text.data, "Content-Length: 6\r\n"));
    assert_int_equal(answer.body.size, 0);
}

static void test_idle_connections_give_way_and_scrapes_are_limited(void **state) {
    struct lab *lab = *state;
    lab_launch(lab, 1, 1);
    int64_t began_ms = lab_now_ms(lab);
    struct visit oldest = ask(lab, 1, bytes_of_string("GET /"));
    for (int i = 1; i < HTTP_CONNECTIONS_MAX; i++) ask(lab, 1, bytes_of_string("GET /"));
    assert_int_equal(get(lab, 1, HTTP_GET("/healthz")).status, HTTP_OK);
    assert_int_equal(await(lab, oldest).text.size, 0);
    assert_true(lab_now_ms(lab) - began_ms < HTTP_RECEIVE_TIMEOUT_MS);

    /* A page that is not read fills the socket's buffer. */
    network_settings(lab->fixture->world)->buffer_size = KIB;
    for (int i = 0; i < HTTP_COSTLY_MAX; i++) ask(lab, 1, HTTP_GET("/metrics"));
    lab_advance(lab, 1000);
    assert_int_equal(get(lab, 1, HTTP_GET("/metrics")).status, HTTP_UNAVAILABLE);
    assert_int_equal(get(lab, 1, HTTP_GET("/readyz")).status, HTTP_OK);
    lab_advance(lab, HTTP_SEND_TIMEOUT_MS);
    assert_int_equal(get(lab, 1, HTTP_GET("/metrics")).status, HTTP_OK);
}

/* Readiness */

static bool is_ready(struct lab *lab) {
    return lab->nodes[1].is_ready;
}

static void test_a_long_recovery_tells_of_its_progress(void **state) {
    enum { PARTITIONS = 40 };
    struct lab *lab = *state;
    struct lab_node *node = &lab->nodes[1];
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, PARTITIONS, "1");
    for (int32_t i = 0; i < PARTITIONS; i++)
        lab_produce_many(lab, 1, (struct lab_batch){i, .value_size = 1000});
    process_crash(node->process);
    disk_settings(node->host)->extra_max_us = 400 * 1000;
    lab_start(lab, 1);

    const struct recovery_progress *progress = &node->env.meters.recovery;
    while (progress->loaded_count < 2) lab_advance(lab, 100);
    int64_t lines_before = node->lines[LOG_INFO];
    struct http_answer answer = get(lab, 1, HTTP_GET("/readyz"));
    assert_int_equal(answer.status, HTTP_UNAVAILABLE);
    assert_memory_equal(answer.body.data, "recovering: ", strlen("recovering: "));
    assert_non_null(strstr((const char *)answer.body.data, " of 41 logs loaded"));
    assert_int_equal(get(lab, 1, HTTP_GET("/healthz")).status, HTTP_OK);
    const struct map *samples = scrape(lab, 1);
    assert_sample(samples, "klamm_recovering", 1);
    assert_sample(samples, "klamm_ready", 0);
    assert_in_range(sample_value(samples, "klamm_recovery_loaded_logs"), 2, PARTITIONS);

    int64_t began_ms = lab_now_ms(lab);
    while (progress->loaded_count <= PARTITIONS) lab_advance(lab, 100);
    int64_t seconds = (lab_now_ms(lab) - began_ms) / 1000;
    assert_true(seconds >= 8);
    assert_true(node->lines[LOG_INFO] - lines_before >= seconds / 4);

    disk_settings(node->host)->extra_max_us = 0;
    assert_true(lab_await(lab, is_ready) < LAB_NEVER_MS);
    samples = scrape(lab, 1);
    assert_sample(samples, "klamm_recovering", 0);
    assert_sample(samples, "klamm_ready", 1);
    assert_true(sample_value(samples, "klamm_recovery_read_bytes") >= PARTITIONS * 1000);
}

static void test_a_node_that_stops_is_alive_and_not_ready(void **state) {
    struct lab *lab = *state;
    lab_launch(lab, 2, 1);
    process_crash(lab->nodes[1].process); /* So broker 2 waits in vain to hand its leaders over. */
    node_shutdown(lab->nodes[2].node);
    struct http_answer answer = get(lab, 2, HTTP_GET("/readyz"));
    assert_int_equal(answer.status, HTTP_UNAVAILABLE);
    assert_string_equal(answer.body.data, "stopping\n");
    assert_int_equal(get(lab, 2, HTTP_GET("/healthz")).status, HTTP_OK);
}

/* Values */

static void test_time_falls_into_the_stage_that_took_it(void **state) {
    struct lab *lab = *state;
    lab_launch(lab, 2, 1);
    lab_create_topic(lab, 1, "12");
    disk_stall(lab->nodes[2].host, lab_now_ms(lab) + 3000);
    lab_produce_many(lab, 1, (struct lab_batch){.awaits_all = true});
    const struct map *samples = scrape(lab, 1);
#define STAGE(name) "klamm_request_stage_seconds_sum{api=\"Produce\",stage=\"" name "\"}"
    assert_in_range(1000 * sample_value(samples, STAGE("purgatory")), 2900, 3100);
    assert_in_range(1000 * sample_value(samples, STAGE("queue")), 0, 50);
    assert_in_range(1000 * sample_value(samples, STAGE("append")), 0, 50);
    assert_in_range(1000 * sample_value(samples, STAGE("send")), 0, 50);
    assert_sample(samples, "klamm_request_seconds_bucket{api=\"Produce\",le=\"2.5\"}", 0);
    assert_sample(samples, "klamm_request_seconds_bucket{api=\"Produce\",le=\"5\"}", 1);
}

static void test_a_full_disk_shows_until_it_has_room(void **state) {
    static const char series[] = "klamm_directory_full{directory=\"/data\"}";
    struct lab *lab = *state;
    lab_launch(lab, 1, 1);
    struct host *host = lab->nodes[1].host;
    lab_create_topic(lab, 1, "1");
    disk_settings(host)->capacity = disk_used(host) + 100 * KIB;
    assert_int_not_equal(lab_produce(lab, (struct lab_batch){.value_size = 200 * KIB})->error_code,
                         0);
    const struct map *samples = scrape(lab, 1);
    assert_sample(samples, series, 1);
    assert_sample(samples, "klamm_produce_errors_total", 1);

    disk_settings(host)->capacity = DISK_CAPACITY;
    lab_advance(lab, 30000);
    assert_sample(scrape(lab, 1), series, 0);
}

static void test_a_lag_is_left_out_while_its_leader_is_silent(void **state) {
    static const char series[] = "klamm_group_lag_offsets{group=\"g\",topic=\"t\"}";
    struct lab *lab = *state;
    lab->settings = SETTINGS "broker.session.timeout.ms=60000\n";
    lab_launch(lab, 2, 1);
    int32_t near = find_coordinator(lab), far = 3 - near;
    lab_create_topic(lab, 2, LAB_TEXT(lab, "%d", far));
    lab_produce_many(lab, 9, (struct lab_batch){0});
    lab_produce_many(lab, 2, (struct lab_batch){1});
    assert_int_equal(try_commit(lab, near, bytes_of_string("g"), 2, 4), 0);
    assert_sample(scrape(lab, near), series, 5); /* A commit beyond the end counts as no lag. */
    assert_sample(scrape(lab, far), series, NO_SAMPLE);

    host_lose_power(lab->nodes[far].host);
    int64_t began_ms = lab_now_ms(lab);
    const struct map *samples = scrape(lab, near);
    assert_true(lab_now_ms(lab) - began_ms < 1200);
    assert_sample(samples, series, NO_SAMPLE);
    assert_sample(samples, "klamm_group_lags_unknown", 1);
}

static void test_a_scrape_of_many_groups_is_bounded_and_sliced(void **state) {
    enum { GROUPS = REPORTED_LAGS_MAX + 5 };
    struct lab *lab = *state;
    lab_launch(lab, 1, 1);
    find_coordinator(lab);
    lab_create_topic(lab, 1, "1");
    for (int i = 0; i < GROUPS; i++) {
        /* Some ids differ only beyond what a label shows. */
        struct bytes id = arena_format(&lab->arena, "%*d", i < 10 ? 1000 : 1, i);
        assert_int_equal(try_commit(lab, 1, id, 1, 0), 0);
    }
    lab_reset_counts(lab);
    const struct map *samples = scrape(lab, 1);
    assert_sample(samples, "klamm_groups{state=\"Empty\"}", GROUPS);
    assert_sample(samples, "klamm_omitted_label_sets{kind=\"lag\"}", 5);
    assert_in_range(map_count(samples), REPORTED_LAGS_MAX, REPORTED_LAGS_MAX + 1000);
    assert_true(lab->nodes[1].ops[IO_POST] >= 2 * GROUPS / PAGE_SLICE);
}

/* Parts */

static void test_a_walk_meets_what_stays_once(void **state) {
    enum { KEYS = 200 };
    struct env *env = ((struct lab *)*state)->fixture->env;
    for (int round = 0; round < 50; round++) {
        struct map map = {.env = env};
        int visits[KEYS] = {0};
        bool was_touched[KEYS] = {false};
        for (size_t key = 0; key < KEYS; key++) map_put(&map, BYTES_OF(key), &visits[key]);
        struct map_walk walk = {0};
        for (int *count; (count = map_walk_next(&map, &walk)) != NULL;) {
            ++*count;
            map_walk_pause(env, &walk);
            size_t key = ((size_t)(count - visits) + env_random_below(env, 4)) % KEYS;
            if (was_touched[key]) continue;
            was_touched[key] = true;
            map_remove(&map, BYTES_OF(key));
            if (env_random_below(env, 2) == 0) map_put(&map, BYTES_OF(key), &visits[key]);
        }
        for (size_t key = 0; key < KEYS; key++) assert_true(was_touched[key] || visits[key] == 1);
        map_free(&map);
    }
}

static void test_a_log_entry_stays_whole_when_it_is_cut(void **state) {
    struct lab *lab = *state;
    struct env *env = lab->fixture->env;
    env->io->log_format = LOG_JSON;
    struct bytes noise = bytes_make(memset(arena_allocate(&lab->arena, 5000), 0x1b, 5000), 5000);
    struct log_entry entry;
    log_entry_begin(&entry, env, LAB_TEXT(lab, "%.*s", BYTES_ARG(noise)));
    for (int i = 0; i < 20; i++) log_entry_text(&entry, "name", noise);
    assert_in_range(entry.size, 3000, IO_LOG_LINE_MAX - 1);
    assert_non_null(strstr(entry.text, "\\u001b\",\"name\":\"\\u001b"));
    assert_string_equal(entry.text + entry.size - 7, "\\u001b\"");
}

static void test_a_bad_address_is_refused(void **state) {
    static const char *const addresses[] = {"9404", "host:65536", "http://host:9404", ":9092"};
    struct env *env = ((struct lab *)*state)->fixture->env;
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        const char *line = string_format(env, "klamm.metrics.listener=%s", addresses[i]);
        struct config_error error;
        assert_null(
            config_load(env, &(struct config_source){.text = bytes_of_string(line)}, &error));
        assert_non_null(strstr(error.text, "klamm.metrics.listener"));
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_requests_get_their_status),
        TEST(test_idle_connections_give_way_and_scrapes_are_limited),
        TEST(test_a_long_recovery_tells_of_its_progress),
        TEST(test_a_node_that_stops_is_alive_and_not_ready),
        TEST(test_time_falls_into_the_stage_that_took_it),
        TEST(test_a_full_disk_shows_until_it_has_room),
        TEST(test_a_lag_is_left_out_while_its_leader_is_silent),
        TEST(test_a_scrape_of_many_groups_is_bounded_and_sliced),
        TEST(test_a_walk_meets_what_stays_once),
        TEST(test_a_log_entry_stays_whole_when_it_is_cut),
        TEST(test_a_bad_address_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
