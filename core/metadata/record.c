#include "metadata/record.h"

#include "metadata/features.h"
#include "protocol/messages/all.h"

enum { FRAME_VERSION = 1 };

static int version_at(int16_t level, const struct schema *schema) {
    switch (schema->type_id) {
    case REGISTER_BROKER_RECORD_TYPE_ID:
        return 1 + (level >= METADATA_MIGRATING_BROKERS) + (level >= METADATA_DIRECTORIES) +
               (level >= METADATA_CORDONS);
    case BROKER_REGISTRATION_CHANGE_RECORD_TYPE_ID:
        return 1 + (level >= METADATA_DIRECTORIES) + (level >= METADATA_CORDONS);
    case PARTITION_RECORD_TYPE_ID:
    case PARTITION_CHANGE_RECORD_TYPE_ID:
        return (level >= METADATA_DIRECTORIES) + (level >= METADATA_ELR);
    default: return 0;
    }
}

void metadata_record_encode_at(int16_t level, const struct schema *schema, const void *body,
                               struct writer *writer) {
    int16_t version = (int16_t)version_at(level, schema);
    write_uvarint(writer, FRAME_VERSION);
    write_uvarint(writer, (uint64_t)schema->type_id);
    write_uvarint(writer, (uint64_t)version);
    message_encode(schema, version, body, writer);
}

void metadata_record_encode(const struct schema *schema, const void *body, struct writer *writer) {
    metadata_record_encode_at(METADATA_DEFAULT, schema, body, writer);
}

enum status metadata_record_decode(struct bytes value, struct arena *arena,
                                   struct metadata_record *record) {
    struct reader reader = reader_make(value);
    uint32_t frame_version = read_uvarint(&reader);
    if (frame_version > FRAME_VERSION && !reader.failed) return STATUS_UNSUPPORTED;
    uint32_t type_id = read_uvarint(&reader);
    uint32_t version = read_uvarint(&reader);
    if (reader.failed || frame_version != FRAME_VERSION) return STATUS_MALFORMED;

    const struct schema *schema = metadata_record_schema_find(type_id);
    if (schema == NULL) return STATUS_NOT_FOUND;
    if (!schema_has_version(schema, version)) return STATUS_UNSUPPORTED;
    *record =
        (struct metadata_record){schema, arena_allocate(arena, schema->size), (int16_t)version,
                                 bytes_skip(value, value.size - reader.remaining)};
    enum status status = message_decode(schema, record->version, &reader, arena, record->body);
    return status == STATUS_OK && reader.remaining == 0 ? STATUS_OK : STATUS_MALFORMED;
}
