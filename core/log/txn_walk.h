/* txn_walk.h: tells the cleaner to which transaction each batch belongs, as it goes through a log
 * in order. It may start anywhere, but knows only of the batches that it has been shown. */
#pragma once

#include "base/map.h"
#include "log/outcomes.h"
#include "log/sieve.h"

struct txn_walk {
    struct env *env;
    const struct outcomes *outcomes;
    struct map open; /* By producer id. */
    ARRAY(struct sieve_txn *) ended;
};

void txn_walk_init(struct txn_walk *walk, struct env *env, const struct outcomes *outcomes);
/* Frees everything. The walk can be used again. */
void txn_walk_clear(struct txn_walk *walk);
void txn_walk_copy(struct txn_walk *walk, const struct txn_walk *original);

/* The transaction of the next batch, which is whole, or NULL for a batch outside any. */
struct sieve_txn *txn_walk_step(struct txn_walk *walk, const struct batch *batch);
/* Frees those whose markers have been passed. */
void txn_walk_release(struct txn_walk *walk);
