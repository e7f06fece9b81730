/* quorum.h: how a run's metadata quorum is set up, and checks of its safety while its voters
 * change.
 *
 * The checks believe no node. They read each disk, and know a voter as a node's id together with
 * the id of the disk that it then had, so a replaced disk is a voter that is gone for good. */
#pragma once

#include "node/storage.h"
#include "raft/snapshot.h"
#include "sim/budget.h"
#include "sim/member.h"
#include "sim/plan.h"

struct voter_keys {
    host_set nodes;
    struct uuid disks[NODES_MAX + 1];
    bool is_dynamic;
};

struct quorum {
    bool is_checked;
    struct path directory;  /* The nodes' metadata.log.dir. */
    struct voter_keys seed; /* The first voters. Static ones are those with their first disks. */
    struct uuid disks[NODES_MAX + 1];
    host_set replaced, moved;

    /* How far the last disk that each node lost had been synced. */
    struct uuid lost_disks[NODES_MAX + 1];
    struct log_end lost_ends[NODES_MAX + 1];

    struct log_end committed;
    bool is_dynamic; /* As committed. */

    /* The stewards' requests to remove a voter: unanswered, and the last that never was. */
    int removal_count;
    int64_t doubted_until_ms;
};

void quorum_init(struct run *run);
/* The port of the node's controller listener, and whether its settings list static voters. */
struct seat quorum_seat(const struct run *run, int32_t id);
/* Formats the disk of a member or of its twin. */
bool quorum_format(struct task *task, const struct member *member);
/* Before a disk is replaced, and after any has been put in place. */
void quorum_on_losing_disk(const struct member *member);
void quorum_on_new_disk(const struct member *member);

/* The member applies this offset. */
void quorum_on_commit(const struct member *member, int64_t offset);
void quorum_on_elected(const struct member *member);

/* The controllers whose disks the quorum can do without, if any. */
host_set quorum_spare_disks(const struct run *run);
