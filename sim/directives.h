/* directives.h: what the files that read a scenario's lines share. Each has a table of the words
 * that can begin a line. */
#pragma once

#include "sim/words.h"

/* `parse` takes the words that follow. A table's last entry has no word. */
struct directive {
    const char *word;
    void (*parse)(struct words *words, struct scenario *scenario);
};

extern const struct directive client_directives[], fault_directives[], expect_directives[],
    step_directives[];

static const struct range any_time = {0, SCENARIO_TIME_MAX_MS};
static const struct range some_time = {1, SCENARIO_TIME_MAX_MS};
static const struct range any_count = {0, INT64_MAX};

#define WORD_AMONG(words, word, what, names) word_among(words, word, what, names, COUNT_OF(names))

/* Appends to a BOUNDED list. A full one fails the line, and its last item is overwritten. */
#define APPEND(words, list, what)                                                                  \
    (&(list).items[next_index(words, &(list).count, COUNT_OF((list).items), what)])

size_t next_index(struct words *words, size_t *count, size_t limit, const char *what);

/* The index of a topic that is declared above. */
int word_topic(struct words *words, const struct scenario *scenario, struct bytes name);

/* ">= N", "<= N" or "= N". */
struct range words_comparison(struct words *words, enum unit unit);
struct name word_probe(struct words *words, struct bytes word);
