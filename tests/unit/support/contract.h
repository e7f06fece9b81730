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
int contract_check_tls(void);

struct contract {
    task_fn *run;
};

/* Under several seeds, some with small buffers and short transfers, and checked for leaks. */
void contract_test_simulated(void **state);
void contract_test_real(void **state);
/* The real one, as it runs on a large machine. */
void contract_test_threaded(void **state);

/* Rows for an array of CMUnitTest. */
#define CONTRACT_ROW(label, runner, task)                                                          \
    {                                                                                              \
        .name = label, .test_func = runner, .initial_state = &(struct contract) {                  \
            task                                                                                   \
        }                                                                                          \
    }
#define ON_REAL(task) CONTRACT_ROW(#task " (real)", contract_test_real, task)
#define ON_THREADS(task) CONTRACT_ROW(#task " (network threads)", contract_test_threaded, task)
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

/* A connection over loopback, with its listener. */
struct pair {
    io_handle listener, client, server;
    uint16_t port;
};

struct pair pair_open(struct task *task, const char *host);
/* On the real backend. The handshake is over. */
struct pair tls_pair_establish(struct task *task, unsigned version);
void pair_close(struct task *task, struct pair *pair);
/* Uses up the parts. */
enum status send_all(struct task *task, io_handle socket, struct io_part *parts, size_t count);
enum status send_text(struct task *task, io_handle socket, const char *text);
void expect_stream(struct task *task, io_handle socket, struct bytes expected);
void expect_end(struct task *task, io_handle socket, enum status status);
/* Cases that hold with and without TLS. They close the pair. */
void expect_mixed_sends(struct task *task, const void *directory, struct pair pair);
void expect_cancels_to_lose_nothing(struct task *task, struct pair pair);
