#include "sim/pipeline_model.h"

#include "sim/markers.h"

void pipeline_model_free(struct pipeline_model *model) {
    for (int32_t i = 0; i < model->partition_count; i++) {
        ARRAY_FREE(model->transactions->base->env, model->partitions[i].steps);
        ARRAY_FREE(model->transactions->base->env, model->partitions[i].forgiven);
    }
}

uint32_t pipeline_model_add_step(struct pipeline_model *model, int32_t partition,
                                 struct step step) {
    *ARRAY_PUSH(model->transactions->base->env, model->partitions[partition].steps) = step;
    return (uint32_t)model->partitions[partition].steps.count;
}

struct step *pipeline_model_step(const struct pipeline_model *model, int32_t partition,
                                 int64_t number) {
    const struct pipeline_history *history = &model->partitions[partition];
    if (number < 1 || number > (int64_t)history->steps.count) return NULL;
    return &history->steps.items[number - 1];
}

static void pipeline_forgive(struct pipeline_model *model, int32_t partition, int64_t from,
                             int64_t to) {
    *ARRAY_PUSH(model->transactions->base->env, model->partitions[partition].forgiven) =
        (struct range){from, to - 1};
}

/* Whether a late copy of the step's commit could have joined a later transaction. */
static bool step_may_be_adopted(const struct txn_model *transactions, const struct step *step) {
    const struct transaction *own = txn_model_get(transactions, step->transaction);
    if (!step->has_stray || !own->is_old_flow) return false;
    for (uint32_t later = step->transaction + 1; later <= transactions->transactions.count; later++)
        if (txn_identity_equal(txn_model_get(transactions, later)->identity, own->identity))
            return true;
    return false;
}

void pipeline_model_on_read(struct pipeline_model *model, int32_t partition, int64_t number,
                            int64_t offset, struct span span) {
    struct txn_model *transactions = model->transactions;
    const struct step *read = pipeline_model_step(model, partition, number);
    struct sighting sighting = {"the group's offset", model->inputs[partition].name, offset};
    if (read != NULL ? offset != read->to || read->sent == 0
                     : number != NO_COMMIT || offset != NO_OFFSET) {
        verdict_fail(transactions->base->verdict, "wrong-commit",
                     "%s: nobody sent offset %" PRId64 " as step %" PRId64, sighting.place, offset,
                     number);
        return;
    }

    bool is_adopted = read != NULL && step_may_be_adopted(transactions, read);
    if (is_adopted && txn_model_get(transactions, read->transaction)->stage == TXN_FAILED) {
        pipeline_forgive(model, partition, read->from, read->to);
    } else if (read != NULL) {
        txn_model_on_sighting(transactions, read->transaction, true, sighting);
    }

    /* A stable offset leaves nothing pending, so whatever was stored after it has been aborted. */
    FOR_EACH (later, model->partitions[partition].steps) {
        if (later->stored == 0 || later->stored > span.sent ||
            (read != NULL && (read->stored == 0 ? later <= read : later->sent < read->stored)))
            continue;
        if (span.is_current && !is_adopted) {
            sighting.offset = later->to;
            txn_model_on_sighting(transactions, later->transaction, false, sighting);
        } else if (txn_model_get(transactions, later->transaction)->stage != TXN_FAILED) {
            pipeline_forgive(model, partition, offset, later->to);
        }
    }
}

static bool input_is_forgiven(const struct pipeline_model *model, int32_t partition,
                              int64_t offset) {
    const struct pipeline_history *history = &model->partitions[partition];
    FOR_EACH (range, history->forgiven)
        if (offset >= range->low && offset <= range->high) return true;
    FOR_EACH (step, history->steps) {
        const bool *has_stray = txn_model_get(model->transactions, step->transaction)->has_stray;
        if (offset >= step->from && offset < step->to && (has_stray[false] || has_stray[true]))
            return true;
    }
    return false;
}

static void audit_input(struct pipeline_model *model, int32_t partition, int64_t offset) {
    const struct model *base = model->transactions->base;
    uint32_t outputs[2] = {0};
    size_t count = 0;
    FOR_EACH (step, model->partitions[partition].steps)
        if (offset >= step->from && offset < step->to && step->output != 0 && count < 2 &&
            markers_let_through(base, model_batch_of(base, step->output)))
            outputs[count++] = step->output;
    if (count == 1 || input_is_forgiven(model, partition, offset)) return;

    const char *name = model->inputs[partition].name;
    if (count == 0) {
        TXN_FAIL(model->transactions, "unprocessed",
                 "%s offset %" PRId64 " has no committed output", name, offset);
    } else {
        TXN_FAIL(model->transactions, "processed-twice",
                 "%s offset %" PRId64 " has two committed outputs, batch %u and batch %u", name,
                 offset, outputs[0], outputs[1]);
    }
}

static void audit_partition(struct pipeline_model *model, int32_t partition) {
    const struct model *base = model->transactions->base;
    const struct model_partition *input = &model->inputs[partition];
    for (size_t offset = 0; offset < input->history.count; offset++) {
        const struct model_slot *slot = &input->history.items[offset];
        if (slot->batch != 0 && slot->record == 0 &&
            markers_let_through(base, model_batch_of(base, slot->batch)))
            audit_input(model, partition, (int64_t)offset);
    }
}

void pipeline_model_audit(struct pipeline_model *model) {
    for (int32_t i = 0; i < model->partition_count; i++) audit_partition(model, i);
}
