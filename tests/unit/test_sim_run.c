/* Whole runs: that they repeat, and that each check on a cluster fires on a planted fault. */
#include "tests/unit/support/fixture.h"

#include <stdlib.h>
#include <unistd.h>

#include "sim/command.h"
#include "sim/report.h"
#include "sim/repro.h"
#include "sim/run.h"
#include "sim/sweep.h"

#define SMALL                                                                                      \
    "duration 6s\nrecovery 20s\nnodes 3 combined\nset broker.session.timeout.ms=2000\n"            \
    "set broker.heartbeat.interval.ms=250\n"                                                       \
    "topic t replicas=3 min.insync.replicas=2\nproducer t\nconsumer t\nwatcher t\n"
#define LONE "duration 3s\nnodes 1 combined\ntopic t flush.messages=1\nproducer t\n"
#define SEGMENT DATA_DIRECTORY "/t-0/00000000000000000000.log"

static struct scenario scenario;

static void load(const char *text) {
    struct scenario_error error;
    if (!scenario_parse(bytes_of_string(text), &scenario, &error)) fail_msg("%s", error.text);
    scenario.name = (struct name){"small"};
}

static void test_a_run_repeats(void **state) {
    (void)state;
    load(
        SMALL
        "at 2s power-loss leader\nfault delay any every=2s by=1ms..20ms\nfault reset any every=1s");
    struct outcome first, again;
    run_scenario(&scenario, (struct run_options){.seed = 1}, &first);
    assert_string_equal(first.verdict.text, "");
    assert_true(first.faults[FAULT_POWER_LOSS] > 0 && first.metrics[METRIC_ACKED_BATCHES] > 0);
    run_scenario(&scenario, (struct run_options){.seed = 2}, &again);
    assert_int_not_equal(again.digest, first.digest);

    char *text = NULL;
    size_t size = 0;
    FILE *trace = open_memstream(&text, &size);
    run_scenario(&scenario, (struct run_options){.seed = 1, .trace = trace}, &again);
    fclose(trace);
    assert_int_equal(again.digest, first.digest);
    assert_non_null(strstr(text, "fault      power-loss"));
    assert_non_null(strstr(text, "node1      INFO"));
    assert_non_null(strstr(text, "producer1  t-0 batch 1: sent"));
    free(text);

    static struct plan plan;
    struct heap heap;
    struct writer repro = {.env = heap_init(&heap)};
    plan_make(&plan, &scenario, 1);
    repro_write(&plan, NULL, NULL, &repro);
    write_int8(&repro, '\0');
    load((const char *)repro.data);
    run_scenario(&scenario, (struct run_options){.seed = scenario.seed}, &again);
    assert_int_equal(again.digest, first.digest);
    writer_free(&repro);
}

struct lapse {
    struct world *world;
    bool strays;
    uint64_t event;
};

static void stray_on_time(void *argument) {
    struct lapse *stray = argument;
    stray->event = world_events(stray->world);
    if (stray->strays) world_mix(stray->world, bytes_of_string("from a real clock"));
}

/* The second run does something that the first does not, inside one known event. */
static void test_a_rerun_names_the_first_event_that_differs(void **state) {
    (void)state;
    load(LONE);
    struct journal journals[2] = {{0}};
    struct outcome outcomes[2];
    uint64_t stray_event = 0;
    for (uint64_t strays = 0; strays < 2; strays++) {
        for (size_t i = 0; i < 2; i++) {
            struct run_options options = {.seed = 1, .journal = &journals[i]};
            struct run *run = run_create(&scenario, options, &outcomes[i]);
            struct lapse stray = {run->world, strays && i == 1};
            world_schedule(run->world, 1500, stray_on_time, &stray);
            run_workload(run);
            run_free(run);
            stray_event = stray.event;
        }
        struct verdict verdict = {0};
        journal_compare(journals, outcomes, &verdict);
        assert_string_equal(verdict.name, strays ? "nondeterminism" : "");
        char expected[100];
        snprintf(expected, sizeof expected,
                 "event %" PRIu64 " was one of the simulator's own at 1500000 us", stray_event);
        assert_true(!strays || strstr(verdict.text, expected) != NULL);
        for (size_t i = 0; i < 2; i++) journal_free(&journals[i]);
    }
}

static void plant_nothing(struct run *run) {
    (void)run;
}

static void plant_halt(struct run *run) {
    env_fail(&run->members[1].env, "for no reason");
}

static void plant_leak(struct run *run) {
    memory_zeroed(&run->members[2].env, 1);
}

/* A fault that healing does not know of. */
static void plant_slow_disk(struct run *run) {
    disk_settings(run->members[3].host)->latency = (struct latency){100000000, 100000000};
}

static void plant_higher_watermark(struct run *run) {
    run->model.partitions[0].committed_end += 1000;
}

static void edit_segment(struct run *run, int32_t id, size_t cut, uint8_t flip) {
    struct writer copy = {.env = &run->heap.env};
    write_bytes(&copy, disk_read(run->members[id].host, SEGMENT));
    assert(copy.data != NULL && copy.size > cut + 2);
    copy.size -= cut;
    copy.data[copy.size - 2] ^= flip;
    disk_write(run->members[id].host, SEGMENT, writer_bytes(&copy));
    writer_free(&copy);
}

static void plant_flipped_replica(struct run *run) {
    edit_segment(run, 2, 0, 1);
}

static void plant_short_replica(struct run *run) {
    edit_segment(run, 2, 1, 0);
}

static void plant_flipped_everywhere(struct run *run) {
    for (int32_t id = 1; id <= 3; id++) edit_segment(run, id, 0, 1);
}

static void plant_false_ack(struct run *run) {
    uint32_t number = model_add_batch(&run->model, run->model.batches.items[0]);
    model_on_ack(&run->model, number, NO_OFFSET);
}

static void test_planted_faults(void **state) {
    (void)state;
    static const struct {
        const char *text;
        void (*while_running)(struct run *), (*once_stopped)(struct run *);
        const char *violation;
    } rows[] = {
        {SMALL, plant_nothing, plant_nothing, ""},
        {SMALL, plant_halt, plant_nothing, "halt"},
        {SMALL, plant_leak, plant_nothing, "leak"},
        {SMALL, plant_slow_disk, plant_nothing, "no-progress"},
        {SMALL "at 5s restart 1 for=1s", plant_higher_watermark, plant_nothing,
         "missing-committed"},
        {SMALL, plant_nothing, plant_flipped_replica, "replicas-differ"},
        {SMALL, plant_nothing, plant_short_replica, "replicas-differ"},
        {SMALL, plant_nothing, plant_flipped_everywhere, "corruption"},
        {SMALL, plant_nothing, plant_false_ack, "lost-write"},
        {SMALL "at 0s partition all from=clients for=1m", plant_nothing, plant_nothing,
         "nothing-achieved"},
        {LONE "expect acked_batches >= 1000000", plant_nothing, plant_nothing, "expectation"},
        {LONE "expect error NOT_ENOUGH_REPLICAS", plant_nothing, plant_nothing, "expectation"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        load(rows[i].text);
        struct outcome outcome;
        struct run *run = run_create(&scenario, (struct run_options){.seed = 1}, &outcome);
        run_workload(run);
        rows[i].while_running(run);
        run_settle(run);
        run_stop(run);
        rows[i].once_stopped(run);
        run_audit(run);
        run_free(run);
        if (strcmp(outcome.verdict.name, rows[i].violation) != 0)
            fail_msg("row %zu: \"%s\" %s", i, outcome.verdict.name, outcome.verdict.text);
    }
}

static void test_faults_wait_for_the_budget(void **state) {
    (void)state;
    static const char *const texts[] = {
        SMALL "at 4s power-loss 1 for=1m\nat 4001ms crash 2 for=1s wait=yes",
        SMALL "at 4s power-loss 1 for=1m\nat 4001ms crash 2 for=1s",
    };
    uint64_t lossy_counts[2] = {0};
    /* Until each has met a power loss that took something. */
    for (uint64_t seed = 1; seed <= 8 || lossy_counts[0] == 0 || lossy_counts[1] == 0; seed++) {
        assert_true(seed <= 200);
        bool waits = seed % 2 == 0;
        load(texts[!waits]);
        struct outcome outcome;
        run_scenario(&scenario, (struct run_options){.seed = seed}, &outcome);
        bool lossy = outcome.faults[FAULT_LOST_WRITE] > 0;
        assert_string_equal(outcome.verdict.text, "");
        assert_int_equal(outcome.faults[FAULT_CRASH], !(lossy && waits));
        assert_int_equal(outcome.metrics[METRIC_PARTITIONS_OVER_BUDGET], lossy && !waits);
        lossy_counts[waits] += lossy;
    }
}

/* Stands in for an assertion that fails under some seeds. */
static ssize_t abort_on_two_partitions(void *cookie, const char *text, size_t size) {
    (void)cookie;
    if (memmem(text, size, "num.partitions=2", 16) != NULL) abort();
    return (ssize_t)size;
}

static void expect_crash_on_two_partitions(void *context, uint64_t seed,
                                           const struct outcome *outcome) {
    static struct plan plan;
    plan_make(&plan, &scenario, seed);
    bool crashes = strcmp(plan.values[1].text, "2") == 0;
    assert_string_equal(outcome->verdict.name, crashes ? "crash" : "");
    ((size_t *)context)[crashes]++;
}

static void test_a_crash_fails_only_its_seed(void **state) {
    (void)state;
    load(LONE "set num.partitions=1|2");
    FILE *trace = fopencookie(NULL, "w", (cookie_io_functions_t){.write = abort_on_two_partitions});
    setvbuf(trace, NULL, _IOLBF, 0);
    size_t counts[2] = {0};
    assert_true(sweep_run(
        &(struct sweep){&scenario, 1, 9, 2, NULL, trace, expect_crash_on_two_partitions, counts}));
    fclose(trace);
    assert_true(counts[0] > 0 && counts[1] > 0);
    assert_int_equal(counts[0] + counts[1], 9);
}

static void test_a_fault_that_never_strikes_fails_a_sweep(void **state) {
    (void)state;
    load(LONE "fault crash any every=1s");
    FILE *sink = fopen("/dev/null", "w");
    struct report report = {.scenario = &scenario, .runs = sink, .summary = sink};
    struct outcome outcome = {0};
    for (uint64_t seed = 1; seed < COVERAGE_RUNS_MIN; seed++) report_run(&report, seed, &outcome);
    assert_true(report_finish(&report));
    report_run(&report, COVERAGE_RUNS_MIN, &outcome);
    assert_false(report_finish(&report));
    outcome.faults[FAULT_CRASH] = 1;
    report_run(&report, COVERAGE_RUNS_MIN + 1, &outcome);
    assert_true(report_finish(&report));
    fclose(sink);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void test_exit_codes(void **state) {
    (void)state;
    static const struct {
        char *arguments[8];
        int code;
    } rows[] = {
        {{"sim", "run", "good", "--seeds", "1..3", "--jobs", "2"}, EXIT_HELD},
        {{"sim", "run", "good", "failing", "--seed", "4", "--json"}, EXIT_VIOLATION},
        {{"sim", "replay", "klamm-repros/failing-4"}, EXIT_VIOLATION},
        {{"sim", "replay", "good", "--seed", "1", "--trace", "trace", "--no-fork"}, EXIT_HELD},
        {{"sim", "bugs", "--json"}, EXIT_HELD},
        {{"sim", "replay", "good"}, EXIT_USAGE},
        {{"sim", "replay", "good", "--seed", "1", "--node", "1"}, EXIT_USAGE},
        {{"sim", "replay", "klamm-repros/failing-4", "--trace", "-", "--node", "2"}, EXIT_USAGE},
        {{"sim", "replay", "good", "--seed", "1", "--html", "missing/page"}, EXIT_USAGE},
        {{"sim", "serve", "good", "--topic", "t"}, EXIT_USAGE},
        {{"sim", "serve", "good", "--topic", "u:1:2"}, EXIT_USAGE},
        {{"sim", "serve", "good", "--port", "65535"}, EXIT_USAGE},
        {{"sim", "run", "trace"}, EXIT_USAGE},
        {{"sim", "run", "missing"}, EXIT_USAGE},
        {{"sim", "run"}, EXIT_USAGE},
        {{"sim", "run", "good", "--seeds", "3..1"}, EXIT_USAGE},
        {{"sim", "run", "good", "--seed"}, EXIT_USAGE},
        {{"sim", "run", "good", "--bug", "unheard-of"}, EXIT_USAGE},
        {{"sim", "walk"}, EXIT_USAGE},
    };
    char directory[] = "/tmp/klamm-sim-XXXXXX";
    assert_non_null(mkdtemp(directory));
    assert_int_equal(chdir(directory), 0);
    write_file("good", LONE);
    write_file("failing", LONE "expect elections = 99");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int count = 0;
        while (count < (int)COUNT_OF(rows[i].arguments) && rows[i].arguments[count] != NULL)
            count++;
        if (command_main(count, rows[i].arguments) != rows[i].code) fail_msg("row %zu", i);
    }
    const char *made[] = {"good", "failing", "trace", "klamm-repros/failing-4", "klamm-repros"};
    for (size_t i = 0; i < COUNT_OF(made); i++) assert_int_equal(remove(made[i]), 0);
    assert_int_equal(chdir("/"), 0);
    assert_int_equal(rmdir(directory), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_run_repeats),
        cmocka_unit_test(test_a_rerun_names_the_first_event_that_differs),
        cmocka_unit_test(test_planted_faults),
        cmocka_unit_test(test_faults_wait_for_the_budget),
        cmocka_unit_test(test_a_crash_fails_only_its_seed),
        cmocka_unit_test(test_a_fault_that_never_strikes_fails_a_sweep),
        cmocka_unit_test(test_exit_codes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
