#include "sim/interrupt.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t has_come;

static void interrupt_note(int number) {
    (void)number;
    has_come = 1;
}

static void interrupt_handle(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void interrupt_watch(void) {
    interrupt_handle(interrupt_note);
}

bool interrupt_has_come(void) {
    return has_come != 0;
}

void interrupt_ignore(void) {
    interrupt_handle(SIG_IGN);
}
