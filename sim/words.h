/* words.h: takes words, numbers, times and options from one line of a scenario. Like a wire reader
 * it remembers its first complaint and gives harmless values from then on. */
#pragma once

#include "sim/scenario.h"

struct words {
    struct bytes rest; /* Of the line, without its comment. */
    struct scenario_error *error;
    bool failed;
};

enum unit { UNIT_NONE, UNIT_TIME };

/* Takes the first line off `text`, and gives it without its LF, CRLF or CR. */
struct bytes text_next_line(struct bytes *text);
/* Splits at the first `separator`. If there is none, all goes to `before` and this gives false. */
bool text_split(struct bytes text, const char *separator, struct bytes *before,
                struct bytes *after);

bool is_name_character(uint8_t character);

struct words words_make(struct bytes line, struct scenario_error *error);
void words_fail(struct words *words, const char *format, ...) PRINTF_LIKE(2, 3);

/* What is left of the line, without spaces around it. Takes nothing. */
struct bytes words_rest(const struct words *words);
/* Empty at the end of the line, and after a failure. */
struct bytes words_next(struct words *words);
/* The same, but complains that `what` is missing. */
struct bytes words_need(struct words *words, const char *what);
/* The next KEY=VALUE. False at the end of the line. */
bool words_next_option(struct words *words, struct bytes *key, struct bytes *value);

/* A time has a unit (ms, s or m), and is given in milliseconds. */
int64_t word_number(struct words *words, struct bytes word, enum unit unit, struct range allowed);
/* A number, or LOW..HIGH. */
struct range word_range(struct words *words, struct bytes word, enum unit unit,
                        struct range allowed);
/* A percentage, as rng_chance takes it. */
uint32_t word_chance(struct words *words, struct bytes word);
struct name word_name(struct words *words, struct bytes word);
bool word_yes(struct words *words, struct bytes word);
/* The word's index in `names`. `what` is for the complaint. */
size_t word_among(struct words *words, struct bytes word, const char *what,
                  const char *const *names, size_t count);
