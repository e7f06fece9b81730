#include "io_fiber/fiber.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "io_fiber/context.h"
#include "io_fiber/sanitizer.h"

enum {
    GUARD_SIZE = 64 * KIB, /* Wide, so that a large frame cannot step over it. */
    MAPPING_SIZE = GUARD_SIZE + IO_STACK_SIZE,
    IDLE_FIBERS_MAX = 256,
};

/* One side of a switch: the fiber, or whoever resumed it. */
struct side {
    struct context context;
    const void *stack;
    size_t stack_size;
    void *asan_frames; /* ASan may keep a stack's locals on the heap. */
    void *tsan_fiber;
};

struct io_fiber {
    struct list_link link; /* In its owner's list, or the pool's. */
    struct fiber_pool *pool;
    uint8_t *mapping;
    void (*run)(void *);
    void *argument;
    bool running, finished;
    struct side inside, outside;
};

static void side_leave(struct side *from, struct side *to, bool for_good) {
    (void)for_good;
#if WITH_ASAN
    __sanitizer_start_switch_fiber(for_good ? NULL : &from->asan_frames, to->stack, to->stack_size);
#endif
#if WITH_TSAN
    from->tsan_fiber = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(to->tsan_fiber, 0);
#endif
    context_switch(&from->context, &to->context);
}

static void side_arrive(struct side *at, struct side *from) {
    (void)at, (void)from;
#if WITH_ASAN
    __sanitizer_finish_switch_fiber(at->asan_frames, &from->stack, &from->stack_size);
    at->asan_frames = NULL;
#endif
}

static void fiber_main(void *argument) {
    struct io_fiber *fiber = argument;
    side_arrive(&fiber->inside, &fiber->outside);
    fiber->run(fiber->argument);
    fiber->finished = true;
    side_leave(&fiber->inside, &fiber->outside, true);
}

static struct io_fiber *fiber_map(struct fiber_pool *pool) {
    struct io_fiber *fiber = calloc(1, sizeof *fiber);
    uint8_t *mapping = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (fiber == NULL || mapping == MAP_FAILED || mprotect(mapping, GUARD_SIZE, PROT_NONE) != 0) {
        perror("klamm: cannot map a stack for a task (check free memory and vm.max_map_count)");
        abort();
    }
    fiber->pool = pool;
    fiber->mapping = mapping;
    return fiber;
}

static void fiber_unmap(struct io_fiber *fiber) {
    ASAN_UNPOISON_MEMORY_REGION(fiber->mapping, MAPPING_SIZE);
    munmap(fiber->mapping, MAPPING_SIZE);
    free(fiber);
}

struct io_fiber *fiber_create(struct fiber_pool *pool, struct list *owner, void (*run)(void *),
                              void *argument) {
    /* The stack used last is the likeliest to be in the cache. */
    struct io_fiber *fiber = LIST_ELEMENT(pool->idle.last, struct io_fiber, link);
    if (fiber == NULL) fiber = fiber_map(pool);
    list_remove(&fiber->link);
    list_push(owner, &fiber->link);

    uint8_t *stack = fiber->mapping + GUARD_SIZE;
    fiber->run = run;
    fiber->argument = argument;
    fiber->finished = false;
    fiber->inside = (struct side){.stack = stack, .stack_size = IO_STACK_SIZE};
#if WITH_TSAN
    fiber->inside.tsan_fiber = __tsan_create_fiber(0);
#endif
    context_make(&fiber->inside.context, stack, IO_STACK_SIZE, fiber_main, fiber);
    return fiber;
}

static void fiber_retire(struct io_fiber *fiber) {
#if WITH_TSAN
    __tsan_destroy_fiber(fiber->inside.tsan_fiber);
#endif
    list_remove(&fiber->link);
    if (fiber->pool->idle.count < IDLE_FIBERS_MAX) {
        list_push(&fiber->pool->idle, &fiber->link);
    } else {
        fiber_unmap(fiber);
    }
}

void fiber_resume(struct io_fiber *fiber) {
    assert(!fiber->running && !fiber->finished);
    fiber->running = true;
    side_leave(&fiber->outside, &fiber->inside, false);
    side_arrive(&fiber->outside, &fiber->inside);
    fiber->running = false;
    if (fiber->finished) fiber_retire(fiber);
}

void fiber_yield(struct io_fiber *fiber) {
    assert(fiber->running);
    side_leave(&fiber->inside, &fiber->outside, false);
    side_arrive(&fiber->inside, &fiber->outside);
}

/* Frames that never returned still have their red zones, and ASan frees the locals that it keeps on
 * the heap only when their stack is left for good: so pretend to visit it. */
static void fiber_forget_frames(struct io_fiber *fiber) {
    ASAN_UNPOISON_MEMORY_REGION(fiber->inside.stack, IO_STACK_SIZE);
#if WITH_ASAN
    struct side *inside = &fiber->inside, *outside = &fiber->outside;
    __sanitizer_start_switch_fiber(&outside->asan_frames, inside->stack, inside->stack_size);
    side_arrive(inside, outside);
    __sanitizer_start_switch_fiber(NULL, outside->stack, outside->stack_size);
    side_arrive(outside, inside);
#endif
}

void fiber_drop_all(struct list *owner) {
    LIST_FOR_EACH (struct io_fiber, fiber, owner, link) {
        assert(!fiber->running);
        fiber_forget_frames(fiber);
        fiber->finished = true;
        fiber_retire(fiber);
    }
}

void fiber_pool_free(struct fiber_pool *pool) {
    LIST_FOR_EACH (struct io_fiber, fiber, &pool->idle, link) fiber_unmap(fiber);
    pool->idle = (struct list){0};
}
