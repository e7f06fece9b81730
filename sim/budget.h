/* budget.h: how much a partition can be hurt before an acknowledgement stops being a promise.
 *
 * Under flush.messages=1 there is no limit while no disk is wiped. Otherwise count the replicas
 * that have stopped uncleanly and have not been back in the ISR since: either none of them has lost
 * unsynced data, or there are fewer of them than min.insync.replicas. */
#pragma once

#include "io_sim/rng.h"

/* Bit n stands for node n. Clients' hosts follow the nodes. */
typedef uint64_t host_set;

static inline host_set host_bit(int32_t index) {
    return (host_set)1 << index;
}

/* Empty if `hosts` is. */
static inline host_set host_set_pick(host_set hosts, struct rng *rng) {
    for (uint64_t skip = rng_below(rng, (uint64_t)__builtin_popcountll(hosts)); skip > 0; skip--)
        hosts &= hosts - 1;
    return hosts & -hosts;
}

/* Each is part of the one before. */
struct damage {
    host_set unclean, lossy, wiped;
};

static inline struct damage damage_add(struct damage a, struct damage b) {
    return (struct damage){a.unclean | b.unclean, a.lossy | b.lossy, a.wiped | b.wiped};
}

struct budget {
    bool unlimited; /* It syncs every write, or is never written. */
    int64_t min_insync_replicas;
    host_set replicas; /* Empty until the partition exists. */
    struct damage damage;
    host_set spoilt; /* Compacted replicas with damage. Until repaired they count as wiped. */
};

static inline bool budget_covers(const struct budget *budget, struct damage more) {
    struct damage all = damage_add(budget->damage, more);
    all = damage_add(all, (struct damage){budget->spoilt, budget->spoilt, budget->spoilt});
    if (((budget->unlimited ? all.wiped : all.lossy) & budget->replicas) == 0) return true;
    int64_t needed = MIN(budget->min_insync_replicas, __builtin_popcountll(budget->replicas));
    return __builtin_popcountll(all.unclean & budget->replicas) < needed;
}
