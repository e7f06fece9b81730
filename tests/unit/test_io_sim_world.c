/* Simulated links and processes under faults, the checks on the contract, and determinism. */
#include <stdio.h>
#include <stdlib.h>

#include "io_sim/heap.h"
#include "tests/unit/support/fixture.h"

enum { PORT = 9092, BUFFER_SIZE = 100, HOUR_MS = 3600 * 1000 };

struct call {
    struct io_op op;
    struct io_result result;
    struct io_part part;
    uint8_t data[2 * BUFFER_SIZE];
};

struct end {
    struct host *host;
    struct process *process;
    struct io *io;
    io_handle socket;
    struct call receive, send;
};

/* Two hosts, "a" and "b", with one connection between them. */
struct scene {
    struct world *world;
    struct end a, b;
    io_handle listener; /* On b. */
    char violation[256];
};

static void call_on_done(struct io_op *op, struct io_result result) {
    CONTAINER_OF(op, struct call, op)->result = result;
}

static void call_start(struct end *end, struct call *call, struct io_op op) {
    call->op = op;
    call->op.done = call_on_done;
    end->io->submit(end->io, &call->op);
}

static void scene_wait(struct scene *scene, int64_t duration_ms) {
    world_run_until(scene->world, world_now_ms(scene->world) + duration_ms);
}

static struct io_result scene_call(struct scene *scene, struct end *end, struct io_op op) {
    struct call call;
    call_start(end, &call, op);
    while (call.op.pending) assert_true(world_step(scene->world));
    return call.result;
}

static void end_start(struct end *end) {
    end->process = host_start_process(end->host, (struct process_hooks){0});
    end->io = process_io(end->process);
}

static void end_receive(struct end *end) {
    struct call *call = &end->receive;
    memset(call->data, 0, sizeof call->data);
    call_start(end, call,
               (struct io_op){.kind = IO_RECEIVE,
                              .handle = end->socket,
                              .read = {call->data, sizeof call->data - 1}});
}

static void end_send_part(struct end *end, struct io_part part) {
    end->send.part = part;
    call_start(
        end, &end->send,
        (struct io_op){.kind = IO_SEND, .handle = end->socket, .send = {&end->send.part, 1}});
}

static void end_send(struct end *end, const char *text) {
    memcpy(end->send.data, text, strlen(text) + 1);
    end_send_part(end, (struct io_part){end->send.data, strlen(text)});
}

static void expect_received(struct scene *scene, struct end *end, enum status status,
                            const char *text) {
    if (!end->receive.op.pending) end_receive(end);
    scene_wait(scene, 10);
    assert_false(end->receive.op.pending);
    assert_int_equal(end->receive.result.status, status);
    assert_string_equal(end->receive.data, text);
}

static void expect_silence(struct scene *scene, struct end *end) {
    if (!end->receive.op.pending) end_receive(end);
    scene_wait(scene, HOUR_MS);
    assert_true(end->receive.op.pending);
}

static void scene_on_violation(void *context, struct process *process, const char *message) {
    struct scene *scene = context;
    assert_false(process_is_running(process));
    snprintf(scene->violation, sizeof scene->violation, "%s", message);
}

static const struct io_op connect_to_b = {.kind = IO_CONNECT, .address = {"b", PORT}};

static struct scene *scene_create(uint64_t seed) {
    struct scene *scene = MUST_NEW(struct scene);
    scene->world = world_create(seed);
    world_set_hooks(scene->world, (struct world_hooks){scene, scene_on_violation});
    network_settings(scene->world)->buffer_size = BUFFER_SIZE;
    scene->a.host = world_add_host(scene->world, "a");
    scene->b.host = world_add_host(scene->world, "b");
    end_start(&scene->a);
    end_start(&scene->b);
    struct io_op op = {.kind = IO_LISTEN, .address = {"", PORT}};
    scene->listener = scene_call(scene, &scene->b, op).handle;
    scene->a.socket = scene_call(scene, &scene->a, connect_to_b).handle;
    op = (struct io_op){.kind = IO_ACCEPT, .handle = scene->listener};
    scene->b.socket = scene_call(scene, &scene->b, op).handle;
    return scene;
}

static void scene_free(struct scene *scene) {
    world_free(scene->world);
    free(scene);
}

static int set_up(void **state) {
    *state = scene_create(1);
    return 0;
}

static int tear_down(void **state) {
    struct scene *scene = *state;
    assert_string_equal(scene->violation, "");
    scene_free(scene);
    return 0;
}

/* Links. */

static void test_a_blocked_link_holds_bytes_and_closes(void **state) {
    struct scene *scene = *state;
    end_send(&scene->a, "on its way, ");
    while (scene->a.send.op.pending) world_step(scene->world);
    network_set_blocked(scene->a.host, scene->b.host, true);
    end_send(&scene->a, "held");
    scene_wait(scene, 1);
    scene->a.io->close(scene->a.io, scene->a.socket);
    expect_silence(scene, &scene->b);

    scene->b.io->cancel(scene->b.io, &scene->b.receive.op);
    scene_wait(scene, 1);
    network_heal(scene->world);
    scene_wait(scene, 10);
    expect_received(scene, &scene->b, STATUS_OK, "on its way, held");
    expect_received(scene, &scene->b, STATUS_CLOSED, "");
    assert_int_equal(world_counters(scene->world)->held_sends, 1);
}

static void test_the_open_direction_stalls_after_one_buffer(void **state) {
    struct scene *scene = *state;
    network_set_blocked(scene->a.host, scene->b.host, true);
    end_receive(&scene->a);
    end_send_part(&scene->b, (struct io_part){scene->b.send.data, BUFFER_SIZE + 1});
    scene_wait(scene, 10);
    assert_int_equal(scene->b.send.result.size, BUFFER_SIZE);
    assert_int_equal(scene->a.receive.result.size, BUFFER_SIZE);

    end_send(&scene->b, "more");
    expect_silence(scene, &scene->a);
    assert_true(scene->b.send.op.pending);
    network_set_blocked(scene->a.host, scene->b.host, false);
    expect_received(scene, &scene->a, STATUS_OK, "more");
}

static void test_a_connect_needs_both_directions(void **state) {
    struct scene *scene = *state;
    network_settings(scene->world)->connect_timeout_ms = 2500;
    for (int backwards = 0; backwards < 2; backwards++) {
        network_set_blocked(scene->a.host, scene->b.host, !backwards);
        network_set_blocked(scene->b.host, scene->a.host, backwards);
        int64_t start_ms = world_now_ms(scene->world);
        assert_int_equal(scene_call(scene, &scene->a, connect_to_b).status, STATUS_TIMED_OUT);
        assert_int_equal(world_now_ms(scene->world) - start_ms, 2500);
    }
    call_start(&scene->a, &scene->a.send, connect_to_b);
    scene_wait(scene, 100);
    network_heal(scene->world);
    scene_wait(scene, 1000);
    assert_true(scene->a.send.result.handle > 0);
    struct io_op op = {.kind = IO_CONNECT, .address = {"c", PORT}};
    assert_int_equal(scene_call(scene, &scene->a, op).status, STATUS_UNREACHABLE);
}

static void test_a_delay_never_reorders(void **state) {
    struct scene *scene = *state;
    network_set_delay(scene->a.host, scene->b.host, 100);
    end_receive(&scene->b);
    end_send(&scene->a, "slow ");
    scene_wait(scene, 1);
    network_set_delay(scene->a.host, scene->b.host, 0);
    end_send(&scene->a, "fast");
    scene_wait(scene, 95);
    expect_received(scene, &scene->b, STATUS_OK, "slow fast");
}

static void test_a_reset_reaches_both_ends(void **state) {
    struct scene *scene = *state;
    end_receive(&scene->a);
    assert_int_equal(network_reset(scene->b.host, NULL), 1);
    assert_int_equal(network_reset(scene->a.host, scene->b.host), 0);
    expect_received(scene, &scene->a, STATUS_RESET, "");
    end_send(&scene->b, "late");
    expect_received(scene, &scene->b, STATUS_RESET, "");
    assert_int_equal(scene->b.send.result.status, STATUS_RESET);
}

static void test_a_crash_resets_and_refuses(void **state) {
    struct scene *scene = *state;
    end_receive(&scene->b);
    process_crash(scene->b.process);
    expect_received(scene, &scene->a, STATUS_RESET, "");
    assert_int_equal(scene_call(scene, &scene->a, connect_to_b).status, STATUS_REFUSED);
    assert_true(scene->b.receive.op.pending);
}

static void test_a_power_loss_leaves_peers_half_open(void **state) {
    struct scene *scene = *state;
    host_lose_power(scene->b.host);
    assert_int_equal(scene_call(scene, &scene->a, connect_to_b).status, STATUS_TIMED_OUT);
    end_start(&scene->b);
    expect_silence(scene, &scene->a);

    host_lose_power(scene->b.host);
    end_send(&scene->a, "anyone?");
    expect_silence(scene, &scene->a);
    assert_int_equal(scene->a.send.result.status, STATUS_OK);
    end_start(&scene->b);
    expect_received(scene, &scene->a, STATUS_RESET, "");
    assert_int_equal(world_counters(scene->world)->half_open_connections, 1);
}

static io_handle send_file(struct scene *scene) {
    disk_write(scene->a.host, "/log", bytes_of_string("old bytes"));
    struct io_op op = {.kind = IO_OPEN, .path = {"/log", .flags = IO_OPEN_WRITE}};
    io_handle file = scene_call(scene, &scene->a, op).handle;
    end_send_part(&scene->a, (struct io_part){.file = file, .size = 9});
    scene_wait(scene, 10);
    assert_int_equal(scene->a.send.result.size, 9);

    struct bytes part = bytes_of_string("NEW");
    scene_call(scene, &scene->a,
               (struct io_op){.kind = IO_WRITE, .handle = file, .write = {&part, 1, 0}});
    return file;
}

static void test_a_range_is_read_at_the_receive(void **state) {
    struct scene *scene = *state;
    scene->a.io->close(scene->a.io, send_file(scene));
    disk_remove(scene->a.host, "/log");
    expect_received(scene, &scene->b, STATUS_OK, "NEW bytes");
    assert_int_equal(world_counters(scene->world)->late_reads, 1);
}

static void test_a_range_that_has_arrived_outlives_the_senders_cache(void **state) {
    struct scene *scene = *state;
    send_file(scene);
    disk_settings(scene->a.host)->survival = DISK_KEEPS_NONE;
    assert_true(host_lose_power(scene->a.host));
    expect_received(scene, &scene->b, STATUS_OK, "NEW bytes");
}

/* Processes. */

static void count_call(void *count) {
    ++*(int *)count;
}

static void test_a_pause_holds_completions_and_the_alarm(void **state) {
    struct scene *scene = *state;
    struct end *b = &scene->b;
    int rings = 0;
    end_receive(b);
    call_start(b, &b->send, (struct io_op){.kind = IO_POST});
    b->io->set_alarm(b->io, world_now_ms(scene->world) + 1, count_call, &rings);
    process_pause(b->process);
    end_send(&scene->a, "hello");
    expect_silence(scene, b);
    assert_true(rings == 0 && b->send.op.pending);

    process_resume(b->process);
    expect_received(scene, b, STATUS_OK, "hello");
    assert_true(rings == 1 && !b->send.op.pending);
}

static void wait_for_good(struct task *task, void *argument) {
    (void)argument;
    uint8_t *fresh = memory_resize(task->env, NULL, 100);
    assert_true(fresh[0] == HEAP_FRESH_BYTE && fresh[99] == HEAP_FRESH_BYTE);
    task_await(task, (struct io_op){.kind = IO_LOCK, .path = {"/lock"}});
    io_handle listener = task_await(task, (struct io_op){.kind = IO_LISTEN}).handle;
    task_await(task, (struct io_op){.kind = IO_ACCEPT, .handle = listener});
}

static void test_what_a_process_holds_is_reported_and_dropped(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    for (int round = 0; round < 3; round++) {
        assert_false(fixture_try(fixture, wait_for_good, NULL, 100));
        struct process *process = fixture->process;
        struct process_usage usage = round == 0 ? process_exit(process) : process_usage(process);
        assert_true(usage.bytes == 100 + sizeof(struct task) && usage.allocations == 2);
        assert_true(usage.handles == 2 && usage.fibers == 1 && usage.ops == 1);
        fixture_crash(fixture);
        fixture_advance(fixture, 1);
        assert_true(process_usage_is_zero(process_usage(process)));
    }
    fixture_free(fixture);
}

static void halt_then_write(struct task *task, void *argument) {
    (void)argument;
    env_fail(task->env, "the disk is %s", "gone");
    log_error(task->env, "unheard");
    task_await(task, (struct io_op){.kind = IO_MAKE_DIRECTORY, .path = {"/after"}});
    fail_msg("a completion ran after the halt");
}

static void test_nothing_happens_after_a_halt(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    assert_false(fixture_try(fixture, halt_then_write, NULL, 100));
    fixture_advance(fixture, 100);
    assert_true(fixture->halted);
    assert_string_equal(fixture->log, "the disk is gone\n");
    assert_false(disk_remove(fixture->host, "/after"));
    fixture_free(fixture);
}

/* Misuse. */

static void change_a_borrowed_buffer(struct end *end) {
    end_send(end, "a buffer that is on loan");
    end->send.data[0] = 'A';
}

static void reuse_a_pending_op(struct end *end) {
    end_send(end, "text");
    end->send.op = (struct io_op){0};
}

static void submit_twice(struct end *end) {
    end_receive(end);
    end->io->submit(end->io, &end->receive.op);
}

static void receive_twice(struct end *end) {
    end_receive(end);
    struct io_op op = end->receive.op;
    op.pending = false;
    call_start(end, &end->send, op);
}

static void close_under_an_op(struct end *end) {
    end_receive(end);
    end->io->cancel(end->io, &end->receive.op);
    end->io->close(end->io, end->socket);
}

static void close_twice(struct end *end) {
    end->io->close(end->io, end->socket);
    end->io->close(end->io, end->socket);
}

static void send_on_a_closed_socket(struct end *end) {
    end->io->close(end->io, end->socket);
    end_send(end, "text");
}

static void send_a_closed_file(struct end *end) {
    end_send_part(end, (struct io_part){.file = end->socket + 1, .size = 1});
}

static void test_misuse_is_a_violation(void **state) {
    (void)state;
    static const struct {
        void (*misuse)(struct end *end);
        const char *message;
    } rows[] = {
        {change_a_borrowed_buffer, "memory that it had borrowed"},
        {reuse_a_pending_op, "changed or freed a pending send"},
        {submit_twice, "already pending"},
        {receive_twice, "while another is pending"},
        {close_under_an_op, "while an operation uses it"},
        {close_twice, "which is not open"},
        {send_on_a_closed_socket, "a handle that is closed"},
        {send_a_closed_file, "a file that is not open"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct scene *scene = scene_create(i);
        rows[i].misuse(&scene->a);
        scene_wait(scene, 10);
        if (strstr(scene->violation, rows[i].message) == NULL)
            fail_msg("expected \"%s\", got \"%s\"", rows[i].message, scene->violation);
        scene_free(scene);
    }
}

/* Determinism. */

static uint64_t digest_of_run(uint64_t seed, char letter) {
    struct scene *scene = scene_create(seed);
    struct rng rng = world_rng(scene->world, "faults");
    network_settings(scene->world)->short_send_chance = 30 * PERCENT;
    network_settings(scene->world)->short_receive_chance = 30 * PERCENT;
    char text[] = "some bytes to send";
    text[0] = letter;
    for (int i = 0; i < 2000; i++) {
        struct end *end = rng_chance(&rng, 50 * PERCENT) ? &scene->a : &scene->b;
        if (!end->send.op.pending) end_send(end, text);
        if (!end->receive.op.pending) end_receive(end);
        network_set_blocked(scene->a.host, scene->b.host, rng_chance(&rng, 10 * PERCENT));
        scene_wait(scene, 1);
    }
    uint64_t digest = world_digest(scene->world);
    scene_free(scene);
    return digest;
}

static void test_a_run_is_a_function_of_its_seed(void **state) {
    (void)state;
    uint64_t digest = digest_of_run(7, 's');
    assert_int_equal(digest_of_run(7, 's'), digest);
    assert_int_not_equal(digest_of_run(8, 's'), digest);
    assert_int_not_equal(digest_of_run(7, 'S'), digest);
}

struct visit {
    struct world *world;
    int64_t at_ms;
    size_t *visits, order;
};

static void visit_run(void *argument) {
    struct visit *visit = argument;
    assert_int_equal(world_now_ms(visit->world), visit->at_ms);
    visit->order = ++*visit->visits;
}

static void test_appointments_keep_time_and_order(void **state) {
    (void)state;
    struct world *world = world_create(1);
    struct rng rng = world_rng(world, "times");
    struct visit visits[300];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(visits); i++) {
        visits[i] = (struct visit){world, rng_between(&rng, 0, 50), &count};
        world_schedule(world, visits[i].at_ms, visit_run, &visits[i]);
    }
    world_run_until(world, 60);
    assert_true(count == COUNT_OF(visits) && world_events(world) == count);
    assert_int_equal(world_now_ms(world), 60);
    for (size_t i = 0; i < COUNT_OF(visits); i++)
        for (size_t j = 0; j < i; j++)
            assert_int_equal(visits[j].order < visits[i].order, visits[j].at_ms <= visits[i].at_ms);
    world_free(world);
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(test_a_blocked_link_holds_bytes_and_closes),
        SCENE_TEST(test_the_open_direction_stalls_after_one_buffer),
        SCENE_TEST(test_a_connect_needs_both_directions),
        SCENE_TEST(test_a_delay_never_reorders),
        SCENE_TEST(test_a_reset_reaches_both_ends),
        SCENE_TEST(test_a_crash_resets_and_refuses),
        SCENE_TEST(test_a_power_loss_leaves_peers_half_open),
        SCENE_TEST(test_a_range_is_read_at_the_receive),
        SCENE_TEST(test_a_range_that_has_arrived_outlives_the_senders_cache),
        SCENE_TEST(test_a_pause_holds_completions_and_the_alarm),
        cmocka_unit_test(test_what_a_process_holds_is_reported_and_dropped),
        cmocka_unit_test(test_nothing_happens_after_a_halt),
        cmocka_unit_test(test_misuse_is_a_violation),
        cmocka_unit_test(test_a_run_is_a_function_of_its_seed),
        cmocka_unit_test(test_appointments_keep_time_and_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
