/* contents.h: decodes the records that the cluster itself writes. */
#pragma once

#include "inspect/inspect.h"
#include "record/batch.h"

struct part {
    const struct schema *schema; /* NULL for a part that stays bytes. */
    const void *message;
};

struct meaning {
    struct part key, value;
};

/* From the name of a partition's directory, which may go on with a slash. */
enum contents contents_of(const char *partition);

/* The parts live in the arena and point into the record. A type or version from another release is
 * left undecoded; false means that the record is malformed. */
bool contents_decode(enum contents contents, const struct batch *batch, const struct record *record,
                     struct arena *arena, struct meaning *meaning);
