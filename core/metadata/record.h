/* record.h: the value of a record in the metadata log.
 *
 *     | uvarint 1 | uvarint type | uvarint version | body | */
#pragma once

#include "protocol/messages/metadata_records.h"

/* In a BrokerRegistrationChangeRecord's `fenced` and `in_controlled_shutdown`. */
enum { FLAG_CLEAR = -1, FLAG_UNCHANGED = 0, FLAG_SET = 1 };

struct metadata_record {
    const struct schema *schema; /* Its `type_id` tells what `body` is. */
    void *body;
    int16_t version;
    struct bytes encoded_body;
};

/* Appends `body` in the version that every node can read while metadata.version is `level`. */
void metadata_record_encode_at(int16_t level, const struct schema *schema, const void *body,
                               struct writer *writer);
/* The same at METADATA_DEFAULT. */
void metadata_record_encode(const struct schema *schema, const void *body, struct writer *writer);

/* The body lives in the arena and points into `value`. Any bytes are safe. STATUS_NOT_FOUND means a
 * type that klamm does not know, and STATUS_UNSUPPORTED a later version of the frame or of a type
 * that it does. */
enum status metadata_record_decode(struct bytes value, struct arena *arena,
                                   struct metadata_record *record);
