#include "sim/isolation.h"

#include "record/txn_marker.h"
#include "sim/removals.h"

/* An entry of the list applies from its first offset to its producer's next abort marker. */
static bool filter_drops(const struct fetch_response_partition *answer, bool *is_over,
                         const struct batch *batch) {
    struct txn_marker marker;
    bool aborts = txn_marker_parse(batch, &marker) && !marker.commits, is_listed = false;
    for (size_t i = 0; i < answer->aborted_transactions.count; i++) {
        if (is_over[i] || answer->aborted_transactions.items[i].producer_id != batch->producer_id ||
            answer->aborted_transactions.items[i].first_offset > batch->last_offset)
            continue;
        is_listed = true;
        is_over[i] = aborts;
    }
    return batch_is_control(batch) || (is_listed && batch_is_transactional(batch));
}

void isolation_read(struct client *client, const struct fetch_response_partition *answer,
                    struct isolated_read *read) {
    struct model *model = &client->run->model;
    struct model_partition *partition = client->replica_sets[answer->partition_index].partition;
    struct poll poll = {partition, host_name(process_host(client->process)), read->position};
    struct arena arena = {.env = &client->env};
    bool *is_over = arena_allocate(&arena, answer->aborted_transactions.count + 1);

    struct bytes rest = answer->records.bytes;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK;) {
        if (partition->is_compacted)
            removals_on_gap(model, partition, poll.position, batch.base_offset);
        uint32_t number = model_on_read(model, partition, &batch, client->name.text);
        if (number == 0) break;
        bool delivers = !filter_drops(answer, is_over, &batch);
        CLIENT_TRACE(client, "%s batch %u: %s at offset %" PRId64, partition->name, number,
                     delivers ? "read" : "dropped", batch.base_offset);
        /* What the cleaner has emptied says nothing of its transaction. */
        if (batch.record_count > 0)
            txn_model_on_poll(&client->run->transactions, &poll, number, delivers);
        poll.position = batch.last_offset + 1;
        read->last_epoch = batch.leader_epoch;
        if (delivers) read->record_count += (size_t)batch.record_count;
    }
    txn_model_on_bounds(&client->run->transactions, &poll, answer->last_stable_offset,
                        answer->high_watermark);
    read->position = poll.position;
    arena_free(&arena);
}
