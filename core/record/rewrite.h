/* rewrite.h: makes a batch again from some of its records, as compaction does. The batch keeps its
 * range of offsets, its producer's fields and its codec. It needs no env, so it can run as a job.
 */
#pragma once

#include "record/compression.h"

/* Growing memory that a job gets from its scratch. Zeroed memory is an empty one. */
struct job_bytes {
    uint8_t *data;
    size_t size, capacity;
};

void job_bytes_append(struct job_bytes *bytes, struct bytes more, struct io_scratch *scratch);
void job_bytes_free(struct job_bytes *bytes, struct io_scratch *scratch);

static inline struct bytes job_bytes_view(const struct job_bytes *bytes) {
    return bytes_make(bytes->data, bytes->size);
}

struct batch_remains {
    struct bytes records; /* The `bytes` of sound records of the batch, end to end. May be none. */
    int32_t record_count;
    int64_t max_timestamp;
    bool sets_horizon; /* It takes the place of the base timestamp (KIP-534). */
    int64_t horizon_ms;
    bool clears_horizon;
};

/* A horizon lengthens records, which must not take them past DECOMPRESSED_SIZE_MAX. */
bool batch_remains_can_take_horizon(const struct batch_remains *remains);

/* Appends the new batch to `output`. */
void batch_rewrite(const struct batch *batch, const struct batch_remains *remains,
                   struct job_bytes *output, struct io_scratch *scratch);
