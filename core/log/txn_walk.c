#include "log/txn_walk.h"

#include "record/txn_marker.h"

void txn_walk_init(struct txn_walk *walk, struct env *env, const struct outcomes *outcomes) {
    *walk = (struct txn_walk){.env = env, .outcomes = outcomes, .open.env = env};
}

void txn_walk_release(struct txn_walk *walk) {
    FOR_EACH (txn, walk->ended) memory_free(walk->env, *txn);
    ARRAY_FREE(walk->env, walk->ended);
}

void txn_walk_clear(struct txn_walk *walk) {
    txn_walk_release(walk);
    MAP_FOR_EACH (struct sieve_txn, txn, &walk->open) memory_free(walk->env, txn);
    map_free(&walk->open);
}

static struct sieve_txn *txn_walk_add(struct txn_walk *walk, struct sieve_txn contents) {
    struct sieve_txn *txn = MEMORY_NEW(walk->env, struct sieve_txn);
    *txn = contents;
    map_put(&walk->open, BYTES_OF(txn->producer_id), txn);
    return txn;
}

void txn_walk_copy(struct txn_walk *walk, const struct txn_walk *original) {
    txn_walk_clear(walk);
    MAP_FOR_EACH (const struct sieve_txn, txn, &original->open) txn_walk_add(walk, *txn);
}

static bool batch_was_aborted(const struct outcomes *outcomes, const struct batch *batch) {
    const struct txn_span *span = NULL;
    do {
        span = outcomes_next_aborted(outcomes, span, batch->base_offset, batch->base_offset + 1);
    } while (span != NULL && span->producer_id != batch->producer_id);
    return span != NULL;
}

struct sieve_txn *txn_walk_step(struct txn_walk *walk, const struct batch *batch) {
    if (!batch_is_transactional(batch) || batch->producer_id < 0) return NULL;
    struct txn_marker marker;
    bool is_marker = txn_marker_parse(batch, &marker);
    if (batch_is_control(batch) && !is_marker) return NULL;

    struct sieve_txn *txn = map_get(&walk->open, BYTES_OF(batch->producer_id));
    if (txn == NULL)
        txn = txn_walk_add(walk,
                           (struct sieve_txn){
                               .producer_id = batch->producer_id,
                               .is_aborted = !is_marker && batch_was_aborted(walk->outcomes, batch),
                               .had_batches = !is_marker,
                           });
    if (is_marker) {
        map_remove(&walk->open, BYTES_OF(batch->producer_id));
        *ARRAY_PUSH(walk->env, walk->ended) = txn;
    }
    return txn;
}
