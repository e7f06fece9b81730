/* NOLINTBEGIN(misc-no-recursion): these go as deep as the schemas do. */
#include "sim/forge.h"

#include <stdio.h>

#include "sim/words.h"

/* How every array in a message is laid out. */
struct any_array {
    ARRAY_FIELDS(uint8_t);
    bool is_null;
};

static const char *hints_find(const struct hint *hints, const char *place) {
    const char *field = strchr(place, '.') + 1;
    for (; hints->place != NULL; hints++)
        if (strcmp(hints->place, place) == 0 || strcmp(hints->place, field) == 0)
            return hints->choices;
    return NULL;
}

/* False if there is no hint. Null is the null view. */
static bool forge_choose(const struct forge *forge, const char *parent, const char *field,
                         const char *suffix, struct bytes *choice) {
    char place[128];
    snprintf(place, sizeof place, "%s.%s%s", parent, field, suffix);
    const char *choices = hints_find(forge->hints, place);
    if (choices == NULL) choices = hints_find(forge->more_hints, place);
    if (choices == NULL) return false;

    struct bytes rest = bytes_of_string(choices), next;
    for (uint64_t seen = 1, more = true; more; seen++) {
        more = text_split(rest, "|", &next, &rest);
        if (rng_below(forge->rng, seen) == 0) *choice = next;
    }
    if (bytes_equal_string(*choice, "null")) *choice = (struct bytes){0};
    if (choice->size > 0 && choice->data[0] == '$')
        *choice = forge->expand(forge->context, *choice);
    return true;
}

static void forge_fields(const struct forge *forge, const struct schema *schema, const char *parent,
                         uint8_t *message);

static void forge_value(const struct forge *forge, const struct field *field, const char *parent,
                        void *value) {
    struct bytes choice = {0};
    int64_t number = 0;
    if (field->type == FIELD_STRUCT) {
        forge_fields(forge, field->schema, field->name, value);
        if (field_is_nullable_struct(field, forge->version))
            *(bool *)value = rng_chance(forge->rng, 30 * PERCENT);
        return;
    }
    if (!forge_choose(forge, parent, field->name, "", &choice)) {
        if (field->type == FIELD_BOOL) *(bool *)value = rng_chance(forge->rng, 30 * PERCENT);
        return;
    }
    bytes_parse_int64(choice, &number);
    switch (field->type) {
    case FIELD_BOOL: *(bool *)value = number != 0; break;
    case FIELD_INT8: *(int8_t *)value = (int8_t)number; break;
    case FIELD_INT16: *(int16_t *)value = (int16_t)number; break;
    case FIELD_INT32: *(int32_t *)value = (int32_t)number; break;
    case FIELD_INT64: *(int64_t *)value = number; break;
    case FIELD_STRING:
    case FIELD_BYTES: *(struct bytes *)value = choice; break;
    default: break;
    }
}

static void forge_array(const struct forge *forge, const struct field *field, const char *parent,
                        struct any_array *array) {
    static const int64_t usual_counts[] = {0, 1, 1, 1, 1, 2};
    int64_t count = usual_counts[rng_below(forge->rng, COUNT_OF(usual_counts))];
    struct bytes choice = {0};
    bool is_null = forge_choose(forge, parent, field->name, "[]", &choice) &&
                   !bytes_parse_int64(choice, &count);
    *array = (struct any_array){.is_null = is_null};
    if (is_null || count == 0) return;

    size_t size = field_value_size(field);
    array->count = (size_t)count;
    array->items =
        memset(arena_allocate(forge->arena, array->count * size), 0, array->count * size);
    for (uint8_t *item = array->items; item < array->items + array->count * size; item += size) {
        if (field->type == FIELD_STRUCT) memcpy(item, field->schema->defaults, size);
        forge_value(forge, field, parent, item);
    }
}

static void forge_fields(const struct forge *forge, const struct schema *schema, const char *parent,
                         uint8_t *message) {
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        void *value = message + field->offset;
        if (!field_has_version(field, forge->version)) continue;
        if (field->is_array) {
            forge_array(forge, field, parent, value);
        } else {
            forge_value(forge, field, parent, value);
        }
    }
}

void *forge_message(const struct forge *forge, const struct schema *schema) {
    void *message = arena_allocate(forge->arena, schema->size);
    forge_fields(forge, schema, "", memcpy(message, schema->defaults, schema->size));
    return message;
}

void message_visit(const struct schema *schema, const void *message, field_visitor *visit,
                   void *context) {
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        const void *start = (const uint8_t *)message + field->offset;
        const struct any_array *array = start;
        const uint8_t *values = field->is_array ? array->items : start;
        for (size_t n = 0; n < (field->is_array ? array->count : 1); n++) {
            const void *value = values + n * field_value_size(field);
            if (field->type == FIELD_STRUCT) {
                message_visit(field->schema, value, visit, context);
            } else {
                visit(context, field, value);
            }
        }
    }
}
/* NOLINTEND(misc-no-recursion) */
