#include "sim/removals.h"

/* A replica is looked at only now and then, and may have been behind for this much longer. */
enum { LAG_MARGIN_MS = 2000 };

void removals_on_commit(struct model *model, struct model_partition *partition,
                        int64_t end_offset) {
    if (!partition->is_compacted) return;
    for (int64_t offset = partition->committed_end; offset < end_offset; offset++)
        model_slot(model, partition, offset)->committed_ms = env_wall_ms(model->env);
}

static bool may_delete(struct model *model, struct model_partition *partition,
                       const struct model_batch *batch, int64_t offset) {
    const struct topic_config *config = partition->config;
    if (offset < partition->deletion_asked) return true;
    if ((config->cleanup_policy & CLEANUP_DELETE) == 0) return false;
    if (config->retention_ms >= 0 &&
        env_wall_ms(model->env) + model->clock_spread_ms - batch->timestamp > config->retention_ms)
        return true;
    return config->retention_bytes >= 0 && partition->size_max >= config->retention_bytes;
}

void removals_on_start(struct model *model, struct model_partition *partition, int64_t offset,
                       const char *witness) {
    if (offset > partition->committed_end && !partition->excused)
        verdict_fail(model->verdict, "removed-early",
                     "%s is committed up to offset %" PRId64 ", but %s starts at %" PRId64,
                     partition->name, partition->committed_end, witness, offset);
    for (; partition->highest_start < offset; partition->highest_start++) {
        const struct model_slot *slot = model_slot(model, partition, partition->highest_start);
        if (slot->batch == 0 || partition->excused) continue;
        const struct model_batch *batch = model_batch_of(model, slot->batch);
        if (slot->record == batch->record_count - 1) partition->size_max -= batch->size;
        if (!may_delete(model, partition, batch, partition->highest_start))
            verdict_fail(model->verdict, "removed-early",
                         "%s: %s starts at offset %" PRId64 ", but neither retention nor a client "
                         "has given up offset %" PRId64,
                         partition->name, witness, offset, partition->highest_start);
    }
}

void removals_on_gap(struct model *model, struct model_partition *partition, int64_t offset,
                     int64_t end_offset) {
    for (; offset < MIN(end_offset, partition->committed_end); offset++) {
        struct model_slot *slot = &partition->history.items[offset];
        if (slot->missed_ms == 0) slot->missed_ms = env_wall_ms(model->env);
    }
}

void removals_on_end(struct model *model, struct model_partition *partition, int64_t end_offset) {
    if (!partition->is_compacted || end_offset >= partition->committed_end) return;
    int64_t lag_ms =
        env_wall_ms(model->env) - model_slot(model, partition, end_offset)->committed_ms;
    lag_ms += model->clock_spread_ms;
    partition->is_outrun |= lag_ms + LAG_MARGIN_MS >= partition->config->delete_retention_ms;
}

static struct model_key slot_key(const struct model *model, const struct model_slot *slot) {
    return model_key_of(model_batch_of(model, slot->batch), slot->batch, slot->record);
}

/* `last` has the offset of each key's last record on the replica. */
static void check_last_values(struct model *model, const struct model_partition *partition,
                              const int64_t *last, int64_t start_offset, const char *witness) {
    for (int64_t offset = start_offset; offset < partition->committed_end; offset++) {
        const struct model_slot *slot = &partition->history.items[offset];
        if (slot->batch == 0) continue;
        struct model_key key = slot_key(model, slot);
        if (last[key.number] == NO_OFFSET || last[key.number] >= offset) continue;
        verdict_fail(model->verdict, "stale-value",
                     "%s: the last record of key %d on %s is at offset %" PRId64
                     ", but %s at %" PRId64,
                     partition->name, key.number, witness, last[key.number],
                     key.is_tombstone ? "it was deleted" : "there was another", offset);
        return;
    }
}

static void note_keys(struct model *model, const struct batch *batch, int64_t *last) {
    struct bytes records;
    if (batch_decompress(batch, &model->codecs.scratch, &records) != STATUS_OK) return;
    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record);)
        last[load_u16(record.key.data)] = record.offset;
}

void removals_read_replica(struct model *model, struct model_partition *partition, struct bytes log,
                           int64_t start_offset, int64_t end_offset, const char *witness) {
    int64_t last[KEYS_MAX], offset = start_offset;
    for (size_t i = 0; i < KEYS_MAX; i++) last[i] = NO_OFFSET;
    for (struct batch batch; offset < end_offset && batch_next(&log, &batch) == STATUS_OK;) {
        if (batch.last_offset < start_offset) continue;
        if (batch.last_offset >= end_offset ||
            model_on_read(model, partition, &batch, witness) == 0)
            return;
        removals_on_gap(model, partition, offset, batch.base_offset);
        note_keys(model, &batch, last);
        offset = batch.last_offset + 1;
    }
    for (size_t i = 0; i < KEYS_MAX; i++)
        if (last[i] < start_offset) last[i] = NO_OFFSET;
    if (end_offset >= partition->committed_end && !partition->excused && !partition->is_outrun)
        check_last_values(model, partition, last, start_offset, witness);
}

/* What is wrong with its having been missed, or NULL. `next` is the key's next record, if any. */
static const char *removal_problem(const struct model *model, const struct topic_config *config,
                                   const struct model_slot *slot, const struct model_slot *next) {
    int64_t missed_ms = slot->missed_ms + model->clock_spread_ms;
    if (missed_ms - model_batch_of(model, slot->batch)->timestamp < config->min_compaction_lag_ms)
        return "it was younger than min.compaction.lag.ms";
    if (next != NULL && next->committed_ms <= slot->missed_ms) return NULL;
    if (!slot_key(model, slot).is_tombstone) return "no later record of its key was committed";
    if (missed_ms - slot->committed_ms >= config->delete_retention_ms) return NULL;
    return "it was a tombstone younger than delete.retention.ms";
}

void removals_audit(struct model *model, const struct model_partition *partition) {
    if (!partition->is_compacted || partition->excused) return;
    const struct model_slot *next[KEYS_MAX] = {0};
    for (int64_t offset = partition->committed_end; offset-- > 0;) {
        const struct model_slot *slot = &partition->history.items[offset];
        /* Only a duplicate can go unseen, and it could have displaced any record before it. */
        if (slot->batch == 0 && partition->may_shrink) return;
        if (slot->batch == 0) {
            verdict_fail(model->verdict, "offset-gap",
                         "%s: no producer was told of offset %" PRId64 ", and no log has it",
                         partition->name, offset);
            return;
        }
        uint16_t key = slot_key(model, slot).number;
        const char *problem = slot->missed_ms != 0
                                  ? removal_problem(model, partition->config, slot, next[key])
                                  : NULL;
        if (problem != NULL)
            verdict_fail(model->verdict, "removed-early",
                         "%s offset %" PRId64 " (batch %u, key %d) was gone %" PRId64
                         " ms after its commit, when %s",
                         partition->name, offset, slot->batch, key,
                         slot->missed_ms - slot->committed_ms, problem);
        next[key] = slot;
    }
}
