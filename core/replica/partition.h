/* partition.h: this broker's replica of one partition: its role, and as leader the high watermark.
 *
 * The watermark is the lowest log end among all the replicas that the controller could elect, so
 * every record below it survives a change of leader. It stands still while the ISR is smaller than
 * min.insync.replicas, which is what keeps the replicas that have left electable (KIP-966). */
#pragma once

#include "purgatory/purgatory.h"
#include "replica/replicas.h"
#include "replica/traffic.h"

enum role { ROLE_NONE, ROLE_LEADER, ROLE_FOLLOWER };

/* What a leader knows of one replica, itself included. */
struct member {
    int32_t id;
    bool in_isr;   /* As the controller has committed it. */
    bool proposed; /* In the ISR that we are asking for. */
    bool awaited;  /* The controller may have taken it in, so the watermark waits (KIP-497). */
    int64_t proposed_epoch; /* The broker epoch under which it earned its place (KIP-903). */

    /* From its latest fetch, or -1: progress counts only for the incarnation that made it. */
    int64_t start_offset, end_offset, broker_epoch;
    int64_t fetched_ms, leader_end_at_fetch;
    int64_t caught_up_ms;   /* When it last had all that the leader had, or NEVER_MS. */
    int64_t told_watermark; /* In the latest answer to it. */
};

#define NEVER_MS (INT64_MIN / 2)

struct partition {
    struct replicas *replicas;
    struct partition_key key;
    struct log *log;
    struct traffic *traffic;

    enum role role;
    int32_t leader_id, leader_epoch, partition_epoch;
    bool is_throttled; /* As leader, towards followers outside the ISR; or as such a follower. */
    bool is_lost;      /* See assignment_set_lost. */
    /* Checked whenever the role, an epoch, the watermark or an end of a log has changed. */
    struct purgatory_key waiters;
    struct timer timer;          /* A leader's check for laggards; a follower's backoff. */
    struct list_link queue_link; /* In the proposals, or in one of the fetcher's lists. */
    int32_t mentions;            /* Zero, except while a ListOffsets is checked for repeats. */

    /* As leader. */
    ARRAY(struct member) members;
    size_t isr_size, isr_size_min;
    int64_t epoch_start_offset;
    struct proposal {
        bool pending;
        bool in_doubt; /* A copy was sent that may yet reach the controller. */
        int64_t next_ms;
    } proposal;

    /* As follower. */
    struct fetcher *fetcher;
    int64_t leader_watermark, backoff_ms;
    bool truncating; /* Changes of role wait until this is over. */
    struct fresh_copy {
        int32_t leader_epoch;
        int64_t deadline_ms, high_watermark;
    } fresh_copy; /* See absence.h. */

    /* See repair.h. One that compaction has outrun is not fetched for. */
    bool is_being_repaired, is_outrun;

    /* Tasks inside the log. The partition is not freed until they have left. */
    size_t users;
    struct signal unused;
    bool retired;
    struct list_link retired_link;
};

/* printf(PARTITION_FORMAT ": ...", PARTITION_ARG(partition)) */
#define PARTITION_FORMAT "%s-%d"
#define PARTITION_ARG(partition) (partition)->log->topic, (partition)->key.index

struct partition *partition_create(struct replicas *replicas, struct log *log);
/* Takes the role, ISR and settings that the image gives. */
void partition_apply_metadata(struct partition *partition);
/* Gives up its role for good. */
void partition_retire(struct partition *partition);
/* Waits for the users of a retired partition, and frees it without its log. */
void partition_free(struct task *task, struct partition *partition);

void partition_enter(struct partition *partition);
void partition_leave(struct partition *partition);

/* NULL if the image has no such topic. */
const struct image_topic *partition_name_topic(const struct replicas *replicas,
                                               const struct partition_name *name);
/* The replica that a request names, or NULL and the error to answer with. It has a role. */
struct partition *partition_resolve(const struct replicas *replicas,
                                    const struct partition_name *name, enum kafka_error *error);
/* The fence of KIP-320. An epoch of -1 passes. */
enum kafka_error partition_check_epoch(const struct partition *partition, int32_t leader_epoch);

/* Where a client that came to the wrong broker should go (KIP-951). */
struct leader_hint {
    int32_t id, epoch;
    struct bytes host, rack; /* Views into the image. */
    int32_t port;
};

/* False unless `error` calls for a hint and there is one to give. Its id may be NO_LEADER. */
bool partition_hint_leader(const struct replicas *replicas, const struct partition_name *name,
                           enum kafka_error error, const char *listener, struct leader_hint *hint);

/* Raises the watermark as far as is safe, and wakes the waiters if it moved. */
void partition_advance_watermark(struct partition *partition);
