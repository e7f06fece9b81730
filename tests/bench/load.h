/* load.h: writing to an empty topic, reading it, and proving that it holds what was written. */
#ifndef KLAMM_LOAD_LOAD_H
#define KLAMM_LOAD_LOAD_H

#include "batch.h"

enum { LOAD_PARTITIONS_MAX = 1024 };

struct load_plan {
    const char *topic;
    uint16_t port;
    uint32_t partitions;
    uint32_t connections; /* Of writers. Each partition has one reader. */
    uint32_t in_flight;   /* Per writer. */
    uint32_t batch_records;
    uint32_t value_bytes;
    int64_t max_bytes; /* Of batches written in all. */
};

struct load {
    struct load_plan plan;
    struct batch batch;
    /* For each partition, the stamps of its acknowledged batches in the order of their offsets. */
    struct buffer ledgers[LOAD_PARTITIONS_MAX];
};

void load_init(struct load *load, struct load_plan plan);
void load_free(struct load *load);

/* The clock that deadlines are on. */
int64_t load_now_ns(void);

/* Writes with acks=all until the deadline or plan.max_bytes, once. Returns how many batches. */
int64_t load_produce(struct load *load, int64_t deadline_ns);

/* Reads the topic over and over until the deadline, checking the offset and length of each batch.
 * Returns how many batches. */
int64_t load_fetch(struct load *load, int64_t deadline_ns);

/* Reads the topic once. It must hold, byte for byte, each acknowledged batch at the offset that
 * the broker gave it, and nothing else. Returns how many batches. */
int64_t load_verify(struct load *load);

#endif
