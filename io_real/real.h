/* real.h: the backend of the server, on Linux: epoll, pwrite, sendfile and worker threads. The
 * thread that creates it is the core thread, and makes every call here.
 *
 * Creating one changes the whole process: it ignores SIGPIPE and SIGXFSZ, raises the limit on open
 * files and tunes malloc. */
#pragma once

#include "base/io.h"

struct real;

#define NETWORK_THREADS_NONE SIZE_MAX

/* Zeroed memory is a valid one. */
struct real_options {
    /* The most threads for disk operations, and for jobs; 0 follows the number of cores. They start
     * when needed, and IO_LANE_METADATA and name resolution have a few of their own. */
    size_t io_threads;
    /* The most threads for sockets; 0 follows the number of cores. Any other count also says that
     * there are cores to spare, as there are taken to be on a large machine: TLS, large transfers
     * and large writes then leave the core thread. */
    size_t network_threads;
    enum log_level log_level; /* io->log_level, which may be changed later. */
    int log_descriptor;       /* 0 means standard error. */

    /* Called as a completion is, for each SIGTERM and SIGINT. With NULL they are left alone. */
    void (*on_signal)(void *context, int signal_number);
    void *context;
};

/* NULL, with errno set, if the system refuses. */
struct real *real_create(const struct real_options *options);
struct io *real_io(struct real *real);

/* Runs completions and the alarm until real_stop. It may be called again afterwards. */
void real_run(struct real *real);
/* Makes real_run return soon; if it is not running, the next one. May be called from a fiber. */
void real_stop(struct real *real);

/* Waits for the operations that were given to workers, and frees the backend with its handles and
 * fibers. Pending operations never complete, but their memory must last until this returns. */
void real_free(struct real *real);
