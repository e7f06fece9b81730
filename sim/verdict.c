#include "sim/verdict.h"

#include <stdarg.h>
#include <stdio.h>

void verdict_fail(struct verdict *verdict, const char *name, const char *format, ...) {
    if (verdict_is_bad(verdict)) return;
    snprintf(verdict->name, sizeof verdict->name, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict->text, sizeof verdict->text, format, arguments);
    va_end(arguments);
}
