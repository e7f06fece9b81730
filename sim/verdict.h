/* verdict.h: the first promise that a run broke. Zeroed memory means that all has held. */
#pragma once

#include "base/base.h"

struct verdict {
    char name[32]; /* Such as "lost-write". docs/checks.md lists them. */
    char text[600];
};

static inline bool verdict_is_bad(const struct verdict *verdict) {
    return verdict->name[0] != '\0';
}

/* Does nothing after the first time: what follows a violation is rarely news. */
void verdict_fail(struct verdict *verdict, const char *name, const char *format, ...)
    PRINTF_LIKE(3, 4);
