/* The lines of a scenario that add faults. */
#include "sim/directives.h"
#include "sim/faults.h"
#include "sim/probes.h"

#define FAULT_NAME(constant, name, type) [constant] = (name),
const char *const fault_names[FAULT_COUNTER_COUNT] = {
    [FAULT_TORN_WRITE] = "torn-write", [FAULT_LOST_WRITE] = "lost-write", FAULT_KINDS(FAULT_NAME)};
const char *const target_names[TARGET_WORD_COUNT] = {"any", "broker",   "leader",      "controller",
                                                     "all", "follower", "coordinator", "prober"};
static const char *const way_names[WAY_COUNT] = {"any", "forward", "back"};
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

static void word_cue(struct words *words, struct bytes word, struct fault *fault) {
    fault->cue = bytes_equal_string(word, "any") ? CUE_ANY_PROBE : CUE_PROBE;
    int probe = fault->cue == CUE_PROBE ? probe_find(word) : 0;
    if (probe < 0) words_fail(words, "core/ has no PROBE named \"%.*s\"", BYTES_ARG(word));
    fault->probe = MAX(probe, 0);
}

static void check_target(struct words *words, const struct scenario *scenario,
                         const struct fault *fault) {
    if (fault->target.kind == TARGET_PROBER && fault->cue == CUE_TIME)
        words_fail(words, "the target \"prober\" needs after=PROBE");

    bool has_internal_topic = false, can_be_wiped = false;
    for (size_t i = 0; i < scenario->topics.count; i++)
        has_internal_topic |= strncmp(scenario->topics.items[i].name.text, "__", 2) == 0;
    for (size_t i = 0; i < scenario->nodes.count; i++)
        if (fault->target.kind != TARGET_NODE || fault->target.number == (int32_t)i + 1)
            can_be_wiped |= !scenario->nodes.items[i].is_controller;
    if (fault->target.kind == TARGET_COORDINATOR && !has_internal_topic)
        words_fail(words, "declare __consumer_offsets or __transaction_state above");
    if (fault->kind == FAULT_WIPE && !can_be_wiped && scenario->quorum != QUORUM_STEWARDED)
        words_fail(words, "only a broker that is no controller can be wiped, without a steward");
    if (fault->kind == FAULT_NEW_ADDRESS && scenario->quorum < QUORUM_DYNAMIC)
        words_fail(words, "this needs \"quorum dynamic\" or a steward above");
}

/* What follows `fault`, or `at TIME`. */
static struct fault_rate parse_fault_words(struct words *words, const struct scenario *scenario,
                                           bool is_random) {
    enum { FOR, FROM, BY, WAY, AFTER, WAIT, EVERY, CHANCE };
    static const char *const options[] = {"for",   "from", "by",    "way",
                                          "after", "wait", "every", "chance"};
    struct fault_rate rate = {.model.waits = is_random, .chance = CERTAIN};
    struct bytes key, value, kind = words_need(words, "the kind of fault");
    size_t index = word_among(words, kind, "a fault", fault_names, FAULT_KIND_COUNT);
    rate.model.kind = (enum fault_kind)MIN(index, FAULT_KIND_COUNT - 1);
    rate.model.target = word_target(words, scenario, words_need(words, "the target"));

    const struct fault_type *type = fault_types[rate.model.kind];
    struct range by_allowed = {1, type->by_max_ms != 0 ? type->by_max_ms : some_time.high};
    rate.for_ms = (struct range){1000, is_random ? 5000 : 1000};
    rate.delay_ms = (struct range){type->by_ms.low, is_random ? type->by_ms.high : type->by_ms.low};
    while (words_next_option(words, &key, &value)) {
        switch (word_among(words, key, "an option", options, is_random ? CHANCE + 1 : EVERY)) {
        case FOR: rate.for_ms = word_range(words, value, UNIT_TIME, any_time); break;
        case FROM:
            rate.model.far_side = (enum far_side)WORD_AMONG(words, value, "a side", far_side_names);
            break;
        case BY: rate.delay_ms = word_range(words, value, UNIT_TIME, by_allowed); break;
        case WAY: rate.model.way = (enum way)WORD_AMONG(words, value, "a way", way_names); break;
        case AFTER: word_cue(words, value, &rate.model); break;
        case WAIT: rate.model.waits = word_yes(words, value); break;
        case EVERY: rate.every_ms = word_number(words, value, UNIT_TIME, some_time); break;
        default: rate.chance = word_chance(words, value);
        }
    }
    check_target(words, scenario, &rate.model);
    return rate;
}

static void parse_fault(struct words *words, struct scenario *scenario) {
    struct fault_rate rate = parse_fault_words(words, scenario, true);
    if (rate.every_ms == 0) words_fail(words, "every=TIME is missing");
    *APPEND(words, scenario->rates, "random faults") = rate;
}

void fault_parse(struct words *words, const struct scenario *scenario, struct fault *fault) {
    struct fault_rate rate = parse_fault_words(words, scenario, false);
    if (rate.for_ms.low != rate.for_ms.high || rate.delay_ms.low != rate.delay_ms.high)
        words_fail(words, "a scripted fault takes a time, not a range");
    rate.model.at_ms = fault->at_ms;
    *fault = rate.model;
    fault->for_ms = rate.for_ms.low;
    fault->delay_ms = rate.delay_ms.low;
}

static void parse_at(struct words *words, struct scenario *scenario) {
    struct fault fault = {word_number(words, words_need(words, "the time"), UNIT_TIME, any_time)};
    fault_parse(words, scenario, &fault);
    if (fault.at_ms >= scenario->duration_ms)
        words_fail(words, "faults end at the duration given above, %" PRId64 "ms",
                   scenario->duration_ms);
    *APPEND(words, scenario->script, "scripted faults") = fault;
}

void fault_write(const struct scenario *scenario, const struct fault *fault,
                 struct writer *writer) {
    const struct target *target = &fault->target;
    write_text(writer, "at %" PRId64 "ms %s ", fault->at_ms, fault_names[fault->kind]);
    if (target->kind == TARGET_NODE) {
        write_text(writer, "%d", target->number);
    } else if (target->kind == TARGET_PARTITION_LEADER) {
        write_text(writer, "leader:%s/%d", scenario->topics.items[target->topic].name.text,
                   target->number);
    } else {
        write_text(writer, "%s", target_names[target->kind]);
    }
    write_text(writer, " for=%" PRId64 "ms", fault->for_ms);
    if (fault->far_side != FAR_ANY) write_text(writer, " from=%s", far_side_names[fault->far_side]);
    if (fault_types[fault->kind]->by_ms.high != 0)
        write_text(writer, " by=%" PRId64 "ms", fault->delay_ms);
    if (fault->way != WAY_ANY) write_text(writer, " way=%s", way_names[fault->way]);
    if (fault->cue != CUE_TIME)
        write_text(writer, " after=%s",
                   fault->cue == CUE_PROBE ? probe_names[fault->probe] : "any");
    write_text(writer, "%s\n", fault->waits ? " wait=yes" : "");
}

static void parse_swarm(struct words *words, struct scenario *scenario) {
    scenario->swarm_chance = word_chance(words, words_need(words, "the share of seeds"));
}

static void parse_ending(struct words *words, struct scenario *scenario) {
    static const char *const endings[] = {"quorum"};
    WORD_AMONG(words, words_need(words, "the ending"), "an ending", endings);
    struct bytes share = words_next(words);
    scenario->quorum_ending_chance = share.size > 0 ? word_chance(words, share) : CERTAIN;
}

static void parse_postmortem(struct words *words, struct scenario *scenario) {
    (void)words;
    scenario->holds_postmortems = true;
}

const struct directive fault_directives[] = {
    {"fault", parse_fault},           {"at", parse_at},
    {"swarm", parse_swarm},           {"ending", parse_ending},
    {"postmortem", parse_postmortem}, {0},
};
