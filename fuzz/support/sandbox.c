#include "fuzz/support/sandbox.h"

#include <stdio.h>
#include <stdlib.h>

#include "io_sim/heap.h"

enum { WORLD_SEED = 1, TASK_TIMEOUT_MS = 10 * 60 * 1000 };

void report_finding(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("FINDING: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

static void sandbox_on_log(void *context, enum log_level level, const char *line) {
    struct sandbox *sandbox = context;
    if (level == LOG_ERROR) snprintf(sandbox->last_error, sizeof sandbox->last_error, "%s", line);
    if (getenv("KLAMM_TEST_LOG") != NULL)
        fprintf(stderr, "%8" PRId64 " %c %s\n", world_now_ms(sandbox->world), "DIWE"[level], line);
}

static struct sandbox *sandbox_start(struct world *world, const char *name) {
    struct sandbox *sandbox = MUST_NEW(struct sandbox);
    sandbox->world = world;
    sandbox->host = world_add_host(world, name);
    sandbox->process =
        host_start_process(sandbox->host, (struct process_hooks){sandbox, sandbox_on_log});
    sandbox->env = MUST_NEW(struct env);
    env_init(sandbox->env, process_io(sandbox->process));
    sandbox->env->io->log_level = LOG_DEBUG; /* Log lines format what the input holds. */
    return sandbox;
}

struct sandbox *sandbox_create(void) {
    struct sandbox *sandbox = sandbox_start(world_create(WORLD_SEED), "node");
    sandbox->owns_world = true;
    return sandbox;
}

struct sandbox *sandbox_create_beside(struct sandbox *other, const char *name) {
    return sandbox_start(other->world, name);
}

void sandbox_free(struct sandbox *sandbox) {
    require(!sandbox_has_halted(sandbox) || sandbox->last_error[0] != '\0',
            "%s halted without logging an error", host_name(sandbox->host));
    struct process_usage leaked = process_exit(sandbox->process);
    require(process_usage_is_zero(leaked),
            "%s leaked %zu bytes in %zu allocations, %zu handles, %zu fibers and %zu ops",
            host_name(sandbox->host), leaked.bytes, leaked.allocations, leaked.handles,
            leaked.fibers, leaked.ops);
    if (sandbox->owns_world) world_free(sandbox->world);
    free(sandbox->env);
    free(sandbox);
}

bool sandbox_wait(struct sandbox *sandbox, const bool *done, int64_t timeout_ms) {
    int64_t deadline_ms = world_now_ms(sandbox->world) + timeout_ms;
    while (!*done && !sandbox_has_halted(sandbox))
        if (!world_step_until(sandbox->world, deadline_ms)) break;
    return *done && !sandbox_has_halted(sandbox);
}

struct errand {
    task_fn *run;
    void *argument;
    bool returned;
};

static void errand_run(struct task *task, void *argument) {
    struct errand *errand = argument;
    errand->run(task, errand->argument);
    errand->returned = true;
}

bool sandbox_run(struct sandbox *sandbox, task_fn *run, void *argument) {
    struct errand errand = {run, argument};
    task_spawn(sandbox->env, &sandbox->tasks, errand_run, &errand);
    if (sandbox_wait(sandbox, &errand.returned, TASK_TIMEOUT_MS)) return true;
    require(sandbox_has_halted(sandbox), "a task on %s never ended", host_name(sandbox->host));
    return false;
}
