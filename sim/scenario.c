#include "sim/scenario.h"

#include "sim/words.h"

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
const char *const group_protocol_names[GROUP_PROTOCOL_COUNT] = {"eager", "cooperative", "consumer",
                                                                "mixed"};
const char *const metric_names[METRIC_WORD_COUNT] = {
    "acked_batches", "elections", "leader_changes_in_flight", "partitions_over_budget"};

static const struct range any_time = {0, SCENARIO_TIME_MAX_MS};
static const struct range some_time = {1, SCENARIO_TIME_MAX_MS};
static const struct range any_count = {0, INT64_MAX};

#define WORD_AMONG(words, word, what, names) word_among(words, word, what, names, COUNT_OF(names))

/* Appends to a BOUNDED list. A full one fails the line, and its last item is overwritten. */
#define APPEND(words, list, what)                                                                  \
    (&(list).items[next_index(words, &(list).count, COUNT_OF((list).items), what)])

static size_t next_index(struct words *words, size_t *count, size_t limit, const char *what) {
    if (*count < limit) return (*count)++;
    words_fail(words, "a scenario has at most %zu %s", limit, what);
    return limit - 1;
}

static int topic_index(const struct scenario *scenario, struct bytes name) {
    for (size_t i = 0; i < scenario->topics.count; i++)
        if (bytes_equal_string(name, scenario->topics.items[i].name.text)) return (int)i;
    return -1;
}

int scenario_offsets_topic(const struct scenario *scenario) {
    return topic_index(scenario, bytes_of_string("__consumer_offsets"));
}

static int word_topic(struct words *words, const struct scenario *scenario, struct bytes name) {
    int topic = topic_index(scenario, name);
    if (topic < 0) words_fail(words, "no topic \"%.*s\" is declared above", BYTES_ARG(name));
    return MAX(topic, 0);
}

static void parse_name(struct words *words, struct scenario *scenario) {
    scenario->name = word_name(words, words_need(words, "the name"));
}

static void parse_bug(struct words *words, struct scenario *scenario) {
    scenario->bug = word_name(words, words_need(words, "the bug's name"));
}

static void parse_seed(struct words *words, struct scenario *scenario) {
    struct bytes word = words_need(words, "the seed");
    scenario->seed = (uint64_t)word_number(words, word, UNIT_NONE, any_count);
    scenario->has_seed = true;
}

static void parse_duration(struct words *words, struct scenario *scenario) {
    scenario->duration_ms = word_number(words, words_need(words, "the time"), UNIT_TIME, some_time);
}

static void parse_recovery(struct words *words, struct scenario *scenario) {
    scenario->recovery_ms = word_number(words, words_need(words, "the time"), UNIT_TIME, some_time);
}

static void parse_overspend(struct words *words, struct scenario *scenario) {
    scenario->overspend_chance = word_chance(words, words_need(words, "the share of seeds"));
}

static void parse_buggify(struct words *words, struct scenario *scenario) {
    scenario->buggify_chance = word_chance(words, words_need(words, "the share of sites"));
}

static void parse_nodes(struct words *words, struct scenario *scenario) {
    static const char *const roles[] = {"broker", "controller", "combined"};
    static const char *const options[] = {"racks"};
    struct bytes word = words_need(words, "the number of nodes");
    int64_t count = word_number(words, word, UNIT_NONE, (struct range){1, NODES_MAX});
    size_t role = WORD_AMONG(words, words_need(words, "the role"), "a role", roles);

    struct bytes key, racks = {0}, rest = {0};
    if (words_next_option(words, &key, &racks)) WORD_AMONG(words, key, "an option", options);
    for (int64_t i = 0; i < count; i++) {
        struct node_shape node = {.is_broker = role != 1, .is_controller = role != 0};
        if (racks.size > 0) {
            text_split(rest.size > 0 ? rest : racks, ",", &word, &rest);
            node.rack = word_name(words, word);
        }
        *APPEND(words, scenario->nodes, "nodes") = node;
    }
}

/* A name, or a list of them. */
static void check_value(struct words *words, struct bytes value) {
    if (value.size > SCENARIO_NAME_MAX) word_name(words, value);
    for (bool more = true; more;) {
        struct bytes item;
        more = text_split(value, ",", &item, &value);
        word_name(words, item);
    }
}

static void add_setting(struct words *words, struct scenario *scenario, int topic, struct bytes key,
                        struct bytes value) {
    struct setting setting = {.line = words->error->line, .topic = topic, .key = key};
    word_name(words, key);
    struct bytes low, high;
    if (text_split(value, "..", &low, &high)) {
        setting.range = word_range(words, value, UNIT_NONE, any_count);
    } else {
        for (bool more = true; more && !words->failed;) {
            size_t index = next_index(words, &setting.choice_count, CHOICES_MAX, "choices a list");
            more = text_split(value, "|", &setting.choices[index], &value);
            check_value(words, setting.choices[index]);
        }
    }
    *APPEND(words, scenario->settings, "settings") = setting;
}

static void parse_set(struct words *words, struct scenario *scenario) {
    struct bytes key, value;
    if (!words_next_option(words, &key, &value)) words_fail(words, "KEY=VALUE is missing");
    if (!words->failed) add_setting(words, scenario, EVERY_NODE, key, value);
}

static void parse_topic(struct words *words, struct scenario *scenario) {
    struct bytes name = words_need(words, "the topic's name"), key, value;
    if (topic_index(scenario, name) >= 0) words_fail(words, "this topic is declared twice");
    struct topic_shape topic = {words->error->line, word_name(words, name), 1, 1};
    while (words_next_option(words, &key, &value)) {
        if (bytes_equal_string(key, "partitions")) {
            struct range allowed = {1, PARTITIONS_MAX};
            topic.partition_count = (int32_t)word_number(words, value, UNIT_NONE, allowed);
        } else if (bytes_equal_string(key, "replicas")) {
            struct range allowed = {1, NODES_MAX};
            topic.replica_count = (int32_t)word_number(words, value, UNIT_NONE, allowed);
        } else if (bytes_equal_string(name, "__consumer_offsets")) {
            words_fail(words, "the brokers make this topic, so give its settings with \"set\"");
        } else {
            add_setting(words, scenario, (int)scenario->topics.count, key, value);
        }
    }
    *APPEND(words, scenario->topics, "topics") = topic;
}

static void parse_client(struct words *words, struct scenario *scenario, struct workload workload) {
    enum { COUNT, EVERY, ACKS, IDEMPOTENT, RECORDS, KEYS, SIZE };
    static const char *const options[] = {"count",   "every", "acks", "idempotent",
                                          "records", "keys",  "size"};
    static const char *const acks[] = {"all", "0", "1"};
    size_t option_count = workload.kind == CLIENT_PRODUCER ? COUNT_OF(options) : ACKS;

    int64_t count = 1;
    struct bytes key, value;
    while (words_next_option(words, &key, &value)) {
        switch (word_among(words, key, "an option", options, option_count)) {
        case COUNT:
            count = word_number(words, value, UNIT_NONE, (struct range){1, CLIENTS_MAX});
            break;
        case EVERY: workload.every_ms = word_number(words, value, UNIT_TIME, some_time); break;
        case ACKS:
            workload.acks = (int16_t)((int)WORD_AMONG(words, value, "a level", acks) - 1);
            break;
        case IDEMPOTENT: workload.idempotent = word_yes(words, value); break;
        case RECORDS:
            workload.record_count =
                word_range(words, value, UNIT_NONE, (struct range){1, RECORDS_MAX});
            break;
        case KEYS:
            workload.key_count =
                (uint16_t)word_number(words, value, UNIT_NONE, (struct range){1, KEYS_MAX});
            break;
        default:
            workload.value_size =
                word_range(words, value, UNIT_NONE, (struct range){VALUE_SIZE_MIN, VALUE_SIZE_MAX});
        }
    }
    if (workload.acks != -1) workload.idempotent = false;
    if (workload.key_count > 0 && !workload.idempotent)
        words_fail(words, "a producer with keys must be idempotent");
    for (int64_t i = 0; i < count; i++) *APPEND(words, scenario->workloads, "clients") = workload;
}

static void parse_topic_client(struct words *words, struct scenario *scenario,
                               struct workload workload) {
    workload.topic = word_topic(words, scenario, words_need(words, "the topic"));
    parse_client(words, scenario, workload);
}

static void parse_producer(struct words *words, struct scenario *scenario) {
    parse_topic_client(words, scenario,
                       (struct workload){.kind = CLIENT_PRODUCER,
                                         .every_ms = 100,
                                         .acks = -1,
                                         .idempotent = true,
                                         .record_count = {1, 3},
                                         .value_size = {VALUE_SIZE_MIN, 20}});
}

static void parse_consumer(struct words *words, struct scenario *scenario) {
    parse_topic_client(words, scenario,
                       (struct workload){.kind = CLIENT_CONSUMER, .every_ms = 100});
}

static void parse_watcher(struct words *words, struct scenario *scenario) {
    parse_topic_client(words, scenario, (struct workload){.kind = CLIENT_WATCHER, .every_ms = 500});
}

static void parse_deleter(struct words *words, struct scenario *scenario) {
    parse_topic_client(words, scenario,
                       (struct workload){.kind = CLIENT_DELETER, .every_ms = 3000});
}

static void parse_churn(struct words *words, struct scenario *scenario) {
    parse_client(words, scenario, (struct workload){.kind = CLIENT_CHURN, .every_ms = 1000});
}

static void parse_operator(struct words *words, struct scenario *scenario) {
    parse_topic_client(words, scenario,
                       (struct workload){.kind = CLIENT_OPERATOR, .every_ms = 1000});
}

static void parse_grower(struct words *words, struct scenario *scenario) {
    parse_client(words, scenario, (struct workload){.kind = CLIENT_GROWER, .every_ms = 1000});
}

static void parse_group(struct words *words, struct scenario *scenario) {
    enum { COUNT, EVERY, PROTOCOL, STATIC, SESSION, LIFE };
    static const char *const options[] = {"count",  "every",   "protocol",
                                          "static", "session", "life"};
    struct workload workload = {.kind = CLIENT_MEMBER,
                                .every_ms = 500,
                                .protocol = SPEAKS_MIXED,
                                .static_chance = 30 * PERCENT,
                                .session_ms = {6000, 10000},
                                .life_ms = {1000, 20000}};
    workload.topic = word_topic(words, scenario, words_need(words, "the topic"));
    workload.group = (int)next_index(words, &scenario->group_count, GROUPS_MAX, "groups");
    if (scenario_offsets_topic(scenario) < 0)
        words_fail(words, "a group needs a topic \"__consumer_offsets\" declared above");

    int64_t count = 3;
    struct bytes key, value;
    while (words_next_option(words, &key, &value)) {
        switch (WORD_AMONG(words, key, "an option", options)) {
        case COUNT:
            count = word_number(words, value, UNIT_NONE, (struct range){1, CLIENTS_MAX});
            break;
        case EVERY: workload.every_ms = word_number(words, value, UNIT_TIME, some_time); break;
        case PROTOCOL:
            workload.protocol =
                (enum group_protocol)WORD_AMONG(words, value, "a protocol", group_protocol_names);
            break;
        case STATIC: workload.static_chance = word_chance(words, value); break;
        case SESSION:
            workload.session_ms =
                word_range(words, value, UNIT_TIME, (struct range){100, SCENARIO_TIME_MAX_MS});
            break;
        default: workload.life_ms = word_range(words, value, UNIT_TIME, some_time);
        }
    }
    for (int64_t i = 0; i < count; i++) *APPEND(words, scenario->workloads, "clients") = workload;
}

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

static void parse_expect(struct words *words, struct scenario *scenario) {
    static const char *const comparisons[] = {">=", "<=", "="};
    struct expectation expectation = {words->error->line, METRIC_PROBE, {{0}}, {1, INT64_MAX}};
    struct bytes word = words_need(words, "what to expect");
    if (bytes_equal_string(word, "probe")) {
        expectation.probe = word_name(words, words_need(words, "the probe's name"));
    } else {
        expectation.metric = (enum metric)WORD_AMONG(words, word, "a figure", metric_names);
        word = words_need(words, "the comparison");
        size_t comparison = WORD_AMONG(words, word, "a comparison", comparisons);
        int64_t value = word_number(words, words_need(words, "the number"), UNIT_NONE, any_count);
        expectation.allowed.low = comparison == 1 ? 0 : value;
        expectation.allowed.high = comparison == 0 ? INT64_MAX : value;
    }
    *APPEND(words, scenario->expectations, "expectations") = expectation;
}

static const struct {
    const char *word;
    void (*parse)(struct words *words, struct scenario *scenario);
} directives[] = {
    {"duration", parse_duration}, {"recovery", parse_recovery},   {"nodes", parse_nodes},
    {"set", parse_set},           {"topic", parse_topic},         {"producer", parse_producer},
    {"consumer", parse_consumer}, {"watcher", parse_watcher},     {"deleter", parse_deleter},
    {"churn", parse_churn},       {"operator", parse_operator},   {"grower", parse_grower},
    {"group", parse_group},       {"fault", parse_fault},         {"at", parse_at},
    {"expect", parse_expect},     {"overspend", parse_overspend}, {"buggify", parse_buggify},
    {"name", parse_name},         {"seed", parse_seed},           {"bug", parse_bug},
};

static void parse_line(struct words *words, struct scenario *scenario) {
    struct bytes word = words_next(words);
    if (word.size == 0) return;
    const char *known[COUNT_OF(directives)];
    for (size_t i = 0; i < COUNT_OF(directives); i++) known[i] = directives[i].word;
    size_t index = WORD_AMONG(words, word, "a directive", known);
    if (!words->failed) directives[index].parse(words, scenario);
    word = words_next(words);
    if (word.size > 0) words_fail(words, "\"%.*s\" is one word too many", BYTES_ARG(word));
}

static void check_whole(struct words *words, const struct scenario *scenario) {
    int32_t broker_count = 0, controller_count = 0;
    for (size_t i = 0; i < scenario->nodes.count; i++) {
        broker_count += scenario->nodes.items[i].is_broker;
        controller_count += scenario->nodes.items[i].is_controller;
    }
    if (broker_count == 0 || controller_count == 0)
        words_fail(words, "a cluster needs a broker and a controller: add \"nodes 3 combined\"");

    if (scenario_offsets_topic(scenario) >= 0 && scenario->group_count == 0)
        words_fail(words, "nobody would have __consumer_offsets made: add a group");

    bool writes = false;
    for (size_t i = 0; i < scenario->workloads.count; i++) {
        const struct workload *workload = &scenario->workloads.items[i];
        writes |= workload->kind == CLIENT_CHURN || workload->acks != 0;
    }
    if (!writes) words_fail(words, "nothing would be acknowledged: add a topic and a producer");

    int64_t fault_count = (int64_t)scenario->script.count;
    for (size_t i = 0; i < scenario->rates.count; i++)
        fault_count += 2 * scenario->duration_ms / scenario->rates.items[i].every_ms;
    if (fault_count > FAULTS_MAX)
        words_fail(words, "these rates could give a run more than %d faults", FAULTS_MAX);

    for (size_t i = 0; i < scenario->topics.count && !words->failed; i++) {
        if (scenario->topics.items[i].replica_count <= broker_count) continue;
        words->error->line = scenario->topics.items[i].line;
        words_fail(words, "there are only %d brokers for these replicas", broker_count);
    }
}

bool scenario_parse(struct bytes text, struct scenario *scenario, struct scenario_error *error) {
    memset(scenario, 0, sizeof *scenario);
    scenario->duration_ms = 30 * 1000;
    scenario->recovery_ms = 60 * 1000;
    scenario->buggify_chance = 25 * PERCENT;

    *error = (struct scenario_error){0};
    struct words words = {.error = error};
    if (text.size > SCENARIO_SIZE_MAX)
        words_fail(&words, "a scenario has at most %d bytes", SCENARIO_SIZE_MAX);
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0) text = bytes_skip(text, 3);
    scenario->text = text;
    while (text.size > 0 && !words.failed) {
        error->line++;
        words = words_make(text_next_line(&text), error);
        parse_line(&words, scenario);
    }
    if (words.failed) return false;
    error->line = 0;
    check_whole(&words, scenario);
    return !words.failed;
}

size_t scenario_count_clients(const struct scenario *scenario, enum client_kind kind, int topic) {
    size_t count = 0;
    for (size_t i = 0; i < scenario->workloads.count; i++) {
        const struct workload *workload = &scenario->workloads.items[i];
        count += workload->kind == kind && workload->topic == topic;
    }
    return count;
}
