/* One member's next step towards its target. No partition is ever held by two members. */
#include "base/probe.h"
#include "coordinator/group/group.h"
#include "coordinator/names.h"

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

/* It finishes one revocation before it hears of another, except for topics that it has dropped. */
static struct progress step_revoke_unsubscribed(const struct consumer_member *member,
                                                struct arena *arena) {
    const struct progress *now = &member->progress;
    const struct image *image = groups_image(member->group->groups);
    const struct matches *matches =
        map_get(&member->group->consumer.matches, member->profile.subscribed_topic_regex);
    struct progress next = {PROGRESS_REVOKING, now->epoch, now->previous_epoch,
                            .revoking = {now->revoking.items, now->revoking.count}};
    FOR_EACH (key, now->assigned) {
        const struct image_topic *topic = image_topic_by_id(image, key->topic_id);
        struct bytes name = bytes_of_string(topic != NULL ? topic->name : "");
        bool is_kept = names_have(&member->profile.subscribed_topic_names, name) ||
                       (matches != NULL && names_have(&matches->topics, name));
        struct partition_set *set = is_kept ? &next.assigned : &next.revoking;
        *ARENA_PUSH(arena, *set) = *key;
    }
    if (next.revoking.count > now->revoking.count) partition_set_sort(&next.revoking);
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

    if (may_own_any(owned, &now->revoking)) {
        *next = step_revoke_unsubscribed(member, arena);
        return next->assigned.count < now->assigned.count;
    }
    *next = step_revoke(member, arena);
    if (!may_own_any(owned, &next->revoking)) *next = step_assign(member, arena);
    next->previous_epoch = now->epoch;
    return next->state != now->state || next->epoch != now->epoch ||
           next->previous_epoch != now->previous_epoch ||
           !partition_set_equal(&next->assigned, &now->assigned) ||
           !partition_set_equal(&next->revoking, &now->revoking);
}
