/* What the limits on connections and on their memory do. All callers have one address. */
#include "tests/unit/support/effect.h"

#include "metadata/image.h"
#include "protocol/errors.h"
#include "protocol/frame.h"

enum { CALLERS = 40, BROKERS_PORT = 9094, CONTROLLER_PORT = 9093, PATIENCE_MS = 1500 };
enum { REQUEST_SIZE = 900 * 1000 };

#define TWO_LISTENERS                                                                              \
    "listeners=PLAINTEXT://n1:9092,CONTROLLER://:9093,INNER://n1:9094\n"                           \
    "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,INNER:PLAINTEXT\n"    \
    "inter.broker.listener.name=INNER\n"

struct callers {
    struct rpc_client clients[CALLERS];
    size_t count;
    int64_t answered;
    bool reconnects;
    struct bytes push; /* Sent in place of a greeting, unless it is empty. */
};

static void caller_push(struct task *task, struct rpc_client *client, struct bytes rest) {
    struct io_op dial = {.kind = IO_CONNECT, .address = {client->host, client->port}};
    client->socket = task_await(task, dial).handle;
    for (int64_t deadline_ms = env_now_ms(task->env) + 20; rest.size > 0;) {
        struct io_part part = {rest.data, rest.size};
        struct io_op send = {.kind = IO_SEND, .handle = client->socket, .send = {&part, 1}};
        struct io_result result = task_await_until(task, send, deadline_ms);
        if (result.status != STATUS_OK) return;
        rest = bytes_skip(rest, result.size);
    }
}

static void callers_run(struct task *task, void *argument) {
    struct callers *callers = argument;
    callers->answered = 0;
    for (struct rpc_client *client = callers->clients; client < callers->clients + callers->count;
         client++) {
        static const struct api_versions_request greeting;
        struct rpc rpc = {&api_versions_api, 0, &greeting, PATIENCE_MS};
        if (callers->push.size > 0) {
            caller_push(task, client, callers->push);
        } else if (callers->reconnects || client->socket != IO_NO_HANDLE) {
            callers->answered += rpc_call(task, client, &rpc) == STATUS_OK;
            rpc_release(&rpc);
        }
    }
}

static struct callers *callers_push(struct lab *lab, uint16_t port, size_t count,
                                    struct bytes push) {
    struct callers *callers = ARENA_NEW(&lab->arena, struct callers);
    *callers = (struct callers){.count = count, .reconnects = true, .push = push};
    for (size_t i = 0; i < count; i++) {
        callers->clients[i] = (struct rpc_client){.env = lab->fixture->env, .client_id = "caller"};
        rpc_client_aim(&callers->clients[i], "n1", port);
    }
    fixture_run(lab->fixture, callers_run, callers);
    return callers;
}

static struct callers *callers_open(struct lab *lab, uint16_t port, size_t count) {
    return callers_push(lab, port, count, (struct bytes){0});
}

static int64_t callers_still_open(struct lab *lab, struct callers *callers) {
    callers->reconnects = false;
    fixture_run(lab->fixture, callers_run, callers);
    return callers->answered;
}

/* Counts and rates */

static int64_t served_of_ten(struct lab *lab) {
    lab_launch(lab, 1, 1);
    return callers_open(lab, LAB_BROKER_PORT, 10)->answered;
}

static int64_t time_to_serve_twenty(struct lab *lab) {
    lab_launch(lab, 1, 1);
    int64_t began_ms = lab_now_ms(lab);
    assert_int_equal(callers_open(lab, LAB_BROKER_PORT, 20)->answered, 20);
    return lab_now_ms(lab) - began_ms;
}

/* Memory */

static int64_t node_size(const struct lab *lab) {
    return (int64_t)process_usage(lab->nodes[1].process).bytes;
}

/* Each sends a tenth of its request. A whole one, with less time than the idle limit, gets by. */
static int64_t memory_for_half_sent_requests(struct lab *lab) {
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, 1, "1");
    uint8_t *start = arena_allocate(&lab->arena, REQUEST_SIZE / 10);
    store_u32(start, REQUEST_SIZE);
    int64_t before = node_size(lab);
    callers_push(lab, LAB_BROKER_PORT, CALLERS, bytes_make(start, REQUEST_SIZE / 10));
    lab_advance(lab, 100);
    int64_t grown = node_size(lab) - before, began_ms = lab_now_ms(lab);
    assert_non_null(lab_call(lab, 1, &api_versions_api, 0, &(struct api_versions_request){0}));
    assert_in_range(lab_now_ms(lab) - began_ms, 0, 100);
    lab_produce_many(lab, 3, (struct lab_batch){.value_size = REQUEST_SIZE});
    assert_in_range(lab_now_ms(lab) - began_ms, 0, 10000);
    return grown;
}

static int64_t memory_for_unread_replies(struct lab *lab) {
    lab_launch(lab, 1, 1);
    struct describe_configs_request request = {.include_synonyms = true};
    for (int i = 0; i < 50; i++)
        *ARENA_PUSH(&lab->arena, request.resources) =
            (struct describe_configs_request_resource){RESOURCE_BROKER, bytes_of_string("1")};
    struct writer frame = {.env = lab->fixture->env};
    frame_write_request(&frame, &describe_configs_api, 4, 0, bytes_of_string("caller"), &request);
    int64_t before = node_size(lab);
    callers_push(lab, LAB_BROKER_PORT, CALLERS, writer_bytes(&frame));
    lab_advance(lab, 100);
    int64_t grown = node_size(lab) - before;
    assert_non_null(lab_call(lab, 1, &describe_configs_api, 4, &request));
    return grown;
}

#define ONE_SECOND "quota.window.num=1"

/* clang-format off */
static struct effect effects[] = {
    {"max.connections", served_of_ten, {{"3", EXACTLY(3)}, {"7", EXACTLY(7)}}},
    {"max.connections.per.ip", served_of_ten, {{"3", EXACTLY(3)}, {"7", EXACTLY(7)}}},
    {"max.connections.per.ip.overrides", served_of_ten, {{"10.0.0.1:2", EXACTLY(2)}, {"[::1]:1, ::ffff:10.0.0.1:8", EXACTLY(8)}}, "max.connections.per.ip=5"},
    {"max.connection.creation.rate", time_to_serve_twenty, {{"10", 1000, 1100}, {"4", 4000, 4100}}, ONE_SECOND},
    {"queued.max.request.bytes", memory_for_half_sent_requests, {{"2000000", 1000000, 3500000}, {"200000000", 36000000, 38000000}}, "socket.request.max.bytes=1000000"},
    {"klamm.queued.max.reply.bytes", memory_for_unread_replies, {{"3000000", 1000000, 6000000}, {"200000000", 20000000, INT64_MAX}}},
};
/* clang-format on */

/* Listeners */

static struct lab *lab_with(const char *settings) {
    struct lab *lab = lab_create();
    lab->settings = LAB_TEXT(lab, TWO_LISTENERS ONE_SECOND "\n%s", settings);
    lab_launch(lab, 1, 1);
    return lab;
}

static void clients_make_way_for_brokers_and_never_count_against_controllers(void **state) {
    (void)state;
    struct lab *lab = lab_with("max.connections=4\nmax.connections.per.ip=6");
    struct callers *old = callers_open(lab, LAB_BROKER_PORT, 2);
    struct callers *recent = callers_open(lab, LAB_BROKER_PORT, 2);
    assert_int_equal(callers_still_open(lab, old), 2); /* Now they are the more recently used. */
    assert_int_equal(callers_open(lab, CONTROLLER_PORT, 10)->answered, 10);
    assert_int_equal(callers_open(lab, BROKERS_PORT, 2)->answered, 2);
    assert_int_equal(callers_still_open(lab, recent), 0);
    assert_int_equal(callers_still_open(lab, old), 2);
    assert_int_equal(callers_open(lab, BROKERS_PORT, 10)->answered, 4);
    assert_int_equal(callers_still_open(lab, old), 0);
    lab_free(lab);
}

static void a_listener_has_limits_of_its_own(void **state) {
    (void)state;
    struct lab *lab = lab_with("listener.name.inner.max.connections=3\n"
                               "listener.name.plaintext.max.connection.creation.rate=5");
    assert_int_equal(callers_open(lab, BROKERS_PORT, 5)->answered, 3);
    int64_t began_ms = lab_now_ms(lab);
    assert_int_equal(callers_open(lab, LAB_BROKER_PORT, 15)->answered, 15);
    assert_in_range(lab_now_ms(lab) - began_ms, 2000, 2100);
    lab_free(lab);
}

/* An empty `broker` is the whole cluster, and a NULL value deletes. */
static int16_t configure(struct lab *lab, const char *broker, const char *key, const char *value) {
    struct incremental_alter_configs_request_config change = {bytes_of_string(key), value == NULL,
                                                              bytes_of_string(value)};
    struct incremental_alter_configs_request_resource resource = {
        RESOURCE_BROKER, bytes_of_string(broker), ONE(&change)};
    const struct incremental_alter_configs_response *response =
        lab_call(lab, 1, &incremental_alter_configs_api, 1,
                 &(struct incremental_alter_configs_request){ONE(&resource)});
    lab_advance(lab, 100);
    return response->responses.items[0].error_code;
}

/* The lab's own connection counts too. */
static void limits_change_while_the_node_runs(void **state) {
    (void)state;
    static const char own[] = "listener.name.inner.max.connections";
    struct lab *lab = lab_with("");
    struct callers *callers = callers_open(lab, LAB_BROKER_PORT, 10);
    assert_int_equal(configure(lab, "", "max.connections", "5"), KAFKA_NONE);
    assert_int_equal(callers_still_open(lab, callers), 4);
    assert_int_equal(configure(lab, "1", "max.connections", "30"), KAFKA_NONE);
    assert_int_equal(configure(lab, "1", "max.connections.per.ip", "7"), KAFKA_NONE);
    assert_int_equal(callers_open(lab, LAB_BROKER_PORT, 5)->answered, 2);
    assert_int_equal(configure(lab, "", "max.connections.per.ip.overrides", "10.0.0.1:10"), 0);
    assert_int_equal(callers_open(lab, LAB_BROKER_PORT, 5)->answered, 3);

    assert_int_equal(configure(lab, "1", own, "1"), KAFKA_NONE);
    assert_int_equal(callers_open(lab, BROKERS_PORT, 3)->answered, 1);
    assert_int_equal(configure(lab, "1", own, NULL), KAFKA_NONE);
    assert_int_equal(callers_open(lab, BROKERS_PORT, 3)->answered, 3);
    assert_int_equal(configure(lab, "1", own, "-1"), KAFKA_INVALID_REQUEST);
    assert_int_equal(configure(lab, "", "max.connections.per.ip.overrides", "n1:1"),
                     KAFKA_INVALID_REQUEST);
    lab_free(lab);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clients_make_way_for_brokers_and_never_count_against_controllers),
        cmocka_unit_test(a_listener_has_limits_of_its_own),
        cmocka_unit_test(limits_change_while_the_node_runs),
    };
    return effects_run(effects, COUNT_OF(effects)) + cmocka_run_group_tests(tests, NULL, NULL);
}
