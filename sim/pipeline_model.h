/* pipeline_model.h: what the members of one group made of each input partition, checked against the
 * idea of exactly-once processing.
 *
 * A step takes a range of input offsets. In one transaction it writes a batch, if the range held
 * anything to read, and commits the range's end as the group's offset, with the step's number as
 * the metadata. Times are on the clock of the group's model. */
#pragma once

#include "sim/group_model.h"
#include "sim/txn_model.h"

struct step {
    uint32_t transaction;
    int64_t from, to;
    uint32_t output; /* A batch, or 0. */

    /* Of its TxnOffsetCommit. Each is 0 until it has happened. */
    int64_t sent, stored;
    /* A copy of that request was lost. In the old flow it can land in a later transaction. */
    bool has_stray;
};

/* Its maker sets the first group of fields and zeroes the rest. */
struct pipeline_model {
    struct txn_model *transactions;
    struct model_partition *inputs; /* The first of the topic's partitions. */
    int32_t partition_count;

    struct pipeline_history {
        ARRAY(struct step) steps;     /* Step n is at index n - 1. */
        ARRAY(struct range) forgiven; /* Inputs that an anomaly of Kafka's protocol has touched. */
    } partitions[PARTITIONS_MAX];
};

void pipeline_model_free(struct pipeline_model *model);

/* Returns its number. */
uint32_t pipeline_model_add_step(struct pipeline_model *model, int32_t partition, struct step step);
/* NULL if there is none of that number. */
struct step *pipeline_model_step(const struct pipeline_model *model, int32_t partition,
                                 int64_t number);

/* A fetch of stable offsets gave this number, which may be any, and this offset. */
void pipeline_model_on_read(struct pipeline_model *model, int32_t partition, int64_t number,
                            int64_t offset, struct span span);

/* After txn_model_audit: each committed input has exactly one committed output. */
void pipeline_model_audit(struct pipeline_model *model);
