/* task.h: straight-line code that can wait. A task is a coroutine on the core thread: nothing else
 * runs between two of its waits, and anything may have happened across one.
 *
 * Every task belongs to a group, which its owner cancels and joins before freeing what the tasks
 * use. Cancelling is sticky. It ends sleeps, signal waits and socket operations with
 * STATUS_CANCELLED; disk operations, jobs, locks and joins run to their end, so that a cancelled
 * task can still clean up. Long loops ask task_is_cancelled. */
#pragma once

#include "base/env.h"

/* Something to wait for. Zeroed memory is a valid one; it must outlive its waiters' waits. */
struct signal {
    struct list waiters;
};

/* Zeroed memory is an empty group. */
struct task_group {
    struct list tasks;
    struct signal emptied;
    bool cancelled; /* Tasks spawned afterwards start cancelled. */
};

struct task;
typedef void task_fn(struct task *task, void *argument);

struct task {
    struct env *env;
    enum io_lane lane; /* Of the disk operations that it awaits. The task may set it. */

    /* Private. */
    struct task_group *group;
    struct list_link group_link, wait_link;
    struct io_fiber *fiber;
    task_fn *run;
    void *argument;
    struct io_op op;
    struct io_result result;
    struct timer timer;
    bool interruptible;
};

/* `run` starts soon, never inside this call. It must not free its own group. */
void task_spawn(struct env *env, struct task_group *group, task_fn *run, void *argument);

void task_group_cancel(struct task_group *group);
/* Waits until the group, which is not the caller's, is empty. */
void task_group_join(struct task *task, struct task_group *group);
/* Cancels and joins, and leaves the group ready for new tasks. */
void task_group_stop(struct task *task, struct task_group *group);

static inline bool task_group_is_empty(const struct task_group *group) {
    return group->tasks.count == 0;
}

static inline bool task_is_cancelled(const struct task *task) {
    return task->group->cancelled;
}

/* Submits a copy of `op` (its `done` and `lane` are filled in) and waits for the result. */
struct io_result task_await(struct task *task, struct io_op op);
/* The same for a socket operation, which fails with STATUS_TIMED_OUT at `deadline_ms`. */
struct io_result task_await_until(struct task *task, struct io_op op, int64_t deadline_ms);

/* Lets other work run. */
void task_yield(struct task *task);
/* STATUS_OK or STATUS_CANCELLED. */
enum status task_sleep(struct task *task, int64_t duration_ms);

/* STATUS_OK, STATUS_TIMED_OUT or STATUS_CANCELLED. A signal keeps no state, so test the condition
 * before waiting and again after. */
enum status signal_wait(struct task *task, struct signal *signal, int64_t timeout_ms);
/* A wait that cancelling does not end, for what is sure to come, such as a write in flight. */
void signal_wait_surely(struct task *task, struct signal *signal);
/* Wakes all waiters soon, never inside this call. */
void signal_raise(struct signal *signal);

/* Keeps a series of waits apart from another. Zeroed memory is an open lock. */
struct task_lock {
    bool held;
    struct signal released;
};

void task_lock(struct task *task, struct task_lock *lock);
void task_unlock(struct task_lock *lock);
