/* node.h: one whole node, a broker or a controller or both, on any backend. */
#pragma once

#include "base/env.h"
#include "base/uuid.h"

struct config;
struct image;
struct node;
struct task;

/* One replica of a partition, as its broker sees it. */
struct replica_view {
    const char *topic;
    struct uuid topic_id;
    int32_t partition;
    bool is_leader, is_damaged;
    int32_t leader_epoch;
    int64_t start_offset, last_stable_offset, high_watermark, end_offset;
};

/* What a node tells whoever runs it. Any may be NULL, and none may call into the node, except for
 * the functions below that only look. */
struct node_hooks {
    void *context;
    /* Two steps of the start, which may wait. False halts the node. Before the first it has touched
     * no directory, and before the second it has locked them all but opened no log. */
    bool (*may_open)(void *context, struct task *task);
    bool (*claimed)(void *context, struct task *task);
    /* It has started to serve: for a broker, it is registered and unfenced. */
    void (*ready)(void *context);
    /* After node_shutdown: everything is closed and freed, the node too, and the env can go. */
    void (*stopped)(void *context);

    void (*quorum_led)(void *context, int32_t epoch);
    /* Each committed record of the metadata log, in order; not those of a snapshot. */
    void (*metadata_applied)(void *context, int64_t offset, struct bytes record);
    /* This broker has begun to lead the partition in a new leader epoch. */
    void (*partition_led)(void *context, const struct replica_view *replica);
    /* The high watermark of a partition that this broker leads has risen. */
    void (*watermark_raised)(void *context, const struct replica_view *replica);
    /* The same, of one that it follows. */
    void (*watermark_copied)(void *context, const struct replica_view *replica);
};

/* Starts in the background. A node that cannot start, or whose disk fails, says why in the log and
 * calls io->halt. `env` and `config` are borrowed until `stopped`; `hooks` is copied. */
struct node *node_start(struct env *env, const struct config *config,
                        const struct node_hooks *hooks);

/* A controlled shutdown, at any time after node_start; further calls do nothing. It ends within a
 * bound even when no other node answers. */
void node_shutdown(struct node *node);

/* The committed metadata, as far as this node has it. Valid until the caller returns. */
const struct image *node_image(const struct node *node);
/* False if this node holds no such replica, or has not loaded it yet. */
bool node_view_replica(const struct node *node, struct uuid topic_id, int32_t partition,
                       struct replica_view *view);
/* The leader epoch of that offset in this node's replica, or -1. */
int32_t node_epoch_at(const struct node *node, struct uuid topic_id, int32_t partition,
                      int64_t offset);
/* The offset up to which node_image goes. */
int64_t node_metadata_end(const struct node *node);
/* -1 while the metadata log is not open. */
int32_t node_quorum_epoch(const struct node *node);
