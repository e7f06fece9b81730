/* page.h: one self-contained HTML page of a run. page.html is its template, and draws the rows that
 * trace.h and timeline.h describe. */
#pragma once

#include <stdio.h>

#include "sim/outcome.h"

/* Of messages, and again of notes, the page keeps the last that fit. */
enum { PAGE_DETAIL_SIZE_MAX = 8 * MIB };

/* `rows` may end in the middle of a line, if the run crashed. `bug` may be NULL. */
void page_print(FILE *out, FILE *rows, const struct scenario *scenario, uint64_t seed,
                const char *bug, const struct outcome *outcome);

/* The text of page.html. */
extern const char page_template[];
