/* The schedule: when a fault strikes, whom, and when it ends. */
#include "sim/faults.h"

#include "sim/client.h"
#include "sim/probes.h"
#include "sim/run.h"

enum {
    HOLD_BACK_MS = 500,
    PATIENCE_DIVISOR = 3, /* Of the duration. */
    CUE_LAG_BITS_MAX = 7,
    ANY_PROBE_CHANCE = 15 * PERCENT,
};

#define FAULT_TYPE(constant, name, type) [constant] = &(type),
const struct fault_type *const fault_types[FAULT_KIND_COUNT] = {FAULT_KINDS(FAULT_TYPE)};

static const struct fault_type *strike_type(const struct strike *strike) {
    return fault_types[strike->fault->kind];
}

static host_set run_nodes(const struct run *run) {
    return run->brokers | run->controllers;
}

int32_t host_count(const struct run *run) {
    return run->node_count + (int32_t)run->client_count;
}

struct host *host_at(const struct run *run, int32_t index) {
    if (index <= run->node_count) return run->members[index].host;
    return process_host(run->clients[index - run->node_count - 1]->process);
}

void strike_count(const struct strike *strike) {
    strike->run->outcome->faults[strike->fault->kind]++;
}

int64_t strikes_total(const struct member *member, enum fault_kind kind) {
    int64_t total = 0;
    LIST_FOR_EACH (struct strike, strike, &member->run->faults.active, link)
        if (strike->fault->kind == kind && (strike->from & host_bit(member->id)))
            total += strike->amount;
    return total;
}

static void strike_schedule(struct strike *strike, int64_t delay_ms, void (*run)(void *)) {
    if (delay_ms == FOREVER) return;
    struct world *world = strike->run->world;
    strike->appointments++;
    world_schedule(world, world_now_ms(world) + delay_ms, run, strike);
}

static void strike_on_step(void *argument) {
    struct strike *strike = argument;
    strike->appointments--;
    if (strike->active) strike->step(strike);
}

void strike_after(struct strike *strike, int64_t delay_ms, void (*step)(struct strike *)) {
    strike->step = step;
    strike_schedule(strike, delay_ms, strike_on_step);
}

void strike_describe(const struct strike *strike, struct writer *text) {
    const struct run *run = strike->run;
    write_text(text, "%s", fault_names[strike->fault->kind]);
    if (strike->fault->for_ms != FOREVER)
        write_text(text, " for %" PRId64 " ms", strike->fault->for_ms);
    write_text(text, ":");
    for (int32_t i = 1; i <= host_count(run); i++)
        if (strike->from & host_bit(i)) write_text(text, " %s", host_name(host_at(run, i)));
    if (strike->to != 0) write_text(text, " to");
    for (int32_t i = 1; i <= host_count(run); i++)
        if (strike->to & host_bit(i)) write_text(text, " %s", host_name(host_at(run, i)));
}

static void strike_announce(const struct strike *strike, bool begins) {
    struct run *run = strike->run;
    const struct faults_observer *observer = &run->faults.observer;
    if (observer->on_strike != NULL) observer->on_strike(observer->context, strike, begins);
    if (run->options.trace == NULL || (!begins && strike_type(strike)->end == NULL)) return;
    struct writer text = {.env = &run->heap.env};
    strike_describe(strike, &text);
    TRACE(run, "fault", "%s%.*s", begins ? "" : "end of ", BYTES_ARG(writer_bytes(&text)));
    writer_free(&text);
}

/* Who has been troubled. */

static bool strike_touches(const struct strike *strike, int32_t a, int32_t b) {
    if (!strike_type(strike)->is_on_links) return a == b && (strike->from & host_bit(a));
    return ((strike->from & host_bit(a)) && (strike->to & host_bit(b))) ||
           ((strike->from & host_bit(b)) && (strike->to & host_bit(a)));
}

static void strike_note_trouble(const struct strike *strike) {
    struct run *run = strike->run;
    for (int32_t a = 1; a <= run->node_count; a++)
        for (int32_t b = 1; b <= run->node_count; b++)
            if (strike_touches(strike, a, b))
                run->faults.troubled_ms[a][b] = world_now_ms(run->world);
}

int64_t faults_troubled_ms(const struct run *run, int32_t a, int32_t b) {
    const struct faults *faults = &run->faults;
    LIST_FOR_EACH (struct strike, strike, &faults->active, link)
        if (strike_touches(strike, a, a) || strike_touches(strike, b, b) ||
            strike_touches(strike, a, b))
            return world_now_ms(run->world);
    return MAX(faults->troubled_ms[a][b],
               MAX(faults->troubled_ms[a][a], faults->troubled_ms[b][b]));
}

/* Ending. */

static void strike_end_on(struct strike *strike, host_set nodes) {
    const struct fault_type *type = strike_type(strike);
    if (type->end != NULL && type->is_on_links) type->end(strike, NULL);
    for (int32_t id = 1; id <= strike->run->node_count; id++)
        if (type->end != NULL && !type->is_on_links && (nodes & host_bit(id)))
            type->end(strike, &strike->run->members[id]);
}

void strike_end(struct strike *strike) {
    if (!strike->active) return;
    strike->active = false;
    list_remove(&strike->link);
    strike_note_trouble(strike);
    strike_announce(strike, false);
    strike_end_on(strike, strike->from);
}

static void strike_on_end(void *argument) {
    struct strike *strike = argument;
    strike->appointments--;
    if (strike->run->faults.outcasts == 0) strike_end(strike);
}

static void strike_spare(struct strike *strike, host_set hosts) {
    host_set spared = strike->from & hosts;
    if (spared == strike->from || (strike->to != 0 && (strike->to & ~hosts) == 0)) {
        strike_end(strike);
        return;
    }
    strike_note_trouble(strike);
    strike->from &= ~hosts;
    strike->to &= ~hosts;
    strike_end_on(strike, spared);
}

static void members_revive(struct run *run, host_set hosts) {
    for (int32_t id = 1; id <= run->node_count; id++) {
        struct member *member = &run->members[id];
        if ((hosts & host_bit(id)) == 0) continue;
        run->faults.ambushes[id] = (struct ambush){0};
        member->downtime_ms = 0;
        if (member->state == MEMBER_DOWN) member_start(member);
    }
}

void faults_heal_hosts(struct run *run, host_set hosts) {
    LIST_FOR_EACH (struct strike, strike, &run->faults.active, link) strike_spare(strike, hosts);
    members_revive(run, hosts);
}

void faults_heal_all_but(struct run *run, host_set outcasts) {
    struct faults *faults = &run->faults;
    faults->ended = true;
    faults->outcasts = outcasts;
    LIST_FOR_EACH (struct strike, strike, &faults->cued, link) list_remove(&strike->link);
    LIST_FOR_EACH (struct strike, strike, &faults->active, link) {
        if (((strike->from | strike->to) & outcasts) == 0) {
            strike_end(strike);
        } else if (!strike_type(strike)->is_on_links) {
            strike_spare(strike, ~outcasts);
        }
    }
    links_apply(run);
    members_revive(run, ~outcasts);
}

void faults_heal(struct run *run) {
    TRACE(run, "fault", "all faults end");
    faults_heal_all_but(run, 0);
}

/* Beginning. */

static host_set coordinators(const struct run *run) {
    host_set leaders = 0;
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (strncmp(run->model.partitions[i].topic, "__", 2) == 0)
            leaders |= host_bit(run->replica_sets[i].leader);
    return leaders;
}

static host_set strike_find_role(struct strike *strike) {
    const struct run *run = strike->run;
    const struct target *target = &strike->fault->target;
    switch (target->kind) {
    case TARGET_ANY:
    case TARGET_ALL: return run_nodes(run);
    case TARGET_BROKER: return run->brokers;
    case TARGET_CONTROLLER: return host_bit(run->quorum_leader);
    case TARGET_COORDINATOR: return coordinators(run);
    case TARGET_PROBER: return host_bit(strike->prober);
    case TARGET_NODE: return host_bit(target->number);
    case TARGET_PARTITION_LEADER:
        return host_bit(run->topics[target->topic][target->number].leader);
    default: break;
    }
    const struct replica_set *set =
        &run->replica_sets[rng_below(&strike->rng, run->model.partition_count)];
    host_set leader = host_bit(set->leader);
    return target->kind == TARGET_LEADER ? leader : set->budget.replicas & ~leader;
}

/* Empty if nobody has the role yet. */
static host_set strike_find_target(struct strike *strike) {
    const struct fault_type *type = strike_type(strike);
    host_set nodes = strike_find_role(strike) & run_nodes(strike->run);
    if (type->victims != NULL) nodes &= type->victims(strike->run);
    return strike->fault->target.kind == TARGET_ALL ? nodes : host_set_pick(nodes, &strike->rng);
}

static struct damage harm_damage(enum harm harm, const struct member *member) {
    host_set self = host_bit(member->id);
    if (harm == HARM_UNCLEAN_IF_STARTING && member->state == MEMBER_READY) harm = HARM_NONE;
    return (struct damage){harm != HARM_NONE ? self : 0, harm >= HARM_LOSSY ? self : 0,
                           harm == HARM_WIPED ? self : 0};
}

/* What the strike could do to the member, with all that lies in wait for it already. */
static struct damage strike_damage(const struct strike *strike, const struct member *member) {
    const struct faults *faults = &strike->run->faults;
    host_set self = host_bit(member->id);
    enum harm harm = strike->from & self ? strike_type(strike)->harm : HARM_NONE;
    LIST_FOR_EACH (struct strike, other, &faults->active, link)
        if ((other->from & self) && strike_type(other)->end != NULL)
            harm = MAX(harm, strike_type(other)->harm);
    if (faults->ambushes[member->id].completions > 0) harm = MAX(harm, HARM_LOSSY);
    if (member->state >= MEMBER_STOPPING && !member->was_ready) harm = MAX(harm, HARM_UNCLEAN);
    return harm_damage(harm, member);
}

/* By chance, faults can keep a cluster from ever serving, and such a run would test little. */
static bool run_is_starved(const struct run *run) {
    return run->model.acked_count == 0 && !run->options.is_served &&
           world_now_ms(run->world) >= run->scenario->duration_ms / PATIENCE_DIVISOR;
}

static void faults_relent(void *argument) {
    struct run *run = argument;
    if (!run_is_starved(run)) return;
    run->outcome->was_starved = true;
    TRACE(run, "fault", "nothing has been acknowledged, so random faults end until something is");
    LIST_FOR_EACH (struct strike, strike, &run->faults.active, link) {
        if (!strike->fault->waits) continue;
        strike_end(strike);
        if (!strike_type(strike)->is_on_links) members_revive(run, strike->from);
    }
}

static bool strike_must_wait(const struct strike *strike) {
    const struct run *run = strike->run;
    if (run_is_starved(run)) return true;
    const struct fault_type *type = strike_type(strike);
    if (strike->from == 0 || (type->may_wait != NULL && type->may_wait(strike))) return true;
    if (type->is_on_links) return false;
    if (strike->fault->target.kind != TARGET_ALL && !type->hits_stopped &&
        run->members[__builtin_ctzll(strike->from)].state == MEMBER_DOWN)
        return true;
    if (type->harm == HARM_NONE) return false;

    struct damage damage = {0};
    for (int32_t id = 1; id <= run->node_count; id++)
        damage = damage_add(damage, strike_damage(strike, &run->members[id]));
    return !replica_sets_can_afford(run, damage);
}

static void strike_begin(struct strike *strike) {
    struct run *run = strike->run;
    const struct fault_type *type = strike_type(strike);
    if (type->is_on_links) links_pick_sides(strike);
    strike->active = true;
    strike->began_ms = world_now_ms(run->world);
    list_push(&run->faults.active, &strike->link);
    strike_announce(strike, true);

    if (type->is_on_links) type->begin(strike, NULL);
    for (int32_t id = 1; id <= run->node_count && !type->is_on_links; id++)
        if (strike->from & host_bit(id)) type->begin(strike, &run->members[id]);
    strike_schedule(strike, type->lasts_ms != 0 ? type->lasts_ms : strike->fault->for_ms,
                    strike_on_end);
}

static void strike_on_due(void *argument);

static void strike_try(struct strike *strike) {
    struct faults *faults = &strike->run->faults;
    if (faults->ended) return;
    bool needs_cue = strike->fault->cue != CUE_TIME;
    if (!needs_cue || strike->prober != 0) {
        strike->from = strike_find_target(strike);
        if (!strike->fault->waits || !strike_must_wait(strike)) {
            if (strike->from != 0) strike_begin(strike);
            return;
        }
    }
    if (needs_cue) {
        list_push(&faults->cued, &strike->link);
    } else {
        strike_schedule(strike, HOLD_BACK_MS, strike_on_due);
    }
}

static void strike_on_due(void *argument) {
    struct strike *strike = argument;
    strike->appointments--;
    strike_try(strike);
}

static bool strike_awaits(const struct strike *strike, int probe) {
    if (strike->fault->cue == CUE_PROBE) return strike->fault->probe == probe;
    struct rng rng = rng_make(strike->rng.state, probe_names[probe]);
    return rng_chance(&rng, ANY_PROBE_CHANCE);
}

/* The node first finishes its event. A little later, what it has just sent is on its way. */
void faults_on_probe(struct run *run, const struct member *member, int probe) {
    LIST_FOR_EACH (struct strike, strike, &run->faults.cued, link) {
        if (!strike_awaits(strike, probe)) continue;
        list_remove(&strike->link);
        strike->prober = member->id;
        uint64_t span_ms = (uint64_t)1 << rng_between(&strike->rng, 0, CUE_LAG_BITS_MAX);
        strike_schedule(strike, (int64_t)rng_below(&strike->rng, span_ms), strike_on_due);
    }
}

void faults_on_completion(struct run *run, struct member *member, const struct io_op *op,
                          struct io_result result) {
    if (run->faults.ambushes[member->id].completions > 0) ambush_on_completion(member);
    member->met_full_disk |= result.status == STATUS_NO_SPACE;
    if (result.status == STATUS_IO_ERROR) disk_errors_on_completion(member, op, result);
}

static void strike_init(struct strike *strike, struct run *run, const struct fault *fault) {
    *strike = (struct strike){run, fault, world_rng(run->world, fault_names[fault->kind])};
    strike->rng.state ^= (uint64_t)fault->at_ms;
}

void faults_start(struct run *run) {
    world_schedule(run->world, run->scenario->duration_ms / PATIENCE_DIVISOR, faults_relent, run);
    for (size_t i = 0; i < run->plan.faults.count; i++) {
        struct strike *strike = &run->faults.strikes[i];
        strike_init(strike, run, &run->plan.faults.items[i]);
        strike->appointments++;
        world_schedule(run->world, strike->fault->at_ms, strike_on_due, strike);
    }
}

struct strike *faults_strike(struct run *run, const struct fault *fault) {
    for (size_t i = 0; i < STRIKES_ON_DEMAND_MAX; i++) {
        struct strike *strike = &run->faults.strikes[FAULTS_MAX + i];
        if (strike->link.list != NULL || strike->appointments > 0) continue;
        run->faults.on_demand[i] = *fault;
        run->faults.on_demand[i].at_ms = world_now_ms(run->world);
        strike_init(strike, run, &run->faults.on_demand[i]);
        strike_try(strike);
        return strike->link.list != NULL || strike->appointments > 0 ? strike : NULL;
    }
    return NULL;
}

size_t faults_count_on_demand(const struct run *run) {
    size_t count = 0;
    for (size_t i = FAULTS_MAX; i < COUNT_OF(run->faults.strikes); i++)
        count +=
            run->faults.strikes[i].link.list != NULL || run->faults.strikes[i].appointments > 0;
    return count;
}
