/* Properties that hold for every schema in every version, checked on seeded random messages. */
#include "protocol/messages/all.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

enum { ROUND_TRIP_SEEDS = 40, DAMAGE_SEEDS = 3, LONG_SIZE = 200 };

static void *heap_reallocate(struct io *io, void *memory, size_t size) {
    (void)io;
    return realloc(memory, size);
}

static void heap_free(struct io *io, void *memory) {
    (void)io;
    free(memory);
}

static struct io heap = {.reallocate = heap_reallocate, .free = heap_free};
static struct env env = {.io = &heap};

struct __attribute__((may_alias)) any_array {
    ARRAY_FIELDS(uint8_t);
    bool is_null;
};

struct sample {
    const struct schema *schema;
    int16_t version;
    uint64_t seed;
    uint64_t random;
    struct arena arena;
    void *message;
    struct writer encoded;
};

static void expect(const struct sample *sample, bool holds, const char *what) {
    if (!holds)
        fail_msg("%s v%d, seed %" PRIu64 ": %s", sample->schema->name, sample->version,
                 sample->seed, what);
}

static size_t draw(struct sample *sample, size_t bound) {
    sample->random = sample->random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(sample->random >> 33) % bound;
}

static void fill_bytes(struct sample *sample, uint8_t *out, size_t size, size_t bound) {
    for (size_t i = 0; i < size; i++) out[i] = (uint8_t)draw(sample, bound);
}

/* Now and then long enough for a length of two bytes. */
static struct bytes random_view(struct sample *sample, const struct field *field) {
    if (sample->version >= field->nullable_from && !field->is_array && draw(sample, 4) == 0)
        return (struct bytes){0};
    size_t size = draw(sample, 16) == 0 ? LONG_SIZE : draw(sample, 5);
    uint8_t *data = arena_allocate(&sample->arena, size);
    fill_bytes(sample, data, size, field->type == FIELD_STRING ? 128 : 256);
    return bytes_make(data, size);
}

static void fill_struct(struct sample *sample, const struct schema *schema, uint8_t *out);

static void fill_value(struct sample *sample, const struct field *field, void *out) {
    switch (field->type) {
    case FIELD_BOOL: fill_bytes(sample, out, 1, 2); break;
    case FIELD_STRING:
    case FIELD_BYTES: *(struct bytes *)out = random_view(sample, field); break;
    case FIELD_RECORDS: ((struct records *)out)->bytes = random_view(sample, field); break;
    case FIELD_STRUCT:
        fill_struct(sample, field->schema, out);
        if (field_is_nullable_struct(field, sample->version)) fill_bytes(sample, out, 1, 2);
        break;
    default: fill_bytes(sample, out, field_value_size(field), 256); break;
    }
}

static void fill_array(struct sample *sample, const struct field *field, struct any_array *array) {
    size_t item_size = field_value_size(field);
    array->is_null = sample->version >= field->nullable_from && draw(sample, 4) == 0;
    array->count = array->is_null ? 0 : draw(sample, 4);
    array->items = arena_allocate(&sample->arena, array->count * item_size);
    for (size_t i = 0; i < array->count; i++)
        fill_value(sample, field, array->items + i * item_size);
}

/* Fills the fields of other versions too, which must not reach the wire. */
static void fill_struct(struct sample *sample, const struct schema *schema, uint8_t *out) {
    memcpy(out, schema->defaults, schema->size);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        if (i >= schema->untagged_count && draw(sample, 2) == 0) continue;
        void *value = out + field->offset;
        if (field->is_array)
            fill_array(sample, field, value);
        else
            fill_value(sample, field, value);
    }
}

static void compare_struct(const struct sample *sample, const struct schema *schema,
                           const uint8_t *sent, const uint8_t *got);

static void compare_value(const struct sample *sample, const struct field *field, const void *sent,
                          const void *got) {
    if (field_is_nullable_struct(field, sample->version)) {
        expect(sample, *(const bool *)sent == *(const bool *)got, field->name);
        if (*(const bool *)sent) compare_struct(sample, field->schema, sent, got);
    } else if (field->type == FIELD_STRUCT) {
        compare_struct(sample, field->schema, sent, got);
    } else if (field->type == FIELD_RECORDS) {
        const struct records *left = sent, *right = got;
        expect(sample, bytes_equal(left->bytes, right->bytes), field->name);
        expect(sample, right->bytes.data != NULL, "records were sent as null");
    } else if (field->type == FIELD_STRING || field->type == FIELD_BYTES) {
        const struct bytes *left = sent, *right = got;
        expect(sample, bytes_equal(*left, *right), field->name);
        if (sample->version >= field->nullable_from)
            expect(sample, (left->data == NULL) == (right->data == NULL), field->name);
    } else {
        expect(sample, memcmp(sent, got, field_value_size(field)) == 0, field->name);
    }
}

static void compare_array(const struct sample *sample, const struct field *field,
                          const struct any_array *sent, const struct any_array *got) {
    expect(sample, sent->count == got->count && sent->is_null == got->is_null, field->name);
    size_t item_size = field_value_size(field);
    for (size_t i = 0; i < sent->count; i++)
        compare_value(sample, field, sent->items + i * item_size, got->items + i * item_size);
}

static void compare_struct(const struct sample *sample, const struct schema *schema,
                           const uint8_t *sent, const uint8_t *got) {
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        const uint8_t *source = field_has_version(field, sample->version) ? sent : schema->defaults;
        const void *expected = source + field->offset;
        const void *actual = got + field->offset;
        if (field->is_array)
            compare_array(sample, field, expected, actual);
        else
            compare_value(sample, field, expected, actual);
    }
}

static void for_each_sample(uint64_t seeds, void (*check)(struct sample *)) {
    for (size_t i = 0; i < MESSAGE_SCHEMA_COUNT; i++) {
        const struct schema *schema = message_schemas[i];
        for (int16_t version = schema->version_min; version <= schema->version_max; version++) {
            for (uint64_t seed = 1; seed <= seeds; seed++) {
                struct sample sample = {.schema = schema,
                                        .version = version,
                                        .seed = seed,
                                        .random = seed << 32 | i << 8 | (uint64_t)version,
                                        .arena = {.env = &env},
                                        .encoded = {.env = &env}};
                sample.message = arena_allocate(&sample.arena, schema->size);
                fill_struct(&sample, schema, sample.message);
                message_encode(schema, version, sample.message, &sample.encoded);
                check(&sample);
                writer_free(&sample.encoded);
                arena_free(&sample.arena);
            }
        }
    }
}

static void check_round_trip(struct sample *sample) {
    struct reader reader = reader_make(writer_bytes(&sample->encoded));
    void *decoded = arena_allocate(&sample->arena, sample->schema->size);
    memset(decoded, 0xa5, sample->schema->size);
    enum status status =
        message_decode(sample->schema, sample->version, &reader, &sample->arena, decoded);
    expect(sample, status == STATUS_OK && reader.remaining == 0, "not read to its end");
    compare_struct(sample, sample->schema, sample->message, decoded);

    struct writer again = {.env = &env};
    message_encode(sample->schema, sample->version, decoded, &again);
    expect(sample, bytes_equal(writer_bytes(&again), writer_bytes(&sample->encoded)),
           "encoded differently the second time");
    writer_free(&again);
}

/* Decodes a copy of exactly `size` bytes, with `damage` written over it at `at`. Encoding the
 * result reads all of it, so the sanitizer sees any view that points outside the input. */
static enum status decode_copy(struct sample *sample, size_t size, size_t at, struct bytes damage) {
    struct arena arena = {.env = &env};
    uint8_t *input = memcpy(arena_allocate(&arena, size), sample->encoded.data, size);
    for (size_t i = 0; i < damage.size && at + i < size; i++) input[at + i] = damage.data[i];

    struct reader reader = reader_make(bytes_make(input, size));
    void *decoded = arena_allocate(&arena, sample->schema->size);
    enum status status = message_decode(sample->schema, sample->version, &reader, &arena, decoded);
    expect(sample, arena.used <= KIB * (size + 1), "allocated out of all proportion to the input");

    struct writer again = {.env = &env};
    message_encode(sample->schema, sample->version, decoded, &again);
    writer_free(&again);
    arena_free(&arena);
    return status;
}

static void check_truncation(struct sample *sample) {
    for (size_t size = 0; size < sample->encoded.size; size++) {
        enum status status = decode_copy(sample, size, 0, (struct bytes){0});
        expect(sample, status == STATUS_MALFORMED, "a prefix was accepted");
    }
}

static void check_huge_lengths(struct sample *sample) {
    static const char *const lengths[] = {"\x7f\xff\xff\xff", "\xff\xff\xff\xff\x0f"};
    for (size_t at = 0; at < sample->encoded.size; at++) {
        struct bytes damage = bytes_of_string(lengths[draw(sample, COUNT_OF(lengths))]);
        enum status status = decode_copy(sample, sample->encoded.size, at, damage);
        expect(sample, status == STATUS_OK || status == STATUS_MALFORMED, status_text(status));
    }
}

static void check_other_versions(struct sample *sample) {
    const struct schema *schema = sample->schema;
    const int versions[] = {INT16_MIN, schema->version_min - 1, schema->version_max + 1, INT16_MAX};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct reader reader = reader_make(writer_bytes(&sample->encoded));
        enum status status =
            message_decode(schema, (int16_t)versions[i], &reader, &sample->arena, sample->message);
        expect(sample, status == STATUS_UNSUPPORTED, "read in a version that it does not have");
    }
}

static void test_messages_survive_a_round_trip(void **state) {
    (void)state;
    for_each_sample(ROUND_TRIP_SEEDS, check_round_trip);
}

static void test_every_prefix_is_malformed(void **state) {
    (void)state;
    for_each_sample(DAMAGE_SEEDS, check_truncation);
}

static void test_a_huge_length_anywhere_is_harmless(void **state) {
    (void)state;
    for_each_sample(DAMAGE_SEEDS, check_huge_lengths);
}

static void test_unknown_versions_are_refused(void **state) {
    (void)state;
    for_each_sample(1, check_other_versions);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_messages_survive_a_round_trip),
        cmocka_unit_test(test_every_prefix_is_malformed),
        cmocka_unit_test(test_a_huge_length_anywhere_is_harmless),
        cmocka_unit_test(test_unknown_versions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
