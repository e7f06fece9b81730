#include "metadata/record.h"

#include "protocol/messages/all.h"

enum { FRAME_VERSION = 1 };

void metadata_record_encode(const struct schema *schema, const void *body, struct writer *writer) {
    write_uvarint(writer, FRAME_VERSION);
    write_uvarint(writer, (uint64_t)schema->type_id);
    write_uvarint(writer, (uint64_t)schema->version_max);
    message_encode(schema, schema->version_max, body, writer);
}

enum status metadata_record_decode(struct bytes value, struct arena *arena,
                                   struct metadata_record *record) {
    struct reader reader = reader_make(value);
    uint32_t frame_version = read_uvarint(&reader);
    uint32_t type_id = read_uvarint(&reader);
    uint32_t version = read_uvarint(&reader);
    if (reader.failed || frame_version != FRAME_VERSION) return STATUS_MALFORMED;

    const struct schema *schema = metadata_record_schema_find(type_id);
    if (schema == NULL || !schema_has_version(schema, version)) return STATUS_UNSUPPORTED;
    *record = (struct metadata_record){schema, arena_allocate(arena, schema->size)};
    enum status status = message_decode(schema, (int16_t)version, &reader, arena, record->body);
    return status == STATUS_OK && reader.remaining == 0 ? STATUS_OK : STATUS_MALFORMED;
}
