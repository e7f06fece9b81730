/* replica_sets.h: follows the replicas of the scenario's partitions: who leads, what the faults
 * have cost, and whether each holds what it must. It looks at the nodes, and at the end at their
 * disks.
 */
#pragma once

#include "node/node.h"
#include "sim/budget.h"
#include "sim/member.h"
#include "sim/model.h"

enum { EPOCH_MARKS_MAX = 8 };

/* A committed record, and the leader epoch that wrote it. */
struct epoch_mark {
    int64_t offset;
    int32_t epoch;
};

struct replica_set {
    struct model_partition *partition;
    struct budget budget;
    bool allows_loss;             /* Unclean elections are on. */
    bool is_internal;             /* The coordinators' clients check what is in it. */
    int32_t leader, leader_epoch; /* The latest; node 0 before the first. */
    int64_t serving_since_ms;     /* With every node ready, if it syncs every write; or 0. */
    int64_t settled_end;          /* Where all replicas were last seen to end, or NO_OFFSET. */
    int64_t inspected_end;        /* How far the inspector has read any replica. */
    host_set overdue; /* Those that it last saw with a tombstone that should have gone. */

    /* As the newest committed metadata has them. */
    struct uuid topic_id;
    host_set isr, elr;

    int64_t commit_count;                     /* How often a leader has raised its watermark. */
    struct epoch_mark marks[EPOCH_MARKS_MAX]; /* One from each of the latest epochs. */
    size_t mark_count;
};

void replica_sets_init(struct run *run);

void replica_sets_on_leader(struct run *run, struct member *member,
                            const struct replica_view *view);
void replica_sets_on_watermark(struct run *run, const struct member *member,
                               const struct replica_view *view);
/* Checks that every member of an ISR or ELR that is serving holds all that is committed. */
void replica_sets_on_newest_image(struct run *run, const struct image *image);

/* Checks that the replica on node `id`, which is `role`, has lost what was deleted. */
void replica_check_start(struct run *run, const struct replica_set *set, int32_t id,
                         int64_t start_offset, const char *role);
/* Appends the segments on the host. False if the cleaner is exchanging some of them. */
bool replica_read(struct host *host, const char *partition, struct writer *log);

/* The budget. */
void replica_sets_on_directory_failure(struct run *run, struct member *member);
void replica_sets_on_stop(struct run *run, struct member *member, bool clean);
void replica_sets_on_wipe(struct run *run, const struct member *member);
void replica_sets_note_losses(struct run *run, struct member *member);
void replica_sets_note_catch_up(struct run *run, const struct member *member);
bool replica_sets_can_afford(const struct run *run, struct damage damage);

/* With all nodes ready: names a partition whose replicas are not all in sync and at one offset. */
void replica_sets_find_unsettled(struct run *run, struct verdict *verdict);
/* With all nodes stopped: compares the replicas' files with each other and with the model. */
void replica_sets_audit(struct run *run);
