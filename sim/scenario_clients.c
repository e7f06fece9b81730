/* The lines of a scenario that add clients. */
#include "sim/directives.h"

const char *const group_protocol_names[GROUP_PROTOCOL_COUNT] = {"eager", "cooperative", "consumer",
                                                                "mixed"};

enum option {
    COUNT,
    EVERY,
    ACKS,
    IDEMPOTENT,
    RECORDS,
    KEYS,
    SIZE,
    ISOLATION,
    PROTOCOL,
    STATIC,
    SESSION,
    LIFE,
    FLOW,
    TIMEOUT,
    ABORT,
    LATE,
    PAUSE,
    FORMAT,
    OPTION_COUNT,
};

static const char *const option_names[OPTION_COUNT] = {
    "count",  "every",   "acks", "idempotent", "records", "keys",  "size", "isolation", "protocol",
    "static", "session", "life", "flow",       "timeout", "abort", "late", "pause",     "format"};

static bool client_takes(enum client_kind kind, enum option option) {
    bool transacts = kind == CLIENT_TRANSACTOR || kind == CLIENT_PIPELINE;
    bool is_member = kind == CLIENT_MEMBER || kind == CLIENT_PIPELINE;
    if (option <= EVERY) return true;
    if (option == FORMAT) return kind == CLIENT_PRODUCER || kind == CLIENT_CONSUMER;
    if (option <= IDEMPOTENT) return kind == CLIENT_PRODUCER;
    if (option <= SIZE) return kind == CLIENT_PRODUCER || transacts;
    if (option == ISOLATION) return kind == CLIENT_CONSUMER || kind == CLIENT_WATCHER;
    if (option <= SESSION) return is_member;
    return transacts || (option == LIFE && is_member);
}

static enum option word_option(struct words *words, struct bytes key, enum client_kind kind) {
    enum option options[OPTION_COUNT];
    const char *names[OPTION_COUNT];
    size_t count = 0;
    for (enum option option = COUNT; option < OPTION_COUNT; option++) {
        options[count] = option;
        names[count] = option_names[option];
        count += client_takes(kind, option);
    }
    return options[word_among(words, key, "an option", names, count)];
}

static void parse_option(struct words *words, enum option option, struct bytes value,
                         struct workload *workload) {
    static const char *const acks[] = {"all", "0", "1"};
    static const char *const isolations[] = {"read_uncommitted", "read_committed"};
    static const char *const flows[] = {"old", "v2", "mixed"};
    static const char *const formats[] = {"new", "old"};
    static const struct range timeouts = {100, SCENARIO_TIME_MAX_MS};
    switch (option) {
    case EVERY: workload->every_ms = word_number(words, value, UNIT_TIME, some_time); break;
    case ACKS:
        workload->acks = (int16_t)((int)WORD_AMONG(words, value, "a level", acks) - 1);
        break;
    case IDEMPOTENT: workload->idempotent = word_yes(words, value); break;
    case RECORDS:
        workload->record_count =
            word_range(words, value, UNIT_NONE, (struct range){1, RECORDS_MAX});
        break;
    case KEYS:
        workload->key_count =
            (uint16_t)word_number(words, value, UNIT_NONE, (struct range){1, KEYS_MAX});
        break;
    case SIZE:
        workload->value_size =
            word_range(words, value, UNIT_NONE, (struct range){VALUE_SIZE_MIN, VALUE_SIZE_MAX});
        break;
    case ISOLATION:
        workload->reads_committed = WORD_AMONG(words, value, "a level", isolations) != 0;
        break;
    case PROTOCOL:
        workload->protocol =
            (enum group_protocol)WORD_AMONG(words, value, "a protocol", group_protocol_names);
        break;
    case STATIC: workload->static_chance = word_chance(words, value); break;
    case SESSION: workload->session_ms = word_range(words, value, UNIT_TIME, timeouts); break;
    case LIFE: workload->life_ms = word_range(words, value, UNIT_TIME, some_time); break;
    case FLOW: workload->flow = (enum txn_flow)WORD_AMONG(words, value, "a flow", flows); break;
    case TIMEOUT: workload->timeout_ms = word_range(words, value, UNIT_TIME, timeouts); break;
    case ABORT: workload->abort_chance = word_chance(words, value); break;
    case LATE: workload->late_chance = word_chance(words, value); break;
    case FORMAT: workload->is_old = WORD_AMONG(words, value, "a format", formats) != 0; break;
    default: workload->pause_chance = word_chance(words, value);
    }
}

static void parse_client(struct words *words, struct scenario *scenario, struct workload workload) {
    int64_t count = workload.kind == CLIENT_MEMBER || workload.kind == CLIENT_PIPELINE ? 3 : 1;
    struct bytes key, value;
    while (words_next_option(words, &key, &value)) {
        enum option option = word_option(words, key, workload.kind);
        if (option == COUNT) {
            count = word_number(words, value, UNIT_NONE, (struct range){1, CLIENTS_MAX});
        } else {
            parse_option(words, option, value, &workload);
        }
    }
    if (workload.acks != -1 || workload.is_old) workload.idempotent = false;
    if (workload.is_old && workload.reads_committed)
        words_fail(words, "a consumer of the old formats knows no transactions");
    if (workload.kind == CLIENT_PRODUCER && workload.key_count > 0 && !workload.idempotent)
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

static void parse_mover(struct words *words, struct scenario *scenario) {
    parse_topic_client(words, scenario, (struct workload){.kind = CLIENT_MOVER, .every_ms = 1000});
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

static void parse_upgrader(struct words *words, struct scenario *scenario) {
    parse_client(words, scenario, (struct workload){.kind = CLIENT_UPGRADER, .every_ms = 2000});
}

static void parse_tenant(struct words *words, struct scenario *scenario) {
    parse_client(words, scenario, (struct workload){.kind = CLIENT_TENANT, .every_ms = 200});
}

static void parse_crowd(struct words *words, struct scenario *scenario) {
    parse_client(words, scenario, (struct workload){.kind = CLIENT_CROWD, .every_ms = 500});
}

static void parse_steward(struct words *words, struct scenario *scenario) {
    if (scenario->quorum == QUORUM_STATIC || scenario->quorum == QUORUM_DYNAMIC)
        words_fail(words, "a steward picks the quorum's kind itself");
    scenario->quorum = QUORUM_STEWARDED;
    parse_client(words, scenario, (struct workload){.kind = CLIENT_STEWARD, .every_ms = 1000});
}

static void parse_surveyor(struct words *words, struct scenario *scenario) {
    parse_client(words, scenario, (struct workload){.kind = CLIENT_SURVEYOR, .every_ms = 100});
}

static void parse_scraper(struct words *words, struct scenario *scenario) {
    parse_client(words, scenario, (struct workload){.kind = CLIENT_SCRAPER, .every_ms = 500});
}

static void make_member(struct words *words, struct scenario *scenario, struct workload *workload) {
    workload->every_ms = 500;
    workload->protocol = SPEAKS_MIXED;
    workload->static_chance = 30 * PERCENT;
    workload->session_ms = (struct range){6000, 10000};
    workload->life_ms = (struct range){1000, 20000};
    workload->topic = word_topic(words, scenario, words_need(words, "the topic"));
    workload->group = (int)next_index(words, &scenario->group_count, GROUPS_MAX, "groups");
    if (scenario_offsets_topic(scenario) < 0)
        words_fail(words, "a group needs a topic \"__consumer_offsets\" declared above");
}

static void parse_group(struct words *words, struct scenario *scenario) {
    struct workload workload = {.kind = CLIENT_MEMBER};
    make_member(words, scenario, &workload);
    parse_client(words, scenario, workload);
}

static void make_transactional(struct words *words, struct scenario *scenario,
                               struct workload *workload) {
    workload->record_count = (struct range){1, 3};
    workload->value_size = (struct range){VALUE_SIZE_MIN, 20};
    workload->key_count = 10;
    workload->flow = FLOW_MIXED;
    workload->timeout_ms = (struct range){2000, 6000};
    workload->abort_chance = 25 * PERCENT;
    workload->late_chance = 3 * PERCENT;
    workload->pause_chance = PERCENT;
    struct bytes names = words_need(words, "the topic to write to");
    for (bool more = true; more;) {
        struct bytes name;
        more = text_split(names, ",", &name, &names);
        int topic = word_topic(words, scenario, name);
        workload->outputs |= (uint32_t)1 << topic;
        if (scenario_is_internal(scenario, topic))
            words_fail(words, "only the brokers write to %.*s", BYTES_ARG(name));
    }
    if (scenario_transactions_topic(scenario) < 0)
        words_fail(words, "transactions need a topic \"__transaction_state\" declared above");
}

static void parse_transactor(struct words *words, struct scenario *scenario) {
    struct workload workload = {
        .kind = CLIENT_TRANSACTOR, .every_ms = 300, .acks = -1, .life_ms = {1000, 20000}};
    make_transactional(words, scenario, &workload);
    parse_client(words, scenario, workload);
}

static void parse_pipeline(struct words *words, struct scenario *scenario) {
    struct workload workload = {.kind = CLIENT_PIPELINE};
    make_member(words, scenario, &workload);
    make_transactional(words, scenario, &workload);
    if (workload_has_output(&workload, workload.topic))
        words_fail(words, "a pipeline that writes to its own input would never end");
    parse_client(words, scenario, workload);
}

const struct directive client_directives[] = {
    {"producer", parse_producer}, {"consumer", parse_consumer}, {"watcher", parse_watcher},
    {"deleter", parse_deleter},   {"mover", parse_mover},       {"churn", parse_churn},
    {"operator", parse_operator}, {"grower", parse_grower},     {"group", parse_group},
    {"tenant", parse_tenant},     {"surveyor", parse_surveyor}, {"transactor", parse_transactor},
    {"scraper", parse_scraper},   {"pipeline", parse_pipeline}, {"steward", parse_steward},
    {"crowd", parse_crowd},       {"upgrader", parse_upgrader}, {0},
};
