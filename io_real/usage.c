#include "io_real/usage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "io_real/internal.h"

#define THREAD_NAME_PREFIX "klamm-"

_Static_assert(1 + POOL_COUNT <= USAGE_POOLS_MAX, "every pool is reported");

static void usage_move_window(struct loop_usage *usage, int64_t now_ns) {
    int64_t window = now_ns / ((int64_t)USAGE_WINDOW_MS * 1000000);
    if (window <= usage->window) return;
    usage->longest_in_window_ns[1] =
        window == usage->window + 1 ? usage->longest_in_window_ns[0] : 0;
    usage->longest_in_window_ns[0] = 0;
    usage->window = window;
}

void usage_next_turn(struct loop_usage *usage, int64_t ended_ns, bool has_waited) {
    int64_t turn_ns = MAX(ended_ns - usage->turn_began_ns, 0);
    histogram_add(&usage->turns, turn_ns / 1000);
    usage_move_window(usage, ended_ns);
    usage->longest_ns = MAX(usage->longest_ns, turn_ns);
    usage->longest_in_window_ns[0] = MAX(usage->longest_in_window_ns[0], turn_ns);
    /* A look that cannot wait is work, and needs no reading of the clock. */
    usage->turn_began_ns = has_waited ? clock_now_ns() : ended_ns;
    usage->idle_ns += usage->turn_began_ns - ended_ns;
}

static int64_t cpu_time_us(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

/* 0 if /proc cannot be read. */
static uint64_t resident_size(void) {
    char text[128] = "";
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    const char *second = read(file, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    close(file);
    return second != NULL ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

static struct pool_usage pool_usage(struct pool *pool, int64_t age_us) {
    struct pool_usage usage = {pool->name + strlen(THREAD_NAME_PREFIX), pool->threads_max};
    pthread_mutex_lock(&pool->mutex);
    pool_count_busy_time(pool);
    usage.queued = pool->chores.count;
    usage.idle_us = MAX(age_us * (int64_t)pool->threads_max - pool->busy_ns / 1000, 0);
    pthread_mutex_unlock(&pool->mutex);
    return usage;
}

void usage_read(struct io *io, struct io_usage *usage) {
    struct real *real = CONTAINER_OF(io, struct real, io);
    struct loop_usage *loop = &real->usage;
    int64_t now_ns = clock_now_ns();
    usage_move_window(loop, now_ns);
    *usage = (struct io_usage){
        .process_cpu_us = cpu_time_us(CLOCK_PROCESS_CPUTIME_ID),
        .core_cpu_us = cpu_time_us(CLOCK_THREAD_CPUTIME_ID),
        .resident_size = resident_size(),
        .turns = loop->turns,
        .longest_turn_us = loop->longest_ns / 1000,
        .recent_longest_turn_us =
            MAX(loop->longest_in_window_ns[0], loop->longest_in_window_ns[1]) / 1000,
        .pools = {{"core", 1, real->ready.count, loop->idle_ns / 1000}},
        .pool_count = 1,
    };
    for (size_t i = 0; i < POOL_COUNT; i++)
        usage->pools[usage->pool_count++] =
            pool_usage(&real->pools[i], (now_ns - loop->created_ns) / 1000);
}
