#include "fuzz/support/messages.h"

#include "fuzz/support/batches.h"
#include "fuzz/support/sandbox.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"

/* The shape of every generated array. */
struct __attribute__((may_alias)) any_array {
    ARRAY_FIELDS(uint8_t);
    bool is_null;
};

/* A field of a message, or one element of it. */
struct slot {
    const struct schema *owner;
    const struct field *field;
    void *value;
    bool is_array;
};

static struct slot slot_of_field(const struct schema *owner, size_t index, const void *message) {
    const struct field *field = &owner->fields[index];
    return (struct slot){owner, field, (uint8_t *)message + field->offset, field->is_array};
}

static struct slot slot_of_element(struct slot array, size_t index) {
    uint8_t *items = ((struct any_array *)array.value)->items;
    return (struct slot){array.owner, array.field, items + index * field_value_size(array.field)};
}

static bool slot_is_number(struct slot slot) {
    return slot.field->type <= FIELD_INT64;
}

static int64_t slot_number(struct slot slot) {
    switch (slot.field->type) {
    case FIELD_INT16: return *(int16_t *)slot.value;
    case FIELD_INT32: return *(int32_t *)slot.value;
    case FIELD_INT64: return *(int64_t *)slot.value;
    default: return *(uint8_t *)slot.value;
    }
}

static void slot_set(struct slot slot, int64_t number, struct bytes bytes) {
    switch (slot.field->type) {
    case FIELD_BOOL: *(bool *)slot.value = (number & 1) != 0; break;
    case FIELD_INT8: *(int8_t *)slot.value = (int8_t)number; break;
    case FIELD_INT16: *(int16_t *)slot.value = (int16_t)number; break;
    case FIELD_INT32: *(int32_t *)slot.value = (int32_t)number; break;
    case FIELD_INT64: *(int64_t *)slot.value = number; break;
    case FIELD_UUID:
        memset(slot.value, 0, sizeof(struct uuid));
        if (bytes.size > 0) memcpy(slot.value, bytes.data, MIN(bytes.size, sizeof(struct uuid)));
        break;
    default: *(struct bytes *)slot.value = bytes; /* Also how struct records begins. */
    }
}

/* Hints */

static bool name_ends_with(const char *name, struct bytes end) {
    size_t size = strlen(name);
    return size >= end.size && memcmp(name + size - end.size, end.data, end.size) == 0;
}

static bool list_names(const char *fields, struct slot slot) {
    if (fields == NULL || strstr(fields, slot.field->name) == NULL) return false;
    for (const char *word = fields; *word != '\0'; word += strspn(word, " ")) {
        struct bytes name = bytes_make(word, strcspn(word, " "));
        struct bytes owner = bytes_make(word, strcspn(word, ". "));
        word += name.size;
        if (owner.size < name.size && name_ends_with(slot.owner->name, owner))
            name = bytes_skip(name, owner.size + 1);
        if (bytes_equal_string(name, slot.field->name)) return true;
    }
    return false;
}

static bool slot_take_hint(struct workshop *workshop, struct slot slot, enum sample_kind kind) {
    size_t seen = 0;
    FOR_EACH (hint, workshop->hints) {
        if ((hint->bytes.data == NULL) != slot_is_number(slot)) continue;
        if (!list_names(hint->fields, slot) || !one_in(workshop, ++seen)) continue;
        slot_set(slot, hint->number, hint->bytes);
        if (kind == SAMPLE_PLAIN) break;
    }
    return seen > 0;
}

/* Samples */

static struct slot array_add(struct workshop *workshop, struct slot slot) {
    struct any_array *array = slot.value;
    array->items = arena_grow(&workshop->arena, array->items, array->count, &array->capacity,
                              field_value_size(slot.field));
    return slot_of_element(slot, array->count++);
}

static void fill_struct(struct workshop *workshop, const struct schema *schema, int16_t version,
                        enum sample_kind kind, void *message);

static void fill_slot(struct workshop *workshop, struct slot slot, int16_t version,
                      enum sample_kind kind) {
    if (slot.is_array) {
        for (size_t left = kind == SAMPLE_PLAIN ? 1 : pick(workshop, 3); left > 0; left--)
            fill_slot(workshop, array_add(workshop, slot), version, kind);
    } else if (slot.field->type == FIELD_STRUCT) {
        fill_struct(workshop, slot.field->schema, version, kind, slot.value);
        if (field_is_nullable_struct(slot.field, version))
            *(bool *)slot.value = kind == SAMPLE_VARIED && one_in(workshop, 2);
    } else {
        slot_take_hint(workshop, slot, kind);
    }
}

static void fill_struct(struct workshop *workshop, const struct schema *schema, int16_t version,
                        enum sample_kind kind, void *message) {
    memcpy(message, schema->defaults, schema->size);
    for (size_t i = 0; i < schema->field_count; i++) {
        struct slot slot = slot_of_field(schema, i, message);
        if (!field_has_version(slot.field, version)) continue;
        if (kind == SAMPLE_PLAIN && list_names(workshop->rare_fields, slot)) continue;
        fill_slot(workshop, slot, version, kind);
    }
}

void *message_sample(struct workshop *workshop, const struct schema *schema, int16_t version,
                     enum sample_kind kind) {
    void *message = arena_allocate(&workshop->arena, schema->size);
    fill_struct(workshop, schema, version, kind, message);
    return message;
}

static struct bytes request_encode(struct workshop *workshop, const struct api_schema *api,
                                   int16_t version, const void *body) {
    struct writer writer = {.env = workshop->env};
    frame_write_request(&writer, api, version, api->key, bytes_of_string("fuzz"), body);
    return bytes_skip(workshop_take(workshop, &writer), FRAME_PREFIX_SIZE);
}

struct bytes request_sample(struct workshop *workshop, const struct api_schema *api,
                            int16_t version, enum sample_kind kind) {
    return request_encode(workshop, api, version,
                          message_sample(workshop, api->request, version, kind));
}

/* Mutations */

struct choice {
    struct workshop *workshop;
    int16_t version;
    size_t weight; /* Of all the slots seen. */
    struct slot slot;
};

static void choose_in_struct(struct choice *choice, const struct schema *schema, void *message);

static void choose_in_slot(struct choice *choice, struct slot slot) {
    if (!slot.is_array && slot.field->type == FIELD_STRUCT) {
        choose_in_struct(choice, slot.field->schema, slot.value);
        return;
    }
    size_t weight = slot.field->type == FIELD_RECORDS ? 8 : 1; /* They have fields of their own. */
    choice->weight += weight;
    if (pick(choice->workshop, choice->weight) < weight) choice->slot = slot;
    for (size_t i = 0; slot.is_array && i < ((struct any_array *)slot.value)->count; i++)
        choose_in_slot(choice, slot_of_element(slot, i));
}

static void choose_in_struct(struct choice *choice, const struct schema *schema, void *message) {
    for (size_t i = 0; i < schema->field_count; i++)
        if (field_has_version(&schema->fields[i], choice->version))
            choose_in_slot(choice, slot_of_field(schema, i, message));
}

static void mutate_array(struct workshop *workshop, struct slot slot, int16_t version) {
    struct any_array *array = slot.value;
    size_t item_size = field_value_size(slot.field), index = pick(workshop, array->count);
    if (array->count == 0 || one_in(workshop, 3)) {
        fill_slot(workshop, array_add(workshop, slot), version, SAMPLE_VARIED);
    } else if (one_in(workshop, 2)) {
        void *twin = array_add(workshop, slot).value;
        memcpy(twin, slot_of_element(slot, index).value, item_size);
    } else {
        array_remove(array->items, &array->count, index, 1, item_size);
        array->is_null = one_in(workshop, 2);
    }
}

static struct bytes mutate_view(struct workshop *workshop, struct slot slot) {
    if (one_in(workshop, 10)) return bytes_make(one_in(workshop, 2) ? "" : NULL, 0);
    if (slot.field->type == FIELD_UUID)
        return mutate_raw(workshop, bytes_make(slot.value, sizeof(struct uuid)));
    struct bytes view = *(struct bytes *)slot.value;
    if (slot.field->type == FIELD_RECORDS) return mutate_batches(workshop, view, mutate_raw);
    if (slot.field->type == FIELD_BYTES) return mutate_request(workshop, view); /* An Envelope's. */
    return mutate_text(workshop, view);
}

static void mutate_field(struct workshop *workshop, const struct schema *schema, int16_t version,
                         void *message) {
    struct choice choice = {workshop, version};
    choose_in_struct(&choice, schema, message);
    struct slot slot = choice.slot;
    if (slot.field == NULL) return;
    if (slot.is_array) {
        mutate_array(workshop, slot, version);
    } else if (one_in(workshop, 3) && slot_take_hint(workshop, slot, SAMPLE_VARIED)) {
        return;
    } else if (slot_is_number(slot)) {
        int64_t number = mutate_number(workshop, slot_number(slot), field_value_size(slot.field));
        slot_set(slot, number, (struct bytes){0});
    } else {
        slot_set(slot, 0, mutate_view(workshop, slot));
    }
}

/* NULL if it is malformed, and at times to have the caller mutate the raw bytes. */
static void *decode_to_mutate(struct workshop *workshop, const struct schema *schema,
                              int16_t version, struct reader *reader) {
    if (one_in(workshop, 8)) return NULL;
    void *message = arena_allocate(&workshop->arena, schema->size);
    return message_decode(schema, version, reader, &workshop->arena, message) == STATUS_OK ? message
                                                                                           : NULL;
}

struct bytes mutate_message(struct workshop *workshop, struct bytes input, size_t skip,
                            const struct schema *schema, int16_t version) {
    struct reader reader = reader_make(input);
    struct bytes prefix = read_bytes(&reader, skip);
    void *message = schema != NULL ? decode_to_mutate(workshop, schema, version, &reader) : NULL;
    if (message == NULL) return mutate_raw(workshop, input);

    mutate_field(workshop, schema, version, message);
    struct writer writer = {.env = workshop->env};
    write_bytes(&writer, prefix);
    message_encode(schema, version, message, &writer);
    return workshop_take(workshop, &writer);
}

struct bytes mutate_request(struct workshop *workshop, struct bytes input) {
    struct reader reader = reader_make(input);
    struct request_header header;
    if (frame_read_request_header(&reader, &header) != STATUS_OK)
        return mutate_raw(workshop, input);
    const struct api_schema *api = api_schema_find(header.request_api_key);
    int16_t version = header.request_api_version;
    void *body = decode_to_mutate(workshop, api->request, version, &reader);
    if (body == NULL) return mutate_raw(workshop, input);

    if (one_in(workshop, 12))
        version = (int16_t)rng_between(&workshop->rng, api->version_min, api->version_max);
    mutate_field(workshop, api->request, version, body);
    return request_encode(workshop, api, version, body);
}

struct bytes mutate_metadata_record(struct workshop *workshop, struct bytes input) {
    struct reader reader = reader_make(input);
    read_uvarint(&reader);
    const struct schema *schema = metadata_record_schema_find(read_uvarint(&reader));
    int16_t version = (int16_t)read_uvarint(&reader);
    return mutate_message(workshop, input, input.size - reader.remaining, schema, version);
}

/* The round trip */

static void require_same_struct(const struct schema *schema, int16_t version, const void *first,
                                const void *second);

static void require_same_slot(struct slot first, struct slot second, int16_t version) {
    const struct field *field = first.field;
    /* Null records are sent as empty ones. */
    bool keeps_null = version >= field->nullable_from && field->type != FIELD_RECORDS;
    bool same = true;
    if (first.is_array) {
        const struct any_array *a = first.value, *b = second.value;
        same = a->count == b->count && (!keeps_null || a->is_null == b->is_null);
        for (size_t i = 0; same && i < a->count; i++)
            require_same_slot(slot_of_element(first, i), slot_of_element(second, i), version);
    } else if (field->type == FIELD_STRUCT) {
        require_same_struct(field->schema, version, first.value, second.value);
    } else if (slot_is_number(first) || field->type == FIELD_UUID) {
        same = memcmp(first.value, second.value, field_value_size(field)) == 0;
    } else {
        const struct bytes *a = first.value, *b = second.value;
        same = bytes_equal(*a, *b) && (!keeps_null || (a->data == NULL) == (b->data == NULL));
    }
    require(same, "%s.%s changed in a round trip in version %d", first.owner->name, field->name,
            version);
}

static void require_same_struct(const struct schema *schema, int16_t version, const void *first,
                                const void *second) {
    for (size_t i = 0; i < schema->field_count; i++)
        require_same_slot(slot_of_field(schema, i, first), slot_of_field(schema, i, second),
                          version);
}

void require_round_trip(struct env *env, const struct schema *schema, int16_t version,
                        const void *message) {
    struct writer writer = {.env = env};
    struct arena arena = {.env = env};
    message_encode(schema, version, message, &writer);

    struct reader reader = reader_make(writer_bytes(&writer));
    void *again = arena_allocate(&arena, schema->size);
    enum status status = message_decode(schema, version, &reader, &arena, again);
    require(status == STATUS_OK && reader.remaining == 0,
            "%s in version %d does not decode as it was encoded", schema->name, version);
    require_same_struct(schema, version, message, again);
    arena_free(&arena);
    writer_free(&writer);
}
