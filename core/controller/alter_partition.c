/* alter_partition.c: a leader proposes an ISR, and the controller commits it if the leader's view
 * was current (KIP-497). */
#include "controller/state.h"

#include "base/probe.h"
#include "metadata/directories.h"
#include "protocol/messages/alter_partition.h"

struct alteration {
    struct controller *controller;
    struct arena *arena;
    int32_t leader;
    struct map seen; /* The partitions that the request has named so far. */
};

static struct int32_array proposed_isr(const struct alter_partition_request_partition *proposal,
                                       struct arena *arena) {
    struct int32_array isr = proposal->new_isr;
    FOR_EACH (member, proposal->new_isr_with_epochs) *ARENA_PUSH(arena, isr) = member->broker_id;
    return isr;
}

static bool members_are_eligible(const struct controller *controller,
                                 const struct alter_partition_request_partition *proposal,
                                 const struct image_partition *partition,
                                 const struct int32_array *isr) {
    FOR_EACH (id, *isr)
        if (!image_replica_is_active(controller->image, partition, *id) &&
            !BUG(controller->env, "admit-fenced-replica"))
            return false; /* KIP-841. */
    if (BUG(controller->env, "stale-broker-epoch")) return true;
    /* What an earlier incarnation had fetched says nothing about this one's log (KIP-903). */
    FOR_EACH (member, proposal->new_isr_with_epochs) {
        if (member->broker_epoch == -1 ||
            broker_at_epoch(controller, member->broker_id, member->broker_epoch) != NULL)
            continue;
        PROBE(controller->env, "isr-member-epoch-stale");
        return false;
    }
    return true;
}

static bool recovery_state_is_legal(const struct alter_partition_request_partition *proposal,
                                    const struct image_partition *partition,
                                    const struct int32_array *isr) {
    if (proposal->leader_recovery_state == LEADER_RECOVERED) return true;
    return proposal->leader_recovery_state == LEADER_RECOVERING &&
           partition->leader_recovery_state == LEADER_RECOVERING && isr->count == 1;
}

static enum kafka_error check(const struct alteration *alteration,
                              const struct alter_partition_request_partition *proposal,
                              const struct image_partition *partition,
                              const struct int32_array *isr) {
    if (partition == NULL) return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    /* Only a newer controller could have given the broker an epoch that is unknown here. */
    if (proposal->leader_epoch > partition->leader_epoch ||
        proposal->partition_epoch > partition->partition_epoch)
        return KAFKA_NOT_CONTROLLER;
    if (proposal->leader_epoch < partition->leader_epoch) return KAFKA_FENCED_LEADER_EPOCH;
    if (alteration->leader != partition->leader) return KAFKA_INVALID_REQUEST;
    if (proposal->partition_epoch < partition->partition_epoch) return KAFKA_INVALID_UPDATE_VERSION;
    if (!ids_are_valid(isr, &partition->replicas) || !ids_contain(isr, partition->leader) ||
        !recovery_state_is_legal(proposal, partition, isr))
        return KAFKA_INVALID_REQUEST;
    if (!members_are_eligible(alteration->controller, proposal, partition, isr))
        return KAFKA_INELIGIBLE_REPLICA;
    return KAFKA_NONE;
}

static const char *cause_of(const struct int32_array *isr, const struct int32_array *current) {
    if (!ids_are_valid(isr, current)) return "the leader reports that a follower has caught up";
    return isr->count < current->count ? "the leader reports that a follower has fallen behind"
                                       : "the leader asked for it";
}

static enum kafka_error alter(struct alteration *alteration, const struct election_rules *rules,
                              const struct image_topic *topic,
                              const struct alter_partition_request_partition *proposal,
                              struct alter_partition_response_partition *result) {
    struct controller *controller = alteration->controller;
    int32_t index = proposal->partition_index;
    journal_flush_if_repeated(controller, &alteration->seen, topic->id, index);
    const struct image_partition *partition = image_partition(topic, index);
    const struct int32_array isr = proposed_isr(proposal, alteration->arena);
    enum kafka_error error = check(alteration, proposal, partition, &isr);
    if (error != KAFKA_NONE) {
        PROBE(controller->env, "isr-proposal-refused");
        log_info(controller->env, "%s-%" PRId32 ": refused ISR %s from broker %" PRId32 ": %s.",
                 topic->name, index, ids_format(&isr).text, alteration->leader,
                 kafka_error_name(error));
        return error;
    }

    struct election election = election_hold(rules, partition, &isr, alteration->arena);
    if (BUG(controller->env, "admit-fenced-replica")) election.isr = isr;
    election.leader_recovery_state = proposal->leader_recovery_state;
    result->leader_id = election.leader;
    result->leader_epoch =
        (int32_t)((int64_t)partition->leader_epoch + election_starts_epoch(&election, partition));
    result->isr = election.isr;
    result->leader_recovery_state = election.leader_recovery_state;
    result->partition_epoch = partition->partition_epoch + 1;

    /* Even a proposal that changes nothing ends the partition epoch: that is how a leader makes
     * sure that an earlier one, still on its way here, can no longer be accepted. */
    struct partition_change_record record;
    if (election_record(&election, topic, index, &record)) {
        election_log(controller->env, &election, topic, index, cause_of(&isr, &partition->isr));
    } else {
        PROBE(controller->env, "isr-proposal-changes-nothing");
    }
    journal_write(controller, &partition_change_record_schema, &record);
    journal_flush_if_full(controller);
    /* The proposal has ended a reassignment that takes the partition from its leader. */
    return election.leader == alteration->leader ? KAFKA_NONE : KAFKA_NEW_LEADER_ELECTED;
}

static void alter_topic(struct alteration *alteration,
                        const struct alter_partition_request_topic *proposals,
                        struct alter_partition_response_topic *results) {
    const struct controller *controller = alteration->controller;
    const struct image_topic *topic = image_topic_by_id(controller->image, proposals->topic_id);
    const struct election_rules rules =
        election_rules_make(controller->image, topic, controller->config);
    results->topic_id = proposals->topic_id;
    FOR_EACH (proposal, proposals->partitions) {
        struct alter_partition_response_partition *result =
            alter_partition_response_partition_add(alteration->arena, &results->partitions);
        result->partition_index = proposal->partition_index;
        result->error_code =
            (int16_t)(topic != NULL ? alter(alteration, &rules, topic, proposal, result)
                                    : KAFKA_UNKNOWN_TOPIC_ID);
    }
}

static const void *fail(struct request *request, enum kafka_error error) {
    struct alter_partition_response *response =
        ARENA_NEW(&request->arena, struct alter_partition_response);
    response->error_code = (int16_t)error;
    return response;
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct alter_partition_request *body = call->request->body;
    if (broker_at_epoch(controller, body->broker_id, body->broker_epoch) == NULL)
        return fail(call->request, KAFKA_STALE_BROKER_EPOCH);

    struct arena *arena = &call->request->arena;
    struct alteration alteration = {.controller = controller,
                                    .arena = arena,
                                    .leader = body->broker_id,
                                    .seen = {.env = controller->env}};
    struct alter_partition_response *response = ARENA_NEW(arena, struct alter_partition_response);
    FOR_EACH (proposals, body->topics)
        alter_topic(&alteration, proposals,
                    alter_partition_response_topic_add(arena, &response->topics));
    map_free(&alteration.seen);
    return response;
}

void controller_handle_alter_partition(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, fail};
    controller_submit(controller, request, &handler, 0);
}
