/* Each kind of fault does to the world what its name says. */
#include "tests/unit/support/fixture.h"

#include "sim/bugs.h"
#include "sim/run.h"
#include "sim/swarm.h"

#define CLUSTER                                                                                    \
    "duration 10s\nnodes 3 combined\nnodes 1 broker\nbuggify 0%\n"                                 \
    "set broker.heartbeat.interval.ms=250\nset broker.session.timeout.ms=1000\n"                   \
    "topic t replicas=4 min.insync.replicas=2\nproducer t every=200ms\n"

enum { TICK_MS = 10, TICKS = 1000, NODES = 4 };

static struct scenario scenario;
static struct outcome outcome;

/* The world at each tick of the latest run's workload. */
static struct sample {
    int64_t clock_error_ms, clock_ms; /* Of node 4. */
    size_t segment_size;              /* Likewise. */
    host_set down, cut_off;           /* The latter from the producer. */
    uint64_t acked;
} samples[TICKS];

static const struct sample *at(int64_t time_ms) {
    return &samples[time_ms / TICK_MS];
}

static void take_sample(void *argument) {
    struct run *run = argument;
    int64_t now_ms = world_now_ms(run->world);
    if (now_ms / TICK_MS >= TICKS) return;
    struct member *last = &run->members[NODES];
    struct io *io = process_io(last->process);
    struct sample sample = {host_wall_clock_error_ms(last->host), io->now_ms(io),
                            disk_read(last->host, "/data/t-0/00000000000000000000.log").size,
                            .acked = run->model.acked_count};
    for (int32_t id = 1; id <= NODES; id++) {
        if (run->members[id].state == MEMBER_DOWN) sample.down |= host_bit(id);
        if (network_is_blocked(run->members[id].host, host_at(run, NODES + 1)))
            sample.cut_off |= host_bit(id);
    }
    samples[now_ms / TICK_MS] = sample;
    world_schedule(run->world, now_ms + TICK_MS, take_sample, run);
}

static void load(const char *text) {
    struct scenario_error error;
    if (!scenario_parse(bytes_of_string(text), &scenario, &error)) fail_msg("%s", error.text);
    scenario.name = (struct name){"faults"};
}

static struct run *start(const char *text, uint64_t seed) {
    load(text);
    struct run *run = run_create(&scenario, (struct run_options){.seed = seed}, &outcome);
    world_schedule(run->world, 500, take_sample, run);
    return run;
}

static void finish(struct run *run) {
    run_workload(run);
    run_settle(run);
    run_stop(run);
    run_audit(run);
    run_free(run);
    assert_string_equal(outcome.verdict.text, "");
}

static void test_a_clock_steps_and_is_put_right(void **state) {
    (void)state;
    finish(start(CLUSTER "at 2s clock-step 4 for=2s by=7s way=back\n"
                         "at 3s clock-step 4 for=2s by=9s way=forward",
                 1));
    assert_int_equal(at(1900)->clock_error_ms, 0);
    assert_int_equal(at(2500)->clock_error_ms, -7000);
    assert_int_equal(at(3500)->clock_error_ms, 2000);
    assert_int_equal(at(4500)->clock_error_ms, 9000);
    assert_int_equal(at(5500)->clock_error_ms, 0);
    assert_int_equal(at(5500)->clock_ms, 5500);
}

static void test_drift_moves_both_clocks(void **state) {
    (void)state;
    finish(start(CLUSTER "at 2s clock-drift 4 for=4s by=250ms way=back", 1));
    assert_int_equal(at(4000)->clock_error_ms, -500);
    assert_int_equal(at(4000)->clock_ms, 3500);
    assert_int_equal(at(7000)->clock_error_ms, 0);
    assert_int_equal(at(7000)->clock_ms, 6000);
}

static void test_a_pause_or_a_stall_holds_a_replica_still(void **state) {
    (void)state;
    static const char *const texts[] = {CLUSTER "at 4s pause 4 for=3s",
                                        CLUSTER "at 4s disk-stall 4 for=3s"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        finish(start(texts[i], 1));
        assert_true(at(4300)->segment_size > 0);
        assert_int_equal(at(4300)->segment_size, at(6900)->segment_size);
        assert_true(at(9900)->segment_size > at(6900)->segment_size);
        assert_int_equal(at(6900)->down, 0);
    }
}

static void test_a_slow_disk_slows_acknowledgements(void **state) {
    (void)state;
    finish(
        start(CLUSTER "set log.flush.interval.messages=1\nat 5s slow-disk all for=5s by=20s", 1));
    assert_true(at(5000)->acked - at(2000)->acked >= 8);
    assert_true(at(9000)->acked - at(6000)->acked <= 2);
}

static void test_a_link_flaps(void **state) {
    (void)state;
    finish(start(CLUSTER "at 3s flap 4 for=4s by=400ms from=clients", 1));
    int changes = 0;
    for (size_t i = 1; i < TICKS; i++) changes += samples[i].cut_off != samples[i - 1].cut_off;
    assert_in_range(changes, 6, 22);
    assert_int_equal(at(7100)->cut_off, 0);
}

static void test_clogs_lift_in_another_order(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        finish(start(CLUSTER "at 2s clog any for=7s from=all", seed));
        host_set first_cut = 0, first_freed = 0, all = 0;
        for (size_t i = 2000 / TICK_MS; i < TICKS; i++) {
            if (first_cut == 0) first_cut = samples[i].cut_off;
            if (first_freed == 0) first_freed = samples[i - 1].cut_off & ~samples[i].cut_off;
            all |= samples[i].cut_off;
        }
        assert_true(__builtin_popcountll(all) >= 2);
        assert_true(first_freed != 0 && first_freed != first_cut);
    }
}

static void test_a_wiped_broker_copies_everything_again(void **state) {
    (void)state;
    finish(start(CLUSTER "at 4s wipe any for=1s", 1));
    assert_true(at(3900)->segment_size > 0);
    assert_int_equal(at(4500)->segment_size, 0);
    assert_int_equal(at(4500)->down, host_bit(4));
    assert_true(at(9900)->segment_size > at(3900)->segment_size);
}

static void test_a_rolling_restart_takes_one_node_at_a_time(void **state) {
    (void)state;
    finish(start(CLUSTER "at 2s rolling-restart any for=100ms", 1));
    host_set all = 0;
    for (size_t i = 0; i < TICKS; i++) {
        assert_true(__builtin_popcountll(samples[i].down) <= 1);
        all |= samples[i].down;
    }
    assert_int_equal(__builtin_popcountll(all), NODES);
}

static void note_strike(void *context, const struct strike *strike, bool begins) {
    if (begins && strike->fault->kind == FAULT_CRASH) *(struct strike *)context = *strike;
}

static void test_a_fault_waits_for_its_probe(void **state) {
    (void)state;
    struct strike crash = {0};
    struct run *run = start(CLUSTER "at 3s crash prober after=broker-starts-its-replicas\n"
                                    "at 6s restart 4 for=1s",
                            1);
    run->faults.observer = (struct faults_observer){&crash, note_strike};
    finish(run);
    assert_int_equal(crash.from, host_bit(4));
    assert_in_range(crash.began_ms, 7000, 9000);
}

/* The outcast loses its leadership, which healing alone would never have taken from it. */
static void test_a_quorum_carries_on_without_the_outcasts(void **state) {
    (void)state;
    finish(start(CLUSTER, 1));
    assert_int_equal(outcome.metrics[METRIC_ELECTIONS], 0);
    finish(start(CLUSTER "ending quorum", 1));
    assert_true(outcome.metrics[METRIC_ELECTIONS] > 0);
}

static void test_faults_relent_until_something_is_achieved(void **state) {
    (void)state;
    finish(start(CLUSTER "at 0s partition all from=clients for=1m wait=yes", 1));
    assert_int_equal(at(3000)->acked, 0);
    assert_true(at(9900)->acked > 0);
}

static void test_swarm_seeds_differ_in_kind(void **state) {
    (void)state;
    load(CLUSTER "set log.roll.ms=77777\nfault crash any every=1s\nswarm 100%");
    struct heap heap;
    struct writer settings = {.env = heap_init(&heap)};
    int left_out = 0;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        left_out += swarm_boost(&scenario, seed, 0) == 0;
        swarm_write_settings(&scenario, seed, &settings);
    }
    assert_in_range(left_out, 30, 70);
    assert_non_null(memmem(settings.data, settings.size, "klamm.open.files.max=1\n", 23));
    assert_null(memmem(settings.data, settings.size, "log.roll.ms", 11));
    writer_free(&settings);
}

static void test_bad_lines_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *text, *cause;
    } rows[] = {
        {CLUSTER "at 1s wipe 1", "no controller"},
        {CLUSTER "at 1s crash prober", "needs after="},
        {CLUSTER "at 1s crash any after=nothing-at-all", "no PROBE named"},
        {CLUSTER "at 1s crash coordinator", "declare __consumer_offsets"},
        {CLUSTER "at 1s clock-drift any by=1s", "not between"},
        {CLUSTER "at 1s clock-step any way=up", "not a way"},
        {CLUSTER "ending happily", "not an ending"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct scenario_error error = {0};
        if (scenario_parse(bytes_of_string(rows[i].text), &scenario, &error) ||
            strstr(error.text, rows[i].cause) == NULL)
            fail_msg("%s: %s", rows[i].cause, error.text);
    }
}

static void test_every_switch_has_a_row_and_every_row_a_switch(void **state) {
    (void)state;
    size_t site_count = 0, row_count = 0;
    for (const char *const *name = bug_site_names; *name != NULL; name++, site_count++)
        if (bug_find(*name) == NULL) fail_msg("sim/bugs.c lacks %s", *name);
    for (const struct bug *bug = bugs; bug->name != NULL; bug++) row_count++;
    assert_int_equal(row_count, site_count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_clock_steps_and_is_put_right),
        cmocka_unit_test(test_drift_moves_both_clocks),
        cmocka_unit_test(test_a_pause_or_a_stall_holds_a_replica_still),
        cmocka_unit_test(test_a_slow_disk_slows_acknowledgements),
        cmocka_unit_test(test_a_link_flaps),
        cmocka_unit_test(test_clogs_lift_in_another_order),
        cmocka_unit_test(test_a_wiped_broker_copies_everything_again),
        cmocka_unit_test(test_a_rolling_restart_takes_one_node_at_a_time),
        cmocka_unit_test(test_a_fault_waits_for_its_probe),
        cmocka_unit_test(test_a_quorum_carries_on_without_the_outcasts),
        cmocka_unit_test(test_faults_relent_until_something_is_achieved),
        cmocka_unit_test(test_swarm_seeds_differ_in_kind),
        cmocka_unit_test(test_bad_lines_are_refused),
        cmocka_unit_test(test_every_switch_has_a_row_and_every_row_a_switch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
