/* replicas.h: the replica manager. It keeps a partition for every replica that the committed
 * metadata puts on this broker, and serves the APIs that read and write them. */
#pragma once

#include "controller/link.h"
#include "log/log_dirs.h"
#include "metadata/image.h"
#include "net/request.h"
#include "replica/fetch_session.h"
#include "replica/old_fetch.h"
#include "replica/throttle.h"

struct partition;
struct verification;

/* Any may be NULL. */
struct replicas_observer {
    void *context;
    void (*partition_led)(void *context, const struct partition *partition);
    void (*watermark_raised)(void *context, const struct partition *partition);
    void (*directories_changed)(void *context);
};

/* How the coordinators take part in transactions. Any may be NULL. */
struct transaction_hooks {
    void *context;
    /* Sends AddPartitionsToTxn for the items that are asked. It calls verification_answered exactly
     * once, never inside this call, and within a bounded time, also when the node stops. An item
     * that got no answer has COORDINATOR_NOT_AVAILABLE or NETWORK_EXCEPTION. */
    void (*ask_coordinator)(void *context, struct verification *verification);
    /* False while a coordinator of this led partition could not replay a marker, as when it is
     * loading. The marker is refused with NOT_LEADER_OR_FOLLOWER, and will be sent again. */
    bool (*admits_marker)(void *context, const struct partition *partition);
    /* The log has just accepted this marker, which has its offset. See txn_marker_parse. */
    void (*marker_appended)(void *context, const struct partition *partition,
                            const struct batch *batch);
};

/* The node sets the first group of fields, zeroes the rest and calls replicas_init. */
struct replicas {
    struct env *env;
    const struct config *config;
    const struct image *image; /* The node repoints it, and then reports IMAGE_EVERYTHING. */
    struct log_dirs *log_dirs;
    struct controller_link *controller;
    struct replicas_observer observer;
    struct transaction_hooks transactions;

    int64_t broker_epoch; /* -1 until replicas_start. */
    bool stopped;
    struct map partitions; /* By struct partition_key. */
    struct map traffic;    /* traffic.h */
    struct task_group tasks;

    /* Work for the task that creates and deletes logs. */
    ARRAY(struct partition_key) missing;
    struct list retired;
    bool may_have_strays, housekeeping;
    struct signal housekeeping_due, settled;

    struct map fetchers; /* By the leader's id. */
    struct fetch_sessions sessions;
    struct old_fetches old_fetches;
    struct throttle leader_throttle, follower_throttle;
    struct list proposals; /* Partitions with an ISR change to send. */
    struct signal proposed;
    struct map misassigned; /* See assignment.c: the metadata has the wrong directory. */
    struct signal assignment_due;
    struct task_lock repairing;

    struct signal directories_changed;
    struct map stranded; /* homes.h */
    struct map moves;    /* moves.h */
    bool moves_have_changed;
    struct throttle move_throttle;
    struct map synced_topics; /* syncing.h */
    enum pledge { PLEDGE_NONE, PLEDGE_DUE, PLEDGE_GIVEN, PLEDGE_ENDING } pledge;
};

void replicas_init(struct replicas *replicas);

/* Takes up the roles that the image gives. The image must include the registration that has this
 * epoch, or the broker could resume a leader epoch from before a crash. Called again after every
 * later registration. */
void replicas_start(struct replicas *replicas, int64_t broker_epoch);
void replicas_on_change(struct replicas *replicas, const struct image_change *change);

/* Whether every replica in the image has its log. `settled` is raised when that becomes true. */
static inline bool replicas_are_settled(const struct replicas *replicas) {
    return !replicas->housekeeping;
}

void replicas_request_housekeeping(struct replicas *replicas);
/* For housekeeping: gives a replica back the log that was taken from it, or another in its place.
 */
void replicas_take_back(struct task *task, struct replicas *replicas, struct log *log);

/* Gives up every role, which makes all held requests end soon. */
void replicas_stop(struct replicas *replicas);
/* Once those have ended: frees everything, and leaves the logs to their directories. */
void replicas_free(struct task *task, struct replicas *replicas);

/* NULL if the broker has no such replica now. */
struct partition *replicas_find(const struct replicas *replicas, struct partition_key key);

/* True if the request names more than REQUEST_PARTITIONS_MAX partitions, and has been ended. */
bool replicas_refuse_if_too_wide(struct request *request, size_t partition_count);

void replicas_handle_produce(struct replicas *replicas, struct request *request);
void replicas_handle_fetch(struct replicas *replicas, struct request *request);
void replicas_handle_delete_records(struct replicas *replicas, struct request *request);
void replicas_handle_write_txn_markers(struct replicas *replicas, struct request *request);
void replicas_handle_describe_producers(struct replicas *replicas, struct request *request);
void replicas_handle_list_offsets(struct replicas *replicas, struct request *request);
void replicas_handle_offset_for_leader_epoch(struct replicas *replicas, struct request *request);
