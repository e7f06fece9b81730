/* Faults that make a node's disk operations slow, or make one fail. */
#include "sim/directories.h"
#include "sim/run.h"

enum { TRAP_MS = 5000 }; /* How long a failure waits for an operation of its kind. */

static void slow_disk_apply(struct strike *strike, struct member *member) {
    (void)strike;
    disk_settings(member->host)->extra_max_us = strikes_total(member, FAULT_SLOW_DISK) * 1000;
}

static void slow_disk_begin(struct strike *strike, struct member *member) {
    strike->amount = strike->fault->delay_ms;
    slow_disk_apply(strike, member);
    strike_count(strike);
}

const struct fault_type fault_slow_disk = {
    .hits_stopped = true, .by_ms = {5, 100}, .begin = slow_disk_begin, .end = slow_disk_apply};

static void stall_begin(struct strike *strike, struct member *member) {
    strike->amount = 1;
    if (strikes_total(member, FAULT_DISK_STALL) == 1)
        disk_stall(member->host, strike->began_ms + (int64_t)365 * SCENARIO_TIME_MAX_MS);
    strike_count(strike);
}

static void stall_end(struct strike *strike, struct member *member) {
    (void)strike;
    if (strikes_total(member, FAULT_DISK_STALL) == 0) disk_end_stall(member->host);
}

const struct fault_type fault_disk_stall = {
    .hits_stopped = true, .begin = stall_begin, .end = stall_end};

/* A disk is set to fail one operation at most: that of the latest strike, whose `progress` has the
 * node. */
static void trap_set(struct strike *strike, struct member *member, enum io_kind kind) {
    LIST_FOR_EACH (struct strike, other, &strike->run->faults.active, link)
        if (other->fault->kind == FAULT_DISK_ERROR || other->fault->kind == FAULT_SYNC_FAILURE)
            other->progress &= ~host_bit(member->id);
    strike->progress |= host_bit(member->id);
    disk_cancel_failures(member->host);
    disk_fail_next(member->host, kind, (unsigned)rng_below(&strike->rng, 4));
}

static void trap_end(struct strike *strike, struct member *member) {
    if (strike->progress & host_bit(member->id)) disk_cancel_failures(member->host);
}

static void disk_error_begin(struct strike *strike, struct member *member) {
    static const enum io_kind kinds[] = {IO_WRITE, IO_WRITE,  IO_WRITE,   IO_READ,
                                         IO_OPEN,  IO_RENAME, IO_TRUNCATE};
    trap_set(strike, member, kinds[rng_below(&strike->rng, COUNT_OF(kinds))]);
}

static void sync_failure_begin(struct strike *strike, struct member *member) {
    trap_set(strike, member, rng_chance(&strike->rng, 75 * PERCENT) ? IO_SYNC : IO_SYNC_DIRECTORY);
}

/* A failed sync can be reported after its strike has ended. */
void disk_errors_on_completion(struct member *member, const struct io_op *op,
                               struct io_result result) {
    struct run *run = member->run;
    if (op->kind >= IO_OPEN && directories_on_error(member)) return;
    if (result.status != STATUS_IO_ERROR || op->kind < IO_OPEN) return;
    bool is_sync = op->kind == IO_SYNC || op->kind == IO_SYNC_DIRECTORY;
    enum fault_kind kind = is_sync ? FAULT_SYNC_FAILURE : FAULT_DISK_ERROR;
    TRACE(run, "fault", "%s strikes %s", fault_names[kind], member->name.text);
    run->outcome->faults[kind]++;
    member->disk_failed = true;
    LIST_FOR_EACH (struct strike, strike, &run->faults.active, link)
        if (strike->fault->kind == kind && (strike->progress & host_bit(member->id)))
            member->downtime_ms = strike->fault->for_ms;
    replica_sets_note_losses(run, member);
}

const struct fault_type fault_disk_error = {HARM_UNCLEAN, .lasts_ms = TRAP_MS,
                                            .begin = disk_error_begin, .end = trap_end};
const struct fault_type fault_sync_failure = {HARM_LOSSY, .lasts_ms = TRAP_MS,
                                              .begin = sync_failure_begin, .end = trap_end};
