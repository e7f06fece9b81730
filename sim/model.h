/* model.h: what the clients wrote, were told and read, checked against the idea of a log. It knows
 * nothing of how a broker works.
 *
 * Every batch has a number, from which the values of its records follow. Each acknowledgement under
 * acks=all and each read places a batch in its partition's history, and no later one may disagree.
 * At the end the audit walks the log as it is on disk. */
#pragma once

#include "base/map.h"
#include "base/writer.h"
#include "config/topic_config.h"
#include "record/builder.h"
#include "record/compression.h"
#include "sim/scenario.h"
#include "sim/verdict.h"

enum { NO_LEADER_EPOCH = -1, NO_OFFSET = -1 };

struct model_batch {
    struct model_partition *partition;
    int64_t timestamp; /* NO_TIMESTAMP in the oldest format. */
    uint16_t value_size, key_count;
    uint8_t record_count;
    uint8_t producer; /* Below CLIENTS_MAX. */
    enum codec codec;
    bool acks_all, idempotent;
    uint32_t transaction; /* Or 0. */

    /* Kept by the model. */
    bool sent, acked, audited;
    int64_t offset, size;
    int64_t producer_id;

    /* For markers.h and txn_model.h. */
    bool is_marker, commits;
    uint32_t marker;                 /* The batch that decides this one, or 0. */
    bool was_delivered, was_skipped; /* By a read_committed consumer. */
};

struct model_key {
    uint16_t number; /* The key is its two bytes, or four among transactions. */
    bool is_tombstone;
};

struct model_slot {
    uint32_t batch; /* 0 while nobody has seen this offset. */
    int32_t record;
    int32_t leader_epoch;
    int64_t committed_ms, missed_ms; /* If compacted: when first seen so, or 0. */
    int64_t stable_with;             /* The committed end when it was first called stable, or 0. */
};

/* A broker said that the first record at or after `timestamp` is at `offset`; or, with `found`
 * false, that there is none below `offset`. */
struct model_lookup {
    int64_t timestamp;
    bool found;
    int64_t offset, found_timestamp;
};

struct model_partition {
    const char *topic;
    int32_t index;
    char name[SCENARIO_NAME_MAX + 16];
    ARRAY(struct model_slot) history; /* By offset. */
    ARRAY(struct model_lookup) lookups;
    ARRAY(int64_t) passed;    /* Offsets that an old consumer was not given, among transactions. */
    bool has_old_reader;      /* So nobody writes zstd to it. */
    int64_t writes_in_flight; /* Under acks=all: sent and not acknowledged. */
    int64_t acked_ms;         /* When one last was acknowledged, or 0. */
    int64_t committed_end;    /* The highest watermark that any leader has had. */

    /* The faults have at some time exceeded the budget, so records may have been lost. Batches from
     * `trusted_from` on were made after the replicas had caught up again, and must not be. */
    bool excused;
    uint32_t trusted_from;

    /* For removals.h. The rest is zero for a partition that keeps all its records. */
    const struct topic_config *config;
    bool is_compacted, may_shrink;
    bool may_forget;     /* A replica may not know the producers of records that have left. */
    bool has_blind_spot; /* A marker may have come and gone unseen. */
    int64_t deletion_asked, deleted_end; /* The highest that were sent and acknowledged. */
    int64_t highest_start;               /* That any replica was seen to have. */
    int64_t size_max;                    /* No replica has more bytes from there on. */

    bool has_transactions;
    bool serves_transactions; /* It has some, or their state, or a pipeline's input or offsets. */
    int64_t stable_end;       /* The highest last stable offset that a client was given. */
};

static inline bool model_keeps_all(const struct model_partition *partition) {
    return !partition->is_compacted && !partition->may_shrink;
}

struct model {
    struct env *env;
    struct verdict *verdict;
    struct env_scratch codecs;
    ARRAY(struct model_batch) batches; /* Batch n is at index n - 1. */
    struct model_partition partitions[TOPICS_MAX * PARTITIONS_MAX];
    size_t partition_count;
    struct map producer_ids;
    struct map keyed_batches; /* From what compaction leaves of a batch to its number. */
    uint64_t acked_count;
    uint64_t lost_count;        /* Of those, beyond the budget. The audit counts them. */
    int64_t longest_silence_ms; /* Between two acknowledgements on a partition, under acks=all. */
    int64_t clock_spread_ms;    /* The most by which wall clocks have differed, the true one too. */
};

void model_init(struct model *model, struct env *env, struct verdict *verdict);
void model_free(struct model *model);
/* `topic` is borrowed. */
struct model_partition *model_add_partition(struct model *model, const char *topic, int32_t index);

struct model_batch *model_batch_of(const struct model *model, uint32_t number);
struct model_key model_key_of(const struct model_batch *batch, uint32_t number, int32_t record);
/* Extends the history to hold it. */
struct model_slot *model_slot(struct model *model, struct model_partition *partition,
                              int64_t offset);

/* Returns its number. One producer's batches for a partition must be stored in this order. */
uint32_t model_add_batch(struct model *model, struct model_batch batch);
/* Appends the batch as a producer sends it. */
void model_send_batch(struct model *model, uint32_t number, struct batch_fields fields,
                      struct writer *writer);
/* `offset` is NO_OFFSET if the broker only said that it had the batch already. */
void model_on_ack(struct model *model, uint32_t number, int64_t offset);
/* The producer has given up on the batch, which may yet be stored. */
void model_on_expiry(struct model *model, uint32_t number);
/* `witness` read this batch below a high watermark. Returns its number, or 0 if it is damaged. */
uint32_t model_on_read(struct model *model, struct model_partition *partition,
                       const struct batch *batch, const char *witness);
/* The same for a record on its own, as the old formats give it. */
void model_on_record(struct model *model, struct model_partition *partition,
                     const struct record *record, bool has_timestamp, const char *witness);
/* A leader has told `witness`, who had read up to `read_end`, that the log ends before that. */
void model_on_truncation(struct model *model, const struct model_partition *partition,
                         int64_t read_end, const char *witness);
/* One client was given these two latest offsets, in this order. */
void model_on_latest(struct model *model, const struct model_partition *partition, int64_t earlier,
                     int64_t later);
void model_on_lookup(struct model *model, struct model_partition *partition,
                     struct model_lookup lookup);
void model_on_producer_id(struct model *model, int64_t producer_id);

/* Checks all that was said of the partition against `log`: all its batches. */
void model_audit(struct model *model, struct model_partition *partition, struct bytes log);
