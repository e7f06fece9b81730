/* wounds.h: damage to synced files, and the ledger that keeps it repairable and sees it repaired.
 *
 * Damage happens on the disk, beneath a page cache that goes on hiding it. So a fault of this kind
 * lies in wait, and takes effect when its node next starts. */
#pragma once

#include "base/fs.h"
#include "sim/budget.h"
#include "sim/member.h"
#include "sim/verdict.h"

enum { WOUNDS_MAX = 64, ROT_WAITING_MAX = 16, WOUND_PATH_MAX = 160 };

enum wound_kind {
    WOUND_SEGMENT,
    WOUND_METADATA_SNAPSHOT,
    WOUND_EVIDENCE, /* To a file by which damage is told from a torn write. */
    WOUND_OTHER,    /* To one that is mended or rebuilt when it is next needed. */
};

/* Open until the bytes that it covers have changed. */
struct wound {
    enum wound_kind kind;
    int32_t node;
    char path[WOUND_PATH_MAX];
    size_t position, size; /* A segment's whole batches; to the file's end if that was cut. */
    uint64_t digest;       /* Of those bytes. */
    bool is_removal;

    /* Of a segment. */
    struct replica_set *set; /* NULL for the metadata log. */
    struct range offsets;    /* With a batch to spare on each side. */
};

struct wounds {
    BOUNDED(struct wound, WOUNDS_MAX) open;
    struct rot {
        enum fault_kind kind;
        struct rng rng;
    } waiting[NODES_MAX + 1][ROT_WAITING_MAX];
    size_t waiting_count[NODES_MAX + 1];
    bool is_watched;
};

/* fault_rot.c */

/* Does to a node that is about to start what lay in wait for it. */
void rot_surface(struct member *member);

/* wounds.c */

/* Whether the cluster can recover from this, with all that is open. The wound has its node, path
 * and bytes, and gets the rest. */
bool wounds_admit(struct run *run, struct wound *wound, bool is_one_bit);
/* Of one that has been admitted. */
bool wound_is_in_compacted(const struct wound *wound);
/* Once the file has been damaged. */
void wounds_add(struct run *run, struct wound wound);
/* Names a segment or a metadata snapshot that is still damaged. */
void wounds_find_open(struct run *run, struct verdict *verdict);
