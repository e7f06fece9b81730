/* Timers, against a model that is only a list of deadlines, and tasks. */
#include "tests/unit/support/fixture.h"

enum { TIMER_COUNT = 64 };

struct model {
    struct env *env;
    struct rng rng;
    int delay_bits;
    bool is_late; /* The process has just been paused, so timers may be overdue. */
    size_t fired;
    int64_t last_deadline_ms;
    struct modelled {
        struct timer timer;
        struct model *model;
        int64_t deadline_ms; /* 0 if stopped. */
    } timers[TIMER_COUNT];
};

static void model_change(struct model *model);

static void modelled_expire(struct timer *timer) {
    struct modelled *modelled = CONTAINER_OF(timer, struct modelled, timer);
    struct model *model = modelled->model;
    assert_false(timer_is_running(timer));
    assert_in_range(modelled->deadline_ms, model->last_deadline_ms, env_now_ms(model->env));
    if (!model->is_late) assert_int_equal(modelled->deadline_ms, env_now_ms(model->env));
    model->last_deadline_ms = modelled->deadline_ms;
    modelled->deadline_ms = 0;
    model->fired++;
    if (rng_chance(&model->rng, 60 * PERCENT)) model_change(model);
}

static int64_t model_duration_ms(struct model *model) {
    int64_t bits = rng_between(&model->rng, 0, model->delay_bits);
    return rng_between(&model->rng, 0, INT64_C(1) << bits);
}

static void model_change(struct model *model) {
    struct modelled *modelled = &model->timers[rng_below(&model->rng, TIMER_COUNT)];
    modelled->model = model;
    if (rng_chance(&model->rng, 20 * PERCENT)) {
        timer_stop(&modelled->timer);
        modelled->deadline_ms = 0;
        return;
    }
    int64_t delay_ms = rng_chance(&model->rng, PERCENT) ? FOREVER : model_duration_ms(model) - 1;
    modelled->deadline_ms = saturating_add(env_now_ms(model->env), MAX(delay_ms, 1));
    timer_start(model->env, &modelled->timer, delay_ms, modelled_expire);
}

static void model_check(const struct model *model) {
    for (size_t i = 0; i < TIMER_COUNT; i++) {
        const struct modelled *modelled = &model->timers[i];
        assert_int_equal(timer_is_running(&modelled->timer), modelled->deadline_ms != 0);
        assert_true(modelled->deadline_ms == 0 || modelled->deadline_ms > env_now_ms(model->env));
    }
}

static void test_timers_match_the_model(void **state) {
    (void)state;
    for (int seed = 1; seed <= 40; seed++) {
        struct fixture *fixture = fixture_create((uint64_t)seed);
        struct model model = {fixture->env, world_rng(fixture->world, "timers"), seed,
                              .last_deadline_ms = 1};
        for (int round = 0; round < 500; round++) {
            for (int i = 0; i < 3; i++) model_change(&model);
            model.is_late = rng_chance(&model.rng, 10 * PERCENT);
            if (model.is_late) process_pause(fixture->process);
            fixture_advance(fixture, model_duration_ms(&model));
            process_resume(fixture->process);
            fixture_advance(fixture, 1);
            model_check(&model);
        }
        assert_true(model.fired > 500);
        fixture_free(fixture);
    }
}

struct closer {
    struct timer first, second;
    struct env *env;
};

static void expire_never(struct timer *timer) {
    (void)timer;
    fail_msg("a timer fired after env_close");
}

static void expire_and_close(struct timer *timer) {
    env_close(CONTAINER_OF(timer, struct closer, first)->env);
}

static void test_no_timer_fires_after_a_close(void **state) {
    (void)state;
    for (int64_t gap_ms = 0; gap_ms < 2; gap_ms++) {
        struct fixture *fixture = fixture_create(1);
        struct closer closer = {.env = fixture->env};
        timer_start(fixture->env, &closer.first, 5, expire_and_close);
        timer_start(fixture->env, &closer.second, 5 + gap_ms, expire_never);
        fixture_advance(fixture, 100);
        assert_false(timer_is_running(&closer.first));
        timer_start(fixture->env, &closer.first, 1, expire_never);
        fixture_advance(fixture, 100);
        fixture_free(fixture);
    }
}

/* One wait, and what happens to it 10 ms later. */

enum wait { SLEEP, SIGNAL, SIGNAL_SURELY, ACCEPT, DISK };
enum nudge { NOTHING, RAISE, CANCEL, CANCEL_FIRST, RAISE_AND_CANCEL };

struct waiter {
    enum wait wait;
    int64_t timeout_ms;
    enum nudge nudge;
    enum status status;
    int64_t ended_ms;
    struct signal signal;
};

static enum status accept_until(struct task *task, int64_t deadline_ms) {
    io_handle listener = task_await(task, (struct io_op){.kind = IO_LISTEN}).handle;
    struct io_op op = {.kind = IO_ACCEPT, .handle = listener};
    enum status status = task_await_until(task, op, deadline_ms).status;
    task->env->io->close(task->env->io, listener);
    return status;
}

static void waiter_run(struct task *task, void *argument) {
    struct waiter *waiter = argument;
    struct io_op stat = {.kind = IO_STAT, .path = {"/"}};
    waiter->status = STATUS_OK;
    switch (waiter->wait) {
    case SLEEP: waiter->status = task_sleep(task, waiter->timeout_ms); break;
    case SIGNAL: waiter->status = signal_wait(task, &waiter->signal, waiter->timeout_ms); break;
    case SIGNAL_SURELY: signal_wait_surely(task, &waiter->signal); break;
    case ACCEPT: waiter->status = accept_until(task, waiter->timeout_ms); break;
    case DISK: waiter->status = task_await(task, stat).status; break;
    }
    waiter->ended_ms = env_now_ms(task->env);
}

static void test_how_waits_end(void **state) {
    (void)state;
    static const struct waiter rows[] = {
        /* The disk is stalled until 30 ms, and the signal is raised at 40 ms in any case. */
        {SLEEP, 20, RAISE, STATUS_OK, 20},
        {SLEEP, 0, NOTHING, STATUS_OK, 1},
        {SLEEP, FOREVER, CANCEL, STATUS_CANCELLED, 10},
        {SLEEP, 20, CANCEL_FIRST, STATUS_CANCELLED, 0},
        {SIGNAL, 20, NOTHING, STATUS_TIMED_OUT, 20},
        {SIGNAL, 20, RAISE, STATUS_OK, 10},
        {SIGNAL, FOREVER, CANCEL, STATUS_CANCELLED, 10},
        {SIGNAL, 20, RAISE_AND_CANCEL, STATUS_CANCELLED, 10},
        {SIGNAL_SURELY, 0, CANCEL, STATUS_OK, 40},
        {SIGNAL_SURELY, 0, CANCEL_FIRST, STATUS_OK, 40},
        {ACCEPT, 20, NOTHING, STATUS_TIMED_OUT, 20},
        {ACCEPT, FOREVER, CANCEL, STATUS_CANCELLED, 10},
        {ACCEPT, 20, CANCEL_FIRST, STATUS_CANCELLED, 0},
        {DISK, 0, CANCEL, STATUS_OK, 30},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct fixture *fixture = fixture_create(i);
        struct waiter waiter = {rows[i].wait, rows[i].timeout_ms, rows[i].nudge, .ended_ms = -1};
        disk_stall(fixture->host, 30);
        if (waiter.nudge == CANCEL_FIRST) task_group_cancel(&fixture->tasks);
        fixture_spawn(fixture, waiter_run, &waiter);
        assert_int_equal(waiter.ended_ms, -1);
        fixture_advance(fixture, 10);
        if (waiter.nudge == RAISE || waiter.nudge == RAISE_AND_CANCEL) signal_raise(&waiter.signal);
        if (waiter.nudge == CANCEL || waiter.nudge == RAISE_AND_CANCEL)
            task_group_cancel(&fixture->tasks);
        fixture_advance(fixture, 30);
        signal_raise(&waiter.signal);
        fixture_advance(fixture, 30);
        if (waiter.status != rows[i].status || waiter.ended_ms != rows[i].ended_ms)
            fail_msg("row %zu: %s at %" PRId64, i, status_text(waiter.status), waiter.ended_ms);
        fixture_free(fixture);
    }
}

struct room {
    struct task_lock lock;
    int inside, visits, cancelled;
};

static void visit_room(struct task *task, void *argument) {
    struct room *room = argument;
    task_lock(task, &room->lock);
    assert_int_equal(++room->inside, 1);
    room->cancelled += task_sleep(task, 10) == STATUS_CANCELLED;
    task_yield(task);
    room->inside--;
    room->visits++;
    task_unlock(&room->lock);
}

static void stop_a_queue_for_a_lock(struct task *task, void *argument) {
    (void)argument;
    struct room room = {0};
    struct task_group group = {0};
    for (int i = 0; i < 5; i++) task_spawn(task->env, &group, visit_room, &room);
    task_sleep(task, 25);
    task_group_stop(task, &group);
    assert_true(room.visits == 5 && room.cancelled == 3 && task_group_is_empty(&group));

    task_spawn(task->env, &group, visit_room, &room);
    task_group_join(task, &group);
    assert_true(room.visits == 6 && room.cancelled == 3);
}

static void test_a_stopped_group_drains_and_can_be_used_again(void **state) {
    (void)state;
    struct fixture *fixture = fixture_create(1);
    fixture_run(fixture, stop_a_queue_for_a_lock, NULL);
    fixture_free(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_timers_match_the_model),
        cmocka_unit_test(test_no_timer_fires_after_a_close),
        cmocka_unit_test(test_how_waits_end),
        cmocka_unit_test(test_a_stopped_group_drains_and_can_be_used_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
