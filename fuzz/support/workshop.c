#include "fuzz/support/workshop.h"

#include <ctype.h>
#include <stdio.h>

#include "base/fs.h"
#include "fuzz/support/sandbox.h"

enum { RAW_GROWTH_MAX = 64 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);

void workshop_add_seed(struct workshop *workshop, struct bytes input) {
    if (workshop->seed_directory == NULL) return;
    struct path path = path_format("%s/%04zu", workshop->seed_directory, workshop->seed_count++);
    FILE *file = fopen(path.text, "wb");
    bool written = file != NULL && fwrite(input.data, 1, input.size, file) == input.size;
    require(file != NULL && fclose(file) == 0 && written, "cannot write the seed %s", path.text);
}

void hint_number(struct workshop *workshop, const char *fields, int64_t number) {
    *ARRAY_PUSH(workshop->env, workshop->hints) = (struct hint){fields, number};
}

void hint_bytes(struct workshop *workshop, const char *fields, struct bytes bytes) {
    struct writer copy = {.env = workshop->env};
    memcpy(writer_extend(&copy, bytes.size), bytes.data, bytes.size);
    *ARRAY_PUSH(workshop->env, workshop->hints) = (struct hint){fields, 0, writer_bytes(&copy)};
}

struct bytes workshop_take(struct workshop *workshop, struct writer *writer) {
    writer_extend(writer, 0); /* Empty, but not null. */
    struct bytes copy = arena_copy(&workshop->arena, writer_bytes(writer));
    writer_free(writer);
    return copy;
}

struct bytes workshop_replace(struct workshop *workshop, struct bytes whole, struct bytes part,
                              struct bytes replacement) {
    size_t before = (size_t)(part.data - whole.data);
    struct writer writer = {.env = workshop->env};
    write_bytes(&writer, bytes_make(whole.data, before));
    write_bytes(&writer, replacement);
    write_bytes(&writer, bytes_skip(whole, before + part.size));
    return workshop_take(workshop, &writer);
}

struct bytes mutate_raw(struct workshop *workshop, struct bytes input) {
    size_t size_max = MAX(input.size + (one_in(workshop, 2) ? RAW_GROWTH_MAX : 0), 1);
    uint8_t *data = arena_allocate(&workshop->arena, size_max);
    if (input.size > 0) memcpy(data, input.data, input.size);
    return bytes_make(data, LLVMFuzzerMutate(data, input.size, size_max));
}

int64_t mutate_number(struct workshop *workshop, int64_t value, size_t size) {
    assert(size >= 1 && size <= sizeof value);
    int64_t largest = INT64_MAX >> (64 - 8 * size), step = (int64_t)pick(workshop, 3);
    switch (pick(workshop, 8)) {
    case 0: return largest - step;
    case 1: return -largest - 1 + step;
    case 2: return MIN(largest, INT32_MAX) - 1 + step;
    case 3: return saturating_add(value, 1 + step);
    case 4: return saturating_add(value, -1 - step);
    case 5: return (int64_t)pick(workshop, 100);
    default: return rng_between(&workshop->rng, -6, 6);
    }
}

void mutate_number_at(struct workshop *workshop, uint8_t *at, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value = value << 8 | at[i];
    value = (uint64_t)mutate_number(workshop, (int64_t)value, size);
    for (size_t i = size; i-- > 0; value >>= 8) at[i] = (uint8_t)value;
}

static bool is_digit(uint8_t c) {
    return isdigit(c) != 0;
}

static bool is_in_word(uint8_t c) {
    return isspace(c) == 0 && c != '=' && c != ',';
}

static bool is_in_line(uint8_t c) {
    return c != '\n';
}

/* The first run of such characters that ends after a random place. */
static struct bytes pick_run(struct workshop *workshop, struct bytes text,
                             bool (*belongs)(uint8_t)) {
    size_t start = pick(workshop, text.size);
    while (start < text.size && !belongs(text.data[start])) start++;
    size_t end = start;
    while (start > 0 && belongs(text.data[start - 1])) start--;
    while (end < text.size && belongs(text.data[end])) end++;
    return bytes_make(text.data + start, end - start);
}

/* Zeros keep the width, which matters in the name of a segment. */
static struct bytes mutate_digits(struct workshop *workshop, struct bytes digits) {
    int64_t value = 0;
    bytes_parse_int64(digits, &value);
    int width = digits.size > 1 && digits.data[0] == '0' ? (int)digits.size : 1;
    value = mutate_number(workshop, value, sizeof value);
    return arena_format(&workshop->arena, "%0*" PRId64, width, value);
}

struct bytes mutate_text(struct workshop *workshop, struct bytes input) {
    if (input.size == 0 || one_in(workshop, 3)) return mutate_raw(workshop, input);
    if (one_in(workshop, 2)) {
        struct bytes digits = pick_run(workshop, input, is_digit);
        return workshop_replace(workshop, input, digits, mutate_digits(workshop, digits));
    }
    if (one_in(workshop, 2)) {
        struct bytes word = pick_run(workshop, input, is_in_word);
        if (workshop->hints.count > 0 && one_in(workshop, 2))
            word = workshop->hints.items[pick(workshop, workshop->hints.count)].bytes;
        return workshop_replace(workshop, input, pick_run(workshop, input, is_in_word), word);
    }
    struct bytes line = pick_run(workshop, input, is_in_line), twice = {0};
    if (one_in(workshop, 2))
        twice = arena_format(&workshop->arena, "%.*s\n%.*s", BYTES_ARG(line), BYTES_ARG(line));
    return workshop_replace(workshop, input, line, twice);
}
