#include "raft/snapshot.h"

#include "protocol/messages/control_records.h"
#include "record/builder.h"

enum {
    SNAPSHOT_BATCH_SIZE = 256 * KIB, /* A batch ends with the record that takes it past this. */
    NAME_OFFSET_DIGITS = 20,
    NAME_EPOCH_DIGITS = 10,
};

struct path snapshot_path(const char *directory, struct log_end id) {
    return path_format("%s/%020" PRId64 "-%010" PRId32 ".checkpoint", directory, id.offset,
                       id.epoch);
}

bool snapshot_parse_name(const char *name, struct log_end *id) {
    const char *digits = "0123456789";
    if (strspn(name, digits) != NAME_OFFSET_DIGITS || name[NAME_OFFSET_DIGITS] != '-') return false;
    const char *rest = name + NAME_OFFSET_DIGITS + 1;
    if (strspn(rest, digits) != NAME_EPOCH_DIGITS) return false;
    if (strcmp(rest + NAME_EPOCH_DIGITS, ".checkpoint") != 0) return false;

    int64_t epoch;
    if (!bytes_parse_int64(bytes_make(rest, NAME_EPOCH_DIGITS), &epoch)) return false;
    id->epoch = (int32_t)epoch;
    return epoch <= INT32_MAX &&
           bytes_parse_int64(bytes_make(name, NAME_OFFSET_DIGITS), &id->offset);
}

/* Writing */

static void begin_batch(struct batch_builder *builder, struct writer *writer, int64_t offset,
                        int32_t epoch, int16_t attributes) {
    struct batch_fields fields = batch_fields_default();
    fields.base_offset = offset;
    fields.leader_epoch = epoch;
    fields.attributes = attributes;
    batch_builder_begin(builder, writer, fields);
}

static void add_control(struct batch_builder *builder, const struct schema *schema,
                        const void *message) {
    struct writer value = {.env = builder->writer->env};
    message_encode(schema, 0, message, &value);
    /* One for the whole batch, as in raft_append. */
    int64_t timestamp =
        builder->record_count > 0 ? builder->base_timestamp : env_wall_ms(value.env);
    batch_builder_add_control(builder, timestamp, schema->type_id, writer_bytes(&value));
    writer_free(&value);
}

int64_t control_batch_write(struct writer *writer, int64_t offset, int32_t epoch,
                            const struct schema *schema, const void *message,
                            const struct voters_record *voters) {
    struct batch_builder builder;
    begin_batch(&builder, writer, offset, epoch, BATCH_CONTROL);
    if (schema != NULL) add_control(&builder, schema, message);
    if (voters != NULL) {
        add_control(&builder, &kraft_version_record_schema,
                    &(struct kraft_version_record){.kraft_version = RAFT_VERSION_DYNAMIC});
        add_control(&builder, &voters_record_schema, voters);
    }
    return batch_builder_finish(&builder).last_offset + 1;
}

struct snapshot_sink {
    struct writer *contents;
    int32_t epoch;
    int64_t timestamp;
    int64_t next_offset;
    bool in_batch;
    struct batch_builder builder;
};

static void sink_end_batch(struct snapshot_sink *sink) {
    if (sink->in_batch) batch_builder_finish(&sink->builder);
    sink->in_batch = false;
}

static void sink_add(void *argument, struct bytes record) {
    struct snapshot_sink *sink = argument;
    if (!sink->in_batch)
        begin_batch(&sink->builder, sink->contents, sink->next_offset, sink->epoch, 0);
    sink->in_batch = true;
    batch_builder_add(&sink->builder, sink->timestamp, (struct bytes){0}, record);
    sink->next_offset++;
    if (batch_builder_size(&sink->builder) >= SNAPSHOT_BATCH_SIZE) sink_end_batch(sink);
}

void snapshot_build_with(struct writer *contents, const struct raft_listener *listener,
                         const struct voters_record *voters, int32_t epoch, int64_t timestamp) {
    struct snapshot_header_record header = snapshot_header_record_default();
    header.last_contained_log_timestamp = timestamp;
    int64_t offset =
        control_batch_write(contents, 0, epoch, &snapshot_header_record_schema, &header, NULL);
    if (voters != NULL) offset = control_batch_write(contents, offset, epoch, NULL, NULL, voters);

    struct snapshot_sink sink = {.contents = contents,
                                 .epoch = epoch,
                                 .timestamp = env_wall_ms(contents->env),
                                 .next_offset = offset};
    listener->snapshot_write(listener->context, sink_add, &sink);
    sink_end_batch(&sink);

    struct snapshot_footer_record footer = snapshot_footer_record_default();
    control_batch_write(contents, sink.next_offset, epoch, &snapshot_footer_record_schema, &footer,
                        NULL);
}

/* Reading */

static bool starts_with_control(const struct batch *batch, int16_t type, struct record *record) {
    if (!batch_is_control(batch)) return false;
    struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
    int16_t found;
    return record_next(&cursor, record) && record_control_type(record, &found) && found == type;
}

static bool batch_is_sound(const struct batch *batch) {
    if (!batch_crc_matches(batch) || batch_codec(batch) != CODEC_NONE) return false;
    struct record_cursor cursor = record_cursor_make(batch, batch_payload(batch));
    struct record record;
    while (record_next(&cursor, &record)) {
    }
    return !cursor.failed;
}

bool snapshot_read_timestamp(struct bytes contents, int64_t *timestamp) {
    struct batch batch;
    struct record record;
    if (batch_next(&contents, &batch) != STATUS_OK) return false;
    if (!starts_with_control(&batch, SNAPSHOT_HEADER_RECORD_TYPE_ID, &record)) return false;

    struct reader reader = reader_make(record.value);
    struct snapshot_header_record header;
    if (message_decode(&snapshot_header_record_schema, 0, &reader, NULL, &header) != STATUS_OK)
        return false;
    *timestamp = header.last_contained_log_timestamp;
    return true;
}

bool snapshot_is_sound(struct bytes contents) {
    int64_t timestamp;
    if (!snapshot_read_timestamp(contents, &timestamp)) return false;
    struct batch batch;
    struct record record;
    /* The CRC covers neither a batch's offset nor its epoch. */
    int32_t epoch = (int32_t)load_u32(contents.data + BATCH_LEADER_EPOCH_AT);
    for (int64_t offset = 0; batch_next(&contents, &batch) == STATUS_OK && batch_is_sound(&batch);
         offset = batch.last_offset + 1) {
        if (batch.base_offset != offset || batch.leader_epoch != epoch) return false;
        if (starts_with_control(&batch, SNAPSHOT_FOOTER_RECORD_TYPE_ID, &record))
            return contents.size == 0;
    }
    return false;
}

enum status snapshot_replay(struct bytes contents, const struct raft_listener *listener) {
    listener->snapshot_begin(listener->context);
    struct batch batch;
    while (batch_next(&contents, &batch) == STATUS_OK) {
        if (batch_is_control(&batch)) continue;
        struct record_cursor cursor = record_cursor_make(&batch, batch_payload(&batch));
        struct record record;
        while (record_next(&cursor, &record)) {
            enum status status = listener->snapshot_record(listener->context, record.value);
            if (status != STATUS_OK) return status;
        }
    }
    listener->snapshot_end(listener->context);
    return STATUS_OK;
}
