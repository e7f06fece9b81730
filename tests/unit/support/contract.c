#include "tests/unit/support/contract.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIMULATED_SEEDS = 6, PATIENCE_MS = 60000 };

struct path inside(const void *directory, const char *name) {
    return path_format("%s/%s", (const char *)directory, name);
}

struct io_result expect_at(int line, struct task *task, enum status status, struct io_op op) {
    struct io_result result = task_await(task, op);
    if (result.status != status)
        fail_msg("line %d: %s, expected %s", line, status_text(result.status), status_text(status));
    return result;
}

static void aside_on_done(struct io_op *op, struct io_result result) {
    struct aside *aside = CONTAINER_OF(op, struct aside, op);
    assert_false(op->pending);
    aside->result = result;
    aside->completions++;
    signal_raise(&aside->done);
}

void aside_start(struct task *task, struct aside *aside, struct io_op op) {
    *aside = (struct aside){.op = op};
    aside->op.done = aside_on_done;
    env_submit(task->env, &aside->op);
    assert_true(aside->op.pending);
    assert_int_equal(aside->completions, 0);
}

enum status aside_wait(struct task *task, struct aside *aside) {
    if (aside->completions == 0)
        assert_int_equal(signal_wait(task, &aside->done, PATIENCE_MS), STATUS_OK);
    assert_int_equal(aside->completions, 1);
    return aside->result.status;
}

enum status aside_cancel(struct task *task, struct aside *aside) {
    task->env->io->cancel(task->env->io, &aside->op);
    assert_int_equal(aside->completions, 0);
    return aside_wait(task, aside);
}

uint8_t *random_bytes(struct task *task, size_t size) {
    struct rng rng = rng_make(size, "contract");
    uint8_t *data = memory_resize(task->env, NULL, size);
    rng_fill(&rng, data, size);
    return data;
}

io_handle file_with(struct task *task, struct path path, struct bytes contents) {
    io_handle file;
    assert_int_equal(fs_open(task, path.text, IO_OPEN_WRITE | IO_OPEN_CREATE, &file, NULL), 0);
    assert_int_equal(fs_write(task, file, 0, contents), STATUS_OK);
    return file;
}

void contract_test_simulated(void **state) {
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

static void contract_test_on(const struct contract *contract, struct real_options options) {
    const char *parent = getenv("TMPDIR") != NULL ? getenv("TMPDIR") : "/tmp";
    struct real_case run = {real_create(&options), contract,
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

void contract_test_real(void **state) {
    contract_test_on(*state, (struct real_options){.network_threads = NETWORK_THREADS_NONE});
}

void contract_test_threaded(void **state) {
    contract_test_on(*state, (struct real_options){.network_threads = 3});
}
