#include "line.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void line_fail(const struct line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", line->path, line->number);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

static void line_split(struct line *line) {
    static const char blanks[] = " \t\r\n";
    char *cursor = line->text + strspn(line->text, blanks);
    while (*cursor != '\0') {
        if (line->word_count == WORDS_MAX) line_fail(line, "more than %d words", WORDS_MAX);
        line->words[line->word_count++] = cursor;
        cursor += strcspn(cursor, blanks);
        if (*cursor != '\0') *cursor++ = '\0';
        cursor += strspn(cursor, blanks);
    }
}

void line_next(struct line *line) {
    line->word_count = 0;
    while (line->word_count == 0) {
        if (fgets(line->text, sizeof line->text, line->stream) == NULL) {
            if (ferror(line->stream)) line_fail(line, "cannot read: %s", strerror(errno));
            line->depth = 0;
            return;
        }
        line->number++;
        if (strlen(line->text) == sizeof line->text - 1)
            line_fail(line, "the line is longer than %d bytes", LINE_SIZE_MAX - 2);
        line->text[strcspn(line->text, "#")] = '\0';
        line_split(line);
    }
    size_t indent = strspn(line->text, " ");
    if (line->text[indent] == '\t' || indent % INDENT_WIDTH != 0)
        line_fail(line, "indent by %d spaces for each level", INDENT_WIDTH);
    line->depth = (int)(indent / INDENT_WIDTH);
}

const char *line_take_word(struct line *line, size_t index, const char *what) {
    if (index >= line->word_count) line_fail(line, "the %s is missing", what);
    const char *word = line->words[index];
    line->words[index] = NULL;
    return word;
}

const char *line_take_option(struct line *line, const char *key) {
    size_t size = strlen(key);
    for (size_t i = 0; i < line->word_count; i++) {
        const char *word = line->words[i];
        if (word == NULL || strncmp(word, key, size) != 0) continue;
        if (word[size] != '\0' && word[size] != '=') continue;
        line->words[i] = NULL;
        return word[size] == '=' ? word + size + 1 : "";
    }
    return NULL;
}

const char *line_take_required(struct line *line, const char *key) {
    const char *value = line_take_option(line, key);
    if (value == NULL) line_fail(line, "%s= is missing", key);
    return value;
}

const char *line_take_versions(struct line *line) {
    for (size_t i = 0; i < line->word_count; i++) {
        if (line->words[i] != NULL && isdigit((unsigned char)line->words[i][0]))
            return line_take_word(line, i, "range");
    }
    return NULL;
}

void line_finish(const struct line *line) {
    for (size_t i = 0; i < line->word_count; i++) {
        if (line->words[i] != NULL) line_fail(line, "unexpected '%s'", line->words[i]);
    }
}

int64_t line_parse_integer(const struct line *line, const char *text, int64_t min, int64_t max) {
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || errno != 0 || value < min || value > max)
        line_fail(line, "'%s' is not a number from %" PRId64 " to %" PRId64, text, min, max);
    return value;
}

struct versions line_parse_versions(const struct line *line, const char *text,
                                    struct versions within) {
    char *end = NULL;
    long min = strtol(text, &end, 10);
    long max = min;
    if (end[0] == '+') {
        max = within.max;
        end++;
    } else if (end[0] == '-' && isdigit((unsigned char)end[1])) {
        max = strtol(end + 1, &end, 10);
    }
    if (!isdigit((unsigned char)text[0]) || *end != '\0')
        line_fail(line, "'%s' is not a range of versions such as 3, 3-7 or 3+", text);
    if (min < within.min || max > within.max || min > max)
        line_fail(line, "'%s' is not a range within versions %d-%d", text, within.min, within.max);
    return (struct versions){(int)min, (int)max};
}

void line_parse_name(const struct line *line, const char *prefix, const char *name, char *out) {
    size_t valid = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (!islower((unsigned char)name[0]) || name[valid] != '\0')
        line_fail(line, "'%s' is not a snake_case name", name);
    int size = prefix == NULL ? snprintf(out, NAME_SIZE_MAX, "%s", name)
                              : snprintf(out, NAME_SIZE_MAX, "%s_%s", prefix, name);
    if (size >= NAME_SIZE_MAX) line_fail(line, "the name '%s' is too long", name);
}
