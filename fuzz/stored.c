/* Every message that is no request or response: control and metadata records, headers, principals.
 * The input is | int16 index in message_schemas | int16 version | the message |. */
#include "fuzz/support/messages.h"
#include "fuzz/support/target.h"
#include "protocol/messages/all.h"

static bool belongs_to_an_api(const struct schema *schema) {
    for (size_t i = 0; i < API_SCHEMA_COUNT; i++)
        if (schema == api_schemas[i]->request || schema == api_schemas[i]->response) return true;
    return false;
}

static void seed(struct workshop *workshop) {
    for (int i = 0; i < MESSAGE_SCHEMA_COUNT; i++) {
        const struct schema *schema = message_schemas[i];
        if (belongs_to_an_api(schema)) continue;
        for (int16_t version = schema->version_min; version <= schema->version_max; version++) {
            struct writer writer = {.env = workshop->env};
            write_int16(&writer, (int16_t)i);
            write_int16(&writer, version);
            message_encode(schema, version, message_sample(workshop, schema, version, SAMPLE_PLAIN),
                           &writer);
            workshop_add_seed(workshop, workshop_take(workshop, &writer));
        }
    }
}

static const struct schema *read_schema(struct reader *reader) {
    uint16_t index = (uint16_t)read_int16(reader);
    if (index >= MESSAGE_SCHEMA_COUNT || belongs_to_an_api(message_schemas[index])) return NULL;
    return message_schemas[index];
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    if (one_in(workshop, 2)) return mutate_raw(workshop, input);
    struct reader reader = reader_make(input);
    const struct schema *schema = read_schema(&reader);
    int16_t version = read_int16(&reader);
    return mutate_message(workshop, input, input.size - reader.remaining, schema, version);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct reader reader = reader_make(input);
    const struct schema *schema = read_schema(&reader);
    int16_t version = read_int16(&reader);
    if (schema == NULL) return;

    struct arena arena = {.env = sandbox->env};
    void *message = arena_allocate(&arena, schema->size);
    if (message_decode(schema, version, &reader, &arena, message) == STATUS_OK)
        require_round_trip(sandbox->env, schema, version, message);
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {.aims = "core/protocol/codec.c", seed, mutate, .run = run};
