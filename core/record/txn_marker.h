/* txn_marker.h: the control batch that ends a producer's transaction in one partition. Its one
 * record has the key (version, type) and the value (version, coordinator epoch). */
#pragma once

#include "base/writer.h"
#include "record/batch.h"

struct txn_marker {
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t coordinator_epoch;
    bool commits; /* Otherwise it aborts. */
};

/* Appends the batch, at offset 0. The result's bytes last until the writer next grows. */
struct batch txn_marker_build(struct writer *writer, struct txn_marker marker, int64_t timestamp);

/* Needs the whole batch. False for any other batch, and for a marker that compaction has emptied.
 */
bool txn_marker_parse(const struct batch *batch, struct txn_marker *marker);
