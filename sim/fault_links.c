/* Faults of the network. A strike's `progress` is the part of its near side that is cut off now. */
#include "sim/run.h"

enum { SHORT_IO_CHANCE = 30 * PERCENT, CLOG_STEP_MAX_MS = 5000 };

void links_pick_sides(struct strike *strike) {
    const struct run *run = strike->run;
    enum fault_kind kind = strike->fault->kind;
    host_set nodes = run->brokers | run->controllers, all = host_bit(host_count(run) + 1) - 2;
    enum far_side side = strike->fault->far_side;
    if (side == FAR_ANY) side = (enum far_side)rng_between(&strike->rng, 1, FAR_SIDE_COUNT - 1);
    if (side == FAR_MAJORITY) {
        strike->from |= host_set_pick(nodes, &strike->rng);
        strike->from |= rng_next(&strike->rng) & all & ~nodes;
    }
    host_set sides[FAR_SIDE_COUNT] = {
        [FAR_ALL] = all,
        [FAR_NODES] = nodes,
        [FAR_BROKERS] = run->brokers,
        [FAR_CONTROLLERS] = run->controllers,
        [FAR_CLIENTS] = all & ~nodes,
        [FAR_ONE_NODE] = host_set_pick(nodes & ~strike->from, &strike->rng),
        [FAR_MAJORITY] = all & ~strike->from,
    };
    strike->to = (sides[side] & ~strike->from) != 0 || strike->from == nodes ? sides[side] : all;

    if (kind == FAULT_CLOG) {
        strike->from |= host_set_pick(nodes & ~strike->from, &strike->rng);
        strike->from |= rng_next(&strike->rng) & nodes;
    }
    bool is_one_way = kind == FAULT_ONE_WAY_PARTITION || kind == FAULT_DELAY;
    if (is_one_way && rng_chance(&strike->rng, 50 * PERCENT)) {
        host_set near = strike->from;
        strike->from = strike->to;
        strike->to = near;
    }
}

static bool strike_crosses(const struct strike *strike, host_set near, int32_t from, int32_t to) {
    return (strike->from & near & host_bit(from)) != 0 && (strike->to & host_bit(to)) != 0;
}

static void link_apply(struct run *run, int32_t from, int32_t to) {
    const struct faults *faults = &run->faults;
    bool is_healed = faults->ended && ((host_bit(from) | host_bit(to)) & faults->outcasts) == 0;
    bool blocked = false;
    int64_t delay_ms = 0;
    LIST_FOR_EACH (struct strike, strike, &faults->active, link) {
        enum fault_kind kind = strike->fault->kind;
        if (is_healed || !fault_types[kind]->is_on_links) continue;
        blocked |= strike_crosses(strike, strike->progress, from, to);
        if (kind != FAULT_ONE_WAY_PARTITION)
            blocked |= strike_crosses(strike, strike->progress, to, from);
        if (kind == FAULT_DELAY && strike_crosses(strike, strike->from, from, to))
            delay_ms += strike->fault->delay_ms;
    }
    network_set_blocked(host_at(run, from), host_at(run, to), blocked);
    network_set_delay(host_at(run, from), host_at(run, to), delay_ms);
}

void links_apply(struct run *run) {
    struct network_settings *network = network_settings(run->world);
    network->short_send_chance = 0;
    LIST_FOR_EACH (struct strike, strike, &run->faults.active, link)
        if (strike->fault->kind == FAULT_SHORT_IO && !run->faults.ended)
            network->short_send_chance = SHORT_IO_CHANCE;
    network->short_receive_chance = network->short_send_chance;

    for (int32_t from = 1; from <= host_count(run); from++)
        for (int32_t to = 1; to <= host_count(run); to++)
            if (from != to) link_apply(run, from, to);
}

static void links_change(struct strike *strike, struct member *member) {
    (void)member;
    strike_count(strike);
    links_apply(strike->run);
}

static void links_restore(struct strike *strike, struct member *member) {
    (void)member;
    links_apply(strike->run);
}

static void partition_begin(struct strike *strike, struct member *member) {
    strike->progress = strike->from;
    links_change(strike, member);
}

static void flap_step(struct strike *strike) {
    strike->progress = strike->progress == 0 ? strike->from : 0;
    links_apply(strike->run);
    int64_t usual_ms = strike->fault->delay_ms;
    strike_after(strike, rng_between(&strike->rng, usual_ms / 2 + 1, usual_ms * 3 / 2), flap_step);
}

static void flap_begin(struct strike *strike, struct member *member) {
    (void)member;
    strike_count(strike);
    flap_step(strike);
}

static void clog_pace(struct strike *strike, void (*step)(struct strike *)) {
    int64_t usual_ms = strike->fault->for_ms / 2 / __builtin_popcountll(strike->from);
    strike_after(strike, rng_between(&strike->rng, 1, MIN(usual_ms, CLOG_STEP_MAX_MS) + 1), step);
}

/* The node that was clogged first, which `amount` holds, is not the first to be freed. */
static void clog_lift(struct strike *strike) {
    if (strike->run->faults.ended || strike->fault->for_ms == FOREVER) return;
    host_set first = (host_set)strike->amount;
    strike->amount = 0;
    strike->progress &= ~host_set_pick(strike->progress & ~first, &strike->rng);
    links_apply(strike->run);
    if (strike->progress != 0) clog_pace(strike, clog_lift);
}

static void clog_spread(struct strike *strike) {
    strike->progress |= host_set_pick(strike->from & ~strike->progress, &strike->rng);
    links_apply(strike->run);
    clog_pace(strike, (strike->from & ~strike->progress) != 0 ? clog_spread : clog_lift);
}

static void clog_begin(struct strike *strike, struct member *member) {
    (void)member;
    strike_count(strike);
    clog_spread(strike);
    strike->amount = (int64_t)strike->progress;
}

static void reset_begin(struct strike *strike, struct member *member) {
    (void)member;
    size_t count = 0;
    for (int32_t from = 1; from <= host_count(strike->run); from++)
        for (int32_t to = 1; to <= host_count(strike->run); to++)
            if (from != to && strike_crosses(strike, strike->from, from, to))
                count += network_reset(host_at(strike->run, from), host_at(strike->run, to));
    if (count > 0) strike_count(strike);
}

const struct fault_type fault_partition = {
    .is_on_links = true, .begin = partition_begin, .end = links_restore};
const struct fault_type fault_one_way_partition = {
    .is_on_links = true, .begin = partition_begin, .end = links_restore};
const struct fault_type fault_clog = {
    .is_on_links = true, .begin = clog_begin, .end = links_restore};
const struct fault_type fault_flap = {
    .is_on_links = true, .by_ms = {100, 1000}, .begin = flap_begin, .end = links_restore};
const struct fault_type fault_delay = {
    .is_on_links = true, .by_ms = {100, 1000}, .begin = links_change, .end = links_restore};
const struct fault_type fault_short_io = {
    .is_on_links = true, .begin = links_change, .end = links_restore};
const struct fault_type fault_reset = {.is_on_links = true, .lasts_ms = 1, .begin = reset_begin};
