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
};

/* Appends `body` in the newest version of its schema, which is that of metadata.version 29. */
void metadata_record_encode(const struct schema *schema, const void *body, struct writer *writer);

/* The body lives in the arena and points into `value`. Any bytes are safe. */
enum status metadata_record_decode(struct bytes value, struct arena *arena,
                                   struct metadata_record *record);
