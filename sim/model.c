#include "sim/model.h"

#include <stdio.h>

#include "sim/markers.h"
#include "sim/removals.h"

enum {
    VALUE_HEADER_SIZE = 5, /* The batch's number and the record's. */
    TOMBSTONE_ONE_IN = 6,
    OFFSET_MAX = 1 << 27, /* Far above what any run can write. */
};

void model_init(struct model *model, struct env *env, struct verdict *verdict) {
    memset(model, 0, sizeof *model);
    model->env = env;
    model->verdict = verdict;
    model->codecs = env_scratch_make(env);
    model->producer_ids.env = model->keyed_batches.env = env;
}

void model_free(struct model *model) {
    for (size_t i = 0; i < model->partition_count; i++) {
        ARRAY_FREE(model->env, model->partitions[i].history);
        ARRAY_FREE(model->env, model->partitions[i].lookups);
        ARRAY_FREE(model->env, model->partitions[i].passed);
    }
    ARRAY_FREE(model->env, model->batches);
    map_free(&model->producer_ids);
    MAP_FOR_EACH (uint32_t, number, &model->keyed_batches) memory_free(model->env, number);
    map_free(&model->keyed_batches);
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

struct model_batch *model_batch_of(const struct model *model, uint32_t number) {
    assert(number >= 1 && number <= model->batches.count);
    return &model->batches.items[number - 1];
}

/* Out of order within a batch, as a lookup by time must be ready for. */
static int64_t record_timestamp(const struct model_batch *batch, int32_t record) {
    return batch->timestamp != NO_TIMESTAMP ? batch->timestamp + record * 7 % 10 : NO_TIMESTAMP;
}

static struct bytes record_value(uint32_t number, int32_t record, size_t size, uint8_t *room) {
    assert(size >= VALUE_HEADER_SIZE);
    store_u32(room, number);
    room[4] = (uint8_t)record;
    memset(room + VALUE_HEADER_SIZE, (uint8_t)(number * 31 + 1), size - VALUE_HEADER_SIZE);
    return bytes_make(room, size);
}

struct model_key model_key_of(const struct model_batch *batch, uint32_t number, int32_t record) {
    uint64_t mixed = ((uint64_t)number * RECORDS_MAX + (uint64_t)record) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 32;
    return (struct model_key){(uint16_t)(mixed % batch->key_count),
                              mixed / batch->key_count % TOMBSTONE_ONE_IN == 0};
}

struct contents {
    struct bytes key, value;
    uint8_t key_room[sizeof(uint32_t)], value_room[VALUE_SIZE_MAX];
};

static void contents_fill(struct contents *contents, const struct model_batch *batch,
                          uint32_t number, int32_t record) {
    contents->key = (struct bytes){0};
    contents->value = record_value(number, record, batch->value_size, contents->value_room);
    if (batch->key_count == 0) return;
    struct model_key key = model_key_of(batch, number, record);
    /* In four bytes, keys 0 and 1 are also those of the two kinds of marker (KAFKA-14055). */
    store_u32(contents->key_room, key.number);
    contents->key = bytes_skip(BYTES_OF(contents->key_room),
                               batch->partition->has_transactions ? 0 : sizeof(uint16_t));
    if (key.is_tombstone) contents->value = (struct bytes){0};
}

/* Compaction may leave a batch no value to be known by, but it keeps the producer's fields. */
struct batch_name {
    int64_t producer_id;
    int32_t base_sequence;
    int16_t producer_epoch, partition;
};

static struct batch_name batch_name_of(const struct model *model,
                                       const struct model_partition *partition,
                                       const struct batch *batch) {
    return (struct batch_name){batch->producer_id, batch->base_sequence, batch->producer_epoch,
                               (int16_t)(partition - model->partitions)};
}

uint32_t model_add_batch(struct model *model, struct model_batch batch) {
    batch.offset = NO_OFFSET;
    if (batch.codec == CODEC_ZSTD && batch.partition->has_old_reader) batch.codec = CODEC_LZ4;
    *ARRAY_PUSH(model->env, model->batches) = batch;
    return (uint32_t)model->batches.count;
}

void model_send_batch(struct model *model, uint32_t number, struct batch_fields fields,
                      struct writer *writer) {
    struct model_batch *batch = model_batch_of(model, number);
    if (!batch->sent && batch->acks_all) batch->partition->writes_in_flight++;
    batch->sent = true;
    batch->producer_id = fields.producer_id;

    struct batch_builder builder;
    batch_builder_begin(&builder, writer, fields);
    for (int32_t i = 0; i < batch->record_count; i++) {
        struct contents contents;
        contents_fill(&contents, batch, number, i);
        batch_builder_add(&builder, record_timestamp(batch, i), contents.key, contents.value);
    }
    struct batch built =
        batch_builder_finish_compressed(&builder, batch->codec, &model->codecs.scratch);
    batch->size = (int64_t)built.size;
    batch->partition->size_max += batch->size;
    if (batch->key_count == 0) return;
    struct batch_name name = batch_name_of(model, batch->partition, &built);
    uint32_t *copy = MEMORY_NEW(model->env, uint32_t);
    *copy = number;
    memory_free(model->env, map_put(&model->keyed_batches, BYTES_OF(name), copy));
}

struct model_slot *model_slot(struct model *model, struct model_partition *partition,
                              int64_t offset) {
    while (partition->history.count <= (size_t)offset)
        *ARRAY_PUSH(model->env, partition->history) = (struct model_slot){0};
    return &partition->history.items[offset];
}

static void model_fill_slot(struct model *model, struct model_partition *partition, int64_t offset,
                            struct model_slot seen, const char *witness) {
    struct model_slot *slot = model_slot(model, partition, offset);
    /* Whatever was lost, one leader never gives an offset two values. */
    bool same_leader = seen.leader_epoch >= 0 && seen.leader_epoch == slot->leader_epoch;
    if (slot->batch != 0 && (slot->batch != seen.batch || slot->record != seen.record) &&
        (!partition->excused || same_leader)) {
        bool acked = model_batch_of(model, slot->batch)->acked && !same_leader;
        verdict_fail(model->verdict, acked ? "lost-write" : "inconsistent-offsets",
                     "%s offset %" PRId64 " was %s as batch %u, but %s has batch %u there",
                     partition->name, offset, acked ? "acknowledged" : "seen", slot->batch, witness,
                     seen.batch);
    }
    seen.committed_ms = slot->committed_ms;
    seen.missed_ms = slot->missed_ms;
    seen.stable_with = slot->stable_with;
    *slot = seen;
}

static void model_place(struct model *model, uint32_t number, int64_t offset, int32_t leader_epoch,
                        const char *witness) {
    struct model_batch *batch = model_batch_of(model, number);
    struct model_partition *partition = batch->partition;
    if (offset < 0 || offset > OFFSET_MAX) {
        verdict_fail(model->verdict, "corruption", "%s: %s has batch %u at offset %" PRId64,
                     partition->name, witness, number, offset);
        return;
    }
    /* A replica that begins again at its leader's start never learns of the batches below. */
    if (batch->idempotent && !partition->may_forget && batch->offset != NO_OFFSET &&
        batch->offset != offset && number >= partition->trusted_from)
        verdict_fail(model->verdict, "duplicate",
                     "%s: batch %u was seen at offset %" PRId64 ", and %s has it at %" PRId64,
                     partition->name, number, batch->offset, witness, offset);
    batch->offset = offset;
    for (int32_t i = 0; i < batch->record_count; i++)
        model_fill_slot(model, partition, offset + i, (struct model_slot){number, i, leader_epoch},
                        witness);
}

void model_on_ack(struct model *model, uint32_t number, int64_t offset) {
    struct model_batch *batch = model_batch_of(model, number);
    model->acked_count++;
    if (!batch->acks_all) return;
    if (offset != NO_OFFSET)
        model_place(model, number, offset, NO_LEADER_EPOCH, "an acknowledgement");
    batch->acked = true;
    batch->partition->writes_in_flight--;

    int64_t now_ms = env_wall_ms(model->env), *last_ms = &batch->partition->acked_ms;
    if (*last_ms != 0)
        model->longest_silence_ms = MAX(model->longest_silence_ms, now_ms - *last_ms);
    *last_ms = now_ms;
}

void model_on_expiry(struct model *model, uint32_t number) {
    const struct model_batch *batch = model_batch_of(model, number);
    batch->partition->writes_in_flight -= batch->sent;
}

/* The number that the batch goes by, or 0. */
static uint32_t model_number_of(const struct model *model, const struct model_partition *partition,
                                const struct batch *batch, struct bytes records) {
    struct batch_name name = batch_name_of(model, partition, batch);
    const uint32_t *keyed = map_get(&model->keyed_batches, BYTES_OF(name));
    if (keyed != NULL) return *keyed;
    struct record_cursor cursor = record_cursor_make(batch, records);
    struct record first;
    if (!record_next(&cursor, &first) || first.value.size < VALUE_HEADER_SIZE) return 0;
    uint32_t number = load_u32(first.value.data);
    return number <= model->batches.count ? number : 0;
}

static bool field_equals(struct bytes a, struct bytes b) {
    return (a.data == NULL) == (b.data == NULL) && bytes_equal(a, b);
}

/* The number of the batch that a producer sent with exactly these records, less any that have been
 * compacted away; or 0. */
static uint32_t model_identify(struct model *model, struct model_partition *partition,
                               const struct batch *batch) {
    if (batch_is_control(batch) && partition->has_transactions)
        return markers_identify(model, partition, batch);
    struct bytes records;
    if (!batch_crc_matches(batch) ||
        batch_decompress(batch, &model->codecs.scratch, &records) != STATUS_OK)
        return 0;
    uint32_t number = model_number_of(model, partition, batch, records);
    if (number == 0) return 0;
    const struct model_batch *sent = model_batch_of(model, number);
    if (batch->last_offset - batch->base_offset + 1 != sent->record_count ||
        batch_is_transactional(batch) != (sent->transaction != 0) || sent->is_marker ||
        (batch->record_count != sent->record_count && !partition->is_compacted))
        return 0;

    int64_t next = batch->base_offset;
    struct record_cursor cursor = record_cursor_make(batch, records);
    for (struct record record; record_next(&cursor, &record); next = record.offset + 1) {
        int32_t index = (int32_t)(record.offset - batch->base_offset);
        struct contents contents;
        contents_fill(&contents, sent, number, index);
        bool on_time =
            batch_has_log_append_time(batch) || record.timestamp == record_timestamp(sent, index);
        if (!on_time || record.offset < next || !field_equals(record.key, contents.key) ||
            !field_equals(record.value, contents.value))
            return 0;
        if (partition->is_compacted) removals_on_gap(model, partition, next, record.offset);
    }
    if (partition->is_compacted) removals_on_gap(model, partition, next, batch->last_offset + 1);
    return cursor.failed ? 0 : number;
}

uint32_t model_on_read(struct model *model, struct model_partition *partition,
                       const struct batch *batch, const char *witness) {
    uint32_t number = model_identify(model, partition, batch);
    if (number == 0 || model_batch_of(model, number)->partition != partition) {
        verdict_fail(model->verdict, "corruption",
                     "%s offset %" PRId64 ": %s has a batch that nobody sent to this partition",
                     partition->name, batch->base_offset, witness);
        return 0;
    }
    model_place(model, number, batch->base_offset, batch->leader_epoch, witness);
    return number;
}

void model_on_record(struct model *model, struct model_partition *partition,
                     const struct record *record, bool has_timestamp, const char *witness) {
    struct model_slot slot = {0};
    if (record->value.size >= VALUE_HEADER_SIZE) {
        slot = (struct model_slot){load_u32(record->value.data), record->value.data[4]};
    } else if (record->value.data == NULL && record->key.data != NULL) {
        /* A tombstone is known only by its place, and only once that has been seen. */
        if (partition->excused || record->offset >= (int64_t)partition->history.count) return;
        slot = partition->history.items[record->offset];
        if (slot.batch == 0) return;
    }
    const struct model_batch *sent = slot.batch >= 1 && slot.batch <= model->batches.count
                                         ? model_batch_of(model, slot.batch)
                                         : NULL;
    if (sent != NULL && sent->partition == partition && !sent->is_marker &&
        slot.record < sent->record_count) {
        struct contents contents;
        contents_fill(&contents, sent, slot.batch, slot.record);
        bool on_time = !has_timestamp || partition->config->log_append_time ||
                       record->timestamp == record_timestamp(sent, slot.record);
        if (on_time && field_equals(record->key, contents.key) &&
            field_equals(record->value, contents.value)) {
            model_place(model, slot.batch, record->offset - slot.record, NO_LEADER_EPOCH, witness);
            return;
        }
    }
    verdict_fail(model->verdict, "corruption",
                 "%s offset %" PRId64 ": %s has a record that nobody sent to this partition",
                 partition->name, record->offset, witness);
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
        if (model_keeps_all(partition) ? batch.base_offset != end : batch.base_offset < end)
            verdict_fail(model->verdict, "offset-gap",
                         "%s: the log on disk goes from offset %" PRId64 " to %" PRId64,
                         partition->name, end, batch.base_offset);
        /* A repair puts an empty batch in the place of damaged ones that have been deleted. */
        if (batch.record_count == 0 && batch.last_offset < partition->highest_start) continue;
        uint32_t number = model_on_read(model, partition, &batch, "the log on disk");
        if (number == 0) break;
        struct model_batch *sent = model_batch_of(model, number);
        if (sent->idempotent && sent->transaction == 0 && number < latest[sent->producer] &&
            !partition->excused && !partition->may_forget)
            verdict_fail(model->verdict, "reordered",
                         "%s offset %" PRId64 " holds batch %u, after its producer's batch %u",
                         partition->name, batch.base_offset, number, latest[sent->producer]);
        if (!sent->is_marker) latest[sent->producer] = number;
        sent->audited = true;
    }
    return MAX(end, partition->highest_start);
}

/* Whether the record may have left the log. */
static bool may_be_gone(const struct model_partition *partition, int64_t offset) {
    if (model_keeps_all(partition) || offset < 0) return false;
    return offset < partition->highest_start || partition->history.items[offset].missed_ms != 0;
}

static void audit_lookup(struct model *model, const struct model_partition *partition,
                         const struct model_lookup *lookup) {
    int64_t end = (int64_t)partition->history.count, offset = 0, timestamp = NO_TIMESTAMP;
    for (; offset < end; offset++) {
        const struct model_slot *slot = &partition->history.items[offset];
        bool is_answer = lookup->found && offset == lookup->offset && slot->batch != 0;
        /* A marker, or a batch that was given up, can come and go without being seen. */
        if (lookup->found && offset == lookup->offset && slot->batch == 0 &&
            partition->has_transactions)
            return;
        if (may_be_gone(partition, offset) && !is_answer) continue;
        timestamp = record_timestamp(model_batch_of(model, slot->batch), slot->record);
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

static void audit_passed(struct model *model, const struct model_partition *partition,
                         int64_t offset) {
    if (offset >= (int64_t)partition->history.count || may_be_gone(partition, offset)) return;
    uint32_t number = partition->history.items[offset].batch;
    if (number != 0 && !model_batch_of(model, number)->is_marker)
        verdict_fail(model->verdict, "offset-gap",
                     "%s offset %" PRId64 " holds batch %u, which an old consumer was not given",
                     partition->name, offset, number);
}

void model_audit(struct model *model, struct model_partition *partition, struct bytes log) {
    int64_t end = audit_batches(model, partition, log);
    markers_resolve(model, partition, end);
    for (size_t number = 1; number <= model->batches.count; number++) {
        const struct model_batch *batch = model_batch_of(model, (uint32_t)number);
        if (batch->partition != partition || !batch->acked || batch->audited ||
            may_be_gone(partition, batch->offset))
            continue;
        model->lost_count++;
        if (number >= partition->trusted_from)
            verdict_fail(model->verdict, "lost-write",
                         "%s: batch %zu was acknowledged at offset %" PRId64
                         ", and is not in the log on disk",
                         partition->name, number, batch->offset);
    }
    if (end < (int64_t)partition->history.count)
        model_on_truncation(model, partition, (int64_t)partition->history.count, "a client");
    if (partition->excused || verdict_is_bad(model->verdict)) return;
    removals_audit(model, partition);
    FOR_EACH (offset, partition->passed) audit_passed(model, partition, *offset);
    FOR_EACH (lookup, partition->lookups) audit_lookup(model, partition, lookup);
}
