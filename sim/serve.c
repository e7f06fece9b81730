#include "sim/serve.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "sim/cluster_view.h"
#include "sim/command.h"
#include "sim/console.h"
#include "sim/gateway.h"
#include "sim/interrupt.h"
#include "sim/json.h"
#include "sim/report.h"
#include "sim/serve_checks.h"
#include "sim/tenant.h"
#include "sim/words.h"

enum {
    START_TIMEOUT_MS = 120 * 1000,
    START_CHECK_MS = 500,
    WAIT_MAX_MS = 100,
    /* If it falls further behind the wall clock, it lets that time go rather than race through it.
     */
    LAG_MAX_MS = 250,
    SEGMENT_SIZE = 2 * MIB,
    REPLICAS_DEFAULT = 3,
};

struct served {
    const struct options *options;
    const struct scenario *scenario;
    struct heap heap;
    struct arena arena;
    struct gateway gateway;
    struct console console;
    struct loopback_round round;

    struct run *run;
    struct outcome outcome;
    struct process *processes[NODES_MAX + 1]; /* Each node's, when it was last looked at. */
    int64_t metadata_end;
    int64_t ready_ms;       /* The world's time, from which faults count. */
    int64_t clock_ahead_ms; /* Of the real clock, over the world's. */
    bool is_out_of_memory;
    bool is_over_budget[TOPICS_MAX * PARTITIONS_MAX]; /* As last said. */

    /* The schedule has a lap for each duration. */
    struct scenario unscripted;
    struct plan lap;
    int64_t lap_count;
    size_t next_fault;
};

static int64_t real_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Setting up. */

static int32_t scenario_default_replicas(const struct scenario *scenario) {
    int32_t count = 0;
    for (size_t i = 0; i < scenario->nodes.count; i++) count += scenario->nodes.items[i].is_broker;
    return MIN(count, REPLICAS_DEFAULT);
}

/* NAME[:PARTITIONS[:REPLICAS]] */
static bool source_add_topic(struct source *source, const char *preset) {
    struct scenario_error error;
    struct words words = {.error = &error};
    struct bytes name, rest, partitions, replicas;
    bool has_partitions = text_split(bytes_of_string(preset), ":", &name, &rest);
    bool has_replicas = text_split(rest, ":", &partitions, &replicas);
    struct name topic = word_name(&words, name);
    int64_t partition_count = has_partitions ? word_number(&words, partitions, UNIT_NONE,
                                                           (struct range){1, PARTITIONS_MAX})
                                             : 1;
    int64_t replica_count =
        has_replicas ? word_number(&words, replicas, UNIT_NONE, (struct range){1, NODES_MAX})
                     : scenario_default_replicas(&source->scenario);
    if (words.failed) return complain("--topic: %s", error.text);
    return source_add_line(source, "--topic", "topic %s partitions=%" PRId64 " replicas=%" PRId64,
                           topic.text, partition_count, replica_count);
}

static bool served_listen(struct served *served) {
    int64_t port = served->options->port, step = port != 0;
    for (size_t i = 0; i < served->scenario->nodes.count; i++) {
        if (!served->scenario->nodes.items[i].is_broker) continue;
        if (port + step > UINT16_MAX) return complain("--port leaves no room for all the nodes");
        if (!gateway_add_door(&served->gateway, (int32_t)i + 1, (uint16_t)port)) return false;
        port += step;
    }
    return console_open(&served->console, (uint16_t)port);
}

/* The disks are in memory, so logs must roll and expire early. A leading "?" marks what a scenario
 * may set otherwise. */
static struct config_overrides served_overrides(struct served *served, const struct door *door) {
    struct arena *arena = &served->arena;
    struct writer text = {.env = arena->env};
    int32_t replicas = scenario_default_replicas(served->scenario);
    write_text(&text,
               "?metadata.log.segment.bytes=%d\n?metadata.max.retention.bytes=%d\n"
               "?metadata.log.max.record.bytes.between.snapshots=%d\n"
               "log.segment.bytes=%d\n?log.retention.bytes=%" PRId64 "\n"
               "?log.retention.check.interval.ms=250\n?log.cleaner.dedupe.buffer.size=%d\n"
               "?offsets.topic.segment.bytes=%d\n?transaction.state.log.segment.bytes=%d\n"
               "?default.replication.factor=%d\nauto.create.topics.enable=true\n",
               MIB, MIB, MIB, SEGMENT_SIZE, served->options->retain_mib * MIB, 4 * MIB,
               SEGMENT_SIZE, SEGMENT_SIZE, replicas);
    if (door != NULL) {
        write_text(&text, "listeners=PLAINTEXT://:%d,OUTSIDE://:%d", BROKER_PORT, OUTSIDE_PORT);
        if (served->scenario->nodes.items[door->node_id - 1].is_controller)
            write_text(&text, ",CONTROLLER://:%d", CONTROLLER_PORT);
        write_text(&text,
                   "\nadvertised.listeners=PLAINTEXT://%s:%d,OUTSIDE://127.0.0.1:%d\n"
                   "listener.security.protocol.map="
                   "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT\n",
                   node_host_name(door->node_id).text, BROKER_PORT, door->port);
    }
    ARRAY(const char *) lines = {0};
    for (struct bytes rest = writer_bytes(&text), key, value; rest.size > 0;) {
        struct bytes line = text_next_line(&rest);
        bool yields = line.data[0] == '?';
        line = bytes_skip(line, yields);
        text_split(line, "=", &key, &value);
        if (yields && scenario_sets(served->scenario, (const char *)arena_copy(arena, key).data))
            continue;
        const char *copy = (const char *)arena_copy(arena, line).data;
        *ARENA_PUSH(arena, lines) = copy;
    }
    writer_free(&text);
    return (struct config_overrides){lines.items, lines.count};
}

static bool run_has_its_topics(const struct run *run) {
    for (size_t i = 0; i < run->model.partition_count; i++)
        if (!run->replica_sets[i].is_internal && run->replica_sets[i].leader == 0) return false;
    return cluster_is_ready(run);
}

/* As fast as it can, and without faults. */
static void served_start(struct served *served, struct run_options options) {
    const struct door *door = served->gateway.doors;
    for (size_t i = 0; i < served->scenario->nodes.count; i++)
        options.overrides[i + 1] =
            served_overrides(served, served->scenario->nodes.items[i].is_broker ? door++ : NULL);
    struct run *run = served->run = run_create(served->scenario, options, &served->outcome);
    /* Unlike a sweep it lasts, and segments that come and go would leave the heap full of gaps. */
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    served->console.run = run;
    network_settings(run->world)->buffer_size = 256 * KIB;
    world_set_wall_ms(run->world, real_ms(CLOCK_REALTIME) - START_TIMEOUT_MS);
    serve_checks_init(run);
    run_start_nodes(run);
    if (verdict_is_bad(run->verdict)) return;

    gateway_start(&served->gateway, run);
    admin_start(run);
    for (bool was_ready = false; !was_ready && !verdict_is_bad(run->verdict);) {
        was_ready = run_has_its_topics(run); /* One more turn lets every broker hear of them. */
        run_until(run, world_now_ms(run->world) + START_CHECK_MS);
        if (world_now_ms(run->world) >= START_TIMEOUT_MS)
            verdict_fail(run->verdict, "no-progress", "the cluster never had all its topics");
    }
    world_set_wall_ms(run->world, real_ms(CLOCK_REALTIME));
    served->ready_ms = world_now_ms(run->world);
    served->clock_ahead_ms = real_ms(CLOCK_MONOTONIC) - served->ready_ms;
    steps_start(run);
}

/* Telling. */

static void served_print_ready(const struct served *served) {
    const struct gateway *gateway = &served->gateway;
    printf("{\"event\":\"ready\",\"scenario\":\"%s\",\"seed\":%" PRIu64 ",\"bootstrap\":\"",
           served->scenario->name.text, served->run->options.seed);
    for (size_t i = 0; i < gateway->door_count; i++)
        printf("%s127.0.0.1:%d", i > 0 ? "," : "", gateway->doors[i].port);
    printf("\",\"control\":\"127.0.0.1:%d\",\"brokers\":[", served->console.port);
    for (size_t i = 0; i < gateway->door_count; i++)
        printf("%s{\"id\":%d,\"address\":\"127.0.0.1:%d\"}", i > 0 ? "," : "",
               gateway->doors[i].node_id, gateway->doors[i].port);
    puts("]}");
    fflush(stdout);
}

/* A reader that took only the first line must not stop the cluster when its pipe is full. */
static bool output_has_room(void) {
    struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
    return poll(&output, 1, 0) == 1 && output.revents == POLLOUT;
}

static void served_on_strike(void *context, const struct strike *strike, bool begins) {
    struct served *served = context;
    if (served->run->healed || !output_has_room()) return;
    int64_t at_ms = world_now_ms(served->run->world) - served->ready_ms;
    struct writer text = {.env = &served->heap.env};
    strike_describe(strike, &text);
    if (served->options->json) {
        printf("{\"event\":\"%s\",\"ms\":%" PRId64 ",\"kind\":\"%s\"", begins ? "fault" : "end",
               at_ms, fault_names[strike->fault->kind]);
        json_print_member(stdout, "text", (const char *)text.data);
        puts("}");
    } else {
        printf("%8.3f s  %s%s\n", (double)at_ms / 1000, begins ? "" : "end of ",
               (const char *)text.data);
    }
    fflush(stdout);
    writer_free(&text);
}

/* An application that misses records should not have to guess whose fault that is. */
static void served_tell_of_budgets(struct served *served) {
    const struct model *model = &served->run->model;
    int64_t at_ms = world_now_ms(served->run->world) - served->ready_ms;
    for (size_t i = 0; i < model->partition_count; i++) {
        if (!model->partitions[i].excused || served->is_over_budget[i] || !output_has_room())
            continue;
        served->is_over_budget[i] = true;
        if (served->options->json) {
            printf("{\"event\":\"over-budget\",\"ms\":%" PRId64, at_ms);
            json_print_member(stdout, "partition", model->partitions[i].name);
            puts("}");
        } else {
            printf("%8.3f s  %s is beyond its fault budget, and may lose acknowledged records\n",
                   (double)at_ms / 1000, model->partitions[i].name);
        }
        fflush(stdout);
    }
}

static void served_print_verdict(const struct served *served) {
    const struct verdict *verdict = &served->outcome.verdict;
    bool failed = verdict_is_bad(verdict);
    if (failed) complain("FAIL: %s: %s", verdict->name, verdict->text);
    if (!output_has_room()) return;
    if (!served->options->json) {
        printf("%s: %s\n", served->scenario->name.text, failed ? verdict->name : "all held");
        return;
    }
    printf("{\"event\":\"verdict\",\"result\":\"%s\"", failed ? "fail" : "pass");
    report_print_faults_json(stdout, served->outcome.faults);
    if (failed) json_print_member(stdout, "violation", verdict->name);
    if (failed) json_print_member(stdout, "detail", verdict->text);
    puts("}");
}

/* Running. */

/* Each lap after the first has the random faults of the next seed, and no scripted ones. */
static void served_on_fault_due(void *argument) {
    struct served *served = argument;
    struct run *run = served->run;
    int64_t duration_ms = served->scenario->duration_ms;
    for (;;) {
        int64_t lap_start_ms = served->ready_ms + served->lap_count * duration_ms;
        const struct fault *fault = served->next_fault < served->lap.faults.count
                                        ? &served->lap.faults.items[served->next_fault]
                                        : NULL;
        int64_t due_ms = lap_start_ms + (fault != NULL ? fault->at_ms : duration_ms);
        if (due_ms > world_now_ms(run->world)) {
            world_schedule(run->world, due_ms, served_on_fault_due, served);
            return;
        }
        if (fault == NULL) {
            plan_make(&served->lap, &served->unscripted,
                      run->options.seed + (uint64_t)++served->lap_count);
            served->next_fault = 0;
            continue;
        }
        /* Those that are held back must leave room for the control port's. */
        if (faults_count_on_demand(run) < STRIKES_ON_DEMAND_MAX / 2) faults_strike(run, fault);
        served->next_fault++;
    }
}

static void served_forget_processes(struct served *served) {
    for (int32_t id = 1; id <= served->run->node_count; id++) {
        struct process *process = served->run->members[id].process;
        if (served->processes[id] != NULL && served->processes[id] != process)
            process_forget(served->processes[id]);
        served->processes[id] = process;
    }
}

static void served_catch_up(struct served *served) {
    struct run *run = served->run;
    int64_t wanted_ms = real_ms(CLOCK_MONOTONIC) - served->clock_ahead_ms + 1;
    int64_t lost_ms = MAX(wanted_ms - world_now_ms(run->world) - LAG_MAX_MS, 0);
    served->clock_ahead_ms += lost_ms;
    if (lost_ms > 0) world_set_wall_ms(run->world, world_wall_ms(run->world) + lost_ms);
    while (world_step_until(run->world, wanted_ms - lost_ms) && !verdict_is_bad(run->verdict)) {
        if (invariants_metadata_end(&run->invariants) == served->metadata_end) continue;
        served->metadata_end = invariants_metadata_end(&run->invariants);
        serve_checks_follow_settings(run);
    }
    served_forget_processes(served);
    served_tell_of_budgets(served);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    served->is_out_of_memory = usage.ru_maxrss / KIB > served->options->memory_mib;
}

static void served_loop(struct served *served) {
    struct run *run = served->run;
    run->faults.observer = (struct faults_observer){served, served_on_strike};
    served->lap = run->plan;
    served->unscripted = *served->scenario;
    served->unscripted.script.count = 0;
    world_schedule(run->world, 0, served_on_fault_due, served);

    while (!interrupt_has_come() && !verdict_is_bad(run->verdict) && !served->is_out_of_memory) {
        gateway_watch(&served->gateway, &served->round);
        console_watch(&served->console, &served->round);
        int64_t idle_ms = world_next_ms(run->world) - world_now_ms(run->world);
        loopback_wait(&served->round, MIN(MAX(idle_ms, 1), WAIT_MAX_MS));
        /* Events may close links, so the sockets that are ready come first. */
        loopback_dispatch(&served->round);
        served_catch_up(served);
    }
}

static int served_run(struct served *served, uint64_t seed, const char *bug) {
    served_start(served, (struct run_options){.seed = seed, .bug = bug, .is_served = true});
    struct run *run = served->run;
    if (!verdict_is_bad(run->verdict)) {
        served_print_ready(served);
        served_loop(served);
    }
    gateway_close(&served->gateway);
    console_close(&served->console);
    if (!served->is_out_of_memory) {
        serve_checks_finish(run);
        run_stop(run);
    }
    run_free(run);
    if (served->is_out_of_memory) {
        complain("stopped, because the cluster has outgrown --memory-mib %" PRId64
                 ". Raise that, or lower --retain-mib.",
                 served->options->memory_mib);
        return EXIT_USAGE;
    }
    served_print_verdict(served);
    return verdict_is_bad(&served->outcome.verdict) ? EXIT_VIOLATION : EXIT_HELD;
}

int serve_run(const struct options *options, struct source *source, uint64_t seed,
              const char *bug) {
    if (scenario_has_tenant(&source->scenario)) {
        complain("%s: a tenant puts SASL between the nodes, and a served cluster has none",
                 source->name);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < options->topics.count; i++)
        if (!source_add_topic(source, options->topics.items[i])) return EXIT_USAGE;
    source->scenario.expectations.count = 0;
    signal(SIGPIPE, SIG_IGN);

    struct served *served = calloc(1, sizeof *served);
    if (served == NULL) abort();
    served->options = options;
    served->scenario = &source->scenario;
    served->arena.env = heap_init(&served->heap);
    int code = served_listen(served) ? served_run(served, seed, bug) : EXIT_USAGE;
    gateway_free(&served->gateway);
    arena_free(&served->arena);
    free(served);
    return code;
}
