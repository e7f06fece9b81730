#include "sim/message_text.h"

#include "protocol/errors.h"
#include "record/batch.h"

enum { STRING_SHOWN_MAX = 200 };

struct speller {
    struct writer *out;
    int16_t version;
    const struct message_style *style;
    size_t partition_count, wanted_count; /* So far. */
};

/* The values of a field: one, unless it is an array. All generated arrays have one shape. */
struct values {
    const uint8_t *first;
    size_t count, size;
};

static struct values field_values(const struct field *field, const void *owner) {
    struct values values = {(const uint8_t *)owner + field->offset, 1, field_value_size(field)};
    if (!field->is_array) return values;
    struct int8_array array;
    memcpy(&array, values.first, sizeof array);
    return (struct values){(const uint8_t *)array.items, array.count, values.size};
}

static bool field_is_error(const struct field *field) {
    return field->type == FIELD_INT16 && strstr(field->name, "error_code") != NULL;
}

bool message_has_error(const struct schema *schema, const void *message, int16_t code) {
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        struct values values = field_values(field, message);
        for (size_t n = 0; n < values.count; n++) {
            const void *value = values.first + n * values.size;
            if (field->type == FIELD_STRUCT
                    ? message_has_error(field->schema, value, code)
                    : field_is_error(field) && *(const int16_t *)value == code)
                return true;
        }
    }
    return false;
}

static bool field_is_called(const struct field *field, const char *const *names) {
    for (; *names != NULL && !field->is_array; names++)
        if (strcmp(field->name, *names) == 0) return true;
    return false;
}

static bool field_is_partition(const struct field *field) {
    static const char *const names[] = {"partition", "partition_index", "partition_id", "index",
                                        NULL};
    return field->type == FIELD_INT32 && field_is_called(field, names);
}

/* Empty if the field names none. */
static struct bytes field_topic(const struct speller *speller, const struct field *field,
                                const void *value) {
    static const char *const names[] = {"name", "topic", "topic_name", "topic_id", NULL};
    if (!field_is_called(field, names)) return (struct bytes){0};
    if (field->type == FIELD_STRING) return *(const struct bytes *)value;
    if (field->type != FIELD_UUID) return (struct bytes){0};
    const struct message_style *style = speller->style;
    return bytes_of_string(style->topic_name(style->context, *(const struct uuid *)value));
}

static bool field_says_nothing(const struct field *field, const struct schema *schema,
                               const uint8_t *owner) {
    struct values values = field_values(field, owner);
    if (field->is_array) return values.count == 0;
    if (field->type == FIELD_STRING || field->type == FIELD_BYTES || field->type == FIELD_RECORDS)
        return ((const struct bytes *)(const void *)values.first)->size == 0;
    const uint8_t *fallback = (const uint8_t *)schema->defaults + field->offset;
    return memcmp(values.first, fallback, values.size) == 0;
}

static void spell_string(struct writer *out, struct bytes text) {
    for (size_t i = 0; i < MIN(text.size, STRING_SHOWN_MAX); i++) {
        uint8_t character = text.data[i];
        bool is_plain = character >= ' ' && character <= '~' && character != '"';
        write_text(out, is_plain ? "%c" : "\\x%02x", character);
    }
    if (text.size > STRING_SHOWN_MAX) write_text(out, "...");
}

static void spell_records(struct writer *out, struct bytes records) {
    struct batch first = {0}, last = {0};
    size_t count = 0;
    struct bytes rest = records;
    for (struct batch batch; batch_next(&rest, &batch) == STATUS_OK; last = batch)
        if (count++ == 0) first = batch;
    write_text(out, "(%zu bytes, %zu batch%s", records.size, count, count == 1 ? "" : "es");
    if (count > 0)
        write_text(out, ", offsets %" PRId64 "..%" PRId64, first.base_offset, last.last_offset);
    if (count > 0 && last.leader_epoch >= 0) write_text(out, ", epoch %d", last.leader_epoch);
    if (count == 1 && first.producer_id >= 0)
        write_text(out, ", producer %" PRId64 "/%d/%d", first.producer_id, first.producer_epoch,
                   first.base_sequence);
    write_text(out, ")");
}

static void spell_uuid(const struct speller *speller, struct uuid id) {
    const char *name = speller->style->topic_name(speller->style->context, id);
    write_text(speller->out, "%s", name != NULL ? name : uuid_format(id).text);
}

static void spell_struct(struct speller *speller, const struct schema *schema, const uint8_t *owner,
                         struct bytes topic);

static void spell_value(struct speller *speller, const struct field *field, const void *value,
                        struct bytes topic) {
    struct writer *out = speller->out;
    switch (field->type) {
    case FIELD_BOOL: write_text(out, *(const bool *)value ? "true" : "false"); break;
    case FIELD_INT8: write_text(out, "%d", *(const int8_t *)value); break;
    case FIELD_INT16:
        if (field_is_error(field)) {
            write_text(out, "%s", kafka_error_name(*(const int16_t *)value));
        } else {
            write_text(out, "%d", *(const int16_t *)value);
        }
        break;
    case FIELD_INT32: write_text(out, "%d", *(const int32_t *)value); break;
    case FIELD_INT64: write_text(out, "%" PRId64, *(const int64_t *)value); break;
    case FIELD_UUID: spell_uuid(speller, *(const struct uuid *)value); break;
    case FIELD_STRING:
        write_int8(out, '"');
        spell_string(out, *(const struct bytes *)value);
        write_int8(out, '"');
        break;
    case FIELD_BYTES: write_text(out, "(%zu bytes)", ((const struct bytes *)value)->size); break;
    case FIELD_RECORDS: spell_records(out, ((const struct records *)value)->bytes); break;
    case FIELD_STRUCT: spell_struct(speller, field->schema, value, topic); break;
    }
}

static void spell_field(struct speller *speller, const struct field *field, const uint8_t *owner,
                        struct bytes topic) {
    struct writer *out = speller->out;
    struct values values = field_values(field, owner);
    write_text(out, "%s=%s", field->name, field->is_array ? "[" : "");
    for (size_t i = 0, start = out->size; i < values.count; i++) {
        struct speller before = *speller;
        size_t mark = out->size;
        if (mark > start) write_int8(out, ' ');
        spell_value(speller, field, values.first + i * values.size, topic);
        bool is_unwanted = speller->partition_count > before.partition_count &&
                           speller->wanted_count == before.wanted_count;
        if (is_unwanted) out->size = mark;
    }
    if (field->is_array) write_int8(out, ']');
}

static void spell_partition(struct speller *speller, struct bytes topic, int32_t index) {
    struct writer *out = speller->out;
    size_t start = out->size;
    spell_string(out, topic);
    write_text(out, "-%d", index);
    const char *wanted = speller->style->partition;
    speller->partition_count++;
    speller->wanted_count +=
        wanted == NULL || bytes_equal_string(bytes_skip(writer_bytes(out), start), wanted);
}

/* `topic` is what the structs around this one have named. */
static void spell_struct(struct speller *speller, const struct schema *schema, const uint8_t *owner,
                         struct bytes topic) {
    const struct field *label = NULL, *end = schema->fields + schema->field_count;
    for (const struct field *field = schema->fields; field != end; field++) {
        struct bytes named = field_topic(speller, field, owner + field->offset);
        if (named.size > 0) topic = named;
        if (topic.size > 0 && field_is_partition(field)) label = field;
    }
    if (label != NULL)
        spell_partition(speller, topic, *(const int32_t *)(const void *)(owner + label->offset));

    write_int8(speller->out, '{');
    size_t start = speller->out->size;
    for (const struct field *field = schema->fields; field != end; field++) {
        if (field == label || !field_has_version(field, speller->version) ||
            field_says_nothing(field, schema, owner))
            continue;
        if (speller->out->size > start) write_int8(speller->out, ' ');
        spell_field(speller, field, owner, topic);
    }
    write_int8(speller->out, '}');
}

bool message_write_text(struct writer *writer, const struct schema *schema, int16_t version,
                        const void *message, const struct message_style *style) {
    struct speller speller = {writer, version, style};
    spell_struct(&speller, schema, message, (struct bytes){0});
    return style->partition == NULL || speller.wanted_count > 0;
}
