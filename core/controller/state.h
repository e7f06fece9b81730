/* state.h: private to this folder: the controller's state, and what its files offer each other.
 *
 * One thing is decided at a time. Requests wait in `queued` while a sweep runs, so nothing but the
 * sweep changes the image then. Once decided, they wait in `held` for their records to commit. */
#pragma once

#include "controller/controller.h"
#include "controller/election.h"
#include "protocol/errors.h"

/* Records that have been decided and not yet appended. Empty between events. */
struct journal {
    struct writer bytes;
    ARRAY(struct bytes) records; /* Only the sizes are set, since `bytes` moves as it grows. */
};

/* A pass over all partitions that brings each in line with the state of its brokers. */
struct sweep {
    const void *topic_cursor; /* NULL when no sweep is running. */
    size_t partition;
    int32_t unclean_broker;
    bool prefers_first; /* Set after sweep_start, to move leaders to their preferred replicas. */
    size_t leaders_changed; /* Still valid after the sweep. */
    char cause[96];
};

/* What the active controller knows of a running broker, and does not write down. */
struct session {
    struct controller *controller;
    int32_t broker_id;
    bool heard_from;         /* False if it was only inherited from the last controller. */
    int64_t metadata_offset; /* The last that the broker has applied, or -1. */
    int64_t handover_offset; /* What the others must apply before it may stop, or -1. */
    struct timer timer;
    struct list_link expired_link;
};

struct controller {
    struct env *env;
    const struct config *config;
    char *cluster_id;
    struct raft *raft;
    const struct image *first; /* What a new cluster starts with, or NULL. */

    struct image *image; /* NULL unless activated. */
    int32_t epoch;
    bool deposed; /* An append was refused. The event in hand ends, and the state is dropped. */
    int64_t appended_end, committed_end;
    struct journal journal;
    struct sweep sweep;
    struct list queued, held; /* struct call */
    struct map sessions;      /* struct session, by broker id. */
    struct list expired;      /* Sessions whose brokers are yet to be fenced. */
    struct timer idle_timer, sweep_timer, balance_timer;
    bool balance_is_due;
};

/* A request in the controller's hands. It lives in the request's arena. */
struct call {
    struct request *request;
    const struct handler *handler;
    bool swept; /* `decide` has returned NULL before. */
    const void *response;
    int64_t depends_on_end;
    struct list_link link;
    struct timer timer;
};

struct handler {
    /* Writes records and returns the response, built in the request's arena. Or it starts a sweep
     * and returns NULL, and is called again after the sweep, before anything else is decided. With
     * both a sweep and a response, the reply does not wait for the sweep. */
    const void *(*decide)(struct controller *controller, struct call *call);
    /* The response that fails the whole request. */
    const void *(*fail)(struct request *request, enum kafka_error error);
};

/* `{KAFKA_NONE}` refuses nothing. */
struct refusal {
    enum kafka_error error;
    const char *reason;
};

#define REFUSAL(error, arena, ...)                                                                 \
    ((struct refusal){error, (const char *)arena_format(arena, __VA_ARGS__).data})

/* controller.c */

/* Takes over the request. It fails with REQUEST_TIMED_OUT after `timeout_ms`, if that is positive,
 * though its records may yet commit. */
void controller_submit(struct controller *controller, struct request *request,
                       const struct handler *handler, int64_t timeout_ms);
/* Does the work that is waiting and sends the replies that are due. Not for use in `decide`. */
void controller_run(struct controller *controller);

/* journal.c */

void journal_write(struct controller *controller, const struct schema *schema, const void *record);
void journal_write_encoded(struct controller *controller, struct bytes record);
/* Appends what has been written as one batch, and replays it. Partitions and brokers in the image
 * may move. */
void journal_flush(struct controller *controller);
/* For records that need not be atomic: flushes if there are enough for a batch. */
void journal_flush_if_full(struct controller *controller);
/* A partition that a request names twice must be judged, the second time, by its new state. `seen`
 * starts empty, and collects the partitions. */
void journal_flush_if_repeated(struct controller *controller, struct map *seen,
                               struct uuid topic_id, int32_t index);
/* Logs and writes what the election changes, and flushes if full. False if that is nothing. */
bool journal_write_election(struct controller *controller, const struct election *election,
                            const struct image_topic *topic, int32_t index, const char *cause);
void journal_start_idling(struct controller *controller);

/* sweep.c */

/* `unclean_broker` has lost its claim to every ELR, or is -1. The cause ends each log line. */
void sweep_start(struct controller *controller, int32_t unclean_broker, const char *cause, ...)
    PRINTF_LIKE(3, 4);
/* Does a bounded part of the sweep. */
void sweep_continue(struct controller *controller);

/* Has a sweep for preferred leaders come due every leader.imbalance.check.interval.seconds. */
void sweep_schedule_balancing(struct controller *controller);
/* Starts that sweep if it is due. */
bool sweep_start_balancing(struct controller *controller);

static inline bool sweep_is_running(const struct controller *controller) {
    return controller->sweep.topic_cursor != NULL;
}

/* new_partitions.c */

enum {
    NEW_PARTITIONS_MAX = 10000, /* In one request, as in Kafka. */
    NEW_REPLICAS_MAX = 160000,  /* So a topic and all its settings fit in a batch. */
};

/* NULL if these can be a partition's replicas, or else a clause that says why not. */
const char *replicas_problem(const struct image *image, const struct int32_array *ids,
                             struct arena *arena);
/* The same for a new partition, which needs `replica_count` of them and a leader. */
const char *new_replicas_problem(const struct image *image, const struct int32_array *ids,
                                 size_t replica_count, struct arena *arena);
struct refusal new_partitions_check_room(const struct image *image, size_t count,
                                         struct arena *arena);
/* Fills in `count` lists of replicas. */
struct refusal new_partitions_place(const struct image *image, size_t count, size_t replica_count,
                                    struct int32_array *replicas, struct arena *arena);
void new_partition_write(struct controller *controller, struct uuid topic_id, size_t index,
                         const struct int32_array *replicas, struct arena *arena);

/* session.c */

/* NULL if the broker has none, or it has expired. */
struct session *session_find(const struct controller *controller, int32_t broker_id);
/* Starts the session, or gives it its whole timeout again. */
struct session *session_renew(struct controller *controller, int32_t broker_id);
void session_end(struct controller *controller, int32_t broker_id);
/* Fences the broker of one expired session. False if there is none. */
bool sessions_expire_one(struct controller *controller);
void sessions_inherit(struct controller *controller);
void sessions_free(struct controller *controller);

/* Writes and flushes the change. The caller sweeps if partitions are affected. */
void broker_set_fenced(struct controller *controller, const struct image_broker *broker,
                       bool fenced);
/* NULL unless `epoch` is that of the broker's current registration. */
const struct image_broker *broker_at_epoch(const struct controller *controller, int32_t id,
                                           int64_t epoch);
