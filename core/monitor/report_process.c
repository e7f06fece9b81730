/* CPU time, memory and threads, from a backend that has them. */
#include "monitor/reports.h"

enum { WHOLE_IN_MILLIONTHS = 1000000 };

static void usage_on_timer(struct timer *timer) {
    report_process_prepare(CONTAINER_OF(timer, struct monitor, usage_timer));
}

void report_process_prepare(struct monitor *monitor) {
    struct env *env = monitor->env;
    if (env->io->usage == NULL) return;
    struct io_usage usage;
    env->io->usage(env->io, &usage);
    struct usage_reading *readings = monitor->usage_readings, latest = {env_now_us(env)};
    for (size_t i = 0; i < usage.pool_count; i++) latest.idle_us[i] = usage.pools[i].idle_us;
    readings[0] = readings[1].at_us != 0 ? readings[1] : latest;
    readings[1] = latest;
    timer_start(env, &monitor->usage_timer, USAGE_WINDOW_MS, usage_on_timer);
}

static int64_t idle_share(const struct monitor *monitor, const struct io_usage *usage,
                          size_t pool) {
    const struct usage_reading *then = &monitor->usage_readings[0];
    double available_us =
        (double)(env_now_us(monitor->env) - then->at_us) * (double)usage->pools[pool].threads_max;
    double idle_us = (double)(usage->pools[pool].idle_us - then->idle_us[pool]);
    if (idle_us >= available_us) return WHOLE_IN_MILLIONTHS;
    return idle_us > 0 ? (int64_t)(idle_us / available_us * WHOLE_IN_MILLIONTHS) : 0;
}

static void report_pools(const struct monitor *monitor, const struct io_usage *usage,
                         struct page *page) {
    const char *labels[USAGE_POOLS_MAX];
    size_t count = usage->pool_count;
    for (size_t i = 0; i < count; i++) labels[i] = page_word(page, "pool", usage->pools[i].name);
    page_family(page, "klamm_thread_idle_ratio");
    for (size_t i = 0; i < count; i++)
        page_millionths(page, labels[i], idle_share(monitor, usage, i));
    page_family(page, "klamm_thread_idle_seconds_total");
    for (size_t i = 0; i < count; i++) page_millionths(page, labels[i], usage->pools[i].idle_us);
    page_family(page, "klamm_threads");
    for (size_t i = 0; i < count; i++) page_count(page, labels[i], usage->pools[i].threads_max);
    page_family(page, "klamm_thread_queue_operations");
    for (size_t i = 0; i < count; i++) page_count(page, labels[i], usage->pools[i].queued);
}

void report_process(const struct monitor *monitor, struct page *page) {
    struct io *io = monitor->env->io;
    page_sole_seconds(page, "process_start_time_seconds", monitor->started_wall_ms * 1000);
    if (io->usage == NULL) return;
    struct io_usage usage;
    io->usage(io, &usage);
    page_sole_seconds(page, "process_cpu_seconds_total", usage.process_cpu_us);
    page_sole_count(page, "process_resident_memory_bytes", usage.resident_size);
    page_sole_number(page, "process_open_fds", io->handles_open);
    page_sole_number(page, "process_max_fds", io->handles_max);
    page_sole_seconds(page, "klamm_core_thread_cpu_seconds_total", usage.core_cpu_us);
    page_family(page, "klamm_event_loop_turn_seconds");
    page_histogram(page, "", &usage.turns);
    page_sole_seconds(page, "klamm_event_loop_longest_turn_seconds", usage.longest_turn_us);
    page_sole_seconds(page, "klamm_event_loop_recent_longest_turn_seconds",
                      usage.recent_longest_turn_us);
    report_pools(monitor, &usage, page);
}
