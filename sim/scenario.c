#include "sim/scenario.h"

#include "sim/directives.h"

enum { DIRECTIVES_MAX = 64 };

size_t next_index(struct words *words, size_t *count, size_t limit, const char *what) {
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

int scenario_transactions_topic(const struct scenario *scenario) {
    return topic_index(scenario, bytes_of_string("__transaction_state"));
}

int word_topic(struct words *words, const struct scenario *scenario, struct bytes name) {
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

static void parse_seeds(struct words *words, struct scenario *scenario) {
    scenario->seeds = word_range(words, words_need(words, "the seeds"), UNIT_NONE, any_count);
    scenario->has_seeds = true;
}

static void parse_build(struct words *words, struct scenario *scenario) {
    scenario->build = word_name(words, words_need(words, "the build"));
}

static void parse_properties(struct words *words, struct scenario *scenario) {
    if (scenario->properties.size > 0) words_fail(words, "a scenario loads only one such file");
    scenario->properties = words_need(words, "the path of a server.properties");
    scenario->properties_line = words->error->line;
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

static void parse_quorum(struct words *words, struct scenario *scenario) {
    static const char *const kinds[] = {"static", "dynamic"};
    size_t kind = WORD_AMONG(words, words_need(words, "the kind"), "a kind", kinds);
    if (scenario->quorum == QUORUM_STEWARDED) words_fail(words, "a steward picks the kind itself");
    scenario->quorum = kind == 0 ? QUORUM_STATIC : QUORUM_DYNAMIC;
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
        } else if (bytes_equal_string(name, "__consumer_offsets") ||
                   bytes_equal_string(name, "__transaction_state")) {
            words_fail(words, "the brokers make this topic, so give its settings with \"set\"");
        } else {
            add_setting(words, scenario, (int)scenario->topics.count, key, value);
        }
    }
    *APPEND(words, scenario->topics, "topics") = topic;
}

static const struct directive cluster_directives[] = {
    {"duration", parse_duration}, {"recovery", parse_recovery}, {"nodes", parse_nodes},
    {"set", parse_set},           {"topic", parse_topic},       {"overspend", parse_overspend},
    {"buggify", parse_buggify},   {"name", parse_name},         {"seed", parse_seed},
    {"seeds", parse_seeds},       {"build", parse_build},       {"properties", parse_properties},
    {"bug", parse_bug},           {"quorum", parse_quorum},     {0},
};

static const struct directive *word_directive(struct words *words, struct bytes word) {
    static const struct directive *const tables[] = {cluster_directives, client_directives,
                                                     fault_directives, expect_directives,
                                                     step_directives};
    const struct directive *rows[DIRECTIVES_MAX];
    const char *names[DIRECTIVES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct directive *row = tables[i]; row->word != NULL; row++) {
            assert(count < DIRECTIVES_MAX);
            rows[count] = row;
            names[count++] = row->word;
        }
    }
    size_t index = word_among(words, word, "a directive", names, count);
    return index < count && !words->failed ? rows[index] : NULL;
}

static void parse_line(struct words *words, struct scenario *scenario) {
    struct bytes word, after;
    if (text_split(words->rest, "\xc2\xa0", &word, &after))
        words_fail(words, "column %zu has a no-break space: use a plain one", word.size + 1);
    word = words_next(words);
    if (word.size == 0) return;
    const struct directive *directive = word_directive(words, word);
    if (directive != NULL) directive->parse(words, scenario);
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

    if (scenario->quorum == QUORUM_STEWARDED && scenario->quorum_ending_chance > 0)
        words_fail(words, "\"ending quorum\" needs voters that stay the same, so no steward");

    for (size_t i = 0; i < scenario->script.count; i++)
        if (scenario->script.items[i].at_ms >= scenario->duration_ms)
            words_fail(words, "the last duration ends before a fault above it");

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

static void check_work(struct words *words, const struct scenario *scenario) {
    if (scenario_offsets_topic(scenario) >= 0 && scenario->group_count == 0)
        words_fail(words, "nobody would have __consumer_offsets made: add a group");

    bool writes = false, transacts = false;
    for (size_t i = 0; i < scenario->workloads.count; i++) {
        const struct workload *workload = &scenario->workloads.items[i];
        writes |= workload->kind == CLIENT_CHURN || workload->acks != 0;
        transacts |= workload->outputs != 0;
    }
    if (scenario_transactions_topic(scenario) >= 0 && !transacts)
        words_fail(words, "nobody would have __transaction_state made: add a transactor");
    if (!writes) words_fail(words, "nothing would be acknowledged: add a topic and a producer");
}

bool scenario_check_work(const struct scenario *scenario, struct scenario_error *error) {
    *error = (struct scenario_error){0};
    struct words words = {.error = error};
    check_work(&words, scenario);
    return !words.failed;
}

bool scenario_read(struct bytes text, struct scenario *scenario, struct scenario_error *error) {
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

bool scenario_sets(const struct scenario *scenario, const char *key) {
    for (size_t i = 0; i < scenario->settings.count; i++)
        if (bytes_equal_string(scenario->settings.items[i].key, key)) return true;
    return false;
}

size_t scenario_count_transactional(const struct scenario *scenario, int topic) {
    size_t count = 0;
    for (size_t i = 0; i < scenario->workloads.count; i++)
        count += workload_has_output(&scenario->workloads.items[i], topic);
    return count;
}

bool scenario_parse(struct bytes text, struct scenario *scenario, struct scenario_error *error) {
    return scenario_read(text, scenario, error) && scenario_check_work(scenario, error);
}

size_t scenario_count_clients(const struct scenario *scenario, enum client_kind kind, int topic) {
    size_t count = 0;
    for (size_t i = 0; i < scenario->workloads.count; i++) {
        const struct workload *workload = &scenario->workloads.items[i];
        count += workload->kind == kind && workload->topic == topic;
    }
    return count;
}
