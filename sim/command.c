#include "sim/command.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "sim/bugs.h"
#include "sim/plan.h"
#include "sim/report.h"
#include "sim/sweep.h"
#include "sim/words.h"

enum { SHORT_RUN_SEEDS = 5, SCENARIOS_MAX = 256 };

static const char usage[] =
    "usage: klamm-sim      a short run of every built-in scenario\n"
    "       klamm-sim run SCENARIO... [--seed N | --seeds A..B] [--jobs N] [--bug NAME] [--json]\n"
    "       klamm-sim replay (REPRO | SCENARIO --seed N) [--trace FILE] [--bug NAME] [--json]\n"
    "                        [--no-fork]\n"
    "       klamm-sim bugs [--json]\n"
    "Exits 0 when all held, 1 on a violation, 2 on bad usage or a bad file.\n"
    "A SCENARIO is a path, or one of:";

struct options {
    const char *program;
    bool is_replay, json, has_seeds;
    struct range seeds;
    size_t job_count;
    const char *bug, *trace;
    BOUNDED(const char *, SCENARIOS_MAX) names;
};

/* A scenario with the text that it points into. */
struct source {
    struct scenario scenario;
    uint8_t text[SCENARIO_SIZE_MAX + 1];
};

static void print_usage(FILE *out) {
    fputs(usage, out);
    for (const struct builtin_scenario *builtin = builtin_scenarios; builtin->name; builtin++)
        fprintf(out, "\n    %s", builtin->name);
    fputc('\n', out);
}

PRINTF_LIKE(1, 2) static bool complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("klamm-sim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

/* A file that exists wins over a built-in scenario of the same name. */
static bool source_read(struct source *source, const char *name, struct bytes *text) {
    struct stat status;
    if (stat(name, &status) != 0 || S_ISDIR(status.st_mode)) {
        for (const struct builtin_scenario *builtin = builtin_scenarios; builtin->name; builtin++) {
            *text = bytes_make(builtin->text, builtin->size);
            if (strcmp(builtin->name, name) == 0) return true;
        }
        return complain("%s is neither a file nor a built-in scenario; --help lists those", name);
    }
    FILE *file = fopen(name, "r");
    if (file == NULL) return complain("cannot read %s: %s", name, strerror(errno));
    *text = bytes_make(source->text, fread(source->text, 1, sizeof source->text, file));
    bool whole = !ferror(file) || complain("cannot read %s: %s", name, strerror(errno));
    fclose(file);
    return whole;
}

/* The file's own name, with anything that a name may not hold replaced. */
static struct name name_of_path(const char *path) {
    const char *slash = strrchr(path, '/');
    struct name name;
    snprintf(name.text, sizeof name.text, "%s", slash != NULL ? slash + 1 : path);
    for (char *at = name.text; *at != '\0'; at++)
        if (!is_name_character((uint8_t)*at) || (*at == '.' && at == name.text)) *at = '_';
    return name;
}

static bool check_bug(const char *name) {
    return bug_find(name) != NULL || complain("there is no bug %s; see klamm-sim bugs", name);
}

static bool source_load(struct source *source, const char *name) {
    struct bytes text = {0};
    if (!source_read(source, name, &text)) return false;
    struct scenario *scenario = &source->scenario;
    struct scenario_error error;
    bool good = scenario_parse(text, scenario, &error);
    if (scenario->name.text[0] == '\0') scenario->name = name_of_path(name);
    if (good && scenario_check_settings(scenario, &error))
        return scenario->bug.text[0] == '\0' || check_bug(scenario->bug.text);
    return error.line > 0 ? complain("%s:%d: %s", name, error.line, error.text)
                          : complain("%s: %s", name, error.text);
}

static int run_source(const struct options *options, const struct scenario *scenario,
                      const char *name, FILE *trace) {
    struct range seeds = options->seeds;
    if (!options->has_seeds && scenario->has_seed) seeds.low = seeds.high = (int64_t)scenario->seed;
    const char *bug = scenario->bug.text[0] != '\0' ? scenario->bug.text : NULL;
    bool is_repro = scenario->has_seed && !options->has_seeds && options->bug == NULL;
    struct report report = {.scenario = scenario,
                            .bug = options->bug != NULL ? options->bug : bug,
                            .program = options->program,
                            .repro_directory = "klamm-repros",
                            .repro = is_repro ? name : NULL,
                            .json = options->json,
                            .each_run = seeds.low == seeds.high,
                            .runs = stdout,
                            .summary = options->json ? stderr : stdout};
    struct sweep sweep = {.scenario = scenario,
                          .first_seed = (uint64_t)seeds.low,
                          .last_seed = (uint64_t)seeds.high,
                          .job_count = options->job_count,
                          .bug = report.bug,
                          .trace = trace,
                          .on_outcome = report_run,
                          .context = &report};
    if (sweep_run(&sweep)) return report_finish(&report) ? EXIT_HELD : EXIT_VIOLATION;
    complain("cannot start a worker: %s", strerror(errno));
    return EXIT_USAGE;
}

static int run_sources(const struct options *options, const struct source *sources) {
    if (options->is_replay && !options->has_seeds && !sources->scenario.has_seed) {
        complain("%s names no seed: add --seed N", options->names.items[0]);
        return EXIT_USAGE;
    }
    FILE *trace = options->trace != NULL ? fopen(options->trace, "w") : NULL;
    if (options->trace != NULL && trace == NULL) {
        complain("cannot write %s: %s", options->trace, strerror(errno));
        return EXIT_USAGE;
    }
    /* The lines just before a crash are the ones that matter. */
    if (trace != NULL) setvbuf(trace, NULL, _IOLBF, 0);

    int code = EXIT_HELD;
    for (size_t i = 0; i < options->names.count; i++) {
        int own = run_source(options, &sources[i].scenario, options->names.items[i], trace);
        code = MAX(code, own);
    }
    if (trace != NULL) fclose(trace);
    return code;
}

/* Every file is read before the first runs, so that a mistake does not wait for a long sweep. */
static int command_run(const struct options *options) {
    assert(options->names.count > 0);
    struct source *sources = calloc(options->names.count, sizeof *sources);
    if (sources == NULL) abort();
    bool loaded = true;
    for (size_t i = 0; loaded && i < options->names.count; i++)
        loaded = source_load(&sources[i], options->names.items[i]);
    int code = loaded ? run_sources(options, sources) : EXIT_USAGE;
    free(sources);
    return code;
}

static int command_bugs(bool json) {
    for (const struct bug *bug = bugs; bug->name != NULL; bug++) {
        if (bug->scenario == NULL) continue;
        if (json) {
            printf("{\"name\":\"%s\",\"scenario\":\"%s\",\"seeds\":%d,\"story\":\"%s\"}\n",
                   bug->name, bug->scenario, bug->seed_count, bug->story);
        } else {
            printf("%s\n    %s\n    klamm-sim run %s --seeds 1..%d --bug %s\n", bug->name,
                   bug->story, bug->scenario, bug->seed_count, bug->name);
        }
    }
    return EXIT_HELD;
}

static bool options_set(struct options *options, const char *flag, const char *value) {
    struct scenario_error error;
    struct words words = {.error = &error};
    struct bytes word = bytes_of_string(value);
    struct range any_seed = {0, INT64_MAX};
    bool is_seeds = !options->is_replay && strcmp(flag, "--seeds") == 0;
    if (is_seeds || strcmp(flag, "--seed") == 0) {
        if (options->has_seeds) return complain("give --seed or --seeds once");
        options->has_seeds = true;
        options->seeds = word_range(&words, word, UNIT_NONE, any_seed);
        if (!is_seeds) word_number(&words, word, UNIT_NONE, any_seed);
    } else if (!options->is_replay && strcmp(flag, "--jobs") == 0) {
        options->job_count =
            (size_t)word_number(&words, word, UNIT_NONE, (struct range){1, SWEEP_JOBS_MAX});
    } else if (strcmp(flag, "--bug") == 0) {
        options->bug = value;
    } else if (options->is_replay && strcmp(flag, "--trace") == 0) {
        options->trace = value;
    } else {
        return complain("%s is not an option of this command; see --help", flag);
    }
    if (value == NULL) return complain("%s needs a value", flag);
    return !words.failed || complain("%s: %s", flag, error.text);
}

static bool options_parse(struct options *options, int count, char *const *arguments) {
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (strcmp(argument, "--json") == 0) {
            options->json = true;
        } else if (options->is_replay && strcmp(argument, "--no-fork") == 0) {
            options->job_count = 0;
        } else if (argument[0] == '-') {
            if (!options_set(options, argument, ++i < count ? arguments[i] : NULL)) return false;
        } else if (options->names.count < (options->is_replay ? 1 : SCENARIOS_MAX)) {
            options->names.items[options->names.count++] = argument;
        } else {
            return complain("%s is one scenario too many", argument);
        }
    }
    if (options->names.count == 0) return complain("name a scenario; --help lists them");
    return options->bug == NULL || check_bug(options->bug);
}

static size_t core_count(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
    return (size_t)MIN(CPU_COUNT(&cores), SWEEP_JOBS_MAX);
}

int command_main(int count, char *const *arguments) {
    struct options options = {.program = arguments[0], .seeds = {1, 1}, .job_count = core_count()};
    if (count == 1) {
        options.seeds.high = SHORT_RUN_SEEDS;
        for (size_t i = 0; i < SCENARIOS_MAX && builtin_scenarios[i].name != NULL; i++)
            options.names.items[options.names.count++] = builtin_scenarios[i].name;
        return command_run(&options);
    }
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "--help") != 0 && strcmp(arguments[i], "-h") != 0) continue;
        print_usage(stdout);
        return EXIT_HELD;
    }

    bool json = count == 3 && strcmp(arguments[2], "--json") == 0;
    if (strcmp(arguments[1], "bugs") == 0 && (count == 2 || json)) return command_bugs(json);
    options.is_replay = strcmp(arguments[1], "replay") == 0;
    if (options.is_replay || strcmp(arguments[1], "run") == 0)
        return options_parse(&options, count - 2, arguments + 2) ? command_run(&options)
                                                                 : EXIT_USAGE;
    print_usage(stderr);
    return EXIT_USAGE;
}
