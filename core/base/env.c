#include "base/env.h"

#include <stdio.h>

#include "base/log_entry.h"

void env_init(struct env *env, struct io *io) {
    memset(env, 0, sizeof *env);
    env->io = io;
    env->timers.position_ms = io->now_ms(io);
    env->timers.alarm_ms = FOREVER;
}

void env_close(struct env *env) {
    env->timers.closed = true;
    env->io->set_alarm(env->io, FOREVER, NULL, NULL);
}

void env_post(struct env *env, struct io_op *op, io_done_fn *done) {
    if (op->pending) return;
    op->kind = IO_POST;
    op->done = done;
    env_submit(env, op);
}

void *memory_zeroed(struct env *env, size_t size) {
    return memset(memory_resize(env, NULL, MAX(size, 1)), 0, size);
}

char *string_copy(struct env *env, struct bytes text) {
    char *copy = memory_zeroed(env, text.size + 1);
    if (text.size > 0) memcpy(copy, text.data, text.size);
    return copy;
}

char *string_format(struct env *env, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    size_t size = (size_t)MAX(length, 0) + 1;
    char *text = memory_zeroed(env, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

PRINTF_LIKE(3, 0)
static void env_write_line(struct env *env, enum log_level level, const char *format,
                           va_list arguments) {
    char line[LOG_LINE_MAX];
    vsnprintf(line, sizeof line, format, arguments);
    struct log_entry entry;
    log_entry_begin(&entry, env, line);
    log_entry_end(&entry, level);
}

void env_log(struct env *env, enum log_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    env_write_line(env, level, format, arguments);
    va_end(arguments);
}

void env_fail(struct env *env, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    env_write_line(env, LOG_ERROR, format, arguments);
    va_end(arguments);
    env->io->halt(env->io, 1);
}
