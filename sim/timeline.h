/* timeline.h: follows a traced run's nodes, leaders, ISRs, offsets and faults over time. Changes of
 * a leader or an ISR go into the trace; all of it goes into the page's rows, which are
 *
 *     ["node", us, id, state]
 *     ["quorum", us, leader, epoch]
 *     ["partition", us, name, leader, epoch, [isr], [replicas]]
 *     ["offsets", us, name, high watermark, [end on each node, or -1]]
 *     ["fault", us, number, begins, kind, [hosts], text]
 *     ["record", partition, offset, [batches]]     what the violation is about */
#pragma once

#include <stdio.h>

#include "sim/cluster_view.h"

struct timeline {
    struct run *run;
    FILE *rows; /* Or NULL. */
    int64_t roles_due_ms, offsets_due_ms;

    /* As last told. */
    const char *states[NODES_MAX + 1];
    int32_t quorum_epoch;
    struct timeline_partition {
        struct partition_view view;
        int64_t offsets[NODES_MAX + 1]; /* The watermark, and then each node's end. */
    } partitions[TOPICS_MAX * PARTITIONS_MAX];
};

/* `timeline` is zeroed memory. */
void timeline_init(struct timeline *timeline, struct run *run, FILE *rows);
/* Between events, as often as wanted. */
void timeline_sample(struct timeline *timeline);
void timeline_finish(struct timeline *timeline);
