/* sandbox.h: a process on a simulated host, in which one input runs. Nothing in it reaches a real
 * file or socket. Set KLAMM_TEST_LOG=1 to see its log. */
#pragma once

#include "base/task.h"
#include "io_sim/world.h"

struct sandbox {
    struct world *world;
    struct host *host;
    struct process *process;
    struct env *env;
    char last_error[LOG_LINE_MAX + 1]; /* Of its log. */

    /* Private. */
    struct task_group tasks;
    bool owns_world;
};

/* Prints the message and aborts, so that libFuzzer keeps the input. */
_Noreturn void report_finding(const char *format, ...) PRINTF_LIKE(1, 2);
/* An assert with a message. */
#define require(condition, ...) ((condition) ? (void)0 : report_finding(__VA_ARGS__))

/* On the host "node" of a new world. Every such world behaves the same. */
struct sandbox *sandbox_create(void);
/* On a new host of the same world. Free it first. */
struct sandbox *sandbox_create_beside(struct sandbox *other, const char *name);
/* A leak is a finding, and so is a halt for which the log gives no reason. */
void sandbox_free(struct sandbox *sandbox);

static inline bool sandbox_has_halted(const struct sandbox *sandbox) {
    return !process_is_running(sandbox->process);
}

/* Runs the world until `*done`. False if the process halts, or `timeout_ms` of simulated time pass,
 * first. */
bool sandbox_wait(struct sandbox *sandbox, const bool *done, int64_t timeout_ms);
/* Runs a task to its end. False if the process halts; a task that never ends is a finding. */
bool sandbox_run(struct sandbox *sandbox, task_fn *run, void *argument);
