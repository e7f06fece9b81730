/* line.h: reads a schema file as lines of words, and reports mistakes with their place. */
#pragma once

#include "model.h"

enum { LINE_SIZE_MAX = 256, WORDS_MAX = 8, INDENT_WIDTH = 4 };

struct line {
    FILE *stream;
    const char *path;
    int number;
    int depth;
    char text[LINE_SIZE_MAX];
    const char *words[WORDS_MAX]; /* An entry becomes NULL when it is taken. */
    size_t word_count;            /* 0 at the end of the file. */
};

/* Moves to the next line that is neither blank nor a comment. */
void line_next(struct line *line);

/* Prints "path:line: cause" and ends the program. */
_Noreturn void line_fail(const struct line *line, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Takes the word at `index`, which must exist. `what` names it in the error. */
const char *line_take_word(struct line *line, size_t index, const char *what);

/* Takes "key=value" and gives the value, or takes "key" and gives "". NULL if neither is there. */
const char *line_take_option(struct line *line, const char *key);
const char *line_take_required(struct line *line, const char *key);

/* Takes the word that starts with a digit, if there is one. */
const char *line_take_versions(struct line *line);

/* Fails if a word was not taken. */
void line_finish(const struct line *line);

/* Each of these fails on text that is not what it reads. */
int64_t line_parse_integer(const struct line *line, const char *text, int64_t min, int64_t max);
/* "3", "3-7" or "3+", which must lie `within`. An open range ends where `within` does. */
struct versions line_parse_versions(const struct line *line, const char *text,
                                    struct versions within);
/* Writes "prefix_name", or just the name if `prefix` is NULL, into NAME_SIZE_MAX bytes. */
void line_parse_name(const struct line *line, const char *prefix, const char *name, char *out);
