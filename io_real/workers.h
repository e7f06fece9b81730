/* workers.h: pools of threads for what must not run on the core thread. A pool starts a thread only
 * when all that it has are busy. */
#pragma once

#include <pthread.h>

#include "base/io.h"

enum { POOL_THREADS_MAX = 256 };

/* Belongs to a worker from pool_add until it comes back from outbox_take. */
struct chore {
    struct chore *next;
    void (*run)(struct chore *chore, struct io_scratch *scratch); /* On a worker. */
    void (*finish)(struct chore *chore);                          /* On the core thread. */
};

struct chore_queue {
    struct chore *first, *last;
    size_t count;
};

/* Chores that have run. The eventfd is written when the first one arrives. */
struct outbox {
    pthread_mutex_t mutex;
    struct chore_queue chores;
    int event_descriptor;
};

struct pool {
    const char *name;
    struct outbox *outbox;
    size_t thread_count, threads_max;
    pthread_t threads[POOL_THREADS_MAX];

    pthread_mutex_t mutex; /* Guards the rest. */
    pthread_cond_t wake;
    struct chore_queue chores;
    size_t idle;
    int64_t busy_ns, busy_counted_ns; /* Of all its threads together, up to the second. */
    bool stopping;
};

void pool_init(struct pool *pool, const char *name, size_t threads_max, struct outbox *outbox);
void pool_add(struct pool *pool, struct chore *chore);
/* Whether a chore would start at once. */
bool pool_has_room(struct pool *pool);
/* Runs all chores that are left, and ends the threads. */
void pool_free(struct pool *pool);
/* Brings `busy_ns` up to date. Called with the mutex held. */
void pool_count_busy_time(struct pool *pool);

/* The chores that have run since the last call, chained by `next`. */
struct chore *outbox_take(struct outbox *outbox);

struct io_scratch scratch_make(void);
void scratch_release(struct io_scratch *scratch);

/* As realloc and calloc, but they stop the process rather than return NULL. */
void *checked_resize(void *memory, size_t size);
void *checked_zeroed(size_t size);
