/* What io.h promises of sockets. */
#include "tests/unit/support/contract.h"

static struct pair pair_listen(struct task *task, const char *host) {
    struct io_result result = EXPECT(task, STATUS_OK, .kind = IO_LISTEN, .address = {host, 0});
    assert_true(result.handle > 0 && result.size > 0);
    return (struct pair){.listener = result.handle, .port = (uint16_t)result.size};
}

struct pair pair_open(struct task *task, const char *host) {
    struct pair pair = pair_listen(task, host);
    pair.client = EXPECT(task, STATUS_OK, .kind = IO_CONNECT, .address = {host, pair.port}).handle;
    pair.server = EXPECT(task, STATUS_OK, .kind = IO_ACCEPT, .handle = pair.listener).handle;
    return pair;
}

void pair_close(struct task *task, struct pair *pair) {
    fs_close(task->env, &pair->listener);
    fs_close(task->env, &pair->client);
    fs_close(task->env, &pair->server);
}

enum status send_all(struct task *task, io_handle socket, struct io_part *parts, size_t count) {
    while (count > 0) {
        struct io_op op = {.kind = IO_SEND, .handle = socket, .send = {parts, count}};
        struct io_result result = task_await(task, op);
        if (result.status != STATUS_OK) return result.status;
        assert_true(result.size > 0);
        for (; count > 0 && result.size >= parts->size; parts++, count--)
            result.size -= parts->size;
        if (count == 0) break;
        if (parts->data != NULL) parts->data += result.size;
        parts->position += result.size;
        parts->size -= result.size;
    }
    return STATUS_OK;
}

enum status send_text(struct task *task, io_handle socket, const char *text) {
    return send_all(task, socket, &(struct io_part){(const uint8_t *)text, strlen(text)}, 1);
}

void expect_stream(struct task *task, io_handle socket, struct bytes expected) {
    uint8_t data[40 * KIB];
    while (expected.size > 0) {
        size_t size = EXPECT(task, STATUS_OK, .kind = IO_RECEIVE, .handle = socket,
                             .read = {data, MIN(sizeof data, expected.size + 1)})
                          .size;
        assert_in_range(size, 1, expected.size);
        assert_true(memcmp(data, expected.data, size) == 0);
        expected = bytes_skip(expected, size);
    }
}

void expect_end(struct task *task, io_handle socket, enum status status) {
    uint8_t byte;
    EXPECT(task, status, .kind = IO_RECEIVE, .handle = socket, .read = {&byte, 1});
}

static void connections_carry_bytes_then_close(struct task *task, void *directory) {
    (void)directory;
    static const char *const hosts[] = {"127.0.0.1", "localhost"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct pair pair = pair_open(task, hosts[i]);
        struct io_peer peer;
        task->env->io->peer(task->env->io, pair.client, &peer);
        assert_string_equal(peer.text, path_format("127.0.0.1:%u", pair.port).text);
        task->env->io->peer(task->env->io, pair.server, &peer);
        assert_int_equal(peer.address_size, 4);
        assert_int_equal(load_u32(peer.address), 0x7f000001);

        assert_int_equal(send_text(task, pair.client, "question"), STATUS_OK);
        expect_stream(task, pair.server, bytes_of_string("question"));
        assert_int_equal(send_text(task, pair.server, "answer"), STATUS_OK);
        fs_close(task->env, &pair.server);
        task_sleep(task, 2); /* The bytes and the close are then reported as one edge. */
        expect_stream(task, pair.client, bytes_of_string("answer"));
        expect_end(task, pair.client, STATUS_CLOSED);
        expect_end(task, pair.client, STATUS_CLOSED);

        enum status status;
        while ((status = send_text(task, pair.client, "anyone?")) == STATUS_OK) {
        }
        assert_int_equal(status, STATUS_RESET);
        pair_close(task, &pair);
    }
}

static void closing_with_bytes_unread_resets(struct task *task, void *directory) {
    (void)directory;
    struct pair pair = pair_open(task, "127.0.0.1");
    assert_int_equal(send_text(task, pair.client, "unread"), STATUS_OK);
    task_sleep(task, 5);
    fs_close(task->env, &pair.server);
    expect_end(task, pair.client, STATUS_RESET);
    pair_close(task, &pair);
}

static void ports_are_taken_and_given_back(struct task *task, void *directory) {
    (void)directory;
    struct pair pair = pair_open(task, "127.0.0.1");
    EXPECT(task, STATUS_IN_USE, .kind = IO_LISTEN, .address = {"127.0.0.1", pair.port});
    EXPECT(task, STATUS_UNREACHABLE, .kind = IO_CONNECT, .address = {"", pair.port});
    fs_close(task->env, &pair.listener);
    /* The connection that is still open keeps anyone else from being given the port. */
    EXPECT(task, STATUS_REFUSED, .kind = IO_CONNECT, .address = {"127.0.0.1", pair.port});
    fs_close(task->env, &pair.server);
    pair.listener =
        EXPECT(task, STATUS_OK, .kind = IO_LISTEN, .address = {"127.0.0.1", pair.port}).handle;
    pair_close(task, &pair);
}

static void a_backlog_is_accepted_in_full(struct task *task, void *directory) {
    (void)directory;
    struct pair pair = pair_listen(task, "127.0.0.1");
    io_handle clients[20];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] =
            EXPECT(task, STATUS_OK, .kind = IO_CONNECT, .address = {"127.0.0.1", pair.port}).handle;
        assert_int_equal(send_text(task, clients[i], "early"), STATUS_OK);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        pair.server = EXPECT(task, STATUS_OK, .kind = IO_ACCEPT, .handle = pair.listener).handle;
        expect_stream(task, pair.server, bytes_of_string("early"));
        fs_close(task->env, &pair.server);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++) fs_close(task->env, &clients[i]);
    pair_close(task, &pair);
}

static void posts_do_not_starve_sockets(struct task *task, void *directory) {
    (void)directory;
    struct pair pair = pair_open(task, "127.0.0.1");
    struct aside receive;
    uint8_t byte = 0;
    aside_start(task, &receive,
                (struct io_op){.kind = IO_RECEIVE, .handle = pair.server, .read = {&byte, 1}});
    assert_int_equal(send_text(task, pair.client, "x"), STATUS_OK);
    while (receive.completions == 0) task_yield(task);
    assert_true(receive.result.size == 1 && byte == 'x');
    pair_close(task, &pair);
}

static void waiting_ops_can_be_cancelled(struct task *task, void *directory) {
    (void)directory;
    struct pair pair = pair_open(task, "127.0.0.1");
    struct aside aside;
    uint8_t byte;
    aside_start(task, &aside, (struct io_op){.kind = IO_ACCEPT, .handle = pair.listener});
    assert_int_equal(aside_cancel(task, &aside), STATUS_CANCELLED);
    aside_start(task, &aside,
                (struct io_op){.kind = IO_RECEIVE, .handle = pair.server, .read = {&byte, 1}});
    assert_int_equal(aside_cancel(task, &aside), STATUS_CANCELLED);
    assert_int_equal(send_text(task, pair.client, "still works"), STATUS_OK);
    expect_stream(task, pair.server, bytes_of_string("still works"));

    static const char *const hosts[] = {"127.0.0.1", "localhost"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        aside_start(task, &aside,
                    (struct io_op){.kind = IO_CONNECT, .address = {hosts[i], pair.port}});
        enum status status = aside_cancel(task, &aside);
        assert_true(status == (aside.result.handle > 0 ? STATUS_OK : STATUS_CANCELLED));
        fs_close(task->env, &aside.result.handle);
    }
    pair_close(task, &pair);
}

static void a_full_socket_pushes_back(struct task *task, void *directory) {
    uint8_t *data = random_bytes(task, MIB);
    io_handle file = file_with(task, inside(directory, "file"), bytes_make(data, MIB));
    const struct io_part parts[] = {
        {data, MIB}, {.file = file, .size = MIB}, {.file = file, .size = MIB, .cold = true}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct pair pair = pair_open(task, "127.0.0.1");
        struct io_op op = {.kind = IO_SEND, .handle = pair.client, .send = {&parts[i], 1}};
        struct io_result result = {0};
        for (size_t sent = 0; result.status == STATUS_OK; sent += result.size) {
            assert_true(sent < 256 * MIB);
            result = task_await_until(task, op, env_now_ms(task->env) + 20);
        }
        assert_int_equal(result.status, STATUS_TIMED_OUT);

        struct aside send;
        aside_start(task, &send, op);
        fs_close(task->env, &pair.server);
        enum status status = aside_wait(task, &send);
        while (status == STATUS_OK) status = task_await(task, op).status;
        assert_int_equal(status, STATUS_RESET);
        pair_close(task, &pair);
    }
    fs_close(task->env, &file);
    memory_free(task->env, data);
}

struct sender {
    io_handle socket;
    struct io_part parts[IO_PARTS_MAX];
};

static void sender_run(struct task *task, void *argument) {
    struct sender *sender = argument;
    assert_int_equal(send_all(task, sender->socket, sender->parts, IO_PARTS_MAX), STATUS_OK);
}

void expect_mixed_sends(struct task *task, const void *directory, struct pair pair) {
    enum { SIZE = 8 * MIB };
    static const size_t sizes[] = {0, 1, 61, 30 * KIB, 32 * KIB, 32 * KIB + 1, 200 * KIB, MIB};
    uint8_t *data = random_bytes(task, SIZE);
    io_handle file = file_with(task, inside(directory, "file"), bytes_make(data, SIZE));
    struct rng rng = rng_make(1, "parts");
    for (size_t round = 0; round < 4; round++) {
        struct sender sender = {.socket = pair.server};
        size_t position = 0;
        for (size_t i = 0; i < IO_PARTS_MAX; i++) {
            size_t size = sizes[rng_below(&rng, round < 2 ? 5 : COUNT_OF(sizes))];
            struct io_part *part = &sender.parts[i];
            *part = (struct io_part){NULL, MIN(size, SIZE - position), file, round % 2, position};
            if (rng_chance(&rng, 40 * PERCENT)) part->data = data + position;
            position += part->size;
        }
        struct task_group group = {0};
        task_spawn(task->env, &group, sender_run, &sender);
        task_sleep(task, 5);
        expect_stream(task, pair.client, bytes_make(data, position));
        task_group_join(task, &group);
    }
    pair_close(task, &pair);
    fs_close(task->env, &file);
    memory_free(task->env, data);
}

static void sends_mix_memory_and_ranges(struct task *task, void *directory) {
    expect_mixed_sends(task, directory, pair_open(task, "127.0.0.1"));
}

void expect_cancels_to_lose_nothing(struct task *task, struct pair pair) {
    enum { SIZE = 4 * MIB };
    uint8_t *data = random_bytes(task, SIZE), *back = memory_zeroed(task->env, SIZE + MIB);
    struct sender sender = {.socket = pair.client, .parts = {{data, SIZE}}};
    struct task_group group = {0};
    task_spawn(task->env, &group, sender_run, &sender);
    for (size_t size = 0, round = 0; size < SIZE; round++) {
        struct aside receive;
        aside_start(
            task, &receive,
            (struct io_op){.kind = IO_RECEIVE, .handle = pair.server, .read = {back + size, MIB}});
        enum status status = (round % 3 == 2 ? aside_wait : aside_cancel)(task, &receive);
        assert_true(status == (receive.result.size > 0 ? STATUS_OK : STATUS_CANCELLED));
        size += receive.result.size;
    }
    assert_true(memcmp(data, back, SIZE) == 0);
    task_group_join(task, &group);
    pair_close(task, &pair);
    memory_free(task->env, data);
    memory_free(task->env, back);
}

static void cancelled_receives_lose_nothing(struct task *task, void *directory) {
    (void)directory;
    expect_cancels_to_lose_nothing(task, pair_open(task, "127.0.0.1"));
}

/* Such sends may share a worker. Each still ends by itself, cancelled or not. */
static void small_sends_at_once_stay_apart(struct task *task, void *directory) {
    (void)directory;
    enum { COUNT = 45, SIZE = 30 * KIB, ROUNDS = 12 };
    uint8_t *data = random_bytes(task, COUNT + ROUNDS * SIZE);
    struct lane {
        struct pair pair;
        struct aside send;
        struct io_part part;
        size_t sent;
    } *lanes = memory_zeroed(task->env, COUNT * sizeof *lanes);
    for (size_t i = 0; i < COUNT; i++) lanes[i].pair = pair_open(task, "127.0.0.1");
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < COUNT; i++) {
            lanes[i].part = (struct io_part){data + i + lanes[i].sent, SIZE};
            aside_start(task, &lanes[i].send,
                        (struct io_op){.kind = IO_SEND,
                                       .handle = lanes[i].pair.server,
                                       .send = {&lanes[i].part, 1}});
        }
        if (round % 2 == 0) task_sleep(task, 1);
        for (size_t i = 0; i < COUNT; i++) task->env->io->cancel(task->env->io, &lanes[i].send.op);
        for (struct lane *lane = lanes; lane < lanes + COUNT; lane++) {
            enum status status = aside_wait(task, &lane->send);
            assert_true(status == (lane->send.result.size > 0 ? STATUS_OK : STATUS_CANCELLED));
            lane->sent += lane->send.result.size;
        }
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(lanes[i].sent > 0);
        fs_close(task->env, &lanes[i].pair.server);
        expect_stream(task, lanes[i].pair.client, bytes_make(data + i, lanes[i].sent));
        expect_end(task, lanes[i].pair.client, STATUS_CLOSED);
        pair_close(task, &lanes[i].pair);
    }
    memory_free(task->env, lanes);
    memory_free(task->env, data);
}

static void sending_past_the_end_of_a_file_fails(struct task *task, void *directory) {
    io_handle file = file_with(task, inside(directory, "file"), bytes_of_string("short"));
    for (int cold = 0; cold < 2; cold++) {
        struct pair pair = pair_open(task, "127.0.0.1");
        struct io_part parts[] = {{(const uint8_t *)"too ", 4},
                                  {.file = file, .size = 6, .cold = cold},
                                  {(const uint8_t *)"never", 5}};
        assert_int_equal(send_all(task, pair.server, parts, 3), STATUS_IO_ERROR);
        fs_close(task->env, &pair.server);
        expect_stream(task, pair.client, bytes_of_string("too short"));
        expect_end(task, pair.client, STATUS_CLOSED);
        pair_close(task, &pair);
    }
    fs_close(task->env, &file);
}

int contract_check_sockets(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(connections_carry_bytes_then_close),
        ON_BOTH(closing_with_bytes_unread_resets),
        ON_BOTH(ports_are_taken_and_given_back),
        ON_BOTH(a_backlog_is_accepted_in_full),
        ON_BOTH(posts_do_not_starve_sockets),
        ON_BOTH(waiting_ops_can_be_cancelled),
        ON_BOTH(a_full_socket_pushes_back),
        ON_BOTH(sends_mix_memory_and_ranges),
        ON_BOTH(sending_past_the_end_of_a_file_fails),
        ON_BOTH(cancelled_receives_lose_nothing),
        ON_BOTH(small_sends_at_once_stay_apart),
        ON_THREADS(small_sends_at_once_stay_apart),
        ON_THREADS(a_full_socket_pushes_back),
        ON_THREADS(sends_mix_memory_and_ranges),
        ON_THREADS(cancelled_receives_lose_nothing),
    };
    return cmocka_run_group_tests_name("sockets", tests, NULL, NULL);
}
