/* trace.h: tells what happens in a run, and changes nothing in it. As text, a line is
 *
 *       40.511207 #81234   node3      < producer1 Produce v9 request 17 {acks=-1 ...}
 *       seconds   event    who        what: here a message, and who sent it
 *
 * As rows, the same and more goes to the page that page.h makes. */
#pragma once

#include <stdio.h>

#include "io_sim/world.h"

struct run;
struct tracer;

/* Zeroed memory shows everything as text. Faults pass every filter but that of time. */
struct trace_view {
    bool as_rows;
    const char *hosts;     /* Such as "2,producer1". */
    const char *partition; /* Such as "orders-1". */
    int64_t from_ms;
    int64_t until_ms; /* Included, or 0 for the end. */
};

struct tracer *tracer_create(struct run *run);
void tracer_on_event(struct tracer *tracer);
void tracer_on_completion(struct tracer *tracer, struct process *process, const struct io_op *op,
                          struct io_result result);
/* Tells of the violation, if there is one, and frees the tracer. */
void tracer_finish(struct tracer *tracer);

/* Arguments are not evaluated unless the run is traced. */
#define TRACE(run, who, ...)                                                                       \
    ((run)->options.trace != NULL ? run_trace(run, who, __VA_ARGS__) : (void)0)
void run_trace(struct run *run, const char *who, const char *format, ...) PRINTF_LIKE(3, 4);

/* Whether `name` is in `text`, and not as part of a longer name. */
bool text_mentions(struct bytes text, const char *name);
