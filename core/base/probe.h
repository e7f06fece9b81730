/* probe.h: the only difference between the simulator's build of core/ and the server's. */
#pragma once

#include "base/env.h"

#ifdef KLAMM_SIMULATION

/* Sometimes true: take a legal but awkward path here. `site` is a string literal. */
#define BUGGIFY(env, site) ((env)->io->buggify != NULL && (env)->io->buggify((env)->io, site))

/* Counts a situation that the scenarios must reach. `name` is a string literal. */
#define PROBE(env, name) ((env)->io->probe != NULL ? (env)->io->probe((env)->io, name) : (void)0)

/* True when `klamm-sim --bug NAME` has switched off the rule that this guards. */
#define BUG(env, name) ((env)->io->bug != NULL && strcmp((env)->io->bug, name) == 0)

#else

#define BUGGIFY(env, site) ((void)(env), false)
#define PROBE(env, name) ((void)(env))
#define BUG(env, name) ((void)(env), false)

#endif
