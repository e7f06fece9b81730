/* The lines of a scenario that are carried out one after another. */
#include "sim/directives.h"

/* TOPIC/N */
static void parse_partition(struct words *words, const struct scenario *scenario,
                            struct scenario_step *step) {
    struct bytes topic, index;
    if (!text_split(words_need(words, "the partition"), "/", &topic, &index))
        words_fail(words, "name the partition as TOPIC/NUMBER");
    step->topic = word_topic(words, scenario, topic);
    if (words->failed) return;
    struct range allowed = {0, scenario->topics.items[step->topic].partition_count - 1};
    step->partition = (int32_t)word_number(words, index, UNIT_NONE, allowed);
}

static int32_t word_node(struct words *words, const struct scenario *scenario, struct bytes word) {
    struct range allowed = {1, (int64_t)scenario->nodes.count};
    return (int32_t)word_number(words, word, UNIT_NONE, allowed);
}

static struct scenario_step step_begin(const struct words *words) {
    return (struct scenario_step){.line = words->error->line, .text = words_rest(words)};
}

static void parse_wait(struct words *words, struct scenario *scenario) {
    static const char *const conditions[] = {[STEP_ISR] = "isr",
                                             [STEP_LEADER] = "leader",
                                             [STEP_COMMITTED] = "committed",
                                             [STEP_NEW_LEADER] = "new-leader",
                                             [STEP_READY] = "ready",
                                             [STEP_PROBE] = "probe"};
    struct scenario_step step = step_begin(words);
    struct bytes word = words_need(words, "a time or a condition");
    if (word.size > 0 && word.data[0] >= '0' && word.data[0] <= '9') {
        step.kind = STEP_SLEEP;
        step.allowed = (struct range){word_number(words, word, UNIT_TIME, some_time), INT64_MAX};
    } else {
        step.kind = (enum step_kind)WORD_AMONG(words, word, "a time or a condition", conditions);
    }
    if (step.kind <= STEP_NEW_LEADER) parse_partition(words, scenario, &step);
    if (step.kind <= STEP_COMMITTED) step.allowed = words_comparison(words, UNIT_NONE);
    if (step.kind == STEP_PROBE) step.name = word_probe(words, words_need(words, "the probe"));
    *APPEND(words, scenario->steps, "steps") = step;
}

static void parse_heal(struct words *words, const struct scenario *scenario,
                       struct scenario_step *step) {
    struct bytes word = words_need(words, "a node's id or \"all\"");
    if (!bytes_equal_string(word, "all"))
        step->ids[step->id_count++] = word_node(words, scenario, word);
}

static void parse_reassign(struct words *words, const struct scenario *scenario,
                           struct scenario_step *step) {
    parse_partition(words, scenario, step);
    struct bytes rest = words_need(words, "the list of brokers"), word;
    for (bool more = true; more && !words->failed;) {
        more = text_split(rest, ",", &word, &rest);
        int32_t id = word_node(words, scenario, word);
        if (!scenario->nodes.items[id - 1].is_broker) words_fail(words, "node %d is no broker", id);
        for (size_t i = 0; i < step->id_count; i++)
            if (step->ids[i] == id) words_fail(words, "node %d is named twice", id);
        if (!words->failed) step->ids[step->id_count++] = id;
    }
}

static void parse_elect(struct words *words, const struct scenario *scenario,
                        struct scenario_step *step) {
    static const char *const kinds[] = {"preferred", "unclean"};
    parse_partition(words, scenario, step);
    struct bytes word = words_need(words, "the kind of election");
    step->is_unclean = WORD_AMONG(words, word, "a kind of election", kinds) == 1;
}

static void parse_configure(struct words *words, const struct scenario *scenario,
                            struct scenario_step *step) {
    struct bytes word = words_need(words, "a topic or \"brokers\""), key = {0}, before, after;
    step->topic =
        bytes_equal_string(word, "brokers") ? EVERY_NODE : word_topic(words, scenario, word);
    if (!words_next_option(words, &key, &step->value)) words_fail(words, "KEY=VALUE is missing");
    step->name = word_name(words, key);
    if (text_split(key, "cleanup.policy", &before, &after) ||
        text_split(key, "compaction.lag", &before, &after) ||
        text_split(key, "delete.retention", &before, &after))
        words_fail(words, "the checks cannot follow a change of %s", step->name.text);
}

static void parse_do(struct words *words, struct scenario *scenario) {
    static const struct {
        const char *word;
        enum step_kind kind;
        void (*parse)(struct words *, const struct scenario *, struct scenario_step *);
    } actions[] = {{"heal", STEP_HEAL, parse_heal},
                   {"reassign", STEP_REASSIGN, parse_reassign},
                   {"elect", STEP_ELECT, parse_elect},
                   {"configure", STEP_CONFIGURE, parse_configure}};
    struct scenario_step step = step_begin(words);
    struct words ahead = *words;
    struct bytes word = words_next(&ahead);
    step.kind = STEP_STRIKE;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (!bytes_equal_string(word, actions[i].word)) continue;
        *words = ahead;
        step.kind = actions[i].kind;
        actions[i].parse(words, scenario, &step);
    }
    if (step.kind == STEP_STRIKE) fault_parse(words, scenario, &step.fault);
    *APPEND(words, scenario->steps, "steps") = step;
}

const struct directive step_directives[] = {
    {"wait", parse_wait},
    {"do", parse_do},
    {0},
};
