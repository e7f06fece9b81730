/* fiber.h: the stackful coroutines of io.h, for both backends. Each has IO_STACK_SIZE bytes above a
 * guard, and ASan and TSan are told of every switch. All calls on one pool come from one thread. */
#pragma once

#include "base/io.h"

/* Keeps the stacks of finished fibers for the next. Zeroed memory is an empty one. */
struct fiber_pool {
    struct list idle;
};

/* The fiber stays in `owner` until it ends. Stops the process if there is no memory for a stack. */
struct io_fiber *fiber_create(struct fiber_pool *pool, struct list *owner, void (*run)(void *),
                              void *argument);
void fiber_resume(struct io_fiber *fiber);
void fiber_yield(struct io_fiber *fiber);

/* Ends the owner's fibers where they stand. None of them may be running. */
void fiber_drop_all(struct list *owner);
/* After every fiber from the pool has ended. */
void fiber_pool_free(struct fiber_pool *pool);
