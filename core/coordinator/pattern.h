/* pattern.h: a regular expression from a client, to be matched against whole names.
 *
 * Clients write RE2's syntax, which PCRE2's includes. RE2 runs in linear time and PCRE2 does not,
 * so each match has limits, and a name that exceeds them does not match. */
#pragma once

#include "base/env.h"

struct pattern;

/* NULL if it is malformed, or refers back to a group, which RE2 cannot. */
struct pattern *pattern_compile(struct env *env, struct bytes text);
bool pattern_matches(struct pattern *pattern, struct bytes name);
/* Ignores NULL. */
void pattern_free(struct pattern *pattern);
