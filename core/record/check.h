/* check.h: the work that looks inside a batch, whatever its codec. It needs no env, so it can run
 * as a job. */
#pragma once

#include "base/io.h"
#include "protocol/errors.h"
#include "record/batch.h"

/* What one partition of a Produce request carries, and the rules of its topic. */
struct batch_check {
    uint8_t *data;
    size_t size;
    int16_t produce_version;
    size_t size_max;
    int64_t now_ms; /* Wall clock. */
    int64_t timestamp_before_max_ms, timestamp_after_max_ms;
    bool log_append_time;
    bool require_keys;

    /* Results. */
    size_t decompressed_size; /* The work that it took. A failed attempt counts as the most. */
    enum kafka_error error;
    const char *message; /* A literal for the client, or NULL with KAFKA_NONE. */
    int32_t bad_record;  /* The index of the first record at fault, or -1. */
    struct batch batch;  /* With KAFKA_NONE: the batch as it now stands. */
};

/* Makes the checks of a Kafka leader, and gives its error codes. A batch that passes is mended in
 * place, CRC included: it gets its true largest timestamp, or the log-append time. `scratch` is
 * used only for a compressed batch. */
void batch_check_run(struct batch_check *check, struct io_scratch *scratch);

/* The most bytes that looking inside `data`, which may be anything, can touch: a job's cost. */
size_t batch_check_cost(struct bytes data);

/* The first record of a whole batch whose timestamp is at least `timestamp`. False if there is
 * none, or the records cannot be read. */
bool batch_find_timestamp(const struct batch *batch, int64_t timestamp, struct io_scratch *scratch,
                          int64_t *offset, int64_t *found);
