/* run.h: one scenario under one seed: a world with nodes, clients, faults and checks.
 *
 *     | workload under faults | healed: until all has settled | clean stop | audit of the disks |
 *
 * Each phase does nothing once a promise has been broken. */
#pragma once

#include <stdio.h>

#include "io_sim/world.h"
#include "sim/faults.h"
#include "sim/group_model.h"
#include "sim/heap.h"
#include "sim/invariants.h"
#include "sim/journal.h"
#include "sim/liveness.h"
#include "sim/member.h"
#include "sim/model.h"
#include "sim/outcome.h"
#include "sim/pipeline_model.h"
#include "sim/plan.h"
#include "sim/quorum.h"
#include "sim/replica_sets.h"
#include "sim/steps.h"
#include "sim/trace.h"
#include "sim/wounds.h"

struct run_options {
    uint64_t seed;
    const char *bug; /* Or NULL. */
    FILE *trace;     /* Or NULL. It changes nothing in the run, and nor do the next three. */
    const struct trace_view *view;
    struct journal *journal;
    uint64_t stop_event; /* Before which it raises SIGTRAP, or 0. */

    /* For serve.h: only outside clients use the topics, and each node has further settings. */
    bool is_served;
    struct config_overrides {
        const char *const *items;
        size_t count;
    } overrides[NODES_MAX + 1];
};

struct run {
    const struct scenario *scenario;
    struct run_options options;
    struct outcome *outcome;
    struct verdict *verdict;
    struct plan plan;
    struct heap heap;
    struct world *world;
    bool healed;

    struct member members[NODES_MAX + 1]; /* By id. */
    int32_t node_count;
    host_set brokers, controllers;
    int32_t quorum_leader, quorum_epoch;     /* The latest; 0 before the first. */
    struct client *clients[CLIENTS_MAX + 2]; /* With the admin and the steps' own. */
    size_t client_count;

    struct faults faults;
    struct wounds wounds;
    struct model model;
    struct group_model groups[GROUPS_MAX];
    struct txn_model transactions;
    struct pipeline_model pipelines[GROUPS_MAX]; /* By group. */
    struct invariants invariants;
    struct liveness liveness;
    struct quorum quorum;
    struct topic_config topic_configs[TOPICS_MAX];
    struct replica_set replica_sets[TOPICS_MAX * PARTITIONS_MAX]; /* Of model.partitions. */
    struct replica_set *topics[TOPICS_MAX];                       /* Each one's first. */
    uint64_t probe_hits[EXPECTATIONS_MAX]; /* Or how often an expected error was seen. */
    struct steps steps;
    struct tracer *tracer;
};

/* All the phases. `outcome->simulated_ms` is kept current, for whoever watches this process die. */
void run_scenario(const struct scenario *scenario, struct run_options options,
                  struct outcome *outcome);

struct run *run_create(const struct scenario *scenario, struct run_options options,
                       struct outcome *outcome);
void run_workload(struct run *run);
void run_settle(struct run *run);
void run_stop(struct run *run);
void run_audit(struct run *run);
/* Completes the outcome. */
void run_free(struct run *run);

/* The parts of run_workload. */
void run_start_nodes(struct run *run);
void run_until(struct run *run, int64_t at_ms);
