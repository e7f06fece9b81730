/* The input is | int16 API key | int16 version | a response frame without its size |. */
#include "fuzz/support/messages.h"
#include "fuzz/support/target.h"
#include "protocol/errors.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"

static struct bytes input_encode(struct workshop *workshop, const struct api_schema *api,
                                 int16_t version, const void *body) {
    struct writer writer = {.env = workshop->env};
    frame_write_response(&writer, api, version, 1, body);
    store_u16(writer.data, (uint16_t)api->key); /* Over the size. */
    store_u16(writer.data + sizeof api->key, (uint16_t)version);
    return workshop_take(workshop, &writer);
}

static void seed(struct workshop *workshop) {
    for (size_t i = 0; i < API_SCHEMA_COUNT; i++) {
        const struct api_schema *api = api_schemas[i];
        for (int16_t version = api->version_min; version <= api->version_max; version++) {
            void *body = message_sample(workshop, api->response, version, SAMPLE_PLAIN);
            workshop_add_seed(workshop, input_encode(workshop, api, version, body));
        }
    }
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    struct reader reader = reader_make(input);
    const struct api_schema *api = api_schema_find(read_int16(&reader));
    int16_t version = read_int16(&reader);
    if (api == NULL || one_in(workshop, 2)) return mutate_raw(workshop, input);

    read_int32(&reader);
    if (version >= api->flexible_from && api != &api_versions_api) read_uvarint(&reader);
    return mutate_message(workshop, input, input.size - reader.remaining, api->response, version);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct reader reader = reader_make(input);
    const struct api_schema *api = api_schema_find(read_int16(&reader));
    int16_t version = read_int16(&reader);
    if (api == NULL) return;

    struct arena arena = {.env = sandbox->env};
    void *body = arena_allocate(&arena, api->response->size);
    int32_t correlation_id;
    if (frame_read_response(read_bytes(&reader, reader.remaining), api, version, &arena,
                            &correlation_id, body) == STATUS_OK) {
        const struct api_versions_response *versions = api == &api_versions_api ? body : NULL;
        if (versions != NULL && versions->error_code == KAFKA_UNSUPPORTED_VERSION) version = 0;
        require_round_trip(sandbox->env, api->response, version, body);
    }
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/protocol/codec.c core/protocol/frame.c", seed, mutate, .run = run};
