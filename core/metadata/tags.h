/* tags.h: carries tagged fields that klamm does not know from one encoding of a record to the next.
 */
#pragma once

#include "metadata/record.h"

/* Appends the body of `fresh`, with the unknown tags of `original`, which has the same schema, at
 * their places. Those inside a list that has changed its length are left out. */
void tags_merge(const struct metadata_record *original, const struct metadata_record *fresh,
                struct arena *arena, struct writer *out);
