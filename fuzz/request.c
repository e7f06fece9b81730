/* The input is a request frame without its size, of any API that has a schema. */
#include "fuzz/support/messages.h"
#include "fuzz/support/target.h"
#include "protocol/frame.h"
#include "protocol/messages/all.h"

static void seed(struct workshop *workshop) {
    for (size_t i = 0; i < API_SCHEMA_COUNT; i++) {
        const struct api_schema *api = api_schemas[i];
        for (int16_t version = api->version_min; version <= api->version_max; version++)
            workshop_add_seed(workshop, request_sample(workshop, api, version, SAMPLE_PLAIN));
    }
}

static struct bytes mutate(struct workshop *workshop, struct bytes input) {
    return one_in(workshop, 2) ? mutate_raw(workshop, input) : mutate_request(workshop, input);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct reader reader = reader_make(input);
    struct request_header header;
    if (frame_read_request_header(&reader, &header) != STATUS_OK) return;

    const struct schema *schema = api_schema_find(header.request_api_key)->request;
    struct arena arena = {.env = sandbox->env};
    void *body = arena_allocate(&arena, schema->size);
    if (message_decode(schema, header.request_api_version, &reader, &arena, body) == STATUS_OK)
        require_round_trip(sandbox->env, schema, header.request_api_version, body);
    arena_free(&arena);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/protocol/codec.c core/protocol/frame.c", seed, mutate, .run = run};
