/* Faults of a node's clocks. `amount` is by=, with the sign of its direction. */
#include "sim/run.h"

enum {
    DRIFT_MAX_MS = 500, /* In a second, from all strikes together. */
    STEP_MAX_MS = 20 * 60 * 1000,
};

static void clock_pick_way(struct strike *strike) {
    enum way way = strike->fault->way;
    if (way == WAY_ANY) way = rng_chance(&strike->rng, 50 * PERCENT) ? WAY_FORWARD : WAY_BACK;
    if (strike->amount == 0)
        strike->amount = way == WAY_FORWARD ? strike->fault->delay_ms : -strike->fault->delay_ms;
    strike_count(strike);
}

/* The checks of retention and compaction allow for as much as the clocks can have differed. Drift
 * counts from the start, for all that it is going to add. */
static void clock_note_error(struct member *member) {
    struct run *run = member->run;
    int64_t error_ms = host_wall_clock_error_ms(member->host);
    int64_t ahead_ms = error_ms, behind_ms = -error_ms, now_ms = world_now_ms(run->world);
    LIST_FOR_EACH (struct strike, strike, &run->faults.active, link) {
        if (strike->fault->kind != FAULT_CLOCK_DRIFT || !(strike->from & host_bit(member->id)))
            continue;
        int64_t for_ms = MIN(strike->fault->for_ms, SCENARIO_TIME_MAX_MS);
        int64_t coming_ms = strike->amount * (strike->began_ms + for_ms - now_ms) / 1000;
        ahead_ms += MAX(coming_ms, 0);
        behind_ms += MAX(-coming_ms, 0);
    }
    run->faults.ahead_max_ms = MAX(run->faults.ahead_max_ms, ahead_ms);
    run->faults.behind_max_ms = MAX(run->faults.behind_max_ms, behind_ms);
    run->model.clock_spread_ms = run->faults.ahead_max_ms + run->faults.behind_max_ms;
}

/* As a time daemon would, this steps the wall clock to where the steps in force alone put it. */
static void clock_correct(struct member *member) {
    host_step_wall_clock(member->host, strikes_total(member, FAULT_CLOCK_STEP) -
                                           host_wall_clock_error_ms(member->host));
    clock_note_error(member);
}

static void step_begin(struct strike *strike, struct member *member) {
    clock_pick_way(strike);
    clock_correct(member);
}

static void step_end(struct strike *strike, struct member *member) {
    (void)strike;
    clock_correct(member);
}

static void drift_apply(struct member *member) {
    int64_t gain_ms = strikes_total(member, FAULT_CLOCK_DRIFT);
    host_set_clock_drift(member->host, MAX(MIN(gain_ms, DRIFT_MAX_MS), -DRIFT_MAX_MS) * 1000);
}

static void drift_begin(struct strike *strike, struct member *member) {
    clock_pick_way(strike);
    drift_apply(member);
    clock_note_error(member);
}

static void drift_end(struct strike *strike, struct member *member) {
    (void)strike;
    drift_apply(member);
    clock_correct(member);
}

const struct fault_type fault_clock_step = {.hits_stopped = true,
                                            .by_ms = {1000, 10000},
                                            .by_max_ms = STEP_MAX_MS,
                                            .begin = step_begin,
                                            .end = step_end};
const struct fault_type fault_clock_drift = {.hits_stopped = true,
                                             .by_ms = {10, 300},
                                             .by_max_ms = DRIFT_MAX_MS,
                                             .begin = drift_begin,
                                             .end = drift_end};
