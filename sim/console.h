/* console.h: the control port of a served cluster. Each line is a command, and is answered with one
 * line of JSON. docs/serving.md lists them. */
#pragma once

#include "sim/loopback.h"

struct run;

enum { CONSOLE_SESSIONS_MAX = 16, CONSOLE_LINE_MAX = 512 };

struct console {
    struct run *run; /* Set before the first round. */
    int listener;
    uint16_t port;
    struct console_session {
        struct console *console; /* NULL if vacant. */
        int socket;
        size_t size;
        uint8_t input[CONSOLE_LINE_MAX];
    } sessions[CONSOLE_SESSIONS_MAX];
};

/* `console` is zeroed memory. False after saying why not. */
bool console_open(struct console *console, uint16_t port);
void console_watch(struct console *console, struct loopback_round *round);
void console_close(struct console *console);
