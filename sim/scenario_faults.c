/* The lines of a scenario that add faults. */
#include "sim/directives.h"

const char *const fault_names[FAULT_COUNTER_COUNT] = {
    [FAULT_CRASH] = "crash",
    [FAULT_POWER_LOSS] = "power-loss",
    [FAULT_RESTART] = "restart",
    [FAULT_CRASH_IN_RECOVERY] = "crash-in-recovery",
    [FAULT_POWER_LOSS_IN_RECOVERY] = "power-loss-in-recovery",
    [FAULT_PARTITION] = "partition",
    [FAULT_ONE_WAY_PARTITION] = "one-way-partition",
    [FAULT_DELAY] = "delay",
    [FAULT_RESET] = "reset",
    [FAULT_SHORT_IO] = "short-io",
    [FAULT_DISK_ERROR] = "disk-error",
    [FAULT_SYNC_FAILURE] = "sync-failure",
    [FAULT_TORN_WRITE] = "torn-write",
    [FAULT_LOST_WRITE] = "lost-write",
};
const char *const target_names[TARGET_WORD_COUNT] = {"any", "broker", "leader", "controller",
                                                     "all"};
const char *const far_side_names[FAR_SIDE_COUNT] = {
    "any", "all", "nodes", "brokers", "controllers", "clients", "one-node", "majority"};

static struct target word_target(struct words *words, const struct scenario *scenario,
                                 struct bytes word) {
    struct target target = {.kind = TARGET_NODE};
    struct bytes kind, detail, topic, partition;
    if (word.size > 0 && word.data[0] >= '0' && word.data[0] <= '9') {
        struct range allowed = {1, (int64_t)scenario->nodes.count};
        target.number = (int32_t)word_number(words, word, UNIT_NONE, allowed);
    } else if (text_split(word, ":", &kind, &detail) && bytes_equal_string(kind, "leader")) {
        if (!text_split(detail, "/", &topic, &partition))
            words_fail(words, "name the partition as leader:TOPIC/NUMBER");
        target.kind = TARGET_PARTITION_LEADER;
        target.topic = word_topic(words, scenario, topic);
        struct range allowed = {0, scenario->topics.items[target.topic].partition_count - 1};
        target.number = (int32_t)word_number(words, partition, UNIT_NONE, allowed);
    } else {
        target.kind = (enum target_kind)WORD_AMONG(words, word, "a target", target_names);
    }
    return target;
}

/* What follows `fault`, or `at TIME`. */
static struct fault_rate parse_fault_words(struct words *words, const struct scenario *scenario,
                                           bool is_random) {
    enum { FOR, FROM, BY, WAIT, EVERY, CHANCE };
    static const char *const options[] = {"for", "from", "by", "wait", "every", "chance"};
    struct fault_rate rate = {.model.waits = is_random, .chance = CERTAIN};
    rate.for_ms = (struct range){1000, is_random ? 5000 : 1000};
    rate.delay_ms = (struct range){100, is_random ? 1000 : 100};
    struct bytes key, value, kind = words_need(words, "the kind of fault");
    rate.model.kind =
        (enum fault_kind)word_among(words, kind, "a fault", fault_names, FAULT_KIND_COUNT);
    rate.model.target = word_target(words, scenario, words_need(words, "the target"));

    while (words_next_option(words, &key, &value)) {
        switch (word_among(words, key, "an option", options, is_random ? CHANCE + 1 : EVERY)) {
        case FOR: rate.for_ms = word_range(words, value, UNIT_TIME, any_time); break;
        case FROM:
            rate.model.far_side = (enum far_side)WORD_AMONG(words, value, "a side", far_side_names);
            break;
        case BY: rate.delay_ms = word_range(words, value, UNIT_TIME, some_time); break;
        case WAIT: rate.model.waits = word_yes(words, value); break;
        case EVERY: rate.every_ms = word_number(words, value, UNIT_TIME, some_time); break;
        default: rate.chance = word_chance(words, value);
        }
    }
    return rate;
}

static void parse_fault(struct words *words, struct scenario *scenario) {
    struct fault_rate rate = parse_fault_words(words, scenario, true);
    if (rate.every_ms == 0) words_fail(words, "every=TIME is missing");
    *APPEND(words, scenario->rates, "random faults") = rate;
}

static void parse_at(struct words *words, struct scenario *scenario) {
    int64_t at_ms = word_number(words, words_need(words, "the time"), UNIT_TIME, any_time);
    struct fault_rate rate = parse_fault_words(words, scenario, false);
    if (at_ms >= scenario->duration_ms)
        words_fail(words, "faults end at the duration given above, %" PRId64 "ms",
                   scenario->duration_ms);
    if (rate.for_ms.low != rate.for_ms.high || rate.delay_ms.low != rate.delay_ms.high)
        words_fail(words, "a scripted fault takes a time, not a range");
    struct fault fault = rate.model;
    fault.at_ms = at_ms;
    fault.for_ms = rate.for_ms.low;
    fault.delay_ms = rate.delay_ms.low;
    *APPEND(words, scenario->script, "scripted faults") = fault;
}

const struct directive fault_directives[] = {
    {"fault", parse_fault},
    {"at", parse_at},
    {0},
};
