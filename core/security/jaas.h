/* jaas.h: the value of sasl.jaas.config, which is one entry in Java's JAAS syntax:
 *
 *     some.LoginModule required name=value name="value" ... ;
 *
 * Its values are secrets, so no message quotes any part of it. */
#pragma once

#include "base/arena.h"

enum { JAAS_OPTIONS_MAX = 100000 };

struct jaas_option {
    struct bytes name, value;
};

struct jaas {
    struct bytes module;
    ARRAY(struct jaas_option) options;
};

/* Any bytes are safe. NULL, or else a clause that says what is wrong. All lives in the arena. */
const char *jaas_parse(struct bytes text, struct arena *arena, struct jaas *jaas);
