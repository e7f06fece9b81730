/* env.h: what every part of a node shares: its backend, its timers, memory and the log. */
#pragma once

#include <stdarg.h>

#include "base/io.h"
#include "base/meters.h"
#include "base/timer.h"

struct env {
    struct io *io;
    struct timer_wheel timers;
    struct rpc_guard *rpc_guard; /* Secures calls to other nodes (net/rpc.h), or is NULL. */
    bool is_stopping;            /* Nothing waits for disk space any more. */
    int64_t space_warning_ms;    /* When fs_warn_of_wait may next speak. */
    struct meters meters;
};

void env_init(struct env *env, struct io *io);
/* Clears the alarm. No timer fires afterwards. */
void env_close(struct env *env);

static inline int64_t env_now_ms(struct env *env) {
    return env->io->now_ms(env->io);
}

static inline int64_t env_now_us(struct env *env) {
    return env->io->now_us(env->io);
}

static inline int64_t env_stopwatch_ns(struct env *env) {
    return env->io->stopwatch_ns(env->io);
}

static inline int64_t env_wall_ms(struct env *env) {
    return env->io->wall_ms(env->io);
}

/* In [0, bound). */
static inline uint64_t env_random_below(struct env *env, uint64_t bound) {
    return env->io->random(env->io) % bound;
}

static inline void env_submit(struct env *env, struct io_op *op) {
    env->io->submit(env->io, op);
}

/* Has `done` called soon, from the event loop. Does nothing if the op is already pending. */
void env_post(struct env *env, struct io_op *op, io_done_fn *done);

/* Memory. None of these fails, so check a size that came from input against a limit first. */

#define MEMORY_NEW(env, type) ((type *)memory_zeroed(env, sizeof(type)))

void *memory_zeroed(struct env *env, size_t size);

static inline void *memory_resize(struct env *env, void *memory, size_t size) {
    return env->io->reallocate(env->io, memory, size);
}

static inline void memory_free(struct env *env, void *memory) {
    env->io->free(env->io, memory);
}

/* Terminated strings, for memory_free. */
char *string_copy(struct env *env, struct bytes text);
char *string_format(struct env *env, const char *format, ...) PRINTF_LIKE(2, 3);

/* The log. A line is escaped as log_entry.h says, and cut at LOG_LINE_MAX.
 * Arguments are not evaluated below the log's level. */

enum { LOG_LINE_MAX = 1024 };

void env_log(struct env *env, enum log_level level, const char *format, ...) PRINTF_LIKE(3, 4);

#define LOG_AT(env, level, ...)                                                                    \
    ((level) >= (env)->io->log_level ? env_log(env, level, __VA_ARGS__) : (void)0)
#define log_debug(env, ...) LOG_AT(env, LOG_DEBUG, __VA_ARGS__)
#define log_info(env, ...) LOG_AT(env, LOG_INFO, __VA_ARGS__)
#define log_warn(env, ...) LOG_AT(env, LOG_WARN, __VA_ARGS__)
#define log_error(env, ...) LOG_AT(env, LOG_ERROR, __VA_ARGS__)

/* Logs an error and halts the node with exit code 1. This may return (see io->halt): the caller
 * then gives up whatever it was doing, without touching freed memory or looping. */
void env_fail(struct env *env, const char *format, ...) PRINTF_LIKE(2, 3);
