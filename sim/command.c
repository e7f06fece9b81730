#include "sim/command.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/fs.h"
#include "sim/bugs.h"
#include "sim/heap.h"
#include "sim/interrupt.h"
#include "sim/json.h"
#include "sim/options.h"
#include "sim/page.h"
#include "sim/report.h"
#include "sim/repro.h"
#include "sim/serve.h"
#include "sim/shrink.h"
#include "sim/source.h"
#include "sim/sweep.h"
#include "sim/words.h"

enum { SHORT_RUN_SEEDS = 5 };

static const char usage[] =
    "usage: klamm-sim      a short run of every built-in scenario\n"
    "       klamm-sim run SCENARIO... [--seed N | --seeds A..B] [--jobs N] [--bug NAME] [--json]\n"
    "                     [--fail-fast] [--rerun 2%] [--probes]\n"
    "       klamm-sim replay (REPRO | SCENARIO --seed N) [--trace FILE] [--html FILE] [--json]\n"
    "                     [--node ID,NAME] [--partition TOPIC-N] [--from TIME] [--until TIME]\n"
    "                     [--bug NAME] [--no-fork] [--stop-at EVENT]\n"
    "       klamm-sim shrink (REPRO | SCENARIO --seed N) [--out FILE] [--bug NAME] [--jobs N]\n"
    "                     [--json]\n"
    "       klamm-sim serve SCENARIO [--seed N] [--port P] [--topic NAME:PARTITIONS:REPLICAS]...\n"
    "                     [--retain-mib 16] [--memory-mib 2048] [--bug NAME] [--json]\n"
    "       klamm-sim bugs [--json]\n"
    "       klamm-sim --help | --version\n"
    "Exits 0 when all held, 1 on a violation, 2 on bad usage or a bad file, and 130 when a\n"
    "sweep is interrupted. A SCENARIO is a path, or one of:";

static void print_usage(FILE *out) {
    fputs(usage, out);
    for (const struct builtin_scenario *builtin = builtin_scenarios; builtin->name; builtin++)
        fprintf(out, "\n    %s", builtin->name);
    fputc('\n', out);
}

/* The command line wins over the file. */

static const char *bug_of(const struct options *options, const struct scenario *scenario) {
    if (options->bug != NULL) return options->bug;
    return scenario->bug.text[0] != '\0' ? scenario->bug.text : NULL;
}

static struct range seeds_of(const struct options *options, const struct scenario *scenario) {
    if (options->has_seeds) return options->seeds;
    if (scenario->has_seeds && options->verb == VERB_RUN) return scenario->seeds;
    if (scenario->has_seed) return (struct range){(int64_t)scenario->seed, (int64_t)scenario->seed};
    if (scenario->has_seeds) return (struct range){scenario->seeds.low, scenario->seeds.low};
    return options->seeds;
}

static struct sweep sweep_of(const struct options *options, const struct scenario *scenario) {
    struct range seeds = seeds_of(options, scenario);
    return (struct sweep){.scenario = scenario,
                          .first_seed = (uint64_t)seeds.low,
                          .last_seed = (uint64_t)seeds.high,
                          .job_count = options->job_count,
                          .bug = bug_of(options, scenario),
                          .rerun_chance = options->rerun_chance};
}

static bool sweep_or_complain(const struct sweep *sweep) {
    return sweep_run(sweep) || complain("cannot start a worker: %s", strerror(errno));
}

static int run_source(const struct options *options, const struct source *source, FILE *trace,
                      struct probe_set *probes) {
    const struct scenario *scenario = &source->scenario;
    struct sweep sweep = sweep_of(options, scenario);
    bool is_repro = scenario->has_seed && options->bug == NULL &&
                    sweep.first_seed == scenario->seed && sweep.last_seed == scenario->seed;
    struct report report = {.scenario = scenario,
                            .bug = sweep.bug,
                            .program = options->program,
                            .repro_directory = "klamm-repros",
                            .repro = is_repro ? source->name : NULL,
                            .json = options->json,
                            .fails_fast = options->fails_fast,
                            .seeds = seeds_of(options, scenario),
                            .runs = stdout,
                            .summary = options->json ? stderr : stdout,
                            .progress = stderr};
    sweep.trace = trace;
    sweep.view = &options->view;
    sweep.stop_event = options->stop_event;
    sweep.on_outcome = report_run;
    sweep.context = &report;
    sweep.is_done = &report.is_done;
    report_begin(&report);
    if (!sweep_or_complain(&sweep)) return EXIT_USAGE;
    probe_set_merge(probes, &report.total.probes);
    return report_finish(&report) ? EXIT_HELD : EXIT_VIOLATION;
}

static int command_run(const struct options *options, const struct source *sources) {
    struct probe_set probes = {0};
    int code = EXIT_HELD;
    for (size_t i = 0; i < options->names.count && !interrupt_has_come(); i++) {
        int own = run_source(options, &sources[i], NULL, &probes);
        code = MAX(code, own);
        if (code != EXIT_HELD && options->fails_fast) break;
    }
    if (options->reports_probes) probes_report(&probes, options->json ? stderr : stdout);
    return code == EXIT_HELD && interrupt_has_come() ? EXIT_INTERRUPTED : code;
}

/* Replay. */

/* "-" is standard output. What is written just before a crash matters most, so nothing waits. */
static FILE *output_open(const char *path) {
    FILE *file = path == NULL ? tmpfile() : strcmp(path, "-") == 0 ? stdout : fopen(path, "w");
    if (file == NULL) {
        complain("cannot write %s: %s", path != NULL ? path : "a temporary file", strerror(errno));
    } else {
        setvbuf(file, NULL, _IOLBF, 0);
    }
    return file;
}

static bool output_close(FILE *file, const char *path) {
    bool is_whole = fflush(file) == 0 && !ferror(file);
    if (file != stdout) fclose(file);
    return is_whole || complain("cannot write %s: %s", path, strerror(errno));
}

static void keep_outcome(void *context, uint64_t seed, const struct outcome *outcome) {
    (void)seed;
    *(struct outcome *)context = *outcome;
}

/* In a run of its own, which a crash does not keep from being shown. */
static bool replay_write_page(const struct options *options, const struct scenario *scenario) {
    FILE *page = output_open(options->html), *rows = page != NULL ? output_open(NULL) : NULL;
    struct trace_view view = options->view;
    view.as_rows = true;
    struct outcome outcome = {0};
    struct sweep sweep = sweep_of(options, scenario);
    sweep.job_count = 1;
    sweep.trace = rows;
    sweep.view = &view;
    sweep.on_outcome = keep_outcome;
    sweep.context = &outcome;
    sweep.is_quiet = true;
    bool has_run = rows != NULL && sweep_or_complain(&sweep);
    if (has_run) page_print(page, rows, scenario, sweep.first_seed, sweep.bug, &outcome);
    if (rows != NULL) fclose(rows);
    return page != NULL && output_close(page, options->html) && has_run;
}

static bool debugger_is_attached(void) {
    FILE *status = fopen("/proc/self/status", "r");
    bool is_attached = status == NULL;
    for (char line[256]; status != NULL && fgets(line, sizeof line, status) != NULL;)
        is_attached |= strncmp(line, "TracerPid:", 10) == 0 && strtol(line + 10, NULL, 10) != 0;
    if (status != NULL) fclose(status);
    return is_attached;
}

static int command_replay(const struct options *options, const struct source *source) {
    if (options->stop_event != 0 && !debugger_is_attached()) {
        complain("--stop-at needs a debugger: gdb -ex run --args %s replay ...", options->program);
        return EXIT_USAGE;
    }
    if (options->html != NULL && !replay_write_page(options, &source->scenario)) return EXIT_USAGE;
    FILE *trace = options->trace != NULL ? output_open(options->trace) : NULL;
    if (options->trace != NULL && trace == NULL) return EXIT_USAGE;
    struct probe_set probes = {0};
    int code = run_source(options, source, trace, &probes);
    if (trace != NULL && !output_close(trace, options->trace)) return EXIT_USAGE;
    return interrupt_has_come() ? EXIT_INTERRUPTED : code;
}

/* Shrink. */

static int command_shrink(const struct options *options, const struct source *source) {
    const struct scenario *scenario = &source->scenario;
    struct heap heap;
    struct shrink shrink = {.scenario = scenario,
                            .seed = (uint64_t)seeds_of(options, scenario).low,
                            .bug = bug_of(options, scenario),
                            .job_count = options->job_count,
                            .on_progress = report_shrink_progress,
                            .repro.env = heap_init(&heap)};
    struct path beside = path_format("%.900s-shrunk", source->name);
    const char *path = options->out != NULL ? options->out : beside.text;
    if (!shrink_run(&shrink)) {
        if (interrupt_has_come()) return EXIT_INTERRUPTED;
        complain("%s passes under seed %" PRIu64 ", so there is nothing to shrink", source->name,
                 shrink.seed);
        return EXIT_USAGE;
    }
    bool is_saved = repro_save(path, writer_bytes(&shrink.repro));
    if (is_saved) report_shrink(&shrink, path, options->json, stdout);
    if (!is_saved) fprintf(stderr, "%.*s", BYTES_ARG(writer_bytes(&shrink.repro)));
    writer_free(&shrink.repro);
    return is_saved ? EXIT_HELD : EXIT_USAGE;
}

static int command_bugs(bool json) {
    for (const struct bug *bug = bugs; bug->name != NULL; bug++) {
        if (bug->scenario == NULL) continue;
        if (json) {
            printf("{\"name\":\"%s\",\"scenario\":\"%s\",\"seeds\":%d", bug->name, bug->scenario,
                   bug->seed_count);
            json_print_member(stdout, "story", bug->story);
            puts("}");
        } else {
            printf("%s\n    %s\n    klamm-sim run %s --seeds 1..%d --bug %s\n", bug->name,
                   bug->story, bug->scenario, bug->seed_count, bug->name);
        }
    }
    return EXIT_HELD;
}

/* A filter that names no host would give a trace that seems to say that nothing happened. */
static bool filter_suits(const struct scenario *scenario, const char *hosts) {
    for (struct bytes rest = bytes_of_string(hosts), host; rest.size > 0;) {
        text_split(rest, ",", &host, &rest);
        int64_t id;
        bool is_known = bytes_parse_int64(host, &id)
                            ? id >= 1 && id <= (int64_t)scenario->nodes.count
                            : host.size > 0 && isdigit(host.data[host.size - 1]);
        if (!is_known)
            return complain("--node: \"%.*s\" is neither a node's id nor a name such as producer1",
                            BYTES_ARG(host));
    }
    return true;
}

static bool source_suits(const struct source *source, const struct options *options) {
    const struct scenario *scenario = &source->scenario;
    const char *bug = bug_of(options, scenario);
    if (bug != NULL && bug_find(bug) == NULL)
        return complain("there is no bug %s; see klamm-sim bugs", bug);
    if (options->verb == VERB_SERVE) return true;
    if (!filter_suits(scenario, options->view.hosts)) return false;
    struct scenario_error error;
    if (!scenario_check_work(scenario, &error)) return complain("%s: %s", source->name, error.text);
    return options->verb == VERB_RUN || options->has_seeds || scenario->has_seed ||
           scenario->has_seeds || complain("%s names no seed: add --seed N", source->name);
}

static int command_dispatch(const struct options *options, struct source *sources) {
    if (options->job_count > 0) interrupt_watch();
    switch (options->verb) {
    case VERB_REPLAY: return command_replay(options, sources);
    case VERB_SHRINK: return command_shrink(options, sources);
    case VERB_SERVE:
        return serve_run(options, sources, (uint64_t)seeds_of(options, &sources->scenario).low,
                         bug_of(options, &sources->scenario));
    default: return command_run(options, sources);
    }
}

/* Every file is read before the first runs, so that a mistake does not wait for a long sweep. */
static int command_load(const struct options *options) {
    assert(options->names.count > 0);
    struct source *sources = calloc(options->names.count, sizeof *sources);
    if (sources == NULL) abort();
    bool loaded = true;
    for (size_t i = 0; loaded && i < options->names.count; i++)
        loaded =
            source_load(&sources[i], options->names.items[i]) && source_suits(&sources[i], options);
    int code = loaded ? command_dispatch(options, sources) : EXIT_USAGE;
    free(sources);
    return code;
}

int command_main(int count, char *const *arguments) {
    static const struct {
        const char *word;
        enum verb verb;
    } verbs[] = {
        {"run", VERB_RUN}, {"replay", VERB_REPLAY}, {"shrink", VERB_SHRINK}, {"serve", VERB_SERVE}};
    struct options options;
    if (count == 1) {
        options_init(&options, arguments[0], VERB_RUN);
        options.seeds.high = SHORT_RUN_SEEDS;
        for (size_t i = 0; i < SCENARIOS_MAX && builtin_scenarios[i].name != NULL; i++)
            options.names.items[options.names.count++] = builtin_scenarios[i].name;
        return command_load(&options);
    }
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "--help") != 0 && strcmp(arguments[i], "-h") != 0) continue;
        print_usage(stdout);
        return EXIT_HELD;
    }

    if (count == 2 && strcmp(arguments[1], "--version") == 0) {
        puts("klamm-sim " KLAMM_VERSION);
        return EXIT_HELD;
    }

    bool json = count == 3 && strcmp(arguments[2], "--json") == 0;
    if (strcmp(arguments[1], "bugs") == 0 && (count == 2 || json)) return command_bugs(json);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (strcmp(arguments[1], verbs[i].word) != 0) continue;
        options_init(&options, arguments[0], verbs[i].verb);
        return options_parse(&options, count - 2, arguments + 2) ? command_load(&options)
                                                                 : EXIT_USAGE;
    }
    print_usage(stderr);
    return EXIT_USAGE;
}
