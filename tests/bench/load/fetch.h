/* fetch.h: Fetch v11 about one topic, without a session. */
#ifndef KLAMM_LOAD_FETCH_H
#define KLAMM_LOAD_FETCH_H

#include "link.h"

enum { FETCH_PARTITION_MAX_BYTES = 1 << 20 };

struct fetch {
    const char *topic;
    int64_t partitions;
    int64_t max_wait_ms;
    bool committed_only;
};

/* A request is a beginning, fetch.partitions partitions and an end. */
void fetch_begin(struct link *link, struct fetch fetch);
/* Asks for whole batches of that size, so that no broker sends part of one in vain. */
void fetch_add(struct link *link, int64_t partition, int64_t offset, size_t batch_bytes);
void fetch_end(struct link *link);

struct fetched {
    int64_t partition;
    bool out_of_range; /* Any other error is fatal. */
    int64_t high_watermark;
    int64_t start_offset;
    struct reader records;
};

/* Returns how many partitions follow. */
int64_t fetch_read_head(struct reader *reply);
/* No load aborts a transaction, so a reply that lists one is fatal. */
struct fetched fetch_read_partition(struct reader *reply, const struct plan *plan);

#endif
