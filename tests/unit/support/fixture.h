/* fixture.h: a simulated world with one host, one process and its env, for unit tests. It also
 * brings in cmocka, whose assertions may be used inside tasks.
 *
 *     struct fixture *fixture = fixture_create(seed);
 *     fixture_run(fixture, write_things, NULL);
 *     fixture_lose_power(fixture);
 *     fixture_run(fixture, check_things, NULL);
 *     fixture_free(fixture);
 *
 * Set KLAMM_TEST_LOG=1 to see the process's log. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/task.h"
#include "io_sim/world.h"

enum { FIXTURE_LOG_SIZE = 16 * KIB };

struct fixture {
    struct world *world;
    struct host *host; /* Named "host". */
    struct process *process;
    struct env *env;            /* The same pointer after a restart. */
    struct task_group tasks;    /* Of fixture_spawn and fixture_run. */
    bool halted;                /* By env_fail. Restart it with fixture_crash. */
    char log[FIXTURE_LOG_SIZE]; /* The latest lines since the process started. */

    /* Private. */
    uint64_t tries;
    bool returned;
};

struct fixture *fixture_create(uint64_t seed);
/* Fails the test if the process, unless it has halted, leaks memory, handles, fibers or ops. To
 * walk away from what it holds, call fixture_crash first. */
void fixture_free(struct fixture *fixture);

/* Runs the world until `run` returns. Fails the test if it halts the process or never returns. */
void fixture_run(struct fixture *fixture, task_fn *run, void *argument);
/* The same, but gives false if the process halts or `events_max` events pass first. The task is
 * then left where it is: sweep `events_max` to crash it at every step. */
bool fixture_try(struct fixture *fixture, task_fn *run, void *argument, uint64_t events_max);
/* Starts a task and does not wait for it. */
void fixture_spawn(struct fixture *fixture, task_fn *run, void *argument);
void fixture_advance(struct fixture *fixture, int64_t duration_ms);

/* Each ends the process, dropping all its memory, and starts a new one. Not from a task. */
void fixture_crash(struct fixture *fixture);
/* True if something that had been written was lost. */
bool fixture_lose_power(struct fixture *fixture);
/* Checks for leaks as fixture_free does. */
void fixture_restart(struct fixture *fixture);

/* Whether a line in `log` contains the text. */
bool fixture_logged(const struct fixture *fixture, const char *text);
