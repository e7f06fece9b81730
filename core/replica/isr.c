#include "replica/isr.h"

#include "base/probe.h"
#include "metadata/directories.h"
#include "protocol/messages/alter_partition.h"
#include "replica/absence.h"

enum { PROPOSALS_PER_REQUEST_MAX = 1000, REFUSED_BACKOFF_MS = 200, ALTER_PARTITION_VERSION = 3 };

struct member *isr_member(const struct partition *partition, int32_t id) {
    FOR_EACH (member, partition->members)
        if (member->id == id) return member;
    return NULL;
}

static bool member_is_self(const struct partition *partition, const struct member *member) {
    return member->id == partition->replicas->config->node_id;
}

static bool member_is_caught_up(const struct partition *partition, const struct member *member) {
    const struct replicas *replicas = partition->replicas;
    return member->end_offset == partition->log->written_end ||
           env_now_ms(replicas->env) - member->caught_up_ms <=
               replicas->config->replica_lag_time_max_ms;
}

/* KIP-841 and KIP-903: the incarnation that fetched is the one that is registered and active. */
static bool member_is_eligible(const struct partition *partition, const struct member *member) {
    const struct image *image = partition->replicas->image;
    const struct image_partition *state =
        image_partition(image_topic_by_id(image, partition->key.topic_id), partition->key.index);
    if (BUG(partition->replicas->env, "admit-fenced-replica")) return true;
    return state != NULL && image_replica_is_active(image, state, member->id) &&
           (member->broker_epoch == -1 || BUG(partition->replicas->env, "stale-broker-epoch") ||
            member->broker_epoch == image_broker(image, member->id)->epoch);
}

int64_t isr_replicated_offset(const struct partition *partition) {
    struct env *env = partition->replicas->env;
    if (partition->isr_size < partition->isr_size_min && !BUG(env, "commit-below-min-isr"))
        return -1;
    int64_t offset = INT64_MAX;
    FOR_EACH (member, partition->members) {
        if (member_is_self(partition, member) || member->end_offset >= offset) continue;
        if (!member->in_isr && BUG(env, "ignore-pending-isr")) continue;
        /* Waiting for a follower that is about to join spares it an endless chase. */
        if (member->in_isr || member->awaited ||
            (member->end_offset >= 0 && member_is_caught_up(partition, member) &&
             member_is_eligible(partition, member)))
            offset = member->end_offset;
    }
    return offset;
}

int64_t isr_low_watermark(const struct partition *partition) {
    int64_t offset = partition->log->synced_start;
    FOR_EACH (member, partition->members) {
        const struct image_broker *broker = image_broker(partition->replicas->image, member->id);
        bool counts = member->in_isr || member->awaited || (broker != NULL && !broker->fenced);
        if (counts && !member_is_self(partition, member))
            offset = MIN(offset, member->start_offset);
    }
    return offset;
}

static void isr_count_changes(const struct partition *partition, const struct int32_array *isr) {
    struct meters *meters = &partition->replicas->env->meters;
    FOR_EACH (member, partition->members) {
        meters->isr_shrinks += member->in_isr && !ids_contain(isr, member->id);
        meters->isr_expansions += !member->in_isr && ids_contain(isr, member->id);
    }
}

/* Closes any proposal, and takes `isr` as committed. */
static void isr_commit(struct partition *partition, const struct int32_array *isr,
                       int32_t partition_epoch) {
    partition->partition_epoch = partition_epoch;
    partition->proposal = (struct proposal){0};
    list_remove(&partition->queue_link);
    partition->isr_size = 0;
    isr_count_changes(partition, isr);
    FOR_EACH (member, partition->members) {
        member->in_isr = member->proposed = ids_contain(isr, member->id);
        member->awaited = false;
        partition->isr_size += member->in_isr;
    }
}

static void isr_queue_proposal(struct partition *partition) {
    partition->proposal.pending = true;
    list_push(&partition->replicas->proposals, &partition->queue_link);
    signal_raise(&partition->replicas->proposed);
}

static bool isr_may_propose(const struct partition *partition) {
    return !partition->proposal.pending &&
           env_now_ms(partition->replicas->env) >= partition->proposal.next_ms;
}

static void isr_drop_laggards(struct partition *partition) {
    struct replicas *replicas = partition->replicas;
    bool any = false;
    FOR_EACH (member, partition->members) {
        if (!member->in_isr || member_is_self(partition, member)) continue;
        bool is_spare = !any && partition->isr_size > partition->isr_size_min;
        if (member_is_caught_up(partition, member) &&
            !(is_spare && BUGGIFY(replicas->env, "isr-drops-a-sound-follower")))
            continue;
        PROBE(replicas->env, "isr-shrink-proposed");
        log_info(replicas->env,
                 PARTITION_FORMAT ": asking to drop broker %d from the ISR: it has not caught up "
                                  "for %" PRId64 " ms (its log ends at %" PRId64
                                  ", ours at %" PRId64 ")",
                 PARTITION_ARG(partition), member->id,
                 env_now_ms(replicas->env) - member->caught_up_ms, member->end_offset,
                 partition->log->written_end);
        member->proposed = false;
        any = true;
    }
    if (any) isr_queue_proposal(partition);
}

static void isr_on_timer(struct timer *timer) {
    struct partition *partition = CONTAINER_OF(timer, struct partition, timer);
    struct replicas *replicas = partition->replicas;
    timer_start(replicas->env, timer, replicas->config->replica_lag_time_max_ms / 2, isr_on_timer);
    if (isr_may_propose(partition)) isr_drop_laggards(partition);
    partition_advance_watermark(partition); /* A follower outside the ISR may have held it. */
}

void isr_take_state(struct partition *partition, const struct image_partition *state) {
    struct replicas *replicas = partition->replicas;
    bool is_new_leader = partition->members.count == 0; /* Its first ISR is no change. */
    for (size_t i = partition->members.count; i-- > 0;)
        if (!ids_contain(&state->replicas, partition->members.items[i].id))
            ARRAY_REMOVE(partition->members, i, 1);
    FOR_EACH (id, state->replicas) {
        if (isr_member(partition, *id) != NULL) continue;
        int64_t caught_up_ms = ids_contain(&state->isr, *id) ? env_now_ms(replicas->env) : NEVER_MS;
        *ARRAY_PUSH(replicas->env, partition->members) =
            (struct member){.id = *id,
                            .in_isr = is_new_leader && ids_contain(&state->isr, *id),
                            .start_offset = -1,
                            .end_offset = -1,
                            .broker_epoch = -1,
                            .leader_end_at_fetch = INT64_MAX,
                            .caught_up_ms = caught_up_ms};
    }
    isr_commit(partition, &state->isr, state->partition_epoch);
    if (partition->members.count > 1 && !timer_is_running(&partition->timer))
        timer_start(replicas->env, &partition->timer, replicas->config->replica_lag_time_max_ms / 2,
                    isr_on_timer);
}

enum kafka_error isr_check_follower(struct partition *partition, int32_t id, int64_t broker_epoch) {
    const struct member *member = isr_member(partition, id);
    if (member == NULL || member_is_self(partition, member)) return KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (BUG(partition->replicas->env, "stale-broker-epoch")) return KAFKA_NONE;
    const struct image_broker *broker = image_broker(partition->replicas->image, id);
    int64_t latest = MAX(member->broker_epoch, broker != NULL ? broker->epoch : -1);
    return broker_epoch != -1 && broker_epoch < latest ? KAFKA_NOT_LEADER_OR_FOLLOWER : KAFKA_NONE;
}

static void isr_maybe_admit(struct partition *partition, struct member *member) {
    /* A new leader's watermark may trail what was really committed, but its epoch's start does not
     * (KAFKA-7128). */
    int64_t needed = MAX(partition->log->high_watermark, partition->epoch_start_offset);
    if (BUG(partition->replicas->env, "admit-on-stale-watermark"))
        needed = partition->log->high_watermark;
    if (member->in_isr || member->end_offset < needed || !isr_may_propose(partition) ||
        !member_is_eligible(partition, member))
        return;
    /* As leader it would bring back the records that were deleted while it was away. */
    if (MAX(member->start_offset, 0) < partition->log->start_offset &&
        !BUG(partition->replicas->env, "admit-with-deleted-records"))
        return;
    log_info(partition->replicas->env,
             PARTITION_FORMAT
             ": asking to add broker %d to the ISR: it has reached offset %" PRId64,
             PARTITION_ARG(partition), member->id, member->end_offset);
    PROBE(partition->replicas->env, "isr-expansion-proposed");
    member->proposed = member->awaited = true;
    member->proposed_epoch = member->broker_epoch;
    isr_queue_proposal(partition);
}

void isr_on_fetch(struct partition *partition, int32_t id, int64_t broker_epoch,
                  int64_t start_offset, int64_t offset) {
    struct member *member = isr_member(partition, id);
    int64_t now_ms = env_now_ms(partition->replicas->env);
    int64_t leader_end = partition->log->written_end;
    /* Under steady writes a follower is never at the end, so reaching where the end was at its
     * previous fetch counts as having been caught up then. */
    if (offset >= leader_end) {
        member->caught_up_ms = now_ms;
    } else if (offset >= member->leader_end_at_fetch) {
        member->caught_up_ms = MAX(member->caught_up_ms, member->fetched_ms);
    }
    bool start_has_moved = member->start_offset != start_offset;
    member->start_offset = start_offset;
    member->end_offset = offset;
    member->broker_epoch = broker_epoch;
    member->fetched_ms = now_ms;
    member->leader_end_at_fetch = leader_end;

    absence_on_fetch(partition, offset);
    isr_maybe_admit(partition, member);
    partition_advance_watermark(partition);
    if (start_has_moved) purgatory_check(&partition->waiters);
}

void isr_on_standstill(struct partition *partition, int32_t id, int64_t offset, int64_t until_ms) {
    struct member *member = isr_member(partition, id);
    if (member == NULL || member->end_offset != offset) return;
    member->caught_up_ms = MAX(member->caught_up_ms, until_ms);
    member->fetched_ms = MAX(member->fetched_ms, until_ms);
}

/* Talking to the controller */

static void proposal_write(const struct partition *partition, struct arena *arena,
                           struct alter_partition_request *request) {
    struct alter_partition_request_topic_array *topics = &request->topics;
    if (topics->count == 0 || !uuid_equal(ARRAY_LAST(*topics).topic_id, partition->key.topic_id))
        alter_partition_request_topic_add(arena, topics)->topic_id = partition->key.topic_id;
    struct alter_partition_request_partition *out =
        alter_partition_request_partition_add(arena, &ARRAY_LAST(*topics).partitions);
    out->partition_index = partition->key.index;
    out->leader_epoch = partition->leader_epoch;
    out->partition_epoch = partition->partition_epoch;
    FOR_EACH (member, partition->members) {
        if (!member->proposed) continue;
        struct alter_partition_request_isr_member *entry =
            alter_partition_request_isr_member_add(arena, &out->new_isr_with_epochs);
        entry->broker_id = member->id;
        /* The partition epoch vouches for those already in: a restart would have changed it. */
        entry->broker_epoch = member->in_isr ? -1 : member->proposed_epoch;
    }
}

/* The controller will not have the follower that we wanted to add. */
static void proposal_withdraw(struct partition *partition) {
    FOR_EACH (member, partition->members) member->proposed = member->in_isr;
    if (partition->proposal.in_doubt) {
        /* An earlier copy could still arrive when the follower is eligible again. Asking for the
         * ISR as it stands ends the partition epoch, and with it that copy's chance. */
        PROBE(partition->replicas->env, "isr-proposal-refused-while-in-doubt");
        isr_queue_proposal(partition);
        return;
    }
    FOR_EACH (member, partition->members) member->awaited = false;
    partition->proposal =
        (struct proposal){.next_ms = env_now_ms(partition->replicas->env) + REFUSED_BACKOFF_MS};
}

/* `answer` is NULL if there was none. Returns whether the proposal has to be sent again. */
static bool proposal_settle(struct replicas *replicas, struct uuid topic_id,
                            const struct alter_partition_request_partition *sent,
                            const struct alter_partition_response_partition *answer) {
    struct partition *partition =
        replicas_find(replicas, (struct partition_key){topic_id, sent->partition_index});
    if (partition == NULL || !partition->proposal.pending ||
        partition->leader_epoch != sent->leader_epoch ||
        partition->partition_epoch != sent->partition_epoch)
        return false;

    if (answer != NULL && answer->error_code == KAFKA_NONE &&
        answer->leader_epoch == sent->leader_epoch &&
        answer->partition_epoch >= sent->partition_epoch) {
        /* The controller keeps the ELR by the min.insync.replicas that it had when it decided. Only
         * the metadata brings the two in order, so a smaller ISR waits for it. */
        if (answer->isr.count < partition->isr_size) return false;
        isr_commit(partition, &answer->isr, answer->partition_epoch);
    } else if (answer != NULL && answer->error_code == KAFKA_INELIGIBLE_REPLICA) {
        proposal_withdraw(partition);
    } else {
        /* After any other error, either a later try works or newer metadata is on its way. */
        partition->proposal.in_doubt = true;
        isr_queue_proposal(partition);
    }
    partition_advance_watermark(partition);
    return partition->proposal.pending;
}

/* The controller answers in the order in which it was asked. */
static const struct alter_partition_response_partition *
proposal_answer(const struct alter_partition_response *response,
                const struct alter_partition_request *request, size_t topic, size_t partition) {
    if (response == NULL || response->error_code != KAFKA_NONE || topic >= response->topics.count)
        return NULL;
    const struct alter_partition_request_topic *asked = &request->topics.items[topic];
    const struct alter_partition_response_topic *got = &response->topics.items[topic];
    if (!uuid_equal(asked->topic_id, got->topic_id) || partition >= got->partitions.count)
        return NULL;
    const struct alter_partition_response_partition *answer = &got->partitions.items[partition];
    return answer->partition_index == asked->partitions.items[partition].partition_index ? answer
                                                                                         : NULL;
}

/* Returns whether anything has to be sent again. */
static bool proposals_exchange(struct task *task, struct replicas *replicas,
                               struct controller_channel *channel) {
    struct arena arena = {.env = task->env};
    struct alter_partition_request request = alter_partition_request_default();
    request.broker_id = replicas->config->node_id;
    request.broker_epoch = replicas->broker_epoch;
    for (int i = 0; i < PROPOSALS_PER_REQUEST_MAX && replicas->proposals.count > 0; i++)
        proposal_write(LIST_POP(&replicas->proposals, struct partition, queue_link), &arena,
                       &request);

    if (BUGGIFY(task->env, "slow AlterPartition"))
        task_sleep(task, (int64_t)env_random_below(task->env, 2000));
    struct rpc rpc = {.api = &alter_partition_api,
                      .version = ALTER_PARTITION_VERSION,
                      .request = &request,
                      .timeout_ms = replicas->config->broker_session_timeout_ms};
    controller_call(task, channel, &rpc);

    bool again = false;
    for (size_t t = 0; t < request.topics.count; t++) {
        const struct alter_partition_request_topic *topic = &request.topics.items[t];
        for (size_t p = 0; p < topic->partitions.count; p++)
            again |= proposal_settle(replicas, topic->topic_id, &topic->partitions.items[p],
                                     proposal_answer(rpc.response, &request, t, p));
    }
    rpc_release(&rpc);
    arena_free(&arena);
    return again;
}

void isr_send_proposals(struct task *task, void *argument) {
    struct replicas *replicas = argument;
    struct controller_channel channel = {.link = replicas->controller};
    while (!task_is_cancelled(task)) {
        if (replicas->proposals.count == 0) {
            controller_channel_close(&channel); /* An idle connection could die unnoticed. */
            signal_wait(task, &replicas->proposed, FOREVER);
        } else if (proposals_exchange(task, replicas, &channel)) {
            controller_back_off(task, &channel);
        }
    }
    controller_channel_close(&channel);
}
