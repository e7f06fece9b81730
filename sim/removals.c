#include "sim/removals.h"

#include "base/arena.h"
#include "sim/markers.h"

/* A replica is looked at only now and then, so this much more time may pass before the next look.
 */
enum { LAG_MARGIN_MS = 1000 };

void removals_on_commit(struct model *model, struct model_partition *partition,
                        int64_t end_offset) {
    if (!partition->is_compacted) return;
    for (int64_t offset = partition->committed_end; offset < end_offset; offset++)
        model_slot(model, partition, offset)->committed_ms = env_wall_ms(model->env);
}

static struct model_key slot_key(const struct model *model, const struct model_slot *slot) {
    return model_key_of(model_batch_of(model, slot->batch), slot->batch, slot->record);
}

/* Whether the slot has a record that sets its key: no marker, and in no transaction that is aborted
 * or open. */
static bool slot_counts(const struct model *model, const struct model_slot *slot) {
    return slot->batch != 0 && markers_let_through(model, model_batch_of(model, slot->batch));
}

/* A segment ages by the records that are left in it, and those may be older than the ones that the
 * cleaner took: far older, if their transaction was held up. */
static bool may_be_cleaned(const struct model *model, const struct model_partition *partition,
                           int64_t offset) {
    const struct model_slot *slots = partition->history.items;
    if (!partition->is_compacted) return false;
    if (!slot_counts(model, &slots[offset])) return true;
    struct model_key key = slot_key(model, &slots[offset]);
    for (size_t later = (size_t)offset + 1; later < partition->history.count; later++)
        if (slots[later].batch != 0 && !model_batch_of(model, slots[later].batch)->is_marker &&
            slot_key(model, &slots[later]).number == key.number)
            return true;
    return key.is_tombstone && partition->has_transactions;
}

static bool may_delete(struct model *model, struct model_partition *partition,
                       const struct model_batch *batch, int64_t offset) {
    const struct topic_config *config = partition->config;
    if (offset < partition->deletion_asked) return true;
    if ((config->cleanup_policy & CLEANUP_DELETE) == 0) return false;
    if (may_be_cleaned(model, partition, offset)) return true;
    if (config->retention_ms >= 0 &&
        env_wall_ms(model->env) + model->clock_spread_ms - batch->timestamp > config->retention_ms)
        return true;
    /* Markers take room too, and may go before anybody has seen them. */
    return config->retention_bytes >= 0 &&
           (partition->size_max >= config->retention_bytes || partition->has_transactions);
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

void removals_on_inspected(struct model *model, struct model_partition *partition,
                           int64_t end_offset) {
    if (!partition->is_compacted || !partition->has_transactions ||
        end_offset >= partition->committed_end)
        return;
    int64_t lag_ms =
        env_wall_ms(model->env) - model_slot(model, partition, end_offset)->committed_ms;
    lag_ms += model->clock_spread_ms;
    partition->has_blind_spot |= lag_ms + LAG_MARGIN_MS >= partition->config->delete_retention_ms;
}

/* When the record was committed, and the marker of its transaction too. */
static int64_t slot_decided_ms(const struct model *model, const struct model_slot *slot) {
    const struct model_batch *marker = markers_find(model, model_batch_of(model, slot->batch));
    return (marker != NULL ? &marker->partition->history.items[marker->offset] : slot)
        ->committed_ms;
}

/* `last` has the offset of each key's last record on the replica. */
static void check_last_values(struct model *model, const struct model_partition *partition,
                              const int64_t *last, int64_t start_offset, const char *witness) {
    for (int64_t offset = start_offset; offset < partition->committed_end; offset++) {
        const struct model_slot *slot = &partition->history.items[offset];
        if (!slot_counts(model, slot)) continue;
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

/* `is_present` is by offset. */
static void note_records(struct model *model, const struct batch *batch, bool *is_present) {
    struct bytes records;
    if (batch_decompress(batch, &model->codecs.scratch, &records) != STATUS_OK) return;
    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record);) is_present[record.offset] = true;
}

/* A replica that has a transaction's record and not its marker would give it the next one's. */
static void check_marker(struct model *model, const struct model_partition *partition,
                         const bool *is_present, int64_t offset, int64_t end_offset,
                         const char *witness) {
    const struct model_batch *marker =
        markers_find(model, model_batch_of(model, partition->history.items[offset].batch));
    if (marker != NULL && marker->offset < end_offset && !is_present[marker->offset])
        verdict_fail(model->verdict, "removed-early",
                     "%s: %s has the record at offset %" PRId64 ", but not its marker at %" PRId64,
                     partition->name, witness, offset, marker->offset);
}

static void check_present(struct model *model, const struct model_partition *partition,
                          const bool *is_present, struct range offsets, const char *witness) {
    int64_t last[KEYS_MAX], end_offset = offsets.high + 1;
    for (size_t i = 0; i < KEYS_MAX; i++) last[i] = NO_OFFSET;
    for (int64_t offset = offsets.low; offset < end_offset; offset++) {
        if (!is_present[offset]) continue;
        const struct model_slot *slot = &partition->history.items[offset];
        check_marker(model, partition, is_present, offset, end_offset, witness);
        if (slot_counts(model, slot)) last[slot_key(model, slot).number] = offset;
    }
    if (end_offset >= partition->committed_end)
        check_last_values(model, partition, last, offsets.low, witness);
}

bool removals_are_overdue(struct model *model, struct bytes log, int64_t start_offset) {
    int64_t due_ms = env_wall_ms(model->env) - model->clock_spread_ms;
    for (struct batch batch; batch_next(&log, &batch) == STATUS_OK;) {
        struct bytes records;
        if (!batch_has_delete_horizon(&batch) || batch.base_timestamp >= due_ms ||
            batch.base_offset < start_offset ||
            batch_decompress(&batch, &model->codecs.scratch, &records) != STATUS_OK)
            continue;
        struct record_cursor cursor = record_cursor_make(&batch, records);
        for (struct record record; record_next(&cursor, &record);)
            if (record.value.data == NULL) return true;
    }
    return false;
}

void removals_read_replica(struct model *model, struct model_partition *partition, struct bytes log,
                           int64_t start_offset, int64_t end_offset, const char *witness) {
    struct arena arena = {.env = model->env};
    bool *is_present = arena_allocate(&arena, (size_t)end_offset + 1), is_whole = true;
    int64_t offset = start_offset;
    for (struct batch batch; offset < end_offset && batch_next(&log, &batch) == STATUS_OK;) {
        if (batch.last_offset < start_offset) continue;
        is_whole =
            batch.last_offset < end_offset && model_on_read(model, partition, &batch, witness) != 0;
        if (!is_whole) break;
        removals_on_gap(model, partition, offset, batch.base_offset);
        note_records(model, &batch, is_present);
        offset = batch.last_offset + 1;
    }
    markers_resolve(model, partition, offset);
    if (is_whole && !partition->excused && !partition->has_blind_spot &&
        !verdict_is_bad(model->verdict))
        check_present(model, partition, is_present, (struct range){start_offset, end_offset - 1},
                      witness);
    arena_free(&arena);
}

/* What is wrong with its having been missed, or NULL. `next` is the key's next record, if any. */
static const char *removal_problem(const struct model *model, const struct topic_config *config,
                                   const struct model_slot *slot, const struct model_slot *next) {
    const struct model_batch *batch = model_batch_of(model, slot->batch);
    int64_t missed_ms = slot->missed_ms + model->clock_spread_ms;
    bool is_old = missed_ms - slot->committed_ms >= config->delete_retention_ms;
    if (missed_ms - batch->timestamp < config->min_compaction_lag_ms)
        return "it was younger than min.compaction.lag.ms";
    if (batch->is_marker) return is_old ? NULL : "it was a marker younger than delete.retention.ms";
    if (batch->transaction != 0 &&
        (batch->marker == 0 || slot_decided_ms(model, slot) > slot->missed_ms))
        return "its transaction was open";
    if (!slot_counts(model, slot)) return NULL;
    if (next != NULL && slot_decided_ms(model, next) <= slot->missed_ms) return NULL;
    if (!slot_key(model, slot).is_tombstone) return "no later record of its key was committed";
    return is_old ? NULL : "it was a tombstone younger than delete.retention.ms";
}

void removals_audit(struct model *model, const struct model_partition *partition) {
    if (!partition->is_compacted || partition->excused || partition->has_blind_spot) return;
    const struct model_slot *next[KEYS_MAX] = {0};
    for (int64_t offset = partition->committed_end; offset-- > 0;) {
        const struct model_slot *slot = &partition->history.items[offset];
        /* Only a duplicate can go unseen, and it could have displaced any record before it. */
        if (slot->batch == 0 && partition->may_shrink) return;
        if (partition->has_transactions && offset < partition->highest_start) return;
        /* A batch that its producer gave up on is aborted, and may go at once. */
        if (slot->batch == 0 && partition->has_transactions) continue;
        if (slot->batch == 0) {
            verdict_fail(model->verdict, "offset-gap",
                         "%s: no producer was told of offset %" PRId64 ", and no log has it",
                         partition->name, offset);
            return;
        }
        uint16_t key =
            model_batch_of(model, slot->batch)->is_marker ? 0 : slot_key(model, slot).number;
        const char *problem = slot->missed_ms != 0
                                  ? removal_problem(model, partition->config, slot, next[key])
                                  : NULL;
        if (problem != NULL)
            verdict_fail(model->verdict, "removed-early",
                         "%s offset %" PRId64 " (batch %u) was gone %" PRId64
                         " ms after its commit, when %s",
                         partition->name, offset, slot->batch, slot->missed_ms - slot->committed_ms,
                         problem);
        if (slot_counts(model, slot)) next[key] = slot;
    }
}
