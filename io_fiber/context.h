/* context.h: a switch from one stack to another. On x86-64 it is a few instructions, with no system
 * call and nothing that the sanitizers intercept; elsewhere it is swapcontext. */
#pragma once

#include <stddef.h>

#ifdef __x86_64__
struct context {
    void *stack_pointer;
};
#else
#include <ucontext.h>
struct context {
    ucontext_t registers;
    void (*entry)(void *);
    void *argument;
};
#endif

/* The first switch to the context calls `entry`, which must not return. Both ends of the stack are
 * aligned to 16 bytes. */
void context_make(struct context *context, void *stack, size_t size, void (*entry)(void *),
                  void *argument);
/* Returns when something switches back to `from`. */
void context_switch(struct context *from, struct context *to);
