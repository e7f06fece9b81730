#include "sim/words.h"

#include <stdarg.h>
#include <stdio.h>

struct bytes text_next_line(struct bytes *text) {
    struct bytes line = bytes_make(text->data, 0);
    while (line.size < text->size && text->data[line.size] != '\n' && text->data[line.size] != '\r')
        line.size++;
    *text = bytes_skip(*text, line.size);
    if (text->size > 0 && text->data[0] == '\r') *text = bytes_skip(*text, 1);
    if (text->size > 0 && text->data[0] == '\n') *text = bytes_skip(*text, 1);
    return line;
}

bool text_split(struct bytes text, const char *separator, struct bytes *before,
                struct bytes *after) {
    size_t size = strlen(separator);
    const uint8_t *found = text.size > 0 ? memmem(text.data, text.size, separator, size) : NULL;
    *before = found != NULL ? bytes_make(text.data, (size_t)(found - text.data)) : text;
    *after = bytes_skip(text, found != NULL ? before->size + size : text.size);
    return found != NULL;
}

struct words words_make(struct bytes line, struct scenario_error *error) {
    struct words words = {.error = error};
    struct bytes comment;
    text_split(line, "#", &words.rest, &comment);
    return words;
}

void words_fail(struct words *words, const char *format, ...) {
    if (words->failed) return;
    words->failed = true;
    words->rest.size = 0;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words->error->text, sizeof words->error->text, format, arguments);
    va_end(arguments);
    for (char *at = words->error->text; *at != '\0'; at++)
        if (*at < ' ' || *at > '~') *at = '?';
}

static bool is_space(uint8_t character) {
    return character == ' ' || character == '\t' || character == '\r';
}

struct bytes words_rest(const struct words *words) {
    struct bytes rest = words->rest;
    while (rest.size > 0 && is_space(rest.data[0])) rest = bytes_skip(rest, 1);
    while (rest.size > 0 && is_space(rest.data[rest.size - 1])) rest.size--;
    return rest;
}

struct bytes words_next(struct words *words) {
    while (words->rest.size > 0 && is_space(words->rest.data[0]))
        words->rest = bytes_skip(words->rest, 1);
    struct bytes word = bytes_make(words->rest.data, 0);
    while (word.size < words->rest.size && !is_space(word.data[word.size])) word.size++;
    words->rest = bytes_skip(words->rest, word.size);
    return word;
}

struct bytes words_need(struct words *words, const char *what) {
    struct bytes word = words_next(words);
    if (word.size == 0) words_fail(words, "%s is missing", what);
    return word;
}

bool words_next_option(struct words *words, struct bytes *key, struct bytes *value) {
    struct bytes word = words_next(words);
    if (word.size == 0) return false;
    if (!text_split(word, "=", key, value) || value->size == 0)
        words_fail(words, "\"%.*s\" is not of the form KEY=VALUE", BYTES_ARG(word));
    return !words->failed;
}

static bool take_suffix(struct bytes *word, const char *suffix) {
    size_t size = strlen(suffix);
    if (word->size < size || memcmp(word->data + word->size - size, suffix, size) != 0)
        return false;
    word->size -= size;
    return true;
}

/* 0 if the word has no unit of time. */
static int64_t take_time_unit(struct bytes *word) {
    if (take_suffix(word, "ms")) return 1;
    if (take_suffix(word, "s")) return 1000;
    return take_suffix(word, "m") ? 60 * 1000 : 0;
}

int64_t word_number(struct words *words, struct bytes word, enum unit unit, struct range allowed) {
    struct bytes digits = word;
    int64_t scale = unit == UNIT_TIME ? take_time_unit(&digits) : 1;
    const char *suffix = unit == UNIT_TIME ? "ms" : "";
    int64_t value = 0;
    if (scale == 0 || !bytes_parse_int64(digits, &value)) {
        words_fail(words, "\"%.*s\" is not %s", BYTES_ARG(word),
                   unit == UNIT_TIME ? "a time, such as 250ms, 10s or 2m" : "a whole number");
    } else if (__builtin_mul_overflow(value, scale, &value) || value < allowed.low ||
               value > allowed.high) {
        words_fail(words, "%.*s is not between %" PRId64 "%s and %" PRId64 "%s", BYTES_ARG(word),
                   allowed.low, suffix, allowed.high, suffix);
    }
    return words->failed ? allowed.low : value;
}

struct range word_range(struct words *words, struct bytes word, enum unit unit,
                        struct range allowed) {
    struct bytes low, high;
    if (!text_split(word, "..", &low, &high)) high = low;
    struct range range;
    range.low = word_number(words, low, unit, allowed);
    range.high = word_number(words, high, unit, allowed);
    if (range.low > range.high) words_fail(words, "%.*s runs backwards", BYTES_ARG(word));
    return words->failed ? allowed : range;
}

uint32_t word_chance(struct words *words, struct bytes word) {
    if (!take_suffix(&word, "%"))
        words_fail(words, "\"%.*s\" is not a percentage, such as 25%%", BYTES_ARG(word));
    return (uint32_t)word_number(words, word, UNIT_NONE, (struct range){0, 100}) * PERCENT;
}

bool is_name_character(uint8_t character) {
    uint8_t lower = character | 0x20;
    return (lower >= 'a' && lower <= 'z') || (character >= '0' && character <= '9') ||
           character == '.' || character == '_' || character == '-';
}

struct name word_name(struct words *words, struct bytes word) {
    struct name name = {{0}};
    bool legal = word.size > 0 && word.size <= SCENARIO_NAME_MAX && word.data[0] != '.';
    for (size_t i = 0; legal && i < word.size; i++) {
        legal = is_name_character(word.data[i]);
        name.text[i] = (char)word.data[i];
    }
    if (!legal)
        words_fail(words, "\"%.*s\" is not a name: use up to %d letters, digits, dots, _ and -",
                   BYTES_ARG(word), SCENARIO_NAME_MAX);
    return name;
}

bool word_yes(struct words *words, struct bytes word) {
    static const char *const answers[] = {"no", "yes"};
    return word_among(words, word, "an answer", answers, COUNT_OF(answers)) == 1;
}

size_t word_among(struct words *words, struct bytes word, const char *what,
                  const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (bytes_equal_string(word, names[i])) return i;

    char list[800] = "";
    for (size_t i = 0, size = 0; i < count && size < sizeof list; i++) {
        const char *separator = i == 0 ? "" : i + 1 < count ? ", " : " or ";
        size += (size_t)snprintf(list + size, sizeof list - size, "%s%s", separator, names[i]);
    }
    words_fail(words, "\"%.*s\" is not %s: use %s", BYTES_ARG(word), what, list);
    return 0;
}
