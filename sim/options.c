#include "sim/options.h"

#include <sched.h>

#include "sim/source.h"
#include "sim/sweep.h"
#include "sim/words.h"

enum { ANY_VERB = VERB_RUN | VERB_REPLAY | VERB_SHRINK | VERB_SERVE, MIB_MAX = 1024 * 1024 };

enum flag {
    /* These take no value. */
    FLAG_JSON,
    FLAG_NO_FORK,
    FLAG_FAIL_FAST,
    FLAG_PROBES,

    FLAG_SEED,
    FLAG_SEEDS,
    FLAG_JOBS,
    FLAG_BUG,
    FLAG_RERUN,
    FLAG_TRACE,
    FLAG_HTML,
    FLAG_NODE,
    FLAG_PARTITION,
    FLAG_FROM,
    FLAG_UNTIL,
    FLAG_STOP_AT,
    FLAG_OUT,
    FLAG_PORT,
    FLAG_TOPIC,
    FLAG_RETAIN,
    FLAG_MEMORY,
    FLAG_COUNT,
};

static const struct {
    const char *name;
    unsigned verbs;
} flags[FLAG_COUNT] = {
    [FLAG_JSON] = {"--json", ANY_VERB},
    [FLAG_NO_FORK] = {"--no-fork", VERB_REPLAY},
    [FLAG_FAIL_FAST] = {"--fail-fast", VERB_RUN},
    [FLAG_PROBES] = {"--probes", VERB_RUN},
    [FLAG_SEED] = {"--seed", ANY_VERB},
    [FLAG_SEEDS] = {"--seeds", VERB_RUN},
    [FLAG_JOBS] = {"--jobs", VERB_RUN | VERB_SHRINK},
    [FLAG_BUG] = {"--bug", ANY_VERB},
    [FLAG_RERUN] = {"--rerun", VERB_RUN},
    [FLAG_TRACE] = {"--trace", VERB_REPLAY},
    [FLAG_HTML] = {"--html", VERB_REPLAY},
    [FLAG_NODE] = {"--node", VERB_REPLAY},
    [FLAG_PARTITION] = {"--partition", VERB_REPLAY},
    [FLAG_FROM] = {"--from", VERB_REPLAY},
    [FLAG_UNTIL] = {"--until", VERB_REPLAY},
    [FLAG_STOP_AT] = {"--stop-at", VERB_REPLAY},
    [FLAG_OUT] = {"--out", VERB_SHRINK},
    [FLAG_PORT] = {"--port", VERB_SERVE},
    [FLAG_TOPIC] = {"--topic", VERB_SERVE},
    [FLAG_RETAIN] = {"--retain-mib", VERB_SERVE},
    [FLAG_MEMORY] = {"--memory-mib", VERB_SERVE},
};

static size_t core_count(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
    return (size_t)MIN(CPU_COUNT(&cores), SWEEP_JOBS_MAX);
}

void options_init(struct options *options, const char *program, enum verb verb) {
    *options = (struct options){.program = program,
                                .verb = verb,
                                .seeds = {1, 1},
                                .job_count = core_count(),
                                .rerun_chance = verb == VERB_RUN ? 2 * PERCENT : 0,
                                .port = 9092,
                                .retain_mib = 16,
                                .memory_mib = 2048};
}

/* TOPIC-N as in a trace, or TOPIC/N as in a scenario. */
static void options_set_partition(struct options *options, struct words *words, const char *value) {
    const char *last = strrchr(value, '/') != NULL ? strrchr(value, '/') : strrchr(value, '-');
    if (last == NULL) {
        words_fail(words, "name the partition as TOPIC-NUMBER");
        return;
    }
    struct name topic = word_name(words, bytes_make(value, (size_t)(last - value)));
    int64_t index =
        word_number(words, bytes_of_string(last + 1), UNIT_NONE, (struct range){0, INT32_MAX});
    snprintf(options->partition, sizeof options->partition, "%s-%d", topic.text, (int32_t)index);
    options->view.partition = options->partition;
}

static void options_set(struct options *options, enum flag flag, const char *value,
                        struct words *words) {
    static const struct range any = {0, INT64_MAX}, some = {1, INT64_MAX}, mib = {1, MIB_MAX};
    struct bytes word = bytes_of_string(value);
    switch (flag) {
    case FLAG_JSON: options->json = true; break;
    case FLAG_NO_FORK: options->job_count = 0; break;
    case FLAG_FAIL_FAST: options->fails_fast = true; break;
    case FLAG_PROBES: options->reports_probes = true; break;
    case FLAG_SEED:
    case FLAG_SEEDS:
        if (options->has_seeds) words_fail(words, "give --seed or --seeds once");
        if (flag == FLAG_SEED) word_number(words, word, UNIT_NONE, any);
        options->seeds = word_range(words, word, UNIT_NONE, any);
        options->has_seeds = true;
        break;
    case FLAG_JOBS:
        options->job_count =
            (size_t)word_number(words, word, UNIT_NONE, (struct range){1, SWEEP_JOBS_MAX});
        break;
    case FLAG_BUG: options->bug = value; break;
    case FLAG_RERUN: options->rerun_chance = word_chance(words, word); break;
    case FLAG_TRACE: options->trace = value; break;
    case FLAG_HTML: options->html = value; break;
    case FLAG_NODE: options->view.hosts = value; break;
    case FLAG_PARTITION: options_set_partition(options, words, value); break;
    case FLAG_FROM: options->view.from_ms = word_number(words, word, UNIT_TIME, any); break;
    case FLAG_UNTIL: options->view.until_ms = word_number(words, word, UNIT_TIME, some); break;
    case FLAG_STOP_AT:
        if (word.size > 0 && word.data[0] == '#') word = bytes_skip(word, 1);
        options->stop_event = (uint64_t)word_number(words, word, UNIT_NONE, some);
        options->job_count = 0;
        break;
    case FLAG_OUT: options->out = value; break;
    case FLAG_PORT:
        options->port = word_number(words, word, UNIT_NONE, (struct range){0, UINT16_MAX});
        break;
    case FLAG_TOPIC:
        if (options->topics.count == TOPICS_MAX) words_fail(words, "there are too many");
        if (!words->failed) options->topics.items[options->topics.count++] = value;
        break;
    case FLAG_RETAIN: options->retain_mib = word_number(words, word, UNIT_NONE, mib); break;
    default: options->memory_mib = word_number(words, word, UNIT_NONE, mib);
    }
}

static bool options_check(const struct options *options) {
    const struct trace_view *view = &options->view;
    bool has_filter =
        view->hosts != NULL || view->partition != NULL || view->from_ms > 0 || view->until_ms > 0;
    if (options->names.count == 0) return complain("name a scenario; --help lists them");
    if (has_filter && options->trace == NULL && options->html == NULL)
        return complain("a filter needs --trace FILE or --html FILE");
    if (view->until_ms > 0 && view->until_ms < view->from_ms)
        return complain("--until is before --from");
    return true;
}

bool options_parse(struct options *options, int count, char *const *arguments) {
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (argument[0] != '-') {
            if (options->names.count == (options->verb == VERB_RUN ? SCENARIOS_MAX : 1))
                return complain("%s is one scenario too many", argument);
            options->names.items[options->names.count++] = argument;
            continue;
        }
        enum flag flag = 0;
        while (flag < FLAG_COUNT && strcmp(flags[flag].name, argument) != 0) flag++;
        if (flag == FLAG_COUNT || (flags[flag].verbs & options->verb) == 0)
            return complain("%s is not an option of this command; see --help", argument);
        if (flag >= FLAG_SEED && ++i == count) return complain("%s needs a value", argument);

        struct scenario_error error;
        struct words words = {.error = &error};
        options_set(options, flag, arguments[i], &words);
        if (words.failed) return complain("%s: %s", argument, error.text);
    }
    return options_check(options);
}
