/* The lines of a scenario that add clients. */
#include "sim/directives.h"

const char *const group_protocol_names[GROUP_PROTOCOL_COUNT] = {"eager", "cooperative", "consumer",
                                                                "mixed"};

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

const struct directive client_directives[] = {
    {"producer", parse_producer}, {"consumer", parse_consumer}, {"watcher", parse_watcher},
    {"deleter", parse_deleter},   {"churn", parse_churn},       {"operator", parse_operator},
    {"grower", parse_grower},     {"group", parse_group},       {0},
};
