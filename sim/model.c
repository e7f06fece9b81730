#include "sim/model.h"

#include <stdio.h>

enum {
    VALUE_HEADER_SIZE = 5, /* The batch's number and the record's. */
    OFFSET_MAX = 1 << 27,  /* Far above what any run can write. */
};

void model_init(struct model *model, struct env *env, struct verdict *verdict) {
    memset(model, 0, sizeof *model);
    model->env = env;
    model->verdict = verdict;
    model->codecs = env_scratch_make(env);
    model->producer_ids.env = env;
}

void model_free(struct model *model) {
    for (size_t i = 0; i < model->partition_count; i++) {
        ARRAY_FREE(model->env, model->partitions[i].history);
        ARRAY_FREE(model->env, model->partitions[i].lookups);
    }
    ARRAY_FREE(model->env, model->batches);
    map_free(&model->producer_ids);
    env_scratch_free(&model->codecs);
}

struct model_partition *model_add_partition(struct model *model, const char *topic, int32_t index) {
    assert(model->partition_count < COUNT_OF(model->partitions));
    struct model_partition *partition = &model->partitions[model->partition_count++];
    partition->topic = topic;
    partition->index = index;
    snprintf(partition->name, sizeof partition->name, "%s-%d", topic, index);
    return partition;
}

static struct model_batch *batch_of(const struct model *model, uint32_t number) {
    assert(number >= 1 && number <= model->batches.count);
    return &model->batches.items[number - 1];
}

/* Out of order within a batch, as a lookup by time must be ready for. */
static int64_t record_timestamp(const struct model_batch *batch, int32_t record) {
    return batch->timestamp + record * 7 % 10;
}

static struct bytes record_value(uint32_t number, int32_t record, size_t size, uint8_t *room) {
    assert(size >= VALUE_HEADER_SIZE);
    store_u32(room, number);
    room[4] = (uint8_t)record;
    memset(room + VALUE_HEADER_SIZE, (uint8_t)(number * 31 + 1), size - VALUE_HEADER_SIZE);
    return bytes_make(room, size);
}

uint32_t model_add_batch(struct model *model, struct model_batch batch) {
    batch.offset = NO_OFFSET;
    *ARRAY_PUSH(model->env, model->batches) = batch;
    return (uint32_t)model->batches.count;
}

void model_send_batch(struct model *model, uint32_t number, struct batch_fields fields,
                      struct writer *writer) {
    struct model_batch *batch = batch_of(model, number);
    if (!batch->sent && batch->acks_all) batch->partition->writes_in_flight++;
    batch->sent = true;

    struct batch_builder builder;
    batch_builder_begin(&builder, writer, fields);
    for (int32_t i = 0; i < batch->record_count; i++) {
        uint8_t room[VALUE_SIZE_MAX];
        batch_builder_add(&builder, record_timestamp(batch, i), (struct bytes){0},
                          record_value(number, i, batch->value_size, room));
    }
    batch_builder_finish_compressed(&builder, batch->codec, &model->codecs.scratch);
}

static void model_fill_slot(struct model *model, struct model_partition *partition, int64_t offset,
                            struct model_slot seen, const char *witness) {
    while (partition->history.count <= (size_t)offset)
        *ARRAY_PUSH(model->env, partition->history) = (struct model_slot){0};
    struct model_slot *slot = &partition->history.items[offset];
    /* Whatever was lost, one leader never gives an offset two values. */
    bool same_leader = seen.leader_epoch >= 0 && seen.leader_epoch == slot->leader_epoch;
    if (slot->batch != 0 && (slot->batch != seen.batch || slot->record != seen.record) &&
        (!partition->excused || same_leader)) {
        bool acked = batch_of(model, slot->batch)->acked && !same_leader;
        verdict_fail(model->verdict, acked ? "lost-write" : "inconsistent-offsets",
                     "%s offset %" PRId64 " was %s as batch %u, but %s has batch %u there",
                     partition->name, offset, acked ? "acknowledged" : "seen", slot->batch, witness,
                     seen.batch);
    }
    *slot = seen;
}

static void model_place(struct model *model, uint32_t number, int64_t offset, int32_t leader_epoch,
                        const char *witness) {
    struct model_batch *batch = batch_of(model, number);
    struct model_partition *partition = batch->partition;
    if (offset < 0 || offset > OFFSET_MAX) {
        verdict_fail(model->verdict, "corruption", "%s: %s has batch %u at offset %" PRId64,
                     partition->name, witness, number, offset);
        return;
    }
    if (batch->idempotent && batch->offset != NO_OFFSET && batch->offset != offset &&
        number >= partition->trusted_from)
        verdict_fail(model->verdict, "duplicate",
                     "%s: batch %u was seen at offset %" PRId64 ", and %s has it at %" PRId64,
                     partition->name, number, batch->offset, witness, offset);
    batch->offset = offset;
    for (int32_t i = 0; i < batch->record_count; i++)
        model_fill_slot(model, partition, offset + i, (struct model_slot){number, i, leader_epoch},
                        witness);
}

void model_on_ack(struct model *model, uint32_t number, int64_t offset) {
    struct model_batch *batch = batch_of(model, number);
    model->acked_count++;
    if (!batch->acks_all) return;
    if (offset != NO_OFFSET)
        model_place(model, number, offset, NO_LEADER_EPOCH, "an acknowledgement");
    batch->acked = true;
    batch->partition->writes_in_flight--;
}

/* The number of the batch that a producer sent with exactly these records, or 0. */
static uint32_t model_identify(struct model *model, const struct batch *batch) {
    struct bytes records;
    if (!batch_crc_matches(batch) ||
        batch_decompress(batch, &model->codecs.scratch, &records) != STATUS_OK)
        return 0;

    uint32_t number = 0;
    int32_t count = 0;
    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record); count++) {
        if (record.value.size < VALUE_HEADER_SIZE) return 0;
        if (count == 0) number = load_u32(record.value.data);
        if (number < 1 || number > model->batches.count) return 0;
        const struct model_batch *sent = batch_of(model, number);
        uint8_t room[VALUE_SIZE_MAX];
        bool on_time =
            batch_has_log_append_time(batch) || record.timestamp == record_timestamp(sent, count);
        if (!on_time || record.offset != batch->base_offset + count ||
            !bytes_equal(record.value, record_value(number, count, sent->value_size, room)))
            return 0;
    }
    return !cursor.failed && count > 0 && count == batch_of(model, number)->record_count ? number
                                                                                         : 0;
}

uint32_t model_on_read(struct model *model, struct model_partition *partition,
                       const struct batch *batch, const char *witness) {
    uint32_t number = model_identify(model, batch);
    if (number == 0 || batch_of(model, number)->partition != partition) {
        verdict_fail(model->verdict, "corruption",
                     "%s offset %" PRId64 ": %s has a batch that nobody sent to this partition",
                     partition->name, batch->base_offset, witness);
        return 0;
    }
    model_place(model, number, batch->base_offset, batch->leader_epoch, witness);
    return number;
}

void model_on_truncation(struct model *model, const struct model_partition *partition,
                         int64_t read_end, const char *witness) {
    if (partition->excused) return;
    verdict_fail(model->verdict, "lost-write",
                 "%s: %s has seen offsets up to %" PRId64 ", and the log now ends before that",
                 partition->name, witness, read_end);
}

void model_on_latest(struct model *model, const struct model_partition *partition, int64_t earlier,
                     int64_t later) {
    if (later >= earlier || partition->excused) return;
    verdict_fail(model->verdict, "latest-went-back",
                 "%s: the latest offset was %" PRId64 " and is now %" PRId64, partition->name,
                 earlier, later);
}

void model_on_lookup(struct model *model, struct model_partition *partition,
                     struct model_lookup lookup) {
    *ARRAY_PUSH(model->env, partition->lookups) = lookup;
}

void model_on_producer_id(struct model *model, int64_t producer_id) {
    if (map_put(&model->producer_ids, BYTES_OF(producer_id), model) != NULL)
        verdict_fail(model->verdict, "reused-producer-id",
                     "producer id %" PRId64 " was handed out twice", producer_id);
}

/* Returns the offset at which the log ends. */
static int64_t audit_batches(struct model *model, struct model_partition *partition,
                             struct bytes log) {
    uint32_t latest[CLIENTS_MAX] = {0};
    int64_t end = 0;
    for (struct batch batch; batch_next(&log, &batch) == STATUS_OK; end = batch.last_offset + 1) {
        if (batch.base_offset != end)
            verdict_fail(model->verdict, "offset-gap",
                         "%s: the log on disk goes from offset %" PRId64 " to %" PRId64,
                         partition->name, end, batch.base_offset);
        uint32_t number = model_on_read(model, partition, &batch, "the log on disk");
        if (number == 0) break;
        struct model_batch *sent = batch_of(model, number);
        if (sent->idempotent && number < latest[sent->producer] && !partition->excused)
            verdict_fail(model->verdict, "reordered",
                         "%s offset %" PRId64 " holds batch %u, after its producer's batch %u",
                         partition->name, batch.base_offset, number, latest[sent->producer]);
        latest[sent->producer] = number;
        sent->audited = true;
    }
    return end;
}

static void audit_lookup(struct model *model, const struct model_partition *partition,
                         const struct model_lookup *lookup) {
    int64_t end = (int64_t)partition->history.count, offset = 0, timestamp = NO_TIMESTAMP;
    for (; offset < end; offset++) {
        const struct model_slot *slot = &partition->history.items[offset];
        timestamp = record_timestamp(batch_of(model, slot->batch), slot->record);
        if (timestamp >= lookup->timestamp) break;
    }
    if (lookup->found ? offset == lookup->offset && timestamp == lookup->found_timestamp
                      : offset >= lookup->offset)
        return;
    verdict_fail(model->verdict, "wrong-time-lookup",
                 "%s: the first record at or after time %" PRId64 " is at offset %" PRId64
                 ", but a broker found %s %" PRId64,
                 partition->name, lookup->timestamp, offset,
                 lookup->found ? "one at" : "none below", lookup->offset);
}

void model_audit(struct model *model, struct model_partition *partition, struct bytes log) {
    int64_t end = audit_batches(model, partition, log);
    for (size_t number = MAX(partition->trusted_from, 1); number <= model->batches.count;
         number++) {
        const struct model_batch *batch = batch_of(model, (uint32_t)number);
        if (batch->partition == partition && batch->acked && !batch->audited)
            verdict_fail(model->verdict, "lost-write",
                         "%s: batch %zu was acknowledged at offset %" PRId64
                         ", and is not in the log on disk",
                         partition->name, number, batch->offset);
    }
    if (end < (int64_t)partition->history.count)
        model_on_truncation(model, partition, (int64_t)partition->history.count, "a client");
    if (partition->excused || verdict_is_bad(model->verdict)) return;
    FOR_EACH (lookup, partition->lookups) audit_lookup(model, partition, lookup);
}
