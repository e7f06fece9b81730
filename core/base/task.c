#include "base/task.h"

/* A task is only ever resumed by the completion of its one op: the operation that it awaits, or a
 * post that ends its wait for a signal or the time. */
static void task_on_done(struct io_op *op, struct io_result result) {
    struct task *task = CONTAINER_OF(op, struct task, op);
    if (op->kind != IO_POST) task->result = result;
    task->env->io->fiber_resume(task->env->io, task->fiber);
}

static struct io_result task_suspend(struct task *task) {
    task->env->io->fiber_yield(task->env->io, task->fiber);
    timer_stop(&task->timer);
    return task->result;
}

static void task_wake(struct task *task, enum status status) {
    list_remove(&task->wait_link);
    timer_stop(&task->timer);
    task->interruptible = false;
    task->result = (struct io_result){.status = status};
    env_post(task->env, &task->op, task_on_done);
}

static void task_interrupt(struct task *task, enum status status) {
    if (task->op.pending) {
        task->env->io->cancel(task->env->io, &task->op);
    } else if (task->interruptible) {
        task_wake(task, status);
    }
}

static void task_on_timeout(struct timer *timer) {
    task_interrupt(CONTAINER_OF(timer, struct task, timer), STATUS_TIMED_OUT);
}

static void task_main(void *argument) {
    struct task *task = argument;
    task->run(task, task->argument);
    list_remove(&task->group_link);
    if (task_group_is_empty(task->group)) signal_raise(&task->group->emptied);
    memory_free(task->env, task);
}

void task_spawn(struct env *env, struct task_group *group, task_fn *run, void *argument) {
    struct task *task = MEMORY_NEW(env, struct task);
    *task = (struct task){.env = env, .group = group, .run = run, .argument = argument};
    task->fiber = env->io->fiber_create(env->io, task_main, task);
    list_push(&group->tasks, &task->group_link);
    task_wake(task, STATUS_OK);
}

void task_group_cancel(struct task_group *group) {
    group->cancelled = true;
    LIST_FOR_EACH (struct task, task, &group->tasks, group_link)
        task_interrupt(task, STATUS_CANCELLED);
}

void task_group_join(struct task *task, struct task_group *group) {
    assert(task->group != group);
    while (!task_group_is_empty(group)) signal_wait_surely(task, &group->emptied);
}

void task_group_stop(struct task *task, struct task_group *group) {
    task_group_cancel(group);
    task_group_join(task, group);
    group->cancelled = false;
}

struct io_result task_await(struct task *task, struct io_op op) {
    task->op = op;
    task->op.done = task_on_done;
    task->op.lane = task->lane;
    task->result = (struct io_result){0};
    env_submit(task->env, &task->op);
    if (task_is_cancelled(task)) task_interrupt(task, STATUS_CANCELLED);
    return task_suspend(task);
}

struct io_result task_await_until(struct task *task, struct io_op op, int64_t deadline_ms) {
    timer_start(task->env, &task->timer, deadline_ms - env_now_ms(task->env), task_on_timeout);
    struct io_result result = task_await(task, op);
    if (result.status == STATUS_CANCELLED && !task_is_cancelled(task))
        result.status = STATUS_TIMED_OUT;
    return result;
}

void task_yield(struct task *task) {
    task_await(task, (struct io_op){.kind = IO_POST});
}

enum status task_sleep(struct task *task, int64_t duration_ms) {
    struct signal never = {0};
    return signal_wait(task, &never, duration_ms) == STATUS_CANCELLED ? STATUS_CANCELLED
                                                                      : STATUS_OK;
}

enum status signal_wait(struct task *task, struct signal *signal, int64_t timeout_ms) {
    if (task_is_cancelled(task)) return STATUS_CANCELLED;
    if (timeout_ms != FOREVER) timer_start(task->env, &task->timer, timeout_ms, task_on_timeout);
    task->interruptible = true;
    list_push(&signal->waiters, &task->wait_link);
    enum status status = task_suspend(task).status;
    return task_is_cancelled(task) ? STATUS_CANCELLED : status;
}

void signal_wait_surely(struct task *task, struct signal *signal) {
    list_push(&signal->waiters, &task->wait_link);
    task_suspend(task);
}

void signal_raise(struct signal *signal) {
    LIST_FOR_EACH (struct task, task, &signal->waiters, wait_link) task_wake(task, STATUS_OK);
}

void task_lock(struct task *task, struct task_lock *lock) {
    while (lock->held) signal_wait_surely(task, &lock->released);
    lock->held = true;
}

void task_unlock(struct task_lock *lock) {
    assert(lock->held);
    lock->held = false;
    signal_raise(&lock->released);
}
