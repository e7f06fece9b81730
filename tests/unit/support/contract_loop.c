/* What io.h promises of the loop, the clocks, memory, jobs and fibers. */
#include "tests/unit/support/contract.h"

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

static void the_fine_clocks_agree_with_the_coarse_one(struct task *task, void *directory) {
    (void)directory;
    struct env *env = task->env;
    int64_t start_us = env_now_us(env), start_ns = env_stopwatch_ns(env);
    int64_t wall_ms = env_wall_ms(env);
    assert_int_equal(start_us / 1000, env_now_ms(env));
    for (int64_t last_ns = start_ns; last_ns - start_ns < 2000000;) {
        int64_t next_ns = env_stopwatch_ns(env);
        assert_true(next_ns >= last_ns);
        last_ns = next_ns;
    }
    assert_int_equal(env_now_us(env), start_us);
    assert_int_equal(env_wall_ms(env), wall_ms);

    while (env_now_us(env) == start_us || env_now_us(env) % 1000 == 0) task_yield(task);
    assert_true(env_now_us(env) > start_us);
    assert_int_equal(env_now_us(env) / 1000, env_now_ms(env));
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

int contract_check_loop(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(posts_complete_in_order),  ON_BOTH(the_alarm_rings_once_despite_posts),
        ON_BOTH(clocks_and_memory_behave), ON_BOTH(jobs_run_with_scratch),
        ON_BOTH(fibers_keep_their_stacks), ON_BOTH(the_fine_clocks_agree_with_the_coarse_one),
    };
    return cmocka_run_group_tests_name("loop", tests, NULL, NULL);
}
