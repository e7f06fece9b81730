#include "sim/shrink.h"

#include <ctype.h>

#include "sim/interrupt.h"
#include "sim/repro.h"
#include "sim/sweep.h"
#include "sim/words.h"

enum {
    FEW_SEEDS = 4,
    MANY_SEEDS = 16,
    WARM_UP_MS = 2000, /* A cluster has its topics and first records by then. */
    GAP_MIN_MS = 1000, /* Less is not worth closing. */
    SLACK_MS = 2000,   /* Under another seed the violation may come a little later. */
};

struct shrinker {
    struct shrink *job;
    struct env *env;
    uint64_t seed_count; /* For each candidate. */
    struct verdict wanted;

    /* The smallest so far, read from job->repro. */
    struct scenario best;
    struct plan best_plan;

    struct scenario trial;
    struct plan trial_plan;
    bool has_failed; /* The trial has, in this way: */
    uint64_t failing_seed;
    struct outcome failure;
};

static bool texts_differ_only_in_numbers(const char *a, const char *b) {
    for (;; a++, b++) {
        while (isdigit((unsigned char)*a)) a++;
        while (isdigit((unsigned char)*b)) b++;
        if (*a != *b || *a == '\0') return *a == *b;
    }
}

/* These two names stand for many different failures, which only their texts tell apart. */
static bool verdict_is_like(const struct verdict *seen, const struct verdict *wanted) {
    if (!verdict_is_bad(wanted)) return verdict_is_bad(seen);
    if (strcmp(seen->name, wanted->name) != 0) return false;
    bool is_vague = strcmp(seen->name, "crash") == 0 || strcmp(seen->name, "expectation") == 0;
    return !is_vague || texts_differ_only_in_numbers(seen->text, wanted->text);
}

static void shrinker_on_outcome(void *context, uint64_t seed, const struct outcome *outcome) {
    struct shrinker *shrinker = context;
    shrinker->job->run_count++;
    shrinker->job->event_count += outcome->events;
    if (!verdict_is_like(&outcome->verdict, &shrinker->wanted)) return;
    shrinker->has_failed = true;
    shrinker->failing_seed = seed;
    shrinker->failure = *outcome;
}

static bool shrinker_may_go_on(const struct shrinker *shrinker) {
    return shrinker->job->event_count < SHRINK_EVENTS_MAX && !interrupt_has_come();
}

static void shrinker_adopt(struct shrinker *shrinker, const struct scenario *scenario) {
    struct shrink *job = shrinker->job;
    struct writer text = {.env = shrinker->env};
    plan_make(&shrinker->trial_plan, scenario, shrinker->failing_seed);
    repro_write(&shrinker->trial_plan, job->bug, &shrinker->failure, &text);
    writer_free(&job->repro);
    job->repro = text;
    job->outcome = shrinker->failure;

    struct scenario_error error;
    struct scenario *best = &shrinker->best;
    bool is_read = scenario_parse(writer_bytes(&job->repro), best, &error);
    assert(is_read);
    plan_make(&shrinker->best_plan, best, best->seed);
    job->after = (struct shrink_size){best->script.count, best->workloads.count, best->nodes.count,
                                      job->outcome.simulated_ms};
    if (job->on_progress != NULL) job->on_progress(job);
}

static bool shrinker_sweep(struct shrinker *shrinker, const struct scenario *scenario,
                           uint64_t seed) {
    shrinker->has_failed = false;
    sweep_run(&(struct sweep){.scenario = scenario,
                              .first_seed = seed,
                              .last_seed = MIN(seed + shrinker->seed_count - 1, INT64_MAX),
                              .job_count = shrinker->job->job_count,
                              .bug = shrinker->job->bug,
                              .on_outcome = shrinker_on_outcome,
                              .context = shrinker,
                              .is_done = &shrinker->has_failed,
                              .is_quiet = true});
    if (shrinker->has_failed) shrinker_adopt(shrinker, scenario);
    return shrinker->has_failed;
}

/* Frees the text. True if it is the new best. What the reader refuses costs no run. */
static bool shrinker_try(struct shrinker *shrinker, struct writer *text) {
    struct scenario_error error;
    bool is_better = shrinker_may_go_on(shrinker) &&
                     scenario_parse(writer_bytes(text), &shrinker->trial, &error) &&
                     shrinker_sweep(shrinker, &shrinker->trial, shrinker->best.seed);
    writer_free(text);
    return is_better;
}

/* Faults and time: these edit a copy of the plan. */

static struct plan *shrinker_copy_plan(struct shrinker *shrinker) {
    shrinker->trial = shrinker->best;
    shrinker->trial_plan = shrinker->best_plan;
    shrinker->trial_plan.scenario = &shrinker->trial;
    return &shrinker->trial_plan;
}

static bool shrinker_try_plan(struct shrinker *shrinker) {
    struct writer text = {.env = shrinker->env};
    repro_write(&shrinker->trial_plan, shrinker->job->bug, NULL, &text);
    return shrinker_try(shrinker, &text);
}

static void plan_remove_faults(struct plan *plan, size_t first, size_t count) {
    array_remove(plan->faults.items, &plan->faults.count, first, count, sizeof(struct fault));
}

/* Moves the faults from `first` on, and the end. */
static void shrinker_hasten(struct shrinker *shrinker, size_t first, int64_t by_ms) {
    struct plan *plan = &shrinker->trial_plan;
    for (size_t i = first; i < plan->faults.count; i++) plan->faults.items[i].at_ms -= by_ms;
    shrinker->trial.duration_ms -= by_ms;
}

/* Most violations follow from the last few faults, and a run of only those is cheap. */
static void shrink_to_last_faults(struct shrinker *shrinker) {
    for (size_t kept = 1; kept < shrinker->best_plan.faults.count; kept *= 2) {
        struct plan *plan = shrinker_copy_plan(shrinker);
        plan_remove_faults(plan, 0, plan->faults.count - kept);
        shrinker_hasten(shrinker, 0, MAX(plan->faults.items[0].at_ms - 2 * WARM_UP_MS, 0));
        if (shrinker_try_plan(shrinker)) return;
    }
}

/* All, then halves, quarters and so on. */
static bool shrink_faults(struct shrinker *shrinker) {
    const size_t *count = &shrinker->best_plan.faults.count, before = *count;
    for (size_t size = *count; size > 0; size = MIN(size > 1 ? (size + 1) / 2 : 0, *count)) {
        for (size_t first = 0; first < *count;) {
            plan_remove_faults(shrinker_copy_plan(shrinker), first, MIN(size, *count - first));
            if (!shrinker_try_plan(shrinker)) first += size;
        }
    }
    return *count < before;
}

/* The idle time before a fault, or with the index past the last, before the end. */
static int64_t shrinker_gap_ms(const struct shrinker *shrinker, size_t index) {
    const struct plan *plan = &shrinker->best_plan;
    int64_t from_ms = index > 0 ? plan->faults.items[index - 1].at_ms : WARM_UP_MS;
    if (index < plan->faults.count) return plan->faults.items[index].at_ms - from_ms;
    return index == plan->faults.count ? shrinker->best.duration_ms - from_ms : 0;
}

static void shrink_end(struct shrinker *shrinker) {
    int64_t idle_ms = shrinker->best.duration_ms - shrinker->job->outcome.simulated_ms - SLACK_MS;
    if (idle_ms < GAP_MIN_MS) return;
    shrinker_hasten(shrinker, shrinker_copy_plan(shrinker)->faults.count, idle_ms);
    shrinker_try_plan(shrinker);
}

static bool shrink_time(struct shrinker *shrinker) {
    int64_t before_ms = shrinker->best.duration_ms;
    shrink_end(shrinker);
    for (size_t i = 0; i <= shrinker->best_plan.faults.count; i++) {
        for (int64_t keep_one_in = 8; shrinker_gap_ms(shrinker, i) >= 2 * GAP_MIN_MS;) {
            int64_t gap_ms = shrinker_gap_ms(shrinker, i);
            shrinker_copy_plan(shrinker);
            shrinker_hasten(shrinker, i, gap_ms - gap_ms / keep_one_in);
            if (shrinker_try_plan(shrinker)) continue;
            if (keep_one_in == 2) break;
            keep_one_in = 2;
        }
    }
    return shrinker->best.duration_ms < before_ms;
}

/* Clients, topics and nodes: these edit the text. */

static bool line_has_word(struct bytes line, const char *wanted) {
    struct words words = words_make(line, NULL);
    for (struct bytes word; (word = words_next(&words)).size > 0;)
        if (bytes_equal_string(word, wanted)) return true;
    return false;
}

static bool shrinker_try_replacing(struct shrinker *shrinker, struct bytes old, const char *new) {
    struct bytes all = shrinker->best.text;
    struct writer text = {.env = shrinker->env};
    size_t start = (size_t)(old.data - all.data);
    write_bytes(&text, bytes_make(all.data, start));
    write_text(&text, "%s", new);
    write_bytes(&text, bytes_skip(all, start + old.size));
    return shrinker_try(shrinker, &text);
}

/* Each with its clients. */
static bool shrink_topics(struct shrinker *shrinker) {
    size_t before = shrinker->best.topics.count;
    for (size_t i = 0; i < shrinker->best.topics.count;) {
        struct writer text = {.env = shrinker->env};
        for (struct bytes rest = shrinker->best.text; rest.size > 0;) {
            struct bytes line = text_next_line(&rest);
            if (line.size > 0 && memcmp(line.data, "name ", MIN(line.size, 5)) != 0 &&
                line_has_word(line, shrinker->best.topics.items[i].name.text))
                continue;
            write_text(&text, "%.*s\n", BYTES_ARG(line));
        }
        if (!shrinker_try(shrinker, &text)) i++;
    }
    return shrinker->best.topics.count < before;
}

/* Tries one, and then one fewer. */
static bool shrink_number(struct shrinker *shrinker, struct bytes word, bool may_halve) {
    int64_t number;
    if (!bytes_parse_int64(word, &number) || number <= 1) return false;
    if (shrinker_try_replacing(shrinker, word, "1")) return true;
    char fewer[24];
    snprintf(fewer, sizeof fewer, "%" PRId64, may_halve ? (number + 1) / 2 : number - 1);
    return number > 2 && shrinker_try_replacing(shrinker, word, fewer);
}

static bool shrink_line(struct shrinker *shrinker, struct bytes line) {
    struct words words = words_make(line, NULL);
    struct bytes directive = words_next(&words), key, value;
    struct name name = {""};
    snprintf(name.text, sizeof name.text, "%.*s", BYTES_ARG(directive));
    static const char kept[] = "name seed build bug duration recovery budget set at";
    if (directive.size == 0 || line_has_word(bytes_of_string(kept), name.text)) return false;

    bool is_topic = strcmp(name.text, "topic") == 0;
    if (!is_topic && shrinker_try_replacing(shrinker, line, "")) return true;
    if (strcmp(name.text, "nodes") == 0) return shrink_number(shrinker, words_next(&words), false);
    for (struct bytes word; (word = words_next(&words)).size > 0;) {
        if (text_split(word, "=", &key, &value) &&
            (bytes_equal_string(key, "count") || bytes_equal_string(key, "partitions")) &&
            shrink_number(shrinker, value, is_topic))
            return true;
    }
    return false;
}

/* Comments do not count, since the one at the top changes its length. */
static bool shrinker_find_line(const struct shrinker *shrinker, size_t index, struct bytes *line) {
    for (struct bytes rest = shrinker->best.text; rest.size > 0;) {
        *line = text_next_line(&rest);
        if (line->size > 0 && line->data[0] != '#' && index-- == 0) return true;
    }
    return false;
}

static bool shrink_lines(struct shrinker *shrinker) {
    bool has_shrunk = shrink_topics(shrinker);
    struct bytes line;
    for (size_t index = 0; shrinker_find_line(shrinker, index, &line);) {
        bool is_smaller = shrink_line(shrinker, line);
        has_shrunk |= is_smaller;
        index += !is_smaller;
    }
    return has_shrunk;
}

/* Faults go first: with fewer clients a violation is rarer, and a needless fault harder to tell. */
static void shrinker_run(struct shrinker *shrinker) {
    shrink_end(shrinker);
    shrinker->seed_count = FEW_SEEDS;
    shrink_to_last_faults(shrinker);
    shrinker->seed_count = 1;
    shrink_faults(shrinker);
    shrinker->seed_count = FEW_SEEDS;
    shrink_faults(shrinker);
    shrink_time(shrinker);
    for (bool has_shrunk = true; has_shrunk;) {
        shrinker->seed_count = MANY_SEEDS;
        if (shrinker->best_plan.faults.count > 1) shrink_faults(shrinker);
        shrinker->seed_count = FEW_SEEDS;
        has_shrunk = shrink_lines(shrinker);
        has_shrunk = shrink_time(shrinker) && has_shrunk;
    }
}

bool shrink_run(struct shrink *shrink) {
    struct shrinker *shrinker = MEMORY_NEW(shrink->repro.env, struct shrinker);
    shrinker->job = shrink;
    shrinker->env = shrink->repro.env;
    shrinker->seed_count = 1;
    bool fails = shrinker_sweep(shrinker, shrink->scenario, shrink->seed);
    if (fails) {
        shrinker->wanted = shrink->outcome.verdict;
        shrink->before = shrink->after;
        shrinker_run(shrinker);
    }
    memory_free(shrinker->env, shrinker);
    return fails;
}
