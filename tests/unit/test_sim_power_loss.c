/* scenarios/power-loss does take acknowledged records from a cluster that does not sync, and the
 * simulator says so. */
#include "tests/unit/support/fixture.h"

#include <stdlib.h>

#include "sim/run.h"

enum { SEEDS = 6 };

static void blank_out(char *text, const char *words) {
    char *found = strstr(text, words);
    assert_non_null(found);
    memset(found, ' ', strlen(words));
}

/* The figures of all the seeds together. */
static struct outcome sweep(const char *text) {
    static struct scenario scenario;
    struct scenario_error error;
    if (!scenario_parse(bytes_of_string(text), &scenario, &error)) fail_msg("%s", error.text);
    scenario.overspend_chance = CERTAIN;
    struct outcome total = {0}, outcome;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        run_scenario(&scenario, (struct run_options){.seed = seed}, &outcome);
        assert_string_equal(outcome.verdict.text, "");
        for (size_t i = 0; i < METRIC_WORD_COUNT; i++) total.metrics[i] += outcome.metrics[i];
    }
    return total;
}

static void test_default_flush_loses_beyond_the_budget(void **state) {
    (void)state;
    const struct builtin_scenario *builtin = builtin_scenarios;
    while (strcmp(builtin->name, "power-loss") != 0) builtin++;
    char *text = strndup((const char *)builtin->text, builtin->size);
    assert_non_null(text);

    blank_out(text, "|9223372036854775807");
    struct outcome synced = sweep(text);
    assert_int_equal(synced.metrics[METRIC_PARTITIONS_OVER_BUDGET], 0);
    assert_int_equal(synced.metrics[METRIC_LOST_BATCHES], 0);

    blank_out(text, "set log.flush.interval.messages=1");
    blank_out(strstr(text, "topic ledger"), "flush.messages=1");
    blank_out(text, "expect partitions_over_budget = 0");
    struct outcome unsynced = sweep(text);
    assert_true(unsynced.metrics[METRIC_PARTITIONS_OVER_BUDGET] >= SEEDS);
    assert_true(unsynced.metrics[METRIC_LOST_BATCHES] > 0);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_default_flush_loses_beyond_the_budget)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
