/* source.h: finds a scenario by its name or path, and reads it with the server.properties that it
 * names. Whatever fails here has said why on stderr. */
#pragma once

#include "sim/scenario.h"

/* Too large for the stack. */
struct source {
    const char *name;
    struct scenario scenario; /* Points into `text`. */
    size_t size;
    uint8_t text[SCENARIO_SIZE_MAX + 1];
};

/* A file that exists wins over a built-in scenario of the same name. `name` is borrowed. */
bool source_load(struct source *source, const char *name);
/* Adds a line at the end, and reads the scenario again. `origin` is for a complaint. */
bool source_add_line(struct source *source, const char *origin, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Always false. */
bool complain(const char *format, ...) PRINTF_LIKE(1, 2);
