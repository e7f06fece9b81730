/* One member's next step towards its target. No partition is ever held by two members. */
#include "base/probe.h"
#include "coordinator/group/group.h"

/* A member that has not said what it owns may own anything. */
static bool may_own_any(const struct partition_set *owned, const struct partition_set *set) {
    return owned == NULL ? set->count > 0 : partition_set_count_shared(set, owned) > 0;
}

static bool is_held_by_another(const struct consumer_member *member, struct partition_key key) {
    return tally_count(&member->group->consumer.held, BYTES_OF(key)) > 0 &&
           !partition_set_has(&member->progress.assigned, key) &&
           !partition_set_has(&member->progress.revoking, key) &&
           !BUG(member->group->env, "assign-before-release");
}

bool reconcile_is_blocked(const struct consumer_member *member) {
    FOR_EACH (key, member->target)
        if (is_held_by_another(member, *key)) return true;
    return false;
}

static struct progress step_revoke(const struct consumer_member *member, struct arena *arena) {
    struct progress next = {.state = PROGRESS_REVOKING, .epoch = member->progress.epoch};
    FOR_EACH (key, member->progress.assigned) {
        struct partition_set *set =
            partition_set_has(&member->target, *key) ? &next.assigned : &next.revoking;
        *ARENA_PUSH(arena, *set) = *key;
    }
    return next;
}

static struct progress step_assign(const struct consumer_member *member, struct arena *arena) {
    struct progress next = {.state = PROGRESS_STABLE,
                            .epoch = member->group->consumer.target_epoch};
    FOR_EACH (key, member->target) {
        if (is_held_by_another(member, *key)) {
            PROBE(arena->env, "partition-awaits-its-release");
            next.state = PROGRESS_AWAITING_RELEASE;
        } else {
            *ARENA_PUSH(arena, next.assigned) = *key;
        }
    }
    return next;
}

bool reconcile(const struct consumer_member *member, const struct partition_set *owned,
               struct arena *arena, struct progress *next) {
    const struct progress *now = &member->progress;
    if (now->state == PROGRESS_STABLE && now->epoch == member->group->consumer.target_epoch)
        return false;
    if (may_own_any(owned, &now->revoking)) return false;

    *next = step_revoke(member, arena);
    if (!may_own_any(owned, &next->revoking)) *next = step_assign(member, arena);
    next->previous_epoch = now->epoch;
    return next->state != now->state || next->epoch != now->epoch ||
           next->previous_epoch != now->previous_epoch ||
           !partition_set_equal(&next->assigned, &now->assigned) ||
           !partition_set_equal(&next->revoking, &now->revoking);
}
