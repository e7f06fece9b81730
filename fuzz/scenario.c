/* The input is a scenario file. If it is accepted, the file that the simulator would write to
 * reproduce one of its runs must be accepted too, and must plan the same faults. */
#include "sim/scenario.h"
#include "fuzz/support/target.h"
#include "sim/repro.h"

enum { PLAN_SEED = 1 };

static void add_words(struct workshop *workshop, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++) hint_text(workshop, "", words[i]);
}

/* The caller frees it. */
static struct plan *plan_create(struct env *env, const struct scenario *scenario) {
    struct plan *plan = MEMORY_NEW(env, struct plan);
    plan_make(plan, scenario, PLAN_SEED);
    return plan;
}

/* The simulator names a scenario after its file, unless the text gives a name. */
static bool parse(struct bytes text, struct scenario *scenario, struct scenario_error *error) {
    if (!scenario_parse(text, scenario, error)) return false;
    if (scenario->name.text[0] == '\0') scenario->name = (struct name){"fuzzed"};
    return true;
}

static void seed(struct workshop *workshop) {
    add_words(workshop, fault_names, COUNT_OF(fault_names));
    add_words(workshop, target_names, COUNT_OF(target_names));
    add_words(workshop, far_side_names, COUNT_OF(far_side_names));
    add_words(workshop, metric_names, COUNT_OF(metric_names));
    /* Those that no built-in scenario need have. */
    static const char *const rare[] = {"properties", "build",          "new-leader", "ready",
                                       "probe",      "reassign",       "preferred",  "brokers",
                                       "1,2,3",      "lost-write|halt"};
    add_words(workshop, rare, COUNT_OF(rare));

    struct scenario *scenario = ARENA_NEW(&workshop->arena, struct scenario);
    for (const struct builtin_scenario *file = builtin_scenarios; file->name != NULL; file++) {
        struct scenario_error error;
        struct bytes text = bytes_make(file->text, file->size);
        require(parse(text, scenario, &error), "%s: %s", file->name, error.text);
        workshop_add_seed(workshop, text);

        struct plan *plan = plan_create(workshop->env, scenario);
        struct writer repro = {.env = workshop->env};
        repro_write(plan, NULL, NULL, &repro);
        workshop_add_seed(workshop, workshop_take(workshop, &repro));
        memory_free(workshop->env, plan);
    }
}

static void require_reproducible(struct env *env, const struct scenario *scenario) {
    struct plan *plan = plan_create(env, scenario);
    struct writer repro = {.env = env};
    repro_write(plan, NULL, NULL, &repro);

    struct scenario *again = MEMORY_NEW(env, struct scenario);
    struct scenario_error error;
    require(scenario_parse(writer_bytes(&repro), again, &error),
            "line %d of a reproduction is refused: %s", error.line, error.text);
    struct plan *replanned = plan_create(env, again);
    require(again->steps.count == scenario->steps.count, "a reproduction has other steps");
    require(again->settings.count == scenario->settings.count, "a reproduction has other settings");
    for (size_t i = 0; i < again->settings.count; i++)
        require(again->settings.items[i].choice_count == 1 &&
                    strcmp(plan->values[i].text, replanned->values[i].text) == 0,
                "setting %zu of a reproduction is open, or differs", i);
    require(replanned->faults.count == plan->faults.count, "a reproduction has other faults");
    for (size_t i = 0; i < plan->faults.count; i++) {
        const struct fault *a = &plan->faults.items[i], *b = &replanned->faults.items[i];
        require(a->at_ms == b->at_ms && a->kind == b->kind && a->target.kind == b->target.kind,
                "fault %zu of a reproduction differs", i);
    }
    memory_free(env, replanned);
    memory_free(env, again);
    writer_free(&repro);
    memory_free(env, plan);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    struct scenario *scenario = MEMORY_NEW(sandbox->env, struct scenario);
    struct scenario_error error = {0};
    if (parse(input, scenario, &error)) {
        require_reproducible(sandbox->env, scenario);
    } else {
        require(error.text[0] != '\0', "a scenario was refused without a reason");
    }
    memory_free(sandbox->env, scenario);
}

const struct fuzz_target fuzz_target = {
    .aims = "sim/scenario.c sim/scenario_expect.c sim/scenario_steps.c sim/words.c",
    seed,
    mutate_text,
    .run = run};
