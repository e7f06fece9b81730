/* workshop.h: where inputs are made: the seeds at the start, and then each mutation. */
#pragma once

#include "base/arena.h"
#include "base/writer.h"
#include "io_sim/rng.h"
#include "record/compression.h"

/* A value that means something to the code under test, such as the name of a topic that exists.
 * Samples and mutations put it into the fields that it is meant for, whatever their message. */
struct hint {
    const char *fields; /* Names between spaces. "listener.name" is `name` in a `..._listener`. */
    int64_t number;
    struct bytes bytes; /* Instead, for a string, bytes, records or a uuid. */
};

struct workshop {
    struct env *env;
    struct rng rng;
    struct arena arena; /* Holds every result, and is freed after each mutation. */
    struct env_scratch scratch;
    ARRAY(struct hint) hints;
    const char *rare_fields; /* Named as in a hint: plain samples leave them at their defaults. */
    const char *seed_directory; /* Or NULL, if seeds are not wanted. */
    size_t seed_count;
};

void workshop_add_seed(struct workshop *workshop, struct bytes input);

/* The first hint for a field is its plainest value. Both borrow `fields`. */
void hint_number(struct workshop *workshop, const char *fields, int64_t number);
void hint_bytes(struct workshop *workshop, const char *fields, struct bytes bytes);

static inline void hint_text(struct workshop *workshop, const char *fields, const char *text) {
    hint_bytes(workshop, fields, bytes_of_string(text));
}

/* Moves what was written into the arena, and frees the writer. */
struct bytes workshop_take(struct workshop *workshop, struct writer *writer);
/* `whole` with `part`, which lies in it, replaced. */
struct bytes workshop_replace(struct workshop *workshop, struct bytes whole, struct bytes part,
                              struct bytes replacement);

static inline size_t pick(struct workshop *workshop, size_t count) {
    return (size_t)rng_below(&workshop->rng, count);
}

static inline bool one_in(struct workshop *workshop, size_t count) {
    return pick(workshop, count) == 0;
}

/* Takes any bytes, and gives something like them. */
typedef struct bytes mutate_fn(struct workshop *workshop, struct bytes input);

/* libFuzzer's own mutations, which know no format. */
mutate_fn mutate_raw;
/* Changes a decimal number, puts in a hint, or drops or repeats a line. */
mutate_fn mutate_text;
/* A neighbour of `value`, a small number, or one at an edge of a signed integer of `size` bytes. */
int64_t mutate_number(struct workshop *workshop, int64_t value, size_t size);
/* The same in place, for a big-endian one. */
void mutate_number_at(struct workshop *workshop, uint8_t *at, size_t size);
