/* messages.h: making, mutating and checking messages, guided only by their schemas and the hints,
 * so that a new message needs no code here. */
#pragma once

#include "fuzz/support/workshop.h"
#include "protocol/codec.h"

enum sample_kind {
    SAMPLE_PLAIN,  /* One element in each array, and the first hint for each field. */
    SAMPLE_VARIED, /* Up to two elements, and any hint. */
};

/* Fields without a hint keep their defaults. */
void *message_sample(struct workshop *workshop, const struct schema *schema, int16_t version,
                     enum sample_kind kind);
/* A request frame without its size. */
struct bytes request_sample(struct workshop *workshop, const struct api_schema *api,
                            int16_t version, enum sample_kind kind);

/* Mutates the encoded message that follows the first `skip` bytes. Mostly it changes one field and
 * encodes the message again, which mends every length around that field. */
struct bytes mutate_message(struct workshop *workshop, struct bytes input, size_t skip,
                            const struct schema *schema, int16_t version);
/* A request frame without its size. */
mutate_fn mutate_request;
/* The value of a record of the metadata log. */
mutate_fn mutate_metadata_record;

/* Encoding a decoded message and decoding that must give the same message, with no byte left. */
void require_round_trip(struct env *env, const struct schema *schema, int16_t version,
                        const void *message);
