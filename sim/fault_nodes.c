/* Faults that stop or pause a node's process. */
#include "sim/run.h"

enum {
    AMBUSH_BITS_MAX = 10, /* Of the number of operations before an ambush. */
    ROLL_POLL_MS = 100,
};

static void lose_power(struct member *member, int64_t downtime_ms) {
    const struct world_counters *counters = world_counters(member->run->world);
    uint64_t *faults = member->run->outcome->faults, torn_before = counters->torn_writes,
             lost_before = counters->lossy_power_losses;
    member_lose_power(member, downtime_ms);
    faults[FAULT_TORN_WRITE] += counters->torn_writes - torn_before;
    faults[FAULT_LOST_WRITE] += counters->lossy_power_losses - lost_before;
}

/* As systemd does, it sends SIGCONT with SIGTERM. */
static void shut_down(struct member *member, int64_t downtime_ms) {
    process_resume(member->process);
    member_shut_down(member, downtime_ms);
}

static void crash_begin(struct strike *strike, struct member *member) {
    if (member->state == MEMBER_DOWN) return;
    member_crash(member, strike->fault->for_ms);
    strike_count(strike);
}

static void power_loss_begin(struct strike *strike, struct member *member) {
    lose_power(member, strike->fault->for_ms);
    strike_count(strike);
}

static void restart_begin(struct strike *strike, struct member *member) {
    if (!member_is_up(member)) return;
    shut_down(member, strike->fault->for_ms);
    strike_count(strike);
}

const struct fault_type fault_crash = {HARM_UNCLEAN, .begin = crash_begin};
/* It still has the page cache to take from a node that has crashed. */
const struct fault_type fault_power_loss = {HARM_LOSSY, .hits_stopped = true,
                                            .begin = power_loss_begin};
const struct fault_type fault_restart = {HARM_UNCLEAN_IF_STARTING, .begin = restart_begin};

/* A second stop, during the start that follows the first. */

/* The budget had room when the ambush was laid, but a partition may have been made since. */
static bool ambush_must_wait(const struct ambush *ambush, const struct member *member) {
    host_set self = host_bit(member->id);
    struct damage damage = {self, ambush->kind == FAULT_POWER_LOSS_IN_RECOVERY ? self : 0};
    return ambush->waits && !replica_sets_can_afford(member->run, damage);
}

static void ambush_on_due(void *argument) {
    struct member *member = argument;
    struct ambush *ambush = &member->run->faults.ambushes[member->id];
    if (ambush->completions != 1) return;
    ambush->completions = 0;
    if (member->state != MEMBER_STARTING) return;
    if (ambush_must_wait(ambush, member)) {
        ambush->completions = 2; /* Until the node's next operation. */
        return;
    }
    TRACE(member->run, "fault", "%s strikes %s", fault_names[ambush->kind], member->name.text);
    member->run->outcome->faults[ambush->kind]++;
    switch (ambush->kind) {
    case FAULT_CRASH_IN_RECOVERY: member_crash(member, ambush->downtime_ms); break;
    case FAULT_RESTART_IN_RECOVERY: shut_down(member, ambush->downtime_ms); break;
    default: lose_power(member, ambush->downtime_ms);
    }
}

/* The count stays at 1 until the ambush has sprung, so that the budget keeps room for it. */
void ambush_on_completion(struct member *member) {
    struct ambush *ambush = &member->run->faults.ambushes[member->id];
    if (member_is_up(member) && ambush->completions > 1 && --ambush->completions == 1)
        world_schedule(member->run->world, 0, ambush_on_due, member);
}

/* The first stop decides what kind of recovery the second interrupts. */
static void ambush_begin(struct strike *strike, struct member *member) {
    int64_t for_ms = strike->fault->for_ms, downtime_ms = for_ms == FOREVER ? FOREVER : for_ms / 2;
    uint64_t way = rng_below(&strike->rng, 3);
    if (way == 0) lose_power(member, downtime_ms);
    if (way == 1 && member_is_up(member)) member_crash(member, downtime_ms);
    if (way == 2 && member_is_up(member)) shut_down(member, downtime_ms);
    int64_t span = (int64_t)1 << rng_between(&strike->rng, 2, AMBUSH_BITS_MAX);
    strike->run->faults.ambushes[member->id] =
        (struct ambush){1 + rng_between(&strike->rng, 1, span), strike->fault->kind, downtime_ms,
                        strike->fault->waits};
}

const struct fault_type fault_ambush = {HARM_LOSSY, .begin = ambush_begin};

/* A rolling restart. `progress` has the nodes that have had their turn, and `amount` the id of the
 * latest. Like a hasty operator it waits for that one to be ready, and not for it to be in sync. */

static void roll_step(struct strike *strike) {
    struct run *run = strike->run;
    host_set left = (run->brokers | run->controllers) & ~strike->progress;
    bool is_back = run->members[strike->amount].state == MEMBER_READY;
    if (run->faults.ended || (left == 0 && is_back)) {
        strike_end(strike);
        return;
    }
    strike_after(strike, ROLL_POLL_MS, roll_step);
    if (!is_back) return;
    struct member *next = &run->members[__builtin_ctzll(host_set_pick(left, &strike->rng))];
    if (next->state != MEMBER_READY) return;
    TRACE(run, "fault", "rolling-restart comes to %s", next->name.text);
    strike->progress |= host_bit(next->id);
    strike->amount = next->id;
    shut_down(next, strike->fault->for_ms);
}

static void roll_begin(struct strike *strike, struct member *member) {
    if (strike->progress != 0) return;
    strike->progress = host_bit(member->id);
    strike->amount = member->id;
    if (member_is_up(member)) shut_down(member, strike->fault->for_ms);
    strike_count(strike);
    strike_after(strike, ROLL_POLL_MS, roll_step);
}

const struct fault_type fault_rolling_restart = {HARM_UNCLEAN_IF_STARTING, .lasts_ms = FOREVER,
                                                 .begin = roll_begin};

/* A static voter that forgot its votes and its log would be beyond what the quorum promises. */
static host_set wipe_victims(const struct run *run) {
    return (run->brokers & ~run->controllers) | quorum_spare_disks(run);
}

/* The budget knows nothing of a partition before it exists. One that was made while all its other
 * brokers were fenced has a single electable replica, until a second joins the ISR. */
static bool wipe_may_wait(const struct strike *strike) {
    for (size_t i = 0; i < strike->run->model.partition_count; i++) {
        const struct replica_set *set = &strike->run->replica_sets[i];
        bool is_born_alone = set->commit_count == 0 && set->budget.replicas != set->isr &&
                             __builtin_popcountll(set->isr | set->elr) < 2;
        if (set->budget.replicas == 0 || is_born_alone) return true;
    }
    return false;
}

static void wipe_begin(struct strike *strike, struct member *member) {
    member_lose_power(member, strike->fault->for_ms);
    member_replace_disk(member, rng_next(&strike->rng));
    member->was_wiped = true;
    replica_sets_on_wipe(strike->run, member);
    strike_count(strike);
}

const struct fault_type fault_wipe = {HARM_WIPED, .hits_stopped = true, .begin = wipe_begin,
                                      .victims = wipe_victims, .may_wait = wipe_may_wait};

static host_set new_address_victims(const struct run *run) {
    return run->quorum.is_dynamic ? run->controllers : 0;
}

/* It comes back with its controller listener on the other of two ports. */
static void new_address_begin(struct strike *strike, struct member *member) {
    if (!member_is_up(member)) return;
    strike->run->quorum.moved ^= host_bit(member->id);
    shut_down(member, strike->fault->for_ms);
    strike_count(strike);
}

const struct fault_type fault_new_address = {HARM_UNCLEAN_IF_STARTING, .begin = new_address_begin,
                                             .victims = new_address_victims};

static void pause_begin(struct strike *strike, struct member *member) {
    if (member->state == MEMBER_DOWN) return;
    strike->amount = 1;
    process_pause(member->process);
    strike_count(strike);
}

static void pause_end(struct strike *strike, struct member *member) {
    (void)strike;
    if (strikes_total(member, FAULT_PAUSE) == 0) process_resume(member->process);
}

const struct fault_type fault_pause = {.begin = pause_begin, .end = pause_end};
