/* contract.h: runs one test, written as a task, against both backends, so that the simulated one
 * cannot drift from Linux. The task's argument is the path of an empty directory. */
#pragma once

#include "base/fs.h"
#include "io_real/real.h"
#include "tests/unit/support/fixture.h"

/* The suite, by subject. Each returns how many of its cases failed. */
int contract_check_loop(void);
int contract_check_files(void);
int contract_check_sockets(void);

struct contract {
    task_fn *run;
};

/* Under several seeds, some with small buffers and short transfers, and checked for leaks. */
void contract_test_simulated(void **state);
void contract_test_real(void **state);

/* Rows for an array of CMUnitTest. */
#define CONTRACT_ROW(label, runner, task)                                                          \
    {                                                                                              \
        .name = label, .test_func = runner, .initial_state = &(struct contract) {                  \
            task                                                                                   \
        }                                                                                          \
    }
#define ON_REAL(task) CONTRACT_ROW(#task " (real)", contract_test_real, task)
#define ON_BOTH(task)                                                                              \
    CONTRACT_ROW(#task " (simulated)", contract_test_simulated, task), ON_REAL(task)

/* Awaits the op that the remaining arguments initialise, and fails unless it ends with `status`. */
#define EXPECT(task, status, ...) expect_at(__LINE__, task, status, (struct io_op){__VA_ARGS__})
struct io_result expect_at(int line, struct task *task, enum status status, struct io_op op);

/* An op that runs beside the task. These check that it completes once, and never inside a call. */
struct aside {
    struct io_op op;
    struct io_result result;
    unsigned completions;
    struct signal done;
};

void aside_start(struct task *task, struct aside *aside, struct io_op op);
enum status aside_wait(struct task *task, struct aside *aside);
enum status aside_cancel(struct task *task, struct aside *aside);

struct path inside(const void *directory, const char *name);
/* The same for the same size. For memory_free. */
uint8_t *random_bytes(struct task *task, size_t size);
/* Open for writing. */
io_handle file_with(struct task *task, struct path path, struct bytes contents);
