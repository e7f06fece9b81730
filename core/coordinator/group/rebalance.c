/* The phases of a classic rebalance, and the timers that push it on. */
#include "base/probe.h"
#include "coordinator/group/group.h"

#include <stdio.h>

enum { WRITE_RETRY_MS = 1000 };

static struct group *group_of_deadline(struct timer *timer) {
    return CONTAINER_OF(timer, struct group, classic.deadline);
}

static int64_t rebalance_timeout_ms(const struct group *group) {
    int64_t timeout_ms = 0;
    MAP_FOR_EACH (const struct classic_member, member, &group->classic.members)
        timeout_ms = MAX(timeout_ms, member->rebalance_timeout_ms);
    return timeout_ms;
}

static void member_expel(struct classic_member *member, const char *why) {
    log_info(member->group->env, "Group %.*s drops member %.*s: %s", ID_ARG(member->group->id),
             ID_ARG(member->id), why);
    classic_member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
}

/* Sessions */

static void member_on_session_expired(struct timer *timer) {
    struct classic_member *member = CONTAINER_OF(timer, struct classic_member, session);
    struct group *group = member->group;
    /* It cannot send heartbeats while we hold its request. */
    if (!member->is_new && (member->has_joined || member->sync != NULL)) {
        classic_member_renew(member);
        return;
    }
    PROBE(group->env, "classic-session-expired");
    member_expel(member, "its session has expired");
    classic_rebalance(group, "a member's session has expired");
}

void classic_member_renew(struct classic_member *member) {
    /* A newcomer may have given up on a long rebalance and come back under another id. */
    enum { NEWCOMER_TIMEOUT_MS = 5 * 60 * 1000 };
    timer_start(member->group->env, &member->session,
                member->is_new ? NEWCOMER_TIMEOUT_MS : member->session_timeout_ms,
                member_on_session_expired);
}

void classic_start_sessions(struct group *group) {
    MAP_FOR_EACH (struct classic_member, member, &group->classic.members)
        classic_member_renew(member);
    if ((int64_t)map_count(&group->classic.members) > group->groups->config->group_max_size)
        classic_rebalance(group, "it is larger than group.max.size");
}

/* Syncing */

static void group_on_sync_deadline(struct timer *timer) {
    struct group *group = group_of_deadline(timer);
    if (group->classic.owed_sync_count == 0) return;
    MAP_FOR_EACH (struct classic_member, member, &group->classic.members)
        if (member->owes_sync) member_expel(member, "it sent no SyncGroup in time");
    classic_rebalance(group, "some members sent no SyncGroup in time");
}

struct bytes classic_elect_protocol(const struct group *group) {
    const struct classic *classic = &group->classic;
    struct map votes = {.env = group->env};
    MAP_FOR_EACH (const struct classic_member, member, &classic->members) {
        FOR_EACH (protocol, member->protocols) {
            if (tally_count(&classic->protocols, protocol->name) < map_count(&classic->members))
                continue;
            tally_add(&votes, protocol->name);
            break;
        }
    }
    const struct tally_entry *elected = map_get(&classic->protocols, tally_winner(&votes));
    tally_free(&votes);
    return elected != NULL ? elected->key : NULL_BYTES;
}

void classic_answer_join(const struct classic_member *member, struct call *call) {
    const struct classic *classic = &member->group->classic;
    struct join_group_response *response = call->answer;
    response->generation_id = classic->generation;
    response->protocol_type = call_copy(call, classic->protocol_type);
    response->protocol_name = call_copy(call, classic->protocol_name);
    response->leader = call_copy(call, classic->leader_id);
    response->member_id = call_copy(call, member->id);
    if (!bytes_equal(member->id, classic->leader_id)) return;

    MAP_FOR_EACH (const struct classic_member, other, &classic->members) {
        struct join_group_response_member *listed =
            ARENA_PUSH(&call->request->arena, response->members);
        listed->member_id = call_copy(call, other->id);
        listed->group_instance_id = call_copy(call, other->instance_id);
        listed->metadata = call_copy(call, classic_member_metadata(other, classic->protocol_name));
    }
}

static void group_begin_syncing(struct group *group) {
    struct classic *classic = &group->classic;
    classic->state = CLASSIC_SYNCING;
    classic->generation = epoch_after(classic->generation);
    bytes_keep(group->env, &classic->protocol_name, classic_elect_protocol(group));
    log_info(group->env, "Group %.*s begins generation %d with %zu members and protocol %.*s",
             ID_ARG(group->id), classic->generation, map_count(&classic->members),
             ID_ARG(classic->protocol_name));
    MAP_FOR_EACH (struct classic_member, member, &classic->members) {
        if (member->join != NULL) classic_answer_join(member, member->join);
        call_unpark(&member->join, KAFKA_NONE);
        member->is_new = false;
        classic_member_set_owes_sync(member, true);
        /* A static member that stayed away keeps its place only until its session ends. */
        if (member->has_joined) classic_member_renew(member);
        classic_member_set_joined(member, false);
    }
    timer_start(group->env, &classic->deadline, rebalance_timeout_ms(group),
                group_on_sync_deadline);
}

/* Joining */

static bool group_store_empty(struct group *group) {
    struct group_metadata_value value = {.protocol_type = group->classic.protocol_type,
                                         .generation = epoch_after(group->classic.generation),
                                         .current_state_timestamp = env_wall_ms(group->env)};
    group_add_record(group, RECORD_CLASSIC_GROUP, NULL_BYTES, &value);
    if (shard_write(group->groups->shard) != KAFKA_NONE) return false;
    log_info(group->env, "Group %.*s is empty in generation %d", ID_ARG(group->id),
             value.generation);
    return true;
}

/* Keeps the leader if it has joined. False if nobody has. */
static bool group_elect_leader(struct group *group) {
    struct classic *classic = &group->classic;
    const struct classic_member *leader = map_get(&classic->members, classic->leader_id);
    if (leader != NULL && leader->has_joined) return true;
    MAP_FOR_EACH (const struct classic_member, member, &classic->members) {
        if (!member->has_joined) continue;
        bytes_keep(group->env, &classic->leader_id, member->id);
        return true;
    }
    return false;
}

static void group_end_joining(struct timer *deadline) {
    struct group *group = group_of_deadline(deadline);
    struct classic *classic = &group->classic;
    timer_stop(deadline);
    classic->is_gathering = false;
    MAP_FOR_EACH (struct classic_member, member, &classic->members)
        if (!member->has_joined && member->instance_id.data == NULL)
            member_expel(member, "it did not rejoin in time");

    if (group_elect_leader(group)) {
        group_begin_syncing(group);
    } else if (map_count(&classic->members) > 0 || !group_store_empty(group)) {
        int64_t timeout_ms = rebalance_timeout_ms(group);
        timer_start(group->env, deadline, MAX(timeout_ms, WRITE_RETRY_MS), group_end_joining);
    }
}

void classic_check_joined(struct group *group) {
    struct classic *classic = &group->classic;
    if (classic->state == CLASSIC_JOINING && !classic->is_gathering &&
        classic->joined_count == map_count(&classic->members) && map_count(&classic->pending) == 0)
        group_end_joining(&classic->deadline);
}

static void group_gather(struct timer *deadline) {
    struct group *group = group_of_deadline(deadline);
    struct classic *classic = &group->classic;
    if (!classic->has_grown || classic->gathering_left_ms <= 0) {
        group_end_joining(deadline);
        return;
    }
    int64_t delay_ms =
        MIN(group->groups->config->group_initial_rebalance_delay_ms, classic->gathering_left_ms);
    classic->has_grown = false;
    classic->gathering_left_ms -= delay_ms;
    timer_start(group->env, deadline, delay_ms, group_gather);
}

static void group_begin_joining(struct group *group) {
    struct classic *classic = &group->classic;
    MAP_FOR_EACH (struct classic_member, member, &classic->members) {
        if (member->sync != NULL) classic_member_renew(member);
        call_unpark(&member->sync, KAFKA_REBALANCE_IN_PROGRESS);
        classic_member_set_owes_sync(member, false);
    }
    classic->is_gathering = classic->state == CLASSIC_EMPTY;
    classic->state = CLASSIC_JOINING;
    int64_t timeout_ms = rebalance_timeout_ms(group);
    if (classic->is_gathering) {
        int64_t delay_ms = group->groups->config->group_initial_rebalance_delay_ms;
        classic->has_grown = false;
        classic->gathering_left_ms = timeout_ms - delay_ms;
        timer_start(group->env, &classic->deadline, delay_ms, group_gather);
    } else {
        timer_start(group->env, &classic->deadline, timeout_ms, group_end_joining);
    }
}

void classic_rebalance(struct group *group, const char *format, ...) {
    if (group->classic.state != CLASSIC_JOINING) {
        char cause[LOG_LINE_MAX];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        log_info(group->env, "Group %.*s rebalances after generation %d: %s", ID_ARG(group->id),
                 group->classic.generation, cause);
        group_begin_joining(group);
    }
    classic_check_joined(group);
}
