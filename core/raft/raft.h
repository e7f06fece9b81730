/* raft.h: KRaft, the quorum that replicates the metadata log. A voter votes and may lead; any
 * other node is an observer, which only follows. The voters are those of the latest Voters record
 * in the log, committed or not (KIP-853), or else those of controller.quorum.voters.
 *
 * A record is committed once a majority of the voters has synced it, together with a record of the
 * epoch of the leader that counts them. The quorum owns __cluster_metadata-0: the log, its
 * snapshots and the quorum-state file. Records are opaque to it. */
#pragma once

#include "base/task.h"
#include "base/uuid.h"
#include "config/config.h"
#include "protocol/errors.h"

struct raft;
struct request;

enum { RAFT_BATCH_SIZE_MAX = 8 * MIB };

/* The one feature whose level is kept in control records, and not in the metadata. */
#define RAFT_FEATURE "kraft.version"
enum { RAFT_VERSION_STATIC, RAFT_VERSION_DYNAMIC };

/* A controller, and where it listens. */
struct contact {
    int32_t id;               /* Below -1 for a bootstrap server, whose id we do not know. */
    struct uuid directory_id; /* Zero if any will do. */
    char host[CONFIG_NAME_MAX + 1];
    uint16_t port; /* 0 only for this node as a sole voter: the port that its listener is given. */
};

/* The state machine that the log drives. Each function is called from the event loop or from a
 * task, never inside raft_append or a handler. None may wait, and any may call raft_append. A
 * status other than STATUS_OK stops the node. */
struct raft_listener {
    void *context;

    /* Each committed record, in order, without control records. Nothing else runs between the
     * first `apply` of a batch and the `applied` that covers it. */
    enum status (*apply)(void *context, int64_t offset, struct bytes record);
    /* After a run of whole batches (control batches count), and after `snapshot_end`. */
    void (*applied)(void *context, int64_t end_offset);

    /* A snapshot replaces the whole state. Nothing else runs between its begin and its end. */
    void (*snapshot_begin)(void *context);
    enum status (*snapshot_record)(void *context, struct bytes record);
    void (*snapshot_end)(void *context);
    /* Emits the state as of the last `applied`. */
    void (*snapshot_write)(void *context, void (*emit)(void *sink, struct bytes record),
                           void *sink);

    /* `leader_id` is -1 for none. It names this node only once the whole log, up to its own
     * LeaderChange batch, has been applied. The loss of the lead is told at once: nothing that is
     * applied afterwards can be mistaken for what this node appended. */
    void (*leader_changed)(void *context, int32_t leader_id, int32_t epoch);

    /* Optional. False while the state as of the last `applied` is not fit for a snapshot. */
    bool (*may_snapshot)(void *context);
};

/* NULL if the task was cancelled, or after env_fail. `config` and `cluster_id` are borrowed until
 * raft_close; `listener` is copied, and is first called after this has returned. */
struct raft *raft_open(struct task *task, const struct config *config, const char *cluster_id,
                       struct uuid directory_id, const struct raft_listener *listener);

/* Before a shutdown. A leader hands over to another voter, and waits a bounded time for that. From
 * now on this node votes and follows, but stands in no election. A quorum of one keeps leading. */
void raft_resign(struct task *task, struct raft *raft);

/* Answers the requests that it holds and frees everything, also in a cancelled task. From this
 * call on, the listener is not called and no request may be handed in. */
void raft_close(struct task *task, struct raft *raft);

/* -1 if unknown. This may name this node before `leader_changed` has. */
int32_t raft_leader(const struct raft *raft);
int32_t raft_epoch(const struct raft *raft);
/* Whether the listener has been given all that was committed at some moment since raft_open. */
bool raft_has_caught_up(const struct raft *raft);
/* The offset that the next appended record gets. */
int64_t raft_end_offset(const struct raft *raft);

/* The level of kraft.version. */
int16_t raft_version(const struct raft *raft);
/* The id of each voter in turn, and then -1. */
int32_t raft_voter_id(const struct raft *raft, size_t number);
/* Finds a voter or the leader. `listener` names one of its listeners, and where it has no such one,
 * or that is NULL, the first of controller.listener.names stands in. */
bool raft_locate(const struct raft *raft, int32_t id, const char *listener,
                 struct contact *contact);

/* For the leader of a static quorum: why it cannot become dynamic now, or NULL. */
const char *raft_upgrade_problem(const struct raft *raft);
/* When there is none. Appends one batch. */
void raft_upgrade(struct raft *raft);

/* Appends copies of one or more records as one atomic batch. False, with nothing appended, unless
 * `leader_changed` has named this node for `epoch` and it still leads, or if the batch would be
 * larger than RAFT_BATCH_SIZE_MAX. */
bool raft_append(struct raft *raft, int32_t epoch, const struct bytes *records, size_t count);

/* For requests on a controller listener, at every version of their schemas. */
void raft_handle_vote(struct raft *raft, struct request *request);
void raft_handle_begin_quorum_epoch(struct raft *raft, struct request *request);
void raft_handle_end_quorum_epoch(struct raft *raft, struct request *request);
void raft_handle_fetch(struct raft *raft, struct request *request);
void raft_handle_fetch_snapshot(struct raft *raft, struct request *request);
void raft_handle_describe_quorum(struct raft *raft, struct request *request);
void raft_handle_add_voter(struct raft *raft, struct request *request);
void raft_handle_remove_voter(struct raft *raft, struct request *request);
void raft_handle_update_voter(struct raft *raft, struct request *request);

/* Each builds, in the request's arena, the response that fails it. */
const void *raft_fail_add_voter(struct request *request, enum kafka_error error);
const void *raft_fail_remove_voter(struct request *request, enum kafka_error error);
