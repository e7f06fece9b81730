/* What io.h promises, asked of both backends in the same words. Each case is a task. The simulator
 * runs it under many seeds, with small buffers and short transfers. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "io_real/real.h"
#include "tests/unit/support/fixture.h"

enum { SIMULATED_SEEDS = 6, PATIENCE_MS = 60000 };

/* The argument of each case is the path of an empty directory. */
static struct path inside(const void *directory, const char *name) {
    return path_format("%s/%s", (const char *)directory, name);
}

static struct io_result expect_at(int line, struct task *task, enum status status,
                                  struct io_op op) {
    struct io_result result = task_await(task, op);
    if (result.status != status)
        fail_msg("line %d: %s, expected %s", line, status_text(result.status), status_text(status));
    return result;
}

#define EXPECT(task, status, ...) expect_at(__LINE__, task, status, (struct io_op){__VA_ARGS__})

/* An op that runs beside the task. */
struct aside {
    struct io_op op;
    struct io_result result;
    unsigned completions;
    struct signal done;
};

static void aside_on_done(struct io_op *op, struct io_result result) {
    struct aside *aside = CONTAINER_OF(op, struct aside, op);
    assert_false(op->pending);
    aside->result = result;
    aside->completions++;
    signal_raise(&aside->done);
}

static void aside_start(struct task *task, struct aside *aside, struct io_op op) {
    *aside = (struct aside){.op = op};
    aside->op.done = aside_on_done;
    env_submit(task->env, &aside->op);
    assert_true(aside->op.pending);
    assert_int_equal(aside->completions, 0);
}

static enum status aside_wait(struct task *task, struct aside *aside) {
    if (aside->completions == 0)
        assert_int_equal(signal_wait(task, &aside->done, PATIENCE_MS), STATUS_OK);
    assert_int_equal(aside->completions, 1);
    return aside->result.status;
}

static enum status aside_cancel(struct task *task, struct aside *aside) {
    task->env->io->cancel(task->env->io, &aside->op);
    assert_int_equal(aside->completions, 0);
    return aside_wait(task, aside);
}

static uint8_t *random_bytes(struct task *task, size_t size) {
    struct rng rng = rng_make(size, "contract");
    uint8_t *data = memory_resize(task->env, NULL, size);
    rng_fill(&rng, data, size);
    return data;
}

static io_handle file_with(struct task *task, struct path path, struct bytes contents) {
    io_handle file;
    assert_int_equal(fs_open(task, path.text, IO_OPEN_WRITE | IO_OPEN_CREATE, &file, NULL), 0);
    assert_int_equal(fs_write(task, file, 0, contents), STATUS_OK);
    return file;
}

static void make_file(struct task *task, struct path path, const char *text) {
    io_handle file = file_with(task, path, bytes_of_string(text));
    fs_close(task->env, &file);
}

static void expect_contents(struct task *task, io_handle file, struct bytes expected) {
    uint8_t data[64];
    size_t size = EXPECT(task, STATUS_OK, .kind = IO_READ, .handle = file, .read = {data, 64}).size;
    assert_int_equal(size, expected.size);
    assert_memory_equal(data, expected.data, size);
}

/* The loop, the clocks, memory and jobs. */

static void posts_complete_in_order(struct task *task, void *directory) {
    (void)directory;
    struct aside posts[3];
    for (size_t i = 0; i < 2; i++) aside_start(task, &posts[i], (struct io_op){.kind = IO_POST});
    task->env->io->cancel(task->env->io, &posts[0].op);
    task_yield(task);
    aside_start(task, &posts[2], (struct io_op){.kind = IO_POST});
    assert_true(posts[0].completions == 1 && posts[1].completions == 1);
    for (size_t i = 0; i < 3; i++) assert_int_equal(aside_wait(task, &posts[i]), STATUS_OK);
    task->env->io->cancel(task->env->io, &posts[0].op);
    task_yield(task);
    assert_int_equal(posts[0].completions, 1);
}

static void count_ring(void *rings) {
    ++*(int *)rings;
}

static void the_alarm_rings_once_despite_posts(struct task *task, void *directory) {
    (void)directory;
    struct io *io = task->env->io;
    int replaced = 0, rings = 0, cleared = 0;
    int64_t start_ms = io->now_ms(io);
    io->set_alarm(io, start_ms + 1, count_ring, &replaced);
    io->set_alarm(io, start_ms + 3, count_ring, &rings);
    while (rings == 0) task_yield(task);
    assert_true(io->now_ms(io) >= start_ms + 3);

    io->set_alarm(io, start_ms - 1, count_ring, &rings);
    assert_int_equal(rings, 1);
    while (rings == 1) task_yield(task);
    io->set_alarm(io, io->now_ms(io) + 1, count_ring, &cleared);
    io->set_alarm(io, FOREVER, NULL, NULL);
    for (int64_t end_ms = io->now_ms(io) + 3; io->now_ms(io) < end_ms;) task_yield(task);
    assert_true(replaced == 0 && rings == 2 && cleared == 0);
}

static void clocks_and_memory_behave(struct task *task, void *directory) {
    (void)directory;
    struct env *env = task->env;
    int64_t start_ms = env_now_ms(env);
    uint8_t *data = random_bytes(task, MIB), *same = random_bytes(task, MIB);
    assert_int_equal(env_now_ms(env), start_ms);
    data = memory_resize(env, data, 2 * MIB);
    assert_int_equal((uintptr_t)data % 16, 0);
    assert_true(memcmp(data, same, MIB) == 0);
    memory_free(env, data);
    memory_free(env, same);
    memory_free(env, NULL);

    assert_int_equal(task_sleep(task, 5), STATUS_OK);
    assert_true(env_now_ms(env) >= start_ms + 5);
    assert_true(env_wall_ms(env) > 1600000000000);
    uint64_t first = env->io->random(env->io);
    for (int i = 0; i < 100; i++) assert_int_not_equal(env->io->random(env->io), first);
}

static void release_state(struct io_scratch *scratch) {
    scratch->free(scratch, scratch->state);
}

static void job_allocates(void *answer, struct io_scratch *scratch) {
    if (scratch->state == NULL) {
        scratch->state = memset(scratch->allocate(scratch, 8), 7, 8);
        scratch->release = release_state;
    }
    *(void **)answer = memcpy(scratch->allocate(scratch, 8), scratch->state, 8);
}

static void jobs_run_with_scratch(struct task *task, void *directory) {
    (void)directory;
    struct aside jobs[32];
    uint8_t *answers[COUNT_OF(jobs)];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        struct io_op op = {.kind = IO_JOB, .job = {job_allocates, &answers[i], i % 2 * 64 * MIB}};
        aside_start(task, &jobs[i], op);
        task->env->io->cancel(task->env->io, &jobs[i].op);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        assert_int_equal(aside_wait(task, &jobs[i]), STATUS_OK);
        assert_int_equal(answers[i][7], 7);
        memory_free(task->env, answers[i]);
    }
}

static void use_most_of_the_stack(struct task *task, void *finished) {
    volatile uint8_t frame[IO_STACK_SIZE / 2];
    uint8_t mark = (uint8_t)env_random_below(task->env, 256);
    for (size_t i = 0; i < sizeof frame; i += KIB) frame[i] = mark;
    task_yield(task);
    for (size_t i = 0; i < sizeof frame; i += KIB) assert_int_equal(frame[i], mark);
    ++*(int *)finished;
}

static void fibers_keep_their_stacks(struct task *task, void *directory) {
    (void)directory;
    int finished = 0;
    struct task_group group = {0};
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 10; i++)
            task_spawn(task->env, &group, use_most_of_the_stack, &finished);
        task_group_join(task, &group);
    }
    assert_int_equal(finished, 20);
}

/* Files and directories. */

static void files_hold_what_was_written(struct task *task, void *directory) {
    struct path path = inside(directory, "file");
    io_handle file = file_with(task, path, bytes_of_string("abc"));
    struct bytes parts[] = {bytes_of_string("de"), {0}, bytes_of_string("f")};
    assert_int_equal(
        EXPECT(task, STATUS_OK, .kind = IO_WRITE, .handle = file, .write = {parts, 3, 5}).size, 3);
    expect_contents(task, file, bytes_make("abc\0\0def", 8));
    assert_int_equal(fs_sync(task, file), STATUS_OK);
    assert_int_equal(fs_truncate(task, file, 2), STATUS_OK);
    assert_int_equal(fs_truncate(task, file, 4), STATUS_OK);
    expect_contents(task, file, bytes_make("ab\0\0", 4));

    uint8_t byte;
    assert_int_equal(
        EXPECT(task, STATUS_OK, .kind = IO_READ, .handle = file, .read = {&byte, 1, 99}).size, 0);
    assert_int_equal(EXPECT(task, STATUS_OK, .kind = IO_STAT, .path = {path.text}).size, 4);
    assert_true(EXPECT(task, STATUS_OK, .kind = IO_FREE_SPACE, .path = {directory}).size > 0);

    io_handle second;
    uint64_t size;
    assert_int_equal(fs_open(task, path.text, IO_OPEN_CREATE, &second, &size), STATUS_OK);
    assert_int_equal(size, 4);
    fs_close(task->env, &second);
    assert_int_equal(fs_open(task, path.text, IO_OPEN_WRITE | IO_OPEN_TRUNCATE, &second, &size), 0);
    assert_int_equal(size, 0);
    expect_contents(task, file, bytes_of_string(""));
    fs_close(task->env, &second);
    fs_close(task->env, &file);
}

static void disk_ops_overlap_on_both_lanes(struct task *task, void *directory) {
    enum { COUNT = 24, PIECE = 200 * KIB + 1, SIZE = COUNT * PIECE };
    uint8_t *data = random_bytes(task, SIZE), *back = memory_zeroed(task->env, SIZE);
    io_handle file = file_with(task, inside(directory, "file"), (struct bytes){0});
    struct aside writes[COUNT], syncs[COUNT];
    struct bytes parts[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        struct io_op op = {.kind = IO_SYNC, .lane = (enum io_lane)(i % 2), .handle = file};
        aside_start(task, &syncs[i], op);
        parts[i] = bytes_make(data + i * PIECE, PIECE);
        aside_start(task, &writes[i],
                    (struct io_op){.kind = IO_WRITE,
                                   .lane = op.lane,
                                   .handle = file,
                                   .write = {&parts[i], 1, i * PIECE}});
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(aside_wait(task, &writes[i]), STATUS_OK);
        assert_int_equal(aside_wait(task, &syncs[i]), STATUS_OK);
    }
    assert_int_equal(fs_read(task, file, 0, back, SIZE), STATUS_OK);
    assert_true(memcmp(data, back, SIZE) == 0);
    fs_close(task->env, &file);
    memory_free(task->env, data);
    memory_free(task->env, back);
}

static void handles_outlive_names(struct task *task, void *directory) {
    struct path a = inside(directory, "a"), b = inside(directory, "b");
    io_handle first = file_with(task, a, bytes_of_string("first"));
    io_handle second = file_with(task, b, bytes_of_string("second")), found;
    assert_int_equal(fs_rename(task, a.text, b.text), STATUS_OK);
    assert_int_equal(fs_open(task, b.text, 0, &found, NULL), STATUS_OK);
    assert_int_equal(fs_unlink(task, b.text), STATUS_OK);
    assert_int_equal(fs_write(task, first, 0, bytes_of_string("F")), STATUS_OK);
    expect_contents(task, found, bytes_of_string("First"));
    expect_contents(task, second, bytes_of_string("second"));
    EXPECT(task, STATUS_NOT_FOUND, .kind = IO_STAT, .path = {a.text});
    EXPECT(task, STATUS_NOT_FOUND, .kind = IO_STAT, .path = {b.text});
    fs_close(task->env, &first);
    fs_close(task->env, &second);
    fs_close(task->env, &found);
}

static void path_operations_agree(struct task *task, void *directory) {
    static const struct {
        enum io_kind kind;
        enum status status;
        const char *name, *target;
    } rows[] = {
        {IO_MAKE_DIRECTORY, STATUS_OK, "empty"},
        {IO_MAKE_DIRECTORY, STATUS_EXISTS, "empty"},
        {IO_MAKE_DIRECTORY, STATUS_EXISTS, "file"},
        {IO_MAKE_DIRECTORY, STATUS_EXISTS, "."},
        {IO_MAKE_DIRECTORY, STATUS_NOT_FOUND, "missing/below"},
        {IO_MAKE_DIRECTORY, STATUS_OK, "full"},
        {IO_MAKE_DIRECTORY, STATUS_OK, "full/inner"},
        {IO_OPEN, STATUS_NOT_FOUND, "missing"},
        {IO_OPEN, STATUS_NOT_FOUND, "file/below"},
        {IO_OPEN, STATUS_IO_ERROR, "empty"},
        {IO_LOCK, STATUS_NOT_FOUND, "missing/lock"},
        {IO_STAT, STATUS_OK, "full/../full//./inner"},
        {IO_UNLINK, STATUS_NOT_FOUND, "missing"},
        {IO_UNLINK, STATUS_IO_ERROR, "empty"},
        {IO_LIST_DIRECTORY, STATUS_NOT_FOUND, "missing"},
        {IO_LIST_DIRECTORY, STATUS_NOT_FOUND, "file"},
        {IO_SYNC_DIRECTORY, STATUS_NOT_FOUND, "missing"},
        {IO_SYNC_DIRECTORY, STATUS_NOT_FOUND, "file"},
        {IO_SYNC_DIRECTORY, STATUS_OK, "full"},
        {IO_FREE_SPACE, STATUS_NOT_FOUND, "missing"},
        {IO_REMOVE_DIRECTORY, STATUS_NOT_EMPTY, "full"},
        {IO_REMOVE_DIRECTORY, STATUS_NOT_FOUND, "file"},
        {IO_RENAME, STATUS_NOT_FOUND, "missing", "other"},
        {IO_RENAME, STATUS_NOT_FOUND, "file", "missing/file"},
        {IO_RENAME, STATUS_OK, "file", "file"},
        {IO_RENAME, STATUS_IO_ERROR, "file", "empty"},
        {IO_RENAME, STATUS_NOT_FOUND, "empty", "file"},
        {IO_RENAME, STATUS_NOT_EMPTY, "empty", "full"},
        {IO_RENAME, STATUS_IO_ERROR, "full", "full/inner/loop"},
        {IO_RENAME, STATUS_OK, "full", "empty"},
        {IO_RENAME, STATUS_OK, "file", "empty/moved"},
        {IO_STAT, STATUS_OK, "empty/moved"},
        {IO_REMOVE_DIRECTORY, STATUS_OK, "empty/inner"},
        {IO_STAT, STATUS_NOT_FOUND, "empty/inner"},
    };
    make_file(task, inside(directory, "file"), "text");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct path name = inside(directory, rows[i].name);
        struct path target = inside(directory, rows[i].target != NULL ? rows[i].target : "");
        struct io_op op = {.kind = rows[i].kind, .path = {name.text, target.text}};
        enum status status = task_await(task, op).status;
        if (status != rows[i].status)
            fail_msg("%s %s: %s", world_kind_name(op.kind), rows[i].name, status_text(status));
    }
    struct path too_long = path_format("%s/%0256d", (const char *)directory, 0);
    EXPECT(task, STATUS_TOO_LARGE, .kind = IO_MAKE_DIRECTORY, .path = {too_long.text});
}

static void listings_are_sorted(struct task *task, void *directory) {
    static const struct io_entry sorted[] = {
        {".lock", false, 0}, {"B", false, 1}, {"a-10", true, 0}, {"a-2", false, 3}};
    struct io_listing *listing;
    assert_int_equal(fs_list(task, directory, &listing), STATUS_OK);
    assert_int_equal(listing->count, 0);
    memory_free(task->env, listing);

    make_file(task, inside(directory, "a-2"), "123");
    make_file(task, inside(directory, ".lock"), "");
    assert_int_equal(fs_make_directories(task, inside(directory, "a-10/deep").text), STATUS_OK);
    make_file(task, inside(directory, "B"), "1");
    assert_int_equal(fs_list(task, directory, &listing), STATUS_OK);
    assert_int_equal(listing->count, COUNT_OF(sorted));
    for (size_t i = 0; i < COUNT_OF(sorted); i++) {
        assert_string_equal(listing->entries[i].name, sorted[i].name);
        assert_int_equal(listing->entries[i].is_directory, sorted[i].is_directory);
        assert_int_equal(listing->entries[i].size, sorted[i].size);
    }
    memory_free(task->env, listing);
}

static void a_lock_has_one_holder(struct task *task, void *directory) {
    struct path path = inside(directory, ".lock");
    for (int round = 0; round < 2; round++) {
        io_handle lock = EXPECT(task, STATUS_OK, .kind = IO_LOCK, .path = {path.text}).handle;
        make_file(task, path, "");
        EXPECT(task, STATUS_IN_USE, .kind = IO_LOCK, .path = {path.text});
        fs_close(task->env, &lock);
    }
}

/* Sockets. */

struct pair {
    io_handle listener, client, server;
    uint16_t port;
};

static struct pair pair_listen(struct task *task, const char *host) {
    struct io_result result = EXPECT(task, STATUS_OK, .kind = IO_LISTEN, .address = {host, 0});
    assert_true(result.handle > 0 && result.size > 0);
    return (struct pair){.listener = result.handle, .port = (uint16_t)result.size};
}

static struct pair pair_open(struct task *task, const char *host) {
    struct pair pair = pair_listen(task, host);
    pair.client = EXPECT(task, STATUS_OK, .kind = IO_CONNECT, .address = {host, pair.port}).handle;
    pair.server = EXPECT(task, STATUS_OK, .kind = IO_ACCEPT, .handle = pair.listener).handle;
    return pair;
}

static void pair_close(struct task *task, struct pair *pair) {
    fs_close(task->env, &pair->listener);
    fs_close(task->env, &pair->client);
    fs_close(task->env, &pair->server);
}

/* Uses up the parts. */
static enum status send_all(struct task *task, io_handle socket, struct io_part *parts,
                            size_t count) {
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

static enum status send_text(struct task *task, io_handle socket, const char *text) {
    return send_all(task, socket, &(struct io_part){(const uint8_t *)text, strlen(text)}, 1);
}

static void expect_stream(struct task *task, io_handle socket, struct bytes expected) {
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

static void expect_end(struct task *task, io_handle socket, enum status status) {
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
    uint8_t byte;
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

static void sends_mix_memory_and_ranges(struct task *task, void *directory) {
    enum { SIZE = 8 * MIB };
    static const size_t sizes[] = {0, 1, 61, 30 * KIB, 32 * KIB, 32 * KIB + 1, 200 * KIB, MIB};
    uint8_t *data = random_bytes(task, SIZE);
    io_handle file = file_with(task, inside(directory, "file"), bytes_make(data, SIZE));
    struct pair pair = pair_open(task, "127.0.0.1");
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

/* The two runners. */

struct contract {
    const char *name;
    task_fn *run;
};

static void test_simulated(void **state) {
    const struct contract *contract = *state;
    static char directory[] = "/contract";
    for (uint64_t seed = 0; seed < SIMULATED_SEEDS; seed++) {
        struct fixture *fixture = fixture_create(seed);
        struct network_settings *network = network_settings(fixture->world);
        network->buffer_size = seed % 3 == 0 ? 4 * KIB : MIB;
        network->short_send_chance = network->short_receive_chance = seed % 2 * 30 * PERCENT;
        disk_write(fixture->host, "/contract/placeholder", (struct bytes){0});
        disk_remove(fixture->host, "/contract/placeholder");
        fixture_run(fixture, contract->run, directory);
        fixture_free(fixture);
    }
}

struct real_case {
    struct real *real;
    const struct contract *contract;
    struct path directory;
};

static void real_case_run(struct task *task, void *argument) {
    struct real_case *run = argument;
    run->contract->run(task, run->directory.text);
    real_stop(run->real);
}

static int remove_entry(const char *path, const struct stat *information, int type,
                        struct FTW *walk) {
    (void)information, (void)type, (void)walk;
    return remove(path);
}

static void test_real(void **state) {
    const char *parent = getenv("TMPDIR") != NULL ? getenv("TMPDIR") : "/tmp";
    struct real_case run = {real_create(&(struct real_options){0}), *state,
                            inside(parent, "klamm-contract-XXXXXX")};
    assert_non_null(run.real);
    assert_non_null(mkdtemp(run.directory.text));
    struct env env;
    struct task_group tasks = {0};
    env_init(&env, real_io(run.real));
    task_spawn(&env, &tasks, real_case_run, &run);
    real_run(run.real);
    assert_true(task_group_is_empty(&tasks));
    real_free(run.real);
    assert_int_equal(nftw(run.directory.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

#define CONTRACT(function)                                                                         \
    { #function, function }

int main(void) {
    static struct contract contracts[] = {
        CONTRACT(posts_complete_in_order),
        CONTRACT(the_alarm_rings_once_despite_posts),
        CONTRACT(clocks_and_memory_behave),
        CONTRACT(jobs_run_with_scratch),
        CONTRACT(fibers_keep_their_stacks),
        CONTRACT(files_hold_what_was_written),
        CONTRACT(disk_ops_overlap_on_both_lanes),
        CONTRACT(handles_outlive_names),
        CONTRACT(path_operations_agree),
        CONTRACT(listings_are_sorted),
        CONTRACT(a_lock_has_one_holder),
        CONTRACT(connections_carry_bytes_then_close),
        CONTRACT(closing_with_bytes_unread_resets),
        CONTRACT(ports_are_taken_and_given_back),
        CONTRACT(a_backlog_is_accepted_in_full),
        CONTRACT(posts_do_not_starve_sockets),
        CONTRACT(waiting_ops_can_be_cancelled),
        CONTRACT(a_full_socket_pushes_back),
        CONTRACT(sends_mix_memory_and_ranges),
        CONTRACT(sending_past_the_end_of_a_file_fails),
    };
    struct CMUnitTest simulated[COUNT_OF(contracts)], real[COUNT_OF(contracts)];
    for (size_t i = 0; i < COUNT_OF(contracts); i++) {
        simulated[i] = (struct CMUnitTest){
            .name = contracts[i].name, .test_func = test_simulated, .initial_state = &contracts[i]};
        real[i] = simulated[i];
        real[i].test_func = test_real;
    }
    int failures = cmocka_run_group_tests(simulated, NULL, NULL);
    return failures + cmocka_run_group_tests(real, NULL, NULL);
}
