#include "protocol/codec.h"

/* The shape of every generated array. It aliases them all, as only the type of `items` differs. */
struct __attribute__((may_alias)) any_array {
    ARRAY_FIELDS(uint8_t);
    bool is_null;
};

/* For the steps that would otherwise cost a call for every field. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

enum { NULL_LENGTH = -1 };

size_t field_value_size(const struct field *field) {
    static const uint8_t sizes[] = {
        [FIELD_BOOL] = sizeof(bool),
        [FIELD_INT8] = sizeof(int8_t),
        [FIELD_INT16] = sizeof(int16_t),
        [FIELD_INT32] = sizeof(int32_t),
        [FIELD_INT64] = sizeof(int64_t),
        [FIELD_UUID] = sizeof(struct uuid),
        [FIELD_STRING] = sizeof(struct bytes),
        [FIELD_BYTES] = sizeof(struct bytes),
        [FIELD_RECORDS] = sizeof(struct records),
    };
    return field->type == FIELD_STRUCT ? field->schema->size : sizes[field->type];
}

void *message_array_add(struct arena *arena, void *array, const struct schema *element) {
    struct any_array *any = array;
    any->items = arena_grow(arena, any->items, any->count, &any->capacity, element->size);
    any->is_null = false;
    return memcpy(any->items + any->count++ * element->size, element->defaults, element->size);
}

/* Decoding. Recursion follows the schema, never the input, and every loop ends with the reader's
 * first failure. */

struct decoder {
    struct reader reader;
    struct arena *arena;
    size_t allowance; /* What is left of MESSAGE_DECODED_SIZE_MAX. */
    bool too_large;
    int16_t version;
};

static void decode_struct(struct decoder *decoder, const struct schema *schema, uint8_t *out);

/* The length of a string, bytes or array, or NULL_LENGTH for null and after a failure. Each element
 * takes a byte or more, so no length can exceed what remains. */
static inline int64_t decode_length(struct decoder *decoder, const struct field *field,
                                    bool is_string) {
    struct reader *reader = &decoder->reader;
    int64_t length;
    if (decoder->version >= field->compact_from)
        length = (int64_t)read_uvarint(reader) - 1;
    else
        length = is_string ? read_int16(reader) : read_int32(reader);

    if (length < 0) {
        bool is_element = is_string && field->is_array;
        if (decoder->version < field->nullable_from || is_element) reader_fail(reader);
        return NULL_LENGTH;
    }
    if ((size_t)length > reader->remaining || (is_string && length > MESSAGE_STRING_SIZE_MAX))
        reader_fail(reader);
    return reader->failed ? NULL_LENGTH : length;
}

static inline struct bytes decode_view(struct decoder *decoder, const struct field *field) {
    int64_t length = decode_length(decoder, field, field->type == FIELD_STRING);
    if (length == NULL_LENGTH) return (struct bytes){0};
    return read_bytes(&decoder->reader, (size_t)length);
}

static inline void decode_uuid(struct reader *reader, struct uuid *out) {
    const uint8_t *at = read_bytes(reader, sizeof *out).data;
    if (at != NULL) memcpy(out, at, sizeof *out);
}

static void decode_nested(struct decoder *decoder, const struct field *field, void *out) {
    bool is_nullable = field_is_nullable_struct(field, decoder->version);
    if (is_nullable && read_int8(&decoder->reader) <= 0) {
        memcpy(out, field->schema->defaults, field->schema->size);
        return;
    }
    decode_struct(decoder, field->schema, out);
    if (is_nullable) *(bool *)out = true;
}

static ALWAYS_INLINE void decode_value(struct decoder *decoder, const struct field *field,
                                       void *out) {
    struct reader *reader = &decoder->reader;
    switch (field->type) {
    case FIELD_BOOL: *(bool *)out = read_int8(reader) != 0; break;
    case FIELD_INT8: *(int8_t *)out = read_int8(reader); break;
    case FIELD_INT16: *(int16_t *)out = read_int16(reader); break;
    case FIELD_INT32: *(int32_t *)out = read_int32(reader); break;
    case FIELD_INT64: *(int64_t *)out = read_int64(reader); break;
    case FIELD_UUID: decode_uuid(reader, out); break;
    case FIELD_STRING:
    case FIELD_BYTES: *(struct bytes *)out = decode_view(decoder, field); break;
    case FIELD_RECORDS: ((struct records *)out)->bytes = decode_view(decoder, field); break;
    case FIELD_STRUCT: decode_nested(decoder, field, out); break;
    }
}

static void decode_array(struct decoder *decoder, const struct field *field,
                         struct any_array *out) {
    int64_t length = decode_length(decoder, field, false);
    *out = (struct any_array){.is_null = length == NULL_LENGTH};
    if (length <= 0) return;

    size_t count = (size_t)length;
    size_t item_size = field_value_size(field);
    if ((uint64_t)count * item_size > decoder->allowance) {
        decoder->too_large = true;
        reader_fail(&decoder->reader);
        return;
    }
    decoder->allowance -= count * item_size;
    out->items = arena_allocate(decoder->arena, count * item_size);
    out->count = out->capacity = count;
    for (size_t i = 0; i < count && !decoder->reader.failed; i++)
        decode_value(decoder, field, out->items + i * item_size);
}

static ALWAYS_INLINE void decode_field(struct decoder *decoder, const struct field *field,
                                       uint8_t *owner) {
    void *out = owner + field->offset;
    if (field->is_array)
        decode_array(decoder, field, out);
    else
        decode_value(decoder, field, out);
}

static const struct field *find_tag(const struct schema *schema, int16_t version, uint32_t tag) {
    for (size_t i = schema->untagged_count; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        if (field->tag == tag && field_has_version(field, version)) return field;
    }
    return NULL;
}

static void decode_tagged_field(struct decoder *decoder, const struct schema *schema,
                                uint8_t *out) {
    struct reader *reader = &decoder->reader;
    const struct field *field = find_tag(schema, decoder->version, read_uvarint(reader));
    struct bytes value = read_bytes(reader, read_uvarint(reader));
    if (field == NULL || reader->failed) return;

    struct reader rest = *reader;
    *reader = reader_make(value);
    decode_field(decoder, field, out);
    if (!reader->failed) *reader = rest;
}

static void decode_struct(struct decoder *decoder, const struct schema *schema, uint8_t *out) {
    const int16_t version = decoder->version;
    const struct field *end = schema->fields + schema->untagged_count;
    memcpy(out, schema->defaults, schema->size);
    for (const struct field *field = schema->fields; field != end; field++) {
        if (field_has_version(field, version)) decode_field(decoder, field, out);
    }
    if (version < schema->flexible_from) return;
    for (uint32_t left = read_uvarint(&decoder->reader); left > 0 && !decoder->reader.failed;
         left--)
        decode_tagged_field(decoder, schema, out);
}

enum status message_decode(const struct schema *schema, int16_t version, struct reader *reader,
                           struct arena *arena, void *out) {
    if (!schema_has_version(schema, version)) {
        memcpy(out, schema->defaults, schema->size);
        return STATUS_UNSUPPORTED;
    }
    struct decoder decoder = {.reader = *reader,
                              .arena = arena,
                              .allowance = MESSAGE_DECODED_SIZE_MAX,
                              .version = version};
    decode_struct(&decoder, schema, out);
    *reader = decoder.reader;
    if (decoder.too_large) return STATUS_TOO_LARGE;
    return reader->failed ? STATUS_MALFORMED : STATUS_OK;
}

/* Encoding. */

static void encode_struct(struct writer *writer, int16_t version, const struct schema *schema,
                          const uint8_t *in);

static inline void encode_length(struct writer *writer, int16_t version, const struct field *field,
                                 bool is_string, int64_t length) {
    if (version >= field->compact_from)
        write_uvarint(writer, (uint64_t)(length + 1));
    else if (is_string)
        write_int16(writer, (int16_t)length);
    else
        write_int32(writer, (int32_t)length);
}

static inline bool view_is_null(int16_t version, const struct field *field, struct bytes view) {
    return view.data == NULL && version >= field->nullable_from && !field->is_array;
}

static inline bool array_is_null(int16_t version, const struct field *field,
                                 const struct any_array *array) {
    return array->is_null && array->count == 0 && version >= field->nullable_from;
}

static inline void encode_view(struct writer *writer, int16_t version, const struct field *field,
                               struct bytes view) {
    bool is_string = field->type == FIELD_STRING;
    if (is_string) view.size = MIN(view.size, MESSAGE_STRING_SIZE_MAX);
    int64_t length = view_is_null(version, field, view) ? NULL_LENGTH : (int64_t)view.size;
    encode_length(writer, version, field, is_string, length);
    write_bytes(writer, view);
}

static void encode_records(struct writer *writer, int16_t version, const struct field *field,
                           const struct records *records) {
    size_t size = records->range != NULL ? records->range->size : records->bytes.size;
    encode_length(writer, version, field, false, (int64_t)size);
    if (records->range != NULL)
        writer_splice(writer, records->range);
    else
        write_bytes(writer, records->bytes);
}

static void encode_nested(struct writer *writer, int16_t version, const struct field *field,
                          const void *in) {
    if (field_is_nullable_struct(field, version)) {
        bool is_present = *(const bool *)in;
        write_int8(writer, is_present ? 1 : NULL_LENGTH);
        if (!is_present) return;
    }
    encode_struct(writer, version, field->schema, in);
}

static ALWAYS_INLINE void encode_value(struct writer *writer, int16_t version,
                                       const struct field *field, const void *in) {
    switch (field->type) {
    case FIELD_BOOL: write_int8(writer, *(const bool *)in); break;
    case FIELD_INT8: write_int8(writer, *(const int8_t *)in); break;
    case FIELD_INT16: write_int16(writer, *(const int16_t *)in); break;
    case FIELD_INT32: write_int32(writer, *(const int32_t *)in); break;
    case FIELD_INT64: write_int64(writer, *(const int64_t *)in); break;
    case FIELD_UUID: write_bytes(writer, bytes_make(in, sizeof(struct uuid))); break;
    case FIELD_STRING:
    case FIELD_BYTES: encode_view(writer, version, field, *(const struct bytes *)in); break;
    case FIELD_RECORDS: encode_records(writer, version, field, in); break;
    case FIELD_STRUCT: encode_nested(writer, version, field, in); break;
    }
}

static void encode_array(struct writer *writer, int16_t version, const struct field *field,
                         const struct any_array *array) {
    int64_t length = array_is_null(version, field, array) ? NULL_LENGTH : (int64_t)array->count;
    encode_length(writer, version, field, false, length);
    size_t item_size = field_value_size(field);
    for (size_t i = 0; i < array->count; i++)
        encode_value(writer, version, field, array->items + i * item_size);
}

static ALWAYS_INLINE void encode_field(struct writer *writer, int16_t version,
                                       const struct field *field, const uint8_t *owner) {
    const void *in = owner + field->offset;
    if (field->is_array)
        encode_array(writer, version, field, in);
    else
        encode_value(writer, version, field, in);
}

/* Whether `version` has the field and `owner` holds something other than its default there. */
static bool field_is_set(int16_t version, const struct field *field, const uint8_t *owner,
                         const uint8_t *defaults) {
    if (!field_has_version(field, version)) return false;
    /* Kafka reads an absent struct as an empty one, so null has to be spelled out. */
    if (field_is_nullable_struct(field, version)) return true;
    const void *value = owner + field->offset;
    const void *fallback = defaults + field->offset;
    if (field->is_array) {
        const struct any_array *array = value;
        return array->count > 0 ||
               array_is_null(version, field, array) != array_is_null(version, field, fallback);
    }
    if (field->type == FIELD_STRING || field->type == FIELD_BYTES) {
        const struct bytes *view = value;
        return version >= field->nullable_from ? view->data != NULL : view->size > 0;
    }
    if (field->type != FIELD_STRUCT) return memcmp(value, fallback, field_value_size(field)) != 0;
    for (size_t i = 0; i < field->schema->field_count; i++) {
        if (field_is_set(version, &field->schema->fields[i], value, fallback)) return true;
    }
    return false;
}

/* Writes a varint into the one byte left for it at `at`, moving what follows if it needs more.
 * schemac allows no records under a tag, so no spliced range has to move. */
static void patch_uvarint(struct writer *writer, size_t at, size_t value) {
    size_t extra = 0;
    for (size_t rest = value >> 7; rest > 0; rest >>= 7) extra++;
    if (extra > 0) {
        size_t following = writer->size - at - 1;
        writer_extend(writer, extra);
        memmove(writer->data + at + 1 + extra, writer->data + at + 1, following);
    }
    for (; value >= 0x80; value >>= 7) writer->data[at++] = (uint8_t)(value | 0x80);
    writer->data[at] = (uint8_t)value;
}

static void encode_tagged_field(struct writer *writer, int16_t version, const struct field *field,
                                const uint8_t *owner) {
    write_uvarint(writer, field->tag);
    size_t size_at = writer->size;
    write_int8(writer, 0);
    if (field_is_nullable_struct(field, version) && !*(const bool *)(owner + field->offset))
        write_uvarint(writer, 0); /* Under a tag, null is a varint. */
    else
        encode_field(writer, version, field, owner);
    patch_uvarint(writer, size_at, writer->size - size_at - 1);
}

static void encode_struct(struct writer *writer, int16_t version, const struct schema *schema,
                          const uint8_t *in) {
    const struct field *field = schema->fields;
    for (const struct field *end = field + schema->untagged_count; field != end; field++) {
        if (field_has_version(field, version)) encode_field(writer, version, field, in);
    }
    if (version < schema->flexible_from) return;

    /* A struct has fewer than 128 fields, so the count stays one byte. */
    size_t count_at = writer->size;
    write_int8(writer, 0);
    for (; field != schema->fields + schema->field_count; field++) {
        if (!field_is_set(version, field, in, schema->defaults)) continue;
        encode_tagged_field(writer, version, field, in);
        writer->data[count_at]++;
    }
}

void message_encode(const struct schema *schema, int16_t version, const void *message,
                    struct writer *writer) {
    assert(schema_has_version(schema, version));
    encode_struct(writer, version, schema, message);
}
