#include "record/builder.h"

#include "record/compression.h"

enum { CONTROL_KEY_VERSION = 0, CONTROL_KEY_SIZE = 4 };

static size_t varlong_size(int64_t value) {
    uint64_t zigzag = (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
    size_t size = 1;
    for (; zigzag >= 0x80; zigzag >>= 7) size++;
    return size;
}

static int64_t field_length(struct bytes field) {
    return field.data != NULL ? (int64_t)field.size : -1;
}

static size_t field_size(struct bytes field) {
    return varlong_size(field_length(field)) + field.size;
}

static void write_field(struct writer *writer, struct bytes field) {
    write_varlong(writer, field_length(field));
    write_bytes(writer, field);
}

void batch_builder_begin(struct batch_builder *builder, struct writer *writer,
                         struct batch_fields fields) {
    assert((fields.attributes & BATCH_CODEC_MASK) == CODEC_NONE);
    *builder = (struct batch_builder){
        .writer = writer, .start = writer->size, .max_timestamp = NO_TIMESTAMP};

    uint8_t *header = writer_extend(writer, BATCH_HEADER_SIZE);
    memset(header, 0, BATCH_HEADER_SIZE);
    batch_stamp(header, fields.base_offset, fields.leader_epoch);
    header[BATCH_MAGIC_AT] = BATCH_MAGIC;
    store_u16(header + BATCH_ATTRIBUTES_AT, (uint16_t)fields.attributes);
    store_u64(header + BATCH_PRODUCER_ID_AT, (uint64_t)fields.producer_id);
    store_u16(header + BATCH_PRODUCER_EPOCH_AT, (uint16_t)fields.producer_epoch);
    store_u32(header + BATCH_BASE_SEQUENCE_AT, (uint32_t)fields.base_sequence);
}

void batch_builder_add(struct batch_builder *builder, int64_t timestamp, struct bytes key,
                       struct bytes value) {
    if (builder->record_count == 0) builder->base_timestamp = timestamp;
    builder->max_timestamp = MAX(builder->max_timestamp, timestamp);
    int64_t timestamp_delta = (int64_t)((uint64_t)timestamp - (uint64_t)builder->base_timestamp);
    int32_t offset_delta = builder->record_count++;
    size_t length = 1 + varlong_size(timestamp_delta) + varlong_size(offset_delta) +
                    field_size(key) + field_size(value) + 1;

    struct writer *writer = builder->writer;
    write_varlong(writer, (int64_t)length);
    write_int8(writer, 0); /* Attributes. */
    write_varlong(writer, timestamp_delta);
    write_varlong(writer, offset_delta);
    write_field(writer, key);
    write_field(writer, value);
    write_varlong(writer, 0); /* Headers. */
}

void batch_builder_add_control(struct batch_builder *builder, int64_t timestamp, int16_t type,
                               struct bytes value) {
    uint8_t key[CONTROL_KEY_SIZE];
    store_u16(key, CONTROL_KEY_VERSION);
    store_u16(key + 2, (uint16_t)type);
    batch_builder_add(builder, timestamp, BYTES_OF(key), value);
}

struct batch batch_builder_finish(struct batch_builder *builder) {
    assert(builder->record_count > 0);
    uint8_t *data = builder->writer->data + builder->start;
    size_t size = batch_builder_size(builder);
    store_u32(data + BATCH_LENGTH_AT, (uint32_t)(size - BATCH_PREFIX_SIZE));
    store_u32(data + BATCH_LAST_OFFSET_DELTA_AT, (uint32_t)(builder->record_count - 1));
    store_u64(data + BATCH_BASE_TIMESTAMP_AT, (uint64_t)builder->base_timestamp);
    store_u64(data + BATCH_MAX_TIMESTAMP_AT, (uint64_t)builder->max_timestamp);
    store_u32(data + BATCH_RECORD_COUNT_AT, (uint32_t)builder->record_count);
    batch_seal(data, size);

    struct batch batch;
    enum status status = batch_parse_header(bytes_make(data, size), &batch);
    assert(status == STATUS_OK);
    return batch;
}

struct batch batch_builder_finish_compressed(struct batch_builder *builder, enum codec codec,
                                             struct io_scratch *scratch) {
    if (codec == CODEC_NONE) return batch_builder_finish(builder);

    struct writer *writer = builder->writer;
    size_t records_at = builder->start + BATCH_HEADER_SIZE;
    struct bytes packed =
        codec_compress(codec, bytes_skip(writer_bytes(writer), records_at), scratch);
    writer->size = records_at;
    write_bytes(writer, packed);

    uint8_t *attributes = writer->data + builder->start + BATCH_ATTRIBUTES_AT;
    store_u16(attributes, (uint16_t)(load_u16(attributes) | codec));
    return batch_builder_finish(builder);
}

bool record_control_type(const struct record *record, int16_t *type) {
    struct reader reader = reader_make(record->key);
    int16_t version = read_int16(&reader);
    *type = read_int16(&reader);
    return !reader.failed && version >= 0;
}
