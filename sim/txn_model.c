#include "sim/txn_model.h"

#include "sim/markers.h"

#define SIGHTING_FORMAT "%s at offset %" PRId64 ", according to %s"
#define SIGHTING_ARG(sighting) (sighting).place, (sighting).offset, (sighting).witness

void txn_model_init(struct txn_model *model, struct model *base) {
    *model = (struct txn_model){.base = base, .askers.env = base->env};
}

void txn_model_free(struct txn_model *model) {
    MAP_FOR_EACH (uint32_t, count, &model->askers) memory_free(model->base->env, count);
    map_free(&model->askers);
    ARRAY_FREE(model->base->env, model->transactions);
    ARRAY_FREE(model->base->env, model->strays);
    ARRAY_FREE(model->base->env, model->grants);
}

bool txn_model_is_excused(const struct txn_model *model) {
    for (size_t i = 0; i < model->base->partition_count; i++) {
        const struct model_partition *partition = &model->base->partitions[i];
        if (partition->serves_transactions && (partition->excused || partition->has_blind_spot))
            return true;
    }
    return false;
}

struct transaction *txn_model_get(const struct txn_model *model, uint32_t number) {
    assert(number >= 1 && number <= model->transactions.count);
    return &model->transactions.items[number - 1];
}

void txn_model_on_init_sent(struct txn_model *model, struct bytes id) {
    uint32_t *count = map_get(&model->askers, id);
    if (count == NULL) {
        count = MEMORY_NEW(model->base->env, uint32_t);
        map_put(&model->askers, id, count);
    }
    (*count)++;
}

void txn_model_on_fenced(struct txn_model *model, struct bytes id, uint32_t harmless_count) {
    const uint32_t *count = map_get(&model->askers, id);
    if (*count == harmless_count)
        TXN_FAIL(model, "wrongly-fenced", "the only producer of %.*s was fenced", BYTES_ARG(id));
}

bool txn_model_on_identity(struct txn_model *model, struct txn_identity identity) {
    bool is_new_id = true;
    FOR_EACH (grant, model->grants) {
        is_new_id &= grant->id != identity.id;
        if (!txn_identity_equal(*grant, identity)) continue;
        TXN_FAIL(model, "reused-producer-id",
                 "epoch %d of producer id %" PRId64 " was handed out twice", identity.epoch,
                 identity.id);
        return false;
    }
    if (is_new_id) model_on_producer_id(model->base, identity.id);
    *ARRAY_PUSH(model->base->env, model->grants) = identity;
    return true;
}

uint32_t txn_model_begin(struct txn_model *model, uint32_t process, struct txn_identity identity,
                         bool is_old_flow) {
    *ARRAY_PUSH(model->base->env, model->transactions) = (struct transaction){
        process, identity, is_old_flow, .began = ++model->clock, .ended = INT64_MAX};
    return (uint32_t)model->transactions.count;
}

/* Strays */

size_t txn_model_on_stray(struct txn_model *model, uint32_t number, bool commits, int32_t broker) {
    bool is_harmless = !txn_model_get(model, number)->is_old_flow;
    *ARRAY_PUSH(model->base->env, model->strays) =
        (struct stray){number, commits, broker, ++model->clock, INT64_MAX, is_harmless};
    return model->strays.count - 1;
}

void txn_model_on_stray_answer(struct txn_model *model, size_t stray, int16_t error) {
    struct stray *answered = &model->strays.items[stray];
    answered->over = MIN(answered->over, model->clock);
    /* After these two, the next coordinator may still find the decision in the log. */
    answered->is_spent |= error != KAFKA_NONE && error != KAFKA_NOT_COORDINATOR &&
                          error != KAFKA_COORDINATOR_NOT_AVAILABLE;
}

void txn_model_on_broker_end(struct txn_model *model, int32_t broker) {
    FOR_EACH (stray, model->strays)
        if (stray->broker == broker) stray->over = MIN(stray->over, model->clock);
}

/* Of several that fit, it takes the one that could explain the fewest others. */
static bool transaction_blame_stray(struct txn_model *model, struct transaction *transaction,
                                    bool commits) {
    if (transaction->has_stray[commits]) return true;
    struct stray *best = NULL;
    FOR_EACH (stray, model->strays) {
        const struct transaction *origin = txn_model_get(model, stray->transaction);
        if (!stray->is_spent && stray->commits == commits && origin < transaction &&
            txn_identity_equal(origin->identity, transaction->identity) &&
            stray->sent < transaction->ended && stray->over >= transaction->began &&
            (best == NULL || stray->over <= best->over))
            best = stray;
    }
    if (best == NULL) return false;
    best->is_spent = true;
    model->broken_count += !transaction->has_stray[!commits];
    transaction->has_stray[commits] = true;
    return true;
}

/* Judging */

static void transaction_judge_counted(struct txn_model *model, uint32_t number) {
    struct transaction *transaction = txn_model_get(model, number);
    const char *violation = "unfenced-zombie", *when = "after its producer was fenced";
    if (transaction->stage == TXN_OPEN) {
        violation = "precommitted-read";
        when = "before its producer asked to commit";
    } else if (transaction->stage == TXN_FAILED) {
        violation = "G1a";
        when = "though it failed";
    } else if (!transaction->is_fenced) {
        return;
    }
    if (!transaction_blame_stray(model, transaction, true))
        TXN_FAIL(model, violation, "transaction %u counts %s: " SIGHTING_FORMAT, number, when,
                 SIGHTING_ARG(transaction->counted));
}

static void transaction_judge(struct txn_model *model, uint32_t number) {
    struct transaction *transaction = txn_model_get(model, number);
    if (transaction->counted.witness != NULL) transaction_judge_counted(model, number);
    if (transaction->discarded.witness == NULL) return;

    if (transaction->stage == TXN_COMMITTED) {
        if (!transaction_blame_stray(model, transaction, false))
            TXN_FAIL(model, "lost-write",
                     "transaction %u was committed, and does not count: " SIGHTING_FORMAT, number,
                     SIGHTING_ARG(transaction->discarded));
    } else if (transaction->stage == TXN_IN_DOUBT && transaction->counted.witness != NULL &&
               !transaction->has_stray[true] &&
               !transaction_blame_stray(model, transaction, false) &&
               !transaction_blame_stray(model, transaction, true)) {
        TXN_FAIL(model, "torn-transaction",
                 "transaction %u counts in " SIGHTING_FORMAT ", but not in " SIGHTING_FORMAT,
                 number, SIGHTING_ARG(transaction->counted), SIGHTING_ARG(transaction->discarded));
    }
}

void txn_model_on_commit_sent(struct txn_model *model, uint32_t number) {
    struct transaction *transaction = txn_model_get(model, number);
    transaction->stage = TXN_IN_DOUBT;
    FOR_EACH (grant, model->grants)
        transaction->is_fenced |=
            grant->id == transaction->identity.id && grant->epoch > transaction->identity.epoch;
}

void txn_model_on_end(struct txn_model *model, uint32_t number, bool committed) {
    struct transaction *transaction = txn_model_get(model, number);
    transaction->stage = committed ? TXN_COMMITTED : TXN_FAILED;
    if (transaction->unacked_count == 0) transaction->ended = ++model->clock;
    model->committed_count += committed;
    if (committed && transaction->is_fenced)
        TXN_FAIL(model, "unfenced-zombie",
                 "transaction %u was committed after its producer was fenced", number);
    transaction_judge(model, number);
}

void txn_model_on_failure(struct txn_model *model, uint32_t number) {
    txn_model_get(model, number)->stage = TXN_FAILED;
    transaction_judge(model, number);
}

void txn_model_on_sighting(struct txn_model *model, uint32_t number, bool counts,
                           struct sighting sighting) {
    struct transaction *transaction = txn_model_get(model, number);
    struct sighting *first = counts ? &transaction->counted : &transaction->discarded;
    if (first->witness != NULL) return;
    *first = sighting;
    transaction_judge(model, number);
}

/* Polls */

static void poll_check_position(struct txn_model *model, const struct poll *poll,
                                const struct model_batch *batch) {
    const char *violation = NULL;
    if (batch->offset + batch->record_count <= poll->position) {
        violation = poll->has_moved ? "int-nonmonotonic-poll" : "nonmonotonic-poll";
    } else if (batch->offset > poll->position && !poll->partition->is_compacted) {
        violation = poll->has_moved ? "int-poll-skip" : "poll-skip";
    }
    if (violation != NULL)
        verdict_fail(model->base->verdict, violation,
                     "%s: %s was at offset %" PRId64 ", and got the batch at %" PRId64,
                     poll->partition->name, poll->witness, poll->position, batch->offset);
}

void txn_model_on_poll(struct txn_model *model, struct poll *poll, uint32_t batch, bool delivers) {
    struct model_batch *met = model_batch_of(model->base, batch);
    poll_check_position(model, poll, met);
    bool had_moved = poll->has_moved;
    poll->position = met->offset + met->record_count;
    poll->has_moved = true;
    if (met->transaction == 0) return;

    if (!delivers && met->was_delivered)
        TXN_FAIL(model, had_moved ? "int-poll-skip" : "poll-skip",
                 "%s: %s was told to skip batch %u at offset %" PRId64 ", which has been read",
                 poll->partition->name, poll->witness, batch, met->offset);
    met->was_delivered |= delivers;
    met->was_skipped |= !delivers;
    txn_model_on_sighting(model, met->transaction, delivers,
                          (struct sighting){poll->witness, poll->partition->name, met->offset});
}

void txn_model_on_bounds(struct txn_model *model, const struct poll *poll, int64_t stable_offset,
                         int64_t high_watermark) {
    markers_on_stable(model->base, poll->partition, stable_offset);
    if (stable_offset > high_watermark || (poll->has_moved && poll->position > stable_offset))
        verdict_fail(model->base->verdict, "uncommitted-read",
                     "%s: %s has read up to offset %" PRId64 ", with the last stable offset at "
                     "%" PRId64 " and the high watermark at %" PRId64,
                     poll->partition->name, poll->witness, poll->position, stable_offset,
                     high_watermark);
}

void txn_model_find_unseen(const struct txn_model *model, const struct model_partition *partition,
                           struct verdict *verdict) {
    if (!model_keeps_all(partition) || txn_model_is_excused(model)) return;
    for (uint32_t number = 1; number <= model->base->batches.count; number++) {
        const struct model_batch *batch = model_batch_of(model->base, number);
        if (batch->partition == partition && batch->transaction != 0 && batch->sent &&
            !batch->was_delivered && !batch->was_skipped &&
            txn_model_get(model, batch->transaction)->stage == TXN_COMMITTED)
            verdict_fail(verdict, "unseen", "%s: nobody has read batch %u of transaction %u",
                         partition->name, number, batch->transaction);
    }
}

/* The audit */

/* A stray changes which marker a batch gets. It never sets a reader against that marker. */
static void audit_marker(struct txn_model *model, uint32_t number) {
    const struct model_batch *batch = model_batch_of(model->base, number);
    const struct model_batch *marker = markers_find(model->base, batch);
    if (marker == NULL) return;
    txn_model_on_sighting(
        model, batch->transaction, marker->commits,
        (struct sighting){"the marker on disk", batch->partition->name, batch->offset});
    if (marker->commits ? batch->was_skipped : batch->was_delivered)
        TXN_FAIL(model, marker->commits ? "lost-write" : "G1a",
                 "%s: a reader %s batch %u at offset %" PRId64 ", against its marker at %" PRId64,
                 batch->partition->name, marker->commits ? "skipped" : "got", number, batch->offset,
                 marker->offset);
}

/* `latest` has the last stored batch of each process in each partition. */
static void audit_order(struct txn_model *model, struct map *latest, uint32_t number) {
    struct model_batch *batch = model_batch_of(model->base, number);
    uint32_t key[] = {txn_model_get(model, batch->transaction)->process,
                      (uint32_t)(batch->partition - model->base->partitions)};
    const struct model_batch *before = map_put(latest, BYTES_OF(key), batch);
    if (before == NULL || before->offset < batch->offset) return;
    TXN_FAIL(model,
             before->transaction == batch->transaction ? "int-nonmonotonic-send"
                                                       : "nonmonotonic-send",
             "%s: batch %u is at offset %" PRId64 ", and its producer's one before at %" PRId64,
             batch->partition->name, number, batch->offset, before->offset);
}

void txn_model_audit(struct txn_model *model) {
    if (txn_model_is_excused(model)) return;
    struct model *base = model->base;
    struct map latest = {.env = base->env};
    for (uint32_t number = 1; number <= base->batches.count; number++) {
        const struct model_batch *batch = model_batch_of(base, number);
        if (batch->transaction == 0 || batch->offset == NO_OFFSET) continue;
        audit_order(model, &latest, number);
        audit_marker(model, number);
    }
    map_free(&latest);
    for (size_t i = 0; i < base->partition_count; i++)
        if (base->partitions[i].has_transactions) markers_audit(base, &base->partitions[i]);
}
