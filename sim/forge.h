/* forge.h: makes up a request of any API from its schema and a table of likely values. Some come
 * out valid and some do not, as an operator's do. */
#pragma once

#include "io_sim/rng.h"
#include "protocol/codec.h"

/* `place` is "FIELD" or "PARENT.FIELD", with [] after it for the length of an array. `choices` are
 * parted by |, and "null" is null. The first row that fits counts; the last has no place. */
struct hint {
    const char *place, *choices;
};

struct forge {
    struct rng *rng;
    struct arena *arena;
    const struct hint *hints, *more_hints; /* The second table is for what the first leaves out. */
    int16_t version;

    /* Gives the text for a choice that begins with $. */
    struct bytes (*expand)(void *context, struct bytes choice);
    void *context;
};

/* A field that has no hint keeps its default, but a flag is set at random, and an array gets up to
 * two elements. */
void *forge_message(const struct forge *forge, const struct schema *schema);

typedef void field_visitor(void *context, const struct field *field, const void *value);
/* Shows every value in a decoded message that is no struct, each element of an array by itself. */
void message_visit(const struct schema *schema, const void *message, field_visitor *visit,
                   void *context);
