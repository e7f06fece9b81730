/* invariants.h: what must hold among the nodes, whatever the faults, judged from what they report.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "base/uuid.h"
#include "sim/verdict.h"

/* A cluster that is served has no end, so only this many of the latest are sure to be remembered.
 */
enum { INVARIANTS_KEPT_MAX = 65536 };

struct metadata_digests {
    uint64_t record, image; /* 0 while unknown. */
};

struct invariants {
    struct env *env;
    struct verdict *verdict;
    struct map leaders;                      /* From a log and an epoch to a node's id. */
    ARRAY(struct metadata_digests) metadata; /* By offset, from `metadata_start` on. */
    int64_t metadata_start;
    int16_t metadata_level; /* As of the newest record. */
};

static inline int64_t invariants_metadata_end(const struct invariants *invariants) {
    return invariants->metadata_start + (int64_t)invariants->metadata.count;
}

void invariants_init(struct invariants *invariants, struct env *env, struct verdict *verdict);
void invariants_free(struct invariants *invariants);

/* One leader per epoch. The quorum's log has the zero id; `topic` is for the message. */
void invariants_on_leader(struct invariants *invariants, const char *topic, struct uuid topic_id,
                          int32_t partition, int32_t epoch, int32_t node_id);

/* Every node commits the same record at an offset, and builds the same image from the records up
 * to it. A digest of 0 is not compared. True if no node had come this far before. */
bool invariants_on_metadata(struct invariants *invariants, int64_t offset,
                            struct metadata_digests digests, int32_t node_id);
