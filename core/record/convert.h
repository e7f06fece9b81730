/* convert.h: between batches, which are all that a log holds, and the message sets of clients from
 * before Kafka 0.11 (message_set.h). Both directions need no env, so they can run as jobs. */
#pragma once

#include "record/check.h"
#include "record/message_set.h"

/* batch_check_run for Produce 0 to 2. A message set, which is plain messages or one wrapper,
 * becomes one batch in `rebuilt`: in the topic's codec, or else in its own. A batch is checked as
 * it is. */
void convert_up(struct batch_check *check, struct io_scratch *scratch);
/* Afterwards, on the core thread. Ignores a check that converted nothing. */
void convert_up_count(const struct batch_check *check, struct meters *meters);
/* As batch_check_cost. */
size_t convert_up_cost(struct bytes data);

/* Turns stored batches into messages, each batch with a codec into a wrapper. Offsets keep their
 * gaps. Markers, emptied batches and the headers of records have no old form, and are left out. */
struct down_conversion {
    struct bytes batches; /* A fragment at the end is ignored. */
    int64_t offset;       /* Records below it are left out. */
    int8_t magic;
    size_t size_max;   /* Of the result. */
    bool at_least_one; /* The first message or wrapper even if it is larger than size_max. */
    /* It ends, in the middle of a batch if need be, once the messages before compression or the
     * records after decompression amount to this. */
    size_t work_max;

    /* Results. */
    struct job_bytes messages;        /* The caller frees them. */
    size_t batch_count, batches_size; /* Of those that gave messages. */
    size_t work;
    int64_t next_offset; /* All from `offset` up to here is in `messages`, or has no old form. */
    /* Why the batch at next_offset cannot be converted: zstd, or damage. */
    enum kafka_error error;
};

void convert_down(struct down_conversion *conversion, struct io_scratch *scratch);
