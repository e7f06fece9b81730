#include "io_real/workers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "io_real/internal.h"

void *checked_resize(void *memory, size_t size) {
    void *resized = realloc(memory, MAX(size, 1));
    if (resized != NULL) return resized;
    fprintf(stderr, "klamm: out of memory, asking for %zu bytes\n", size);
    abort();
}

void *checked_zeroed(size_t size) {
    return memset(checked_resize(NULL, size), 0, size);
}

static void *scratch_allocate(struct io_scratch *scratch, size_t size) {
    (void)scratch;
    return checked_resize(NULL, size);
}

static void scratch_free(struct io_scratch *scratch, void *memory) {
    (void)scratch;
    free(memory);
}

struct io_scratch scratch_make(void) {
    return (struct io_scratch){.allocate = scratch_allocate, .free = scratch_free};
}

void scratch_release(struct io_scratch *scratch) {
    if (scratch->release != NULL) scratch->release(scratch);
}

static void chores_push(struct chore_queue *queue, struct chore *chore) {
    chore->next = NULL;
    *(queue->count++ > 0 ? &queue->last->next : &queue->first) = chore;
    queue->last = chore;
}

static void outbox_put(struct outbox *outbox, struct chore *chore) {
    pthread_mutex_lock(&outbox->mutex);
    bool was_empty = outbox->chores.count == 0;
    chores_push(&outbox->chores, chore);
    pthread_mutex_unlock(&outbox->mutex);
    if (was_empty) eventfd_write(outbox->event_descriptor, 1);
}

struct chore *outbox_take(struct outbox *outbox) {
    pthread_mutex_lock(&outbox->mutex);
    struct chore *first = outbox->chores.first;
    outbox->chores = (struct chore_queue){0};
    pthread_mutex_unlock(&outbox->mutex);
    return first;
}

void pool_init(struct pool *pool, const char *name, size_t threads_max, struct outbox *outbox) {
    *pool = (struct pool){.name = name,
                          .outbox = outbox,
                          .threads_max = MIN(threads_max, POOL_THREADS_MAX),
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .wake = PTHREAD_COND_INITIALIZER};
}

void pool_count_busy_time(struct pool *pool) {
    int64_t now_ns = clock_now_ns();
    pool->busy_ns += (now_ns - pool->busy_counted_ns) * (int64_t)(pool->thread_count - pool->idle);
    pool->busy_counted_ns = now_ns;
}

/* NULL when the pool is stopping and nothing is left. */
static struct chore *pool_wait(struct pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    while (pool->chores.count == 0 && !pool->stopping) pthread_cond_wait(&pool->wake, &pool->mutex);
    struct chore *chore = pool->chores.first;
    if (chore != NULL) {
        pool->chores.first = chore->next;
        pool->chores.count--;
        pool_count_busy_time(pool);
        pool->idle--;
    }
    pthread_mutex_unlock(&pool->mutex);
    return chore;
}

static void *pool_work(void *argument) {
    struct pool *pool = argument;
    struct io_scratch scratch = scratch_make();
    pthread_setname_np(pthread_self(), pool->name);
    for (struct chore *chore; (chore = pool_wait(pool)) != NULL;) {
        chore->run(chore, &scratch);
        /* Idle before the result is out, or the next chore would start a needless thread. */
        pthread_mutex_lock(&pool->mutex);
        pool_count_busy_time(pool);
        pool->idle++;
        pthread_mutex_unlock(&pool->mutex);
        outbox_put(pool->outbox, chore);
    }
    scratch_release(&scratch);
    return NULL;
}

/* Called with the mutex held. The thread inherits a mask that keeps signals for the core thread. */
static void pool_start_thread(struct pool *pool) {
    sigset_t stops, before;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stops, &before);
    int error = pthread_create(&pool->threads[pool->thread_count], NULL, pool_work, pool);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0) {
        pool->thread_count++;
        pool->idle++;
    } else if (pool->thread_count == 0) {
        fprintf(stderr, "klamm: cannot start a thread: %s. Raise the limit on processes.\n",
                strerror(error));
        abort();
    }
}

void pool_add(struct pool *pool, struct chore *chore) {
    pthread_mutex_lock(&pool->mutex);
    chores_push(&pool->chores, chore);
    if (pool->chores.count > pool->idle && pool->thread_count < pool->threads_max)
        pool_start_thread(pool);
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_signal(&pool->wake);
}

bool pool_has_room(struct pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    bool has_room = pool->chores.count < pool->idle + pool->threads_max - pool->thread_count;
    pthread_mutex_unlock(&pool->mutex);
    return has_room;
}

void pool_free(struct pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    for (size_t i = 0; i < pool->thread_count; i++) pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
}
