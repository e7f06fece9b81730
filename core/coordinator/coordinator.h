/* coordinator.h: runs a state machine over each partition of an internal topic that this broker
 * leads. One partition in one leader epoch is a shard.
 *
 * A handler decides and adds records; only replaying records, once the log has accepted them,
 * changes durable state. Every answer waits until all that its shard has replayed is below the high
 * watermark. When the epoch ends or the log refuses a write the state is thrown away, so nothing is
 * ever rolled back. */
#pragma once

#include "record/builder.h"
#include "record/txn_marker.h"
#include "replica/partition.h"

enum { LOGGED_ID_SIZE_MAX = 200 };

#define NULL_BYTES ((struct bytes){0})

/* printf("%.*s", ID_ARG(id)): a client's string, cut so that the rest of the line survives. */
#define ID_ARG(id) BYTES_ARG(bytes_make((id).data, MIN((id).size, LOGGED_ID_SIZE_MAX)))

struct shard;

struct machine {
    const char *topic;
    void *(*create)(struct shard *shard);
    /* Any bytes are safe. An error keeps the shard from loading. */
    enum status (*replay)(void *state, const struct record *record);
    /* The whole log has been replayed: timers may start. */
    void (*start)(void *state);
    /* Finishes the calls that it has parked. The shard's tasks have ended. */
    void (*destroy)(void *state);

    /* May be NULL. The high watermark may have risen. */
    void (*on_commit)(void *state);
    /* Both or neither: a record that belongs to a producer's transaction, and the end of that. */
    enum status (*replay_pending)(void *state, int64_t producer_id, const struct record *record);
    void (*replay_marker)(void *state, struct txn_marker marker);
};

/* Its maker sets the first group of fields and `shards.env`, and zeroes the rest. */
struct coordinator {
    struct env *env;
    const struct replicas *replicas;
    const struct machine *machine;
    int64_t commit_timeout_ms;
    size_t load_buffer_size;

    struct map shards; /* The latest of each partition, by its index. */
    struct task_group tasks;
};

struct shard {
    struct coordinator *coordinator;
    struct partition *partition;
    int32_t leader_epoch;
    void *state;
    struct task_group tasks; /* For the machine. They are stopped before it is destroyed. */

    /* Private. */
    enum shard_phase { SHARD_LOADING, SHARD_SERVING, SHARD_FAILED } phase;
    int64_t replayed_end;
    struct writer batch;
    struct batch_builder builder;
    struct shard_transaction {
        bool is_set;
        int64_t producer_id;
        int16_t producer_epoch;
        uint64_t guard;
    } transaction;
    struct list answered; /* Calls that wait for the watermark, oldest first. */
    struct signal changed;
    struct delayed watcher;
    struct watch watch;
};

/* This broker has become the leader of a partition of any topic. A shard ends by itself. */
void coordinator_on_led(struct coordinator *coordinator, const struct partition *led);
/* After replicas_stop, and before replicas_free. */
void coordinator_free(struct task *task, struct coordinator *coordinator);

/* For transaction_hooks. Both ignore the partitions of other topics. */
bool coordinator_admits_marker(const struct coordinator *coordinator,
                               const struct partition *partition);
void coordinator_on_marker(struct coordinator *coordinator, const struct partition *partition,
                           const struct batch *batch);

/* The partition that holds `key`, by Kafka's hash; or -1 if `topic` is NULL or has none. */
int32_t coordinator_partition_for(const struct image_topic *topic, struct bytes key);
/* The same for a topic with `count` partitions, of which there is at least one. */
int32_t coordinator_partition_among(size_t count, struct bytes key);
/* NULL if this broker does not lead the key's partition. */
struct shard *coordinator_shard_for(const struct coordinator *coordinator, struct bytes key);

/* Whether the partition is still led in the shard's epoch. Nothing that an older shard does can
 * touch a newer one, in whatever order they load and unload (KAFKA-10614). */
bool shard_is_led(const struct shard *shard);
/* NONE if the shard is serving, or else what to tell a client. */
enum kafka_error shard_check(const struct shard *shard);
/* Whether enough replicas are in sync for a write to commit now. A write that can be refused
 * without harm should ask first, since every later answer would wait behind it. */
bool shard_can_commit(const struct shard *shard);

/* Adds a record to the next batch, which must be written before the next wait. A null value is a
 * tombstone. */
void shard_add(struct shard *shard, struct bytes key, struct bytes value);
/* Before its first record: makes the next batch part of a producer's transaction. Writing it can
 * then also fail, harmlessly, with INVALID_TXN_STATE or INVALID_PRODUCER_EPOCH. */
void shard_join_transaction(struct shard *shard, int64_t producer_id, int16_t producer_epoch,
                            uint64_t guard);
size_t shard_batch_size_max(const struct shard *shard);
/* Whether writing it would fail, so that there is no use in adding more. */
bool shard_batch_is_too_large(const struct shard *shard);
/* Appends the batch, if there is one, and replays it: all of it or none. MESSAGE_TOO_LARGE leaves
 * the shard as it was; after NOT_COORDINATOR its state is about to be destroyed. */
enum kafka_error shard_write(struct shard *shard);
/* For a run of records that need not be atomic: writes the batch if it has grown large. */
enum kafka_error shard_write_if_large(struct shard *shard);
