/* The lines of a scenario that say how a run must go. */
#include "sim/directives.h"

const char *const metric_names[METRIC_WORD_COUNT] = {"acked_batches",
                                                     "elections",
                                                     "leader_changes_in_flight",
                                                     "partitions_over_budget",
                                                     "committed_transactions",
                                                     "broken_transactions",
                                                     "unchecked_transactions"};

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

const struct directive expect_directives[] = {
    {"expect", parse_expect},
    {0},
};
