#include "sim/report.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fs.h"
#include "sim/heap.h"
#include "sim/interrupt.h"
#include "sim/json.h"
#include "sim/repro.h"
#include "sim/shrink.h"

/* A terminal's line is written over, and a log gets a new one now and then. */
static const double TERMINAL_PROGRESS_S = 0.25, LOG_PROGRESS_S = 15;
static const char erase_line[] = "\r\033[K";

static bool outcome_is_within_budget(const struct outcome *outcome) {
    return outcome->metrics[METRIC_PARTITIONS_OVER_BUDGET] == 0;
}

static double outcome_batches_per_second(const struct outcome *outcome) {
    return 1000.0 * (double)outcome->metrics[METRIC_ACKED_BATCHES] /
           (double)MAX(outcome->simulated_ms, 1);
}

/* False, after saying why, if the file could not be written. */
static bool report_write_repro(const struct report *report, uint64_t seed,
                               const struct outcome *outcome, const char *path) {
    struct heap heap;
    struct writer text = {.env = heap_init(&heap)};
    struct plan plan;
    plan_make(&plan, report->scenario, seed);
    repro_write(&plan, report->bug, outcome, &text);
    mkdir(report->repro_directory, 0777);
    bool written = repro_save(path, writer_bytes(&text));
    writer_free(&text);
    return written;
}

void report_print_faults_json(FILE *out, const uint64_t *faults) {
    fputs(",\"faults\":", out);
    for (size_t i = 0; i < FAULT_COUNTER_COUNT; i++)
        fprintf(out, "%c\"%s\":%" PRIu64, i == 0 ? '{' : ',', fault_names[i], faults[i]);
    fputc('}', out);
}

static void report_print_json(const struct report *report, uint64_t seed,
                              const struct outcome *outcome, const char *repro) {
    FILE *out = report->runs;
    bool failed = verdict_is_bad(&outcome->verdict);
    fprintf(out,
            "{\"scenario\":\"%s\",\"seed\":%" PRIu64 ",\"result\":\"%s\",\"digest\":\"%016" PRIx64
            "\",\"events\":%" PRIu64 ",\"simulated_ms\":%" PRId64,
            report->scenario->name.text, seed, failed ? "fail" : "pass", outcome->digest,
            outcome->events, outcome->simulated_ms);
    for (size_t i = 0; i < METRIC_WORD_COUNT; i++)
        fprintf(out, ",\"%s\":%" PRIu64, metric_names[i], outcome->metrics[i]);
    fprintf(out, ",\"acked_batches_per_second\":%.1f,\"within_budget\":%s",
            outcome_batches_per_second(outcome),
            outcome_is_within_budget(outcome) ? "true" : "false");
    report_print_faults_json(out, outcome->faults);
    if (verdict_is_bad(&outcome->expected))
        json_print_member(out, "expected_violation", outcome->expected.name);
    if (report->bug != NULL) json_print_member(out, "bug", report->bug);
    if (failed) {
        json_print_member(out, "violation", outcome->verdict.name);
        json_print_member(out, "detail", outcome->verdict.text);
    }
    if (repro != NULL) json_print_member(out, "repro", repro);
    fputs("}\n", out);
}

static void report_print_text(const struct report *report, uint64_t seed,
                              const struct outcome *outcome, const char *repro) {
    FILE *out = report->runs;
    const char *name = report->scenario->name.text;
    double seconds = (double)outcome->simulated_ms / 1000;
    if (verdict_is_bad(&outcome->verdict)) {
        fprintf(out, "%s seed %" PRIu64 ": FAIL at %.3f s: %s\n    %s\n", name, seed, seconds,
                outcome->verdict.name, outcome->verdict.text);
        if (repro != NULL)
            fprintf(out, "    replay: %s replay %s --trace trace.txt\n", report->program, repro);
    } else if (report->seeds.low == report->seeds.high) {
        fprintf(out,
                "%s seed %" PRIu64 ": pass, %.3f s, %" PRIu64 " events, digest %016" PRIx64 "\n",
                name, seed, seconds, outcome->events, outcome->digest);
        if (verdict_is_bad(&outcome->expected))
            fprintf(out, "    as expected, %s: %s\n", outcome->expected.name,
                    outcome->expected.text);
    }
}

static void report_add(struct report *report, const struct outcome *outcome) {
    report->run_count++;
    report->failure_count += verdict_is_bad(&outcome->verdict);
    report->within_budget_count += outcome_is_within_budget(outcome);
    report->leader_change_count += outcome->metrics[METRIC_LEADER_CHANGES_IN_FLIGHT] > 0;
    report->rerun_count += outcome->was_rerun;
    report->starved_count += outcome->was_starved;
    report->expected_count += verdict_is_bad(&outcome->expected);
    report->is_done = report->fails_fast && report->failure_count > 0;
    report->total.events += outcome->events;
    report->total.simulated_ms += outcome->simulated_ms;
    report->total.expectations_met |= outcome->expectations_met;
    probe_set_merge(&report->total.probes, &outcome->probes);
    for (size_t i = 0; i < METRIC_WORD_COUNT; i++) report->total.metrics[i] += outcome->metrics[i];
    for (size_t i = 0; i < FAULT_COUNTER_COUNT; i++) report->total.faults[i] += outcome->faults[i];
}

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool is_terminal(FILE *file) {
    return file != NULL && isatty(fileno(file));
}

static double report_wanted_runs(const struct report *report) {
    return (double)(report->seeds.high - report->seeds.low) + 1;
}

static void report_plan_progress(struct report *report) {
    report->progress_due_s =
        now_s() + (is_terminal(report->progress) ? TERMINAL_PROGRESS_S : LOG_PROGRESS_S);
}

void report_begin(struct report *report) {
    report->began_s = now_s();
    report_plan_progress(report);
}

static void report_erase_progress(const struct report *report) {
    if (is_terminal(report->progress)) fputs(erase_line, report->progress);
}

static void report_show_progress(struct report *report) {
    double left = report_wanted_runs(report) - (double)report->run_count;
    if (report->progress == NULL || left <= 0 || now_s() < report->progress_due_s) return;
    report_plan_progress(report);
    double rate = (double)report->run_count / (now_s() - report->began_s);
    report_erase_progress(report);
    fprintf(report->progress,
            "%s: %" PRIu64 " of %.0f runs, %" PRIu64 " failed, %.1f a second, %.0f s left%s",
            report->scenario->name.text, report->run_count, report_wanted_runs(report),
            report->failure_count, rate, left / rate, is_terminal(report->progress) ? "" : "\n");
}

void report_run(void *context, uint64_t seed, const struct outcome *outcome) {
    struct report *report = context;
    report_add(report, outcome);
    struct path path =
        path_format("%s/%s-%" PRIu64 "%s%s", report->repro_directory, report->scenario->name.text,
                    seed, report->bug != NULL ? "-" : "", report->bug != NULL ? report->bug : "");
    const char *repro = NULL;
    if (verdict_is_bad(&outcome->verdict)) {
        report_erase_progress(report);
        repro = report->repro;
        if (repro == NULL && report_write_repro(report, seed, outcome, path.text))
            repro = path.text;
    }
    (report->json ? report_print_json : report_print_text)(report, seed, outcome, repro);
    fflush(report->runs);
    if (!report->json || !is_terminal(report->runs)) report_show_progress(report);
}

static bool scenario_has_fault(const struct scenario *scenario, enum fault_kind kind) {
    for (size_t i = 0; i < scenario->rates.count; i++)
        if (scenario->rates.items[i].model.kind == kind && scenario->rates.items[i].chance > 0)
            return true;
    for (size_t i = 0; i < scenario->script.count; i++)
        if (scenario->script.items[i].kind == kind) return true;
    return false;
}

static bool report_check_coverage(const struct report *report) {
    bool covered = true;
    for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++) {
        if (report->run_count < COVERAGE_RUNS_MIN || report->total.faults[kind] > 0 ||
            !scenario_has_fault(report->scenario, kind))
            continue;
        fprintf(report->summary, "    FAIL: %s is enabled and never struck\n", fault_names[kind]);
        covered = false;
    }
    return covered;
}

/* A `sometimes` is judged on the scenario's own seeds, or without those on a long sweep. */
static bool report_check_sometimes(const struct report *report) {
    const struct scenario *scenario = report->scenario;
    bool is_judged = report->run_count >= COVERAGE_RUNS_MIN, held = true;
    if (scenario->has_seeds)
        is_judged = report->seeds.low <= scenario->seeds.low &&
                    (uint64_t)(scenario->seeds.high - report->seeds.low) < report->run_count;
    for (size_t i = 0; is_judged && i < scenario->expectations.count; i++) {
        const struct expectation *expected = &scenario->expectations.items[i];
        if (!expected->is_sometimes || (report->total.expectations_met >> i & 1)) continue;
        fprintf(report->summary, "    FAIL: what line %d expects held under none of these seeds\n",
                expected->line);
        held = false;
    }
    return held;
}

static void report_print_work(const struct report *report) {
    FILE *out = report->summary;
    const struct outcome *total = &report->total;
    fprintf(out,
            "    %.0f simulated seconds, %" PRIu64 " events, %" PRIu64 " acked batches, %" PRIu64
            " elections\n",
            (double)total->simulated_ms / 1000, total->events, total->metrics[METRIC_ACKED_BATCHES],
            total->metrics[METRIC_ELECTIONS]);
    if (report->rerun_count > 0)
        fprintf(out, "    %" PRIu64 " ran twice, to see that they repeat\n", report->rerun_count);
    if (report->starved_count > 0)
        fprintf(out,
                "    %" PRIu64 " had nothing acknowledged in the first third of the duration\n",
                report->starved_count);
    if (report->expected_count > 0)
        fprintf(out, "    %" PRIu64 " ended in a violation that was expected\n",
                report->expected_count);
    if (interrupt_has_come() && (double)report->run_count < report_wanted_runs(report))
        fprintf(out, "    interrupted: go on with --seeds %" PRIu64 "..%" PRId64 "\n",
                (uint64_t)report->seeds.low + report->run_count, report->seeds.high);
}

bool report_finish(struct report *report) {
    FILE *out = report->summary;
    report_erase_progress(report);
    double percent = 100.0 / (double)MAX(report->run_count, 1);
    fprintf(out,
            "%s: %" PRIu64 " passed, %" PRIu64 " failed\n"
            "    %.0f acked batches per simulated second; %.0f%% of runs within budget;\n"
            "    %.0f%% changed a leader with acks=all writes in flight\n",
            report->scenario->name.text, report->run_count - report->failure_count,
            report->failure_count, outcome_batches_per_second(&report->total),
            percent * (double)report->within_budget_count,
            percent * (double)report->leader_change_count);

    if (report->failure_count == 0 && report->total.metrics[METRIC_LOST_BATCHES] > 0)
        fprintf(out, "    %" PRIu64 " acknowledged batches were lost beyond the budget\n",
                report->total.metrics[METRIC_LOST_BATCHES]);
    static const uint64_t none[FAULT_COUNTER_COUNT];
    bool has_faults = memcmp(report->total.faults, none, sizeof none) != 0;
    int column = fprintf(out, has_faults ? "    faults:" : "    no faults");
    for (size_t i = 0; i < FAULT_COUNTER_COUNT; i++) {
        if (report->total.faults[i] == 0) continue;
        if (column > 72) column = fprintf(out, "\n           ");
        column += fprintf(out, " %s=%" PRIu64, fault_names[i], report->total.faults[i]);
    }
    fputc('\n', out);
    report_print_work(report);
    bool is_covered = report_check_coverage(report);
    return report_check_sometimes(report) && is_covered && report->failure_count == 0;
}

void report_shrink_progress(const struct shrink *shrink) {
    if (!is_terminal(stderr)) return;
    fprintf(stderr, "%s%zu faults, %zu clients, %zu nodes and %.1f s after %" PRIu64 " runs",
            erase_line, shrink->after.faults, shrink->after.clients, shrink->after.nodes,
            (double)shrink->after.simulated_ms / 1000, shrink->run_count);
}

void report_shrink(const struct shrink *shrink, const char *path, bool json, FILE *out) {
    const struct shrink_size *before = &shrink->before, *after = &shrink->after;
    const struct verdict *verdict = &shrink->outcome.verdict;
    if (is_terminal(stderr)) fputs(erase_line, stderr);
    if (json) {
        fprintf(out,
                "{\"runs\":%" PRIu64 ",\"faults_before\":%zu,\"faults\":%zu,\"clients\":%zu,"
                "\"nodes\":%zu,\"simulated_ms\":%" PRId64,
                shrink->run_count, before->faults, after->faults, after->clients, after->nodes,
                after->simulated_ms);
        json_print_member(out, "violation", verdict->name);
        json_print_member(out, "detail", verdict->text);
        json_print_member(out, "repro", path);
        fputs("}\n", out);
        return;
    }
    fprintf(out,
            "%s: %s\n    faults %zu -> %zu, clients %zu -> %zu, nodes %zu -> %zu, "
            "%.1f s -> %.1f s, in %" PRIu64 " runs\n    wrote %s\n",
            verdict->name, verdict->text, before->faults, after->faults, before->clients,
            after->clients, before->nodes, after->nodes, (double)before->simulated_ms / 1000,
            (double)after->simulated_ms / 1000, shrink->run_count, path);
}
