#include "sim/expectations.h"

#include "sim/message_text.h"
#include "sim/run.h"
#include "sim/words.h"

void expectations_on_answer(struct run *run, const struct api_schema *api, const void *response) {
    for (size_t i = 0; i < run->scenario->expectations.count; i++) {
        const struct expectation *expected = &run->scenario->expectations.items[i];
        if (expected->metric == METRIC_ERROR)
            run->probe_hits[i] += message_has_error(api->response, response, expected->error);
    }
}

static bool expectation_allows(const struct expectation *expected, const char *violation) {
    if (expected->metric != METRIC_VIOLATION) return false;
    for (struct bytes rest = expected->subject, name; rest.size > 0;) {
        text_split(rest, "|", &name, &rest);
        if (bytes_equal_string(name, violation)) return true;
    }
    return false;
}

static int64_t expectation_value(const struct run *run, size_t index) {
    const struct expectation *expected = &run->scenario->expectations.items[index];
    if (expected->metric == METRIC_VIOLATION)
        return expectation_allows(expected, run->outcome->expected.name);
    if (expected->metric < METRIC_WORD_COUNT)
        return (int64_t)run->outcome->metrics[expected->metric];
    return (int64_t)run->probe_hits[index];
}

static void expectation_fail(const struct expectation *expected, int64_t value,
                             struct verdict *verdict) {
    bool is_figure = expected->metric < METRIC_WORD_COUNT;
    if (!is_figure && value == 0) {
        const char *what = expected->metric == METRIC_PROBE   ? "no node reached the probe"
                           : expected->metric == METRIC_ERROR ? "no client was given"
                                                              : "the run did not end in";
        verdict_fail(verdict, "expectation", "%s %.*s", what, BYTES_ARG(expected->subject));
        return;
    }
    bool low = value < expected->allowed.low;
    struct bytes subject =
        is_figure ? bytes_of_string(metric_names[expected->metric]) : expected->subject;
    verdict_fail(verdict, "expectation", "%s%.*s is %" PRId64 ", and should be at %s %" PRId64,
                 is_figure ? "" : "the count of ", BYTES_ARG(subject), value,
                 low ? "least" : "most", low ? expected->allowed.low : expected->allowed.high);
}

void expectations_judge(struct run *run) {
    struct outcome *outcome = run->outcome;
    size_t count = run->scenario->expectations.count;
    const struct expectation *expectations = run->scenario->expectations.items;
    for (size_t i = 0; i < count && verdict_is_bad(run->verdict); i++) {
        if (!expectation_allows(&expectations[i], run->verdict->name)) continue;
        outcome->expected = *run->verdict;
        *run->verdict = (struct verdict){0};
    }
    for (size_t i = 0; i < count; i++) {
        int64_t value = expectation_value(run, i);
        if (range_holds(expectations[i].allowed, value)) {
            outcome->expectations_met |= 1u << i;
        } else if (!expectations[i].is_sometimes) {
            expectation_fail(&expectations[i], value, run->verdict);
        }
    }
}
