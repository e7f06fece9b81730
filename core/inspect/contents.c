#include "inspect/contents.h"

#include "coordinator/group/records.h"
#include "metadata/record.h"
#include "protocol/messages/all.h"
#include "record/builder.h"

enum contents contents_of(const char *partition) {
    static const char topics[][24] = {
        [CONTENTS_METADATA] = "__cluster_metadata-",
        [CONTENTS_OFFSETS] = "__consumer_offsets-",
        [CONTENTS_TRANSACTIONS] = "__transaction_state-",
    };
    for (enum contents each = CONTENTS_METADATA; each < COUNT_OF(topics); each++) {
        size_t size = strlen(topics[each]);
        if (strncmp(partition, topics[each], size) != 0) continue;
        const char *rest = partition + size + strspn(partition + size, "0123456789");
        if (*rest == '\0' || *rest == '/' || *rest == '.') return each;
    }
    return CONTENTS_DATA;
}

static bool part_decode(const struct schema *schema, int16_t version, struct reader *reader,
                        struct arena *arena, struct part *part) {
    if (reader->failed) return false;
    if (schema == NULL || !schema_has_version(schema, version)) return true;
    void *message = arena_allocate(arena, schema->size);
    if (message_decode(schema, version, reader, arena, message) != STATUS_OK) return false;
    *part = (struct part){schema, message};
    return true;
}

/* A key starts with its type, and a value with its version. */
static bool coordinator_decode(enum contents contents, const struct record *record,
                               struct arena *arena, struct meaning *meaning) {
    struct reader key = reader_make(record->key), value = reader_make(record->value);
    int16_t type = read_int16(&key);
    const struct schema *key_schema = NULL, *value_schema = NULL;
    if (contents == CONTENTS_OFFSETS) {
        group_record_schemas(type, &key_schema, &value_schema);
    } else if (type == 0) {
        key_schema = &transaction_log_key_schema;
        value_schema = &transaction_log_value_schema;
    }
    int16_t version = read_int16(&value);
    return part_decode(key_schema, 0, &key, arena, &meaning->key) &&
           (record->value.data == NULL ||
            part_decode(value_schema, version, &value, arena, &meaning->value));
}

/* The quorum's control records have their version as their first field. */
static bool control_decode(const struct record *record, struct arena *arena, struct part *part) {
    int16_t type;
    if (!record_control_type(record, &type) || record->value.size < sizeof(int16_t)) return false;
    struct reader value = reader_make(record->value);
    return part_decode(control_record_schema_find(type), (int16_t)load_u16(record->value.data),
                       &value, arena, part);
}

bool contents_decode(enum contents contents, const struct batch *batch, const struct record *record,
                     struct arena *arena, struct meaning *meaning) {
    *meaning = (struct meaning){0};
    if (batch_is_control(batch)) return control_decode(record, arena, &meaning->value);
    if (contents == CONTENTS_DATA) return true;
    if (contents != CONTENTS_METADATA) return coordinator_decode(contents, record, arena, meaning);

    struct metadata_record decoded;
    enum status status = metadata_record_decode(record->value, arena, &decoded);
    if (status == STATUS_OK) meaning->value = (struct part){decoded.schema, decoded.body};
    return status != STATUS_MALFORMED;
}
