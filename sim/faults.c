#include "sim/faults.h"

#include "sim/client.h"
#include "sim/run.h"

enum {
    HOLD_BACK_MS = 500,
    DISK_TRAP_MS = 5000,  /* How long a disk fault waits for an operation to fail. */
    AMBUSH_BITS_MAX = 10, /* Of the number of operations before an ambush. */
    SHORT_IO_CHANCE = 30 * PERCENT,
};

static void strike_count(const struct strike *strike) {
    strike->run->outcome->faults[strike->fault->kind]++;
}

static void strike_after(struct strike *strike, int64_t delay_ms, void (*next)(void *)) {
    world_schedule(strike->run->world, world_now_ms(strike->run->world) + delay_ms, next, strike);
}

static struct member *strike_member(const struct strike *strike) {
    return &strike->run->members[__builtin_ctzll(strike->from)];
}

/* Empty if nobody has the role yet. */
static host_set strike_find_target(struct strike *strike) {
    const struct run *run = strike->run;
    const struct target *target = &strike->fault->target;
    host_set nodes = run->brokers | run->controllers;
    switch (target->kind) {
    case TARGET_ANY: return host_set_pick(nodes, &strike->rng);
    case TARGET_BROKER: return host_set_pick(run->brokers, &strike->rng);
    case TARGET_CONTROLLER: return host_bit(run->quorum_leader) & nodes;
    case TARGET_ALL: return nodes;
    case TARGET_NODE: return host_bit(target->number);
    case TARGET_PARTITION_LEADER:
        return host_bit(run->topics[target->topic][target->number].leader) & nodes;
    case TARGET_LEADER: break;
    }
    size_t index = rng_below(&strike->rng, run->model.partition_count);
    return host_bit(run->replica_sets[index].leader) & nodes;
}

/* The network. */

static int32_t host_count(const struct run *run) {
    return run->node_count + (int32_t)run->client_count;
}

static struct host *host_at(const struct run *run, int32_t index) {
    if (index <= run->node_count) return run->members[index].host;
    return process_host(run->clients[index - run->node_count - 1]->process);
}

static void strike_pick_sides(struct strike *strike) {
    const struct run *run = strike->run;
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

    bool one_way = strike->fault->kind == FAULT_ONE_WAY_PARTITION;
    if ((one_way || strike->fault->kind == FAULT_DELAY) && rng_chance(&strike->rng, 50 * PERCENT)) {
        host_set near = strike->from;
        strike->from = strike->to;
        strike->to = near;
    }
}

static bool strike_crosses(const struct strike *strike, int32_t from, int32_t to) {
    return (strike->from & host_bit(from)) != 0 && (strike->to & host_bit(to)) != 0;
}

/* From all the faults in force, since they overlap and end in any order. */
static void network_apply(struct run *run) {
    const struct strike *active[FAULTS_MAX];
    size_t count = 0;
    uint32_t short_chance = 0;
    for (size_t i = 0; i < run->plan.faults.count; i++) {
        const struct strike *strike = &run->faults.strikes[i];
        if (!strike->active) continue;
        if (strike->fault->kind == FAULT_SHORT_IO) short_chance = SHORT_IO_CHANCE;
        active[count++] = strike;
    }
    network_settings(run->world)->short_send_chance = short_chance;
    network_settings(run->world)->short_receive_chance = short_chance;

    for (int32_t from = 1; from <= host_count(run); from++) {
        for (int32_t to = 1; to <= host_count(run); to++) {
            bool blocked = false;
            int64_t delay_ms = 0;
            for (size_t i = 0; i < count && from != to; i++) {
                enum fault_kind kind = active[i]->fault->kind;
                bool crosses = strike_crosses(active[i], from, to);
                blocked |= kind == FAULT_PARTITION && strike_crosses(active[i], to, from);
                blocked |= crosses && (kind == FAULT_PARTITION || kind == FAULT_ONE_WAY_PARTITION);
                if (crosses && kind == FAULT_DELAY) delay_ms += active[i]->fault->delay_ms;
            }
            network_set_blocked(host_at(run, from), host_at(run, to), blocked);
            network_set_delay(host_at(run, from), host_at(run, to), delay_ms);
        }
    }
}

static void strike_on_network_end(void *argument) {
    struct strike *strike = argument;
    if (!strike->active) return;
    TRACE(strike->run, "fault", "the %s of %" PRId64 " ms ends", fault_names[strike->fault->kind],
          strike->fault->for_ms);
    strike->active = false;
    network_apply(strike->run);
}

static void strike_network(struct strike *strike) {
    strike->active = true;
    network_apply(strike->run);
    strike_count(strike);
    strike_after(strike, strike->fault->for_ms, strike_on_network_end);
}

static void strike_reset(struct strike *strike) {
    size_t count = 0;
    for (int32_t from = 1; from <= host_count(strike->run); from++)
        for (int32_t to = 1; to <= host_count(strike->run); to++)
            if (from != to && strike_crosses(strike, from, to))
                count += network_reset(host_at(strike->run, from), host_at(strike->run, to));
    if (count > 0) strike_count(strike);
}

/* Nodes and disks. */

static void strike_power(struct strike *strike, struct member *member, int64_t downtime_ms) {
    const struct world_counters *counters = world_counters(strike->run->world);
    uint64_t *faults = strike->run->outcome->faults, torn_before = counters->torn_writes,
             lost_before = counters->lossy_power_losses;
    member_lose_power(member, downtime_ms);
    faults[FAULT_TORN_WRITE] += counters->torn_writes - torn_before;
    faults[FAULT_LOST_WRITE] += counters->lossy_power_losses - lost_before;
}

static void member_on_ambush(void *argument) {
    struct member *member = argument;
    struct trap *trap = &member->run->faults.traps[member->id];
    struct strike *strike = trap->ambush;
    trap->ambush = NULL;
    if (strike == NULL || member->state != MEMBER_STARTING) return;
    TRACE(member->run, "fault", "%s strikes %s", fault_names[strike->fault->kind],
          member->name.text);
    strike_count(strike);
    if (strike->fault->kind == FAULT_CRASH_IN_RECOVERY) {
        member_crash(member, strike->fault->for_ms / 2);
    } else {
        strike_power(strike, member, strike->fault->for_ms / 2);
    }
}

/* The first stop decides what kind of recovery the second interrupts. */
static void strike_ambush(struct strike *strike, struct member *member) {
    struct trap *trap = &strike->run->faults.traps[member->id];
    int64_t downtime_ms = strike->fault->for_ms / 2;
    uint64_t way = rng_below(&strike->rng, 3);
    if (way == 0) strike_power(strike, member, downtime_ms);
    if (way == 1 && member_is_up(member)) member_crash(member, downtime_ms);
    if (way == 2 && member_is_up(member)) member_shut_down(member, downtime_ms);
    int64_t span = (int64_t)1 << rng_between(&strike->rng, 2, AMBUSH_BITS_MAX);
    trap->completions = rng_between(&strike->rng, 1, span);
    trap->ambush = strike;
}

static void strike_on_disk_end(void *argument) {
    struct strike *strike = argument;
    for (int32_t id = 1; id <= strike->run->node_count; id++) {
        struct trap *trap = &strike->run->faults.traps[id];
        if (trap->disk != strike) continue;
        disk_heal(strike->run->members[id].host);
        trap->disk = NULL;
    }
}

static void strike_disk(struct strike *strike, struct member *member) {
    static const enum io_kind errors[] = {IO_WRITE, IO_WRITE,  IO_WRITE,   IO_READ,
                                          IO_OPEN,  IO_RENAME, IO_TRUNCATE};
    static const enum io_kind syncs[] = {IO_SYNC, IO_SYNC, IO_SYNC, IO_SYNC_DIRECTORY};
    enum io_kind kind = strike->fault->kind == FAULT_DISK_ERROR
                            ? errors[rng_below(&strike->rng, COUNT_OF(errors))]
                            : syncs[rng_below(&strike->rng, COUNT_OF(syncs))];
    disk_heal(member->host);
    disk_fail_next(member->host, kind, (unsigned)rng_below(&strike->rng, 4));
    strike->run->faults.traps[member->id].disk = strike;
    strike_after(strike, DISK_TRAP_MS, strike_on_disk_end);
}

void faults_on_completion(struct run *run, struct member *member, const struct io_op *op,
                          struct io_result result) {
    struct trap *trap = &run->faults.traps[member->id];
    if (trap->ambush != NULL && member_is_up(member) && --trap->completions == 0)
        world_schedule(run->world, 0, member_on_ambush, member);
    if (result.status != STATUS_IO_ERROR || op->kind < IO_OPEN) return;

    bool is_sync = op->kind == IO_SYNC || op->kind == IO_SYNC_DIRECTORY;
    enum fault_kind kind = is_sync ? FAULT_SYNC_FAILURE : FAULT_DISK_ERROR;
    TRACE(run, "fault", "%s strikes %s", fault_names[kind], member->name.text);
    run->outcome->faults[kind]++;
    member->disk_failed = true;
    if (trap->disk != NULL) member->downtime_ms = trap->disk->fault->for_ms;
    replica_sets_note_losses(run, member);
}

static void strike_node(struct strike *strike, struct member *member) {
    int64_t downtime_ms = strike->fault->for_ms;
    switch (strike->fault->kind) {
    case FAULT_CRASH:
        if (member->state == MEMBER_DOWN) return;
        member_crash(member, downtime_ms);
        break;
    case FAULT_RESTART:
        if (!member_is_up(member)) return;
        member_shut_down(member, downtime_ms);
        break;
    case FAULT_POWER_LOSS: strike_power(strike, member, downtime_ms); break;
    case FAULT_DISK_ERROR:
    case FAULT_SYNC_FAILURE: strike_disk(strike, member); return;
    default: strike_ambush(strike, member); return;
    }
    strike_count(strike);
}

/* The schedule. */

static bool fault_is_in_network(enum fault_kind kind) {
    return kind >= FAULT_PARTITION && kind <= FAULT_SHORT_IO;
}

/* The worst that a fault of this kind can do to the member. */
static struct damage fault_damage(enum fault_kind kind, const struct member *member) {
    host_set self = host_bit(member->id);
    if (kind == FAULT_RESTART && member->state == MEMBER_READY) return (struct damage){0};
    bool keeps_data = kind == FAULT_RESTART || kind == FAULT_CRASH || kind == FAULT_DISK_ERROR;
    return (struct damage){self, keeps_data ? 0 : self};
}

static bool strike_must_wait(const struct strike *strike) {
    const struct run *run = strike->run;
    enum fault_kind kind = strike->fault->kind;
    if (strike->from == 0) return true;
    if (fault_is_in_network(kind)) return false;
    /* A power loss still has the page cache to take from a node that has crashed. */
    if (strike->fault->target.kind != TARGET_ALL && kind != FAULT_POWER_LOSS &&
        strike_member(strike)->state == MEMBER_DOWN)
        return true;

    struct damage damage = {0};
    for (int32_t id = 1; id <= run->node_count; id++) {
        const struct member *member = &run->members[id];
        const struct trap *trap = &run->faults.traps[id];
        if (strike->from & host_bit(id)) damage = damage_add(damage, fault_damage(kind, member));
        if (trap->disk != NULL)
            damage = damage_add(damage, fault_damage(trap->disk->fault->kind, member));
        if (trap->ambush != NULL)
            damage = damage_add(damage, fault_damage(trap->ambush->fault->kind, member));
        if (member->state >= MEMBER_STOPPING && !member->was_ready) damage.unclean |= host_bit(id);
    }
    return !replica_sets_can_afford(run, damage);
}

static void strike_trace(const struct strike *strike) {
    struct run *run = strike->run;
    struct writer text = {.env = &run->heap.env};
    write_text(&text, "%s for %" PRId64 " ms:", fault_names[strike->fault->kind],
               strike->fault->for_ms);
    for (int32_t i = 1; i <= host_count(run); i++)
        if (strike->from & host_bit(i)) write_text(&text, " %s", host_name(host_at(run, i)));
    if (strike->to != 0) write_text(&text, " to");
    for (int32_t i = 1; i <= host_count(run); i++)
        if (strike->to & host_bit(i)) write_text(&text, " %s", host_name(host_at(run, i)));
    run_trace(run, "fault", "%.*s", BYTES_ARG(writer_bytes(&text)));
    writer_free(&text);
}

static void strike_on_due(void *argument) {
    struct strike *strike = argument;
    struct run *run = strike->run;
    enum fault_kind kind = strike->fault->kind;
    if (run->healed) return;
    strike->from = strike_find_target(strike);
    if (strike->fault->waits && strike_must_wait(strike)) {
        strike_after(strike, HOLD_BACK_MS, strike_on_due);
        return;
    }
    if (strike->from == 0) return;
    if (fault_is_in_network(kind)) strike_pick_sides(strike);
    if (run->options.trace != NULL) strike_trace(strike);

    if (kind == FAULT_RESET) {
        strike_reset(strike);
    } else if (fault_is_in_network(kind)) {
        strike_network(strike);
    } else {
        for (int32_t id = 1; id <= run->node_count; id++)
            if (strike->from & host_bit(id)) strike_node(strike, &run->members[id]);
    }
}

void faults_start(struct run *run) {
    for (size_t i = 0; i < run->plan.faults.count; i++) {
        const struct fault *fault = &run->plan.faults.items[i];
        struct strike *strike = &run->faults.strikes[i];
        *strike = (struct strike){run, fault, world_rng(run->world, fault_names[fault->kind])};
        strike->rng.state ^= (uint64_t)fault->at_ms;
        world_schedule(run->world, fault->at_ms, strike_on_due, strike);
    }
}

void faults_heal(struct run *run) {
    TRACE(run, "fault", "all faults end");
    for (size_t i = 0; i < run->plan.faults.count; i++) run->faults.strikes[i].active = false;
    network_apply(run);
    for (int32_t id = 1; id <= run->node_count; id++) {
        struct member *member = &run->members[id];
        run->faults.traps[id] = (struct trap){0};
        disk_heal(member->host);
        if (member->state == MEMBER_DOWN) member_start(member);
    }
}
