#include "sim/markers.h"

#include "record/txn_marker.h"
#include "sim/removals.h"

uint32_t markers_identify(struct model *model, struct model_partition *partition,
                          const struct batch *batch) {
    struct txn_marker marker = {0};
    bool is_emptied = batch->record_count == 0 && partition->is_compacted;
    if (!batch_crc_matches(batch) || batch->base_offset < 0 ||
        batch->last_offset != batch->base_offset ||
        (!is_emptied && !txn_marker_parse(batch, &marker)))
        return 0;
    if (is_emptied) removals_on_gap(model, partition, batch->base_offset, batch->base_offset + 1);

    uint32_t number = (size_t)batch->base_offset < partition->history.count
                          ? partition->history.items[batch->base_offset].batch
                          : 0;
    const struct model_batch *known = number != 0 ? model_batch_of(model, number) : NULL;
    if (known != NULL && known->is_marker && known->producer_id == batch->producer_id &&
        (is_emptied || known->commits == marker.commits))
        return number;
    return model_add_batch(model, (struct model_batch){.partition = partition,
                                                       .timestamp = batch->max_timestamp,
                                                       .record_count = 1,
                                                       .is_marker = true,
                                                       .commits = marker.commits,
                                                       .producer_id = batch->producer_id});
}

void markers_note(struct model *model, struct model_partition *partition, struct bytes log,
                  int64_t end_offset, const char *witness) {
    for (struct batch batch; batch_next(&log, &batch) == STATUS_OK;)
        if (batch_is_control(&batch) && batch.last_offset < end_offset)
            model_on_read(model, partition, &batch, witness);
}

void markers_resolve(struct model *model, struct model_partition *partition, int64_t end_offset) {
    if (!partition->has_transactions) return;
    struct map next_markers = {.env = model->env}; /* From a producer id to a slot. */
    /* Below a start offset, a marker may have gone before anybody saw it. */
    for (int64_t offset = MIN(end_offset, (int64_t)partition->history.count);
         offset-- > partition->highest_start;) {
        struct model_slot *slot = &partition->history.items[offset];
        if (slot->batch == 0) continue;
        struct model_batch *batch = model_batch_of(model, slot->batch);
        if (batch->is_marker) map_put(&next_markers, BYTES_OF(batch->producer_id), slot);
        if (batch->transaction == 0) continue;
        const struct model_slot *next = map_get(&next_markers, BYTES_OF(batch->producer_id));
        if (next != NULL) batch->marker = next->batch;
    }
    map_free(&next_markers);
}

const struct model_batch *markers_find(const struct model *model, const struct model_batch *batch) {
    return batch->marker != 0 ? model_batch_of(model, batch->marker) : NULL;
}

bool markers_let_through(const struct model *model, const struct model_batch *batch) {
    if (batch->transaction == 0) return !batch->is_marker;
    const struct model_batch *marker = markers_find(model, batch);
    return marker != NULL && marker->commits;
}

void markers_on_stable(struct model *model, struct model_partition *partition, int64_t offset) {
    if (!partition->has_transactions) return;
    for (; partition->stable_end < MIN(offset, partition->committed_end); partition->stable_end++)
        model_slot(model, partition, partition->stable_end)->stable_with = partition->committed_end;
}

void markers_audit(struct model *model, const struct model_partition *partition) {
    for (size_t offset = (size_t)partition->highest_start; offset < partition->history.count;
         offset++) {
        const struct model_slot *slot = &partition->history.items[offset];
        if (slot->batch == 0 || model_batch_of(model, slot->batch)->transaction == 0) continue;
        const struct model_batch *marker = markers_find(model, model_batch_of(model, slot->batch));
        if (marker == NULL) {
            verdict_fail(model->verdict, "hanging-transaction",
                         "%s: no marker follows batch %u, at offset %zu", partition->name,
                         slot->batch, offset);
        } else if (slot->stable_with != 0 && marker->offset >= slot->stable_with) {
            verdict_fail(model->verdict, "stable-too-early",
                         "%s: batch %u at offset %zu was called stable with the high watermark at "
                         "%" PRId64 ", but its marker is at %" PRId64,
                         partition->name, slot->batch, offset, slot->stable_with, marker->offset);
        }
    }
}
