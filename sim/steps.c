#include "sim/steps.h"

#include "metadata/image.h"
#include "protocol/messages/alter_partition_reassignments.h"
#include "protocol/messages/elect_leaders.h"
#include "protocol/messages/incremental_alter_configs.h"
#include "sim/client.h"
#include "sim/cluster_view.h"
#include "sim/promises.h"

enum { POLL_MS = 2, NO_ANSWER = INT16_MIN };

static const struct scenario_step *steps_current(const struct run *run) {
    const struct scenario *scenario = run->scenario;
    return run->steps.next < scenario->steps.count ? &scenario->steps.items[run->steps.next] : NULL;
}

static struct bytes step_topic(const struct run *run, const struct scenario_step *step) {
    return bytes_of_string(step->topic >= 0 ? run->scenario->topics.items[step->topic].name.text
                                            : "");
}

/* Requests. Each gives the error, or NO_ANSWER. */

static void *operator_ask(struct task *task, struct client *client, const struct api_schema *api,
                          const void *request, struct arena *arena) {
    return wire_call(task, client, client_pick_broker(client), api, api->version_max, request,
                     arena);
}

static int16_t operator_reassign(struct task *task, struct client *client,
                                 const struct scenario_step *step, struct arena *arena) {
    struct alter_partition_reassignments_request request =
        alter_partition_reassignments_request_default();
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    struct alter_partition_reassignments_request_topic *topic = ARENA_PUSH(arena, request.topics);
    topic->name = step_topic(client->run, step);
    struct alter_partition_reassignments_request_partition *partition =
        ARENA_PUSH(arena, topic->partitions);
    partition->partition_index = step->partition;
    for (size_t i = 0; i < step->id_count; i++)
        *ARENA_PUSH(arena, partition->replicas) = step->ids[i];

    const struct alter_partition_reassignments_response *response =
        operator_ask(task, client, &alter_partition_reassignments_api, &request, arena);
    if (response == NULL || response->responses.count != 1 ||
        response->responses.items[0].partitions.count != 1)
        return NO_ANSWER;
    int16_t error = response->responses.items[0].partitions.items[0].error_code;
    /* A broker has yet to register. */
    return error == KAFKA_INVALID_REPLICA_ASSIGNMENT ? NO_ANSWER : error;
}

static int16_t operator_elect(struct task *task, struct client *client,
                              const struct scenario_step *step, struct arena *arena) {
    struct elect_leaders_request request = elect_leaders_request_default();
    request.timeout_ms = (int32_t)(client->timeout_ms * 3 / 4);
    request.election_type = (int8_t)step->is_unclean;
    struct elect_leaders_request_topic *topic = ARENA_PUSH(arena, request.topic_partitions);
    topic->topic = step_topic(client->run, step);
    *ARENA_PUSH(arena, topic->partitions) = step->partition;

    const struct elect_leaders_response *response =
        operator_ask(task, client, &elect_leaders_api, &request, arena);
    if (response == NULL || response->replica_election_results.count != 1 ||
        response->replica_election_results.items[0].partition_result.count != 1)
        return NO_ANSWER;
    int16_t error =
        response->replica_election_results.items[0].partition_result.items[0].error_code;
    return error == KAFKA_ELECTION_NOT_NEEDED ? KAFKA_NONE : error;
}

static int16_t operator_configure(struct task *task, struct client *client,
                                  const struct scenario_step *step, struct arena *arena) {
    struct incremental_alter_configs_request request = {0};
    struct incremental_alter_configs_request_resource *resource =
        ARENA_PUSH(arena, request.resources);
    resource->resource_type = step->topic == EVERY_NODE ? RESOURCE_BROKER : RESOURCE_TOPIC;
    resource->resource_name = step_topic(client->run, step);
    *ARENA_PUSH(arena, resource->configs) = (struct incremental_alter_configs_request_config){
        .name = bytes_of_string(step->name.text), .value = step->value};

    const struct incremental_alter_configs_response *response =
        operator_ask(task, client, &incremental_alter_configs_api, &request, arena);
    if (response == NULL || response->responses.count != 1) return NO_ANSWER;
    return response->responses.items[0].error_code;
}

static bool operator_try(struct task *task, struct client *client, struct arena *arena) {
    const struct scenario_step *step = steps_current(client->run);
    int16_t error = (step->kind == STEP_REASSIGN ? operator_reassign
                     : step->kind == STEP_ELECT  ? operator_elect
                                                 : operator_configure)(task, client, step, arena);
    if (error != KAFKA_NONE && error != NO_ANSWER && !kafka_error_is_retriable(error))
        verdict_fail(client->run->verdict, "unexpected-error", "\"do %.*s\" failed with %s",
                     BYTES_ARG(step->text), kafka_error_name(error));
    return error == KAFKA_NONE;
}

static void operator_run(struct task *task, void *argument) {
    struct client *client = argument;
    client_wait_until(task, client, operator_try);
    client->run->steps.is_done = true;
}

static const char *operator_unfinished(const struct client *client) {
    (void)client;
    return NULL;
}

/* The checks must allow for the new setting before any node can know of it. */
static void step_announce_setting(struct run *run, const struct scenario_step *step) {
    for (int topic = 0; topic < (int)run->scenario->topics.count; topic++) {
        if (step->topic != EVERY_NODE && step->topic != topic) continue;
        struct topic_config config = run->topic_configs[topic];
        struct config_error error;
        if ((step->topic == EVERY_NODE ? topic_config_set_default : topic_config_set)(
                &config, bytes_of_string(step->name.text), step->value, &error))
            promises_weaken(run, topic, &config);
    }
}

/* The sequence. */

static struct partition_view step_view(const struct run *run, const struct scenario_step *step) {
    struct partition_view view;
    cluster_view_partition(run, run->topics[step->topic][step->partition].partition, &view);
    return view;
}

static void step_begin(struct run *run, const struct scenario_step *step) {
    struct steps *steps = &run->steps;
    *steps = (struct steps){steps->next, true, false, world_now_ms(run->world), 0, steps->client};
    TRACE(run, "step", "line %d: %s %.*s", step->line, step->kind < STEP_STRIKE ? "wait" : "do",
          BYTES_ARG(step->text));
    if (step->kind == STEP_NEW_LEADER)
        steps->old_leader = run->topics[step->topic][step->partition].leader;
    if (step->kind == STEP_CONFIGURE) step_announce_setting(run, step);
    if (step->kind == STEP_ELECT && step->is_unclean)
        promises_excuse(run, &run->topics[step->topic][step->partition]);
    if (step->kind >= STEP_REASSIGN)
        task_spawn(&steps->client->env, &steps->client->tasks, operator_run, steps->client);
}

/* Tries what can be done at once, and otherwise looks. */
static bool step_is_over(struct run *run, const struct scenario_step *step) {
    const struct steps *steps = &run->steps;
    struct partition_view view = {0};
    const struct replica_set *set = NULL;
    if (step->kind <= STEP_NEW_LEADER) {
        view = step_view(run, step);
        set = &run->topics[step->topic][step->partition];
        if (view.replicas == 0) return false;
    }
    int64_t spent_ms = world_now_ms(run->world) - steps->began_ms;
    switch (step->kind) {
    case STEP_ISR: return range_holds(step->allowed, __builtin_popcountll(view.isr));
    case STEP_LEADER: return range_holds(step->allowed, view.leader);
    case STEP_COMMITTED: return range_holds(step->allowed, set->partition->committed_end);
    case STEP_NEW_LEADER: return set->leader != steps->old_leader;
    case STEP_READY: return cluster_is_ready(run);
    case STEP_SLEEP: return range_holds(step->allowed, spent_ms);
    case STEP_STRIKE: return faults_strike(run, &step->fault) != NULL;
    case STEP_HEAL:
        faults_heal_hosts(run, step->id_count > 0 ? host_bit(step->ids[0]) : ~(host_set)0);
        return true;
    default: return steps->is_done;
    }
}

static void steps_poll(void *argument) {
    struct run *run = argument;
    struct steps *steps = &run->steps;
    for (const struct scenario_step *step; !run->healed && (step = steps_current(run)) != NULL;) {
        if (!steps->has_begun) step_begin(run, step);
        if (!step_is_over(run, step)) {
            world_schedule(run->world, world_now_ms(run->world) + POLL_MS, steps_poll, run);
            return;
        }
        steps->next++;
        steps->has_begun = false;
    }
}

void steps_start(struct run *run) {
    if (run->scenario->steps.count == 0) return;
    run->steps.client = client_create(run, NULL, "script", sizeof(struct client));
    run->steps.client->unfinished = operator_unfinished;
    world_schedule(run->world, 0, steps_poll, run);
}

void steps_on_probe(struct run *run, const char *name) {
    const struct scenario_step *step = steps_current(run);
    if (step != NULL && step->kind == STEP_PROBE && strcmp(step->name.text, name) == 0)
        run->steps.is_done = true;
}

void steps_finish(struct run *run) {
    const struct scenario_step *step = steps_current(run);
    if (step != NULL)
        verdict_fail(run->verdict, "expectation", "the duration was up during \"%s %.*s\"",
                     step->kind < STEP_STRIKE ? "wait" : "do", BYTES_ARG(step->text));
}
