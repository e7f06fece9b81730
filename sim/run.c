#include "sim/run.h"

#include <signal.h>
#include <stdlib.h>

#include "sim/client.h"
#include "sim/expectations.h"
#include "sim/inspector.h"
#include "sim/postmortem.h"
#include "sim/promises.h"
#include "sim/swarm.h"
#include "sim/words.h"

enum {
    SETTLE_CHECK_MS = 250,
    STOP_TIMEOUT_MS = 10 * 60 * 1000,
    /* A run that needs more events than these allow is spinning. */
    EVENTS_AT_ONCE_MAX = 5 * 1000 * 1000,
    EVENTS_PER_MS_MAX = 500,
};

static void run_on_misuse(void *context, struct process *process, const char *message) {
    struct run *run = context;
    verdict_fail(run->verdict, "io-misuse", "%s: %s", host_name(process_host(process)), message);
}

static void run_on_completion(void *context, struct process *process, const struct io_op *op,
                              struct io_result result) {
    struct run *run = context;
    if (run->tracer != NULL) tracer_on_completion(run->tracer, process, op, result);
    if (run->options.journal != NULL)
        journal_on_completion(run->options.journal, run->world, process, op, result);
    struct member *member = process_context(process); /* Clients have none. */
    if (member != NULL) faults_on_completion(run, member, op, result);
}

static void run_on_alarm(void *context, struct process *process) {
    const struct run *run = context;
    if (run->options.journal != NULL)
        journal_on_completion(run->options.journal, run->world, process, NULL,
                              (struct io_result){0});
}

static void run_on_event(void *context) {
    const struct run *run = context;
    if (run->tracer != NULL) tracer_on_event(run->tracer);
    if (run->options.journal != NULL) journal_on_event(run->options.journal, run->world);
    if (world_events(run->world) == run->options.stop_event) raise(SIGTRAP);
}

/* From a quiet rack to a slow network with buffers smaller than a fetch. */
static void run_pick_network(struct run *run) {
    static const size_t buffer_sizes[] = {2 * KIB, 16 * KIB, 256 * KIB, 256 * KIB};
    struct rng rng = world_rng(run->world, "network settings");
    struct network_settings *network = network_settings(run->world);
    network->latency.min_us = rng_between(&rng, 20, 500);
    network->latency.max_us = network->latency.min_us * rng_between(&rng, 1, 8);
    network->latency.slow_chance = (uint32_t)rng_below(&rng, PERCENT);
    network->latency.slow_us = rng_between(&rng, 1000, 100 * 1000);
    network->buffer_size = buffer_sizes[rng_below(&rng, COUNT_OF(buffer_sizes))];
    network->short_send_chance = network->short_receive_chance = 0;
}

static void run_trace_swarm(struct run *run) {
    struct writer lines = {.env = &run->heap.env};
    swarm_write_settings(run->scenario, run->options.seed, &lines);
    for (struct bytes rest = writer_bytes(&lines); rest.size > 0;) {
        struct bytes line = text_next_line(&rest);
        TRACE(run, "setting", "swarm: %.*s", BYTES_ARG(line));
    }
    writer_free(&lines);
}

struct run *run_create(const struct scenario *scenario, struct run_options options,
                       struct outcome *outcome) {
    struct run *run = calloc(1, sizeof *run);
    if (run == NULL) abort();
    memset(outcome, 0, sizeof *outcome);
    run->scenario = scenario;
    run->options = options;
    run->outcome = outcome;
    run->verdict = &outcome->verdict;
    run->world = world_create(options.seed);
    world_set_hooks(run->world, (struct world_hooks){run, run_on_misuse, run_on_completion,
                                                     run_on_event, run_on_alarm});
    run_pick_network(run);

    struct env *env = heap_init(&run->heap);
    run->heap.world = run->world;
    if (options.trace != NULL) run->tracer = tracer_create(run);
    model_init(&run->model, env, run->verdict);
    txn_model_init(&run->transactions, &run->model);
    invariants_init(&run->invariants, env, run->verdict);
    plan_make(&run->plan, scenario, options.seed);
    for (size_t i = 0; i < scenario->settings.count; i++) {
        const struct setting *setting = &scenario->settings.items[i];
        TRACE(run, "setting", "%s: %.*s=%s",
              setting->topic == EVERY_NODE ? "nodes"
                                           : scenario->topics.items[setting->topic].name.text,
              BYTES_ARG(setting->key), run->plan.values[i].text);
    }
    run_trace_swarm(run);
    struct scenario_error error;
    if (!plan_resolve(&run->plan, run->topic_configs, &error))
        verdict_fail(run->verdict, "bad-setting", "%s", error.text);
    replica_sets_init(run);
    quorum_init(run);
    if (scenario->has_no_budget) promises_make_absolute(run);
    return run;
}

void run_until(struct run *run, int64_t at_ms) {
    for (bool more = true; more && !verdict_is_bad(run->verdict);) {
        more = world_step_until(run->world, at_ms);
        int64_t now_ms = run->outcome->simulated_ms = world_now_ms(run->world);
        if (world_events(run->world) > (uint64_t)(EVENTS_AT_ONCE_MAX + EVENTS_PER_MS_MAX * now_ms))
            verdict_fail(run->verdict, "livelock", "events keep coming, and time hardly passes");
    }
}

void run_start_nodes(struct run *run) {
    if (verdict_is_bad(run->verdict)) return;
    run->node_count = (int32_t)run->scenario->nodes.count;
    for (int32_t id = 1; id <= run->node_count; id++) member_install(&run->members[id], run, id);
    if (verdict_is_bad(run->verdict)) return;
    for (int32_t id = 1; id <= run->node_count; id++) member_start(&run->members[id]);
}

void run_workload(struct run *run) {
    run_start_nodes(run);
    if (verdict_is_bad(run->verdict)) return;
    clients_start(run);
    steps_start(run);
    faults_start(run);
    inspector_start(run);
    run_until(run, run->scenario->duration_ms);
    steps_finish(run);
    if (run->model.acked_count == 0)
        verdict_fail(run->verdict, "nothing-achieved", "no write was acknowledged");
}

/* Says in `verdict` what the run is still waiting for, if anything. */
static void run_find_unsettled(struct run *run, struct verdict *verdict) {
    for (int32_t id = 1; id <= run->node_count; id++) {
        enum member_state state = run->members[id].state;
        if (run->members[id].awaits_service)
            verdict_fail(verdict, "no-progress", "node %d has yet to get a directory back", id);
        if (state != MEMBER_READY)
            verdict_fail(verdict, "no-progress", "node %d has not %s", id,
                         state == MEMBER_STOPPING ? "finished its shutdown" : "become ready");
    }
    if (!verdict_is_bad(verdict)) replica_sets_find_unsettled(run, verdict);
    if (!verdict_is_bad(verdict)) wounds_find_open(run, verdict);
    for (size_t i = 0; i < run->client_count; i++) {
        const struct client *client = run->clients[i];
        const char *work = client->unfinished(client);
        if (work != NULL && client->workload != NULL && client->workload->reads_committed)
            for (int32_t n = 0; n < client->partition_count; n++)
                txn_model_find_unseen(&run->transactions, client->replica_sets[n].partition,
                                      verdict);
        if (work != NULL) verdict_fail(verdict, "no-progress", "%s %s", client->name.text, work);
    }
}

/* Goes on until `find` has no complaint, or the recovery time is up. */
static void run_await(struct run *run, void (*find)(struct run *, struct verdict *),
                      const char *since) {
    int64_t deadline_ms = world_now_ms(run->world) + run->scenario->recovery_ms;
    struct verdict unsettled;
    do {
        run_until(run, world_now_ms(run->world) + SETTLE_CHECK_MS);
        if (verdict_is_bad(run->verdict)) return;
        unsettled = (struct verdict){0};
        find(run, &unsettled);
    } while (verdict_is_bad(&unsettled) && world_now_ms(run->world) < deadline_ms);

    if (verdict_is_bad(&unsettled))
        verdict_fail(run->verdict, unsettled.name, "%" PRId64 " ms after %s, %s",
                     run->scenario->recovery_ms, since, unsettled.text);
}

void run_settle(struct run *run) {
    if (!verdict_is_bad(run->verdict) && liveness_heal_quorum(run))
        run_await(run, liveness_find_stuck, "a quorum was healed");
    if (verdict_is_bad(run->verdict)) return;
    run->healed = true;
    faults_heal(run);
    run_await(run, run_find_unsettled, "the faults ended");
}

static void run_stop_nodes(struct run *run, host_set nodes) {
    int64_t deadline_ms = world_now_ms(run->world) + STOP_TIMEOUT_MS;
    for (int32_t id = 1; id <= run->node_count && !verdict_is_bad(run->verdict); id++)
        if (nodes & host_bit(id)) member_shut_down(&run->members[id], FOREVER);
    for (int32_t id = 1; id <= run->node_count; id++) {
        while ((nodes & host_bit(id)) && run->members[id].state != MEMBER_DOWN &&
               !verdict_is_bad(run->verdict)) {
            run_until(run, world_now_ms(run->world) + SETTLE_CHECK_MS);
            if (world_now_ms(run->world) > deadline_ms)
                verdict_fail(run->verdict, "no-progress", "node %d never finished its shutdown",
                             id);
        }
    }
}

void run_stop(struct run *run) {
    if (verdict_is_bad(run->verdict)) return;
    TRACE(run, "run", "all has settled: stopping");
    for (size_t i = 0; i < run->client_count; i++) process_crash(run->clients[i]->process);
    run->client_count = 0;
    run->faults.over = true;
    run_stop_nodes(run, run->brokers & ~run->controllers);
    run_stop_nodes(run, run->controllers);
}

static void run_count(struct run *run) {
    uint64_t *metrics = run->outcome->metrics;
    metrics[METRIC_ACKED_BATCHES] = run->model.acked_count;
    metrics[METRIC_LOST_BATCHES] = run->model.lost_count;
    metrics[METRIC_COMMITTED_TRANSACTIONS] = run->transactions.committed_count;
    metrics[METRIC_BROKEN_TRANSACTIONS] = run->transactions.broken_count;
    if (txn_model_is_excused(&run->transactions))
        metrics[METRIC_UNCHECKED_TRANSACTIONS] = run->transactions.transactions.count;
    metrics[METRIC_UNAVAILABLE_MS] = (uint64_t)run->model.longest_silence_ms;
    metrics[METRIC_PARTITIONS_OVER_BUDGET] = 0;
    for (size_t i = 0; i < run->model.partition_count; i++)
        metrics[METRIC_PARTITIONS_OVER_BUDGET] += run->model.partitions[i].excused;
}

void run_audit(struct run *run) {
    if (verdict_is_bad(run->verdict)) return;
    /* A clean stop leaves nothing for this to take. */
    for (int32_t id = 1; id <= run->node_count; id++) host_lose_power(run->members[id].host);
    replica_sets_audit(run);
    for (int32_t id = 1; id <= run->node_count; id++) postmortem_hold(&run->members[id]);
    txn_model_audit(&run->transactions);
    for (size_t i = 0; i < run->scenario->group_count; i++)
        pipeline_model_audit(&run->pipelines[i]);
}

void run_free(struct run *run) {
    struct outcome *outcome = run->outcome;
    run_count(run);
    expectations_judge(run);
    if (run->tracer != NULL) tracer_finish(run->tracer);
    world_mix(run->world, BYTES_OF(outcome->metrics));
    outcome->digest = world_digest(run->world);
    outcome->events = world_events(run->world);
    outcome->simulated_ms = world_now_ms(run->world);

    world_free(run->world);
    invariants_free(&run->invariants);
    txn_model_free(&run->transactions);
    for (size_t i = 0; i < run->scenario->group_count; i++) pipeline_model_free(&run->pipelines[i]);
    model_free(&run->model);
    for (size_t i = 0; i < run->scenario->group_count; i++) group_model_free(&run->groups[i]);
    free(run);
}

void run_scenario(const struct scenario *scenario, struct run_options options,
                  struct outcome *outcome) {
    struct run *run = run_create(scenario, options, outcome);
    run_workload(run);
    run_settle(run);
    run_stop(run);
    run_audit(run);
    run_free(run);
}
