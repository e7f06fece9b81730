/* The lines of a scenario that say how a run must go. */
#include "protocol/errors.h"
#include "sim/directives.h"
#include "sim/probes.h"

enum { ERROR_CODE_MAX = 255 };

const char *const metric_names[METRIC_WORD_COUNT] = {"acked_batches",
                                                     "elections",
                                                     "leader_changes_in_flight",
                                                     "partitions_over_budget",
                                                     "lost_batches",
                                                     "committed_transactions",
                                                     "broken_transactions",
                                                     "unchecked_transactions",
                                                     "unavailable_ms"};

struct range words_comparison(struct words *words, enum unit unit) {
    static const char *const comparisons[] = {">=", "<=", "="};
    struct bytes word = words_need(words, "the comparison");
    size_t comparison = WORD_AMONG(words, word, "a comparison", comparisons);
    int64_t value = word_number(words, words_need(words, "the number"), unit, any_count);
    return (struct range){comparison == 1 ? 0 : value, comparison == 0 ? INT64_MAX : value};
}

struct name word_probe(struct words *words, struct bytes word) {
    if (probe_find(word) < 0)
        words_fail(words, "core/ has no PROBE named \"%.*s\"", BYTES_ARG(word));
    return word_name(words, word);
}

static int16_t word_error(struct words *words, struct bytes word) {
    const char *unknown = kafka_error_name(INT16_MAX);
    for (int16_t code = -1; code <= ERROR_CODE_MAX && !bytes_equal_string(word, unknown); code++)
        if (code != KAFKA_NONE && bytes_equal_string(word, kafka_error_name(code))) return code;
    words_fail(words, "\"%.*s\" is not one of Kafka's errors, such as NOT_ENOUGH_REPLICAS",
               BYTES_ARG(word));
    return KAFKA_NONE;
}

static void check_violations(struct words *words, struct bytes names) {
    for (bool more = true; more && !words->failed;) {
        struct bytes name;
        more = text_split(names, "|", &name, &names);
        word_name(words, name);
        if (bytes_equal_string(name, "crash") || bytes_equal_string(name, "hang"))
            words_fail(words, "a %.*s cannot be expected", BYTES_ARG(name));
    }
}

static void parse_subject(struct words *words, struct bytes word, struct expectation *expectation) {
    enum { PROBE = METRIC_WORD_COUNT, VIOLATION, ERROR, UNAVAILABILITY };
    const char *subjects[] = {[PROBE] = "probe", "violation", "error", "unavailability"};
    memcpy(subjects, metric_names, sizeof metric_names);
    size_t subject = WORD_AMONG(words, word, "a figure", subjects);
    if (subject < METRIC_WORD_COUNT || subject == UNAVAILABILITY) {
        bool is_time = subject == UNAVAILABILITY;
        expectation->metric = is_time ? METRIC_UNAVAILABLE_MS : (enum metric)subject;
        expectation->allowed = words_comparison(words, is_time ? UNIT_TIME : UNIT_NONE);
        return;
    }
    expectation->subject = words_need(words, "the name");
    if (subject == PROBE) {
        expectation->metric = METRIC_PROBE;
        expectation->probe = word_probe(words, expectation->subject);
    } else if (subject == VIOLATION) {
        expectation->metric = METRIC_VIOLATION;
        check_violations(words, expectation->subject);
    } else {
        expectation->metric = METRIC_ERROR;
        expectation->error = word_error(words, expectation->subject);
    }
    if (subject != VIOLATION && words_rest(words).size > 0)
        expectation->allowed = words_comparison(words, UNIT_NONE);
}

static void parse_expect(struct words *words, struct scenario *scenario) {
    struct expectation expectation = {.line = words->error->line, .allowed = {1, INT64_MAX}};
    struct bytes word = words_need(words, "what to expect");
    expectation.is_sometimes = bytes_equal_string(word, "sometimes");
    if (expectation.is_sometimes) word = words_need(words, "what to expect");
    parse_subject(words, word, &expectation);
    *APPEND(words, scenario->expectations, "expectations") = expectation;
}

static void parse_budget(struct words *words, struct scenario *scenario) {
    static const char *const kinds[] = {"unlimited"};
    WORD_AMONG(words, words_need(words, "the word \"unlimited\""), "a budget", kinds);
    scenario->has_no_budget = true;
}

const struct directive expect_directives[] = {
    {"expect", parse_expect},
    {"budget", parse_budget},
    {0},
};
