#include "record/txn_marker.h"

#include "record/builder.h"

enum { CONTROL_ABORT = 0, CONTROL_COMMIT = 1, VALUE_VERSION = 0, VALUE_SIZE = 6 };

/* Ours have under 90 bytes. This leaves room for later versions. */
enum { MARKER_SIZE_MAX = KIB };

struct batch txn_marker_build(struct writer *writer, struct txn_marker marker, int64_t timestamp) {
    struct batch_fields fields = batch_fields_default();
    fields.attributes = BATCH_CONTROL | BATCH_TRANSACTIONAL;
    fields.producer_id = marker.producer_id;
    fields.producer_epoch = marker.producer_epoch;
    uint8_t value[VALUE_SIZE];
    store_u16(value, VALUE_VERSION);
    store_u32(value + sizeof(int16_t), (uint32_t)marker.coordinator_epoch);

    struct batch_builder builder;
    batch_builder_begin(&builder, writer, fields);
    batch_builder_add_control(&builder, timestamp, marker.commits ? CONTROL_COMMIT : CONTROL_ABORT,
                              BYTES_OF(value));
    return batch_builder_finish(&builder);
}

bool txn_marker_parse(const struct batch *batch, struct txn_marker *marker) {
    if (!batch_is_control(batch) || !batch_is_transactional(batch) || batch->producer_id < 0 ||
        batch_codec(batch) != CODEC_NONE || batch->record_count != 1 ||
        batch->size > MARKER_SIZE_MAX)
        return false;
    struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
    struct record record;
    int16_t type;
    if (!record_next(&cursor, &record) || !record_control_type(&record, &type) ||
        (type != CONTROL_ABORT && type != CONTROL_COMMIT))
        return false;

    struct reader value = reader_make(record.value);
    int16_t version = read_int16(&value);
    *marker = (struct txn_marker){.producer_id = batch->producer_id,
                                  .producer_epoch = batch->producer_epoch,
                                  .coordinator_epoch = read_int32(&value),
                                  .commits = type == CONTROL_COMMIT};
    return !value.failed && version >= 0 && !record_next(&cursor, &record) && !cursor.failed;
}
