/* participant.h: a client that fills one seat of a group, with one process after another. Each
 * joins, reads its partitions and commits, until it leaves, is killed or meets a fatal error. */
#pragma once

#include "protocol/messages/fetch.h"
#include "sim/client.h"

enum { NO_GENERATION = -1 };

struct participant;

/* One way of being in a group. */
struct membership {
    /* Joins, or sends a heartbeat and does what the answer asks. */
    void (*keep)(struct task *task, struct participant *self);
    /* Only the heartbeat: it gives up no partition, and takes none. */
    void (*beat)(struct task *task, struct participant *self);
    void (*leave)(struct task *task, struct participant *self);
};

extern const struct membership classic_membership, consumer_membership;

static inline const struct membership *membership_of(enum group_protocol protocol) {
    return protocol == SPEAKS_CONSUMER ? &consumer_membership : &classic_membership;
}

/* What a member does with its partitions. */
struct duty {
    /* It reads only what is committed and stable, and sends no OffsetCommit. */
    bool is_transactional;
    /* Of each process. These two may be NULL. */
    void (*on_birth)(struct participant *self);
    void (*on_death)(struct participant *self);
    /* OffsetFetch gave this offset, with this number as its metadata. */
    void (*on_offset)(struct participant *self, int32_t partition, int64_t number, int64_t offset);
    /* Moves the partition's position. */
    void (*on_records)(struct participant *self, const struct fetch_response_partition *answer);
    /* One round of work. */
    void (*poll)(struct task *task, struct participant *self);
};

struct holding {
    int64_t since;              /* On the model's clock. */
    int64_t position;           /* NO_OFFSET until the group's offset has been read. */
    int64_t committed, checked; /* The offset last acknowledged, and last read back. */
};

/* What lasts as long as one process. */
struct life {
    enum life_state { LIFE_RUNNING, LIFE_LEAVING, LIFE_OVER } state;
    enum group_protocol protocol; /* Never SPEAKS_MIXED. */
    uint32_t release;             /* Which versions it speaks, from 0 to RELEASE_NEWEST. */
    int32_t session_timeout_ms, rebalance_timeout_ms;
    int32_t coordinator; /* Or NO_BROKER. */
    struct arena arena;  /* For one round of requests. */

    char member_id[128];
    int32_t generation; /* Or the member epoch. */
    bool is_in_step;    /* It has its assignment, and knows of no rebalance. */
    partition_mask owned;
    struct holding holdings[PARTITIONS_MAX];

    int32_t owned_generation; /* Classic: that of its last assignment. */
    /* The consumer protocol. */
    partition_mask assigned, reported;
    bool must_repeat; /* The next heartbeat has every field. */
    bool uses_pattern;
    const char *assignor;
};

struct participant {
    struct client client;
    const struct duty *duty;
    struct group_model *model;
    struct replica_set *offsets; /* The partition that holds the group. */
    int seat;
    struct bytes group_id, instance_id; /* The second is null unless it is static. */
    struct life life;
    struct span span; /* Of its latest call. */
};

/* Starts a member, which is the first thing in `size` zeroed bytes. */
void *participant_create(struct run *run, const struct workload *workload, const struct duty *duty,
                         size_t size);

static inline partition_mask partition_bit(int32_t partition) {
    return (partition_mask)1 << partition;
}

/* The indexes must be the topic's: any other is a violation. */
partition_mask participant_mask(struct participant *self, const struct int32_array *indexes);
struct int32_array participant_indexes(struct participant *self, partition_mask partitions);
/* The same for the whole of a life. */
int16_t participant_version(const struct participant *self, int16_t oldest, int16_t newest);

/* Calls the coordinator. NULL if none is known, the answer was lost or the process has ended. */
void *participant_call(struct task *task, struct participant *self, const struct api_schema *api,
                       int16_t version, const void *request);
/* True if there is no error. Otherwise reacts to it as Kafka's Java client does. */
bool participant_check(struct participant *self, const struct api_schema *api, int16_t error);
void participant_keep_id(struct participant *self, struct bytes member_id);
/* Tells the model that the latest call assigned these partitions. */
void participant_on_grant(struct participant *self, partition_mask partitions);
/* Owns exactly these from now on. */
void participant_own(struct participant *self, partition_mask partitions);

/* Reads the group's offsets, as a check and for partitions that have no position yet. */
void participant_read_offsets(struct task *task, struct participant *self);
void participant_commit(struct task *task, struct participant *self, partition_mask partitions);
/* Reads the group's offsets if there is need, or `anyway`. Returns what it owns and can fetch. */
partition_mask participant_find_positions(struct task *task, struct participant *self, bool anyway);
/* From the leader of one of these partitions. */
void participant_fetch(struct task *task, struct participant *self, partition_mask partitions);
partition_mask participant_uncommitted(const struct participant *self);

/* A group can settle only if its members allow for their own work, and a transaction that waits for
 * replicas at each step takes seconds. So once the faults have ended, a pipeline asks for more. */
static inline int32_t participant_rebalance_timeout_ms(const struct participant *self) {
    enum { TRANSACTION_MS = 10 * 1000 };
    bool needs_more = self->duty->is_transactional && self->client.run->healed;
    return self->life.rebalance_timeout_ms + (needs_more ? TRANSACTION_MS : 0);
}
