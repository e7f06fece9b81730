/* check.h: the work that looks inside a batch, whatever its codec. It needs no env, so it can run
 * as a job. */
#pragma once

#include "base/buffer.h"
#include "protocol/errors.h"
#include "record/compression.h"

enum { BAD_RECORDS_MAX = 16 };

enum record_fault { RECORD_MISPLACED, RECORD_WITHOUT_KEY, RECORD_STAMPED, RECORD_UNTIMELY };

/* A literal for the client. */
const char *record_fault_text(enum record_fault fault);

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
    bool recompresses; /* A batch in another codec is made again in `compression`. */
    struct compression compression;

    /* Results. */
    size_t decompressed_size; /* The work that it took. A failed attempt counts as the most. */
    enum kafka_error error;
    const char *message; /* A literal for the client, or NULL with KAFKA_NONE. */
    size_t bad_count;
    struct bad_record {
        int32_t index;
        enum record_fault fault;
    } bad_records[BAD_RECORDS_MAX]; /* The first of those at fault (KIP-467). */
    struct batch batch;             /* With KAFKA_NONE: the batch as it now stands. */
    struct buffer *rebuilt; /* Holds a recompressed batch, or NULL. The caller sets its env. */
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
