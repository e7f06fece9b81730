/* elect_leaders.c: elections that an operator asks for (KIP-460). */
#include "controller/state.h"

#include "protocol/messages/elect_leaders.h"

enum { ELECTION_PREFERRED = 0, ELECTION_UNCLEAN = 1 };
enum { ELECTIONS_MAX = 10000 }; /* For one request, as in Kafka. */

struct ballot {
    struct controller *controller;
    struct arena *arena;
    bool is_unclean;
    size_t election_count;
    struct map seen; /* The partitions that the request has named so far. */
};

static bool is_needed(const struct ballot *ballot, const struct image_partition *partition) {
    return ballot->is_unclean ? partition->leader == NO_LEADER
                              : partition->leader != partition->replicas.items[0];
}

static struct refusal hold(struct ballot *ballot, const struct election_rules *rules,
                           const struct image_topic *topic, int32_t index, struct arena *arena) {
    const struct image_partition *partition = image_partition(topic, index);
    const struct election election = election_hold(rules, partition, &partition->isr, arena);
    if (ballot->is_unclean && election.leader == NO_LEADER)
        return (struct refusal){KAFKA_ELIGIBLE_LEADERS_NOT_AVAILABLE, "No replica is running."};
    if (!ballot->is_unclean && election.leader != partition->replicas.items[0])
        return (struct refusal){KAFKA_PREFERRED_LEADER_NOT_AVAILABLE,
                                "The preferred replica is not in sync."};
    ballot->election_count++;
    journal_write_election(ballot->controller, &election, topic, index, "an operator asked for it");
    return (struct refusal){KAFKA_NONE};
}

static struct refusal elect(struct ballot *ballot, const struct election_rules *rules,
                            const struct image_topic *topic, int32_t index) {
    if (image_partition(topic, index) == NULL)
        return (struct refusal){KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "There is no such partition."};
    journal_flush_if_repeated(ballot->controller, &ballot->seen, topic->id, index);
    if (!is_needed(ballot, image_partition(topic, index)))
        return (struct refusal){KAFKA_ELECTION_NOT_NEEDED, "It has such a leader already."};
    if (ballot->election_count == ELECTIONS_MAX)
        return (struct refusal){KAFKA_POLICY_VIOLATION, "Too many elections at once. Ask again."};

    struct arena arena = {.env = ballot->controller->env};
    struct refusal refusal = hold(ballot, rules, topic, index, &arena);
    arena_free(&arena);
    return refusal;
}

/* `indexes` is NULL for every partition that needs an election. */
static void elect_in_topic(struct ballot *ballot, struct bytes name,
                           const struct int32_array *indexes,
                           struct elect_leaders_response *response) {
    const struct controller *controller = ballot->controller;
    const struct image_topic *topic = image_topic_by_name(controller->image, name);
    struct int32_array needy = {0};
    for (size_t i = 0; indexes == NULL && i < topic->partitions.count; i++)
        if (is_needed(ballot, &topic->partitions.items[i]))
            *ARENA_PUSH(ballot->arena, needy) = (int32_t)i;
    if (indexes == NULL) indexes = &needy;

    struct elect_leaders_response_topic *results =
        ARENA_PUSH(ballot->arena, response->replica_election_results);
    results->topic = arena_copy(ballot->arena, name);
    if (indexes->count == 0) return;
    struct election_rules rules = election_rules_make(controller->image, topic, controller->config);
    rules.unclean_enabled = ballot->is_unclean;
    rules.prefers_first = !ballot->is_unclean;
    FOR_EACH (index, *indexes) {
        struct refusal refusal = elect(ballot, &rules, topic, *index);
        *ARENA_PUSH(ballot->arena, results->partition_result) =
            (struct elect_leaders_response_partition){*index, (int16_t)refusal.error,
                                                      bytes_of_string(refusal.reason)};
    }
}

const void *controller_fail_elect_leaders(struct request *request, enum kafka_error error) {
    const struct elect_leaders_request *body = request->body;
    struct elect_leaders_response *response =
        ARENA_NEW(&request->arena, struct elect_leaders_response);
    response->error_code = (int16_t)error;
    FOR_EACH (asked, body->topic_partitions) {
        struct elect_leaders_response_topic *results =
            ARENA_PUSH(&request->arena, response->replica_election_results);
        results->topic = asked->topic;
        FOR_EACH (index, asked->partitions)
            *ARENA_PUSH(&request->arena, results->partition_result) =
                (struct elect_leaders_response_partition){*index, (int16_t)error};
    }
    return response;
}

static const void *decide(struct controller *controller, struct call *call) {
    const struct elect_leaders_request *body = call->request->body;
    bool asks_nothing = !body->topic_partitions.is_null && body->topic_partitions.count == 0;
    if (body->election_type != ELECTION_PREFERRED && body->election_type != ELECTION_UNCLEAN &&
        !asks_nothing)
        return controller_fail_elect_leaders(call->request, KAFKA_INVALID_REQUEST);

    struct ballot ballot = {.controller = controller,
                            .arena = &call->request->arena,
                            .is_unclean = body->election_type == ELECTION_UNCLEAN,
                            .seen = {.env = controller->env}};
    struct elect_leaders_response *response =
        ARENA_NEW(ballot.arena, struct elect_leaders_response);
    FOR_EACH (asked, body->topic_partitions)
        elect_in_topic(&ballot, asked->topic, &asked->partitions, response);
    if (body->topic_partitions.is_null) {
        MAP_FOR_EACH (const struct image_topic, topic, &controller->image->topics)
            elect_in_topic(&ballot, bytes_of_string(topic->name), NULL, response);
    }
    map_free(&ballot.seen);
    return response;
}

void controller_handle_elect_leaders(struct controller *controller, struct request *request) {
    static const struct handler handler = {decide, controller_fail_elect_leaders};
    const struct elect_leaders_request *body = request->body;
    controller_submit(controller, request, &handler, body->timeout_ms);
}
