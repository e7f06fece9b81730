/* principal_rules.h: ssl.principal.mapping.rules, which turn the subject of a certificate into the
 * name of a user (KIP-371). The value is a list, with commas between, of
 *
 *     RULE:pattern/replacement/[L|U]      DEFAULT
 *
 * The first rule whose pattern matches all of the subject counts. $1 to $9 in its replacement stand
 * for groups, and L or U change the case of the result. DEFAULT keeps any subject as it is. */
#pragma once

#include "base/arena.h"

enum { PRINCIPAL_RULES_MAX = 100 };

struct principal_rules;

/* Any bytes are safe. NULL, with a clause in `*problem`, if they are malformed. The rules live in
 * the arena. */
const struct principal_rules *principal_rules_parse(struct bytes text, struct arena *arena,
                                                    const char **problem);

/* The name, in the arena; or the null view if no rule matches. */
struct bytes principal_rules_apply(const struct principal_rules *rules, struct bytes subject,
                                   struct arena *arena);
