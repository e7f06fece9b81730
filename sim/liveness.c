#include "sim/liveness.h"

#include "config/config.h"
#include "sim/client.h"

enum {
    STEADY_MS = 1500,
    /* Below this, the usual hiccups of the simulated disks and links can pass for a failure. */
    FETCH_TIMEOUT_MIN_MS = 1000,
    CONNECT_RETRY_MS = 1000,
};

static int count_of(host_set hosts) {
    return __builtin_popcountll(hosts);
}

static int majority_of(host_set voters) {
    return count_of(voters) / 2 + 1;
}

/* The quorum ending. */

static bool replica_set_can_spare(const struct replica_set *set, host_set outcasts) {
    const struct budget *budget = &set->budget;
    int64_t needed = MIN(budget->min_insync_replicas, count_of(budget->replicas));
    return count_of(budget->replicas & ~outcasts) >= needed &&
           ((set->isr | set->elr) & ~outcasts) != 0;
}

/* Some partitions may have to wait for the outcasts, but not all. */
static bool run_can_spare(const struct run *run, host_set outcasts) {
    if (count_of(run->controllers & ~outcasts) < majority_of(run->controllers)) return false;
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (replica_set_can_spare(&run->replica_sets[i], outcasts)) return true;
    return false;
}

/* Those in trouble are the likeliest to hold up the others, and so is the quorum's leader. */
static host_set pick_outcasts(const struct run *run, struct rng *rng) {
    host_set nodes = run->brokers | run->controllers, likely = host_bit(run->quorum_leader) & nodes;
    for (int32_t id = 1; id <= run->node_count; id++)
        if (faults_troubled_ms(run, id, id) == world_now_ms(run->world)) likely |= host_bit(id);
    host_set outcasts = 0;
    for (host_set left = nodes; left != 0;) {
        host_set node = host_set_pick((left & likely) != 0 ? left & likely : left, rng);
        left &= ~node;
        bool is_wanted = outcasts == 0 || rng_chance(rng, 50 * PERCENT);
        if (is_wanted && run_can_spare(run, outcasts | node)) outcasts |= node;
    }
    return outcasts;
}

/* Kafka's protocol cannot work around a leader that is half alive and still has its session, so an
 * outcast also loses its way to the controllers, or their way to it. */
bool liveness_heal_quorum(struct run *run) {
    struct rng rng = world_rng(run->world, "ending");
    if (!rng_chance(&rng, run->scenario->quorum_ending_chance)) return false;
    host_set outcasts = pick_outcasts(run, &rng);
    for (int32_t id = 1; id <= run->node_count; id++) {
        if ((outcasts & host_bit(id)) == 0) continue;
        TRACE(run, "fault", "the faults of node%d stay in place", id);
        bool is_one_way = rng_chance(&rng, 50 * PERCENT);
        faults_strike(
            run, &(struct fault){.kind = is_one_way ? FAULT_ONE_WAY_PARTITION : FAULT_PARTITION,
                                 .target = {TARGET_NODE, .number = id},
                                 .far_side = FAR_CONTROLLERS,
                                 .for_ms = FOREVER});
    }
    faults_heal_all_but(run, outcasts);
    run->liveness.steady_since_ms = world_now_ms(run->world);
    return outcasts != 0;
}

static void find_unsteady(struct run *run, struct verdict *verdict) {
    host_set outcasts = run->faults.outcasts;
    int64_t earlier_end = run->liveness.metadata_end;
    run->liveness.metadata_end = (int64_t)run->invariants.metadata.count;
    if (outcasts & host_bit(run->quorum_leader))
        verdict_fail(verdict, "no-progress", "the quorum has no new leader");
    for (int32_t id = 1; id <= run->node_count; id++) {
        const struct member *member = &run->members[id];
        if (outcasts & host_bit(id)) continue;
        if (member->state != MEMBER_READY) {
            verdict_fail(verdict, "no-progress", "node %d has not become ready", id);
        } else if (node_metadata_end(member->node) < earlier_end) {
            verdict_fail(verdict, "no-progress", "node %d has stale metadata", id);
        }
    }
    for (size_t i = 0; i < run->model.partition_count; i++) {
        const struct replica_set *set = &run->replica_sets[i];
        if (replica_set_can_spare(set, outcasts) && (outcasts & host_bit(set->leader)))
            verdict_fail(verdict, "no-progress", "%s has no new leader", set->partition->name);
    }
}

/* Under acks=1 a producer may go on writing to an outcast for ever. */
static bool replica_set_must_grow(const struct run *run, const struct replica_set *set) {
    for (size_t i = 0; i < run->scenario->workloads.count; i++) {
        const struct workload *workload = &run->scenario->workloads.items[i];
        if (workload->kind == CLIENT_PRODUCER && workload->acks == -1 &&
            run->topics[workload->topic] + set->partition->index == set)
            return replica_set_can_spare(set, run->faults.outcasts);
    }
    return false;
}

void liveness_find_stuck(struct run *run, struct verdict *verdict) {
    struct liveness *liveness = &run->liveness;
    int64_t now_ms = world_now_ms(run->world);
    /* An outcast that thinks it leads gives its clients no cause to ask for metadata. */
    for (size_t i = 0; i < run->client_count; i++) signal_raise(&run->clients[i]->routes_lost);
    find_unsteady(run, verdict);
    if (verdict_is_bad(verdict)) liveness->steady_since_ms = now_ms;
    bool is_steady = now_ms - liveness->steady_since_ms >= STEADY_MS;
    if (!is_steady) verdict_fail(verdict, "no-progress", "leaders or metadata keep falling behind");

    for (size_t i = 0; i < run->model.partition_count; i++) {
        const struct replica_set *set = &run->replica_sets[i];
        if (!is_steady) liveness->commit_counts[i] = set->commit_count;
        if (set->commit_count == liveness->commit_counts[i] && replica_set_must_grow(run, set))
            verdict_fail(verdict, "no-progress", "%s commits nothing", set->partition->name);
    }
}

/* Needless elections. */

/* Long enough for a voter to give up its dead connections, find the leader and fetch from it. */
static int64_t calm_needed_ms(const struct config *config) {
    return config->controller_quorum_fetch_timeout_ms + CONNECT_RETRY_MS +
           2 * (config->controller_quorum_election_timeout_ms +
                config->controller_quorum_request_timeout_ms);
}

static host_set voters_in_touch(const struct run *run, int32_t leader, int64_t since_ms) {
    host_set voters = 0;
    for (int32_t id = 1; id <= run->node_count; id++) {
        const struct member *member = &run->members[id];
        if (member->state == MEMBER_READY && member->ready_ms < since_ms &&
            faults_troubled_ms(run, leader, id) < since_ms)
            voters |= host_bit(id) & run->controllers;
    }
    return voters;
}

void liveness_on_candidate(struct run *run, const struct member *member) {
    struct liveness *liveness = &run->liveness;
    bool was_contested = liveness->contested_epoch > run->quorum_epoch;
    int32_t epoch = node_quorum_epoch(member->node), leader = run->quorum_leader;
    liveness->contested_epoch = MAX(liveness->contested_epoch, epoch);
    if (run->scenario->quorum == QUORUM_STEWARDED) return; /* It may have removed the leader. */
    if (was_contested || leader == 0 || epoch <= run->quorum_epoch ||
        member->config->controller_quorum_fetch_timeout_ms < FETCH_TIMEOUT_MIN_MS)
        return;

    /* One that was paused may act on answers from long ago. */
    int64_t calm_ms = calm_needed_ms(member->config), since_ms = world_now_ms(run->world) - calm_ms;
    if (liveness->led_ms >= since_ms || faults_troubled_ms(run, member->id, member->id) >= since_ms)
        return;
    host_set voters = voters_in_touch(run, leader, since_ms);
    if ((voters & host_bit(leader)) && count_of(voters) >= majority_of(run->controllers))
        verdict_fail(run->verdict, "needless-election",
                     "node %d began quorum epoch %d, which unseats node %d, though that has led "
                     "an undisturbed majority for %" PRId64 " ms",
                     member->id, epoch, leader, calm_ms);
}
