/* builder.h: appends one batch to a writer, record by record.
 *     struct batch_fields fields = batch_fields_default();
 *     fields.base_offset = offset;
 *     batch_builder_begin(&builder, &writer, fields);
 *     batch_builder_add(&builder, now_ms, key, value);
 *     batch_builder_finish(&builder);
 * Nothing else may be written between the beginning and the finish. */
#pragma once

#include "base/writer.h"
#include "record/batch.h"

struct batch_fields {
    int64_t base_offset;
    int32_t leader_epoch;
    int16_t attributes; /* BATCH_CONTROL, BATCH_TRANSACTIONAL; no codec. */
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t base_sequence;
};

/* Plain data at offset 0, from no producer and in no epoch. */
static inline struct batch_fields batch_fields_default(void) {
    return (struct batch_fields){.leader_epoch = -1,
                                 .producer_id = NO_PRODUCER_ID,
                                 .producer_epoch = NO_PRODUCER_EPOCH,
                                 .base_sequence = NO_SEQUENCE};
}

struct batch_builder {
    struct writer *writer;
    size_t start; /* Of the batch, in the writer. */
    int32_t record_count;
    int64_t base_timestamp, max_timestamp;
};

void batch_builder_begin(struct batch_builder *builder, struct writer *writer,
                         struct batch_fields fields);
/* `key` and `value` may be null, and must not point into the writer. */
void batch_builder_add(struct batch_builder *builder, int64_t timestamp, struct bytes key,
                       struct bytes value);
/* A record of a control batch, whose key is a version and `type`. */
void batch_builder_add_control(struct batch_builder *builder, int64_t timestamp, int16_t type,
                               struct bytes value);

/* So far, header included. */
static inline size_t batch_builder_size(const struct batch_builder *builder) {
    return builder->writer->size - builder->start;
}

/* After at least one record. The result's bytes last until the writer next grows. */
struct batch batch_builder_finish(struct batch_builder *builder);
struct batch batch_builder_finish_compressed(struct batch_builder *builder, enum codec codec,
                                             struct io_scratch *scratch);

/* The type in the key of a control record. False if the key is malformed. */
bool record_control_type(const struct record *record, int16_t *type);
