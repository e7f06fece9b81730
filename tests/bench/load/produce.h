/* produce.h: writing with acks=all, and keeping a ledger of what was acknowledged where. */
#ifndef KLAMM_LOAD_PRODUCE_H
#define KLAMM_LOAD_PRODUCE_H

#include "batch.h"
#include "link.h"

struct writers {
    const struct plan *plan;
    struct batch batch;
    struct link *links;
    int64_t unspent_bytes;
    int64_t acknowledged; /* Batches, in all. */
    /* For each slot of each link, the lowest offset that keeps its batches in order. */
    int64_t *next_offsets;
    /* For each partition, the stamps of its acknowledged batches in the order of their offsets. */
    struct buffer ledgers[PLAN_PARTITIONS_MAX];
};

/* Connects, and has one request acknowledged on each link, so that handshakes and the followers'
 * discovery of a new topic are over before anything is timed. */
struct writers *writers_open(const struct plan *plan);
void writers_close(struct writers *writers);

/* The two halves of a driver. They take a struct writers, and stop at plan->max_bytes. */
bool writers_prepare(void *context, struct link *link);
void writers_on_reply(void *context, struct link *link, struct reader reply);

/* The length of a partition's ledger, and one entry. */
int64_t writers_count(const struct writers *writers, int64_t partition);
int64_t writers_stamp(const struct writers *writers, int64_t partition, int64_t place);

#endif
