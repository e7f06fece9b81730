#include "io_fiber/context.h"

#include <stdint.h>

#ifdef __x86_64__

/* What context_switch leaves on a stack: the registers that a callee must preserve. */
struct frame {
    uintptr_t r15, r14, r13, r12, rbx, rbp, return_address;
};

void context_start(void);

__asm__(".pushsection .text\n"
        ".globl context_switch\n"
        ".type context_switch, @function\n"
        "context_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".size context_switch, . - context_switch\n"
        ".globl context_start\n"
        ".type context_start, @function\n"
        "context_start:\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined rip\n" /* Backtraces end here. */
        "    mov %r13, %rdi\n"
        "    call *%r12\n"
        "    ud2\n"
        "    .cfi_endproc\n"
        ".size context_start, . - context_start\n"
        ".popsection\n");

void context_make(struct context *context, void *stack, size_t size, void (*entry)(void *),
                  void *argument) {
    struct frame *frame = (struct frame *)(void *)((char *)stack + size) - 1;
    *frame = (struct frame){.r12 = (uintptr_t)entry,
                            .r13 = (uintptr_t)argument,
                            .return_address = (uintptr_t)context_start};
    context->stack_pointer = frame;
}

#else

/* makecontext can pass only ints. */
static _Thread_local struct context *entering;

static void context_start(void) {
    entering->entry(entering->argument);
}

void context_make(struct context *context, void *stack, size_t size, void (*entry)(void *),
                  void *argument) {
    *context = (struct context){.entry = entry, .argument = argument};
    getcontext(&context->registers);
    context->registers.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(&context->registers, context_start, 0);
}

void context_switch(struct context *from, struct context *to) {
    entering = to;
    swapcontext(&from->registers, &to->registers);
}

#endif
