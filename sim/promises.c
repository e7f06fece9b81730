#include "sim/promises.h"

#include "sim/inspector.h"
#include "sim/run.h"

void promises_make_absolute(struct run *run) {
    for (size_t i = 0; i < run->model.partition_count; i++) {
        struct replica_set *set = &run->replica_sets[i];
        set->budget.unlimited = true;
        set->allows_loss = false;
    }
}

static void replica_set_allow_loss(struct replica_set *set) {
    set->allows_loss = set->partition->excused = true;
    set->partition->trusted_from = UINT32_MAX;
}

void promises_excuse(struct run *run, struct replica_set *set) {
    if (!run->scenario->has_no_budget) replica_set_allow_loss(set);
}

void promises_forget(struct replica_set *set) {
    replica_set_allow_loss(set);
    set->budget.unlimited = true;
}

/* A negative limit is none. True if it has become tighter. */
static bool limit_tighten(int64_t *limit, int64_t other) {
    if (other < 0 || (*limit >= 0 && *limit <= other)) return false;
    *limit = other;
    return true;
}

static bool run_is_inspected(const struct run *run) {
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (!model_keeps_all(&run->model.partitions[i])) return true;
    return false;
}

void promises_weaken(struct run *run, int topic, const struct topic_config *config) {
    struct topic_config *known = &run->topic_configs[topic];
    bool was_inspected = run_is_inspected(run);
    bool shrinks = limit_tighten(&known->retention_ms, config->retention_ms);
    shrinks |= limit_tighten(&known->retention_bytes, config->retention_bytes);
    bool stops_syncing = known->flush_messages == 1 && config->flush_messages != 1;
    known->min_insync_replicas = MIN(known->min_insync_replicas, config->min_insync_replicas);

    for (int32_t i = 0; i < run->scenario->topics.items[topic].partition_count; i++) {
        struct replica_set *set = &run->topics[topic][i];
        set->partition->may_shrink |= shrinks;
        set->budget.min_insync_replicas = known->min_insync_replicas;
        if (stops_syncing && !run->scenario->has_no_budget) set->budget.unlimited = false;
        if (config->unclean_leader_election_enable) promises_excuse(run, set);
    }
    if (!was_inspected && !run->options.is_served) inspector_start(run);
}
