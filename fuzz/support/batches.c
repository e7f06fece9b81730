#include "fuzz/support/batches.h"

enum { RECOMPRESSED_SIZE_MAX = 256 * KIB };

struct bytes batch_sample(struct workshop *workshop, struct batch_fields fields, enum codec codec) {
    static const char *const keys[SAMPLE_RECORD_COUNT] = {"key", NULL, ""};
    static const char *const values[SAMPLE_RECORD_COUNT] = {"again and again and again", "", NULL};
    struct writer writer = {.env = workshop->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, fields);
    for (int i = 0; i < SAMPLE_RECORD_COUNT; i++)
        batch_builder_add(&builder, SAMPLE_TIMESTAMP + fields.base_sequence + i,
                          bytes_of_string(keys[i]), bytes_of_string(values[i]));
    batch_builder_finish_compressed(&builder, codec, &workshop->scratch.scratch);
    return workshop_take(workshop, &writer);
}

struct batch_fields batch_fields_idempotent(int32_t base_sequence) {
    return (struct batch_fields){
        .leader_epoch = -1, .producer_id = 7, .base_sequence = base_sequence};
}

static void mutate_header(struct workshop *workshop, uint8_t *header) {
    static const struct {
        uint8_t at, size;
    } fields[] = {
        {0, 8},
        {BATCH_LEADER_EPOCH_AT, 4},
        {BATCH_ATTRIBUTES_AT, 2},
        {BATCH_LAST_OFFSET_DELTA_AT, 4},
        {BATCH_BASE_TIMESTAMP_AT, 8},
        {BATCH_MAX_TIMESTAMP_AT, 8},
        {BATCH_PRODUCER_ID_AT, 8},
        {BATCH_PRODUCER_EPOCH_AT, 2},
        {BATCH_BASE_SEQUENCE_AT, 4},
        {BATCH_RECORD_COUNT_AT, 4},
    };
    size_t i = pick(workshop, COUNT_OF(fields));
    mutate_number_at(workshop, header + fields[i].at, fields[i].size);
}

/* Writes the records again with one value changed, and so with the right lengths. */
static struct bytes mutate_one_value(struct workshop *workshop, const struct batch *batch,
                                     struct bytes records, mutate_fn *mutate_value) {
    struct writer writer = {.env = workshop->env};
    struct batch_builder builder;
    batch_builder_begin(&builder, &writer, batch_fields_default());
    struct record_cursor cursor = record_cursor_make(batch, records);
    size_t chosen = pick(workshop, (size_t)batch->record_count), index = 0;
    for (struct record record; record_next(&cursor, &record); index++) {
        if (index == chosen)
            record.value =
                (batch_is_control(batch) ? mutate_raw : mutate_value)(workshop, record.value);
        batch_builder_add(&builder, (int64_t)index, record.key, record.value);
    }
    return bytes_skip(workshop_take(workshop, &writer), BATCH_HEADER_SIZE);
}

/* May change the codec in `header`. */
static struct bytes mutate_payload(struct workshop *workshop, const struct batch *batch,
                                   uint8_t *header, mutate_fn *mutate_value) {
    struct io_scratch *scratch = &workshop->scratch.scratch;
    struct bytes records;
    if (one_in(workshop, 3) || batch_decompress(batch, scratch, &records) != STATUS_OK ||
        records.size > RECOMPRESSED_SIZE_MAX)
        return mutate_raw(workshop, batch_payload(batch));

    records = one_in(workshop, 3) ? mutate_raw(workshop, records)
                                  : mutate_one_value(workshop, batch, records, mutate_value);
    enum codec codec = batch_codec(batch);
    if (one_in(workshop, 10)) codec = (enum codec)pick(workshop, CODEC_COUNT);
    store_u16(header + BATCH_ATTRIBUTES_AT,
              (uint16_t)((batch->attributes & ~BATCH_CODEC_MASK) | (int)codec));
    return codec_compress(codec, records, scratch);
}

static struct bytes mutate_batch(struct workshop *workshop, const struct batch *batch,
                                 mutate_fn *mutate_value) {
    struct writer writer = {.env = workshop->env};
    write_bytes(&writer, bytes_make(batch->bytes.data, BATCH_HEADER_SIZE));
    if (one_in(workshop, 2)) {
        mutate_header(workshop, writer.data);
        write_bytes(&writer, batch_payload(batch));
    } else {
        write_bytes(&writer, mutate_payload(workshop, batch, writer.data, mutate_value));
    }
    store_u32(writer.data + BATCH_LENGTH_AT, (uint32_t)(writer.size - BATCH_PREFIX_SIZE));
    batch_seal(writer.data, writer.size);
    return workshop_take(workshop, &writer);
}

struct bytes mutate_batches(struct workshop *workshop, struct bytes input,
                            mutate_fn *mutate_value) {
    struct batch chosen = {0}, batch;
    struct bytes rest = input;
    for (size_t seen = 1; batch_next(&rest, &batch) == STATUS_OK; seen++)
        if (one_in(workshop, seen)) chosen = batch;

    if (chosen.size == 0 || one_in(workshop, 12)) return mutate_raw(workshop, input);
    if (one_in(workshop, 20)) return bytes_make(input.data, pick(workshop, input.size));
    return workshop_replace(workshop, input, chosen.bytes,
                            mutate_batch(workshop, &chosen, mutate_value));
}
