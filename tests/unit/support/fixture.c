#include "tests/unit/support/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#include "io_sim/heap.h"

/* A task that takes longer is taken to be stuck behind periodic timers. */
enum { RUN_EVENTS_MAX = 20 * 1000 * 1000 };

/* In the process's memory, so that it goes with the task. */
struct errand {
    struct fixture *fixture;
    uint64_t number;
    task_fn *run;
    void *argument;
};

static void fixture_on_log(void *context, enum log_level level, const char *line) {
    struct fixture *fixture = context;
    if (getenv("KLAMM_TEST_LOG") != NULL)
        fprintf(stderr, "%8" PRId64 " %c %s\n", world_now_ms(fixture->world), "DIWE"[level], line);
    size_t size = strlen(fixture->log);
    if (size + strlen(line) + 2 > sizeof fixture->log) {
        memmove(fixture->log, fixture->log + size / 2, size - size / 2);
        size -= size / 2;
    }
    snprintf(fixture->log + size, sizeof fixture->log - size, "%s\n", line);
}

static void fixture_on_halt(void *context, int exit_code) {
    (void)exit_code;
    struct fixture *fixture = context;
    fixture->halted = !process_is_running(fixture->process);
}

static void fixture_start(struct fixture *fixture) {
    struct process_hooks hooks = {fixture, fixture_on_log, fixture_on_halt};
    fixture->process = host_start_process(fixture->host, hooks);
    fixture->tasks = (struct task_group){0};
    fixture->halted = false;
    fixture->log[0] = '\0';
    env_init(fixture->env, process_io(fixture->process));
    if (getenv("KLAMM_TEST_LOG") != NULL) fixture->env->io->log_level = LOG_DEBUG;
}

struct fixture *fixture_create(uint64_t seed) {
    struct fixture *fixture = MUST_NEW(struct fixture);
    fixture->world = world_create(seed);
    fixture->host = world_add_host(fixture->world, "host");
    fixture->env = MUST_NEW(struct env);
    fixture_start(fixture);
    return fixture;
}

static void fail_on_leak(struct process_usage leaked) {
    if (!process_usage_is_zero(leaked))
        fail_msg("leaked %zu bytes in %zu allocations, %zu handles, %zu fibers and %zu ops",
                 leaked.bytes, leaked.allocations, leaked.handles, leaked.fibers, leaked.ops);
}

void fixture_free(struct fixture *fixture) {
    struct process_usage leaked = process_exit(fixture->process);
    world_free(fixture->world);
    free(fixture->env);
    free(fixture);
    fail_on_leak(leaked);
}

static void errand_run(struct task *task, void *argument) {
    struct errand errand = *(struct errand *)argument;
    memory_free(task->env, argument);
    errand.run(task, errand.argument);
    if (errand.number == errand.fixture->tries) errand.fixture->returned = true;
}

bool fixture_try(struct fixture *fixture, task_fn *run, void *argument, uint64_t events_max) {
    if (!process_is_running(fixture->process)) return false;
    struct errand *errand = MEMORY_NEW(fixture->env, struct errand);
    *errand = (struct errand){fixture, ++fixture->tries, run, argument};
    fixture->returned = false;
    fixture_spawn(fixture, errand_run, errand);
    for (uint64_t i = 0; i < events_max && !fixture->returned; i++)
        if (!process_is_running(fixture->process) || !world_step(fixture->world)) break;
    return fixture->returned && process_is_running(fixture->process);
}

void fixture_run(struct fixture *fixture, task_fn *run, void *argument) {
    if (fixture_try(fixture, run, argument, RUN_EVENTS_MAX)) return;
    fail_msg("%s. The log ends:\n%s",
             process_is_running(fixture->process) ? "the task never returned" : "the process ended",
             fixture->log + MAX(strlen(fixture->log), 800) - 800);
}

void fixture_spawn(struct fixture *fixture, task_fn *run, void *argument) {
    task_spawn(fixture->env, &fixture->tasks, run, argument);
}

void fixture_advance(struct fixture *fixture, int64_t duration_ms) {
    world_run_until(fixture->world, world_now_ms(fixture->world) + duration_ms);
}

void fixture_crash(struct fixture *fixture) {
    process_crash(fixture->process);
    fixture_start(fixture);
}

bool fixture_lose_power(struct fixture *fixture) {
    bool lossy = host_lose_power(fixture->host);
    fixture_start(fixture);
    return lossy;
}

void fixture_restart(struct fixture *fixture) {
    fail_on_leak(process_exit(fixture->process));
    fixture_start(fixture);
}

bool fixture_logged(const struct fixture *fixture, const char *text) {
    return strstr(fixture->log, text) != NULL;
}
