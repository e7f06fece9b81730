#include "tests/unit/support/fixture.h"

#include <stdlib.h>

#include "sim/heap.h"
#include "sim/repro.h"

#define BASE "nodes 3 combined\ntopic t partitions=2 replicas=3\nproducer t\n"

static struct scenario scenario, other;
static struct plan plan, other_plan;

static void load(struct bytes text, struct scenario *out) {
    struct scenario_error error;
    if (!scenario_parse(text, out, &error) || !scenario_check_settings(out, &error))
        fail_msg("line %d: %s", error.line, error.text);
}

static void test_reads_every_directive(void **state) {
    (void)state;
    load(bytes_of_string("\xef\xbb\xbf# A comment.\r\n"
                         "duration 2m  # Another.\r\n"
                         "nodes 3 broker racks=a,b\n"
                         "nodes 1 controller\n"
                         "set num.partitions=1..9\n"
                         "topic t partitions=2 replicas=3 flush.messages=1|5\n"
                         "producer t count=2 acks=1 every=1s records=2..4\n"
                         "fault delay leader every=10s by=5ms..1s from=clients chance=50%\n"
                         "at 90s crash leader:t/1 for=250ms\n"
                         "expect elections <= 7"),
         &scenario);
    assert_int_equal(scenario.duration_ms, 120000);
    assert_int_equal(scenario.nodes.count, 4);
    assert_string_equal(scenario.nodes.items[2].rack.text, "a");
    assert_false(scenario.nodes.items[3].is_broker);
    assert_int_equal(scenario.settings.items[0].range.high, 9);
    assert_int_equal(scenario.settings.items[1].choice_count, 2);
    assert_int_equal(scenario.workloads.count, 2);
    assert_int_equal(scenario.workloads.items[1].acks, 1);
    assert_false(scenario.workloads.items[1].idempotent);
    assert_int_equal(scenario.rates.items[0].chance, 50 * PERCENT);
    assert_int_equal(scenario.rates.items[0].model.far_side, FAR_CLIENTS);
    assert_int_equal(scenario.script.items[0].target.number, 1);
    assert_int_equal(scenario.script.items[0].for_ms, 250);
    assert_int_equal(scenario.expectations.items[0].allowed.high, 7);
}

static void test_names_the_line_and_the_cause(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int line;
        const char *cause;
    } rows[] = {
        {"", 0, "needs a broker and a controller"},
        {"nodes 1 combined\n", 0, "add a topic and a producer"},
        {"\n\nnode 3\n", 3, "\"node\" is not a directive"},
        {"# Old Mac\r\r\nnode 3\r", 3, "\"node\" is not a directive"},
        {"nodes\xc2\xa0 3\n", 1, "column 6 has a no-break space"},
        {"duration 10\n", 1, "not a time"},
        {"duration 9223372036854775807m\n", 1, "not between"},
        {"duration 1s 2s\n", 1, "one word too many"},
        {"nodes 3\n", 1, "the role is missing"},
        {"nodes 9 broker\nnodes 9 controller\n", 2, "at most 15 nodes"},
        {"topic a/b\n", 1, "not a name"},
        {"topic t\ntopic t\n", 2, "declared twice"},
        {"nodes 1 combined\ntopic t replicas=2\nproducer t\n", 2, "only 1 brokers"},
        {BASE "wait\n", 4, "a time or a condition is missing"},
        {BASE "wait isr t <= 1\n", 4, "TOPIC/NUMBER"},
        {BASE "wait isr t/0 < 1\n", 4, "not a comparison"},
        {BASE "wait probe unheard-of\n", 4, "no PROBE"},
        {BASE "do reassign t/0 1,1\n", 4, "named twice"},
        {BASE "do configure t cleanup.policy=compact\n", 4, "cannot follow"},
        {BASE "expect error UNHEARD_OF\n", 4, "not one of Kafka's errors"},
        {BASE "expect violation halt|crash\n", 4, "cannot be expected"},
        {BASE "expect unavailability <= 5\n", 4, "not a time"},
        {BASE "at 20s crash 1\nduration 10s\n", 0, "ends before a fault"},
        {BASE "consumer u\n", 4, "no topic \"u\""},
        {BASE "consumer t acks=1\n", 4, "use count, every, isolation or format"},
        {BASE "consumer t format=old isolation=read_committed\n", 4, "knows no transactions"},
        {BASE "transactor t\n", 4, "need a topic \"__transaction_state\""},
        {BASE "topic __transaction_state\n", 0, "add a transactor"},
        {BASE "topic __transaction_state\ntransactor __transaction_state\n", 5, "only the brokers"},
        {BASE "topic __transaction_state\ntransactor t flow=new\n", 5, "use old, v2 or mixed"},
        {BASE "topic __transaction_state\ntopic __consumer_offsets\npipeline t t\n", 6,
         "its own input"},
        {BASE "group t\n", 4, "a group needs a topic"},
        {BASE "topic __consumer_offsets\n", 0, "add a group"},
        {BASE "topic __consumer_offsets flush.messages=1\n", 4, "the brokers make this topic"},
        {BASE "topic __consumer_offsets\ngroup t protocol=lazy\n", 5, "not a protocol"},
        {BASE "set num.partitions 3\n", 4, "KEY=VALUE"},
        {BASE "set num.partitions=9..1\n", 4, "runs backwards"},
        {BASE "set num.partitions=1|many\n", 4, "num.partitions"},
        {BASE "set num.partitons=1\n", 4, "num.partitions"},
        {BASE "topic u flush.messages=0..4\n", 4, "flush.messages"},
        {BASE "fault meteor any every=1s\n", 4, "not a fault"},
        {BASE "fault crash any\n", 4, "every=TIME is missing"},
        {BASE "fault crash any every=1s chance=3\n", 4, "not a percentage"},
        {BASE "fault crash any every=1ms\n", 0, "more than 1024 faults"},
        {BASE "at 1s crash 4\n", 4, "not between 1 and 3"},
        {BASE "at 1s crash leader:t/2\n", 4, "not between 0 and 1"},
        {BASE "at 1s crash any for=1s..2s\n", 4, "not a range"},
        {BASE "at 1m crash any\n", 4, "faults end at"},
        {BASE "expect elections > 1\n", 4, "not a comparison"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct scenario_error error = {0};
        bool good = scenario_parse(bytes_of_string(rows[i].text), &scenario, &error) &&
                    scenario_check_settings(&scenario, &error);
        if (good || error.line != rows[i].line || strstr(error.text, rows[i].cause) == NULL)
            fail_msg("%s: line %d: %s", rows[i].cause, error.line, error.text);
    }
}

static void test_damaged_files_are_safe(void **state) {
    (void)state;
    struct rng rng = rng_make(1, "damage");
    size_t refused = 0;
    for (const struct builtin_scenario *builtin = builtin_scenarios; builtin->name; builtin++) {
        for (int round = 0; round < 200; round++) {
            size_t size = builtin->size - rng_below(&rng, 100);
            uint8_t *text = memcpy(malloc(size), builtin->text, size);
            for (int i = 0; i < 2; i++) {
                uint8_t byte = text[rng_below(&rng, size)];
                text[rng_below(&rng, size)] = byte;
            }
            struct scenario_error error;
            if (scenario_parse(bytes_make(text, size), &scenario, &error)) {
                plan_make(&plan, &scenario, 1);
            } else {
                assert_true(error.text[0] != '\0');
                refused++;
            }
            free(text);
        }
    }
    assert_true(refused > 0);
}

static void assert_same_fault(const struct fault *a, const struct fault *b) {
    assert_int_equal(a->at_ms, b->at_ms);
    assert_int_equal(a->kind, b->kind);
    assert_memory_equal(&a->target, &b->target, sizeof a->target);
    assert_int_equal(a->far_side, b->far_side);
    assert_int_equal(a->for_ms, b->for_ms);
    assert_int_equal(a->waits, b->waits);
    if (a->kind == FAULT_DELAY) assert_int_equal(a->delay_ms, b->delay_ms);
}

static void test_a_repro_gives_the_same_plan(void **state) {
    (void)state;
    struct heap heap;
    struct writer text = {.env = heap_init(&heap)};
    for (const struct builtin_scenario *builtin = builtin_scenarios; builtin->name; builtin++) {
        load(bytes_make(builtin->text, builtin->size), &scenario);
        scenario.name = (struct name){"any"};
        for (uint64_t seed = 1; seed <= 20; seed++) {
            plan_make(&plan, &scenario, seed);
            text.size = 0;
            repro_write(&plan, "some-bug", NULL, &text);
            load(writer_bytes(&text), &other);
            assert_string_equal(other.bug.text, "some-bug");
            plan_make(&other_plan, &other, other.seed);

            assert_int_equal(plan.faults.count, other_plan.faults.count);
            for (size_t i = 0; i < plan.faults.count; i++)
                assert_same_fault(&plan.faults.items[i], &other_plan.faults.items[i]);
            for (size_t i = 0; i < scenario.settings.count; i++)
                assert_string_equal(plan.values[i].text, other_plan.values[i].text);
        }
    }
    writer_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reads_every_directive),
        cmocka_unit_test(test_names_the_line_and_the_cause),
        cmocka_unit_test(test_damaged_files_are_safe),
        cmocka_unit_test(test_a_repro_gives_the_same_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
