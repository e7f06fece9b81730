#include "coordinator/group/records.h"

enum { EXPIRING_OFFSET_VERSION = 1 };

static const struct format {
    const struct schema *key, *value;
    int16_t version;
} formats[] = {
    [RECORD_LEGACY_OFFSET] = {&offset_commit_key_schema, &offset_commit_value_schema, 0},
    [RECORD_OFFSET] = {&offset_commit_key_schema, &offset_commit_value_schema, 4},
    [RECORD_CLASSIC_GROUP] = {&group_metadata_key_schema, &group_metadata_value_schema, 3},
    [RECORD_GROUP_EPOCH] = {&consumer_group_metadata_key_schema,
                            &consumer_group_metadata_value_schema},
    [RECORD_LEGACY_TOPICS] = {&consumer_group_metadata_key_schema},
    [RECORD_MEMBER] = {&consumer_group_member_metadata_key_schema,
                       &consumer_group_member_metadata_value_schema},
    [RECORD_TARGET_EPOCH] = {&consumer_group_target_assignment_metadata_key_schema,
                             &consumer_group_target_assignment_metadata_value_schema},
    [RECORD_TARGET] = {&consumer_group_target_assignment_member_key_schema,
                       &consumer_group_target_assignment_member_value_schema},
    [RECORD_ASSIGNMENT] = {&consumer_group_current_member_assignment_key_schema,
                           &consumer_group_current_member_assignment_value_schema},
    [RECORD_PATTERN] = {&consumer_group_regular_expression_key_schema,
                        &consumer_group_regular_expression_value_schema},
};

/* Every key is a group, then perhaps a name, then perhaps a partition. So each key's struct is a
 * prefix of the offset's, which can stand in for them all. */
static_assert(offsetof(struct consumer_group_member_metadata_key, member_id) ==
                  offsetof(struct offset_commit_key, topic),
              "a key's name is its second field");

void group_record_schemas(int16_t type, const struct schema **key, const struct schema **value) {
    if (type < 0 || (size_t)type >= COUNT_OF(formats)) return;
    *key = formats[type].key;
    *value = formats[type].value;
}

void group_key_encode(const struct group_key *key, struct writer *writer) {
    struct offset_commit_key fields = {key->group_id, key->name, key->partition};
    write_int16(writer, (int16_t)key->type);
    message_encode(formats[key->type].key, 0, &fields, writer);
}

void group_value_encode(enum group_record_type type, const void *value, struct writer *writer) {
    int16_t version = formats[type].version;
    if (type == RECORD_OFFSET &&
        ((const struct offset_commit_value *)value)->expire_timestamp != -1)
        version = EXPIRING_OFFSET_VERSION;
    write_int16(writer, version);
    message_encode(formats[type].value, version, value, writer);
}

enum status group_key_decode(struct bytes encoded, struct group_key *key) {
    struct reader reader = reader_make(encoded);
    int16_t type = read_int16(&reader);
    if (reader.failed) return STATUS_MALFORMED;
    if (type < 0 || (size_t)type >= COUNT_OF(formats) || formats[type].key == NULL)
        return STATUS_UNSUPPORTED;

    struct offset_commit_key fields = {0};
    enum status status = message_decode(formats[type].key, 0, &reader, NULL, &fields);
    *key = (struct group_key){(enum group_record_type)type, fields.group, fields.topic,
                              fields.partition};
    return status;
}

enum status group_value_decode(enum group_record_type type, struct bytes encoded,
                               struct arena *arena, void *value) {
    if (formats[type].value == NULL) return STATUS_OK;
    struct reader reader = reader_make(encoded);
    int16_t version = read_int16(&reader);
    if (reader.failed) return STATUS_MALFORMED;
    return message_decode(formats[type].value, version, &reader, arena, value);
}
